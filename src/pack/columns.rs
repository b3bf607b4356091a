//! Copying some columns of a block, which is one thread's share of a copy.

use super::across::copy_across;
use super::runs::{self, Run, Specials, Stores};
use crate::op::{Block, Diagonal, Fill, Matrix, Place, ValidBlock};
use crate::routine::{Scalar, Trans, Uplo};
use std::ops::Range;

/// How a result joins what C holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Merge {
    /// C was not read, and is overwritten.
    Replace(Stores),
    /// The device has read C, which is now overwritten.
    Update,
    /// The result is added to this multiple of C.
    Add(Scalar),
}

impl Merge {
    /// The faster way to overwrite all of `output`.
    pub fn replacing(output: &Block) -> Self {
        /// A smaller one is likely to be in the cache, and to be read from there next.
        const LEAST_STREAMED_BYTES: usize = 4 << 20;
        Self::Replace(if output.packed_bytes() >= LEAST_STREAMED_BYTES { Stores::NonTemporal } else { Stores::Cached })
    }
}

/// Calls `visit` with each run of stored elements in some
/// columns, and then makes a real diagonal real in `to`.
///
/// # Safety
/// The stored elements of those columns are writable in `to`.
unsafe fn each_run(block: &Block, from: Matrix, to: Matrix, cols: Range<usize>, mut visit: impl FnMut(Run)) {
    /// Where there are no jumps, what is fetched ahead is the next page.
    const DENSE_LEAD_BYTES: usize = 4096;
    let format = block.format;
    let real_diagonal = format != format.real()
        && matches!(block.fill, Fill::Triangle(_, Diagonal::Real) | Fill::Mirrored(_, Diagonal::Real));
    // Columns with nothing between them are one run.
    let dense = block.fill == Fill::Full && from.ld == block.rows && to.ld == block.rows;
    let run_cols = if dense { cols.len().max(1) } else { 1 };
    let [from_pitch, to_pitch] = [from, to].map(|side| if dense { DENSE_LEAD_BYTES } else { side.ld * format.bytes() });
    for col in cols.step_by(run_cols) {
        let rows = block.stored_rows(col);
        let [source, target] = [from, to].map(|matrix| matrix.at(rows.start, col, format).ptr);
        visit(Run { from: source, to: target, bytes: rows.len() * run_cols * format.bytes(), from_pitch, to_pitch });
        if real_diagonal {
            // SAFETY: a real diagonal is among the stored rows, and its second half is the imaginary part.
            unsafe { to.at(col, col, format).ptr.add(format.bytes() / 2).write_bytes(0, format.bytes() / 2) };
        }
    }
}

/// Writes out every element that some columns of `block` stand for, reading only those that are stored.
///
/// # Safety
/// The block's stored elements are readable, and those columns of `to` are writable.
pub unsafe fn pack_columns(block: &Block, cols: Range<usize>, to: Matrix, stores: Stores) {
    // SAFETY: the two have the same contract, and each run lies within the columns of both sides.
    unsafe { pack_columns_by(block, cols, to, stores, |run| runs::copy(run, stores)) }
}

/// The same, where `copy` copies each run of stored elements with these stores.
///
/// # Safety
/// As for [`pack_columns`].
pub(super) unsafe fn pack_columns_by(
    block: &Block,
    cols: Range<usize>,
    to: Matrix,
    stores: Stores,
    copy: impl FnMut(Run),
) {
    let format = block.format;
    // SAFETY: each run is of stored elements, and of their place in `to`.
    unsafe { each_run(block, block.place, to, cols.clone(), copy) };
    stores.finish();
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
        Fill::Mirrored(uplo, diagonal) => {
            let trans = if diagonal == Diagonal::Real { Trans::C } else { Trans::T };
            // SAFETY: these rows are not stored, so their mirror images are.
            let mirror = |rows, cols| unsafe { copy_across(block.place, to, rows, cols, format, trans) };
            match uplo {
                Uplo::Upper => {
                    cols.clone().for_each(|col| mirror(col + 1..cols.end, col..col + 1));
                    mirror(cols.end..block.rows, cols);
                }
                Uplo::Lower => {
                    cols.clone().for_each(|col| mirror(cols.start..col, col..col + 1));
                    mirror(0..cols.start, cols);
                }
            }
        }
    }
}

/// Puts some columns of a packed result into the stored elements of `block`, and writes nothing else.
///
/// # Safety
/// The block's stored elements are writable, and those columns of `from` are readable.
pub unsafe fn commit_columns(block: &Block, cols: Range<usize>, from: Matrix, merge: Merge) -> Specials {
    let (format, mut found) = (block.format, Specials::default());
    // SAFETY: each run is of stored elements, and of their place in `from`.
    unsafe {
        each_run(block, from, block.place, cols, |run| match merge {
            Merge::Replace(stores) => found.in_result |= runs::copy_scanning(run, format, stores),
            Merge::Update => {
                found.in_old_c |= runs::has_special(run.to, run.bytes, format);
                found.in_result |= runs::copy_scanning(run, format, Stores::Cached);
            }
            Merge::Add(beta) => found |= runs::add_scaled(run, format, beta),
        });
    }
    if let Merge::Replace(stores) = merge {
        stores.finish();
    }
    found
}

/// Whether the stored elements of column `col` hold an Inf or a NaN.
pub fn has_special(block: &ValidBlock, col: usize) -> bool {
    assert!(col < block.cols);
    let (rows, format) = (block.stored_rows(col), block.format);
    // SAFETY: this run is those elements, and the block is valid.
    unsafe { runs::has_special(block.place.at(rows.start, col, format).ptr, rows.len() * format.bytes(), format) }
}
