//! What can be queued on a device.

use super::fault::Fault;
use super::handles::{Buffer, HostAddress};
use crate::op::Call;
use crate::plan::{Queue, View};
use crate::routine::{Elem, Kind, Routine};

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
    pub device: Buffer,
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
    pub device: Buffer,
    pub offset: usize,
    pub device_pitch: usize,
    pub column_bytes: usize,
    pub count: usize,
}

/// How many elements lie between the beginnings of a batch's members.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Strides {
    /// 0 if the members share A.
    pub a: usize,
    /// 0 if they share B.
    pub b: usize,
    /// At least `ldc * n`.
    pub c: usize,
}

/// Products that differ only in where their matrices begin.
#[derive(Clone, Copy, Debug)]
pub struct Batch {
    /// A gemm in a standard type, which is not degenerate.
    pub first: Call<View<Buffer>>,
    /// How many there are: at least 1.
    pub count: usize,
    /// Where the others are.
    pub strides: Strides,
}

impl Batch {
    /// Libraries spread the members over a grid's third dimension, which GPUs limit to this.
    const MOST_IN_A_LAUNCH: usize = 65_535;

    fn member(&self, index: usize) -> Call<View<Buffer>> {
        let Self { first, strides, .. } = *self;
        let moved = |view: View<Buffer>, stride| view.plus(index * stride * first.routine.elem.input().bytes());
        first.placed([moved(first.a, strides.a), moved(first.b, strides.b), moved(first.c, strides.c)])
    }

    /// For a library that cannot take this batch whole.
    pub(super) fn members(&self) -> impl Iterator<Item = Call<View<Buffer>>> {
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

/// What can be queued.
#[derive(Clone, Copy, Debug)]
pub enum Work<'a> {
    /// A copy by way of staging.
    Staged(Transfer),
    /// A copy within pages that [`Device::register`](super::Device::register) has accepted.
    Direct(Columns),
    /// A gemm, trmm or trsm that is not degenerate, with fewer than 2^31 elements in each buffer.
    Kernel(&'a Call<View<Buffer>>),
    /// Many products at once, with the same limit.
    Batch(&'a Batch),
}

impl Work<'_> {
    pub(super) fn queue(&self) -> Queue {
        match self {
            Self::Staged(Transfer { direction, .. }) | Self::Direct(Columns { direction, .. }) => direction.queue(),
            Self::Kernel(_) | Self::Batch(_) => Queue::Compute,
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
