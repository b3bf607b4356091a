//! The program's own CUDA or HIP.
//!
//! A process starts its vendor's runtime once. After that, `CUDA_VISIBLE_DEVICES` is not read again
//! and a forked child cannot use the GPU, so a program that has not started its own yet may be
//! counting on neither having happened.

use crate::device::Vendor;
use crate::sys::{self, dl::Object};

/// How one vendor's runtime shows in a process.
struct Signs {
    vendor: Vendor,
    /// How the names of its libraries begin.
    libraries: &'static [&'static str],
    /// The files that it keeps open once it has started. Monitoring libraries open none of them.
    files: &'static [&'static str],
}

const SIGNS: [Signs; 2] = [
    Signs {
        vendor: Vendor::Nvidia,
        libraries: &["libcudart", "libcuda.so", "libcublas"],
        files: &["dev/nvidia-uvm", "dev/nvmap", "dev/dxg"],
    },
    Signs { vendor: Vendor::Amd, libraries: &["libamdhip64"], files: &["dev/kfd", "dev/dxg"] },
];

fn runtimes(vendor: Vendor) -> impl Iterator<Item = &'static Signs> {
    // A back end that was named is expected without knowing whose card it will find.
    let objects = Object::all();
    SIGNS.iter().filter(move |signs| [signs.vendor, Vendor::Other].contains(&vendor)).filter(move |signs| {
        objects.iter().any(|object| signs.libraries.iter().any(|name| sys::is_named(&object.path, name)))
    })
}

/// Whether the program has loaded a runtime for this vendor's cards, and not started it. This is
/// asked before we have loaded any.
pub fn is_loaded_but_not_started(vendor: Vendor) -> bool {
    runtimes(vendor).any(|signs| {
        let mut open = sys::list("/proc/self/fd").into_iter().filter_map(|link| link.read_link().ok());
        !open.any(|path| signs.files.iter().any(|file| path.ends_with(file)))
    })
}
