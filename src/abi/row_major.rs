//! LAPACKE's matrices as the caller has them: looking for NaN, and column-major copies of row-major ones.

use crate::host::Host;
use crate::op::{Block, Fill, Matrix, Valid, ValidBlock};
use crate::pack::{self, ACROSS_EDGE, Caller, CopyPool, Pace};
use crate::routine::Trans;
use crate::runtime;
use crate::sys::deferral;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// A smaller matrix takes less time than waking other threads.
const LEAST_SHARED_BYTES: usize = 4 << 20;

/// Calls `work` with ranges that make up the columns of `block`, on the threads that the caller's BLAS may have.
fn by_bands(block: &Block, host: &Host, work: impl Fn(Range<usize>) + Sync) {
    let pace = if block.packed_bytes() < LEAST_SHARED_BYTES { Pace::QUIET } else { runtime::pace(host, 1) };
    // The helpers work on this stack.
    deferral::hold();
    let pool = CopyPool::new(pace, Caller::Absent);
    pool.by_ranges(&(0..block.cols), ACROSS_EDGE, work);
    pool.dismiss();
}

/// The column-major block that has the same bytes as this row-major one. A triangle must be square.
pub fn seen_by_columns(block: Block) -> Block {
    let fill = match block.fill {
        Fill::Full => Fill::Full,
        Fill::Triangle(uplo, diagonal) | Fill::Mirrored(uplo, diagonal) => Fill::Triangle(uplo.other(), diagonal),
    };
    Block { rows: block.cols, cols: block.rows, fill, ..block }
}

/// Whether a stored element is NaN.
pub fn has_nan(block: &ValidBlock, host: &Host) -> bool {
    let (block, found) = (**block, AtomicBool::new(false));
    by_bands(&block, host, |cols| {
        // SAFETY: the block is valid until every band is done.
        let valid = unsafe { Valid::new(block) };
        let mut suspects = cols.filter(|&col| pack::has_special(&valid, col));
        found.fetch_or(suspects.any(|col| block.stored_rows(col).any(|row| valid.get(row, col).is_nan())), Relaxed);
    });
    found.into_inner()
}

/// Room for a column-major copy of a row-major matrix. Its pages cost nothing until it is loaded.
pub struct ColumnMajor {
    /// The caller's, whose leading dimension is that of its rows.
    given: Block,
    storage: NonNull<u8>,
}

impl ColumnMajor {
    /// Zeroed room, if there is memory for it.
    pub fn new(given: Block) -> Option<Self> {
        deferral::hold();
        // SAFETY: it takes two sizes, and checks their product.
        let storage = unsafe { libc::calloc(given.cols.max(1), given.packed_column_bytes().max(1)) };
        Some(Self { given, storage: NonNull::new(storage.cast())? })
    }

    /// Where the copy is.
    pub fn matrix(&self) -> Matrix {
        Matrix { ptr: self.storage.as_ptr(), ld: self.given.packed_ld().max(1) }
    }

    /// Calls `copy` with the rows and columns of rectangles that make up the stored elements.
    fn by_rectangles(&self, host: &Host, copy: impl Fn(Range<usize>, Range<usize>) + Sync) {
        let block = self.given;
        by_bands(&block, host, |cols| {
            let [first, last] = [cols.start, cols.end - 1].map(|col| block.stored_rows(col));
            let common = first.start.max(last.start)..first.end.min(last.end);
            copy(common.clone(), cols.clone());
            for col in cols.filter(|_| block.fill != Fill::Full) {
                let rows = block.stored_rows(col);
                copy(rows.start..common.start.min(rows.end), col..col + 1);
                copy(common.end.max(rows.start)..rows.end, col..col + 1);
            }
        });
    }

    /// Copies the stored elements in.
    ///
    /// # Safety
    /// They are readable.
    pub unsafe fn load(&self, host: &Host) {
        let (Block { place, format, .. }, copy) = (self.given, self.matrix());
        // SAFETY: each rectangle is of the caller's stored elements, the copy has room for them, and each thread has
        // its own.
        self.by_rectangles(host, |rows, cols| unsafe { pack::copy_across(place, copy, rows, cols, format, Trans::T) });
    }

    /// Copies them back, and writes nothing else.
    ///
    /// # Safety
    /// They are writable.
    pub unsafe fn store(&self, host: &Host) {
        let (Block { place, format, .. }, copy) = (self.given, self.matrix());
        // SAFETY: each rectangle is of the caller's stored elements, the copy has them, and each thread has its own.
        self.by_rectangles(host, |rows, cols| unsafe { pack::copy_across(copy, place, cols, rows, format, Trans::T) });
    }
}

impl Drop for ColumnMajor {
    fn drop(&mut self) {
        deferral::hold();
        // SAFETY: `calloc` gave it.
        unsafe { libc::free(self.storage.as_ptr().cast()) };
    }
}
