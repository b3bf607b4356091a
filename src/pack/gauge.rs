//! How fast several threads copy, for `tune` and the benchmarks.

use super::columns::{Merge, commit_columns, pack_columns};
use super::pool::{Caller, CopyPool, Pace};
use super::runs::Stores;
use super::scratch::Scratch;
use crate::op::{Block, Fill, cuts};
use crate::routine::Format;
use std::time::{Duration, Instant};

/// As much as the engine's uploads keep in flight.
const RING_BYTES: usize = 8 << 20;
/// Each kind of store is timed for this long, and at least so many times.
const LENGTH: Duration = Duration::from_millis(100);
const LEAST_ROUNDS: usize = 3;

/// The bytes in a second that so many threads move for a dgemm of this order: two matrices packed
/// and one committed, with the faster kind of store. It is the median of several rounds.
pub fn copy_rate(order: usize, copy_threads: usize) -> f64 {
    let shape = Block { place: (), rows: order, cols: order, format: Format::F64, fill: Fill::Full };
    let width = shape.columns_in(RING_BYTES).min(order);
    let mut storage = [order, order, order, width].map(|cols| Scratch::for_block(&Block { cols, ..shape }));
    let [a, b, c, ring] = storage.each_mut().map(|scratch| shape.placed(scratch.matrix()));
    let pool = CopyPool::new(Pace { copy_threads, spins: true }, Caller::Absent);
    let pass = |block: &Block, copy: &(dyn Fn(_, _) + Sync)| {
        for cols in cuts(order, width) {
            let packed = block.packed_with(cols.start, ring.place.ptr);
            pool.by_columns(block, &cols, |cols| copy(cols, packed));
        }
    };
    let commit = |block: &Block| {
        // SAFETY: every block is a whole scratch, and the ring has room for `width` of its columns.
        pass(block, &|cols, from| _ = unsafe { commit_columns(block, cols, from, Merge::replacing(block)) })
    };
    // Until it is written, a matrix is one page of zeros.
    [a, b, c].iter().for_each(commit);
    let median_seconds = |stores| {
        let (began, mut rounds) = (Instant::now(), Vec::new());
        while rounds.len() < LEAST_ROUNDS || began.elapsed() < LENGTH {
            let start = Instant::now();
            for block in [&a, &b] {
                // SAFETY: as above.
                pass(block, &|cols, to| unsafe { pack_columns(block, cols, to, stores) });
            }
            commit(&c);
            rounds.push(start.elapsed());
        }
        rounds.sort_unstable();
        rounds[rounds.len() / 2]
    };
    let seconds = median_seconds(Stores::Cached).min(median_seconds(Stores::NonTemporal)).as_secs_f64();
    pool.dismiss();
    3.0 * shape.packed_bytes() as f64 / seconds
}
