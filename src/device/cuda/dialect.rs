//! Where CUDA and cuBLAS go their own way.

use super::api::{self, Context, Contexts, Extras};
use super::cusolver::CuSolver;
use super::direct::Direct;
use super::emulation::BlasEmulation;
use super::flags;
use crate::device::streams::{Arguments, BlasHandle, Dialect, Flags, MixedInput, Ordinal, SUCCESS, Stream};
use crate::device::table::Symbols;
use crate::device::{Access, Columns, EmulatedGemm, Fault, HostAddress, NoEmulation, RawBuffer};
use crate::op::Call;
use crate::plan::View;
use crate::routine::{Elem, Kind, Routine, Side};
use libc::c_int;
use std::ops::Range;

/// One of NVIDIA's GPUs.
#[derive(Clone)]
pub(super) struct Cuda {
    pub contexts: Contexts,
    pub extras: Extras,
    pub device: Ordinal,
    /// Null until it is attached.
    pub context: Context,
    pub direct: Option<Direct>,
    pub emulation: Result<BlasEmulation, NoEmulation>,
    /// The types that a variable would lower.
    pub pedantic: Vec<Elem>,
}

impl Dialect for Cuda {
    type Lapack = CuSolver;

    const SYMBOLS: Symbols = Symbols::in_column(0);
    const RUNTIME_NAME: &str = "CUDA";
    const BLAS_NAME: &str = "cuBLAS";

    // The primary context is the one that the program uses too. A context of our own would cost
    // hundreds of megabytes, and in exclusive mode would lock the program out.
    fn attach(&mut self) -> c_int {
        // SAFETY: the output is a field, and the device is one that the driver listed.
        unsafe { (self.contexts.retain_primary)(&mut self.context, self.device.0) }
    }

    fn make_current(&self) -> c_int {
        // SAFETY: the context is null, or has been retained and is never released.
        unsafe { (self.contexts.set_current)(self.context) }
    }

    unsafe fn configure(&self, handle: BlasHandle) -> c_int {
        // SAFETY: the handle is live, as the trait requires.
        unsafe { (self.extras.set_math_mode)(handle, api::DEFAULT_MATH) }
    }

    unsafe fn select_type(&self, handle: BlasHandle, elem: Elem) -> c_int {
        if self.pedantic.is_empty() {
            return SUCCESS;
        }
        let mode = if self.pedantic.contains(&elem) { api::PEDANTIC_MATH } else { api::DEFAULT_MATH };
        // SAFETY: the handle is live, as the trait requires.
        unsafe { (self.extras.set_math_mode)(handle, mode) }
    }

    fn emulation(&self) -> Result<(), NoEmulation> {
        self.emulation.map(drop)
    }

    unsafe fn prepare_emulation(&self, handle: BlasHandle, gemm: &EmulatedGemm) -> Result<c_int, Fault> {
        let emulation = self.emulation.map_err(|_| Fault::no_emulation())?;
        // SAFETY: the two have the same contract.
        Ok(unsafe { emulation.prepare(handle, gemm) })
    }

    // cuSOLVER's products run on a cuBLAS handle that we cannot reach, and it has no pedantic mode.
    fn forbids_solver(&self, elem: Elem) -> Option<String> {
        self.pedantic.contains(&elem).then(|| {
            format!("NVIDIA_TF32_OVERRIDE or CUBLAS_EMULATE_* would lower cuSOLVER's precision in {}", elem.prefix())
        })
    }

    // Before release 13, ztrmm is wrong on some cards for one row with the triangle on its right. Halving leaves
    // products and triangles of one element, which may as well stand on the left.
    fn in_place_of(call: &Call<View<RawBuffer>>) -> Option<Vec<Call<View<RawBuffer>>>> {
        let is_wrong = call.routine == Routine::new(Elem::Z, Kind::Trmm) && call.side == Side::Right && call.m == 1;
        is_wrong.then(|| if call.n == 1 { vec![Call { side: Side::Left, ..*call }] } else { call.halves(1) })
    }

    fn flags(call: &Call<View<RawBuffer>>) -> Flags {
        Flags {
            side: flags::side(call.side),
            uplo: flags::fill(call.uplo),
            transa: flags::operation(call.transa),
            transb: flags::operation(call.transb),
            diag: flags::diagonal(call.diag),
        }
    }

    fn fault(status: c_int) -> Option<fn(String) -> Fault> {
        match status {
            SUCCESS => None,
            api::ALLOC_FAILED => Some(Fault::OutOfMemory),
            api::INVALID_VALUE | api::ARCH_MISMATCH | api::NOT_SUPPORTED => Some(Fault::Unsupported),
            _ => Some(Fault::Lost),
        }
    }

    unsafe fn mixed_gemm(&self, input: MixedInput, arguments: &Arguments) -> c_int {
        let Arguments { handle, flags: Flags { transa, transb, .. }, m, n, k, a, lda, b, ldb, c, ldc, .. } = *arguments;
        let (input, output, compute) = match input {
            MixedInput::Bf16 => (api::R_16BF, api::R_32F, api::COMPUTE_32F),
            MixedInput::I8 => (api::R_8I, api::R_32I, api::COMPUTE_32I),
        };
        let (alpha, beta, algorithm) = (arguments.alpha.as_ptr(), arguments.beta.as_ptr(), api::DEFAULT_ALGORITHM);
        // SAFETY: the handle and the matrices are live, as the trait requires. The scalars are read at once.
        unsafe {
            (self.extras.gemm_ex)(
                handle, transa, transb, m, n, k, alpha, a, input, lda, b, input, ldb, beta, c, output, ldc, compute,
                algorithm,
            )
        }
    }

    fn register(&self, pages: Range<usize>, access: Access) -> bool {
        self.direct.is_some_and(|direct| direct.register(pages, access) == SUCCESS)
    }

    unsafe fn unregister(&self, start: HostAddress) {
        if let Some(direct) = &self.direct {
            // SAFETY: the pages are registered and idle, as the trait requires.
            unsafe { direct.unregister(start) };
        }
    }

    unsafe fn copy_directly(&self, columns: &Columns, stream: Stream) -> Result<c_int, Fault> {
        let direct = self.direct.as_ref().ok_or_else(Fault::no_direct_copies)?;
        // SAFETY: the stream and both ends are live, as the trait requires.
        Ok(unsafe { direct.copy(columns, stream) })
    }
}
