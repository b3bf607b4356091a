//! Calling rocSOLVER.
//!
//! Left alone, it would grow its handle's memory to whatever a call needs, beyond our budget, and keep that.
//! So it has a rocBLAS handle of its own, which is lent the caller's workspace for each call.

use super::api::{self as rocblas, Extras};
use super::blocked::{self, Step, Swaps};
use super::rocsolver_api::{self as api, Geqrf, Gesvd, Getrf, Laswp, Orgqr, Ormqr, Potrf, Syevd, Sytrf, Workspace};
use crate::device::array::Array;
use crate::device::streams::{Blas, BlasHandle, Lapack, OnStream, SUCCESS, Stream, aligned, require_32_bits};
use crate::device::table::Symbols;
use crate::device::{DeviceAddress, Fault, RawBuffer, Solved, locate};
use crate::host::Width;
use crate::op::{Primitive, SolverCall, Vectors};
use crate::plan::View;
use crate::sys::dl::Library;
use libc::c_int;
use std::path::Path;

/// From this order, syevd's own 32-bit counts overflow, and it does not say so.
const OVERFLOWING_SYEVD_ORDER: usize = 1 << 15;

/// sytrf has a race until ROCm 7.13, which is the first release with this function.
const MARK_OF_SOUND_SYTRF: &str = "rocsolver_dsytrs";

/// rocSOLVER, and its handle.
pub(super) struct RocSolver {
    library: Library,
    workspace: Workspace,
    handle: BlasHandle,
}

fn describe(what: &str, status: c_int) -> String {
    format!("{what} (rocSOLVER status {status})")
}

/// For the steps that come before a routine runs, none of which can lose the device.
fn check(status: c_int, what: &str) -> Result<(), Fault> {
    match status {
        SUCCESS | api::SIZE_INCREASED | api::SIZE_UNCHANGED => Ok(()),
        rocblas::MEMORY_ERROR => Err(Fault::OutOfMemory(describe(what, status))),
        _ => Err(Fault::Unsupported(describe(what, status))),
    }
}

fn lacking(cause: String) -> Fault {
    Fault::Unsupported(format!("rocSOLVER cannot be used: {cause}"))
}

/// What the status of a routine that has run means.
fn solved(status: c_int) -> Result<Solved, Fault> {
    match status {
        SUCCESS | rocblas::PERF_DEGRADED => Ok(Solved::Yes),
        rocblas::MEMORY_ERROR => Err(Fault::OutOfMemory(describe("a routine", status))),
        rocblas::NOT_IMPLEMENTED | rocblas::EXCLUDED_FROM_BUILD => {
            Err(Fault::Unsupported(describe("a routine", status)))
        }
        _ => Ok(Solved::No),
    }
}

fn svd_job(vectors: Vectors) -> c_int {
    match vectors {
        Vectors::None => api::SVECT_NONE,
        Vectors::Thin => api::SVECT_THIN,
        Vectors::All => api::SVECT_ALL,
    }
}

/// The room for E, the off-diagonal of a tridiagonal or bidiagonal form, at the start of the workspace.
fn off_diagonal_bytes(call: &SolverCall<Array>) -> usize {
    let (Primitive::Syevd { n, .. } | Primitive::Gesvd { n, .. }) = call.primitive else { return 0 };
    aligned(n * call.elem.input().real().bytes())
}

impl RocSolver {
    /// The workspace that the handle must have for `call`.
    fn handle_bytes(&self, call: &SolverCall<Array>) -> Result<usize, Fault> {
        let null = DeviceAddress::default();
        let mut bytes = 0;
        // SAFETY: the handle is live, and the output is a local. During a query a routine touches no array.
        unsafe {
            check((self.workspace.start_query)(self.handle), "sizing a workspace")?;
            let status = self.invoke(&call.placed(Array::unplaced), null, null);
            check((self.workspace.stop_query)(self.handle, &mut bytes), "sizing a workspace")?;
            check(status?, "sizing a workspace")?;
        }
        // Given none, the handle would go back to allocating for itself.
        Ok(aligned(bytes.max(1)))
    }

