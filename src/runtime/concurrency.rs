//! How many of the program's threads call at once, and so how much of the host is one call's.

use crate::config::settings;
use crate::host::Host;
use crate::pack::{MOST_COPY_THREADS, Pace};
use crate::sys::process::PerProcess;
use crate::sys::{cores, guest, threads};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

/// Threads do other work between their calls, so the most that were seen together are remembered for this long.
const MEMORY_MILLIS: u64 = 100;

struct Concurrency {
    began: Instant,
    inside: AtomicUsize,
    peak: AtomicUsize,
    peak_millis: AtomicU64,
    /// Those that are inside the CPU's library.
    computing: AtomicUsize,
    offloads_begun: AtomicU64,
    offloads_ended: AtomicU64,
}

static CONCURRENCY: PerProcess<Concurrency> = PerProcess::new(|| Concurrency {
    began: Instant::now(),
    inside: AtomicUsize::new(0),
    peak: AtomicUsize::new(0),
    peak_millis: AtomicU64::new(0),
    computing: AtomicUsize::new(0),
    offloads_begun: AtomicU64::new(0),
    offloads_ended: AtomicU64::new(0),
});

/// Runs one call, and tells it how many threads call at once, itself included.
pub fn among_callers<T>(call: impl FnOnce(usize) -> T) -> T {
    let concurrency = CONCURRENCY.get();
    let (inside, now) = (concurrency.inside.fetch_add(1, Relaxed) + 1, concurrency.began.elapsed().as_millis() as u64);
    if inside >= concurrency.peak.load(Relaxed) || now > concurrency.peak_millis.load(Relaxed) + MEMORY_MILLIS {
        concurrency.peak.store(inside, Relaxed);
        concurrency.peak_millis.store(now, Relaxed);
    }
    let callers = concurrency.peak.load(Relaxed).max(inside);
    guest::finally(|| call(callers), || _ = concurrency.inside.fetch_sub(1, Relaxed))
}

/// Runs a device's work on one of our threads, which does not unwind.
pub fn offloading<T>(work: impl FnOnce() -> T) -> T {
    let concurrency = CONCURRENCY.get();
    concurrency.offloads_begun.fetch_add(1, Relaxed);
    let result = work();
    concurrency.offloads_ended.fetch_add(1, Relaxed);
    result
}

/// How long some work on the CPU took.
#[derive(Clone, Copy)]
pub struct HostTime {
    pub seconds: f64,
    /// Whether an offloaded call or a device's start was using the host's cores at some moment of it.
    pub beside_offload: bool,
    /// The callers that computed on the CPU as it began or as it ended, this one included.
    computing: usize,
}

impl HostTime {
    /// Its seconds if all of so many callers had been computing, each on so many threads.
    pub fn among(&self, callers: usize, threads: usize) -> f64 {
        self.seconds * crowding(callers, threads) / crowding(self.computing, threads)
    }
}

/// Runs work on the CPU.
pub fn timed(work: impl FnOnce()) -> HostTime {
    let concurrency = CONCURRENCY.get();
    let (began, ended_before) = (Instant::now(), concurrency.offloads_ended.load(Relaxed));
    let at_first = concurrency.computing.fetch_add(1, Relaxed) + 1;
    let counted = || {
        work();
        concurrency.computing.load(Relaxed)
    };
    let at_last = guest::finally(counted, || _ = concurrency.computing.fetch_sub(1, Relaxed));
    HostTime {
        seconds: began.elapsed().as_secs_f64(),
        beside_offload: concurrency.offloads_begun.load(Relaxed) > ended_before,
        computing: at_first.max(at_last),
    }
}

/// How many times longer a call takes on the CPU when so many are made at once, each on so many threads.
pub fn crowding(callers: usize, threads: usize) -> f64 {
    if callers > 1 { ((callers * threads) as f64 / cores::count() as f64).max(1.0) } else { 1.0 }
}

/// A caller's share of the job's cores. It is never more than the program lets its BLAS have,
/// unless `OFFBLAS_THREADS` says how many to pack with.
pub fn pace(host: &Host, callers: usize) -> Pace {
    let (cores, limit) = (cores::count(), host.thread_limit().filter(|_| !settings().threads_are_named));
    let copy_threads =
        (cores / callers).min(threads::count()).min(limit.unwrap_or(usize::MAX)).clamp(1, MOST_COPY_THREADS);
    Pace { copy_threads, spins: callers <= cores }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_taken_while_other_callers_slept_is_scaled_to_all_of_them() {
        let cores = cores::count();
        let among_eight = |computing| HostTime { seconds: 1.0, beside_offload: true, computing }.among(8, cores);
        assert_eq!([1, 2, 8].map(among_eight), [8.0, 4.0, 1.0]);
    }
}
