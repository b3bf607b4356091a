//! Where a matrix is, and which of its elements a call may touch.

use super::{Format, Uplo};
use std::ops::Range;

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

/// What a square block holds, where BLAS stores only half of it.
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

    /// The leading dimension of a copy in staging or on a device. Vendors' fast kernels want
    /// aligned columns, and cuBLAS's int8 kernels insist on them.
    pub fn packed_ld(&self) -> usize {
        let bytes = self.rows * self.format.bytes();
        bytes.next_multiple_of(if bytes >= 2048 { 128 } else { 16 }) / self.format.bytes()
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
    pub unsafe fn get(&self, row: usize, col: usize) -> super::Scalar {
        // SAFETY: every use below names a stored element.
        let read = |row, col| unsafe { self.format.read(self.place.at(row, col, self.format).ptr) };
        match self.fill {
            Fill::Triangle(_, Diagonal::Unit) if row == col => 1.0.into(),
            Fill::Triangle(_, Diagonal::Real) | Fill::Mirrored(_, Diagonal::Real) if row == col => {
                read(row, col).re.into()
            }
            _ if self.stored_rows(col).contains(&row) => read(row, col),
            Fill::Mirrored(_, Diagonal::Real) => read(col, row).conj(),
            Fill::Mirrored(..) => read(col, row),
            _ => 0.0.into(),
        }
    }
}
