//! Why a run may have shown no BLAS call.

use offblas::sys;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;

/// The likeliest cause, and its cure if there is one.
pub fn likely_cause(program: &Path, status: ExitStatus) -> &'static str {
    let folders = std::env::var_os("PATH").unwrap_or_default();
    let path = std::env::split_paths(&folders)
        .map(|folder| folder.join(program))
        .find(|path| program.components().count() == 1 && path.is_file());
    let path = path.unwrap_or_else(|| program.into());
    if status.signal().is_some() {
        "The program was killed, and calls are reported only at a normal exit."
    } else if path.metadata().is_ok_and(|file| file.permissions().mode() & 0o6000 != 0) {
        "The program is set-uid or set-gid, so the loader ignores a preload."
    } else if is_static(&path) == Some(true) {
        "The program is statically linked, so nothing can be preloaded; link it with \"pkg-config --libs offblas\"."
    } else if sys::is_named(&path, "julia") {
        "Julia looks its BLAS up by handle; the Julia recipe in docs/recipes.md sends it here, with BLAS.lbt_set_forward."
    } else {
        "The program may make none, have its BLAS statically linked, look it up by handle, or leave by _exit."
    }
}

/// Whether a 64-bit ELF program names no dynamic loader.
fn is_static(path: &Path) -> Option<bool> {
    use std::io::Read;
    let mut head = Vec::new();
    std::fs::File::open(path).ok()?.take(4096).read_to_end(&mut head).ok()?;
    let number = |at: usize| Some(u16::from_le_bytes(*head.get(at..)?.first_chunk()?) as usize);
    let (first, size, count) = (number(0x20)?, number(0x36)?, number(0x38)?);
    head.starts_with(b"\x7fELF\x02")
        .then(|| (0..count).all(|index| number(first + index * size) != Some(libc::PT_INTERP as usize)))
}
