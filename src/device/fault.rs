//! What goes wrong with a device, and with a back end.

use crate::sys::process;
use serde::Serialize;

/// Why a device did not do something.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// Smaller buffers may work.
    #[error("out of memory in {0}")]
    OutOfMemory(String),
    /// This routine in this type will never work; others may.
    #[error("{0}")]
    Unsupported(String),
    /// Nothing more can be asked of the device.
    #[error("{0}")]
    Lost(String),
}

impl Fault {
    /// Comes before each slow step of loading: `exit` waits for the one that is running.
    pub(super) fn if_exiting() -> Result<(), Self> {
        if process::is_exiting() { Err(Self::Lost("the program is exiting".into())) } else { Ok(()) }
    }

    /// For a back end that never registers memory, and is given a direct copy all the same.
    pub(super) fn no_direct_copies() -> Self {
        Self::Unsupported("a copy without staging".into())
    }
}

/// Why a back end cannot be used, and what the user can do about it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[expect(missing_docs, reason = "the names are the documentation")]
pub struct Unusable {
    pub cause: String,
    pub cure: String,
}

impl Unusable {
    pub(super) fn new(cause: impl ToString, cure: impl ToString) -> Self {
        Self { cause: cause.to_string(), cure: cure.to_string() }
    }
}
