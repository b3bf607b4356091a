//! Why a driver may be left to the CPU.

use crate::device::Fault;
use crate::engine::stop::Stop;

/// Why a device that works has not computed a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Declined {
    /// It has no solver.
    NoSolver,
    /// Its solver or its BLAS lacks a routine, or cannot run it at this size.
    Lacking,
    /// Its answer to our own problem was wrong.
    Untrusted,
    /// The arrays and the workspace do not fit.
    NoRoom,
    /// `OFFBLAS_VERIFY` is set, and has no test for such a result.
    Unverifiable,
    /// An input holds Inf or NaN, or its scale is extreme.
    Extreme,
    /// `info` would not be 0, or the method does not suit this matrix.
    Failed,
}

/// Why a task's arrays are as they came.
#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the types are the documentation")]
pub enum Unsolved {
    Declined(Declined),
    Stopped(Stop),
}

impl From<Declined> for Unsolved {
    fn from(declined: Declined) -> Self {
        Self::Declined(declined)
    }
}

impl From<Stop> for Unsolved {
    fn from(stop: Stop) -> Self {
        match stop {
            Stop::Fault(Fault::Unsupported(_)) | Stop::Lacking(..) => Declined::Lacking.into(),
            Stop::NoRoom => Declined::NoRoom.into(),
            Stop::Fault(Fault::OutOfMemory(_) | Fault::Lost(_) | Fault::Died(_))
            | Stop::Untrusted(_)
            | Stop::Rejected
            | Stop::Revoked => Self::Stopped(stop),
        }
    }
}

impl From<Fault> for Unsolved {
    fn from(fault: Fault) -> Self {
        Stop::from(fault).into()
    }
}
