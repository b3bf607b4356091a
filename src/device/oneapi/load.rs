//! Loading the bridge into a process that may have its own allocator, BLAS or MKL.

use super::api::Bridge;
use crate::config::Settings;
use crate::device::table::Symbols;
use crate::device::{Unusable, cache, locate};
use crate::host::find::BRIDGE_NAME;
use crate::sys::dl::{Library, Object};
use crate::sys::{imports, is_named};
use std::path::{Path, PathBuf};

/// What cures a bridge that is missing or out of date.
pub const BUILD: &str = "run \"offblas setup oneapi\"";
/// The file of the LAPACK bridge, which lies beside the other. The number is the version of its interface.
pub const LAPACK_BRIDGE_NAME: &str = "oneapi-lapack-1.so";
/// Where the bridges are under a prefix.
pub const PREFIX_FOLDER: &str = "lib/offblas";

/// The BLAS bridge.
#[derive(Clone, Copy)]
pub struct Loaded {
    library: Library,
    pub bridge: Bridge,
}

/// Where the compiled bridge is kept, if the cache can be written.
pub fn bridge_path(settings: &Settings) -> Option<PathBuf> {
    Some(settings.cache.as_ref()?.join(BRIDGE_NAME))
}

/// The bridge of the prefix whose `lib` or `bin` this code was loaded from.
fn installed_bridge() -> Option<PathBuf> {
    let path = Object::own()?.file()?.parent()?.parent()?.join(PREFIX_FOLDER).join(BRIDGE_NAME);
    path.exists().then_some(path)
}

fn is_mkl(object: &Object) -> bool {
    is_named(&object.path, "libmkl_")
}

/// Loads the user's bridge, or else the installed one, and oneMKL with it.
pub fn bridge(settings: &Settings) -> Result<Loaded, Unusable> {
    let path = cache::find(settings.cache.as_deref(), BRIDGE_NAME).or_else(installed_bridge).ok_or_else(|| {
        let usual = bridge_path(settings).unwrap_or_else(|| BRIDGE_NAME.into());
        Unusable::new(format!("the oneMKL bridge {} is not built", usual.display()), BUILD)
    })?;
    let library = open(&path)?;
    let bridge = Bridge::load(library, Symbols::PLAIN).map_err(|cause| {
        Unusable::new(format!("the oneMKL bridge is from another release ({cause}): {BUILD} again"), BUILD)
    })?;
    Ok(Loaded { library, bridge })
}

/// Loads the LAPACK bridge that was built together with `blas`, and oneMKL's LAPACK with it.
pub fn lapack(blas: &Loaded) -> Result<Library, String> {
    let path = locate::file_of(blas.library, Bridge::DECLARATIONS[0].symbols[0]).with_file_name(LAPACK_BRIDGE_NAME);
    if !path.exists() {
        return Err(format!("oneMKL's LAPACK bridge {} is not built", path.display()));
    }
    open(&path).map_err(|unusable| unusable.cause)
}

fn open(path: &Path) -> Result<Library, Unusable> {
    let earlier = Object::all();
    let bridge = Library::open(path).map_err(|cause| explain(&cause, &earlier))?;
    let mut brought = Object::all();
    brought.retain(|object| is_mkl(object) && !earlier.iter().any(|earlier| earlier.span == object.span));
    bind_within(bridge, &brought)
        .map_err(|error| Unusable::new(format!("oneMKL cannot be bound to its own BLAS: {error}"), "use OpenCL"))?;
    Ok(bridge)
}

/// oneMKL calls BLAS and LAPACK by name, and must reach its own rather than ours or the program's.
/// `RTLD_DEEPBIND` would also give it the C library's `free` for what jemalloc has allocated, and
/// sanitisers forbid that flag.
fn bind_within(bridge: Library, brought: &[Object]) -> std::io::Result<()> {
    let mkl: Vec<_> = Object::all().into_iter().filter(is_mkl).collect();
    let within = |objects: &[Object], address| objects.iter().any(|object| object.span.contains(&address));
    let own = |import: &imports::Import| {
        if within(brought, import.target) {
            return None;
        }
        bridge.symbol(import.name).filter(|&address| within(&mkl, address))
    };
    // SAFETY: these have just been loaded for good. Each target is the definition that the import was linked for, and
    // the bridge is never unloaded.
    brought.iter().try_for_each(|object| unsafe { imports::redirect(object, own) })
}

/// The loader gives out one library for each soname, and MKL's parts work only with those of their own release.
fn explain(cause: &str, earlier: &[Object]) -> Unusable {
    let is_core = |object: &&Object| is_named(&object.path, "libmkl_core");
    match earlier.iter().find(is_core).filter(|_| cause.contains("undefined symbol")) {
        None => Unusable::new(format!("the oneMKL bridge does not load: {cause}"), BUILD),
        Some(core) => Unusable::new(
            format!("the program's own MKL, {}, clashes with the bridge's release ({cause})", core.path.display()),
            format!(
                "install oneMKL's SYCL wheels of that MKL's release in a virtual environment, and {BUILD} with it as --root"
            ),
        ),
    }
}
