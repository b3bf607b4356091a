//! How many processes of one job may use a device, so that a pool of workers does not fill it with contexts.
//!
//! A job is a process group. Each of its device processes holds one of a few numbered locks, which it takes before it
//! has any memory of the device. A lock is a name in the abstract namespace of sockets: it needs no file, the kernel
//! frees it with its process, and its socket is shut down, so nothing can be sent to it.

use super::message::Quota;
use crate::config::Settings;
use crate::device::Info;
use crate::sys::{dl::Object, load};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::ErrorKind;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

/// What a process takes of a card before its first buffer: 526 MiB on an H200.
pub const CONTEXT_BYTES: usize = 512 << 20;
/// A job's contexts take one part in this many of the memory.
const MEMORY_PARTS: usize = 4;
/// A parent and one worker.
const LEAST_PROCESSES: usize = 2;

/// MPI ranks must all go the same way, and their number on each card is the user's choice. The `offblas` command
/// measures with a device open beside the one that it offloads to.
pub fn of_this_process(settings: &Settings) -> Quota {
    let is_the_command = Object::own().is_some_and(|own| own.position == 0);
    if is_the_command || settings.rank.is_one_of_several() && !load::is_forked() {
        return Quota::Exempt;
    }
    // Under another `CUDA_VISIBLE_DEVICES`, the same index is another card.
    let visible =
        settings.vendor.iter().filter(|(name, _)| ["VISIBLE", "ORDINAL", "MASK"].iter().any(|it| name.contains(it)));
    let mut job = DefaultHasher::new();
    // SAFETY: these two take no argument and cannot fail.
    unsafe { (libc::getuid(), libc::getpgrp()) }.hash(&mut job);
    visible.for_each(|variable| variable.hash(&mut job));
    Quota::Enforced { job: job.finish() }
}

/// One process's place among its job's. It is given up when it is dropped.
pub struct Place {
    _lock: Option<UnixDatagram>,
    /// Counted from 0.
    number: usize,
    most: usize,
}

impl Place {
    /// The first that is free on the device at `index`, if any.
    pub fn take(quota: Quota, info: &Info, index: usize) -> Option<Self> {
        let most = (info.memory_bytes / MEMORY_PARTS / CONTEXT_BYTES).max(LEAST_PROCESSES);
        let unlocked = Self { _lock: None, number: 0, most };
        let (Quota::Enforced { job } | Quota::Counted { job }) = quota else { return Some(unlocked) };
        for number in 0..most {
            let name = format!("offblas-{job:x}-{}-{index}-{number}", info.backend);
            match SocketAddr::from_abstract_name(name).and_then(|name| UnixDatagram::bind_addr(&name)) {
                Ok(socket) => {
                    let _ = socket.shutdown(std::net::Shutdown::Both);
                    return Some(Self { _lock: Some(socket), number, most });
                }
                Err(error) if error.kind() == ErrorKind::AddrInUse => {}
                // A sandbox that forbids sockets leaves nothing to count by.
                Err(_) => return Some(unlocked),
            }
        }
        matches!(quota, Quota::Counted { .. }).then_some(unlocked)
    }

    /// Whether another of the job's processes was there first.
    pub fn is_later(&self) -> bool {
        self.number > 0
    }

    /// Among how many it is to share the free memory. The first has the budget of a lone process. The parts of all
    /// add up to about twice that, which is what is free, even if they look at the same moment.
    pub fn sharers(&self) -> usize {
        (self.number + 1).pow(2).min(2 * self.most)
    }
}
