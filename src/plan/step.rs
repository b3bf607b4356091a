//! The steps that every plan is made of.

use super::view::View;
use crate::op::{BatchedGemm, Block, Call, Factoring, Origin, Place, SolverCall};
use crate::routine::{Format, Operand, Role, Scalar};
use std::ops::{Index, IndexMut};

/// A device buffer, as an index into [`Plan::slot_bytes`](super::Plan::slot_bytes).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot(pub usize);

/// One of a plan's downloads, counted in their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DownloadId(pub usize);

/// Where a kernel finds an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Location {
    /// In a device buffer of the plan's.
    Slot(View<Slot>),
    /// In the caller's own matrix, or in the copy of it that the device has kept.
    InPlace(Origin),
}

impl Place for Location {
    fn at(self, row: usize, col: usize, format: Format) -> Self {
        match self {
            Self::Slot(view) => Self::Slot(view.at(row, col, format)),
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

/// What an upload carries.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source {
    /// A part of one of the operation's matrices, with all that its stored elements stand for.
    Matrix(Block<Origin>),
    /// The adjoint of a part that is stored in full.
    Adjoint(Block<Origin>),
    /// A matrix of the program's whole call, of which the operation may be only a part.
    Enclosing(Block<Origin>),
    /// The input that the members of this group of a batch share.
    Shared(usize, Operand),
    /// The other inputs of the members in the [`Load`](super::Load) that is this unit.
    Load(usize),
    /// One of the caller's lists.
    List(Role),
    /// A column of this value.
    Constant(Scalar),
    /// A column of numbers between -1 and 1 that look random, and are the same each time.
    Random,
    /// The reciprocals of these singular values, with zeros for those beyond the [`rank`](super::rank).
    Reciprocals(DownloadId),
    /// A matrix that has come back, and is waiting for its commit.
    Downloaded(DownloadId),
}

/// A copy to the device.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Upload {
    /// It fills the first rows of the image.
    pub source: Source,
    /// The packed matrix that arrives.
    pub image: Block<()>,
    /// Where to.
    pub slot: Slot,
    /// Where in that slot.
    pub offset_bytes: usize,
}

/// A copy from the device.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Download {
    /// The packed matrix that arrives.
    pub image: Block<()>,
    /// Where from.
    pub slot: Slot,
    /// Where in that slot.
    pub offset_bytes: usize,
}

/// What a device computes in one step.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kernel {
    /// A gemm, trmm or trsm.
    Blas(Call<Location>),
    /// A dgemm or zgemm that is built from products of integers, in the plan's workspace.
    Emulated(Call<Location>),
    /// A gemm whose beta is the [`normalizer`](super::normalizer) of a download.
    Scale(Call<Location>, DownloadId),
    /// Many products at once.
    Batched(BatchedGemm<Location>),
    /// A routine of the vendor's LAPACK. The host waits for it.
    Solver(SolverCall<Location>),
}

/// A matrix in the basis of its Schur vectors, and its eigenvalues as geev has listed them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names are the documentation")]
pub struct SchurForm {
    pub roots: DownloadId,
    pub matrix: DownloadId,
}

/// What must hold for a plan to go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Requirement {
    /// Every upload so far has succeeded.
    Uploaded,
    /// The inputs that the device has kept are as they were when they were copied.
    CopiesCurrent,
    /// The inputs are so far from underflow that flushing subnormal numbers stays within rounding.
    NoUnderflow,
    /// The caller's A has no zero on its diagonal.
    NonsingularInput,
    /// Every element of this column is finite.
    Finite(DownloadId),
    /// Each of these pivots names a row: the program would index with it.
    PivotsInRange(DownloadId),
    /// The diagonal of these factors is one with which LAPACK reports success.
    Factored(DownloadId, Factoring),
    /// No element of this R's diagonal is mere rounding beside the largest. Whether such a one is exactly 0, and so
    /// what `info` is, is for the CPU to say.
    NonsingularR(DownloadId),
    /// These singular values are far above rounding, so that a fast method has found each well.
    WellConditioned(DownloadId),
    /// None of these singular values counts as zero.
    FullRank(DownloadId),
    /// These are pivots that sytrf could have written, and no block of D is singular.
    #[expect(missing_docs, reason = "the names are the documentation")]
    NonsingularD { factors: DownloadId, pivots: DownloadId },
    /// No column of this panel of QR's factors comes near to being moved by R.
    #[expect(missing_docs, reason = "the names are the documentation")]
    IndependentColumns { panel: DownloadId, first_col: usize },
    /// Rounding has not chosen the sign of any reflector that has this `tau`.
    ClearSigns(DownloadId),
    /// What lies below the diagonal blocks is mere rounding.
    Triangular(SchurForm),
}

impl Requirement {
    /// The last download that it is about, if any.
    pub fn download(self) -> Option<DownloadId> {
        match self {
            Self::Uploaded | Self::CopiesCurrent | Self::NoUnderflow | Self::NonsingularInput => None,
            Self::Finite(id)
            | Self::PivotsInRange(id)
            | Self::Factored(id, _)
            | Self::NonsingularR(id)
            | Self::WellConditioned(id)
            | Self::FullRank(id)
            | Self::NonsingularD { pivots: id, .. }
            | Self::IndependentColumns { panel: id, .. }
            | Self::ClearSigns(id)
            | Self::Triangular(SchurForm { matrix: id, .. }) => Some(id),
        }
    }
}

/// One thing that the host does.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// Pack something, and queue its copy to the device.
    Upload(Upload),
    /// Queue a kernel.
    Launch(Kernel),
    /// Queue a copy to the host.
    Download(DownloadId),
    /// Give up unless something holds.
    Require(Requirement),
    /// Wait for the downloads of this [`Unit`](super::Unit), and write it to the caller's arrays.
    Commit(usize),
}

impl Action {
    /// The queue that this goes to.
    pub fn queue(&self) -> Option<Queue> {
        match self {
            Self::Upload(_) => Some(Queue::Upload),
            Self::Launch(_) => Some(Queue::Compute),
            Self::Download(_) => Some(Queue::Download),
            Self::Require(_) | Self::Commit(_) => None,
        }
    }

    /// The download that the host must have before it can do this. A commit's are those of its unit.
    pub fn reads(&self) -> Option<DownloadId> {
        match self {
            Self::Upload(Upload { source: Source::Reciprocals(id) | Source::Downloaded(id), .. })
            | Self::Launch(Kernel::Scale(_, id)) => Some(*id),
            Self::Require(requirement) => requirement.download(),
            Self::Upload(_) | Self::Launch(_) | Self::Download(_) | Self::Commit(_) => None,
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
}

impl Step {
    /// The steps that must be complete before the device begins this one.
    pub fn prerequisites(&self) -> impl Iterator<Item = usize> + use<> {
        self.after.into_array().into_iter().flatten()
    }
}
