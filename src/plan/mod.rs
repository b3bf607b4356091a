//! From a call and a memory budget to the exact steps that a device runs. Nothing here touches
//! a matrix or a device, so the cost model prices the very plan that the engine executes.
//!
//! C is its own backup. A tile accumulates on the device and reaches C only when it is finished,
//! and tiles are committed in order. After a fault, the rest of that order still applies to what
//! C holds, and the CPU runs it: see [`Plan::remainder`].

mod order;
mod schedule;
mod tiling;
mod ways;

pub use tiling::{BLOCK_BYTES, Tiling};
pub use ways::{Delivery, Fetch, Ways};

use crate::op::{Block, Call, Origin, Place, Tile};
use crate::routine::{Format, Operand, Scalar};

/// How many tiles the host may run ahead of its commits.
const PENDING_TILES: usize = 4;
/// A plan of more kernels than this would itself take much memory, so such a call is planned in parts.
const PART_KERNELS: usize = 1 << 15;
/// With more kernels than this, of blocks smaller than the next, the CPU is faster.
const MOST_SMALL_KERNELS: usize = 1 << 18;
const SMALL_BLOCK_ELEMENTS: usize = 256 * 256;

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
    /// Whether kernels can read A and B where the caller keeps them.
    pub in_place: bool,
}

impl Limits {
    /// A discrete GPU with so much memory to spare.
    pub const fn of_memory(memory_bytes: usize) -> Self {
        Self { memory_bytes, largest_buffer_bytes: usize::MAX, tile: None, overlaps: true, in_place: false }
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
    /// Queue the copy of a block to a slot.
    Upload(Block<Origin>, Slot),
    /// Queue a gemm, trmm or trsm.
    Kernel(Call<Source>),
    /// Queue the copy of the next finished tile to the host.
    Download(Block<Origin>, Slot),
    /// Wait for the oldest download, and put its tile into C, if that has not been done yet.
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
    /// The step that must be complete before the host begins this one: a commit's download.
    pub host_after: Option<usize>,
}

/// How one call runs on one device.
#[derive(Clone, Debug)]
pub struct Plan {
    /// How the matrices get there and back.
    pub ways: Ways,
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
    /// Plans one of the [`parts`] of a call that is not degenerate. `None` if the limits are too tight for it.
    pub fn new(call: &Call<()>, limits: &Limits, ways: Ways) -> Option<Self> {
        let tiling = Tiling::choose(call, limits)?;
        if tiling.kernel_count(call) > MOST_SMALL_KERNELS {
            return None;
        }
        let origins = [Operand::A, Operand::B, Operand::C].map(|operand| Origin { operand, row: 0, col: 0 });
        let beta = if ways.output == Delivery::Added { Scalar::ZERO } else { call.beta };
        Some(schedule::schedule(&Call { beta, ..call.placed(origins) }, tiling, ways))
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
}

/// If the plan of `call` would be too large: calls with smaller plans that, run in order, compute it.
pub fn halved<P: Place>(call: &Call<P>, limits: &Limits) -> Option<Vec<Call<P>>> {
    let tiling = Tiling::choose(&call.shape(), limits)?;
    let kernels = tiling.kernel_count(&call.shape());
    let has_large_blocks = tiling.m.max(tiling.n) * tiling.k >= SMALL_BLOCK_ELEMENTS;
    let is_worth_cutting = kernels > PART_KERNELS && (has_large_blocks || kernels <= MOST_SMALL_KERNELS);
    let halves = is_worth_cutting.then(|| call.split(&[1.0, 1.0]).concat())?;
    halves.iter().all(|half| tiling.kernel_count(&half.shape()) < kernels).then_some(halves)
}

/// Calls that, run in order, compute `call`, and whose plans are each of a bounded size.
pub fn parts<P: Place>(call: &Call<P>, limits: &Limits) -> Vec<Call<P>> {
    match halved(call, limits) {
        Some(halves) => halves.iter().flat_map(|half| parts(half, limits)).collect(),
        None => vec![*call],
    }
}
