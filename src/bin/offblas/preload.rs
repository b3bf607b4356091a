//! Putting the library into a child.

use crate::{Error, library};
use offblas::facade;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Command;

/// The loader splits its list at these, and has no way to quote them.
const SEPARATORS: &[u8] = b": ";
const SANITISER_RUNTIMES: [&str; 5] = ["libasan", "libtsan", "liblsan", "libhwasan", "libclang_rt."];

/// The library, ready for children to preload, and a folder for what they leave.
pub struct Preload {
    folder: tempfile::TempDir,
    ld_preload: OsString,
}

/// Whether the loader can take `path` in its list.
pub fn can_be_listed(path: &Path) -> bool {
    !path.as_os_str().as_bytes().iter().any(|byte| SEPARATORS.contains(byte))
}

fn is_sanitiser(library: &OsStr) -> bool {
    SANITISER_RUNTIMES.iter().any(|name| facade::is_named(library.as_ref(), name))
}

/// The list `others` with `ours` in it.
/// We must come before a preloaded BLAS, but a sanitiser's runtime wants to be first.
fn ld_preload(ours: &Path, others: &OsStr) -> OsString {
    let others = others.as_bytes().split(|byte| SEPARATORS.contains(byte)).filter(|name| !name.is_empty());
    let (sanitisers, rest): (Vec<_>, Vec<_>) = others.map(OsStr::from_bytes).partition(|name| is_sanitiser(name));
    [sanitisers, vec![ours.as_os_str()], rest].concat().join(OsStr::new(":"))
}

impl Preload {
    pub fn new() -> Result<Self, Error> {
        let mut builder = tempfile::Builder::new();
        builder.prefix("offblas-");
        let folder = builder.tempdir().or_else(|_| builder.tempdir_in("/tmp"));
        let folder = folder.map_err(|error| format!("cannot make a temporary folder: {error}"))?;
        let mut path = library::find()?;
        if !can_be_listed(&path) {
            let link = folder.path().join("liboffblas.so");
            std::os::unix::fs::symlink(&path, &link)?;
            path = link;
        }
        let others = std::env::var_os("LD_PRELOAD").unwrap_or_default();
        Ok(Self { folder, ld_preload: ld_preload(&path, &others) })
    }

    /// The folder, which is removed when this is dropped.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        // A program that is linked with AddressSanitizer's runtime refuses any preload, for fear that it replaces
        // `malloc`. Ours does not. The user's own options come later, and so win.
        let mut asan_options = OsString::from("verify_asan_link_order=0:");
        asan_options.push(std::env::var_os("ASAN_OPTIONS").unwrap_or_default());
        command.env("LD_PRELOAD", &self.ld_preload).env("ASAN_OPTIONS", asan_options);
        command
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn we_come_after_sanitisers_and_before_everything_else() {
        let list = |others: &str| ld_preload(Path::new("/ours.so"), OsStr::new(others));
        assert_eq!(list(""), "/ours.so");
        assert_eq!(list("libblis.so  /lib/libasan.so.8::libm.so"), "/lib/libasan.so.8:/ours.so:libblis.so:libm.so");
    }
}
