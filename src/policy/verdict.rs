//! What a decision comes to.

use super::learn::Choice;
use super::prediction::Prediction;
use super::rules::Reason;
use super::start::Start;

/// What to do with an operation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    /// All of it stays on the CPU.
    Host(Reason),
    /// It goes to the device.
    Device {
        /// The part that the CPU computes meanwhile.
        host_share: f64,
    },
    /// The CPU computes a piece, and the rest is decided then.
    HostPiece {
        /// The piece's part of the work.
        share: f64,
        /// Why it stays.
        reason: Reason,
    },
    /// The device computes a piece, and the rest is decided then.
    DevicePiece {
        /// The piece's part of the work.
        share: f64,
    },
}

impl Verdict {
    /// Whether a device may get any of it.
    pub fn goes(self) -> bool {
        !matches!(self, Self::Host(_))
    }
}

/// A verdict, and what it asks of whoever keeps the machine's state.
#[derive(Clone, Copy, Debug)]
pub struct Decision {
    /// Where the operation goes.
    pub verdict: Verdict,
    /// Start the device first. After waiting for it, decide again.
    pub start: Option<Start>,
    /// Add this to what a stopped device would have saved.
    pub saved_seconds: f64,
    /// The times that it was reached by, if it needed any.
    pub prediction: Option<Prediction>,
    /// Tell the learner of this.
    pub choice: Option<Choice>,
}

impl From<Verdict> for Decision {
    fn from(verdict: Verdict) -> Self {
        Self { verdict, start: None, saved_seconds: 0.0, prediction: None, choice: None }
    }
}
