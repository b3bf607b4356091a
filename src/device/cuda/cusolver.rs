//! Calling cuSOLVER.

use super::cusolver_api::{
    self as api, Geev, Geqrf, Gesvd, Gesvdp, Getrf, Getrs, Handle, Hetrf, MODES, Mode, Orgqr, Ormqr, Params, Potrf,
    SUCCESS, Setup, Syevd, Sytrf,
};
use super::emulation::SolverEmulation;
use super::flags;
use crate::config::Emulate;
use crate::device::array::Array;
use crate::device::streams::{Lapack, MOST_FETCHED, OnStream, Stream, aligned, require_32_bits};
use crate::device::table::Symbols;
use crate::device::{DeviceAddress, Fault, RawBuffer, Solved, locate};
use crate::host::Width;
use crate::op::{Primitive, SolverCall, Vectors, cuts};
use crate::plan::View;
use crate::routine::Format;
use crate::sys::{dl::Library, is_named, lock};
use libc::c_int;
use std::path::Path;
use std::sync::Mutex;

/// Beyond a square matrix of this order, gesvd's own 32-bit counts overflow, and it does not say so.
const LARGEST_GESVD_ORDER: usize = 18_918;

/// Before CUDA 13.0 Update 1, geev is not safe on two threads at once, even with two handles.
static GEEV_TURN: Mutex<()> = Mutex::new(());

/// A handle of cuSOLVER.
pub(super) struct CuSolver {
    library: Library,
    handle: Handle,
    params: Params,
    emulation: Option<SolverEmulation>,
    /// The host's workspace of the running call, in units that are aligned for any type.
    host_workspace: Vec<u128>,
    /// By how much gesvdp has perturbed its matrix. It is boxed since queued work may write it.
    perturbation: Box<f64>,
}

/// The workspaces that a routine asks for.
#[derive(Clone, Copy, Default)]
struct Sizes {
    device_bytes: usize,
    host_bytes: usize,
}

/// Which of a routine's two functions to call.
enum Pass<'a> {
    Query(&'a mut Sizes),
    Run { sizes: Sizes, workspace: DeviceAddress, info: DeviceAddress },
}

fn data_type(format: Format) -> c_int {
    match format {
        Format::F32 => api::R_32F,
        Format::F64 => api::R_64F,
        Format::C32 => api::C_32F,
        Format::C64 => api::C_64F,
        Format::Bf16 | Format::I8 | Format::I32 => unreachable!("a solver's call is in a standard type"),
    }
}

fn eigen_job(vectors: Vectors) -> c_int {
    match vectors {
        Vectors::None => api::NO_VECTORS,
        Vectors::Thin | Vectors::All => api::VECTORS,
    }
}

fn svd_job(vectors: Vectors) -> i8 {
    let letter = match vectors {
        Vectors::None => b'N',
        Vectors::Thin => b'S',
        Vectors::All => b'A',
    };
    letter as i8
}

/// A leading dimension that cuSOLVER accepts, for it checks even those of arrays that it does not use.
fn ld_for(array: Array, rows: usize) -> i64 {
    array.ld.max(rows) as i64
}

/// The call with its spare arrays at the start of `workspace`, and the bytes that they take.
///
/// NVIDIA does not promise that gesvdp leaves U and V alone when it is asked only for values. sytrf's pivots are
/// narrower than the others', and wait there for [`widen`].
fn with_spare_arrays(call: &SolverCall<Array>, workspace: RawBuffer) -> (SolverCall<Array>, usize) {
    let spare = |offset_bytes, ld| Array { at: workspace.address_at(offset_bytes), ld };
    let (primitive, bytes) = match call.primitive {
        Primitive::Gesvdp { vectors: vectors @ Vectors::None, m, n, a, values, .. } => {
            let [u_bytes, v_bytes] = [m, n].map(|rows| aligned(rows * n * call.elem.input().bytes()));
            (Primitive::Gesvdp { vectors, m, n, a, values, u: spare(0, m), v: spare(u_bytes, n) }, u_bytes + v_bytes)
        }
        Primitive::Sytrf { uplo, n, a, .. } => {
            (Primitive::Sytrf { uplo, n, a, pivots: spare(0, n) }, aligned(n * size_of::<c_int>()))
        }
        primitive => (primitive, 0),
    };
    (SolverCall { primitive, ..*call }, bytes)
}

