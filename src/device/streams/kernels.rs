//! Calling cuBLAS and rocBLAS.

use super::api::{Batched, BlasHandle, Kernels, OUT_OF_MEMORY, SUCCESS};
use super::dialect::{Arguments, Dialect, Flags, MixedInput};
use crate::device::{EmulatedGemm, Fault, KernelKind, RawBuffer};
use crate::op::{BatchedGemm, Call, Strides};
use crate::plan::View;
use crate::routine::Elem;
use crate::sys::dl::Library;
use libc::c_int;

/// Turns a status of the runtime into a result.
pub fn check_runtime<D: Dialect>(status: c_int, what: &str) -> Result<(), Fault> {
    match status {
        SUCCESS => Ok(()),
        OUT_OF_MEMORY => Err(Fault::OutOfMemory(what.into())),
        _ => Err(Fault::Lost(format!("{} error {status} in {what}", D::RUNTIME_NAME))),
    }
}

/// Turns a status of the BLAS into a result.
pub fn check_blas<D: Dialect>(status: c_int, what: impl std::fmt::Display) -> Result<(), Fault> {
    match D::fault(status) {
        None => Ok(()),
        Some(fault) => Err(fault(format!("{what} ({} status {status})", D::BLAS_NAME))),
    }
}

/// The library's routines in each standard type.
#[derive(Clone, Copy)]
pub struct AllKernels {
    library: Library,
    s: Kernels,
    d: Kernels,
    c: Kernels,
    z: Kernels,
}

impl AllKernels {
    pub fn load<D: Dialect>(library: Library) -> Result<Self, String> {
        let load = |elem| Kernels::load(library, D::SYMBOLS.typed(elem));
        Ok(Self { library, s: load(Elem::S)?, d: load(Elem::D)?, c: load(Elem::C)?, z: load(Elem::Z)? })
    }

    /// Queues `call` on the handle's stream.
    ///
    /// # Safety
    /// The handle is live. The buffers hold the call's matrices until it is complete.
    pub unsafe fn launch<D: Dialect>(
        &self,
        dialect: &D,
        handle: BlasHandle,
        call: &Call<View<RawBuffer>>,
    ) -> Result<(), Fault> {
        let (kind, elem) = (KernelKind::of(call.routine)?, call.routine.elem);
        if let Some(parts) = D::in_place_of(call) {
            // SAFETY: the parts lie within this call's matrices, and one stream runs them in order.
            return parts.iter().try_for_each(|part| unsafe { self.launch(dialect, handle, part) });
        }
        // SAFETY: the handle is live.
        unsafe { select_type(dialect, handle, elem) }?;
        let arguments = arguments::<D>(handle, call);
        // SAFETY: the arguments are of this call's matrices, and each goes to the function of its type.
        let status = unsafe {
            match elem {
                Elem::S => launch_standard(&self.s, kind, &arguments),
                Elem::D => launch_standard(&self.d, kind, &arguments),
                Elem::C => launch_standard(&self.c, kind, &arguments),
                Elem::Z => launch_standard(&self.z, kind, &arguments),
                // These types have only gemm.
                Elem::Bf16 => dialect.mixed_gemm(MixedInput::Bf16, &arguments),
                Elem::I8 => dialect.mixed_gemm(MixedInput::I8, &arguments),
            }
        };
        check_blas::<D>(status, call.routine)
    }

    /// Queues `gemm` on the stream of a handle that runs only such products.
    ///
    /// # Safety
    /// The handle is live. The buffers hold the product's matrices and its workspace until it is complete.
    pub unsafe fn launch_emulated<D: Dialect>(
        &self,
        dialect: &D,
        handle: BlasHandle,
        gemm: &EmulatedGemm,
    ) -> Result<(), Fault> {
        let (routine, arguments) = (gemm.call.routine, arguments::<D>(handle, &gemm.call));
        let kernels = if routine.elem.is_complex() { &self.z } else { &self.d };
        // SAFETY: the handle is live and prepared for this one product, which is a dgemm or a zgemm.
        unsafe {
            check_blas::<D>(dialect.prepare_emulation(handle, gemm)?, "setting up emulation")?;
            check_blas::<D>(launch_standard(kernels, KernelKind::Gemm, &arguments), routine)
        }
    }