    /// Lends the handle its workspace, and calls the routine.
    ///
    /// # Safety
    /// As for [`Lapack::launch`].
    unsafe fn queue(
        &self,
        call: &SolverCall<Array>,
        workspace: RawBuffer,
        info: DeviceAddress,
    ) -> Result<Solved, Fault> {
        let (lent, lent_bytes) = (workspace.address_at(off_diagonal_bytes(call)), self.handle_bytes(call)?);
        // SAFETY: the workspace has the size that we asked for, with both parts. The handle runs nothing but
        // these calls, so it is lent a new workspace before it could use this one again.
        let status = unsafe {
            check((self.workspace.set)(self.handle, lent, lent_bytes), "setting the workspace")?;
            self.invoke(call, workspace.address_at(0), info)?
        };
        solved(status)
    }

    /// # Safety
    /// The matrix and the pivots are live until the stream is idle. laswp needs no workspace.
    unsafe fn swap(&self, swaps: &Swaps) -> Result<Solved, Fault> {
        let Swaps { elem, matrix, cols, pivots, ref steps, is_backward } = *swaps;
        let Laswp { run } = Laswp::load(self.library, Symbols::by_field(elem)).map_err(lacking)?;
        let [cols, ld, first, last] = [cols, matrix.ld, steps.start + 1, steps.end].map(|size| size as c_int);
        let direction = if is_backward { -1 } else { 1 };
        // SAFETY: the arguments are in the order of AMD's header, and the matrix and the pivots outlive the swaps.
        solved(unsafe { run(self.handle, cols, matrix.start(), ld, first, last, pivots.start(), direction) })
    }

    /// Calls the routine, and gives the status.
    ///
    /// # Safety
    /// The handle is in a query. Or else all is as for [`Lapack::launch`], and `e` has room for the off-diagonal.
    unsafe fn invoke(&self, call: &SolverCall<Array>, e: DeviceAddress, info: DeviceAddress) -> Result<c_int, Fault> {
        let int = |size: usize| size as c_int;
        macro_rules! run {
            ($table:ident($($argument:expr),+)) => {{
                let $table { run } = $table::load(self.library, Symbols::by_field(call.elem)).map_err(lacking)?;
                run(self.handle, $($argument),+)
            }};
        }
        // SAFETY: the arguments are in the order of AMD's header. A query uses no memory; else each view holds its
        // matrix.
        Ok(unsafe {
            match call.primitive {
                Primitive::Getrf { m, n, a, pivots } => run!(Getrf(int(m), int(n), a.at, int(a.ld), pivots.at, info)),
                Primitive::Getrs { .. } => unreachable!("its steps are swaps and kernels"),
                Primitive::Potrf { uplo, n, a } => run!(Potrf(uplo.cblas(), int(n), a.at, int(a.ld), info)),
                Primitive::Sytrf { .. } if self.library.symbol(MARK_OF_SOUND_SYTRF).is_none() => {
                    return Err(Fault::Unsupported("rocSOLVER's sytrf has a race before ROCm 7.13".into()));
                }
                Primitive::Sytrf { uplo, n, a, pivots } => {
                    run!(Sytrf(uplo.cblas(), int(n), a.at, int(a.ld), pivots.at, info))
                }
                Primitive::Hetrf { .. } => return Err(Fault::Unsupported("rocSOLVER has no hetrf".into())),
                Primitive::Geqrf { m, n, a, tau } => run!(Geqrf(int(m), int(n), a.at, int(a.ld), tau.at)),
                Primitive::Orgqr { m, n, k, a, tau } => run!(Orgqr(int(m), int(n), int(k), a.at, int(a.ld), tau.at)),
                Primitive::Ormqr { side, trans, m, n, k, a, tau, c } => {
                    let [m, n, k, lda, ldc] = [m, n, k, a.ld, c.ld].map(int);
                    run!(Ormqr(side.cblas(), trans.cblas(), m, n, k, a.at, lda, tau.at, c.at, ldc))
                }
                Primitive::Syevd { n, .. } if n >= OVERFLOWING_SYEVD_ORDER => {
                    return Err(Fault::Unsupported(format!("order {n} would overflow in rocSOLVER's syevd")));
                }
                Primitive::Syevd { vectors, uplo, n, a, values } => {
                    let job = if vectors == Vectors::None { api::EVECT_NONE } else { api::EVECT_ORIGINAL };
                    run!(Syevd(job, uplo.cblas(), int(n), a.at, int(a.ld), values.at, e, info))
                }
                Primitive::Gesvd { left, right, m, n, a, values, u, vt } => {
                    let [m, n, lda, ldu, ldvt] = [m, n, a.ld, u.ld, vt.ld].map(int);
                    let (left, right, fast) = (svd_job(left), svd_job(right), api::OUT_OF_PLACE);
                    run!(Gesvd(left, right, m, n, a.at, lda, values.at, u.at, ldu, vt.at, ldvt, e, fast, info))
                }
                Primitive::Gesvdp { .. } => return Err(Fault::Unsupported("rocSOLVER has no gesvdp".into())),
                Primitive::Geev { .. } => return Err(Fault::Unsupported("rocSOLVER has no geev".into())),
            }
        })
    }
}

