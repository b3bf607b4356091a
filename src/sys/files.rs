//! Reading and writing files without blocking the program or raising a signal in it.

use super::paths::is_stream;
use super::signals;
use std::fs::{self, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

/// Writes a file whole or not at all, and never changes one that a process has mapped.
///
/// What is not a regular file, such as `/dev/stderr` or a pipe, is written in place and without blocking.
pub fn replace_file(path: &Path, contents: &[u8], mode: u32) -> io::Result<()> {
    if is_stream(path) {
        let mut file = OpenOptions::new().append(true).custom_flags(libc::O_NONBLOCK).open(path)?;
        return signals::without_write_signals(|| file.write_all(contents));
    }
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let mut draft = path.clone().into_os_string();
    draft.push(format!(".{}.tmp", std::process::id()));
    let written = signals::without_write_signals(|| {
        OpenOptions::new().write(true).create(true).truncate(true).mode(mode).open(&draft)?.write_all(contents)?;
        fs::rename(&draft, &path)
    });
    if written.is_err() {
        let _ = fs::remove_file(&draft);
    }
    written
}

/// Reads a file that should be small, without reading much of one that is not.
pub fn read_limited(path: &Path, limit_bytes: u64) -> io::Result<Vec<u8>> {
    let file = OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
    let mut contents = Vec::new();
    file.take(limit_bytes + 1).read_to_end(&mut contents)?;
    if contents.len() as u64 > limit_bytes {
        return Err(io::Error::other(format!("it is larger than the limit of {} KiB", limit_bytes / 1024)));
    }
    Ok(contents)
}
