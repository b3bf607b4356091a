//! Work that a caller has handed to a device's thread.

use crate::engine::{DeviceTask, Sizing, Stop, TransferStats};
use crate::op::Operation;
use crate::pack::CopyPool;
use crate::routine::Entry;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

const NO_WORKER: usize = usize::MAX;
/// A solver shows no progress until it is done. It is hung only if it takes this many times its price, which a device
/// that is shared or badly priced does not.
const SLOWEST_PER_PRICE: f64 = 50.0;

/// How a job ended.
pub struct Completion {
    pub result: Result<TransferStats, Stop>,
    pub at: Instant,
    /// The time for which it had a core of the host, on the device's thread.
    pub core_seconds: f64,
}

/// What a job is.
pub enum Content {
    /// Loading and testing what this needs, before a call does.
    WarmUp(Operation),
    /// They run in order.
    Tasks(Vec<DeviceTask>),
}

/// What one stream worker does at a time.
pub struct Job {
    /// The routine that is warm after it.
    pub entry: Entry,
    pub content: Content,
    pub pool: Arc<CopyPool>,
    pub sizing: Sizing,
    /// Its price, for as long as it is in the device's backlog.
    pub expected_seconds: f64,
    /// The number of the stream worker that has it, or else [`NO_WORKER`].
    worker: AtomicUsize,
    /// Whether a further stream worker has had no room for it.
    is_too_large: AtomicBool,
    completion: OnceLock<Completion>,
}

impl Job {
    pub fn new(
        entry: Entry,
        content: Content,
        pool: Arc<CopyPool>,
        sizing: Sizing,
        expected_seconds: f64,
    ) -> Arc<Self> {
        let (worker, is_too_large, completion) = (NO_WORKER.into(), false.into(), OnceLock::new());
        Arc::new(Self { entry, content, pool, sizing, expected_seconds, worker, is_too_large, completion })
    }

    /// The number of the stream worker that has it.
    pub fn worker(&self) -> Option<usize> {
        Some(self.worker.load(SeqCst)).filter(|&number| number != NO_WORKER)
    }

    pub fn set_worker(&self, number: Option<usize>) {
        self.worker.store(number.unwrap_or(NO_WORKER), SeqCst);
    }

    pub fn tasks(&self) -> &[DeviceTask] {
        match &self.content {
            Content::Tasks(tasks) => tasks,
            Content::WarmUp(_) => &[],
        }
    }

    /// Whether it is a LAPACK call, which writes nothing unless it writes everything.
    pub fn is_lapack(&self) -> bool {
        self.tasks().iter().any(|task| task.operation.problem().is_some())
    }

    /// How long it may show no progress, besides `OFFBLAS_TIMEOUT`.
    pub fn allowance(&self) -> Duration {
        let seconds = if self.is_lapack() { SLOWEST_PER_PRICE * self.expected_seconds } else { 0.0 };
        Duration::try_from_secs_f64(seconds).unwrap_or_default()
    }

    /// Only the first stream worker has room for the fixed cuts, for copies of matrices, and for the largest LAPACK
    /// calls.
    pub fn needs_first_worker(&self) -> bool {
        let keeps = self.tasks().iter().any(|task| !task.lookups.is_empty());
        self.sizing == Sizing::Fixed || keeps || self.is_too_large.load(SeqCst)
    }

    pub fn note_too_large(&self) {
        self.is_too_large.store(true, SeqCst);
    }

    /// Tells the caller, and everybody who helps, that it is over.
    pub fn end(&self, completion: Completion) {
        let _ = self.completion.set(completion);
        self.pool.dismiss();
    }

    /// How it ended, if it has.
    pub fn completion(&self) -> Option<&Completion> {
        self.completion.get()
    }

    /// Lets no further use of the caller's arrays begin.
    pub fn withdraw(&self) {
        self.tasks().iter().for_each(|task| task.access.withdraw());
    }
}
