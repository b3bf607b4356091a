//! Loading a CPU BLAS by its path.

use super::{Provider, Spelling, foreign};
use crate::config::{HostChoice, settings};
use crate::sys::dl::{Library, Object};
use once_cell::race::OnceBox;
use std::path::{Path, PathBuf};

/// The library that `OFFBLAS_HOST` names, if it names a usable one.
pub fn chosen_library() -> Option<Library> {
    static CHOSEN: OnceBox<Option<Library>> = OnceBox::new();
    let HostChoice::Path(path) = &settings().host else { return None };
    if CHOSEN.get().is_none() {
        let opened = open_blas(path);
        let won_the_race = CHOSEN.set(Box::new(opened.clone().ok())).is_ok();
        if won_the_race && let Err(cause) = opened {
            settings()
                .complain(format_args!("OFFBLAS_HOST={}: {cause}; using the program's own BLAS.", path.display()));
        }
    }
    *CHOSEN.get()?
}

/// Loads a library once. Only that first time needs the loader's lock.
fn open(path: &Path) -> Result<Library, String> {
    /// More than are ever installed.
    const MOST_REMEMBERED: usize = 32;
    static OPENED: [OnceBox<(PathBuf, Library)>; MOST_REMEMBERED] = [const { OnceBox::new() }; MOST_REMEMBERED];
    if let Some((_, library)) = OPENED.iter().map_while(OnceBox::get).find(|(opened, _)| opened == path) {
        return Ok(*library);
    }
    let library = Library::open_lazily(path)?;
    let _ = OPENED.iter().any(|place| place.set(Box::new((path.into(), library))).is_ok());
    Ok(library)
}

/// Loads a library, if it is a BLAS that we can call.
pub fn open_blas(path: &Path) -> Result<Library, String> {
    let library = open(path)?;
    let dgemm =
        library.scope().and_then(|it| Spelling::all().iter().find_map(|spelling| it.symbol(&spelling.name("dgemm"))));
    let Some(object) = dgemm.and_then(Object::containing) else {
        return Err("it is not a BLAS library (it has no dgemm)".into());
    };
    if foreign::is_ours(&object) {
        return Err("that is offblas itself, and must be a CPU BLAS or builtin".into());
    }
    if Provider::in_library(library, "dgemm", Spelling::FORTRAN).is_none() {
        return Err("the width of its integers cannot be told (it has no working isamax)".into());
    }
    Ok(library)
}
