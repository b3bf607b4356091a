//! CLBlast's gemm.

use super::api::{Gemm, check};
use super::context::Context;
use super::region::Region;
use crate::device::table::Symbols;
use crate::device::{Fault, RawBuffer};
use crate::host::COLUMN_MAJOR;
use crate::op::{BatchedGemm, Call, Strides};
use crate::plan::View;
use crate::routine::{Elem, Operand, Scalar};
use crate::sys::dl::Library;
use num_complex::{Complex32, Complex64};

/// CLBlast's functions in each standard type.
#[derive(Clone, Copy)]
pub(super) struct Gemms {
    s: Gemm<f32>,
    d: Gemm<f64>,
    c: Gemm<Complex32>,
    z: Gemm<Complex64>,
}

impl Gemms {
    pub fn load(clblast: Library) -> Result<Self, String> {
        Ok(Self {
            s: Gemm::load(clblast, Symbols::PLAIN.typed(Elem::S))?,
            d: Gemm::load(clblast, Symbols::PLAIN.typed(Elem::D))?,
            c: Gemm::load(clblast, Symbols::PLAIN.typed(Elem::C))?,
            z: Gemm::load(clblast, Symbols::PLAIN.typed(Elem::Z))?,
        })
    }
}

/// Where a matrix has no padding and fits its tiles, CLBlast's kernel for larger members reads it in place, and
/// then ignores its offset and its stride.
fn may_be_misread(batch: &BatchedGemm<View<RawBuffer>>) -> bool {
    let Strides { a, b, c } = batch.strides;
    Operand::ALL.into_iter().zip([a, b, c]).any(|(operand, stride)| {
        let block = batch.first.block(operand);
        block.place.ld == block.rows && (block.place.whole_buffer().is_none() || stride != block.rows * block.cols)
    })
}

struct Workspace {
    buffer: RawBuffer,
    bytes: usize,
}

/// CLBlast in one context, with the workspace that it keeps between calls.
pub(super) struct ClBlast {
    gemms: Gemms,
    workspace: Option<Workspace>,
}

impl ClBlast {
    pub fn new(gemms: Gemms) -> Self {
        Self { gemms, workspace: None }
    }

    /// Queues a gemm.
    ///
    /// # Safety
    /// The buffers are of this context, and hold the call's matrices until it is complete.
    pub unsafe fn gemm(&mut self, context: &mut Context, call: &Call<View<RawBuffer>>) -> Result<(), Fault> {
        let alone = BatchedGemm { first: *call, count: 1, strides: Strides { a: 0, b: 0, c: 0 } };
        // SAFETY: the one member is the call, whose buffers outlive it.
        unsafe { self.products(context, &alone) }
    }

    /// Queues a batch.
    ///
    /// # Safety
    /// As for [`gemm`](Self::gemm), for every member.
    pub unsafe fn batch(&mut self, context: &mut Context, batch: &BatchedGemm<View<RawBuffer>>) -> Result<(), Fault> {
        batch.check()?;
        // SAFETY: each part's members are members of the batch.
        batch.launches().try_for_each(|part| unsafe { self.products(context, &part) })
    }

    /// # Safety
    /// As for [`batch`](Self::batch).
    unsafe fn products(&mut self, context: &mut Context, batch: &BatchedGemm<View<RawBuffer>>) -> Result<(), Fault> {
        let single = |value: Scalar| Complex32::new(value.re as f32, value.im as f32);
        let routine = batch.first.routine;
        // SAFETY: the buffers hold every member, and each call goes to the function of its type.
        unsafe {
            match routine.elem {
                Elem::S => self.typed_products(context, self.gemms.s, batch, |value| value.re as f32),
                Elem::D => self.typed_products(context, self.gemms.d, batch, |value| value.re),
                Elem::C => self.typed_products(context, self.gemms.c, batch, single),
                Elem::Z => self.typed_products(context, self.gemms.z, batch, |value| value),
                Elem::Bf16 | Elem::I8 => Err(Fault::Unsupported(format!("CLBlast has no {routine}"))),
            }
        }
    }