/// Copies 32-bit integers from the start of `workspace` to an array of 64-bit ones.
fn widen(workspace: RawBuffer, to: View<RawBuffer>, count: usize, stream: &dyn OnStream) -> Result<(), Fault> {
    cuts(count, MOST_FETCHED / 2).try_for_each(|piece| {
        let narrow = stream.fetch(workspace.address_at(piece.start * size_of::<c_int>()), piece.len())?;
        let halves: Vec<_> = narrow.into_iter().flat_map(|low| [low, if low < 0 { -1 } else { 0 }]).collect();
        stream.store(to.plus(piece.start * size_of::<i64>()).start(), &halves)
    })
}

fn describe(what: &str, status: c_int) -> String {
    format!("{what} (cuSOLVER status {status})")
}

/// For the steps that come before a routine runs, none of which can lose the device.
fn check(status: c_int, what: &str) -> Result<(), Fault> {
    match status {
        SUCCESS => Ok(()),
        api::ALLOC_FAILED => Err(Fault::OutOfMemory(describe(what, status))),
        _ => Err(Fault::Unsupported(describe(what, status))),
    }
}

impl CuSolver {
    /// Sets the handle's mode for `call`, on which its algorithm depends, and asks what that needs.
    fn sizes(&mut self, call: &SolverCall<Array>) -> Result<Sizes, Fault> {
        match self.emulation {
            // SAFETY: the handle is live.
            Some(emulation) => check(unsafe { emulation.select(self.handle, call.emulate) }, "setting the precision")?,
            None if call.emulate == Emulate::Never => {}
            None => return Err(Fault::no_emulation()),
        }
        let mut sizes = Sizes::default();
        // SAFETY: a query reads no array.
        let status = unsafe { self.invoke(call, Pass::Query(&mut sizes)) }?;
        check(status, "sizing a workspace").map(|()| sizes)
    }

