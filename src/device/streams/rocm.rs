//! rocBLAS, of ROCm 5 to 7.

use super::{Dialect, Flags, Launch, NO_DEVICE, Runtime, Streams, probe};
use crate::config::{Backend, Settings};
use crate::device::locate::{self, Search};
use crate::device::table::{Handle, constants, functions};
use crate::device::{Buffer, Candidate, Class, Device, Fault, Info, Unusable, Vendor, c_text, detect};
use crate::op::Call;
use crate::plan::View;
use crate::routine::{Elem, Format, Kind, Routine};
use crate::sys::dl::{Address, Library, Object};
use libc::{c_int, c_uint};
use std::path::PathBuf;

functions!(
    /// What only HIP and rocBLAS have.
    Extras {
        set_device: ["hipSetDevice"](c_int);
        set_atomics_mode: ["rocblas_set_atomics_mode"](Handle, c_int);
        gemm_ex: ["rocblas_gemm_ex"](Handle, c_int, c_int, c_int, c_int, c_int, *const u8, Buffer, c_int, c_int, Buffer, c_int, c_int, *const u8, Buffer, c_int, c_int, Buffer, c_int, c_int, c_int, c_int, c_int, c_uint);
    }
);

functions!(
    /// The description of a device, in ROCm 6's layout and in the older one that the plain name keeps.
    Properties {
        get: ["hipGetDevicePropertiesR0600", "hipGetDeviceProperties"](*mut u8, c_int);
    }
);

constants! {
    CLOCK_KHZ: c_int = 5, "hipDeviceAttributeClockRate";
    INTEGRATED: c_int = 16, "hipDeviceAttributeIntegrated";
    COMPUTE_UNITS: c_int = 63, "hipDeviceAttributeMultiprocessorCount";
    PAGEABLE_ACCESS: c_int = 65, "hipDeviceAttributePageableMemoryAccess";
    OLD_ARCHITECTURE_OFFSET: usize = 396, "offsetof(hipDeviceProp_t, gcnArchName)";
    NOT_IMPLEMENTED: c_int = 2, "rocblas_status_not_implemented";
    MEMORY_ERROR: c_int = 5, "rocblas_status_memory_error";
    PERF_DEGRADED: c_int = 7, "rocblas_status_perf_degraded";
    CHECK_NUMERICS_FAIL: c_int = 13, "rocblas_status_check_numerics_fail";
    ATOMICS_NOT_ALLOWED: c_int = 0, "rocblas_atomics_not_allowed";
    F32_R: c_int = 151, "rocblas_datatype_f32_r";
    I8_R: c_int = 160, "rocblas_datatype_i8_r";
    I32_R: c_int = 162, "rocblas_datatype_i32_r";
    BF16_R: c_int = 168, "rocblas_datatype_bf16_r";
}

/// Where `gcnArchName` is, for each column of [`Properties`].
const ARCHITECTURE_OFFSETS: [usize; 2] = [1160, OLD_ARCHITECTURE_OFFSET];
/// `rocblas_status_excluded_from_build`, which ROCm 5's header lacks.
const EXCLUDED_FROM_BUILD: c_int = 14;
/// ROCm 7, 6, 5.7, Debian's 5.5, and the rest of 5.
const SONAMES: [&str; 6] =
    ["librocblas.so.5", "librocblas.so.4", "librocblas.so.3", "librocblas.so.2", "librocblas.so.1", "librocblas.so.0"];

#[derive(Clone)]
struct Rocm {
    extras: Extras,
    device: c_int,
    /// The types that crashed in the trial.
    crashing: Vec<Elem>,
}

impl Dialect for Rocm {
    const COLUMN: usize = 1;
    const NAMES: [&str; 2] = ["HIP", "rocBLAS"];
    // Above this rocBLAS multiplies by the inverses of diagonal blocks, which is far less accurate
    // on an ill-conditioned triangle: enough for Cholesky to reject a positive definite matrix.
    const LARGEST_SUBSTITUTION: usize = 32;

    fn make_current(&mut self, _: bool) -> c_int {
        // SAFETY: the device is one that the runtime listed.
        unsafe { (self.extras.set_device)(self.device) }
    }

