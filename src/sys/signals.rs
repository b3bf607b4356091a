//! Keeping our work and the program's signals apart.

use super::deferral::{self, FAULTS, WRITE_SIGNALS};
use libc::c_int;

/// Runs `work` with `signals` blocked on this thread. `work` is told which were blocked before.
fn blocking<T>(signals: impl IntoIterator<Item = c_int>, work: impl FnOnce(&libc::sigset_t) -> T) -> T {
    // Were they first put off within `work`, this mask would be taken for the program's.
    deferral::hold();
    let blocked = signal_set(signals);
    let mut before = signal_set([]);
    // SAFETY: both sets are initialised.
    unsafe { libc::pthread_sigmask(libc::SIG_BLOCK, &blocked, &mut before) };
    let result = work(&before);
    // SAFETY: the set is initialised, and null asks for no output.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut()) };
    result
}

fn signal_set(signals: impl IntoIterator<Item = c_int>) -> libc::sigset_t {
    // SAFETY: all zeros is the empty set, and `sigaddset` refuses a number that is out of range.
    unsafe {
        let mut set = std::mem::zeroed();
        for signal in signals {
            libc::sigaddset(&mut set, signal);
        }
        set
    }
}

/// Runs `spawn` so that the threads it makes never receive the program's signals. Faults stay deliverable.
pub fn without_signals<T>(spawn: impl FnOnce() -> T) -> T {
    blocking((1..=libc::SIGRTMAX()).filter(|signal| !FAULTS.contains(signal)), |_| spawn())
}

/// Runs `write` so that a closed pipe or a limit on file size is an error and not a signal.
pub fn without_write_signals<T>(write: impl FnOnce() -> T) -> T {
    let signals = WRITE_SIGNALS;
    blocking(signals, |before| {
        let result = write();
        // SAFETY: the set is initialised.
        let was_blocked = |signal| unsafe { libc::sigismember(before, signal) } != 0;
        // A signal that was not blocked before can be pending only through us.
        discard_pending(&signal_set(signals.into_iter().filter(|&signal| !was_blocked(signal))));
        result
    })
}

fn discard_pending(signals: &libc::sigset_t) {
    const NO_WAIT: libc::timespec = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the set and the time are initialised, and null asks for no output.
    while unsafe { libc::sigtimedwait(signals, std::ptr::null_mut(), &NO_WAIT) } > 0 {}
}

/// The signals that a thread blocks.
#[derive(Clone, Copy)]
pub(super) struct Mask(libc::sigset_t);

impl Mask {
    pub(super) fn of_this_thread() -> Self {
        blocking([], |before| Self(*before))
    }

    /// Makes it the calling thread's.
    pub(super) fn apply(&self) {
        // SAFETY: the set is initialised.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.0, std::ptr::null_mut()) };
    }
}

/// Lets the calling thread receive a signal.
pub fn unblock(signal: c_int) {
    // SAFETY: the set is initialised, and null asks for no output.
    unsafe { libc::pthread_sigmask(libc::SIG_UNBLOCK, &signal_set([signal]), std::ptr::null_mut()) };
}
