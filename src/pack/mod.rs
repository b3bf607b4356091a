//! Copying blocks between the caller's matrices and dense private ones.

mod runs;

use runs::Run;
pub use runs::{Specials, Stores};

use crate::op::{Block, Diagonal, Fill, Matrix, Place, cuts};
use crate::routine::Scalar;
use crate::sys::threads;
use std::ops::Range;

/// What one of the pool's threads copies at a time: enough to pay for waking it.
const POOL_CHUNK_BYTES: usize = 512 << 10;
/// Mirroring reads across the stored columns, so it takes this many rows at a time to stay in cache.
const MIRRORED_ROWS: usize = 32;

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

impl<P> Block<P> {
    /// The size of one column of a packed copy.
    pub fn packed_column_bytes(&self) -> usize {
        self.packed_ld() * self.format.bytes()
    }

    /// The packed copy whose column `col` is at `address`. Only some of its columns need exist.
    pub fn packed_with(&self, col: usize, address: usize) -> Matrix {
        Matrix { ptr: (address as *mut u8).wrapping_sub(col * self.packed_column_bytes()), ld: self.packed_ld() }
    }

    /// How many of its columns make about `bytes`: at least one.
    pub fn columns_in(&self, bytes: usize) -> usize {
        (bytes / self.packed_column_bytes().max(1)).max(1)
    }
}

/// Calls `visit` with each run of stored elements in some
/// columns, and then makes a real diagonal real in `to`.
///
/// # Safety
/// The stored elements of those columns are writable in `to`.
unsafe fn each_run(block: &Block, [from, to]: [Matrix; 2], cols: Range<usize>, mut visit: impl FnMut(Run)) {
    /// Where there are no jumps, what is fetched ahead is the next page.
    const DENSE_LEAD_BYTES: usize = 4096;
    let format = block.format;
    let real_diagonal = matches!(block.fill, Fill::Triangle(_, Diagonal::Real) | Fill::Mirrored(_, Diagonal::Real));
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
    let format = block.format;
    // SAFETY: each run is of stored elements, and of their place in `to`.
    unsafe { each_run(block, [block.place, to], cols.clone(), |run| runs::copy(run, stores)) };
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
        Fill::Mirrored(..) => cuts(block.rows, MIRRORED_ROWS).for_each(|rows| {
            for col in cols.clone() {
                for row in rows.clone().filter(|row| !block.stored_rows(col).contains(row)) {
                    // SAFETY: an element of the block, and its place in `to`.
                    unsafe { format.write(to.at(row, col, format).ptr, block.get(row, col)) };
                }
            }
        }),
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
        each_run(block, [from, block.place], cols, |run| match merge {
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
///
/// # Safety
/// They are readable.
pub unsafe fn has_special(block: &Block, col: usize) -> bool {
    let (rows, format) = (block.stored_rows(col), block.format);
    // SAFETY: this run is those elements.
    unsafe { runs::has_special(block.place.at(rows.start, col, format).ptr, rows.len() * format.bytes(), format) }
}

fn by_columns(block: &Block, threaded: bool, copy: impl Fn(Range<usize>) + Sync) {
    let width = block.columns_in(POOL_CHUNK_BYTES);
    let chunk = |index: usize| copy(index * width..block.cols.min((index + 1) * width));
    threads::for_each(block.cols.div_ceil(width), if threaded { usize::MAX } else { 1 }, chunk);
}

/// [`pack_columns`], for a whole block.
///
/// # Safety
/// The block's stored elements are readable, and `to` is writable for `block.packed_bytes()`.
pub unsafe fn pack(block: &Block, to: *mut u8, threaded: bool) {
    let to = block.packed_with(0, to as usize);
    // SAFETY: both sides are as this function requires, and each thread has its own columns.
    by_columns(block, threaded, |cols| unsafe { pack_columns(block, cols, to, Stores::Cached) });
}

/// [`commit_columns`], overwriting a whole block.
///
/// # Safety
/// The block's stored elements are writable, and `from` is readable for `block.packed_bytes()`.
pub unsafe fn commit(block: &Block, from: *mut u8, threaded: bool) {
    let from = block.packed_with(0, from as usize);
    let merge = Merge::Replace(Stores::Cached);
    // SAFETY: both sides are as this function requires, and each thread has its own columns.
    by_columns(block, threaded, |cols| _ = unsafe { commit_columns(block, cols, from, merge) });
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
