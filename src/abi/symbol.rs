//! The numbering of everything that we export.

use crate::host::Spelling;
use crate::routine::Entry;

/// One routine in one spelling.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Symbol(usize);

impl Symbol {
    /// One more than the largest [`index`](Self::index).
    pub const COUNT: usize = Entry::COUNT * Spelling::COUNT;

    /// `entry` in the spelling at `position` of their table.
    pub const fn new(entry: Entry, position: usize) -> Self {
        Self(entry.index() * Spelling::COUNT + position)
    }

    pub const fn index(self) -> usize {
        self.0
    }

    pub const fn entry(self) -> Entry {
        Entry::from_index(self.0 / Spelling::COUNT)
    }

    pub fn spelling(self) -> Spelling {
        Spelling::all()[self.0 % Spelling::COUNT]
    }
}
