//! What goes wrong with a device, and with a back end.

use crate::routine::Routine;
use crate::sys::{limits, process};
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// Why a device did not do something.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
pub enum Fault {
    /// Smaller buffers may work.
    #[error("out of memory in {0}")]
    OutOfMemory(String),
    /// This call cannot be run; others may.
    #[error("{0}")]
    Unsupported(String),
    /// Nothing more can be asked of the device.
    #[error("{0}")]
    Lost(String),
    /// The device process is gone, with all that was on the device. Another may be started.
    #[error("{}", .0.cause)]
    #[serde(skip)]
    Died(Death),
}

/// The end of a device process.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Death {
    /// Which of its device's processes it was, counted from 1.
    pub number: usize,
    /// How it ended, as a clause.
    pub cause: String,
    /// The kernel in which it crashed.
    pub kernel: Option<Routine>,
}

impl Fault {
    /// Comes before each slow step of loading: `exit` waits for the one that is running.
    pub(super) fn if_exiting() -> Result<(), Self> {
        if process::is_exiting() { Err(Self::Lost("the program is exiting".into())) } else { Ok(()) }
    }

    /// What is said of a device that has been silent for so long.
    pub fn no_answer(silence: Duration) -> String {
        format!("no answer for {} s, the limit of OFFBLAS_TIMEOUT", silence.as_secs_f64())
    }

    /// For a back end that never registers memory, and is given a direct copy all the same.
    pub(super) fn no_direct_copies() -> Self {
        Self::Unsupported("a copy without staging".into())
    }

    /// For one that has no emulated doubles, and is given such a product.
    pub(super) fn no_emulation() -> Self {
        Self::Unsupported("an emulated product".into())
    }
}

/// Why a back end cannot be used, and what the user can do about it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the names are the documentation")]
pub struct Unusable {
    pub cause: String,
    pub cure: String,
    /// Whether it is that a device process has ended, which says nothing of what the machine has.
    pub is_death: bool,
}

impl Unusable {
    pub(super) fn new(cause: impl ToString, cure: impl ToString) -> Self {
        Self { cause: cause.to_string(), cure: cure.to_string(), is_death: false }
    }

    /// Adds the limits that may have caused it: drivers reserve many GiB of addresses, and their errors name no limit.
    pub(super) fn under_limits(mut self) -> Self {
        for limit in limits::on_memory() {
            self.cause += &format!(" (\"{limit}\" is set, and may be too low)");
            self.cure += &format!("; or raise or remove \"{limit}\"");
        }
        self
    }
}
