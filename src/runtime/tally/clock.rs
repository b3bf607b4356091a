//! Sharing out wall time among calls that threads make at once.
//!
//! While n calls are under way, each is charged 1/n of the time that passes. So all charges together
//! are the time during which any call was under way. Nothing here takes a lock, since a signal
//! handler may jump out of a call.

use super::wanted::is_wanted;
use crate::sys::guest;
use crate::sys::process::PerProcess;
use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

struct Clock {
    began: Instant,
    calls: AtomicU64,
    /// The nanoseconds that have been shared out.
    passed: AtomicU64,
    /// What a call that had been under way all along would have been charged of them.
    charged: AtomicU64,
}

/// The clock's two times at some moment.
#[derive(Clone, Copy)]
struct Timestamp {
    passed: u64,
    charged: u64,
}

static CLOCK: PerProcess<Clock> =
    PerProcess::new(|| Clock { began: Instant::now(), calls: 0.into(), passed: 0.into(), charged: 0.into() });

// The clock when this thread's outermost call began.
thread_local!(static CALL_BEGAN: Cell<Option<Timestamp>> = const { Cell::new(None) });

impl Clock {
    /// Shares out the time since the last reading.
    fn read(&self) -> Timestamp {
        let passed = self.began.elapsed().as_nanos() as u64;
        let charge = passed.saturating_sub(self.passed.fetch_max(passed, Relaxed)) / self.calls.load(Relaxed).max(1);
        Timestamp { passed, charged: self.charged.fetch_add(charge, Relaxed) + charge }
    }
}

/// Runs one call of the program, so that its times are reported as its share of the wall time.
#[inline]
pub fn among_calls<T>(call: impl FnOnce() -> T) -> T {
    if !is_wanted() || CALL_BEGAN.get().is_some() {
        return call();
    }
    let clock = CLOCK.get();
    CALL_BEGAN.set(Some(clock.read()));
    clock.calls.fetch_add(1, Relaxed);
    guest::finally(call, || {
        clock.read();
        clock.calls.fetch_sub(1, Relaxed);
        CALL_BEGAN.set(None);
    })
}

/// The part of the time of this thread's call that is charged to it so far.
pub fn wall_share() -> f64 {
    let Some(began) = CALL_BEGAN.get() else { return 1.0 };
    let now = CLOCK.get().read();
    let (charged, passed) = (now.charged.saturating_sub(began.charged), now.passed.saturating_sub(began.passed));
    (charged.max(1) as f64 / passed.max(1) as f64).min(1.0)
}
