//! cuBLAS 11 to 13, on the driver API alone: there is no `libcudart` to find or to clash with the program's.

use super::direct::{Direct, Registry};
use super::{Dialect, Flags, Launch, NO_DEVICE, Runtime, Streams};
use crate::config::{Backend, Settings};
use crate::device::locate::{self, Search};
use crate::device::table::{Handle, constants, functions};
use crate::device::{Buffer, Candidate, Class, Device, Fault, Info, Unusable, Vendor};
use crate::op::Call;
use crate::plan::View;
use crate::routine::{Diag, Elem, Format, Side, Uplo};
use crate::sys::dl::Library;
use libc::c_int;
use std::path::PathBuf;

functions!(
    /// What only CUDA's driver has.
    Contexts {
        version: ["cuDriverGetVersion"](*mut c_int);
        retain_primary: ["cuDevicePrimaryCtxRetain"](*mut Handle, c_int);
        set_current: ["cuCtxSetCurrent"](Handle);
    }
);

functions!(
    /// What only cuBLAS has.
    Extras {
        set_math_mode: ["cublasSetMathMode"](Handle, c_int);
        gemm_ex: ["cublasGemmEx"](Handle, c_int, c_int, c_int, c_int, c_int, *const u8, Buffer, c_int, c_int, Buffer, c_int, c_int, *const u8, Buffer, c_int, c_int, c_int, c_int);
    }
);

constants! {
    CLOCK_KHZ: c_int = 13, "CU_DEVICE_ATTRIBUTE_CLOCK_RATE";
    MULTIPROCESSORS: c_int = 16, "CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT";
    INTEGRATED: c_int = 18, "CU_DEVICE_ATTRIBUTE_INTEGRATED";
    PCI_BUS: c_int = 33, "CU_DEVICE_ATTRIBUTE_PCI_BUS_ID";
    PCI_DEVICE: c_int = 34, "CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID";
    PCI_DOMAIN: c_int = 50, "CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID";
    REGISTERS: c_int = 99, "CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED";
    REGISTERS_READ_ONLY: c_int = 113, "CU_DEVICE_ATTRIBUTE_READ_ONLY_HOST_REGISTER_SUPPORTED";
    CAPABILITY_MAJOR: c_int = 75, "CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR";
    FP32_PER_FP64: c_int = 87, "CU_DEVICE_ATTRIBUTE_SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO";
    HOST_PAGE_TABLES: c_int = 100, "CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES";
    STUB_LIBRARY: c_int = 34, "CUDA_ERROR_STUB_LIBRARY";
    DRIVER_MISMATCH: c_int = 803, "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH";
    ALLOC_FAILED: c_int = 3, "CUBLAS_STATUS_ALLOC_FAILED";
    INVALID_VALUE: c_int = 7, "CUBLAS_STATUS_INVALID_VALUE";
    ARCH_MISMATCH: c_int = 8, "CUBLAS_STATUS_ARCH_MISMATCH";
    NOT_SUPPORTED: c_int = 15, "CUBLAS_STATUS_NOT_SUPPORTED";
    DEFAULT_MATH: c_int = 0, "CUBLAS_DEFAULT_MATH";
    PEDANTIC_MATH: c_int = 2, "CUBLAS_PEDANTIC_MATH";
    R_32F: c_int = 0, "CUDA_R_32F";
    R_8I: c_int = 3, "CUDA_R_8I";
    R_32I: c_int = 10, "CUDA_R_32I";
    R_16BF: c_int = 14, "CUDA_R_16BF";
    COMPUTE_32F: c_int = 68, "CUBLAS_COMPUTE_32F";
    COMPUTE_32I: c_int = 72, "CUBLAS_COMPUTE_32I";
    DEFAULT_ALGORITHM: c_int = -1, "CUBLAS_GEMM_DEFAULT";
}

/// Newest first. A card too old for one may still have kernels in the next.
const SONAMES: [&str; 3] = ["libcublas.so.13", "libcublas.so.12", "libcublas.so.11"];

#[derive(Clone)]
struct Cuda {
    contexts: Contexts,
    extras: Extras,
    device: c_int,
    context: Handle,
    direct: Option<Direct>,
    /// The types that a variable would lower.
    pedantic: Vec<Elem>,
}

