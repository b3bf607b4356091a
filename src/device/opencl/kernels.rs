//! CLBlast's gemm, and our own kernel for triangles.

use super::{Context, Gemm, check, create};
use crate::device::table::Handle;
use crate::device::{Buffer, Fault};
use crate::host::COLUMN_MAJOR;
use crate::op::Call;
use crate::plan::{Queue, View};
use crate::routine::{Diag, Elem, Kind, Scalar, Side, Trans};
use libc::c_int;
use num_complex::Complex32;
use std::ptr::null;

/// Triangles up to this order go to our own kernel; larger ones are halved.
const TRIANGLE_ORDER: usize = 32;
/// A fixed size, since some runtimes compile a kernel again for each.
const WORK_GROUP: usize = 32;

impl Context {
    pub(super) unsafe fn launch(&mut self, call: &Call<View<Buffer>>) -> Result<(), Fault> {
        let single = |value: Scalar| Complex32::new(value.re as f32, value.im as f32);
        // SAFETY: the caller vouches for the buffers, and the halves lie within them.
        unsafe {
            match (call.routine.kind, call.routine.elem) {
                (_, Elem::Bf16 | Elem::I8) => Err(Fault::Unsupported(format!("CLBlast has no {}", call.routine))),
                (Kind::Gemm, Elem::S) => self.gemm(self.gemms.0, call, |value| value.re as f32),
                (Kind::Gemm, Elem::D) => self.gemm(self.gemms.1, call, |value| value.re),
                (Kind::Gemm, Elem::C) => self.gemm(self.gemms.2, call, single),
                (Kind::Gemm, Elem::Z) => self.gemm(self.gemms.3, call, |value| value),
                _ if call.k > TRIANGLE_ORDER => {
                    call.halves(TRIANGLE_ORDER).iter().try_for_each(|half| self.launch(half))
                }
                _ => self.triangle(call),
            }
        }
    }

    unsafe fn gemm<T>(
        &mut self,
        clblast: Gemm<T>,
        call: &Call<View<Buffer>>,
        narrow: impl Fn(Scalar) -> T,
    ) -> Result<(), Fault> {
        let Call { m, n, k, a, b, c, .. } = *call;
        let (transa, transb, mut queue, mut bytes) =
            (call.transa.cblas(), call.transb.cblas(), self.queues[Queue::Compute as usize], 0);
        // SAFETY: the queue is live, and the output is a local.
        #[rustfmt::skip]
        let status = unsafe { (clblast.workspace_bytes)(COLUMN_MAJOR, transa, transb, m, n, k, a.offset, a.ld, b.offset, b.ld, c.offset, c.ld, &mut queue, &mut bytes) };
        check(status, "sizing CLBlast's workspace")?;
        if bytes > self.workspace.1 {
            self.resize_workspace(bytes)?;
        }
        let (alpha, beta, workspace) = (narrow(call.alpha), narrow(call.beta), self.workspace.0);
        // SAFETY: the caller vouches for the buffers, and the workspace is as large as CLBlast asked.
        #[rustfmt::skip]
        return self.enqueue("CLBlast's gemm", |_, event| unsafe {
            (clblast.gemm)(COLUMN_MAJOR, transa, transb, m, n, k, alpha, a.buffer, a.offset, a.ld, b.buffer, b.offset, b.ld, beta, c.buffer, c.offset, c.ld, &mut queue, event, workspace)
        });
    }

    fn triangle_kernel(&mut self, elem: Elem) -> Result<Handle, Fault> {
        if let Some(kernel) = self.triangle_kernels[elem as usize] {
            return Ok(kernel);
        }
        let (api, source) = (&self.api, include_str!("triangle.cl"));
        let real = if elem.is_double() { "double" } else { "float" };
        let options = format!("-w -DREAL={real} -DCOMPLEX={} -DORDER={TRIANGLE_ORDER}\0", u8::from(elem.is_complex()));
        // SAFETY: one source with its length, C strings, and objects of this context.
        let kernel = unsafe {
            let program = create("reading a kernel", |status| {
                (api.create_program)(self.context, 1, &source.as_ptr(), &source.len(), status)
            })?;
            check((api.build_program)(program, 1, &self.device, options.as_ptr().cast(), 0, 0), "compiling a kernel")?;
            create("creating a kernel", |status| (api.create_kernel)(program, c"triangle".as_ptr(), status))?
        };
        Ok(*self.triangle_kernels[elem as usize].insert(kernel))
    }

    unsafe fn triangle(&mut self, call: &Call<View<Buffer>>) -> Result<(), Fault> {
        let (kernel, format) = (self.triangle_kernel(call.routine.elem)?, call.routine.elem.output());
        // X op(A) is the transpose of op(A)' X'.
        let left = call.side == Side::Left;
        let count = if left { call.n } else { call.m };
        let layout = |view: View<Buffer>, as_stored, cols| {
            if as_stored { [view.offset, 1, view.ld, cols] } else { [view.offset, view.ld, 1, cols] }
                .map(|number| number as c_int)
        };
        let (a_at, x_at) = (layout(call.a, (call.transa == Trans::N) == left, call.k), layout(call.c, left, count));
        let how = [
            call.routine.kind == Kind::Trsm,
            call.depends_on_later(),
            call.diag == Diag::Unit,
            call.transa == Trans::C,
        ]
        .map(c_int::from);
        let (alpha, scaled) = (format.encode(call.alpha), c_int::from(call.alpha != Scalar::ONE));
        fn value<T>(value: &T) -> (usize, *const u8) {
            (size_of::<T>(), std::ptr::from_ref(value).cast())
        }
        let arguments = [
            value(&call.a.buffer),
            value(&a_at),
            value(&call.c.buffer),
            value(&x_at),
            value(&how),
            (format.bytes(), alpha.as_ptr()),
            value(&scaled),
        ];
        for (index, (bytes, address)) in (0..).zip(arguments) {
            // SAFETY: each value has the size given, and is copied.
            check(unsafe { (self.api.set_argument)(kernel, index, bytes, address) }, "setting a kernel's argument")?;
        }
        let (queue, items) = (self.queues[Queue::Compute as usize], count.next_multiple_of(WORK_GROUP));
        // SAFETY: the caller vouches for the buffers; work-items past the last vector do nothing.
        self.enqueue("a triangular kernel", |api, event| unsafe {
            (api.launch)(queue, kernel, 1, null(), &items, &WORK_GROUP, 0, null(), event)
        })
    }
}
