//! Writing one unit to the caller's arrays, and `OFFBLAS_VERIFY`'s test before that.

use super::download::Downloads;
use super::stop::Stop;
use super::{members, results};
use crate::check;
use crate::op::{Block, Operation, Origin, OwnedTask, ValidCall, ValidOperation};
use crate::pack::{self, CopyPool, Merge, Specials, pages};
use crate::plan::{Delivery, DownloadId, Plan, Unit};
use crate::routine::{Intent, Operand};
use crate::sys::lock;
use std::ops::Range;
use std::sync::{Arc, Mutex};

/// A unit whose downloads have arrived.
pub struct Arrived<'a> {
    pub plan: &'a Plan,
    pub unit: usize,
    pub downloads: &'a Downloads<'a>,
    pub pool: &'a Arc<CopyPool>,
}

/// Has the pages of fresh outputs provided in bulk, while the device works on the first unit. A LAPACK call's are
/// provided as they are written.
pub fn fault_in(arrays: &ValidOperation, operation: &Operation, pool: &Arc<CopyPool>) {
    match arrays {
        _ if operation.reads_output() => {}
        ValidOperation::Blas(call) => pages::fault_in(&call.block(Operand::C), pool),
        ValidOperation::Batch(batch) => {
            let outputs = (0..batch.shape.groups.len()).filter_map(|group| batch.joined(group, Operand::C));
            outputs.for_each(|output| pages::fault_in(&output, pool));
        }
        ValidOperation::Lapack(_) => {}
    }
}

impl Arrived<'_> {
    /// The download of a tile or a load.
    fn id(&self) -> DownloadId {
        DownloadId(self.unit)
    }

    /// Holds it against the caller's inputs, which are still as they came.
    pub fn verify(&self, arrays: &ValidOperation) -> Result<(), Stop> {
        let is_plausible = match (&self.plan.units[self.unit], arrays) {
            (Unit::Tile { .. }, ValidOperation::Blas(call)) => self.plan.parts_of(self.unit).iter().all(|part| {
                let terms = call.cut(|call| self.plan.terms_of(call, self.unit, part));
                let shape = terms[0].shape().block(Operand::C);
                check::is_tile_of(&terms, self.downloads.part(self.id(), part.rows.start, shape))
            }),
            (Unit::Load(load), ValidOperation::Batch(batch)) => {
                members::are_plausible(batch, load, self.downloads.matrix(self.id()), self.pool)
            }
            (Unit::Results(outputs), ValidOperation::Lapack(task)) => {
                let scratch = OwnedTask::new(&task.problem).map_err(|_| Stop::NoRoom)?;
                results::write(outputs, self.downloads, task, &scratch.task(), self.pool);
                check::is_solution(task, &scratch.task())
            }
            (unit, _) => unreachable!("{unit:?} is of another operation"),
        };
        if is_plausible { Ok(()) } else { Err(Stop::Rejected) }
    }

    /// Writes it.
    pub fn commit(&self, arrays: &ValidOperation) -> Specials {
        match (&self.plan.units[self.unit], arrays) {
            (Unit::Tile { block, strip, .. }, ValidOperation::Blas(call)) => self.commit_tile(block, &strip.cols, call),
            (Unit::Load(load), ValidOperation::Batch(batch)) => {
                members::commit(batch, load, self.downloads.matrix(self.id()), self.pool)
            }
            (Unit::Results(outputs), ValidOperation::Lapack(task)) => {
                results::write(outputs, self.downloads, task, task, self.pool);
                Specials::default()
            }
            (unit, _) => unreachable!("{unit:?} is of another operation"),
        }
    }

    fn commit_tile(&self, tile: &Block<Origin>, strip: &Range<usize>, call: &ValidCall) -> Specials {
        let (to, direct) = (*call.matrices().locate(tile, Intent::Out), &self.downloads.arrived(self.id()).direct_cols);
        let merge = match self.plan.variant.transfer.output {
            Delivery::Added => Merge::Add(call.beta),
            Delivery::Staged if call.reads_c() => Merge::Update,
            Delivery::Staged | Delivery::Direct => Merge::replacing(&call.block(Operand::C)),
        };
        let (found, staged_cols) = (Mutex::new(Specials::default()), strip.len() - direct.len());
        let commit = |cols: Range<usize>, in_room: Range<usize>| {
            let staged = self.downloads.staged(self.id(), in_room);
            let from = to.packed_with(cols.start, staged.place.ptr);
            self.pool.by_columns(&to, &cols, |cols| {
                // SAFETY: `to` is a part of a valid output, these columns of it have arrived, and each thread has its
                // own.
                let specials = unsafe { pack::commit_columns(&to, cols, from, merge) };
                if specials != Specials::default() {
                    *lock(&found) |= specials;
                }
            });
        };
        commit(strip.start..strip.start + direct.start, 0..direct.start);
        // A direct tile is one strip.
        if !direct.is_empty() {
            commit(direct.end..to.cols, direct.start..staged_cols);
            let findings = self.downloads.staged(self.id(), staged_cols..staged_cols + 1);
            lock(&found).in_result |= pack::has_special(&findings, 0);
        }
        *lock(&found)
    }
}