    // With atomics, the default before ROCm 7, results differ from run to run.
    fn configure(&self, handle: Handle) -> c_int {
        // SAFETY: the handle is live.
        unsafe { (self.extras.set_atomics_mode)(handle, ATOMICS_NOT_ALLOWED) }
    }

    fn forbids(&self, elem: Elem) -> Option<String> {
        let gemm = Routine::new(elem, Kind::Gemm);
        self.crashing.contains(&elem).then(|| format!("rocBLAS crashes in {gemm}'s type"))
    }

    fn flags(call: &Call<View<Buffer>>) -> Flags {
        let Call { side, uplo, transa, transb, diag, .. } = call;
        Flags {
            side: side.cblas(),
            uplo: uplo.cblas(),
            transa: transa.cblas(),
            transb: transb.cblas(),
            diag: diag.cblas(),
        }
    }

    fn fault(status: c_int) -> Option<fn(String) -> Fault> {
        match status {
            0 | PERF_DEGRADED => None,
            MEMORY_ERROR => Some(Fault::OutOfMemory),
            NOT_IMPLEMENTED | CHECK_NUMERICS_FAIL | EXCLUDED_FROM_BUILD => Some(Fault::Unsupported),
            _ => Some(Fault::Lost),
        }
    }

    unsafe fn mixed_gemm(&self, launch: &Launch) -> c_int {
        let Launch { handle, flags: Flags { transa, transb, .. }, sizes: [m, n, k], .. } = *launch;
        let [(a, lda, format), (b, ldb, _), (c, ldc, _)] = launch.matrices;
        let (input, output) = if format == Format::I8 { (I8_R, I32_R) } else { (BF16_R, F32_R) };
        let (alpha, beta, gemm) = (launch.alpha.as_ptr(), launch.beta.as_ptr(), self.extras.gemm_ex);
        // SAFETY: the caller vouches for the buffers; C may be its own output.
        #[rustfmt::skip]
        return unsafe { gemm(handle, transa, transb, m, n, k, alpha, a, input, lda, b, input, ldb, beta, c, output, ldc, c, output, ldc, output, 0, 0, 0) };
    }
}

fn folders(settings: &Settings) -> Vec<PathBuf> {
    let named =
        ["ROCM_PATH", "ROCM_HOME"].into_iter().filter_map(|name| settings.vendor_variable(name)).map(PathBuf::from);
    let roots = named.filter(|root| root.is_absolute()).chain(locate::versions(&settings.sysroot.join("opt"), "rocm"));
    let roots = roots.flat_map(|root| [vec![root.clone()], locate::versions(&root, "core")].concat());
    let wheels =
        locate::site_packages(settings).into_iter().flat_map(|site| locate::versions(&site, "_rocm_sdk_libraries"));
    let roots = roots.chain(locate::environments(settings)).chain(wheels).chain([settings.sysroot.join("opt/rocm")]);
    roots.map(|root| root.join("lib")).collect()
}

/// rocBLAS, and the HIP that it was linked with.
#[derive(Clone, Copy)]
struct Loaded {
    library: Library,
    runtime: Runtime,
    extras: Extras,
}

impl Loaded {
    fn new(library: Library) -> Result<Self, String> {
        Ok(Self { library, runtime: Runtime::load(library, Rocm::COLUMN, "")?, extras: Extras::load(library, 0, "")? })
    }

    fn open(self, device: c_int, crashing: Vec<Elem>) -> Result<Streams<Rocm>, String> {
        Streams::open(Rocm { extras: self.extras, device, crashing }, self.runtime, self.library)
    }

    /// HIP's word, not the kernel's: `HSA_OVERRIDE_GFX_VERSION` makes a card pose as another.
    fn architecture(&self, device: c_int) -> Option<String> {
        let (properties, offset) = (0..)
            .zip(ARCHITECTURE_OFFSETS)
            .find_map(|(column, offset)| Some((Properties::load(self.library, column, "").ok()?, offset)))?;
        #[repr(align(16))]
        struct Room([u8; 8192]);
        let mut room = Room([0; 8192]);
        // SAFETY: the room is several times the size of either layout.
        let status = unsafe { (properties.get)(room.0.as_mut_ptr(), device) };
        Some(c_text(&room.0[offset..]).split(':').next()?.to_owned()).filter(|_| status == 0)
    }
}

