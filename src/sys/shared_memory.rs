//! Memory that two processes map. It has no name, and is freed when the last of them lets go of it or ends.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd};

/// One process's mapping of it.
pub struct SharedMemory(Range<usize>);

fn check(status: libc::c_int) -> io::Result<libc::c_int> {
    if status < 0 { Err(io::Error::last_os_error()) } else { Ok(status) }
}

impl SharedMemory {
    /// Whole pages of zeros, and the file by which another process can [`map`](Self::map) them.
    pub fn create(bytes: usize) -> io::Result<(Self, File)> {
        // SAFETY: this only asks for a constant.
        let bytes = bytes.next_multiple_of(unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize);
        // SAFETY: the name is a C string, and nothing else owns the new descriptor.
        let file = unsafe {
            File::from_raw_fd(check(libc::memfd_create(
                c"offblas".as_ptr(),
                libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING,
            ))?)
        };
        // A page that could not be had later, or that had been cut off, would raise `SIGBUS` in the program.
        // SAFETY: these two take only numbers.
        unsafe {
            check(libc::fallocate(file.as_raw_fd(), 0, 0, bytes as libc::off_t))?;
            check(libc::fcntl(file.as_raw_fd(), libc::F_ADD_SEALS, libc::F_SEAL_SHRINK))?;
        }
        Ok((Self::map(&file)?, file))
    }

    /// Maps all of such a file. A forked child does not inherit the mapping.
    pub fn map(file: &File) -> io::Result<Self> {
        let bytes = file.metadata()?.len() as usize;
        let (access, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_POPULATE);
        // SAFETY: the kernel picks the address.
        let start = unsafe { libc::mmap(std::ptr::null_mut(), bytes, access, flags, file.as_raw_fd(), 0) };
        if start == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: this is the new mapping, and its contents do not change.
        unsafe { libc::madvise(start, bytes, libc::MADV_DONTFORK) };
        Ok(Self(start as usize..start as usize + bytes))
    }

    /// Its addresses in this process.
    pub fn span(&self) -> Range<usize> {
        self.0.clone()
    }
}

impl Drop for SharedMemory {
    fn drop(&mut self) {
        // SAFETY: the mapping is this value's own.
        unsafe { libc::munmap(self.0.start as *mut _, self.0.len()) };
    }
}
