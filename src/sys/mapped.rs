//! Values that live in files, so that they outlast a process that is killed.

use super::signals;
use std::alloc::{self, Layout};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::path::Path;

/// The file systems on which writing to a mapped block cannot raise `SIGBUS`: tmpfs, ext4, XFS and
/// overlays. Those that copy on write may fill up, and on a network another node may delete the file.
const SAFE_FILE_SYSTEMS: [u32; 4] = [0x0102_1994, 0xef53, 0x5846_5342, 0x794c_7630];

/// A type that is only numbers.
///
/// # Safety
/// Any bytes of its size, which is not 0, are a valid value. It is aligned to at most a page.
pub unsafe trait Plain: 'static {}

/// A value of all zeros. It is made on the heap, since the caller's stack may be small.
pub fn zeroed<T: Plain>() -> Box<T> {
    let layout = Layout::new::<T>();
    // SAFETY: the size is not 0, zeros are a valid `T`, and a box frees with this layout.
    unsafe {
        let memory = alloc::alloc_zeroed(layout);
        if memory.is_null() {
            alloc::handle_alloc_error(layout);
        }
        Box::from_raw(memory.cast())
    }
}

/// Whether values can be kept in `folder`.
pub fn can_live_in(folder: &Path) -> bool {
    let Ok(folder) = File::open(folder) else { return false };
    // SAFETY: all zeros is a valid structure, which the call fills.
    let found = unsafe {
        let mut found: libc::statfs = std::mem::zeroed();
        libc::fstatfs(folder.as_raw_fd(), &mut found);
        found
    };
    SAFE_FILE_SYSTEMS.contains(&(found.f_type as u32))
}

/// A value of all zeros in a new file. No descriptor stays open, and the file [`is_mapped`] for as
/// long as this process, or a child that it has forked, lives on without `exec`.
pub fn create<T: Plain>(path: &Path) -> io::Result<&'static mut T> {
    let mut file = File::options().read(true).write(true).create_new(true).open(path)?;
    // The mapping keeps the lock.
    file.try_lock()?;
    // A hole would raise `SIGBUS` on a full disk.
    signals::without_write_signals(|| file.write_all(&vec![0; size_of::<T>()]))?;
    let access = libc::PROT_READ | libc::PROT_WRITE;
    // SAFETY: the kernel picks the address.
    let memory =
        unsafe { libc::mmap(std::ptr::null_mut(), size_of::<T>(), access, libc::MAP_SHARED, file.as_raw_fd(), 0) };
    if memory == libc::MAP_FAILED {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the mapping holds a `T`, is never undone, and is of a file that only it writes to.
    Ok(unsafe { &mut *memory.cast() })
}

/// Whether a process still has the value that [`create`] made at `path`.
pub fn is_mapped(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| file.try_lock().is_err())
}

/// A copy of the value at `path`.
pub fn read<T: Plain>(path: &Path) -> io::Result<Box<T>> {
    let mut value = zeroed::<T>();
    // SAFETY: these are the value's own bytes, all of them initialised, and any are valid.
    let bytes = unsafe { std::slice::from_raw_parts_mut((&raw mut *value).cast::<u8>(), size_of::<T>()) };
    File::open(path)?.read_exact(bytes)?;
    Ok(value)
}
