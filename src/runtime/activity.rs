//! Keeping vendor calls apart from `exit` and `fork`, where `OFFBLAS_ISOLATE=0` has them run in the program.

use super::concurrency;
use crate::config::settings;
use crate::policy::Reason;
use crate::sys::process::{self, PerProcess};
use crate::sys::{stack, threads};
use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

/// The longest that `exit` waits for a vendor's library.
const EXIT_PATIENCE: Duration = Duration::from_secs(60);
/// How long it sleeps before it looks again.
const PAUSE: Duration = Duration::from_micros(200);

/// How many of our threads are inside a vendor's library.
static BUSY: PerProcess<AtomicUsize> = PerProcess::new(AtomicUsize::default);
static FORKED: AtomicBool = AtomicBool::new(false);

thread_local!(static IS_BUSY: Cell<bool> = const { Cell::new(false) });

/// Why no device may be used any more, if that is so.
pub fn obstacle() -> Result<(), Reason> {
    if FORKED.load(SeqCst) {
        Err(Reason::Forked)
    } else if process::is_exiting() {
        Err(Reason::StartOrExit)
    } else {
        Ok(())
    }
}

/// Whether this thread can wait for ours without a deadlock.
pub fn may_wait() -> Result<(), Reason> {
    if threads::is_ours() {
        Err(Reason::Unsupported)
    } else if stack::in_loader_or_exit() {
        Err(Reason::StartOrExit)
    } else {
        Ok(())
    }
}

/// Comes before the first vendor library is loaded.
pub fn watch() {
    extern "C" fn in_child() {
        FORKED.store(true, SeqCst);
    }
    if !settings().isolate {
        process::in_forked_child(in_child);
        precede_new_destructors();
    }
}

/// Comes after a vendor's library may have made new static objects.
pub fn precede_new_destructors() {
    if settings().isolate {
        return;
    }
    // `exit` is about to destroy what our threads are using: stop them first.
    process::when_exit_begins(|| {
        let (began, own) = (Instant::now(), usize::from(IS_BUSY.get()));
        let patience = if process::note_exit() { Duration::ZERO } else { EXIT_PATIENCE.min(settings().timeout) };
        while BUSY.get().load(SeqCst) > own && began.elapsed() < patience {
            std::thread::sleep(PAUSE);
        }
    });
}

/// One thread's claim that it is inside a vendor's library.
#[derive(Default)]
pub struct Activity(AtomicBool);

impl Activity {
    /// Runs `work`, unless the process is exiting.
    pub fn run<T>(&self, work: impl FnOnce() -> T) -> Option<T> {
        BUSY.get().fetch_add(1, SeqCst);
        self.0.store(true, SeqCst);
        IS_BUSY.set(true);
        let caught = || std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).ok();
        let result = obstacle().ok().and_then(|()| concurrency::offloading(caught));
        IS_BUSY.set(false);
        self.abandon();
        result
    }

    /// Withdraws the claim of a thread that hangs, so that `exit` does not wait for it.
    pub fn abandon(&self) {
        if self.0.swap(false, SeqCst) {
            BUSY.get().fetch_sub(1, SeqCst);
        }
    }
}
