//! What a back end implements if its vendor has a LAPACK.

use super::fault::Fault;
use super::handles::RawBuffer;
use crate::host::Width;
use crate::op::SolverCall;
use crate::plan::View;
use serde::{Deserialize, Serialize};
use std::path::Path;

/// How a call of the solver ended, on a device that still works.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Solved {
    /// The outputs are as LAPACK defines them.
    Yes,
    /// They are not: `info` was not 0, or the routine gave up on this matrix.
    No,
}

/// A vendor's LAPACK on an open device. It shares that device's thread, and its compute queue.
pub trait Solver {
    /// The file that it was loaded from.
    fn file(&self) -> &Path;

    /// The width of its pivots.
    fn pivot_width(&self) -> Width;

    /// The device memory that `call` needs besides its arrays, whose buffers are null here.
    /// [`Fault::Unsupported`] says that it lacks the routine, or cannot run it at this size.
    fn workspace_bytes(&mut self, call: &SolverCall<View<RawBuffer>>) -> Result<usize, Fault>;

    /// Runs `call` after all that is on the compute queue, and waits for it.
    ///
    /// # Safety
    /// The buffers are live and large enough, and no other queue has work on them. `workspace` has
    /// at least what [`workspace_bytes`](Self::workspace_bytes) gave for this call.
    unsafe fn run(&mut self, call: &SolverCall<View<RawBuffer>>, workspace: RawBuffer) -> Result<Solved, Fault>;
}
