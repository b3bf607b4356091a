//! How many of the program's threads call at once, and so how much of the host is one call's.

use crate::config::settings;
use crate::engine::{MOST_HANDS, Pace};
use crate::host::Host;
use crate::sys::process::PerProcess;
use crate::sys::{cores, guest, threads};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

/// Threads do other work between their calls, so the most that were seen together are remembered for this long.
const MEMORY_MILLIS: u64 = 100;

struct Census {
    began: Instant,
    inside: AtomicUsize,
    peak: AtomicUsize,
    peak_millis: AtomicU64,
}

static CENSUS: PerProcess<Census> = PerProcess::new(|| Census {
    began: Instant::now(),
    inside: AtomicUsize::new(0),
    peak: AtomicUsize::new(0),
    peak_millis: AtomicU64::new(0),
});

/// Runs one call, and tells it how many threads call at once, itself included.
pub fn among_callers<T>(call: impl FnOnce(usize) -> T) -> T {
    let census = CENSUS.get();
    let (inside, now) = (census.inside.fetch_add(1, Relaxed) + 1, census.began.elapsed().as_millis() as u64);
    if inside >= census.peak.load(Relaxed) || now > census.peak_millis.load(Relaxed) + MEMORY_MILLIS {
        census.peak.store(inside, Relaxed);
        census.peak_millis.store(now, Relaxed);
    }
    let callers = census.peak.load(Relaxed).max(inside);
    guest::finally(|| call(callers), || _ = census.inside.fetch_sub(1, Relaxed))
}

/// A caller's share of the job's cores. It is never more than the program lets its BLAS have,
/// unless `OFFBLAS_THREADS` says how many to pack with.
pub fn pace(host: &Host, callers: usize) -> Pace {
    let (cores, limit) = (cores::count(), host.thread_limit().filter(|_| !settings().threads_are_named));
    let hands = (cores / callers).min(threads::count()).min(limit.unwrap_or(usize::MAX)).clamp(1, MOST_HANDS);
    Pace { hands, spins: callers <= cores }
}
