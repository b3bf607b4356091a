//! The steps that every plan is made of.

use super::view::View;
use crate::op::{Block, Call, Origin, Place};
use crate::routine::Format;
use std::ops::{Index, IndexMut};

/// A device buffer, as an index into [`Plan::slot_bytes`](super::Plan::slot_bytes).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot(pub usize);

/// Where a kernel finds an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// In a device buffer.
    Copy(View<Slot>),
    /// In the caller's own matrix, or in the copy of it that the device has kept.
    InPlace(Origin),
}

impl Source {
    /// A slot that holds a packed copy of `block`.
    pub(super) fn packed(block: &Block<Origin>, slot: Slot) -> Self {
        Self::Copy(View::new(slot, block.packed_ld()))
    }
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

impl Queue {
    /// In the order that data pass through them.
    pub const ALL: [Self; 3] = [Self::Upload, Self::Compute, Self::Download];
}

/// A value for each [`Queue`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names are the documentation")]
pub struct PerQueue<T> {
    pub upload: T,
    pub compute: T,
    pub download: T,
}

impl<T> PerQueue<T> {
    /// In the order of [`Queue::ALL`].
    pub fn into_array(self) -> [T; 3] {
        [self.upload, self.compute, self.download]
    }
}

impl<T> Index<Queue> for PerQueue<T> {
    type Output = T;

    fn index(&self, queue: Queue) -> &T {
        match queue {
            Queue::Upload => &self.upload,
            Queue::Compute => &self.compute,
            Queue::Download => &self.download,
        }
    }
}

impl<T> IndexMut<Queue> for PerQueue<T> {
    fn index_mut(&mut self, queue: Queue) -> &mut T {
        match queue {
            Queue::Upload => &mut self.upload,
            Queue::Compute => &mut self.compute,
            Queue::Download => &mut self.download,
        }
    }
}

/// One thing that the host does.
#[derive(Clone, Debug, PartialEq)]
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

/// An action and what it waits for. Steps are named by their position in the plan.
#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    /// What to do.
    pub action: Action,
    /// For each queue, the step on it that must be complete before the device begins this one.
    pub after: PerQueue<Option<usize>>,
    /// The step that must be complete before the host begins this one: a commit's download.
    pub host_after: Option<usize>,
}

impl Step {
    pub(super) fn queued(action: Action, after: PerQueue<Option<usize>>) -> Self {
        Self { action, after, host_after: None }
    }

    pub(super) fn commit(tile: Block<Origin>, download: usize) -> Self {
        Self { action: Action::Commit(tile), after: PerQueue::default(), host_after: Some(download) }
    }

    /// The steps that must be complete before the device begins this one.
    pub fn prerequisites(&self) -> impl Iterator<Item = usize> + use<> {
        self.after.into_array().into_iter().flatten()
    }
}

/// Steps, and the size of each buffer that they name.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Program {
    pub steps: Vec<Step>,
    pub slot_bytes: Vec<usize>,
}

impl Program {
    /// Adds a step, and gives its position.
    pub fn push(&mut self, step: Step) -> usize {
        self.steps.push(step);
        self.steps.len() - 1
    }

    /// Adds a buffer.
    pub fn add_slot(&mut self, bytes: usize) -> Slot {
        self.slot_bytes.push(bytes);
        Slot(self.slot_bytes.len() - 1)
    }
}
