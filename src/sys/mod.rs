//! What a library must know about the process that it is a guest in.

pub mod cores;
pub mod dl;
pub mod guest;
pub mod handlers;
pub mod imports;
mod last_thread;
pub mod memory_limit;
pub mod private_folder;
pub mod process;
pub mod signals;
pub mod stack;
pub mod stderr;
pub mod threads;

use std::io::{self, Write};
use std::path::Path;

/// Whether `path` is something that must not be replaced by a regular file.
pub fn is_stream(path: &Path) -> bool {
    let special = path.starts_with("/proc") || path.starts_with("/dev") && !path.starts_with("/dev/shm");
    special || path.metadata().is_ok_and(|found| !found.is_file())
}

/// Writes a file whole or not at all, and never changes one that a process has mapped.
///
/// What is not a regular file, such as `/dev/stderr` or a pipe, is written in place and without blocking.
pub fn replace_file(path: &Path, contents: &[u8], mode: u32) -> io::Result<()> {
    use std::os::unix::fs::OpenOptionsExt;
    let mut options = std::fs::OpenOptions::new();
    if is_stream(path) {
        let mut file = options.append(true).custom_flags(libc::O_NONBLOCK).open(path)?;
        return signals::without_write_signals(|| file.write_all(contents));
    }
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let mut draft = path.clone().into_os_string();
    draft.push(format!(".{}.tmp", std::process::id()));
    let written = signals::without_write_signals(|| {
        options.write(true).create(true).truncate(true).mode(mode).open(&draft)?.write_all(contents)?;
        std::fs::rename(&draft, &path)
    });
    if written.is_err() {
        let _ = std::fs::remove_file(&draft);
    }
    written
}

/// Reads a file that should be small, without reading much of one that is not.
pub fn read_limited(path: &Path, limit_bytes: u64) -> io::Result<Vec<u8>> {
    use std::io::Read;
    use std::os::unix::fs::OpenOptionsExt;
    let file = std::fs::OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
    let mut contents = Vec::new();
    file.take(limit_bytes + 1).read_to_end(&mut contents)?;
    if contents.len() as u64 > limit_bytes {
        return Err(io::Error::other(format!("it is larger than the limit of {} KiB", limit_bytes >> 10)));
    }
    Ok(contents)
}

/// The entries of a folder in order of name; none if it cannot be read.
pub fn list(folder: impl AsRef<Path>) -> Vec<std::path::PathBuf> {
    let mut paths: Vec<_> =
        std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// Whether the last part of `path` begins with `prefix`.
pub fn is_named(path: &Path, prefix: &str) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(prefix.as_bytes()))
}

/// Locks a mutex whose data stays valid even if a holder panicked.
pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
