//! Finding and loading rocBLAS.

use super::api::{ARCHITECTURE_OFFSETS, Extras, Properties};
use super::dialect::Rocm;
use crate::config::Settings;
use crate::device::Unusable;
use crate::device::locate::{self, Search};
use crate::device::streams::{Dialect, Ordinal, Runtime, SUCCESS, Streams};
use crate::device::table::{Symbols, c_text};
use crate::sys::dl::Library;
use std::path::PathBuf;

/// ROCm 7, 6, 5.7, Debian's 5.5, and the rest of 5.
const SONAMES: [&str; 6] =
    ["librocblas.so.5", "librocblas.so.4", "librocblas.so.3", "librocblas.so.2", "librocblas.so.1", "librocblas.so.0"];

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
pub struct Loaded {
    library: Library,
    pub runtime: Runtime,
    extras: Extras,
}

impl Loaded {
    /// The best rocBLAS of this machine.
    pub fn find(settings: &Settings) -> Result<Self, Unusable> {
        let mut search = Search::new(&SONAMES, folders(settings));
        search
            .find(Self::new)
            .ok_or_else(|| Unusable::new(search.failure(), "install ROCm's rocBLAS, or set ROCM_PATH"))
    }

    fn new(library: Library) -> Result<Self, String> {
        Ok(Self {
            library,
            runtime: Runtime::load(library, Rocm::SYMBOLS)?,
            extras: Extras::load(library, Symbols::PLAIN)?,
        })
    }

    pub(super) fn open(self, device: Ordinal) -> Result<Streams<Rocm>, String> {
        Streams::open(Rocm { extras: self.extras, device }, self.runtime, self.library)
    }

    /// HIP's word, not the kernel's: `HSA_OVERRIDE_GFX_VERSION` makes a card pose as another.
    pub fn architecture(&self, device: Ordinal) -> Option<String> {
        let (properties, offset) = (0..).zip(ARCHITECTURE_OFFSETS).find_map(|(column, offset)| {
            Some((Properties::load(self.library, Symbols::in_column(column)).ok()?, offset))
        })?;
        #[repr(align(16))]
        struct Room([u8; 8192]);
        let mut room = Room([0; 8192]);
        // SAFETY: the room is several times the size of either layout.
        let status = unsafe { (properties.get)(room.0.as_mut_ptr(), device.0) };
        if status != SUCCESS {
            return None;
        }
        // Features follow the name, as in `gfx942:sramecc+:xnack-`.
        c_text(&room.0[offset..]).split(':').next().map(str::to_owned)
    }
}
