//! A LAPACK call with its arrays.

use super::block::{Block, Fill, Matrix, Origin};
use super::problem::Problem;
use super::valid::{Matrices, ValidBlock};
use crate::routine::{Elem, Format, Intent, Operand, Role, Scalar, Space, Width};
use std::marker::PhantomData;
use std::ops::Range;

/// How one entry of a list lies in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names are the documentation")]
pub enum Item {
    Number(Format),
    Integer(Width),
}

impl Item {
    /// Of a list in this role.
    pub const fn of(role: Role, elem: Elem, width: Width) -> Self {
        match role {
            Role::Pivots | Role::Support | Role::Failures | Role::Low | Role::High | Role::Count => {
                Self::Integer(width)
            }
            Role::Tau | Role::Roots | Role::ImaginaryParts => Self::Number(elem.output()),
            Role::Values | Role::Scales | Role::Norm | Role::ValueConditions | Role::VectorConditions => {
                Self::Number(elem.output().real())
            }
        }
    }

    /// Of a workspace.
    pub const fn of_workspace(space: Space, elem: Elem, width: Width) -> Self {
        match space {
            Space::Main => Self::Number(elem.output()),
            Space::Real => Self::Number(elem.output().real()),
            Space::Integer => Self::Integer(width),
        }
    }

    /// Its size.
    pub const fn bytes(self) -> usize {
        match self {
            Self::Number(format) => format.bytes(),
            Self::Integer(width) => width.bytes(),
        }
    }
}

/// A one-dimensional array. Its integers are far below 2^53, so any entry is a [`Scalar`].
#[derive(Clone, Copy)]
pub struct List<'a> {
    address: usize,
    len: usize,
    item: Item,
    intent: Intent,
    life: PhantomData<(&'a (), *mut ())>,
}

impl List<'_> {
    /// Makes the promise that it is there.
    ///
    /// # Safety
    /// For the result's lifetime there are `len` such items at `address`, for this thread to use as `intent` says.
    pub unsafe fn new(address: usize, len: usize, item: Item, intent: Intent) -> Self {
        Self { address, len, item, intent, life: PhantomData }
    }

    /// Where some of its entries are. They must be there, and `intent` allowed.
    pub fn address_of(&self, entries: Range<usize>, intent: Intent) -> usize {
        let is_allowed = intent == Intent::In || self.intent != Intent::In;
        assert!(entries.end <= self.len && is_allowed, "entries that are not ours");
        self.address + entries.start * self.item.bytes()
    }

    /// Reads an entry.
    pub fn get(&self, index: usize) -> Scalar {
        let address = self.address_of(index..index + 1, Intent::In);
        // SAFETY: it is the address of one of the items.
        unsafe {
            match self.item {
                Item::Number(format) => format.read(address as *const u8),
                Item::Integer(width) => (width.read(address) as f64).into(),
            }
        }
    }

    /// Writes an entry.
    pub fn set(&self, index: usize, value: Scalar) {
        let address = self.address_of(index..index + 1, Intent::Out);
        // SAFETY: it is the address of one of the items, and they may be written.
        unsafe {
            match self.item {
                Item::Number(format) => format.write(address as *mut u8, value),
                Item::Integer(width) => width.write(address, value.re as i64),
            }
        }
    }

    /// Every entry.
    pub fn to_vec(&self) -> Vec<Scalar> {
        (0..self.len).map(|index| self.get(index)).collect()
    }

    /// Writes its first entries.
    pub fn fill(&self, values: impl IntoIterator<Item = Scalar>) {
        values.into_iter().enumerate().for_each(|(index, value)| self.set(index, value));
    }

    /// The row, counted from 0, that a pivot names.
    pub fn row(&self, step: usize) -> usize {
        (self.get(step).re as i64 as usize).wrapping_sub(1)
    }

    /// Makes a pivot name a row.
    pub fn set_row(&self, step: usize, row: usize) {
        self.set(step, (row as f64 + 1.0).into());
    }
}

/// A problem and its arrays.
#[derive(Clone, Copy)]
pub struct Task<'a> {
    /// What is asked for.
    pub problem: Problem,
    /// Its matrices.
    pub matrices: Matrices<'a>,
    /// By role.
    lists: [usize; Role::COUNT],
    width: Width,
}

impl<'a> Task<'a> {
    /// Makes the promise that a problem's arrays are there: its matrices by operand, and its lists by role.
    ///
    /// # Safety
    /// For `'a` the arrays that the routine has are as it requires, with integers of this width, and no
    /// other thread writes them.
    pub unsafe fn new(
        problem: Problem,
        places: [Matrix; Operand::ALL.len()],
        lists: [usize; Role::COUNT],
        width: Width,
    ) -> Self {
        let matrix = |operand: Operand| {
            Some((problem.block(operand)?.placed(places[operand as usize]), problem.kind.row().array(operand)?.intent))
        };
        // SAFETY: each block has the extent and the intent that the routine's row gives it, which the caller vouches
        // for.
        Self { problem, matrices: unsafe { Matrices::new(Operand::ALL.map(matrix)) }, lists, width }
    }

    /// The same task, with its A somewhere else.
    ///
    /// # Safety
    /// For as long as the result is used, `place` has room for A, and no other thread writes it.
    pub unsafe fn with_a_at(&self, place: Matrix) -> Self {
        let is_moved = |operand| operand == Operand::A || self.problem.block(operand).is_none();
        let places = Operand::ALL.map(|operand| if is_moved(operand) { place } else { self.matrix(operand).place });
        // SAFETY: its other arrays are this task's.
        unsafe { Self::new(self.problem, places, self.lists, self.width) }
    }

    /// The width of its integers.
    pub fn width(&self) -> Width {
        self.width
    }

    /// One of its lists, if it has that.
    pub fn try_list(&self, role: Role) -> Option<List<'a>> {
        let Problem { kind, elem, .. } = self.problem;
        let (intent, item) = (kind.row().list(role, elem)?, Item::of(role, elem, self.width));
        // SAFETY: the task's promise covers each list of the routine's row.
        Some(unsafe { List::new(self.lists[role as usize], self.problem.list_len(role), item, intent) })
    }

    /// One that it has.
    pub fn list(&self, role: Role) -> List<'a> {
        self.try_list(role).expect("a list that the routine lacks")
    }

    /// All of a matrix that it has, to be read.
    pub fn matrix(&self, operand: Operand) -> ValidBlock<'a> {
        self.matrices.whole(operand)
    }

    /// One column of an output that is stored in full.
    pub fn output_column(&self, operand: Operand, col: usize) -> List<'a> {
        let Block { rows, format, .. } = *self.matrix(operand);
        let part = Block { place: Origin { operand, row: 0, col }, rows, cols: 1, format, fill: Fill::Full };
        let column = self.matrices.locate(&part, Intent::InOut);
        // SAFETY: all of that column is within a matrix that may be written.
        unsafe { List::new(column.place.ptr as usize, rows, Item::Number(format), Intent::InOut) }
    }

    /// Whether each pivot that the caller has given names a row. LAPACK does not check that.
    pub fn has_sane_pivots(&self) -> bool {
        let given = self.try_list(Role::Pivots).filter(|pivots| pivots.intent == Intent::In);
        given.is_none_or(|pivots| (0..pivots.len).all(|step| pivots.row(step) < self.problem.layout.m))
    }
}
