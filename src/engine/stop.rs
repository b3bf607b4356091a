//! Why an operation may be left unfinished.

use crate::device::Fault;
use crate::routine::Routine;

/// Why the engine did not finish an operation. The [`CommitLog`](super::CommitLog) says how far it came.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Stop {
    /// The device failed.
    #[error("{0}")]
    Fault(#[from] Fault),
    /// The device's answers in this type have failed their first-use test.
    #[error("{0} answers wrongly, or with too little precision")]
    Untrusted(Routine),
    /// The device has refused this kernel at its first-use test.
    #[error("{1}")]
    Lacking(Routine, String),
    /// A result failed `OFFBLAS_VERIFY`'s test.
    #[error("a result failed verification")]
    Rejected,
    /// Not even its smallest plan fits.
    #[error("too little device memory")]
    NoRoom,
    /// The caller has taken its arrays back.
    #[error("the call was withdrawn")]
    Revoked,
    /// Nothing is wrong with the device, and nothing has been written.
    #[error("{0}")]
    Declined(#[from] Declined),
}

/// Why a device that works has not computed an operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "the messages are the documentation")]
pub enum Declined {
    #[error("it has no solver")]
    NoSolver,
    #[error("its libraries lack a routine, or cannot run it at this size")]
    Lacking,
    #[error("its solver has failed the first-use test")]
    Untrusted,
    #[error("OFFBLAS_VERIFY is set, and has no test for such a result")]
    Unverifiable,
    #[error("an input holds Inf or NaN, or its scale is extreme")]
    Extreme,
    #[error("it flushes subnormal numbers, and some are near")]
    Underflow,
    #[error("info would not be 0, or the method does not suit this matrix")]
    Failed,
    #[error("a kept input has changed")]
    StaleCopy,
}
