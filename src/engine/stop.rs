//! Why a call may be left unfinished.

use crate::device::Fault;
use crate::routine::Routine;

/// Why the engine did not finish a call. The [`Ledger`](super::Ledger) says how far it came.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Stop {
    /// The device failed.
    #[error("{0}")]
    Fault(#[from] Fault),
    /// The device's answers in this type have failed their first check.
    #[error("{0} answers wrongly, or with too little precision")]
    Untrusted(Routine),
    /// The device has refused this kernel at its first check.
    #[error("{1}")]
    Lacking(Routine, String),
    /// A tile failed `OFFBLAS_VERIFY`'s test.
    #[error("a result failed verification")]
    Rejected,
    /// Not even small tiles fit.
    #[error("too little device memory")]
    NoRoom,
    /// The caller has taken its matrices back.
    #[error("the call was withdrawn")]
    Revoked,
}
