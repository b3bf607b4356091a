//! Any operation, of BLAS or LAPACK: without its arrays, and with them.

use super::batch::{BatchShape, ValidBatch};
use super::block::Block;
use super::call::Call;
use super::problem::Problem;
use super::task::Task;
use super::valid::{Matrices, ValidCall};
use crate::routine::{Entry, Operand};
use std::hash::{Hash, Hasher};
use std::sync::Arc;

/// Something that the program has asked for, without its arrays.
#[derive(Clone, Debug, PartialEq)]
pub enum Operation {
    /// A level-3 call.
    Blas(Call<()>),
    /// A LAPACK call.
    Lapack(Problem),
    /// Many products at once.
    Batch(Arc<BatchShape>),
}

impl Operation {
    /// Its routine.
    pub fn entry(&self) -> Entry {
        match self {
            Self::Blas(call) => Entry::Blas(call.routine),
            Self::Lapack(problem) => problem.entry(),
            Self::Batch(batch) => batch.entry,
        }
    }

    /// Its m, n and k. For LAPACK, k counts the right-hand sides.
    pub fn sizes(&self) -> [usize; 3] {
        match self {
            Self::Blas(call) => [call.m, call.n, call.k],
            Self::Lapack(problem) => [problem.layout.m, problem.layout.n, problem.layout.k],
            Self::Batch(batch) => Self::Blas(batch.heaviest()).sizes(),
        }
    }

    /// Real floating-point operations, to leading order.
    pub fn flops(&self) -> f64 {
        match self {
            Self::Blas(call) => call.flops(),
            Self::Lapack(problem) => problem.flops(),
            Self::Batch(batch) => batch.flops(),
        }
    }

    /// The bytes that its matrices hold, roughly.
    pub fn footprint_bytes(&self) -> f64 {
        match self {
            Self::Blas(_) | Self::Lapack(_) => self.judged_call().footprint_bytes(),
            Self::Batch(batch) => {
                batch.groups.iter().map(|group| group.count as f64 * group.call.footprint_bytes()).sum()
            }
        }
    }

    /// Whether its result depends on what its output held before.
    pub fn reads_output(&self) -> bool {
        match self {
            Self::Blas(call) => call.reads_c(),
            Self::Lapack(_) => true,
            Self::Batch(batch) => batch.heaviest().reads_c(),
        }
    }

    /// Whether two right answers to it may differ by more than rounding.
    pub fn is_ambiguous(&self) -> bool {
        self.problem().is_some_and(Problem::is_ambiguous)
    }

    /// The level-3 call that it is, if it is one. Only that can be cut into parts that take different routes.
    pub fn call(&self) -> Option<&Call<()>> {
        match self {
            Self::Blas(call) => Some(call),
            Self::Lapack(_) | Self::Batch(_) => None,
        }
    }

    /// The LAPACK call that it is, if it is one.
    pub fn problem(&self) -> Option<&Problem> {
        match self {
            Self::Lapack(problem) => Some(problem),
            Self::Blas(_) | Self::Batch(_) => None,
        }
    }

    /// The shape of one of its inputs. A batch's is that of its heaviest member's.
    pub fn input(&self, operand: Operand) -> Block<()> {
        match self {
            Self::Lapack(problem) => problem.block(operand).expect("a matrix that the routine lacks"),
            Self::Blas(_) | Self::Batch(_) => self.judged_call().block(operand),
        }
    }

    /// The level-3 call that is most like it.
    pub fn judged_call(&self) -> Call<()> {
        match self {
            Self::Blas(call) => *call,
            Self::Lapack(problem) => problem.largest_update(),
            Self::Batch(batch) => batch.heaviest(),
        }
    }

    /// Feeds `state` all that the time of the operation depends on. Its scalars' values are no part of that.
    pub fn hash_shape(&self, state: &mut impl Hasher) {
        let of_call = |call: &Call<()>| {
            (call.routine, [call.m, call.n, call.k], call.side, call.uplo, [call.transa, call.transb], call.reads_c())
        };
        std::mem::discriminant(self).hash(state);
        match self {
            Self::Blas(call) => of_call(call).hash(state),
            Self::Lapack(Problem { layout, .. }) => {
                let jobs = layout.jobs;
                (self.entry(), self.sizes(), layout.side, layout.uplo, layout.transa, layout.diag).hash(state);
                (jobs.left, jobs.right, jobs.pencil, jobs.subset.candidates(layout.n).len()).hash(state);
            }
            Self::Batch(batch) => {
                batch.groups.iter().for_each(|group| (of_call(&group.call), group.count, group.shared).hash(state))
            }
        }
    }
}

impl std::fmt::Display for Operation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Blas(call) => call.fmt(f),
            Self::Lapack(problem) => problem.fmt(f),
            Self::Batch(batch) => batch.entry.fmt(f),
        }
    }
}

/// An operation whose arrays are there for `'a`.
#[derive(Clone, Copy)]
#[expect(missing_docs, reason = "as in `Operation`")]
pub enum ValidOperation<'a> {
    Blas(ValidCall<'a>),
    Lapack(&'a Task<'a>),
    Batch(&'a ValidBatch<'a>),
}

impl<'a> ValidOperation<'a> {
    /// What it asks for.
    pub fn operation(&self) -> Operation {
        match self {
            Self::Blas(call) => Operation::Blas(call.shape()),
            Self::Lapack(task) => Operation::Lapack(task.problem),
            Self::Batch(batch) => Operation::Batch(Arc::new(batch.shape.clone())),
        }
    }

    /// Its A, B and C. A batch has none but its members'.
    pub fn matrices(&self) -> Matrices<'a> {
        match self {
            Self::Blas(call) => call.matrices(),
            Self::Lapack(task) => task.matrices,
            Self::Batch(_) => Matrices::NONE,
        }
    }

    /// The level-3 calls that it consists of. LAPACK's routines have none.
    pub fn calls(&self) -> Box<dyn Iterator<Item = ValidCall<'a>> + 'a> {
        match *self {
            Self::Blas(call) => Box::new(std::iter::once(call)),
            Self::Lapack(_) => Box::new(std::iter::empty()),
            Self::Batch(batch) => Box::new(batch.all_members()),
        }
    }

    /// For a step that only the plan of a LAPACK call has.
    pub fn expect_task(&self) -> &'a Task<'a> {
        let Self::Lapack(task) = self else { unreachable!("{} is no LAPACK call", self.operation()) };
        task
    }

    /// For a step that only the plan of a batch has.
    pub fn expect_batch(&self) -> &'a ValidBatch<'a> {
        let Self::Batch(batch) = self else { unreachable!("{} is no batch", self.operation()) };
        batch
    }
}
