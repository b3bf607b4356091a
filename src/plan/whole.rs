//! A plan: the steps that compute one operation on one device, whatever the operation is.

use super::limits::Limits;
use super::step::{Action, Download, DownloadId, Kernel, PerQueue, Queue, Requirement, Slot, Source, Step, Upload};
use super::unit::{Strip, Unit};
use super::variant::Variant;
use crate::config::Emulate;
use crate::op::{Block, Call, Fill, Operation, Origin, Place, Tile, ValidCall, ValidOperation};
use crate::routine::{Family, Side, Uplo};
use std::ops::Range;

/// How one operation runs on one device.
#[derive(Clone, Debug)]
pub struct Plan {
    /// What it computes.
    pub operation: Operation,
    /// The choices that it was made with.
    pub variant: Variant,
    /// What the host does, in order.
    pub steps: Vec<Step>,
    /// The size of each device buffer.
    pub slot_bytes: Vec<usize>,
    /// That of one more, in which its emulated kernels work. 0 if it has none.
    pub workspace_bytes: usize,
    /// By [`DownloadId`].
    pub downloads: Vec<Download>,
    /// The parts of the result, in the order that they are committed. Progress is how many have been.
    pub units: Vec<Unit>,
    /// The slot in which LU's or Cholesky's factors are left, which later solves may read.
    pub factors: Option<Slot>,
    /// For each queue, the last step of each other queue that it has waited for.
    waited: PerQueue<PerQueue<Option<usize>>>,
}

/// Writing a plan.
impl Plan {
    pub(super) fn empty(operation: Operation, variant: Variant) -> Self {
        let (steps, slot_bytes, workspace_bytes, downloads, units, factors, waited) = Default::default();
        Self { operation, variant, steps, slot_bytes, workspace_bytes, downloads, units, factors, waited }
    }

    /// The plan that only copies a whole input of `operation` to its one slot, where the device will keep it.
    pub fn copy_of(matrix: Block<Origin>, operation: &Operation) -> Self {
        let mut plan = Self::empty(operation.clone(), Variant::PLAIN);
        let slot = plan.add_slot(matrix.packed_bytes());
        let upload = Upload { source: Source::Enclosing(matrix), image: matrix.placed(()), slot, offset_bytes: 0 };
        plan.push(Action::Upload(upload), PerQueue::default());
        plan.require(Requirement::Uploaded);
        plan
    }

    pub(super) fn add_slot(&mut self, bytes: usize) -> Slot {
        self.slot_bytes.push(bytes);
        Slot(self.slot_bytes.len() - 1)
    }

    pub(super) fn add_download(&mut self, download: Download) -> DownloadId {
        self.downloads.push(download);
        DownloadId(self.downloads.len() - 1)
    }

    /// Adds a step that `needs` some earlier ones to be complete, and gives its position.
    pub(super) fn push(&mut self, action: Action, needs: PerQueue<Option<usize>>) -> usize {
        let mut after = PerQueue::default();
        // A queue runs in order: it need not wait for itself, nor twice for the same step.
        if let Some(queue) = action.queue() {
            let waited = &mut self.waited[queue];
            for other in Queue::ALL {
                if other != queue && needs[other] > waited[other] {
                    (after[other], waited[other]) = (needs[other], needs[other]);
                }
            }
        }
        self.steps.push(Step { action, after });
        self.steps.len() - 1
    }

    pub(super) fn require(&mut self, requirement: Requirement) {
        self.push(Action::Require(requirement), PerQueue::default());
    }

    pub(super) fn commit(&mut self, unit: usize) {
        self.push(Action::Commit(unit), PerQueue::default());
    }
}

/// Reading one.
impl Plan {
    /// Its uploads.
    pub fn uploads(&self) -> impl Iterator<Item = &Upload> + Clone {
        self.steps.iter().filter_map(|step| if let Action::Upload(upload) = &step.action { Some(upload) } else { None })
    }

    /// Its kernels.
    pub fn kernels(&self) -> impl Iterator<Item = &Kernel> {
        self.steps.iter().filter_map(|step| if let Action::Launch(kernel) = &step.action { Some(kernel) } else { None })
    }

    /// Whether any of its kernels may emulate.
    pub fn is_emulated(&self) -> bool {
        self.kernels().any(|kernel| match kernel {
            Kernel::Emulated(_) => true,
            Kernel::Solver(call) => call.emulate != Emulate::Never,
            Kernel::Blas(_) | Kernel::Scale(..) | Kernel::Batched(_) => false,
        })
    }

    /// The downloads that make up a unit.
    pub fn downloads_of(&self, unit: usize) -> Range<usize> {
        match self.units[unit] {
            Unit::Tile { .. } | Unit::Load(_) => unit..unit + 1,
            Unit::Results(_) => 0..self.downloads.len(),
        }
    }

