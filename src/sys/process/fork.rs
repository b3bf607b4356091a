//! Running code around `fork`, and keeping forks away from work that a child could not survive.

use crate::sys::guest::{self, Guest};
use crate::sys::thread_names;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

/// The longest that a fork and such work wait for each other. Either may need a lock that the other's thread holds.
const PATIENCE: Duration = Duration::from_secs(5);
/// How long either sleeps before it looks again.
const PAUSE: Duration = Duration::from_micros(200);

/// The calls of [`apart_from_forks`] that have begun and not ended.
static DELICATE: AtomicUsize = AtomicUsize::new(0);
/// The forks that have been let through and have not ended.
static FORKS: AtomicUsize = AtomicUsize::new(0);
/// Whether nobody waits any more.
static GAVE_UP: AtomicBool = AtomicBool::new(false);

/// Has `hook` run before every fork, and after those that are registered later.
pub fn before_fork(hook: extern "C" fn()) {
    // SAFETY: the hook stays mapped, as the library is never unloaded.
    unsafe { libc::pthread_atfork(Some(hook), None, None) };
}

/// Has `hook` run in the child after every fork. Another thread may have held any lock, so it must take none.
pub fn in_forked_child(hook: extern "C" fn()) {
    // SAFETY: the hook stays mapped, as the library is never unloaded.
    unsafe { libc::pthread_atfork(None, None, Some(hook)) };
}

/// Makes forks and [`apart_from_forks`] take turns from now on. The work comes first, so it may nest.
pub fn take_turns_with_forks() {
    extern "C" fn before() {
        let _guest = Guest::enter();
        // A fork on one of our threads may be a part of the work.
        if thread_names::is_ours() || !wait_until(let_through) {
            FORKS.fetch_add(1, SeqCst);
        }
    }
    extern "C" fn in_parent() {
        FORKS.fetch_sub(1, SeqCst);
    }
    extern "C" fn in_child() {
        // The threads that the counts stand for are gone.
        GAVE_UP.store(true, SeqCst);
    }
    // SAFETY: the hooks stay mapped, as the library is never unloaded.
    unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
}

/// Counts a fork, unless there is work that it must wait for. Each side counts itself before it looks for the other.
fn let_through() -> bool {
    FORKS.fetch_add(1, SeqCst);
    let is_clear = DELICATE.load(SeqCst) == 0;
    if !is_clear {
        FORKS.fetch_sub(1, SeqCst);
    }
    is_clear
}

/// Runs `work` while the program does not fork. It is for loading a vendor's libraries and for registering exit
/// handlers: a child would inherit half-made libraries, or the lock that its `exit` needs, held for good.
pub fn apart_from_forks<T>(work: impl FnOnce() -> T) -> T {
    DELICATE.fetch_add(1, SeqCst);
    wait_until(|| FORKS.load(SeqCst) == 0);
    guest::finally(work, || _ = DELICATE.fetch_sub(1, SeqCst))
}

/// Whether `condition` came to hold in time.
fn wait_until(condition: fn() -> bool) -> bool {
    let began = Instant::now();
    while !GAVE_UP.load(SeqCst) {
        if condition() {
            return true;
        }
        std::thread::sleep(PAUSE);
        GAVE_UP.fetch_or(began.elapsed() > PATIENCE, SeqCst);
    }
    false
}
