//! A file descriptor that the program may close, and whose number it may then reuse.

use libc::c_int;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

/// A program that has closed a standard stream expects its next file to take that number.
const LEAST_NUMBER: c_int = 3;

/// Which file a descriptor leads to. Each userfaultfd has an inode of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Identity {
    device: libc::dev_t,
    inode: libc::ino_t,
}

impl Identity {
    fn of(number: c_int) -> io::Result<Self> {
        let mut status = std::mem::MaybeUninit::<libc::stat>::uninit();
        // SAFETY: the output is a local, and is read only once it has been filled.
        unsafe {
            succeeded(libc::fstat(number, status.as_mut_ptr()))?;
            let status = status.assume_init();
            Ok(Self { device: status.st_dev, inode: status.st_ino })
        }
    }
}

/// The result of a system call that gives -1 on failure.
pub fn succeeded(result: c_int) -> io::Result<c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// It is never closed, since by then the number might be the program's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Descriptor {
    number: c_int,
    identity: Identity,
}

impl Descriptor {
    /// Keeps the file open for good.
    pub fn adopt(file: OwnedFd) -> io::Result<Self> {
        let identity = Identity::of(file.as_raw_fd())?;
        // SAFETY: this only duplicates a descriptor that we own.
        let number = succeeded(unsafe { libc::fcntl(file.as_raw_fd(), libc::F_DUPFD_CLOEXEC, LEAST_NUMBER) })?;
        Ok(Self { number, identity })
    }

    pub fn number(self) -> c_int {
        self.number
    }

    /// Whether the number still leads to the file that was opened.
    pub fn is_ours(self) -> bool {
        Identity::of(self.number).is_ok_and(|identity| identity == self.identity)
    }
}
