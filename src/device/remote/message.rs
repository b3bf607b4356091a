//! What the program asks of a device process, and the answers.
//!
//! Both run one build, so a request goes as its bytes. An answer is JSON of a `Result<T, Fault>`: the program does not
//! rely on a process in which a driver may have written anywhere.

use crate::device::{Event, HostAddress, NoEmulation, RawBuffer, Unusable, Work};
use crate::op::SolverCall;
use crate::plan::{PerQueue, View};
use crate::routine::Width;
use serde::{Deserialize, Serialize};

/// Each names the `T` of its answer, if it has one.
#[derive(Clone, Copy)]
pub enum Request {
    /// `Result<Vec<Info>, Unusable>`. Only the first channel takes this and the next.
    List,
    /// The [`MemoryId`] of a channel for one more stream worker.
    NewChannel,
    /// `Result<Opening, NotOpened>`. It is a stream worker's first request.
    Open { index: usize, quota: Quota },
    /// Ends a stream worker.
    Close,
    /// `()`, once every earlier request has been taken.
    Flush,
    /// `Option<usize>`.
    FreeBytes,
    /// A [`RawBuffer`].
    Allocate { bytes: usize },
    /// `()`.
    Release(RawBuffer),
    /// A [`NewStaging`].
    AllocateStaging { bytes: usize },
    /// `()`.
    ReleaseStaging(HostAddress),
    /// Addresses are the device process's. Its event is the next number. Those go on across drains. The last event of a
    /// queue stands for all before it.
    Submit { work: Work, after: PerQueue<Option<Event>> },
    /// `()`.
    Wait(Event),
    /// `()`.
    Drain,
    /// The same with no answer, when all work is known to have succeeded.
    Forget,
    /// A [`SolverDescription`].
    OpenSolver,
    /// The bytes.
    Workspace(SolverCall<View<RawBuffer>>),
    /// A [`Solved`](crate::device::Solved).
    Solve { call: SolverCall<View<RawBuffer>>, workspace: RawBuffer },
}

/// Whether a process counts towards its job's [quota](super::quota) on the device.
#[derive(Clone, Copy)]
pub enum Quota {
    /// It is refused if that has been reached.
    Enforced {
        job: u64,
    },
    /// It is not, since it takes the place of one that has died.
    Counted {
        job: u64,
    },
    Exempt,
}

/// The number of a piece of shared memory, whose descriptor has gone ahead as a [notice](super::notice).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MemoryId(pub u64);

impl MemoryId {
    pub const FIRST_CHANNEL: Self = Self(0);
}

#[derive(Serialize, Deserialize)]
pub struct Opening {
    pub has_more_streams: bool,
    pub emulation: Result<(), NoEmulation>,
    /// It is to plan for one part in this many of the memory.
    pub sharers: usize,
}

/// Why a device has not been opened.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum NotOpened {
    /// Something is wrong.
    Unusable(Unusable),
    /// The job's other processes have left no room on it.
    Crowded,
}

#[derive(Serialize, Deserialize)]
pub struct NewStaging {
    pub memory: MemoryId,
    pub start: HostAddress,
}

#[derive(Serialize, Deserialize)]
pub struct SolverDescription {
    pub file: String,
    pub pivot_width: Width,
}
