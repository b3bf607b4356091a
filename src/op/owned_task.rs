//! A LAPACK call on arrays of our own, for checks and measurements.

use super::block::{Matrix, Origin, Place};
use super::problem::Problem;
use super::task::{Item, List, Task};
use crate::routine::{Format, Intent, Operand, Role, Scalar, Width};
use std::cell::Cell;
use std::collections::TryReserveError;

/// Aligned for every format. All ones is a NaN in each.
type Word = u128;
const _: () = assert!(size_of::<Word>() == Format::C64.bytes());

const WIDTH: Width = Width::Lp64;

/// A task that owns its arrays. Its numbers begin as NaN, and its integers are 32 bits wide.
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

    /// Writes an element of any of its matrices, also of an input.
    pub fn set(&self, at: Origin, value: Scalar) {
        let block = self.task().matrix(at.operand);
        assert!(at.row < block.rows && at.col < block.cols, "an element outside its matrix");
        // SAFETY: the storage has room for every element, and its cells may be written.
        unsafe { block.format.write(block.place.at(at.row, at.col, block.format).ptr, value) };
    }

    /// One of its lists, to be written even if it is an input.
    pub fn list(&self, role: Role) -> List<'_> {
        let (address, item) = (self.lists[role as usize].as_ptr() as usize, Item::of(role, self.problem.elem, WIDTH));
        // SAFETY: as in `task`.
        unsafe { List::new(address, self.problem.list_len(role), item, Intent::InOut) }
    }

    /// The task.
    pub fn task(&self) -> Task<'_> {
        let place = |operand: Operand| Matrix {
            ptr: self.matrices[operand as usize].as_ptr().cast_mut().cast(),
            ld: self.problem.block(operand).map_or(1, |block| block.rows.max(1)),
        };
        let lists = std::array::from_fn(|role| self.lists[role].as_ptr() as usize);
        // SAFETY: the storage has room for each array, its cells may be written, and it is not `Sync`.
        unsafe { Task::new(self.problem, Operand::ALL.map(place), lists, WIDTH) }
    }
}
