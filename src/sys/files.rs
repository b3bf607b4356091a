//! Reading and writing files without blocking the program or raising a signal in it.

use super::paths::is_stream;
use super::signals;
use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::time::{Duration, Instant};

/// The longest that a process waits for its turn at a file, and how long it sleeps before it looks again.
const TURN_PATIENCE: Duration = Duration::from_secs(10);
const TURN_PAUSE: Duration = Duration::from_millis(2);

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

/// Runs `work` while no other process is in this function with the same path. Where the file system
/// has no locks, or their holder is stuck, it runs all the same.
pub fn in_turn(path: &Path, work: impl FnOnce()) {
    let mut lock_path = path.as_os_str().to_owned();
    lock_path.push(".lock");
    let lock = lock_file(lock_path.as_ref());
    work();
    let _ = fs::remove_file(&lock_path);
    drop(lock);
}

fn lock_file(path: &Path) -> Option<File> {
    let began = Instant::now();
    while began.elapsed() < TURN_PATIENCE {
        let flags = libc::O_NONBLOCK | libc::O_NOFOLLOW;
        let file = OpenOptions::new().append(true).create(true).custom_flags(flags).open(path).ok()?;
        let inode = file.metadata().ok()?.ino();
        match file.try_lock() {
            Ok(()) if path.metadata().is_ok_and(|found| found.ino() == inode) => return Some(file),
            // Its last holder has removed it since we opened it.
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => std::thread::sleep(TURN_PAUSE),
            Err(TryLockError::Error(_)) => return None,
        }
    }
    None
}

/// Reads a file that should be small, without reading much of one that is not, or waiting for a pipe.
pub fn read_limited(path: &Path, limit_bytes: u64) -> io::Result<Vec<u8>> {
    read_up_to(OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open(path)?, limit_bytes)
}

/// The same for the command, which may wait.
pub fn read_waiting(path: &Path, limit_bytes: u64) -> io::Result<Vec<u8>> {
    read_up_to(File::open(path)?, limit_bytes)
}

fn read_up_to(file: File, limit_bytes: u64) -> io::Result<Vec<u8>> {
    let mut contents = Vec::new();
    file.take(limit_bytes + 1).read_to_end(&mut contents)?;
    if contents.len() as u64 > limit_bytes {
        return Err(io::Error::other(format!("it is larger than the limit of {} KiB", limit_bytes / 1024)));
    }
    Ok(contents)
}
