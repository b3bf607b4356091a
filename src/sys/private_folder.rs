//! The user's own temporary folder, which stands in for a cache that cannot be written.

use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

/// Permission bits.
const WRITABLE_BY_OTHERS: u32 = libc::S_IWGRP | libc::S_IWOTH;
const OWNER_ONLY: u32 = libc::S_IRWXU;

fn user() -> libc::uid_t {
    // SAFETY: this system call cannot fail.
    unsafe { libc::geteuid() }
}

fn path(parent: &Path) -> io::Result<PathBuf> {
    std::path::absolute(parent.join(format!("offblas-{}", user())))
}

/// The folder in `parent`, if it exists. Code that gets loaded must not lie where another user could replace it.
pub fn existing(parent: &Path) -> io::Result<PathBuf> {
    let folder = path(parent)?;
    let found = folder.symlink_metadata()?;
    let is_private = found.is_dir() && found.uid() == user() && found.mode() & WRITABLE_BY_OTHERS == 0;
    if is_private { Ok(folder) } else { Err(io::Error::other(format!("{} is not yours alone", folder.display()))) }
}

/// The folder in `parent`, made now if need be.
pub fn create(parent: &Path) -> io::Result<PathBuf> {
    match std::fs::DirBuilder::new().mode(OWNER_ONLY).create(path(parent)?) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => existing(parent),
    }
}
