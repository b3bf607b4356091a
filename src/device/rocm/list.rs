//! Listing AMD's GPUs.

use super::api::{CLOCK_KHZ, COMPUTE_UNITS, INTEGRATED, PAGEABLE_ACCESS};
use super::load::Loaded;
use crate::config::{Backend, Settings};
use crate::device::streams::NO_DEVICE;
use crate::device::{Candidate, Class, Device, Info, Unusable, Vendor, detect};

/// For a card that rocBLAS has no kernels for, on which it may also abort.
pub const CURE_FOR_NO_KERNELS: &str =
    "install a rocBLAS that has kernels for this card, set HSA_OVERRIDE_GFX_VERSION, or use OFFBLAS_BACKEND=opencl";

/// Loads rocBLAS and lists AMD's GPUs.
pub fn list(settings: &Settings) -> Result<Vec<Candidate>, Unusable> {
    // HIP's own word for this is "out of resources".
    let kfd = settings.sysroot.join("dev/kfd");
    let kfd_error = std::fs::OpenOptions::new().read(true).write(true).open(&kfd).err().map(|error| error.kind());
    if kfd_error == Some(std::io::ErrorKind::PermissionDenied) {
        return Err(Unusable::new(
            "no permission on /dev/kfd",
            "join its group (sudo usermod -aG render $USER) and log in again",
        ));
    }
    let loaded = Loaded::find(settings)?;
    let runtime = loaded.runtime;
    let devices = runtime.devices().map_err(|status| match status {
        _ if kfd_error.is_some() && !settings.sysroot.join("dev/dxg").exists() => {
            Unusable::new("there is no /dev/kfd", "load the amdgpu driver, or give the container /dev/kfd and /dev/dri")
        }
        NO_DEVICE => Unusable::new(
            "HIP shows no GPU",
            "check ROCR_VISIBLE_DEVICES, HIP_VISIBLE_DEVICES and CUDA_VISIBLE_DEVICES",
        ),
        status => Unusable::new(format!("HIP does not start (error {status})"), "check rocminfo"),
    })?;

    // `HSA_OVERRIDE_GFX_VERSION` makes most APUs pose as a card, but not to the kernel.
    let installed = detect::installed(&settings.sysroot).into_iter().filter(|gpu| gpu.backend == Backend::Rocm);
    let only_apus = installed.map(|gpu| gpu.class).min() == Some(Class::Integrated);

    let candidate = |device| {
        let attribute = |attribute| runtime.attribute(device, attribute);
        let architecture = loaded.architecture(device).unwrap_or_default();
        // The MI300A shares memory with its CPU, and is still the best GPU in its machine.
        let says_integrated = attribute(INTEGRATED) != 0 && !architecture.starts_with("gfx94");
        // Before ROCm 6.2 the attribute is always 0.
        let integrated = says_integrated || only_apus || detect::is_amd_integrated(&architecture);
        let info = Info {
            name: runtime.name(device),
            architecture,
            memory_bytes: runtime.memory_bytes(device),
            // The MI300A, with HSA_XNACK=1.
            reads_in_place: attribute(INTEGRATED) != 0 && attribute(PAGEABLE_ACCESS) != 0,
            compute_units: attribute(COMPUTE_UNITS),
            clock_mhz: attribute(CLOCK_KHZ) / 1000,
            ..Info::sketch(Backend::Rocm, Vendor::Amd, if integrated { Class::Integrated } else { Class::Discrete })
        };
        let open = move || match loaded.open(device) {
            Ok(device) => Ok(Box::new(device) as Box<dyn Device>),
            Err(cause) => Err(Unusable::new(cause, CURE_FOR_NO_KERNELS)),
        };
        Candidate { info, open: Box::new(open) }
    };
    Ok(devices.into_iter().map(candidate).collect())
}
