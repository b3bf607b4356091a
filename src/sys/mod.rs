//! What a library must know about the process that it is a guest in.

pub mod cores;
pub mod deferral;
pub mod dl;
pub mod elf;
pub mod event_count;
mod files;
mod float;
pub mod global;
pub mod guest;
pub mod identity;
pub mod imports;
mod last_thread;
pub mod limits;
pub mod load;
pub mod mapped;
pub mod numa;
mod object;
mod paths;
pub mod private_folder;
pub mod process;
mod scope;
pub mod shared_memory;
pub mod signals;
pub mod simd;
pub mod socket;
pub mod spawn;
pub mod stack;
pub mod stderr;
pub mod stopwatch;
pub mod thread_clock;
mod thread_names;
mod thread_start;
pub mod threads;
pub mod unload;

pub use files::{in_turn, read_limited, read_waiting, replace_file};
pub use paths::{is_named, is_stream, list};

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks a mutex whose data stays valid even if a holder panicked.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    deferral::hold();
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
