//! The pages under a matrix.

use super::pool::CopyPool;
use crate::op::{Block, Fill};
use crate::watch::page_bytes;
use std::ops::Range;
use std::sync::Arc;

/// Below this, the faults cost less than asking whether there will be any.
const LEAST_FAULTED_BYTES: usize = 2 << 20;
/// What one thread faults in at a time: a huge page.
const FAULT_CHUNK_BYTES: usize = 2 << 20;
/// On more threads than this, faulting ahead fights over the kernel's locks and is slower than the
/// faults that it saves (on an H200's host, 14.7 GB/s on 4 threads and 5.0 on 16).
const MOST_FAULTING_THREADS: usize = 4;

/// From the first byte of a block that is not empty, to just past its last.
pub fn span(block: &Block) -> Range<usize> {
    let start = block.place.ptr as usize;
    start..start + ((block.cols - 1) * block.place.ld + block.rows) * block.format.bytes()
}

/// The pages that lie wholly within `bytes`. The one at either end may hold other data too.
pub fn inner_pages(bytes: Range<usize>) -> Range<usize> {
    let page = page_bytes();
    let start = bytes.start.next_multiple_of(page);
    start..(bytes.end / page * page).max(start)
}

/// Whether every page within the block's span holds some of its elements.
fn is_dense(block: &Block) -> bool {
    block.fill == Fill::Full && (block.place.ld - block.rows) * block.format.bytes() < page_bytes()
}

/// If `output` has never been touched, has the kernel provide its pages in bulk: twice as fast as
/// a fault for each. No byte of it changes. Before Linux 5.14 this does nothing.
pub fn fault_in(output: &Block, pool: &Arc<CopyPool>) {
    const MADV_POPULATE_WRITE: libc::c_int = 23;
    let pages = inner_pages(span(output));
    if pages.len() < LEAST_FAULTED_BYTES || pool.pace().copy_threads > MOST_FAULTING_THREADS || !is_dense(output) {
        return;
    }
    let (middle, mut resident) = (inner_pages(pages.start..pages.start + pages.len() / 2).end, 0);
    // SAFETY: one page is asked about, and the answer is a local.
    if unsafe { libc::mincore(middle as _, 1, &mut resident) } != 0 || resident & 1 != 0 {
        return;
    }
    pool.run(pages.len().div_ceil(FAULT_CHUNK_BYTES), |chunk| {
        let start = pages.start + chunk * FAULT_CHUNK_BYTES;
        // SAFETY: this changes no contents, and on a page that cannot be written it only fails.
        unsafe { libc::madvise(start as _, FAULT_CHUNK_BYTES.min(pages.end - start), MADV_POPULATE_WRITE) };
    });
}