/// The default mode keeps full precision, and uses the tensor cores for doubles. Only a variable can
/// lower it. The pedantic mode overrules those, but costs an H200's dgemm a quarter of its speed.
fn lowered_types(settings: &Settings) -> Vec<Elem> {
    let lowered_by = |name: &str| -> &[Elem] {
        match name {
            "NVIDIA_TF32_OVERRIDE" | "CUBLAS_EMULATE_SINGLE_PRECISION" => &[Elem::S, Elem::C],
            "CUBLAS_EMULATE_DOUBLE_PRECISION" => &[Elem::D, Elem::Z],
            newer if newer.starts_with("CUBLAS_EMULATE_") => &Elem::ALL,
            _ => &[],
        }
    };
    settings.vendor.iter().filter(|(_, value)| *value != "0").flat_map(|(name, _)| lowered_by(name)).copied().collect()
}

/// The NUMA node of the device at this PCI address. Linux writes -1 where there is none.
fn numa_node(settings: &Settings, [domain, bus, device]: [usize; 3]) -> Option<usize> {
    let path = format!("sys/bus/pci/devices/{domain:04x}:{bus:02x}:{device:02x}.0/numa_node");
    std::fs::read_to_string(settings.sysroot.join(path)).ok()?.trim().parse().ok()
}

impl Dialect for Cuda {
    const COLUMN: usize = 0;
    const NAMES: [&str; 2] = ["CUDA", "cuBLAS"];

    // The primary context is the one that the program uses too. A context of our own would cost
    // hundreds of megabytes, and in exclusive mode would lock the program out.
    fn make_current(&mut self, renew: bool) -> c_int {
        // SAFETY: the output is a field, and the context is the one just retained.
        unsafe {
            match if renew { (self.contexts.retain_primary)(&mut self.context, self.device) } else { 0 } {
                0 => (self.contexts.set_current)(self.context),
                status => status,
            }
        }
    }

    fn configure(&self, handle: Handle) -> c_int {
        // SAFETY: the handle is live.
        unsafe { (self.extras.set_math_mode)(handle, DEFAULT_MATH) }
    }

    fn select_type(&self, handle: Handle, elem: Elem) -> c_int {
        if self.pedantic.is_empty() {
            return 0;
        }
        let mode = if self.pedantic.contains(&elem) { PEDANTIC_MATH } else { DEFAULT_MATH };
        // SAFETY: the handle is live.
        unsafe { (self.extras.set_math_mode)(handle, mode) }
    }

    fn direct(&self) -> Option<&Direct> {
        self.direct.as_ref()
    }

    fn flags(call: &Call<View<Buffer>>) -> Flags {
        Flags {
            side: (call.side == Side::Right).into(),
            uplo: (call.uplo == Uplo::Upper).into(),
            transa: call.transa as c_int,
            transb: call.transb as c_int,
            diag: (call.diag == Diag::Unit).into(),
        }
    }

    fn fault(status: c_int) -> Option<fn(String) -> Fault> {
        match status {
            0 => None,
            ALLOC_FAILED => Some(Fault::OutOfMemory),
            INVALID_VALUE | ARCH_MISMATCH | NOT_SUPPORTED => Some(Fault::Unsupported),
            _ => Some(Fault::Lost),
        }
    }

    unsafe fn mixed_gemm(&self, launch: &Launch) -> c_int {
        let Launch { handle, flags: Flags { transa, transb, .. }, sizes: [m, n, k], .. } = *launch;
        let [(a, lda, format), (b, ldb, _), (c, ldc, _)] = launch.matrices;
        let (input, output, compute) =
            if format == Format::I8 { (R_8I, R_32I, COMPUTE_32I) } else { (R_16BF, R_32F, COMPUTE_32F) };
        let (alpha, beta, gemm) = (launch.alpha.as_ptr(), launch.beta.as_ptr(), self.extras.gemm_ex);
        // SAFETY: the caller vouches for the buffers.
        #[rustfmt::skip]
        return unsafe { gemm(handle, transa, transb, m, n, k, alpha, a, input, lda, b, input, ldb, beta, c, output, ldc, compute, DEFAULT_ALGORITHM) };
    }
}

