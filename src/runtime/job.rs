//! Work that a caller has handed to a device's thread.

use crate::engine::{Caller, Crew, Effort, Ledger, Pace, Stop};
use crate::op::Call;
use crate::plan::Ways;
use crate::routine::Routine;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

/// One call of a job, and how far it has come.
pub struct Piece {
    pub call: Call,
    pub ways: Ways,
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

/// Calls that run in order on one device. With none, it only makes a routine ready.
pub struct Job {
    pub routine: Routine,
    pub pieces: Vec<Piece>,
    pub crew: Arc<Crew>,
    /// Its price, for as long as it is in the device's backlog.
    pub expected_seconds: f64,
    /// The number of the lane that has taken it.
    pub lane: OnceLock<usize>,
    ending: OnceLock<Ending>,
}

impl Job {
    pub fn new(routine: Routine, pieces: Vec<Piece>, crew: Arc<Crew>, expected_seconds: f64) -> Arc<Self> {
        Arc::new(Self { routine, pieces, crew, expected_seconds, lane: OnceLock::new(), ending: OnceLock::new() })
    }

    /// The job that loads and checks the kernels of `routine`.
    pub fn warm_up(routine: Routine, expected_seconds: f64) -> Arc<Self> {
        Self::new(routine, Vec::new(), Crew::new(Pace::QUIET, Caller::Absent), expected_seconds)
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
        self.pieces.iter().for_each(|piece| piece.ledger.withdraw());
    }
}