    /// The bytes that go to the device.
    pub fn upload_bytes(&self) -> usize {
        self.uploads().map(|upload| upload.image.packed_bytes()).sum()
    }

    /// The bytes that come back.
    pub fn download_bytes(&self) -> usize {
        self.downloads.iter().map(|download| download.image.packed_bytes()).sum()
    }

    /// The device memory that it needs, besides a solver's workspace.
    pub fn memory_bytes(&self) -> usize {
        self.slot_bytes.iter().fold(self.workspace_bytes, |sum, &bytes| sum.saturating_add(bytes))
    }

    /// Whether its buffers are within `limits`, and whatever must pass through the staging in one piece.
    pub fn fits(&self, limits: &Limits) -> bool {
        let upload_piece = |upload: &Upload| match upload.source {
            Source::Matrix(part) | Source::Enclosing(part) if part.fill != Fill::Full => {
                upload.image.packed_column_bytes()
            }
            Source::Load(_) => upload.image.packed_bytes(),
            _ => 0,
        };
        let download_piece = |(unit, download): (&Unit, &Download)| match unit {
            Unit::Tile { .. } | Unit::Load(_) => download.image.packed_bytes(),
            Unit::Results(_) => 0,
        };
        let mut pieces =
            self.uploads().map(upload_piece).chain(self.units.iter().zip(&self.downloads).map(download_piece));
        self.memory_bytes() <= limits.memory_bytes
            && self.slot_bytes.iter().chain([&self.workspace_bytes]).all(|&bytes| bytes <= limits.largest_buffer_bytes)
            && pieces.all(|bytes| bytes <= limits.block_bytes)
    }

    fn tile(&self, unit: usize) -> (&Block<Origin>, usize, &Strip) {
        let Unit::Tile { block, inner, strip } = &self.units[unit] else {
            unreachable!("{} has no tiles", self.operation)
        };
        (block, *inner, strip)
    }

    /// The parts of its tile that a unit writes, counted from the tile's corner. Only a strip of a triangle has two: a
    /// triangle and a rectangle.
    pub fn parts_of(&self, unit: usize) -> Vec<Tile> {
        let (block, _, Strip { cols, .. }) = self.tile(unit);
        let rows = match block.fill {
            Fill::Triangle(Uplo::Upper, _) => [cols.clone(), 0..cols.start],
            Fill::Triangle(Uplo::Lower, _) => [cols.clone(), cols.end..block.rows],
            Fill::Full | Fill::Mirrored(..) => [0..block.rows, 0..0],
        };
        rows.into_iter().filter(|rows| !rows.is_empty()).map(|rows| Tile { rows, cols: cols.clone() }).collect()
    }

    /// The calls that, run in order, compute one of those parts of `call`, which is the level-3 call that was planned.
    pub fn terms_of<P: Place>(&self, call: &Call<P>, unit: usize, part: &Tile) -> Vec<Call<P>> {
        let (&Block { place: Origin { row, col, .. }, rows, cols, .. }, inner, strip) = self.tile(unit);
        let whole = call.terms(&Tile { rows: row..row + rows, cols: col..col + cols }, inner);
        if strip.cols.len() == cols {
            return whole;
        }
        // A symmetric or triangular matrix on the right is cut as the columns are.
        let inner = |term: &Call<P>| match (term.family(), term.side) {
            (Family::Symmetric | Family::Triangular, Side::Right) => strip.width,
            (Family::General | Family::RankK, _) | (_, Side::Left) => term.k,
        };
        whole.iter().flat_map(|term| term.terms(part, inner(term))).collect()
    }

    /// The same for all of a unit.
    pub fn terms<P: Place>(&self, call: &Call<P>, unit: usize) -> Vec<Call<P>> {
        self.parts_of(unit).iter().flat_map(|part| self.terms_of(call, unit, part)).collect()
    }

    /// Calls `visit` with the level-3 calls that finish the operation after its first `committed` units. A LAPACK call
    /// has none, since it is either finished or as it came.
    pub fn for_remainder<'a>(
        &self,
        arrays: &ValidOperation<'a>,
        committed: usize,
        mut visit: impl FnMut(ValidCall<'a>),
    ) {
        match arrays {
            ValidOperation::Blas(call) => {
                (committed..self.units.len()).flat_map(|unit| call.cut(|call| self.terms(call, unit))).for_each(visit)
            }
            ValidOperation::Lapack(_) => {}
            ValidOperation::Batch(batch) => {
                let mut done = vec![0; batch.shape.groups.len()];
                for unit in &self.units[..committed] {
                    let Unit::Load(load) = unit else { unreachable!("a batch has only loads") };
                    load.runs.iter().for_each(|run| done[run.group] = run.members.end);
                }
                for (index, group) in batch.shape.groups.iter().enumerate() {
                    batch.members(index, done[index]..group.count).for_each(&mut visit);
                }
            }
        }
    }
}
