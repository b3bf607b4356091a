//! Elements of a matrix, picked at random.

use crate::op::{Block, Place, ValidBlock};
use std::hash::{DefaultHasher, Hash, Hasher};

/// So many cache misses take a microsecond or two.
const FINGERPRINT_SAMPLES: usize = 32;

fn hashed(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// A stored element.
#[derive(Clone, Copy)]
pub struct Position {
    pub row: usize,
    pub col: usize,
}

impl Position {
    /// The same ones for the same shape and `seed`, without end. The first and the last element come
    /// first, since a program that changes little tends to change those.
    pub fn picks(matrix: &Block, seed: u64) -> impl Iterator<Item = Self> {
        let stored = |col: usize, index: usize| {
            let rows = matrix.stored_rows(col);
            Some(Self { row: rows.start + index.checked_rem(rows.len())?, col })
        };
        let last_col = matrix.cols - 1;
        let ends = [stored(0, 0), stored(last_col, matrix.stored_rows(last_col).len().saturating_sub(1))];
        let random = (0_u64..).map(move |index| hashed((seed, index)) as usize);
        ends.into_iter().chain(random.map(move |bits| stored(bits % matrix.cols, bits / matrix.cols))).flatten()
    }

    /// The bits of this element of `matrix`.
    pub fn read(self, matrix: ValidBlock) -> u128 {
        assert!(self.col < matrix.cols && matrix.stored_rows(self.col).contains(&self.row));
        let (mut bits, element) = (0_u128, matrix.place.at(self.row, self.col, matrix.format));
        // SAFETY: it is a stored element of a valid block, and no format is wider than `bits`.
        unsafe { element.ptr.copy_to_nonoverlapping((&raw mut bits).cast(), matrix.format.bytes()) };
        bits
    }
}

/// A number that changes if most of the matrix does.
pub fn fingerprint(matrix: ValidBlock) -> u64 {
    // Reading them all before hashing lets their cache misses overlap.
    let positions: Vec<_> = Position::picks(&matrix, 0).take(FINGERPRINT_SAMPLES).collect();
    hashed(positions.iter().map(|position| position.read(matrix)).collect::<Vec<_>>())
}