/// Toolkits, conda, and pip's `nvidia-*` wheels.
fn folders(settings: &Settings) -> Vec<PathBuf> {
    let named = ["CUDA_HOME", "CUDA_PATH", "CUDA_ROOT"].into_iter().filter_map(|name| settings.vendor_variable(name));
    let toolkits = named
        .map(PathBuf::from)
        .filter(|root| root.is_absolute())
        .chain(locate::versions(&settings.sysroot.join("usr/local"), "cuda"));
    let wheels =
        locate::site_packages(settings).into_iter().flat_map(|site| locate::versions(&site.join("nvidia"), "cu"));
    let roots = toolkits.chain(locate::environments(settings)).chain(wheels).chain([settings.sysroot.join("opt/cuda")]);
    roots.map(|root| if root.join("lib64").is_dir() { root.join("lib64") } else { root.join("lib") }).collect()
}

/// Loads the driver and lists NVIDIA's GPUs. cuBLAS, which is large, waits until one is opened.
pub fn list(settings: &Settings) -> Result<Vec<Candidate>, Unusable> {
    let mut search = Search::new(&["libcuda.so.1"], [settings.sysroot.join("usr/lib/wsl/lib")]);
    let loaded = search.find(|driver| {
        Ok((
            Runtime::load(driver, Cuda::COLUMN, "")?,
            Contexts::load(driver, 0, "")?,
            Registry::load(driver, 0, "").ok(),
        ))
    });
    let (runtime, contexts, registry) = loaded
        .ok_or_else(|| Unusable::new(search.failure(), "install NVIDIA's driver, or give the container the GPU"))?;
    let devices = runtime.devices().map_err(|status| match status {
        NO_DEVICE => Unusable::new("the driver shows no GPU", "check CUDA_VISIBLE_DEVICES and nvidia-smi"),
        STUB_LIBRARY => {
            Unusable::new("libcuda.so.1 is the toolkit's stub", "take the stubs folder out of LD_LIBRARY_PATH")
        }
        DRIVER_MISMATCH => {
            Unusable::new("libcuda.so.1 does not match the kernel's driver", "reboot, or reinstall the driver")
        }
        status => Unusable::new(format!("the driver does not start (CUDA error {status})"), "check nvidia-smi"),
    })?;
    let mut driver_version = 0;
    // SAFETY: the output is a local.
    unsafe { (contexts.version)(&mut driver_version) };
    // A cuBLAS newer than the driver cannot start, and takes long to load.
    let sonames = &SONAMES[(13 - driver_version / 1000).clamp(0, 2) as usize..];

    let candidate = |device| {
        let (name, memory_bytes) = runtime.name_and_memory(device);
        let attribute = |attribute| runtime.attribute(device, attribute);
        let class = if attribute(INTEGRATED) == 0 { Class::Discrete } else { Class::Integrated };
        let direct = registry
            .filter(|_| attribute(REGISTERS) != 0)
            .map(|registry| Direct { registry, has_read_only: attribute(REGISTERS_READ_ONLY) != 0 });
        let mut info = Info {
            name,
            memory_bytes,
            // The GH200 and its kin. Other cards can reach host memory too, but by page faults.
            reads_in_place: attribute(HOST_PAGE_TABLES) != 0,
            registers: direct.is_some(),
            numa_node: numa_node(settings, [PCI_DOMAIN, PCI_BUS, PCI_DEVICE].map(attribute)),
            compute_units: attribute(MULTIPROCESSORS),
            clock_mhz: attribute(CLOCK_KHZ) / 1000,
            fp32_per_fp64: attribute(FP32_PER_FP64),
            ..Info::sketch(Backend::Cuda, Vendor::Nvidia, class)
        };
        let major = attribute(CAPABILITY_MAJOR);
        info.elems.retain(|elem| {
            major
                >= if *elem == Elem::Bf16 {
                    8
                } else if *elem == Elem::I8 {
                    7
                } else {
                    0
                }
        });
        let mut search = Search::new(sonames, folders(settings));
        let pedantic = lowered_types(settings);
        let open = move || {
            let open_with = |library: Library| {
                let extras = Extras::load(library, 0, "")?;
                Streams::open(
                    Cuda { contexts, extras, device, context: 0, direct, pedantic: pedantic.clone() },
                    runtime,
                    library,
                )
            };
            let cure = "install a cuBLAS that suits the card (pip install nvidia-cublas-cu12), or set CUDA_HOME";
            let device = search.find(open_with).ok_or_else(|| Unusable::new(search.failure(), cure))?;
            Ok(Box::new(device) as Box<dyn Device>)
        };
        Candidate { info, open: Box::new(open) }
    };
    Ok(devices.into_iter().map(candidate).collect())
}