    /// # Safety
    /// As for [`batch`](Self::batch), and the batch's type is `T`.
    unsafe fn typed_products<T>(
        &mut self,
        context: &mut Context,
        clblast: Gemm<T>,
        batch: &BatchedGemm<View<RawBuffer>>,
        narrow: fn(Scalar) -> T,
    ) -> Result<(), Fault> {
        if batch.count == 1 || may_be_misread(batch) {
            // SAFETY: each call is a member of the batch, and so has type `T`.
            return batch.members().try_for_each(|call| unsafe { self.typed_gemm(context, clblast, &call, narrow) });
        }
        let BatchedGemm { first: Call { transa, transb, m, n, k, alpha, beta, .. }, count, strides } = *batch;
        let [a, b, c] = Region::all_of(&batch.first);
        let mut queue = context.queues.compute;
        // SAFETY: the queue is live, and the buffers hold every member at these strides.
        context.enqueue("CLBlast's batch", |_, event| unsafe {
            (clblast.batch)(
                COLUMN_MAJOR,
                transa.cblas(),
                transb.cblas(),
                m,
                n,
                k,
                narrow(alpha),
                a.buffer,
                a.offset,
                a.ld,
                strides.a,
                b.buffer,
                b.offset,
                b.ld,
                strides.b,
                narrow(beta),
                c.buffer,
                c.offset,
                c.ld,
                strides.c,
                count,
                &mut queue,
                event,
            )
        })
    }

    /// # Safety
    /// As for [`gemm`](Self::gemm), and the call's type is `T`.
    unsafe fn typed_gemm<T>(
        &mut self,
        context: &mut Context,
        clblast: Gemm<T>,
        call: &Call<View<RawBuffer>>,
        narrow: fn(Scalar) -> T,
    ) -> Result<(), Fault> {
        let (Call { m, n, k, .. }, [a, b, c]) = (*call, Region::all_of(call));
        let (transa, transb) = (call.transa.cblas(), call.transb.cblas());
        let mut queue = context.queues.compute;
        let mut bytes = 0;
        // SAFETY: the queue is live, and the output is a local.
        let status = unsafe {
            (clblast.workspace_bytes)(
                COLUMN_MAJOR,
                transa,
                transb,
                m,
                n,
                k,
                a.offset,
                a.ld,
                b.offset,
                b.ld,
                c.offset,
                c.ld,
                &mut queue,
                &mut bytes,
            )
        };
        check(status, "sizing CLBlast's workspace")?;
        let workspace = self.workspace(context, bytes)?;
        let (alpha, beta) = (narrow(call.alpha), narrow(call.beta));
        // SAFETY: the buffers hold the call's matrices, and the workspace is as large as CLBlast asked.
        context.enqueue("CLBlast's gemm", |_, event| unsafe {
            (clblast.gemm)(
                COLUMN_MAJOR,
                transa,
                transb,
                m,
                n,
                k,
                alpha,
                a.buffer,
                a.offset,
                a.ld,
                b.buffer,
                b.offset,
                b.ld,
                beta,
                c.buffer,
                c.offset,
                c.ld,
                &mut queue,
                event,
                workspace,
            )
        })
    }

    /// A workspace of at least this size. It is null while none has been needed.
    fn workspace(&mut self, context: &Context, bytes: usize) -> Result<RawBuffer, Fault> {
        let held_bytes = self.workspace.as_ref().map_or(0, |workspace| workspace.bytes);
        if bytes > held_bytes {
            self.release_workspace(context);
            self.workspace = Some(Workspace { buffer: context.allocate(bytes, 0)?, bytes });
        }
        Ok(self.workspace.as_ref().map_or(RawBuffer::NULL, |workspace| workspace.buffer))
    }

    /// OpenCL keeps the memory until the kernels that use it are done.
    pub fn release_workspace(&mut self, context: &Context) {
        if let Some(workspace) = self.workspace.take() {
            // SAFETY: this gives up our one reference.
            unsafe { (context.api.release_buffer)(workspace.buffer) };
        }
    }
}
