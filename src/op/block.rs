//! Where a matrix is, and which of its elements a call may touch.

use crate::routine::{Format, Operand, Scalar, Uplo};
use std::ops::Range;

/// A copy's columns begin on a boundary of this many bytes. cuBLAS's int8 kernels insist on it.
const LEAST_ALIGNMENT: usize = 16;
/// Vendors' fastest kernels want this one, which wastes little of a column that is at least so long.
const BEST_ALIGNMENT: usize = 128;
const LONG_COLUMN_BYTES: usize = 2048;

/// The position of a column-major matrix, in some kind of memory.
pub trait Place: Copy {
    /// The position of the element at `row` and `col`.
    fn at(self, row: usize, col: usize, format: Format) -> Self;
}

/// No position: a call that is only priced.
impl Place for () {
    fn at(self, _: usize, _: usize, _: Format) {}
}

/// A matrix in host memory.
///
/// It is never made into a slice: LAPACK passes interleaved blocks of one array, and the rows
/// between two columns may belong to another thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Matrix {
    /// The first element.
    pub ptr: *mut u8,
    /// The leading dimension, in elements.
    pub ld: usize,
}

// SAFETY: this is only an address. Whoever reads through it promises, in an `unsafe` block, that it may.
unsafe impl Send for Matrix {}
// SAFETY: as for `Send`.
unsafe impl Sync for Matrix {}

impl Place for Matrix {
    #[inline]
    fn at(self, row: usize, col: usize, format: Format) -> Self {
        Self { ptr: self.ptr.wrapping_add((row + col * self.ld) * format.bytes()), ld: self.ld }
    }
}

/// An element of one of an operation's matrices.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "the names are the documentation")]
pub struct Origin {
    pub operand: Operand,
    pub row: usize,
    pub col: usize,
}

impl Origin {
    /// The first element.
    pub const fn of(operand: Operand) -> Self {
        Self { operand, row: 0, col: 0 }
    }
}

impl Place for Origin {
    fn at(self, row: usize, col: usize, _: Format) -> Self {
        Self { operand: self.operand, row: self.row + row, col: self.col + col }
    }
}

/// What a block holds, where only half of it is stored. A lower triangle may have more rows than columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fill {
    /// Every element is stored.
    Full,
    /// The other triangle counts as zero.
    Triangle(Uplo, Diagonal),
    /// The other triangle is the mirror image: conjugated if the diagonal is real.
    Mirrored(Uplo, Diagonal),
}

/// What the diagonal of a half-stored block means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Diagonal {
    /// What is stored.
    Stored,
    /// The real part of what is stored.
    Real,
    /// One. Nothing is stored.
    Unit,
}

/// One operand of a call, as it is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names are the documentation")]
pub struct Block<P = Matrix> {
    pub place: P,
    pub rows: usize,
    pub cols: usize,
    pub format: Format,
    pub fill: Fill,
}

impl<P> Block<P> {
    /// The same block somewhere else.
    pub fn placed<Q>(&self, place: Q) -> Block<Q> {
        Block { place, rows: self.rows, cols: self.cols, format: self.format, fill: self.fill }
    }

    /// The rows of column `col` that are stored.
    #[inline]
    pub fn stored_rows(&self, col: usize) -> Range<usize> {
        let (Fill::Triangle(uplo, diagonal) | Fill::Mirrored(uplo, diagonal)) = self.fill else {
            return 0..self.rows;
        };
        let skipped = usize::from(diagonal == Diagonal::Unit);
        match uplo {
            Uplo::Upper => 0..col + 1 - skipped,
            Uplo::Lower => col + skipped..self.rows,
        }
    }