    /// Calls one of a routine's functions, and gives its status.
    ///
    /// # Safety
    /// For a run: as for [`Lapack::launch`], and both workspaces have the sizes that the query gave.
    unsafe fn invoke(&mut self, call: &SolverCall<Array>, pass: Pass) -> Result<c_int, Fault> {
        let Self { library, handle, params, .. } = *self;
        let host = self.host_workspace.as_mut_ptr().cast::<u8>();
        let perturbation = &raw mut *self.perturbation;
        let (kind, real_kind) = (data_type(call.elem.input()), data_type(call.elem.input().real()));
        let lacking = |cause| Fault::Unsupported(format!("cuSOLVER is too old: {cause}"));

        macro_rules! generic {
            ($table:ident($($argument:expr),+) $(, $last:expr)?) => {{
                let $table { size, run } = $table::load(library, Symbols::PLAIN).map_err(lacking)?;
                match pass {
                    Pass::Query(Sizes { device_bytes, host_bytes }) => {
                        size(handle, params, $($argument),+, device_bytes, host_bytes)
                    }
                    Pass::Run { sizes: Sizes { device_bytes, host_bytes }, workspace, info } => {
                        run(handle, params, $($argument),+, workspace, device_bytes, host, host_bytes, info $(, $last)?)
                    }
                }
            }};
        }
        // These count their workspace in elements, in an `int`.
        macro_rules! legacy {
            ($table:ident($($argument:expr),+)) => {
                legacy!($table in Symbols::by_field(call.elem), size($($argument),+), run($($argument),+))
            };
            ($table:ident in $symbols:expr, size($($sizing:expr),+), run($($argument:expr),+)) => {{
                require_32_bits(call)?;
                let $table { size, run } = $table::load(library, $symbols).map_err(lacking)?;
                let element_bytes = call.elem.input().bytes();
                match pass {
                    Pass::Query(sizes) => {
                        let mut length = 0;
                        let status = size(handle, $($sizing),+, &mut length);
                        let overflow = |_| Fault::Unsupported("cuSOLVER's workspace is beyond its 32-bit sizes".into());
                        sizes.device_bytes = usize::try_from(length).map_err(overflow)? * element_bytes;
                        status
                    }
                    Pass::Run { sizes, workspace, info } => {
                        run(handle, $($argument),+, workspace, (sizes.device_bytes / element_bytes) as c_int, info)
                    }
                }
            }};
        }

        // SAFETY: the handle is live, and the arguments are in the order of NVIDIA's header. A query writes only
        // its sizes. In a run, each view holds its matrix.
        Ok(unsafe {
            match call.primitive {
                Primitive::Getrf { m, n, a, pivots } => {
                    let Getrf { size, run } = Getrf::load(library, Symbols::PLAIN).map_err(lacking)?;
                    let (m, n, lda) = (m as i64, n as i64, a.ld as i64);
                    match pass {
                        Pass::Query(Sizes { device_bytes, host_bytes }) => {
                            size(handle, params, m, n, kind, a.at, lda, kind, device_bytes, host_bytes)
                        }
                        Pass::Run { sizes: Sizes { device_bytes: bytes, host_bytes }, workspace: work, info } => {
                            let (a, pivots) = (a.at, pivots.at);
                            run(handle, params, m, n, kind, a, lda, pivots, kind, work, bytes, host, host_bytes, info)
                        }
                    }
                }
                Primitive::Getrs { trans, n, nrhs, a, pivots, b } => {
                    let Getrs { run } = Getrs::load(library, Symbols::PLAIN).map_err(lacking)?;
                    let (trans, [n, nrhs, lda, ldb]) =
                        (flags::operation(trans), [n, nrhs, a.ld, b.ld].map(|x| x as i64));
                    match pass {
                        Pass::Query(_) => SUCCESS,
                        Pass::Run { info, .. } => {
                            run(handle, params, trans, n, nrhs, kind, a.at, lda, pivots.at, kind, b.at, ldb, info)
                        }
                    }
                }
                Primitive::Potrf { uplo, n, a } => {
                    generic!(Potrf(flags::fill(uplo), n as i64, kind, a.at, a.ld as i64, kind))
                }
                Primitive::Sytrf { uplo, n, a, pivots } => {
                    let (n, lda, symbols) = (n as c_int, a.ld as c_int, Symbols::PLAIN.typed(call.elem));
                    legacy!(Sytrf in symbols, size(n, a.at, lda), run(flags::fill(uplo), n, a.at, lda, pivots.at))
                }
                Primitive::Hetrf { uplo, n, a, pivots } => {
                    generic!(Hetrf(flags::fill(uplo), n as i64, kind, a.at, a.ld as i64, pivots.at, kind))
                }
                Primitive::Geqrf { m, n, a, tau } => {
                    generic!(Geqrf(m as i64, n as i64, kind, a.at, a.ld as i64, kind, tau.at, kind))
                }
                Primitive::Orgqr { m, n, k, a, tau } => {
                    let [m, n, k, lda] = [m, n, k, a.ld].map(|size| size as c_int);
                    legacy!(Orgqr(m, n, k, a.at, lda, tau.at))
                }
                Primitive::Ormqr { side, trans, m, n, k, a, tau, c } => {
                    let [m, n, k, lda, ldc] = [m, n, k, a.ld, c.ld].map(|size| size as c_int);
                    legacy!(Ormqr(flags::side(side), flags::operation(trans), m, n, k, a.at, lda, tau.at, c.at, ldc))
                }
                Primitive::Syevd { vectors, uplo, n, a, values } => {
                    let (job, uplo) = (eigen_job(vectors), flags::fill(uplo));
                    generic!(Syevd(job, uplo, n as i64, kind, a.at, a.ld as i64, real_kind, values.at, kind))
                }
                Primitive::Gesvd { m, n, .. } if m * n > LARGEST_GESVD_ORDER.pow(2) => {
                    return Err(Fault::Unsupported(format!("{m} x {n} would overflow in cuSOLVER's gesvd")));
                }
                Primitive::Gesvd { left, right, m, n, a, values, u, vt } => {
                    // All of V is its thin part, and A is the job that every release has.
                    let right = if right == Vectors::None { right } else { Vectors::All };
                    let (left, right, ldu, ldvt) = (svd_job(left), svd_job(right), ld_for(u, m), ld_for(vt, n));
                    let (m, n, lda, a, s, u, vt) = (m as i64, n as i64, a.ld as i64, a.at, values.at, u.at, vt.at);
                    generic!(Gesvd(left, right, m, n, kind, a, lda, real_kind, s, kind, u, ldu, kind, vt, ldvt, kind))
                }
                Primitive::Gesvdp { vectors, m, n, a, values, u, v } => {
                    let (job, thin) = (eigen_job(vectors), c_int::from(vectors != Vectors::All));
                    let [m, n, lda, ldu, ldv] = [m, n, a.ld, u.ld, v.ld].map(|size| size as i64);
                    let (a, s, u, v) = (a.at, values.at, u.at, v.at);
                    generic!(
                        Gesvdp(job, thin, m, n, kind, a, lda, real_kind, s, kind, u, ldu, kind, v, ldv, kind),
                        perturbation
                    )
                }
                Primitive::Geev { vectors, n, a, values, right } => {
                    let (no, job, ldv) = (api::NO_VECTORS, eigen_job(vectors), ld_for(right, n));
                    let (n, lda, a, w, left, v) =
                        (n as i64, a.ld as i64, a.at, values.at, Default::default(), right.at);
                    let _turn = lock(&GEEV_TURN);
                    generic!(Geev(no, job, n, kind, a, lda, kind, w, kind, left, n, kind, v, ldv, kind))
                }
            }
        })
    }
}

