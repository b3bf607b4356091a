//! What cuSOLVER and rocSOLVER have in common: routines on a stream, with `info` in device memory.

use super::api::Stream;
use crate::device::array::Array;
use crate::device::{DeviceAddress, Fault, RawBuffer, Solved};
use crate::host::Width;
use crate::op::{Call, SolverCall};
use crate::plan::View;
use crate::sys::dl::Library;
use libc::c_int;
use std::path::Path;

/// The most integers that [`OnStream`] copies at a time.
pub const MOST_FETCHED: usize = 1024;

/// What a routine may do on the solver's stream, to the memory of the call that is running.
pub trait OnStream {
    /// Queues one of the back end's kernels.
    fn launch(&self, kernel: &Call<View<RawBuffer>>) -> Result<(), Fault>;

    /// Waits for the stream, and reads integers.
    fn fetch(&self, from: DeviceAddress, count: usize) -> Result<Vec<c_int>, Fault>;

    /// Writes integers, and waits for the stream.
    fn store(&self, to: DeviceAddress, integers: &[c_int]) -> Result<(), Fault>;
}

/// A vendor's LAPACK, with a handle on one stream.
pub trait Lapack: Sized + Send {
    /// The width of its pivots.
    const PIVOTS: Width;
    /// A function that every release has.
    const LANDMARK: &str;

    /// Loads the release that goes with a BLAS, or says why it cannot.
    fn find(blas: Library, blas_file: &Path) -> Result<Library, String>;

    /// Makes a handle, with full precision and repeatable results.
    ///
    /// # Safety
    /// The library is one that [`find`](Self::find) gave. The stream is live, and its device is current.
    unsafe fn open(library: Library, stream: Stream) -> Result<Self, Fault>;

    /// As [`Solver::workspace_bytes`](crate::device::Solver::workspace_bytes).
    fn workspace_bytes(&mut self, call: &SolverCall<View<RawBuffer>>) -> Result<usize, Fault>;

    /// Queues `call`. Work may have been queued even if this fails or says no.
    ///
    /// # Safety
    /// The arrays, the workspace and the 32-bit `info` are on the device, and live until the stream is idle.
    /// [`finish`](Self::finish) has followed any earlier call.
    unsafe fn launch(
        &mut self,
        call: &SolverCall<View<RawBuffer>>,
        workspace: RawBuffer,
        info: DeviceAddress,
        stream: &dyn OnStream,
    ) -> Result<Solved, Fault>;

    /// Comes once the stream is idle again, and says whether anything besides `info` speaks against the outputs.
    fn finish(&mut self) -> Solved {
        Solved::Yes
    }
}

/// Refuses a call that a routine with 32-bit sizes could index beyond them.
pub fn require_32_bits(call: &SolverCall<Array>) -> Result<(), Fault> {
    let arrays = call.arrays(Width::Lp64);
    let elements = arrays.iter().map(|array| array.place.ld * array.cols).fold(0, usize::max);
    if i32::try_from(elements).is_ok() {
        Ok(())
    } else {
        Err(Fault::Unsupported(format!("a matrix of {elements} elements is beyond the solver's 32-bit sizes")))
    }
}

/// Rounds up to where another array may begin in a workspace. Both vendors' allocators align to this.
pub fn aligned(bytes: usize) -> usize {
    bytes.next_multiple_of(256)
}
