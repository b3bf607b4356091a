//! Copying a whole block, on this thread or on the pool's.

use super::columns::{Merge, commit_columns, pack_columns};
use super::runs::Stores;
use crate::op::Block;
use crate::sys::threads;
use std::ops::Range;

/// What one of the pool's threads copies at a time: enough to pay for waking it.
const POOL_CHUNK_BYTES: usize = 512 << 10;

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
    let to = block.packed_with(0, to);
    // SAFETY: the block is readable, `to` has room for all of it, and each thread has its own columns.
    by_columns(block, threaded, |cols| unsafe { pack_columns(block, cols, to, Stores::Cached) });
}

/// [`commit_columns`], overwriting a whole block.
///
/// # Safety
/// The block's stored elements are writable, and `from` is readable for `block.packed_bytes()`.
pub unsafe fn commit(block: &Block, from: *mut u8, threaded: bool) {
    let from = block.packed_with(0, from);
    let merge = Merge::Replace(Stores::Cached);
    // SAFETY: the block is writable, `from` holds all of it, and each thread has its own columns.
    by_columns(block, threaded, |cols| _ = unsafe { commit_columns(block, cols, from, merge) });
}
