//! What can be queued on a device.

use super::fault::Fault;
use super::handles::{HostAddress, RawBuffer};
use crate::op::{BatchedGemm, Call, SolverCall};
use crate::plan::{ELEMENT_LIMIT, Queue, View, emulation};
use crate::routine::{Elem, Kind, Routine, Width};

/// Which way a copy goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// To the device.
    Up,
    /// To the host.
    Down,
}

impl Direction {
    fn queue(self) -> Queue {
        match self {
            Self::Up => Queue::Upload,
            Self::Down => Queue::Download,
        }
    }
}

/// A copy between staging and a device buffer.
#[derive(Clone, Copy, Debug)]
pub struct Transfer {
    /// Which way.
    pub direction: Direction,
    /// An address within a piece of staging.
    pub staging: HostAddress,
    /// The device's buffer.
    pub device: RawBuffer,
    /// Where in that buffer, in bytes.
    pub offset: usize,
    /// How much.
    pub bytes: usize,
}

/// A copy between registered host memory and a device buffer. Pitches are in bytes, and below 2^31.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "as in `Transfer`, for each of `count` columns")]
pub struct Columns {
    pub direction: Direction,
    pub host: HostAddress,
    pub host_pitch: usize,
    pub device: RawBuffer,
    pub offset: usize,
    pub device_pitch: usize,
    pub column_bytes: usize,
    pub count: usize,
}

impl BatchedGemm<View<RawBuffer>> {
    /// Libraries spread the members over a grid's third dimension, which GPUs limit to this.
    const MOST_IN_A_LAUNCH: usize = 65_535;

    fn member(&self, index: usize) -> Call<View<RawBuffer>> {
        let Self { first, strides, .. } = *self;
        let moved = |view: View<RawBuffer>, stride| view.plus(index * stride * first.routine.elem.input().bytes());
        first.placed([moved(first.a, strides.a), moved(first.b, strides.b), moved(first.c, strides.c)])
    }

    /// For a library that cannot take this batch whole.
    pub(super) fn members(&self) -> impl Iterator<Item = Call<View<RawBuffer>>> {
        (0..self.count).map(|index| self.member(index))
    }

    /// The same work in batches that one launch can take.
    pub(super) fn launches(&self) -> impl Iterator<Item = Self> {
        (0..self.count).step_by(Self::MOST_IN_A_LAUNCH).map(|index| Self {
            first: self.member(index),
            count: Self::MOST_IN_A_LAUNCH.min(self.count - index),
            ..*self
        })
    }

    /// Refuses any other routine, so that it never runs as a gemm in a standard type.
    pub(super) fn check(&self) -> Result<(), Fault> {
        let routine = self.first.routine;
        if routine.kind == Kind::Gemm && Elem::STANDARD.contains(&routine.elem) {
            Ok(())
        } else {
            Err(Fault::Unsupported(format!("{routine} has no batches")))
        }
    }
}

/// A dgemm or zgemm that is built from products of integers.
#[derive(Clone, Copy, Debug)]
pub struct EmulatedGemm {
    /// The product.
    pub call: Call<View<RawBuffer>>,
    /// Where the integers go.
    pub workspace: RawBuffer,
    /// Its length.
    pub workspace_bytes: usize,
}

/// What can be queued.
#[derive(Clone, Copy, Debug)]
pub enum Work {
    /// A copy by way of staging.
    Staged(Transfer),
    /// A copy within pages that [`Device::register`](super::Device::register) has accepted.
    Direct(Columns),
    /// A gemm, trmm or trsm.
    Kernel(Call<View<RawBuffer>>),
    /// A gemm on a device that has [`emulation`](super::Device::emulation).
    Emulated(EmulatedGemm),
    /// Many products at once.
    Batched(BatchedGemm<View<RawBuffer>>),
}

impl Work {
    pub(super) fn queue(&self) -> Queue {
        match self {
            Self::Staged(Transfer { direction, .. }) | Self::Direct(Columns { direction, .. }) => direction.queue(),
            Self::Kernel(_) | Self::Emulated(_) | Self::Batched(_) => Queue::Compute,
        }
    }

    /// What every back end asserts of what it is given: a kernel is not degenerate, and each of its matrices lies
    /// within its view and can be indexed with 32 bits.
    pub(super) fn assert_preconditions(&self) {
        let kernel = match self {
            Self::Staged(_) | Self::Direct(_) => return,
            Self::Kernel(kernel) => *kernel,
            Self::Emulated(EmulatedGemm { call, workspace_bytes, .. }) => {
                assert!(emulation::has(call.routine) && *workspace_bytes >= emulation::workspace_bytes(&call.shape()));
                *call
            }
            Self::Batched(batch) => batch.member(batch.count - 1),
        };
        assert!(kernel.m.min(kernel.n).min(kernel.k) > 0, "{kernel} is empty");
        for block in kernel.operands().iter().map(|&operand| kernel.block(operand)) {
            block.place.assert_holds(block.rows, block.cols, block.format.bytes());
            assert!((block.cols - 1) * block.place.ld + block.rows < ELEMENT_LIMIT, "{kernel} is beyond 32 bits");
        }
    }
}

impl SolverCall<View<RawBuffer>> {
    /// What every solver asserts of what it is to run: each array lies within its view.
    pub(super) fn assert_preconditions(&self, pivot_width: Width) {
        for array in self.arrays(pivot_width) {
            array.place.assert_holds(array.rows, array.cols, array.element_bytes);
        }
    }
}

/// The kernels that every back end has. Plans reduce the rest of level 3 to these.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "BLAS defines them")]
pub enum KernelKind {
    Gemm,
    Trmm,
    Trsm,
}

impl KernelKind {
    /// The kernel that is `routine`. Any other routine is refused, so that it never runs as one of these.
    pub fn of(routine: Routine) -> Result<Self, Fault> {
        match routine.kind {
            Kind::Gemm => Ok(Self::Gemm),
            Kind::Trmm => Ok(Self::Trmm),
            Kind::Trsm => Ok(Self::Trsm),
            Kind::Symm | Kind::Hemm | Kind::Syrk | Kind::Herk | Kind::Syr2k | Kind::Her2k | Kind::Gemmtr => {
                Err(Fault::Unsupported(format!("{routine} is not a kernel")))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn product_in(bytes: usize) -> Work {
        Work::Kernel(Call::shaped("dgemm".parse().unwrap(), 3, 3, 3).placed([View::new(RawBuffer::NULL, bytes, 4); 3]))
    }

    #[test]
    #[should_panic(expected = "reach byte 88 of 87")]
    fn a_kernel_that_would_leave_its_buffer_by_one_byte_is_refused() {
        product_in(88).assert_preconditions();
        product_in(87).assert_preconditions();
    }
}
