//! Elements of a matrix, picked at random.

use crate::op::{Block, Place};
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

    /// The element's bits.
    ///
    /// # Safety
    /// This element of `matrix` is readable.
    pub unsafe fn read(self, matrix: &Block) -> u128 {
        let (mut bits, element) = (0_u128, matrix.place.at(self.row, self.col, matrix.format));
        // SAFETY: as this function requires; no format is wider than `bits`.
        unsafe { element.ptr.copy_to_nonoverlapping((&raw mut bits).cast(), matrix.format.bytes()) };
        bits
    }
}

/// A number that changes if most of the matrix does.
///
/// # Safety
/// Its stored elements are readable.
pub unsafe fn fingerprint(matrix: &Block) -> u64 {
    // Reading them all before hashing lets their cache misses overlap.
    let positions: Vec<_> = Position::picks(matrix, 0).take(FINGERPRINT_SAMPLES).collect();
    // SAFETY: each is of a stored element.
    hashed(positions.iter().map(|position| unsafe { position.read(matrix) }).collect::<Vec<_>>())
}
