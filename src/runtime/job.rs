//! Work that a caller has handed to a device's thread.

use crate::engine::{Caller, Crew, Effort, Engine, Ledger, Pace, Sightings, Sizing, Stop, Trust};
use crate::op::{Call, Operation, Problem};
use crate::plan::Ways;
use crate::routine::{Entry, Routine};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

const NO_LANE: usize = usize::MAX;
/// A solver shows no progress until it is done. It is hung only if it takes this many times its price, which a device
/// that is shared or badly priced does not.
const SLOWEST_PER_PRICE: f64 = 50.0;

/// One call of a job, and how far it has come.
pub struct Piece {
    pub call: Call,
    pub ways: Ways,
    /// The inputs that the device is to keep.
    pub sightings: Sightings,
    pub ledger: Ledger,
}

/// How a job ended.
#[derive(Clone)]
pub struct Ending {
    pub result: Result<Effort, Stop>,
    pub at: Instant,
    /// The time for which it had a core of the host, on the device's thread.
    pub core_seconds: f64,
}

impl Ending {
    /// Of a job that its thread never finished.
    pub fn stopped(stop: Stop) -> Self {
        Self { result: Err(stop), at: Instant::now(), core_seconds: 0.0 }
    }
}

/// An operation that one device runs by itself: a driver, or a batch.
pub trait Errand: Send + Sync {
    /// Runs it, on the device's thread.
    ///
    /// # Safety
    /// Its arrays are valid until it is withdrawn.
    unsafe fn run(&self, engine: &mut Engine, crew: &Arc<Crew>, trust: &Trust) -> Result<Effort, Stop>;

    /// Lets no further use of its arrays begin.
    fn withdraw(&self);

    /// Whether the device is to keep any of them.
    fn keeps(&self) -> bool {
        false
    }
}

/// What can be loaded and checked before a call needs it.
#[derive(Clone, Copy)]
pub enum FirstUse {
    Kernels(Routine),
    Solver(Problem),
}

impl FirstUse {
    /// Of an operation that goes whole, or by its level-3 calls.
    pub fn of(operation: Operation, is_whole: bool) -> Self {
        match operation {
            Operation::Lapack(problem) if is_whole => Self::Solver(*problem),
            Operation::Blas(_) | Operation::Lapack(_) | Operation::Batch(_) => {
                Self::Kernels(operation.judged_call().routine)
            }
        }
    }

    /// The routine that is warm after it.
    pub fn entry(&self) -> Entry {
        match self {
            Self::Kernels(routine) => (*routine).into(),
            Self::Solver(problem) => problem.entry(),
        }
    }
}

/// What a job is.
pub enum Content {
    WarmUp(FirstUse),
    /// Calls that run in order.
    Pieces(Vec<Piece>),
    Errand(Arc<dyn Errand>),
}

/// What one lane of a device does at a time.
pub struct Job {
    pub entry: Entry,
    pub content: Content,
    pub crew: Arc<Crew>,
    pub sizing: Sizing,
    /// Its price, for as long as it is in the device's backlog.
    pub expected_seconds: f64,
    /// The number of the lane that has it, or else [`NO_LANE`].
    lane: AtomicUsize,
    /// Whether a further lane has had no room for it.
    is_too_large: AtomicBool,
    ending: OnceLock<Ending>,
}

impl Job {
    pub fn new(entry: Entry, content: Content, crew: Arc<Crew>, sizing: Sizing, expected_seconds: f64) -> Arc<Self> {
        Arc::new(Self {
            entry,
            content,
            crew,
            sizing,
            expected_seconds,
            lane: AtomicUsize::new(NO_LANE),
            is_too_large: AtomicBool::new(false),
            ending: OnceLock::new(),
        })
    }

    /// The job that loads and checks what a routine needs.
    pub fn warm_up(first_use: FirstUse, expected_seconds: f64) -> Arc<Self> {
        Self::new(
            first_use.entry(),
            Content::WarmUp(first_use),
            Crew::new(Pace::QUIET, Caller::Absent),
            Sizing::AsFound,
            expected_seconds,
        )
    }

    /// The number of the lane that has it.
    pub fn lane(&self) -> Option<usize> {
        Some(self.lane.load(SeqCst)).filter(|&number| number != NO_LANE)
    }

    pub fn set_lane(&self, number: Option<usize>) {
        self.lane.store(number.unwrap_or(NO_LANE), SeqCst);
    }

    /// Whether it is a LAPACK routine that goes whole, and so writes nothing unless it writes everything.
    pub fn is_driver(&self) -> bool {
        matches!((&self.content, self.entry), (Content::Errand(_), Entry::Lapack(..)))
    }

    /// How long it may show no progress, besides `OFFBLAS_TIMEOUT`.
    pub fn allowance(&self) -> Duration {
        let seconds = if self.is_driver() { SLOWEST_PER_PRICE * self.expected_seconds } else { 0.0 };
        Duration::try_from_secs_f64(seconds).unwrap_or_default()
    }

    /// Only the first lane has room for the fixed cuts, for copies of matrices, and for the largest drivers.
    pub fn needs_first_lane(&self) -> bool {
        self.sizing != Sizing::AsFound || self.keeps() || self.is_too_large.load(SeqCst)
    }

    pub fn note_too_large(&self) {
        self.is_too_large.store(true, SeqCst);
    }

    /// Whether it reads or makes such a copy.
    fn keeps(&self) -> bool {
        match &self.content {
            Content::WarmUp(_) => false,
            Content::Pieces(pieces) => pieces.iter().any(|piece| !piece.sightings.is_empty()),
            Content::Errand(errand) => errand.keeps(),
        }
    }

    /// Tells the caller, and everybody who helps, that it is over.
    pub fn end(&self, ending: Ending) {
        let _ = self.ending.set(ending);
        self.crew.dismiss();
    }

    /// How it ended, if it has.
    pub fn ending(&self) -> Option<&Ending> {
        self.ending.get()
    }

    /// Lets no further use of the caller's matrices begin.
    pub fn withdraw(&self) {
        match &self.content {
            Content::WarmUp(_) => {}
            Content::Pieces(pieces) => pieces.iter().for_each(|piece| piece.ledger.withdraw()),
            Content::Errand(errand) => errand.withdraw(),
        }
    }

    /// Its level-3 calls.
    pub fn pieces(&self) -> &[Piece] {
        match &self.content {
            Content::Pieces(pieces) => pieces,
            Content::WarmUp(_) | Content::Errand(_) => &[],
        }
    }
}
