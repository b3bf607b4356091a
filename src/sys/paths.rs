//! What a path names.

use std::fs;
use std::path::{Path, PathBuf};

/// Whether `path` is something that must not be replaced by a regular file.
pub fn is_stream(path: &Path) -> bool {
    let is_device = path.starts_with("/dev") && !path.starts_with("/dev/shm");
    is_device || path.starts_with("/proc") || path.metadata().is_ok_and(|found| !found.is_file())
}

/// The entries of a folder in order of name; none if it cannot be read.
pub fn list(folder: impl AsRef<Path>) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(folder) else { return Vec::new() };
    let mut paths: Vec<_> = entries.filter_map(Result::ok).map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// Whether the last part of `path` begins with `prefix`.
pub fn is_named(path: &Path, prefix: &str) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(prefix.as_bytes()))
}
