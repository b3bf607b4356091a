//! Listing AMD's GPUs.

use super::api::{CLOCK_KHZ, COMPUTE_UNITS, INTEGRATED, PAGEABLE_ACCESS};
use super::load::Loaded;
use crate::config::{Backend, Settings};
use crate::device::streams::NO_DEVICE;
use crate::device::{Candidate, Class, Device, Info, Unusable, Vendor, detect, opencl};
use crate::routine::Elem;

/// For a card that rocBLAS has no kernels for, on which it may also abort.
pub fn cure_for_no_kernels(settings: &Settings) -> String {
    let installed = detect::visible(settings).into_iter().find(|gpu| gpu.backend == Backend::Rocm);
    // The members of one of these families run each other's code.
    let own = match installed.map(|gpu| gpu.architecture).unwrap_or_default().as_str() {
        "" => "install a rocBLAS that has kernels for this card, or set HSA_OVERRIDE_GFX_VERSION".into(),
        target if target.starts_with("gfx103") => "export HSA_OVERRIDE_GFX_VERSION=10.3.0".into(),
        target if target.starts_with("gfx110") => "export HSA_OVERRIDE_GFX_VERSION=11.0.0".into(),
        target => format!("install a rocBLAS that has kernels for {target}"),
    };
    format!("{own}; or use Mesa's OpenCL, with {}", opencl::MESA_ON_AMD)
}

/// The types that hipBLASLt, which rocBLAS may call, would emulate without a bound on their error. A device process
/// does not inherit its variables.
fn is_lowered(elem: Elem, settings: &Settings) -> bool {
    let precision = if elem.is_double() { "DOUBLE" } else { "SINGLE" };
    settings.vendor_variable(&format!("HIPBLASLT_EMULATE_{precision}_PRECISION")).is_some_and(|value| value != "0")
}

/// Whether a GPU of this architecture is an Instinct, and so drives no display.
fn is_instinct(architecture: &str) -> bool {
    ["gfx908", "gfx90a", "gfx94", "gfx95"].iter().any(|family| architecture.starts_with(family))
}

/// Loads rocBLAS and lists AMD's GPUs.
pub fn list(settings: &Settings) -> Result<Vec<Candidate>, Unusable> {
    // HIP's own word for this is "out of resources".
    let kfd = settings.sysroot.join("dev/kfd");
    let kfd_error = std::fs::OpenOptions::new().read(true).write(true).open(&kfd).err().map(|error| error.kind());
    if kfd_error == Some(std::io::ErrorKind::PermissionDenied) {
        return Err(Unusable::new("no permission on /dev/kfd", detect::JOIN_RENDER_GROUP));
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
            may_drive_display: !is_instinct(&architecture),
            architecture,
            elems: Elem::ALL.into_iter().filter(|&elem| !is_lowered(elem, settings)).collect(),
            memory_bytes: runtime.memory_bytes(device),
            // The MI300A, with HSA_XNACK=1.
            reads_in_place: attribute(INTEGRATED) != 0 && attribute(PAGEABLE_ACCESS) != 0,
            compute_units: attribute(COMPUTE_UNITS),
            clock_mhz: attribute(CLOCK_KHZ) / 1000,
            ..Info::sketch(Backend::Rocm, Vendor::Amd, if integrated { Class::Integrated } else { Class::Discrete })
        };
        let cure = cure_for_no_kernels(settings);
        let open = move || match loaded.open(device) {
            Ok(device) => Ok(Box::new(device) as Box<dyn Device>),
            Err(cause) => Err(Unusable::new(cause, cure)),
        };
        Candidate { info, open: Box::new(open) }
    };
    Ok(devices.into_iter().map(candidate).collect())
}
