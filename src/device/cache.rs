//! The files that a back end keeps between runs: in the user's cache, or where that cannot be
//! written, as on many clusters' nodes, in a private temporary folder.

use crate::sys::{self, private_folder};
use std::io;
use std::path::{Path, PathBuf};

/// The newer of the two copies of a file, if there is either.
pub fn find(cache: Option<&Path>, name: &str) -> Option<PathBuf> {
    let folders = private_folder::existing(&std::env::temp_dir()).into_iter().chain(cache.map(Path::to_owned));
    let dated = |path: PathBuf| Some((path.metadata().ok()?.modified().ok()?, path));
    folders.filter_map(|folder| dated(folder.join(name))).max().map(|(_, path)| path)
}

/// Writes a file where [`find`] looks, and gives its path.
pub fn keep(cache: Option<&Path>, name: &str, contents: &[u8], mode: u32) -> Result<PathBuf, String> {
    let write_in = |folder: &Path| -> io::Result<PathBuf> {
        std::fs::create_dir_all(folder)?;
        let path = folder.join(name);
        sys::replace_file(&path, contents, mode).map(|()| path)
    };
    let temporary = std::env::temp_dir();
    cache.ok_or_else(|| io::Error::other("HOME is not set")).and_then(write_in).or_else(|first| {
        private_folder::create(&temporary).and_then(|folder| write_in(&folder)).map_err(|second| {
            format!(
                "cannot write {name} in the cache ({first}), nor in {} ({second}); set XDG_CACHE_HOME to a folder that you can write to",
                temporary.display()
            )
        })
    })
}
