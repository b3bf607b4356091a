//! Where HIP and rocBLAS go their own way.

use super::api::{self, Extras};
use super::rocsolver::RocSolver;
use crate::device::streams::{Arguments, BlasHandle, Dialect, Flags, MixedInput, Ordinal, SUCCESS};
use crate::device::table::Symbols;
use crate::device::{Fault, RawBuffer};
use crate::op::Call;
use crate::plan::View;
use crate::routine::Kind;
use libc::c_int;

/// Above this order rocBLAS's trsm multiplies by the inverses of diagonal blocks, which is far less accurate
/// on an ill-conditioned triangle: enough for Cholesky to reject a positive definite matrix.
const LARGEST_SUBSTITUTION: usize = 32;

/// One of AMD's GPUs.
#[derive(Clone)]
pub(super) struct Rocm {
    pub extras: Extras,
    pub device: Ordinal,
}

impl Dialect for Rocm {
    type Lapack = RocSolver;

    const SYMBOLS: Symbols = api::SYMBOLS;
    const RUNTIME_NAME: &str = "HIP";
    const BLAS_NAME: &str = "rocBLAS";

    fn make_current(&self) -> c_int {
        // SAFETY: the device is one that the runtime listed.
        unsafe { (self.extras.set_device)(self.device.0) }
    }

    // With atomics, the default before ROCm 7, results differ from run to run.
    unsafe fn configure(&self, handle: BlasHandle) -> c_int {
        // SAFETY: the handle is live, as the trait requires.
        unsafe { (self.extras.set_atomics_mode)(handle, api::ATOMICS_NOT_ALLOWED) }
    }

    fn in_place_of(call: &Call<View<RawBuffer>>) -> Option<Vec<Call<View<RawBuffer>>>> {
        (call.routine.kind == Kind::Trsm && call.k > LARGEST_SUBSTITUTION).then(|| call.halves(LARGEST_SUBSTITUTION))
    }

    fn flags(call: &Call<View<RawBuffer>>) -> Flags {
        let Call { side, uplo, transa, transb, diag, .. } = call;
        Flags {
            side: side.cblas(),
            uplo: uplo.cblas(),
            transa: transa.cblas(),
            transb: transb.cblas(),
            diag: diag.cblas(),
        }
    }

    fn fault(status: c_int) -> Option<fn(String) -> Fault> {
        match status {
            SUCCESS | api::PERF_DEGRADED => None,
            api::MEMORY_ERROR => Some(Fault::OutOfMemory),
            api::NOT_IMPLEMENTED | api::CHECK_NUMERICS_FAIL | api::EXCLUDED_FROM_BUILD => Some(Fault::Unsupported),
            _ => Some(Fault::Lost),
        }
    }

    unsafe fn mixed_gemm(&self, input: MixedInput, arguments: &Arguments) -> c_int {
        let Arguments { handle, flags: Flags { transa, transb, .. }, m, n, k, a, lda, b, ldb, c, ldc, .. } = *arguments;
        let (input, output) = match input {
            MixedInput::Bf16 => (api::BF16_R, api::F32_R),
            MixedInput::I8 => (api::I8_R, api::I32_R),
        };
        let (alpha, beta) = (arguments.alpha.as_ptr(), arguments.beta.as_ptr());
        let (algorithm, solution, flags) = (api::STANDARD_ALGORITHM, 0, 0);
        // SAFETY: the handle and the matrices are live, as the trait requires. C may be its own output.
        unsafe {
            (self.extras.gemm_ex)(
                handle, transa, transb, m, n, k, alpha, a, input, lda, b, input, ldb, beta, c, output, ldc, c, output,
                ldc, output, algorithm, solution, flags,
            )
        }
    }
}
