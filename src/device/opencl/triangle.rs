//! Our own kernel for trmm and trsm on small triangles: `triangle.cl`.

use super::api::{ClKernel, check, create};
use super::context::Context;
use super::region::Region;
use crate::device::{Fault, RawBuffer};
use crate::op::Call;
use crate::plan::View;
use crate::routine::{Diag, Elem, Kind, Scalar, Side, Trans};
use libc::c_int;
use std::collections::HashMap;
use std::ptr::{null, null_mut};

/// The largest triangle that the kernel takes.
pub const LARGEST_ORDER: usize = 32;
/// A fixed size, since some runtimes compile a kernel again for each.
const WORK_GROUP: usize = 32;

/// Where a matrix lies in its buffer, in elements. The kernel takes it as an `int4`.
#[repr(C)]
struct Layout {
    offset: c_int,
    row_stride: c_int,
    col_stride: c_int,
    cols: c_int,
}

impl Layout {
    fn new(region: Region, cols: usize) -> Self {
        Self { offset: region.offset as c_int, row_stride: 1, col_stride: region.ld as c_int, cols: cols as c_int }
    }

    /// Of the transpose, which has `cols` columns.
    fn transposed(region: Region, cols: usize) -> Self {
        Self { row_stride: region.ld as c_int, col_stride: 1, ..Self::new(region, cols) }
    }
}

/// What to do with the triangle, each 0 or 1. The kernel takes it as an `int4`.
#[repr(C)]
struct Switches {
    solves: c_int,
    is_upper: c_int,
    has_unit_diagonal: c_int,
    conjugates: c_int,
}

/// One argument, as `clSetKernelArg` takes it.
struct Argument {
    bytes: usize,
    address: *const u8,
}

impl Argument {
    fn of<T>(value: &T) -> Self {
        Self { bytes: size_of::<T>(), address: std::ptr::from_ref(value).cast() }
    }
}

/// The kernel in one context, compiled for each type at its first use.
#[derive(Default)]
pub(super) struct Triangles {
    compiled: HashMap<Elem, ClKernel>,
}

impl Triangles {
    fn kernel(&mut self, context: &Context, elem: Elem) -> Result<ClKernel, Fault> {
        if let Some(&kernel) = self.compiled.get(&elem) {
            return Ok(kernel);
        }
        let (api, source) = (&context.api, include_str!("triangle.cl"));
        let real = match elem {
            Elem::S | Elem::C => "float",
            Elem::D | Elem::Z => "double",
            Elem::Bf16 | Elem::I8 => return Err(Fault::Unsupported(format!("there are no triangles of {elem:?}"))),
        };
        let options = format!("-w -DREAL={real} -DCOMPLEX={} -DORDER={LARGEST_ORDER}\0", u8::from(elem.is_complex()));
        // SAFETY: one source with its length, C strings, and objects of this context.
        let kernel = unsafe {
            let program = create("reading a kernel", |status| {
                (api.create_program)(context.handle, 1, &source.as_ptr(), &source.len(), status)
            })?;
            check(
                (api.build_program)(program, 1, &context.device, options.as_ptr().cast(), null(), null_mut()),
                "compiling a kernel",
            )?;
            create("creating a kernel", |status| (api.create_kernel)(program, c"triangle".as_ptr(), status))?
        };
        self.compiled.insert(elem, kernel);
        Ok(kernel)
    }

    /// Queues a trmm or trsm.
    ///
    /// # Safety
    /// The triangle's order is at most [`LARGEST_ORDER`]. The buffers are of this context, and hold
    /// the call's matrices until it is complete.
    pub unsafe fn launch(&mut self, context: &mut Context, call: &Call<View<RawBuffer>>) -> Result<(), Fault> {
        let kernel = self.kernel(context, call.routine.elem)?;
        // The kernel has the triangle on its left: X op(A) is the transpose of op(A)' X'.
        let [a, _, x] = Region::all_of(call);
        let (vectors, x_layout) = match call.side {
            Side::Left => (call.n, Layout::new(x, call.n)),
            Side::Right => (call.m, Layout::transposed(x, call.m)),
        };
        let a_layout = match (call.side, call.transa) {
            (Side::Left, Trans::N) | (Side::Right, Trans::T | Trans::C) => Layout::new(a, call.k),
            (Side::Left, Trans::T | Trans::C) | (Side::Right, Trans::N) => Layout::transposed(a, call.k),
        };
        let switches = Switches {
            solves: (call.routine.kind == Kind::Trsm).into(),
            is_upper: call.depends_on_later().into(),
            has_unit_diagonal: (call.diag == Diag::Unit).into(),
            conjugates: (call.transa == Trans::C).into(),
        };
        let format = call.routine.elem.output();
        let (alpha, is_scaled) = (format.encode(call.alpha), c_int::from(call.alpha != Scalar::ONE));
        let arguments = [
            Argument::of(&a.buffer),
            Argument::of(&a_layout),
            Argument::of(&x.buffer),
            Argument::of(&x_layout),
            Argument::of(&switches),
            Argument { bytes: format.bytes(), address: alpha.as_ptr() },
            Argument::of(&is_scaled),
        ];
        for (index, Argument { bytes, address }) in (0..).zip(arguments) {
            // SAFETY: each value has the size given, and is copied.
            check(unsafe { (context.api.set_argument)(kernel, index, bytes, address) }, "setting a kernel's argument")?;
        }
        let (queue, items) = (context.queues.compute, vectors.next_multiple_of(WORK_GROUP));
        // SAFETY: the kernel's buffers hold the triangle and the vectors; work-items past the last do nothing.
        context.enqueue("a triangular kernel", |api, event| unsafe {
            (api.launch)(queue, kernel, 1, null(), &items, &WORK_GROUP, 0, null(), event)
        })
    }
}
