//! What comes over a device process's socket. Its stdout and stderr lead there too.

use super::message::MemoryId;
use crate::sys::socket;
use libc::{c_int, pid_t};
use std::io;
use std::os::fd::BorrowedFd;

/// No text begins with a zero.
const MARK: u8 = 0;

/// Any message that is not text.
#[derive(Clone, Copy)]
pub enum Notice {
    Started(pid_t),
    NotStarted {
        errno: c_int,
    },
    /// It comes with a descriptor.
    Memory(MemoryId),
    Crashed {
        signal: c_int,
    },
}

impl Notice {
    /// This allocates nothing.
    pub fn send(self, socket: BorrowedFd, descriptor: Option<BorrowedFd>) -> io::Result<()> {
        let (kind, value) = match self {
            Self::Started(pid) => (b's', pid as u64),
            Self::NotStarted { errno } => (b'n', errno as u64),
            Self::Memory(id) => (b'm', id.0),
            Self::Crashed { signal } => (b'c', signal as u64),
        };
        let mut message = [MARK, kind, 0, 0, 0, 0, 0, 0, 0, 0];
        message[2..].copy_from_slice(&value.to_ne_bytes());
        socket::send(socket, &message, descriptor)
    }

    pub fn parse(message: &[u8]) -> Option<Self> {
        let [MARK, kind, value @ ..] = message else { return None };
        let value = u64::from_ne_bytes(value.try_into().ok()?);
        match kind {
            b's' => Some(Self::Started(value as pid_t)),
            b'n' => Some(Self::NotStarted { errno: value as c_int }),
            b'm' => Some(Self::Memory(MemoryId(value))),
            b'c' => Some(Self::Crashed { signal: value as c_int }),
            _ => None,
        }
    }
}
