//! Any operation, of BLAS or LAPACK.

use super::batch::BatchShape;
use super::call::Call;
use super::problem::Problem;
use crate::routine::Entry;

/// Something that the program has asked for, without its matrices.
#[derive(Clone, Copy, Debug)]
pub enum Operation<'a> {
    /// A level-3 call.
    Blas(&'a Call<()>),
    /// A driver, which runs whole on a device's solver, or else may be offloaded by way of its updates.
    Lapack(&'a Problem),
    /// Many products at once.
    Batch(&'a BatchShape),
}

impl Operation<'_> {
    /// Its routine.
    pub fn entry(self) -> Entry {
        match self {
            Self::Blas(call) => Entry::Blas(call.routine),
            Self::Lapack(problem) => problem.entry(),
            Self::Batch(batch) => batch.entry,
        }
    }

    /// Its m, n and k. For LAPACK, k counts the right-hand sides.
    pub fn sizes(self) -> [usize; 3] {
        match self {
            Self::Blas(call) => [call.m, call.n, call.k],
            Self::Lapack(problem) => [problem.layout.m, problem.layout.n, problem.layout.k],
            Self::Batch(batch) => Operation::Blas(&batch.heaviest()).sizes(),
        }
    }

    /// Whether its result depends on what its output held before.
    pub fn reads_output(self) -> bool {
        match self {
            Self::Blas(call) => call.reads_c(),
            Self::Lapack(_) => true,
            Self::Batch(batch) => batch.heaviest().reads_c(),
        }
    }

    /// Whether two right answers to it may differ by more than rounding.
    pub fn is_ambiguous(self) -> bool {
        match self {
            Self::Lapack(problem) => problem.is_ambiguous(),
            Self::Blas(_) | Self::Batch(_) => false,
        }
    }

    /// The call that it is judged by. If a factorisation's largest update stays on the CPU, all would.
    pub fn judged_call(self) -> Call<()> {
        match self {
            Self::Blas(call) => *call,
            Self::Lapack(problem) => problem.largest_update(),
            Self::Batch(batch) => batch.heaviest(),
        }
    }
}
