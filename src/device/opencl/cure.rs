//! Why OpenCL shows no GPU on a machine that has one, and what to type.

use crate::config::Settings;
use crate::device::{Unusable, Vendor, detect};
use crate::sys::{self, is_named};
use std::io::ErrorKind;

/// All that a Radeon needs besides the loader and CLBlast.
pub const MESA_ON_AMD: &str = "\"sudo apt install mesa-opencl-icd\" and \"export RUSTICL_ENABLE=radeonsi\"";
pub(super) const ANY_DRIVER: &str =
    "install the GPU's OpenCL driver (intel-opencl-icd, mesa-opencl-icd or ROCm's), and check clinfo";

/// Mesa's name for the driver of a vendor's GPUs.
fn mesa_driver(vendor: Vendor) -> Option<&'static str> {
    match vendor {
        Vendor::Amd => Some("radeonsi"),
        Vendor::Intel => Some("iris"),
        Vendor::Nvidia | Vendor::Other => None,
    }
}

/// The first thing that stands between OpenCL and this machine's GPU.
pub fn no_gpu(settings: &Settings) -> Unusable {
    let Some(driver) = detect::visible(settings).iter().find_map(|gpu| mesa_driver(gpu.vendor)) else {
        return Unusable::new("OpenCL shows no GPU", ANY_DRIVER);
    };
    let nodes: Vec<_> =
        sys::list(settings.sysroot.join("dev/dri")).into_iter().filter(|it| is_named(it, "renderD")).collect();
    let is_forbidden = |node| {
        let opened = std::fs::OpenOptions::new().read(true).write(true).open(node);
        opened.is_err_and(|error| error.kind() == ErrorKind::PermissionDenied)
    };
    let enable = format!("export RUSTICL_ENABLE={driver}");
    if nodes.is_empty() {
        Unusable::new("there is no /dev/dri/renderD*", "give the container /dev/dri")
    } else if nodes.iter().all(is_forbidden) {
        Unusable::new("no permission on /dev/dri/renderD*", detect::JOIN_RENDER_GROUP)
    } else if !settings.sysroot.join("etc/OpenCL/vendors/rusticl.icd").exists() {
        let install = "sudo apt install mesa-opencl-icd (on Fedora mesa-libOpenCL, on Arch opencl-mesa)";
        Unusable::new("no OpenCL driver for the GPU is installed", format!("{install}, and {enable}"))
    } else if !settings.vendor_variable("RUSTICL_ENABLE").is_some_and(|list| list.contains(driver)) {
        Unusable::new("Mesa's OpenCL is installed, and not enabled for the GPU", enable)
    } else {
        Unusable::new("Mesa's OpenCL is enabled, and does not show the GPU", "update Mesa, and check clinfo")
    }
}