/// Opens a device with the rocBLAS at `path`, and runs each of `elems`, in a process that may die of it.
pub(super) fn try_device(
    path: &std::ffi::OsStr,
    device: c_int,
    elems: &[Elem],
    announce: impl Fn(Elem),
) -> Result<(), String> {
    let loaded = Loaded::new(Library::open(path)?)?;
    loaded.runtime.devices().map_err(|status| format!("HIP error {status}"))?;
    let mut opened = loaded.open(device, Vec::new())?;
    elems.iter().try_for_each(|&elem| {
        announce(elem);
        opened.try_kernels(elem).map_err(|fault| fault.to_string())
    })
}

/// Loads rocBLAS and lists AMD's GPUs.
pub fn list(settings: &Settings) -> Result<Vec<Candidate>, Unusable> {
    // HIP's own word for this is "out of resources".
    let kfd = settings.sysroot.join("dev/kfd");
    let access = std::fs::OpenOptions::new().read(true).write(true).open(&kfd).err().map(|error| error.kind());
    if access == Some(std::io::ErrorKind::PermissionDenied) {
        return Err(Unusable::new(
            "no permission on /dev/kfd",
            "join its group (sudo usermod -aG render $USER) and log in again",
        ));
    }
    let mut search = Search::new(&SONAMES, folders(settings));
    let loaded = search
        .find(Loaded::new)
        .ok_or_else(|| Unusable::new(search.failure(), "install ROCm's rocBLAS, or set ROCM_PATH"))?;
    let runtime = loaded.runtime;
    let devices = runtime.devices().map_err(|status| match status {
        _ if access.is_some() && !settings.sysroot.join("dev/dxg").exists() => {
            Unusable::new("there is no /dev/kfd", "load the amdgpu driver, or give the container /dev/kfd and /dev/dri")
        }
        NO_DEVICE => Unusable::new(
            "HIP shows no GPU",
            "check ROCR_VISIBLE_DEVICES, HIP_VISIBLE_DEVICES and CUDA_VISIBLE_DEVICES",
        ),
        status => Unusable::new(format!("HIP does not start (error {status})"), "check rocminfo"),
    })?;
    let path = Object::containing(loaded.extras.gemm_ex as Address).map(|object| object.path).unwrap_or_default();

    // `HSA_OVERRIDE_GFX_VERSION` makes most APUs pose as a card, but not to the kernel.
    let kernels = detect::installed(&settings.sysroot).into_iter().filter(|gpu| gpu.backend == Backend::Rocm);
    let only_apus = kernels.map(|gpu| gpu.class).min() == Some(Class::Integrated);

    let candidate = |device| {
        let (name, memory_bytes) = runtime.name_and_memory(device);
        let architecture = loaded.architecture(device).unwrap_or_default();
        // The MI300A shares memory with its CPU, and is still the best GPU in its machine.
        let says_integrated = runtime.attribute(device, INTEGRATED) != 0 && !architecture.starts_with("gfx94");
        // Before ROCm 6.2 the attribute is always 0.
        let integrated = says_integrated || only_apus || detect::is_amd_integrated(&architecture);
        let trial = probe::Trial::new(settings, &path, device, &architecture);
        let info = Info {
            name,
            architecture,
            memory_bytes,
            // The MI300A, with HSA_XNACK=1.
            reads_in_place: [INTEGRATED, PAGEABLE_ACCESS]
                .iter()
                .all(|&attribute| runtime.attribute(device, attribute) != 0),
            compute_units: runtime.attribute(device, COMPUTE_UNITS),
            clock_mhz: runtime.attribute(device, CLOCK_KHZ) / 1000,
            ..Info::sketch(Backend::Rocm, Vendor::Amd, if integrated { Class::Integrated } else { Class::Discrete })
        };
        let open = move || {
            let cure = "install a rocBLAS that has kernels for this card, set HSA_OVERRIDE_GFX_VERSION, or use OFFBLAS_BACKEND=opencl";
            let device = trial
                .run()
                .and_then(|crashing| loaded.open(device, crashing))
                .map_err(|cause| Unusable::new(cause, cure))?;
            Ok(Box::new(device) as Box<dyn Device>)
        };
        Candidate { info, open: Box::new(open) }
    };
    Ok(devices.into_iter().map(candidate).collect())
}