impl Lapack for RocSolver {
    const PIVOTS: Width = Width::Lp64;
    const LANDMARK: &str = "rocsolver_get_version_string";

    fn find(blas: Library, blas_file: &Path) -> Result<Library, String> {
        // Its soname does not tell its release, and another release's would work on another HIP's streams.
        const WITNESS: &str = "rocblas_create_handle";
        let library = locate::companion(api::SONAME, blas_file, &[""])?;
        if library.symbol(WITNESS) == blas.symbol(WITNESS) {
            Ok(library)
        } else {
            Err(format!("{} was built for another rocBLAS than {}", api::SONAME, blas_file.display()))
        }
    }

    unsafe fn open(library: Library, stream: Stream) -> Result<Self, Fault> {
        let blas = Blas::load(library, rocblas::SYMBOLS).map_err(lacking)?;
        let extras = Extras::load(library, Symbols::PLAIN).map_err(lacking)?;
        let workspace = Workspace::load(library, Symbols::PLAIN).map_err(lacking)?;
        let mut handle = BlasHandle::default();
        // SAFETY: the device is current and the stream is live. Nothing else knows of a handle that is destroyed.
        unsafe {
            check((blas.create)(&mut handle), "creating a handle")?;
            check((blas.set_stream)(handle, stream), "setting the stream")
                .and_then(|()| {
                    check((extras.set_atomics_mode)(handle, rocblas::ATOMICS_NOT_ALLOWED), "setting the precision")
                })
                .inspect_err(|_| _ = (workspace.destroy)(handle))?;
        }
        Ok(Self { library, workspace, handle })
    }

    fn workspace_bytes(&mut self, call: &SolverCall<View<RawBuffer>>) -> Result<usize, Fault> {
        require_32_bits(&call.placed(Array::of))?;
        blocked::steps(call).iter().try_fold(0, |most, step| match step {
            Step::Routine(routine) => {
                let routine = &routine.placed(Array::of);
                Ok(most.max(off_diagonal_bytes(routine) + self.handle_bytes(routine)?))
            }
            Step::Swap(swaps) => {
                Laswp::load(self.library, Symbols::by_field(swaps.elem)).map(|_| most).map_err(lacking)
            }
            Step::RequireSuccess | Step::Renumber { .. } | Step::Kernel(_) => Ok(most),
        })
    }

    unsafe fn launch(
        &mut self,
        call: &SolverCall<View<RawBuffer>>,
        workspace: RawBuffer,
        info: DeviceAddress,
        stream: &dyn OnStream,
    ) -> Result<Solved, Fault> {
        for step in blocked::steps(call) {
            let solved = match step {
                // SAFETY: its arrays lie within the call's, and the workspace was sized for every step.
                Step::Routine(routine) => unsafe { self.queue(&routine.placed(Array::of), workspace, info) }?,
                // SAFETY: its arrays lie within the call's.
                Step::Swap(swaps) => unsafe { self.swap(&swaps) }?,
                Step::RequireSuccess if stream.fetch(info, 1)? == [0] => Solved::Yes,
                Step::RequireSuccess => Solved::No,
                Step::Renumber { pivots, count, first_row } => {
                    let in_panel = stream.fetch(pivots.start(), count)?;
                    let renumbered: Vec<_> =
                        in_panel.iter().map(|row| row.saturating_add(first_row as c_int)).collect();
                    stream.store(pivots.start(), &renumbered).map(|()| Solved::Yes)?
                }
                Step::Kernel(kernel) => stream.launch(&kernel).map(|()| Solved::Yes)?,
            };
            if solved == Solved::No {
                return Ok(Solved::No);
            }
        }
        Ok(Solved::Yes)
    }
}
