//! The installed BLAS that our `libblas.so.3` stands in front of.

use super::open::{chosen_library, open_blas};
use super::{Provider, Spelling, Width, complex_return, foreign};
use crate::config::{HostChoice, Settings, settings};
use crate::sys::dl::{Address, Library};
use crate::sys::stderr;
use std::path::PathBuf;

/// Where distributions and vendors keep BLAS libraries that are not the `libblas.so.3` of the day, fastest first.
const LIBRARIES: [&str; 22] = [
    "openblas-pthread/libblas.so.3",
    "openblas-openmp/libblas.so.3",
    "openblas-serial/libblas.so.3",
    "libflexiblas.so.3",
    "libopenblas.so.0",
    "libnvpl_blas_lp64_gomp.so.0",
    "libarmpl_lp64_mp.so",
    // AOCL's.
    "libblis-mt.so.5",
    "libblis-mt.so.4",
    "blis-openmp/libblas.so.3",
    "blis-pthread/libblas.so.3",
    "blis-serial/libblas.so.3",
    "libblis.so.5",
    "libblis.so.4",
    // Wheels have only the versioned names.
    "libmkl_rt.so",
    "libmkl_rt.so.3",
    "libmkl_rt.so.2",
    "libnvpl_blas_lp64_seq.so.0",
    "libarmpl_lp64.so",
    "atlas/libblas.so.3",
    "blas/libblas.so.3",
    "libblas.so.3",
];

/// Where LAPACK is, if it is not in one of those.
const LAPACK_LIBRARIES: [&str; 2] = ["liblapack.so.3", "lapack/liblapack.so.3"];

/// A symbol's name, with nothing added.
const AS_GIVEN: Spelling = Spelling { suffix: "", ..Spelling::FORTRAN };

fn folders(settings: &Settings) -> Vec<PathBuf> {
    let multiarch = format!("usr/lib/{}-linux-gnu", std::env::consts::ARCH);
    let listed = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let standard = [&multiarch, "usr/lib64", "usr/lib", "usr/local/lib"].map(|folder| settings.sysroot.join(folder));
    std::env::split_paths(&listed).filter(|folder| folder.is_absolute()).chain(standard).collect()
}

/// The first library with 32-bit integers that has the routine: `chosen`, or else an installed one.
fn first_with(
    routine: &str,
    spelling: Spelling,
    chosen: Option<Library>,
    names: &[&str],
    settings: &Settings,
) -> Option<Provider> {
    let paths = folders(settings).into_iter().flat_map(|folder| names.iter().map(move |name| folder.join(name)));
    let installed = paths.filter(|path| path.exists()).filter_map(|path| open_blas(&path).ok());
    chosen
        .into_iter()
        .chain(installed)
        .filter_map(|library| Provider::new(foreign::symbol(&library.scope()?, &spelling.name(routine))?, spelling))
        .find(|provider| provider.width == Width::Lp64)
}

/// The first installed library that has the routine, after the one that `OFFBLAS_HOST` names.
pub fn blas(routine: &str, spelling: Spelling) -> Option<Provider> {
    first_with(routine, spelling, chosen_library(), &LIBRARIES, settings())
}

/// The same for a routine of LAPACK, which a program that has none has found among our names.
pub fn lapack(routine: &str) -> Option<Provider> {
    first_with(routine, Spelling::FORTRAN, chosen_library(), &LAPACK_LIBRARIES, settings())
        .or_else(|| blas(routine, Spelling::FORTRAN))
}

/// The function that serves this symbol of our `libblas.so.3`.
pub fn function(symbol: &str) -> Option<Address> {
    Some(complex_return::in_registers(symbol, blas(symbol, AS_GIVEN)?.address))
}

/// Loads that library. A program that was linked with ours is shown its other symbols, such as
/// `openblas_set_num_threads`, as it would see them without us. This runs at load, so it must not fix the settings:
/// the program may yet change them.
pub fn load(is_the_programs: bool) {
    let settings = Settings::from_environment();
    // What is wrong with the choice is said at the first call.
    let chosen = match &settings.host {
        HostChoice::Path(path) => open_blas(path).ok(),
        HostChoice::Callers | HostChoice::Builtin => None,
    };
    if let Some(provider) = first_with("dgemm", Spelling::FORTRAN, chosen, &LIBRARIES, &settings)
        && is_the_programs
        && let Err(cause) = Library::open_globally(&provider.path)
    {
        stderr::write(&format!("offblas: the CPU BLAS's own symbols stay hidden: {cause}.\n"));
    }
}
