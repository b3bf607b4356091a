//! Cutting a call whose plan would be too large.

use super::limits::Limits;
use super::tiling::Tiling;
use crate::op::{Call, Place};

/// A plan of more kernels than this would itself take much memory, so such a call is planned in parts.
const PART_KERNELS: usize = 1 << 15;
/// With more kernels than this, of blocks smaller than the next, the CPU is faster.
pub const MOST_SMALL_KERNELS: usize = 1 << 18;
const SMALL_BLOCK_ELEMENTS: usize = 256 * 256;

/// If the plan of `call` would be too large: calls with smaller plans that, run in order, compute it.
pub fn halved<P: Place>(call: &Call<P>, limits: &Limits) -> Option<Vec<Call<P>>> {
    let tiling = Tiling::choose(&call.shape(), limits)?;
    let kernels = tiling.kernel_count(&call.shape());
    let has_large_blocks = tiling.m.max(tiling.n) * tiling.k >= SMALL_BLOCK_ELEMENTS;
    let is_worth_cutting = kernels > PART_KERNELS && (has_large_blocks || kernels <= MOST_SMALL_KERNELS);
    let halves = is_worth_cutting.then(|| call.split(&[1.0, 1.0]).concat())?;
    halves.iter().all(|half| tiling.kernel_count(&half.shape()) < kernels).then_some(halves)
}

/// Calls that, run in order, compute `call`, and whose plans are each of a bounded size.
pub fn parts<P: Place>(call: &Call<P>, limits: &Limits) -> Vec<Call<P>> {
    match halved(call, limits) {
        Some(halves) => halves.iter().flat_map(|half| parts(half, limits)).collect(),
        None => vec![*call],
    }
}
