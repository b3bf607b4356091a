//! Waking a thread, with no system call unless it sleeps.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::time::{Duration, Instant};

/// How many turns of a spin pass between two looks at the clock, and two offers of the core.
const SPINS_PER_YIELD: u32 = 64;

/// Spins until `is_over`, for at most `limit`, and says whether it was. Any other thread that
/// wants the core gets it.
pub fn spin_until(limit: Duration, mut is_over: impl FnMut() -> bool) -> bool {
    let began = Instant::now();
    while began.elapsed() < limit {
        for _ in 0..SPINS_PER_YIELD {
            if is_over() {
                return true;
            }
            std::hint::spin_loop();
        }
        std::thread::yield_now();
    }
    is_over()
}

/// A count of events, which one thread can sleep on. It holds no lock, so a signal handler may jump out of a wait,
/// and it may lie in memory that two processes share.
#[derive(Default)]
pub struct EventCount {
    count: AtomicU32,
    sleeping: AtomicBool,
}

impl EventCount {
    /// How many events there have been.
    pub fn count(&self) -> u32 {
        self.count.load(SeqCst)
    }

    /// Counts one more, and wakes the sleeper.
    pub fn notify(&self) {
        self.count.fetch_add(1, SeqCst);
        if self.sleeping.load(SeqCst) {
            // SAFETY: the word is ours, and alive.
            unsafe { libc::syscall(libc::SYS_futex, self.count.as_ptr(), libc::FUTEX_WAKE, 1) };
        }
    }

    /// Returns once the count is no longer `heard`, after `limit`, or at a signal. Spins for `spin` first.
    pub fn wait(&self, heard: u32, spin: Duration, limit: Duration) {
        if spin_until(spin, || self.count() != heard) {
            return;
        }
        let limit = libc::timespec { tv_sec: limit.as_secs() as _, tv_nsec: limit.subsec_nanos().into() };
        self.sleeping.store(true, SeqCst);
        // SAFETY: the word is ours, and the limit is a local.
        unsafe { libc::syscall(libc::SYS_futex, self.count.as_ptr(), libc::FUTEX_WAIT, heard, &limit) };
        self.sleeping.store(false, SeqCst);
    }
}
