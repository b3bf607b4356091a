//! Running one call of cuSOLVER or rocSOLVER to its end.

use super::api::{BlasHandle, Runtime, Stream};
use super::dialect::Dialect;
use super::kernels::{AllKernels, check_runtime};
use super::lapack::Lapack;
use crate::device::{Buffer, DeviceAddress, Fault, HostAddress, Solved, Solver};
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

    fn synchronize(&self) -> Result<(), Fault> {
        // SAFETY: the stream is this session's.
        check_runtime::<D>(unsafe { (self.runtime.synchronize_stream)(self.stream) }, "a wait")
    }

    /// Queues the call between the two copies of `info`.
    ///
    /// # Safety
    /// As for [`Solver::run`], and the mailbox is idle.
    unsafe fn queue(&mut self, call: &SolverCall<View<Buffer>>, workspace: Buffer) -> Result<Solved, Fault> {
        let Self { runtime, stream, info, mailbox, .. } = *self;
        let zero = mailbox.plus(std::mem::offset_of!(Mailbox, zero));
        let answer = mailbox.plus(std::mem::offset_of!(Mailbox, info));
        // SAFETY: the mailbox and `info` last as long as the stream. The rest is as this function requires.
        unsafe {
            zero.as_ptr().cast::<c_int>().write(0);
            check_runtime::<D>((runtime.upload)(info, zero, size_of::<c_int>(), stream), "an upload")?;
            let blas = |kernel: &Call<_>| self.kernels.launch(&self.dialect, self.blas_handle, kernel);
            let launched = self.lapack.launch(call, workspace, info, &blas)?;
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

    fn workspace_bytes(&mut self, call: &SolverCall<View<Buffer>>) -> Result<usize, Fault> {
        self.admit(call.elem)?;
        self.lapack.workspace_bytes(call)
    }

    unsafe fn run(&mut self, call: &SolverCall<View<Buffer>>, workspace: Buffer) -> Result<Solved, Fault> {
        self.admit(call.elem)?;
        if std::mem::replace(&mut self.is_unsettled, true) {
            self.synchronize()?;
            self.lapack.finish();
        }
        // SAFETY: the buffers are as the trait requires, and every earlier run has been waited for.
        let queued = unsafe { self.queue(call, workspace) };
        // A routine that gives up has the same statuses as a device that is lost. Only this wait tells them apart.
        self.synchronize()?;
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