    /// Whether every stored element of `part` is one of this block's.
    pub fn holds(&self, part: &Block<Origin>) -> bool {
        let Origin { row, col, .. } = part.place;
        // The ends of a triangle's columns lie on straight lines, so its first and last columns tell.
        let column_is_held = |part_col: usize| {
            let (wanted, stored) = (part.stored_rows(part_col), self.stored_rows(col + part_col));
            wanted.is_empty() || stored.start <= row + wanted.start && row + wanted.end <= stored.end
        };
        // A unit triangle stores nothing in one of those two, so their neighbours are asked as well.
        let mut outer_columns = (0..part.cols).take(2).chain((0..part.cols).rev().take(2));
        part.format == self.format
            && row + part.rows <= self.rows
            && col + part.cols <= self.cols
            && outer_columns.all(column_is_held)
    }

    /// The leading dimension of a copy in staging or on a device.
    pub fn packed_ld(&self) -> usize {
        let bytes = self.rows * self.format.bytes();
        let alignment = if bytes >= LONG_COLUMN_BYTES { BEST_ALIGNMENT } else { LEAST_ALIGNMENT };
        bytes.next_multiple_of(alignment) / self.format.bytes()
    }

    /// The size of that copy.
    pub fn packed_bytes(&self) -> usize {
        self.packed_ld() * self.cols * self.format.bytes()
    }
}

impl Block {
    /// The value that the element at `row` and `col` stands for, stored or not.
    ///
    /// # Safety
    /// The stored elements are readable, and `row` and `col` lie within the block.
    #[inline]
    pub unsafe fn get(&self, row: usize, col: usize) -> Scalar {
        // SAFETY: every use below names a stored element.
        let read = |row, col| unsafe { self.format.read(self.place.at(row, col, self.format).ptr) };
        let is_stored = self.stored_rows(col).contains(&row);
        match self.fill {
            Fill::Full => read(row, col),
            Fill::Triangle(_, diagonal) | Fill::Mirrored(_, diagonal) if row == col => match diagonal {
                Diagonal::Stored => read(row, col),
                Diagonal::Real => read(row, col).re.into(),
                Diagonal::Unit => Scalar::ONE,
            },
            Fill::Triangle(..) | Fill::Mirrored(..) if is_stored => read(row, col),
            Fill::Triangle(..) => Scalar::ZERO,
            Fill::Mirrored(_, Diagonal::Real) => read(col, row).conj(),
            Fill::Mirrored(_, Diagonal::Stored | Diagonal::Unit) => read(col, row),
        }
    }
}

impl Block<Origin> {
    /// This block in `whole`, the matrix that it is a part of.
    pub fn within<P: Place>(&self, whole: &Block<P>) -> Block<P> {
        self.placed(whole.place.at(self.place.row, self.place.col, self.format))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_part_is_held_exactly_when_each_of_its_stored_elements_is() {
        let diagonals = [Diagonal::Stored, Diagonal::Unit];
        let triangles = Uplo::ALL.iter().flat_map(|&uplo| diagonals.map(|diagonal| Fill::Triangle(uplo, diagonal)));
        let fills: Vec<_> = triangles.chain([Fill::Full]).collect();
        let square = |place, order, fill| Block { place, rows: order, cols: order, format: Format::F64, fill };
        for (&outer, &inner) in fills.iter().flat_map(|outer| fills.iter().map(move |inner| (outer, inner))) {
            let whole = square(Origin::of(Operand::A), 9, outer);
            for (row, col, order) in (0..7 * 7 * 6).map(|turn| (turn % 7, turn / 7 % 7, 1 + turn / 49)) {
                let part = square(whole.place.at(row, col, Format::F64), order, inner);
                let is_held = |c| part.stored_rows(c).all(|r| whole.stored_rows(col + c).contains(&(row + r)));
                assert_eq!(whole.holds(&part), row.max(col) + order <= 9 && (0..order).all(is_held), "{part:?}");
            }
        }
    }

    #[test]
    fn copies_have_aligned_columns() {
        let ld = |rows| Block { place: (), rows, cols: 1, format: Format::F64, fill: Fill::Full }.packed_ld();
        assert_eq!([1, 255, 257, 2047].map(ld), [2, 256, 272, 2048]);
    }
}
