//! A call on matrices of our own, for checks and measurements.

use super::block::{Block, Matrix, Place};
use super::call::Call;
use super::valid::{Valid, ValidBlock, ValidCall};
use crate::routine::{Operand, Scalar};
use std::cell::Cell;

/// Aligned for every format. All ones is a NaN in each that has one.
type Word = u128;

/// A call that owns its matrices. Whatever BLAS must not read holds NaN.
pub struct OwnedCall {
    shape: Call<()>,
    padding: usize,
    storage: [Box<[Cell<Word>]>; Operand::ALL.len()],
}

impl OwnedCall {
    /// Matrices whose stored elements `element` gives, with `padding` rows between their columns.
    pub fn new(shape: &Call<()>, padding: usize, element: impl Fn(Operand, usize, usize) -> Scalar) -> Self {
        let words = |operand| {
            let block = shape.block(operand);
            let bytes =
                block.rows.saturating_add(padding).saturating_mul(block.cols).saturating_mul(block.format.bytes());
            vec![Cell::new(Word::MAX); bytes.div_ceil(size_of::<Word>())].into_boxed_slice()
        };
        let owned = Self { shape: *shape, padding, storage: Operand::ALL.map(words) };
        for &operand in shape.operands().iter().filter(|&&operand| operand != Operand::C || shape.reads_c()) {
            let block = owned.call().block(operand);
            for col in 0..block.cols {
                for row in block.stored_rows(col) {
                    // SAFETY: an element of the storage just made.
                    unsafe {
                        block.format.write(block.place.at(row, col, block.format).ptr, element(operand, row, col))
                    };
                }
            }
        }
        owned
    }

    /// The call.
    pub fn call(&self) -> ValidCall<'_> {
        let place = |operand: Operand| Matrix {
            ptr: self.storage[operand as usize].as_ptr().cast_mut().cast(),
            ld: (self.shape.block(operand).rows + self.padding).max(1),
        };
        // SAFETY: the storage has room for each matrix, its cells may be written, and it is not `Sync`.
        unsafe { Valid::new(self.shape.placed(Operand::ALL.map(place))) }
    }

    /// A copy of C as it is now.
    pub fn copy_output(&self) -> OwnedOutput {
        let block = self.call().block(Operand::C);
        OwnedOutput { block: block.placed(()), ld: block.place.ld, storage: self.storage[Operand::C as usize].clone() }
    }
}

/// The C of an [`OwnedCall`] at one moment, with its padding.
pub struct OwnedOutput {
    block: Block<()>,
    ld: usize,
    storage: Box<[Cell<Word>]>,
}

impl OwnedOutput {
    /// The matrix.
    pub fn block(&self) -> ValidBlock<'_> {
        // SAFETY: the storage is a whole copy of the matrix's.
        unsafe { Valid::new(self.block.placed(Matrix { ptr: self.storage.as_ptr().cast_mut().cast(), ld: self.ld })) }
    }

    /// The bytes at `row` and `col`, stored or not. The rows include the padding.
    pub fn bytes(&self, row: usize, col: usize) -> Vec<u8> {
        let byte = |at: usize| self.storage[at / size_of::<Word>()].get().to_ne_bytes()[at % size_of::<Word>()];
        let start = (row + col * self.ld) * self.block.format.bytes();
        (start..start + self.block.format.bytes()).map(byte).collect()
    }
}
