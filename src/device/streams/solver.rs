//! Running one call of cuSOLVER or rocSOLVER to its end.

use super::api::{BlasHandle, Runtime, Stream};
use super::dialect::Dialect;
use super::kernels::{AllKernels, check_runtime};
use super::lapack::{Lapack, MOST_FETCHED, OnStream};
use crate::device::{DeviceAddress, Fault, HostAddress, RawBuffer, Solved, Solver};
use crate::host::Width;
use crate::op::{Call, SolverCall};
use crate::plan::View;
use crate::routine::Elem;
use libc::c_int;
use std::path::{Path, PathBuf};

/// Where `info` comes from and goes to, in pinned memory.
#[repr(C)]
pub struct Mailbox {
    /// Not every routine sets `info` when it succeeds, so each call begins with this 0.
    zero: c_int,
    info: c_int,
    /// For [`OnStream`].
    integers: [c_int; MOST_FETCHED],
}

/// The solver's stream, while one call runs. Only that call's memory is named to it.
struct Running<'a, D> {
    dialect: &'a D,
    runtime: Runtime,
    stream: Stream,
    kernels: &'a AllKernels,
    blas_handle: BlasHandle,
    /// The mailbox's.
    integers: HostAddress,
}

fn synchronize<D: Dialect>(runtime: Runtime, stream: Stream) -> Result<(), Fault> {
    // SAFETY: the stream is a live session's.
    check_runtime::<D>(unsafe { (runtime.synchronize_stream)(stream) }, "a wait")
}

impl<D: Dialect> OnStream for Running<'_, D> {
    fn launch(&self, kernel: &Call<View<RawBuffer>>) -> Result<(), Fault> {
        // SAFETY: the handle is live, and so are the running call's matrices until the stream is idle.
        unsafe { self.kernels.launch(self.dialect, self.blas_handle, kernel) }
    }

    fn fetch(&self, from: DeviceAddress, count: usize) -> Result<Vec<c_int>, Fault> {
        assert!(count <= MOST_FETCHED);
        // SAFETY: the mailbox has room for them, and they are read once the copy is complete.
        unsafe {
            let status = (self.runtime.download)(self.integers, from, count * size_of::<c_int>(), self.stream);
            check_runtime::<D>(status, "a download")?;
            synchronize::<D>(self.runtime, self.stream)?;
            Ok(std::slice::from_raw_parts(self.integers.as_ptr().cast(), count).to_vec())
        }
    }

    fn store(&self, to: DeviceAddress, integers: &[c_int]) -> Result<(), Fault> {
        assert!(integers.len() <= MOST_FETCHED);
        // SAFETY: the mailbox has room for them, and each earlier copy to or from it has been waited for.
        let status = unsafe {
            self.integers.as_ptr().cast::<c_int>().copy_from_nonoverlapping(integers.as_ptr(), integers.len());
            (self.runtime.upload)(to, self.integers, size_of_val(integers), self.stream)
        };
        check_runtime::<D>(status, "an upload")?;
        synchronize::<D>(self.runtime, self.stream)
    }
}

/// A vendor's LAPACK on a device's compute stream. A reset of the device destroys it.
pub struct StreamSolver<D: Dialect> {
    pub dialect: D,
    pub runtime: Runtime,
    pub stream: Stream,
    pub kernels: AllKernels,
    pub blas_handle: BlasHandle,
    pub lapack: D::Lapack,
    pub file: PathBuf,
    /// Room for `info` on the device.
    pub info: DeviceAddress,
    /// Room for a [`Mailbox`].
    pub mailbox: HostAddress,
    /// Whether the last call's wait has failed, so that its work may still use the host's memory.
    pub is_unsettled: bool,
}

impl<D: Dialect> StreamSolver<D> {
    fn admit(&self, elem: Elem) -> Result<(), Fault> {
        self.dialect.forbids_solver(elem).map_or(Ok(()), |cause| Err(Fault::Unsupported(cause)))
    }

    /// Queues the call between the two copies of `info`.
    ///
    /// # Safety
    /// As for [`Solver::run`], and the mailbox is idle.
    unsafe fn queue(&mut self, call: &SolverCall<View<RawBuffer>>, workspace: RawBuffer) -> Result<Solved, Fault> {
        let Self { runtime, stream, info, mailbox, blas_handle, .. } = *self;
        let integers = mailbox.plus(std::mem::offset_of!(Mailbox, integers));
        let running =
            Running { dialect: &self.dialect, runtime, stream, kernels: &self.kernels, blas_handle, integers };
        let zero = mailbox.plus(std::mem::offset_of!(Mailbox, zero));
        let answer = mailbox.plus(std::mem::offset_of!(Mailbox, info));
        // SAFETY: the mailbox is idle, and lasts with `info` as long as the stream. The views hold their matrices.
        unsafe {
            zero.as_ptr().cast::<c_int>().write(0);
            check_runtime::<D>((runtime.upload)(info, zero, size_of::<c_int>(), stream), "an upload")?;
            let launched = self.lapack.launch(call, workspace, info, &running)?;
            check_runtime::<D>((runtime.download)(answer, info, size_of::<c_int>(), stream), "a download")?;
            Ok(launched)
        }
    }
}

impl<D: Dialect> Solver for StreamSolver<D> {
    fn file(&self) -> &Path {
        &self.file
    }

    fn pivot_width(&self) -> Width {
        D::Lapack::PIVOTS
    }

    fn workspace_bytes(&mut self, call: &SolverCall<View<RawBuffer>>) -> Result<usize, Fault> {
        self.admit(call.elem)?;
        self.lapack.workspace_bytes(call)
    }

    unsafe fn run(&mut self, call: &SolverCall<View<RawBuffer>>, workspace: RawBuffer) -> Result<Solved, Fault> {
        call.assert_preconditions(D::Lapack::PIVOTS);
        self.admit(call.elem)?;
        if std::mem::replace(&mut self.is_unsettled, true) {
            synchronize::<D>(self.runtime, self.stream)?;
            self.lapack.finish();
        }
        // SAFETY: the buffers are as the trait requires, and every earlier run has been waited for.
        let queued = unsafe { self.queue(call, workspace) };
        // A routine that gives up has the same statuses as a device that is lost. Only this wait tells them apart.
        synchronize::<D>(self.runtime, self.stream)?;
        self.is_unsettled = false;
        let finished = self.lapack.finish();
        if queued? == Solved::No || finished == Solved::No {
            return Ok(Solved::No);
        }
        // SAFETY: the download into the mailbox is complete.
        let info = unsafe { (*self.mailbox.as_ptr().cast::<Mailbox>()).info };
        Ok(if info == 0 { Solved::Yes } else { Solved::No })
    }
}
