//! Where this command's `liboffblas.so` is.

use crate::Error;
use offblas::facade::{Settings, create_private_folder};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

const NAME: &str = "liboffblas.so";
/// The copy that `build.rs` has made. Empty in a debug build, and without the `embed` feature.
static EMBEDDED: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/liboffblas.so"));

/// The library's file: the one beside the command, or in its prefix, or else the embedded one, unpacked.
pub fn find() -> Result<PathBuf, String> {
    let command =
        std::env::current_exe().map_err(|error| format!("cannot find the offblas command itself: {error}"))?;
    let folder = command.parent().unwrap_or(Path::new("/"));
    let modified = |path: &PathBuf| path.metadata().and_then(|file| file.modified()).ok();
    // `cargo run` and `cargo test` refresh only the copy in `deps`.
    let beside = [folder.join("deps").join(NAME), folder.join(NAME)].into_iter().filter(|path| path.exists());
    // A prefix may hold what an older command installed.
    let is_current = |path: &PathBuf| EMBEDDED.is_empty() || holds(path, EMBEDDED);
    let in_prefix = || folder.join("../lib").join(NAME).canonicalize().ok().filter(is_current);
    match beside.max_by_key(modified).or_else(in_prefix) {
        Some(path) => Ok(path),
        None if EMBEDDED.is_empty() => Err(format!(
            "{NAME} is not in {} or ../lib, and this build does not carry it; copy it there",
            folder.display()
        )),
        None => unpack(EMBEDDED, Settings::from_environment().cache, &std::env::temp_dir()),
    }
}

/// The library, as it should be installed with this command.
pub fn contents() -> Result<Vec<u8>, Error> {
    Ok(if EMBEDDED.is_empty() { std::fs::read(find()?)? } else { EMBEDDED.into() })
}

fn holds(path: &Path, contents: &[u8]) -> bool {
    std::fs::read(path).is_ok_and(|found| found == contents)
}

/// Writes the library under the user's cache, or failing that in a private temporary folder.
fn unpack(contents: &[u8], cache: Option<PathBuf>, temporary: &Path) -> Result<PathBuf, String> {
    let cache = cache.ok_or_else(|| io::Error::other("HOME is not set"));
    let cache_error = match cache.and_then(|cache| unpack_in(&cache, contents)) {
        Ok(path) => return Ok(path),
        Err(error) => error,
    };
    create_private_folder(temporary).and_then(|folder| unpack_in(&folder, contents)).map_err(|error| {
        format!(
            "cannot unpack {NAME} in the cache ({cache_error}), nor in {} ({error}); \
             set XDG_CACHE_HOME to a folder that you can write to",
            temporary.display()
        )
    })
}

/// The folder is named after the contents, so that an upgrade leaves a running job's library alone.
fn unpack_in(parent: &Path, contents: &[u8]) -> io::Result<PathBuf> {
    let mut hasher = DefaultHasher::new();
    contents.hash(&mut hasher);
    let folder = parent.join(format!("lib-{:016x}", hasher.finish()));
    let path = folder.join(NAME);
    if !holds(&path, contents) {
        std::fs::create_dir_all(&folder)?;
        let mut draft = tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o755)).tempfile_in(&folder)?;
        draft.write_all(contents)?;
        // Many ranks may get here at once, and on NFS replacing a mapped file kills its users.
        if let Err(refused) = draft.persist_noclobber(&path)
            && !holds(&path, contents)
        {
            refused.file.persist(&path)?;
        }
    }
    Ok(path)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::os::unix::fs::MetadataExt;

    #[test]
    fn each_version_gets_one_file_which_is_mended_if_damaged() {
        let cache = tempfile::tempdir().unwrap();
        let unpacked = |contents| unpack(contents, Some(cache.path().into()), Path::new("/no/such")).unwrap();
        let (first, second) = (unpacked(b"first"), unpacked(b"second"));
        let inode = first.metadata().unwrap().ino();
        assert!(holds(&first, b"first") && holds(&second, b"second"));
        assert_eq!(unpacked(b"first").metadata().unwrap().ino(), inode);
        std::fs::write(&first, "fir").unwrap();
        assert!(holds(&unpacked(b"first"), b"first"));
    }

    #[test]
    fn without_a_cache_only_a_private_folder_is_used() {
        let temporary = tempfile::tempdir().unwrap();
        let unpacked = || unpack(b"code", Some("/dev/null/cache".into()), temporary.path());
        let path = unpacked().unwrap();
        assert!(path.starts_with(&temporary) && holds(&path, b"code"));
        std::fs::set_permissions(path.ancestors().nth(2).unwrap(), PermissionsExt::from_mode(0o777)).unwrap();
        assert!(
            unpacked().is_err_and(|message| message.contains("not yours alone") && message.contains("XDG_CACHE_HOME"))
        );
    }
}
