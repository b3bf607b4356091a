//! Copying blocks between the caller's matrices and dense private ones.

use crate::call::{Block, Diagonal, Fill, Matrix, Place, cuts};
use crate::sys::threads;
use std::ops::Range;

/// What one thread copies at a time: enough to pay for waking it.
const CHUNK_BYTES: usize = 512 << 10;
/// Memory bandwidth is used up long before cores are.
const MOST_THREADS: usize = 16;

fn by_columns(block: &Block, threaded: bool, copy: impl Fn(Range<usize>) + Sync) {
    let width = (CHUNK_BYTES / (block.rows * block.format.bytes()).max(1)).max(1);
    let chunk = |index: usize| copy(index * width..block.cols.min((index + 1) * width));
    threads::for_each(block.cols.div_ceil(width), if threaded { MOST_THREADS } else { 1 }, chunk);
}

/// Copies the stored elements of some columns, and makes a real diagonal real.
///
/// # Safety
/// Those elements are readable at `from` and writable at `to`, and the two do not overlap.
unsafe fn copy_stored(block: &Block, from: Matrix, to: Matrix, cols: Range<usize>) {
    let format = block.format;
    let real_diagonal = matches!(block.fill, Fill::Triangle(_, Diagonal::Real) | Fill::Mirrored(_, Diagonal::Real));
    // Columns with nothing between them are one run.
    let dense = block.fill == Fill::Full && from.ld == block.rows && to.ld == block.rows;
    let run_cols = if dense { cols.len() } else { 1 };
    for col in cols.step_by(run_cols) {
        let rows = block.stored_rows(col);
        let [source, target] = [from, to].map(|matrix| matrix.at(rows.start, col, format).ptr);
        // SAFETY: these are the stored rows of the column; a real diagonal is among them.
        unsafe {
            std::ptr::copy_nonoverlapping(source, target, rows.len() * run_cols * format.bytes());
            if real_diagonal {
                to.at(col, col, format).ptr.add(format.bytes() / 2).write_bytes(0, format.bytes() / 2);
            }
        }
    }
}

/// Writes out every element that `block` stands for, reading only those that are stored.
///
/// # Safety
/// The block's stored elements are readable, and `to` is writable for `block.packed_bytes()`.
pub unsafe fn pack(block: &Block, to: *mut u8, threaded: bool) {
    let (to, format) = (Matrix { ptr: to, ld: block.packed_ld() }, block.format);
    by_columns(block, threaded, |cols| {
        // SAFETY: the caller vouches for both sides, and each thread has its own columns.
        unsafe { copy_stored(block, block.place, to, cols.clone()) };
        match block.fill {
            Fill::Full => {}
            Fill::Triangle(_, diagonal) => cols.for_each(|col| {
                let stored = block.stored_rows(col);
                // SAFETY: the rest of the same column of `to`.
                unsafe {
                    for rows in [0..stored.start, stored.end..block.rows] {
                        to.at(rows.start, col, format).ptr.write_bytes(0, rows.len() * format.bytes());
                    }
                    if diagonal == Diagonal::Unit {
                        format.write(to.at(col, col, format).ptr, 1.0.into());
                    }
                }
            }),
            // A few rows at a time, so that reading across the stored columns stays in cache.
            Fill::Mirrored(..) => cuts(block.rows, 32).for_each(|rows| {
                for col in cols.clone() {
                    for row in rows.clone().filter(|row| !block.stored_rows(col).contains(row)) {
                        // SAFETY: an element of the block, and its place in `to`.
                        unsafe { format.write(to.at(row, col, format).ptr, block.get(row, col)) };
                    }
                }
            }),
        }
    });
}

/// Copies a packed result into the stored elements of `block`, and writes nothing else.
///
/// # Safety
/// The block's stored elements are writable, and `from` is readable for `block.packed_bytes()`.
pub unsafe fn commit(block: &Block, from: *mut u8, threaded: bool) {
    let from = Matrix { ptr: from, ld: block.packed_ld() };
    // SAFETY: the caller vouches for both sides, and each thread has its own columns.
    by_columns(block, threaded, |cols| unsafe { copy_stored(block, from, block.place, cols) });
}

/// A dense matrix on the heap, aligned for every format.
pub struct Scratch {
    storage: Vec<u128>,
    ld: usize,
}

impl Scratch {
    /// Zeroed room for a packed copy of `block`.
    pub fn for_block<P>(block: &Block<P>) -> Self {
        Self { storage: vec![0; block.packed_bytes().div_ceil(size_of::<u128>())], ld: block.packed_ld() }
    }

    /// Where it is.
    pub fn matrix(&mut self) -> Matrix {
        Matrix { ptr: self.storage.as_mut_ptr().cast(), ld: self.ld }
    }
}