impl Lapack for CuSolver {
    const PIVOTS: Width = Width::Ilp64;
    const LANDMARK: &str = "cusolverDnCreate";

    fn find(_: Library, cublas: &Path) -> Result<Library, String> {
        let is_older = ["libcublas.so.12", "libcublas.so.11"].iter().any(|soname| is_named(cublas, soname));
        let soname = if is_older { "libcusolver.so.11" } else { "libcusolver.so.12" };
        // Before CUDA 13, each of NVIDIA's wheels has a folder of its own.
        locate::companion(soname, cublas, &["", "../../cusolver/lib"])
    }

    unsafe fn open(library: Library, stream: Stream) -> Result<Self, Fault> {
        let setup = Setup::load(library, Symbols::PLAIN)
            .map_err(|cause| Fault::Unsupported(format!("cuSOLVER is too old: {cause}")))?;
        let (mut handle, mut params) = (Handle::default(), Params::default());
        // SAFETY: the device is current, and the output is a local.
        check(unsafe { (setup.create)(&mut handle) }, "creating a handle")?;
        // SAFETY: the handle and the stream are live, and the output is a local.
        let mut configure = || unsafe {
            check((setup.set_stream)(handle, stream), "setting the stream")?;
            for (column, wanted) in MODES.into_iter().enumerate() {
                if let Ok(mode) = Mode::load(library, Symbols::in_column(column)) {
                    check((mode.set)(handle, wanted), "setting the precision")?;
                }
            }
            check((setup.create_params)(&mut params), "creating a handle")
        };
        // SAFETY: nothing else knows of the handle.
        configure().inspect_err(|_| _ = unsafe { (setup.destroy)(handle) })?;
        let emulation = SolverEmulation::load(library);
        Ok(Self { library, handle, params, emulation, host_workspace: Vec::new(), perturbation: Box::new(0.0) })
    }

    fn workspace_bytes(&mut self, call: &SolverCall<View<RawBuffer>>) -> Result<usize, Fault> {
        let (call, spare_bytes) = with_spare_arrays(&call.placed(Array::of), RawBuffer::NULL);
        Ok(spare_bytes + self.sizes(&call)?.device_bytes)
    }

    unsafe fn launch(
        &mut self,
        call: &SolverCall<View<RawBuffer>>,
        workspace: RawBuffer,
        info: DeviceAddress,
        stream: &dyn OnStream,
    ) -> Result<Solved, Fault> {
        let (primitive, call) = (call.primitive, &call.placed(Array::of));
        // The query is the very one that sized the workspace, null arrays and all.
        let sizes = self.sizes(&with_spare_arrays(&call.placed(Array::unplaced), RawBuffer::NULL).0)?;
        let (call, spare_bytes) = with_spare_arrays(call, workspace);
        self.host_workspace
            .try_reserve_exact(sizes.host_bytes.div_ceil(size_of::<u128>()))
            .map_err(|_| Fault::OutOfMemory("cuSOLVER's workspace on the host".into()))?;
        let pass = Pass::Run { sizes, workspace: workspace.address_at(spare_bytes), info };
        // SAFETY: the device's memory is as the trait requires. The host's stays until `finish`.
        match unsafe { self.invoke(&call, pass) }? {
            SUCCESS => {
                if let Primitive::Sytrf { n, pivots, .. } = primitive {
                    widen(workspace, pivots, n, stream)?;
                }
                Ok(Solved::Yes)
            }
            status @ api::ALLOC_FAILED => Err(Fault::OutOfMemory(describe("a routine", status))),
            status @ (api::ARCH_MISMATCH | api::NOT_SUPPORTED) => {
                Err(Fault::Unsupported(describe("a routine", status)))
            }
            // geev calls a matrix that it cannot handle an internal error, and gesvd a failure of execution.
            _ => Ok(Solved::No),
        }
    }

    fn finish(&mut self) -> Solved {
        self.host_workspace = Vec::new();
        if std::mem::take(&mut *self.perturbation) == 0.0 { Solved::Yes } else { Solved::No }
    }
}