    /// Queues `batch` on the handle's stream.
    ///
    /// # Safety
    /// The handle is live. The buffers hold every member's matrices until the batch is complete.
    pub unsafe fn launch_batch<D: Dialect>(
        &self,
        dialect: &D,
        handle: BlasHandle,
        batch: &BatchedGemm<View<RawBuffer>>,
    ) -> Result<(), Fault> {
        batch.check()?;
        let routine = batch.first.routine;
        let Ok(Batched { gemm }) = Batched::load(self.library, D::SYMBOLS.typed(routine.elem)) else {
            // SAFETY: the batch's buffers hold each member's matrices until it is complete.
            return batch.members().try_for_each(|member| unsafe { self.launch(dialect, handle, &member) });
        };
        // SAFETY: the handle is live.
        unsafe { select_type(dialect, handle, routine.elem) }?;
        batch.launches().try_for_each(|BatchedGemm { first, count, strides: Strides { a, b, c } }| {
            let ([sa, sb, sc], count) = ([a, b, c].map(|stride| stride as i64), count as c_int);
            let Arguments { flags, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc, .. } = arguments::<D>(handle, &first);
            let (ta, tb, alpha, beta) = (flags.transa, flags.transb, alpha.as_ptr(), beta.as_ptr());
            // SAFETY: the buffers hold every member at these strides, and the scalars are read before the call returns.
            let status =
                unsafe { gemm(handle, ta, tb, m, n, k, alpha, a, lda, sa, b, ldb, sb, beta, c, ldc, sc, count) };
            check_blas::<D>(status, routine)
        })
    }
}

/// Sets the precision for a type.
///
/// # Safety
/// The handle is live.
unsafe fn select_type<D: Dialect>(dialect: &D, handle: BlasHandle, elem: Elem) -> Result<(), Fault> {
    // SAFETY: the handle is live.
    check_blas::<D>(unsafe { dialect.select_type(handle, elem) }, "setting the precision")
}

fn arguments<D: Dialect>(handle: BlasHandle, call: &Call<View<RawBuffer>>) -> Arguments {
    let format = call.routine.elem.output();
    Arguments {
        handle,
        flags: D::flags(call),
        m: call.m as c_int,
        n: call.n as c_int,
        k: call.k as c_int,
        alpha: format.encode(call.alpha),
        a: call.a.start(),
        lda: call.a.ld as c_int,
        b: call.b.start(),
        ldb: call.b.ld as c_int,
        beta: format.encode(call.beta),
        c: call.c.start(),
        ldc: call.c.ld as c_int,
    }
}

/// # Safety
/// The arguments are in the type of `kernels`. The handle is live, and so are the matrices
/// until the kernel is complete.
unsafe fn launch_standard(kernels: &Kernels, kind: KernelKind, arguments: &Arguments) -> c_int {
    let Kernels { gemm, trmm, trsm } = *kernels;
    let Arguments { handle, flags, m, n, k, a, lda, b, ldb, c, ldc, .. } = *arguments;
    let Flags { side, uplo, transa, transb, diag } = flags;
    let (alpha, beta) = (arguments.alpha.as_ptr(), arguments.beta.as_ptr());
    // SAFETY: the buffers outlive the kernel, and the scalars are read before each call returns.
    unsafe {
        match kind {
            KernelKind::Gemm => gemm(handle, transa, transb, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc),
            // cuBLAS and ROCm 6 take a separate output, which may be the input. ROCm 5 has
            // the same name without those last two arguments, and so ignores them.
            KernelKind::Trmm => trmm(handle, side, uplo, transa, diag, m, n, alpha, a, lda, c, ldc, c, ldc),
            KernelKind::Trsm => trsm(handle, side, uplo, transa, diag, m, n, alpha, a, lda, c, ldc),
        }
    }
}
