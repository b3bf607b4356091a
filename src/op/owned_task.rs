//! A LAPACK call on arrays of our own, for checks and measurements.

use super::block::Matrix;
use super::problem::Problem;
use super::task::Task;
use crate::routine::{Format, Operand, Role, Width};
use std::cell::Cell;
use std::collections::TryReserveError;

/// Aligned for every format. All ones is a NaN in each.
type Word = u128;
const _: () = assert!(size_of::<Word>() == Format::C64.bytes());

/// A task that owns its arrays. Its numbers begin as NaN, and its integers are 64 bits wide.
pub struct OwnedTask {
    problem: Problem,
    matrices: Vec<Vec<Cell<Word>>>,
    lists: Vec<Vec<Cell<Word>>>,
}

fn words(count: usize) -> Result<Vec<Cell<Word>>, TryReserveError> {
    let mut words = Vec::new();
    words.try_reserve_exact(count)?;
    words.resize(count, Cell::new(Word::MAX));
    Ok(words)
}

impl OwnedTask {
    /// Arrays for `problem`, if there is memory for them.
    pub fn new(problem: &Problem) -> Result<Self, TryReserveError> {
        let matrix = |operand| {
            let bytes = problem.block(operand).map_or(0, |block| block.rows * block.cols * block.format.bytes());
            words(bytes.div_ceil(size_of::<Word>()))
        };
        // No list is longer than `isuppz`.
        let list = |_| words(2 * problem.longer() + 1);
        let matrices = Operand::ALL.into_iter().map(matrix).collect::<Result<_, _>>()?;
        Ok(Self { problem: *problem, matrices, lists: (0..Role::COUNT).map(list).collect::<Result<_, _>>()? })
    }

    /// Another with the same contents.
    pub fn duplicate(&self) -> Self {
        Self { problem: self.problem, matrices: self.matrices.clone(), lists: self.lists.clone() }
    }

    /// The task.
    pub fn task(&self) -> Task<'_> {
        let place = |operand: Operand| Matrix {
            ptr: self.matrices[operand as usize].as_ptr().cast_mut().cast(),
            ld: self.problem.block(operand).map_or(1, |block| block.rows.max(1)),
        };
        let lists = std::array::from_fn(|role| self.lists[role].as_ptr() as usize);
        // SAFETY: the storage has room for each array, its cells may be written, and it is not `Sync`.
        unsafe { Task::new(self.problem, Operand::ALL.map(place), lists, Width::Ilp64) }
    }
}
