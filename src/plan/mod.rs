//! From a call and a memory budget to the exact steps that a device runs. Nothing here touches
//! a matrix or a device, so the cost model prices the very plan that the engine executes.
//!
//! C is its own backup. A tile accumulates on the device and reaches C only when it is finished,
//! and tiles are committed in order. After a fault, the rest of that order still applies to what
//! C holds, and the CPU runs it: see [`Plan::remainder`].

mod order;
mod schedule;
mod tiling;

pub use tiling::Tiling;

use crate::call::{Block, Call, Format, Operand, Place, Tile};

/// Pieces of staging on the way up: one being packed, one on the link, one ready between them.
pub const INPUT_SLOTS: usize = 3;
/// Pieces of staging on the way down, and so how many tiles the host may run ahead of its commits.
pub const OUTPUT_SLOTS: usize = 4;
/// More kernels than this means tiles so small that the CPU is faster, and a plan that is itself large.
const MOST_KERNELS: usize = 1 << 18;

/// What a plan must fit in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// All buffers together.
    pub memory_bytes: usize,
    /// One buffer.
    pub largest_buffer_bytes: usize,
    /// The longest edge of a block, if the user has set one.
    pub tile: Option<usize>,
    /// Whether copies and kernels run on different hardware, so that smaller tiles can pay.
    pub overlaps: bool,
    /// Whether kernels read A and B where the caller keeps them. Half-stored blocks are copied regardless.
    pub in_place: bool,
}

impl Limits {
    /// A discrete GPU with so much memory to spare.
    pub const fn of_memory(memory_bytes: usize) -> Self {
        Self { memory_bytes, largest_buffer_bytes: usize::MAX, tile: None, overlaps: true, in_place: false }
    }
}

/// An element of one of the call's matrices.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "the names are the documentation")]
pub struct Origin {
    pub operand: Operand,
    pub row: usize,
    pub col: usize,
}

impl Place for Origin {
    fn at(self, row: usize, col: usize, _: Format) -> Self {
        Self { operand: self.operand, row: self.row + row, col: self.col + col }
    }
}

impl Block<Origin> {
    /// This block in the matrices of `call`.
    pub fn of<P: Place>(&self, call: &Call<P>) -> Block<P> {
        let Origin { operand, row, col } = self.place;
        self.placed(call.block(operand).place.at(row, col, self.format))
    }
}

/// A matrix within a device buffer of type `B`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct View<B> {
    /// The buffer.
    pub buffer: B,
    /// Where the matrix begins, in elements.
    pub offset: usize,
    /// The leading dimension, in elements.
    pub ld: usize,
}

impl<B: Copy> Place for View<B> {
    fn at(self, row: usize, col: usize, _: Format) -> Self {
        Self { offset: self.offset + row + col * self.ld, ..self }
    }
}

/// A device buffer, as an index into [`Plan::slot_bytes`].
pub type Slot = usize;

/// Where a kernel finds an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// In a device buffer.
    Copy(View<Slot>),
    /// In the caller's own matrix.
    InPlace(Origin),
}

impl Place for Source {
    fn at(self, row: usize, col: usize, format: Format) -> Self {
        match self {
            Self::Copy(view) => Self::Copy(view.at(row, col, format)),
            Self::InPlace(origin) => Self::InPlace(origin.at(row, col, format)),
        }
    }
}

/// The three in-order queues of a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names are the documentation")]
pub enum Queue {
    Upload,
    Compute,
    Download,
}

/// One thing that the host does.
#[derive(Clone, Debug)]
pub enum Action {
    /// Pack a block into the next piece of staging, and queue its copy to a slot.
    Upload(Block<Origin>, Slot),
    /// Queue a gemm, trmm or trsm.
    Kernel(Call<Source>),
    /// Queue the copy of the next finished tile to the next piece of staging.
    Download(Block<Origin>, Slot),
    /// Wait for the oldest download, and copy its tile into C.
    Commit(Block<Origin>),
}

impl Action {
    /// The queue that this goes to.
    pub fn queue(&self) -> Option<Queue> {
        match self {
            Self::Upload(..) => Some(Queue::Upload),
            Self::Kernel(_) => Some(Queue::Compute),
            Self::Download(..) => Some(Queue::Download),
            Self::Commit(_) => None,
        }
    }
}

/// An action and what it waits for.
#[derive(Clone, Debug)]
pub struct Step {
    /// What to do.
    pub action: Action,
    /// For each queue, the step on it that must be complete before the device begins this one.
    pub after: [Option<usize>; 3],
    /// The step that must be complete before the host begins this one: the last use of its staging.
    pub host_after: Option<usize>,
}

/// How one call runs on one device.
#[derive(Clone, Debug)]
pub struct Plan {
    /// How the call is cut.
    pub tiling: Tiling,
    /// The tiles, in the order that they are committed.
    pub tiles: Vec<Tile>,
    /// What the host does, in order.
    pub steps: Vec<Step>,
    /// The size of each device buffer.
    pub slot_bytes: Vec<usize>,
}

impl Plan {
    /// Plans a call that is not degenerate. `None` if the limits are too tight for it.
    pub fn new(call: &Call<()>, limits: &Limits) -> Option<Self> {
        let tiling = Tiling::choose(call, limits).filter(|tiling| tiling.kernel_count(call) <= MOST_KERNELS)?;
        let origins = [Operand::A, Operand::B, Operand::C].map(|operand| Origin { operand, row: 0, col: 0 });
        Some(schedule::schedule(&call.placed(origins), tiling, limits.in_place))
    }

    /// The calls that finish `call` once its first `committed` tiles are in C.
    pub fn remainder<'a, P: Place>(
        &'a self,
        call: &'a Call<P>,
        committed: usize,
    ) -> impl Iterator<Item = Call<P>> + 'a {
        self.tiles[committed..].iter().flat_map(|tile| call.terms(tile, self.tiling.k))
    }

    /// The size of each copy on the upload or download queue.
    pub fn copies(&self, queue: Queue) -> impl Iterator<Item = usize> + Clone {
        self.steps.iter().filter_map(move |step| match &step.action {
            Action::Upload(block, _) | Action::Download(block, _) if step.action.queue() == Some(queue) => {
                Some(block.packed_bytes())
            }
            _ => None,
        })
    }

    /// The size of each piece of staging that those copies pass through in turn.
    pub fn staging_bytes(&self, queue: Queue) -> Vec<usize> {
        let pieces = if queue == Queue::Upload { INPUT_SLOTS } else { OUTPUT_SLOTS };
        (0..pieces).filter_map(|piece| self.copies(queue).skip(piece).step_by(pieces).max()).collect()
    }
}
