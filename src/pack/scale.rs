//! Finding how large a block's numbers are, with no floating-point operation.

use super::columns::{pack_columns, pack_columns_by};
use super::pool::CopyPool;
use super::runs::{self, Line, Stores, vectorised};
use crate::op::{Block, Diagonal, Fill, Matrix, Place, ValidBlock};
use crate::routine::Format;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// All of a word but its sign.
const MAGNITUDE: u32 = u32::MAX >> 1;

/// The top 32 bits of the largest real or imaginary part, without its sign. Inf and NaN are above every number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Scale(u32);

impl Scale {
    /// Of the stored elements in some columns of a block of floats, without what a real diagonal ignores.
    ///
    /// # Safety
    /// They are readable.
    pub unsafe fn of(block: &Block, cols: Range<usize>) -> Self {
        // SAFETY: the two have the same contract.
        unsafe { Self::by_key(block, cols, |word| word) }
    }

    /// The same after `key` has been applied to each word.
    ///
    /// # Safety
    /// The elements are readable.
    unsafe fn by_key(block: &Block, cols: Range<usize>, key: impl Fn(u32) -> u32 + Copy) -> Self {
        let (format, masks) = (block.format, masks(block.format));
        let column = |col| {
            let scan = |row, bytes: usize| {
                // SAFETY: each use below is of the column's stored elements.
                unsafe { largest(block.place.at(row, col, format).ptr.cast(), bytes / size_of::<u32>(), masks, key) }
            };
            let (stored, of_rows) =
                (block.stored_rows(col), |rows: Range<usize>| scan(rows.start, rows.len() * format.bytes()));
            if !ignores_imaginary_diagonal(block) {
                return of_rows(stored);
            }
            of_rows(stored.start..col).max(scan(col, format.real().bytes())).max(of_rows(col + 1..stored.end))
        };
        Self(cols.map(column).max().unwrap_or(0))
    }

    /// [`pack_columns`], which gives the scale of those columns too, and reads them only once.
    ///
    /// # Safety
    /// As for that.
    pub unsafe fn packing(block: &Block, cols: Range<usize>, to: Matrix, stores: Stores) -> Self {
        type Words = [u32; size_of::<Line>() / size_of::<u32>()];
        let (masks, mut largest) = (masks(block.format), 0);
        // SAFETY: only these columns are read and written. A line is as good as its words, and the other way round.
        unsafe {
            if ignores_imaginary_diagonal(block) {
                pack_columns(block, cols.clone(), to, stores);
                return Self::of(block, cols);
            }
            let words = |line| std::mem::transmute::<Line, Words>(line);
            let fold = |lanes, line| {
                let (lanes, line) = (words(lanes), words(line));
                std::mem::transmute::<Words, Line>(std::array::from_fn(|at| lanes[at].max(line[at] & MAGNITUDE)))
            };
            pack_columns_by(block, cols, to, stores, |run| {
                let lanes = words(runs::copy_folding(run, block.format, stores, fold));
                largest = lanes
                    .iter()
                    .zip(masks.iter().cycle())
                    .fold(largest, |largest, (lane, mask)| largest.max(lane & mask));
            });
        }
        Self(largest)
    }

    /// About that part's size, in a block of this format.
    pub fn value(self, format: Format) -> f64 {
        if format.real() == Format::F64 {
            f64::from_bits(u64::from(self.0) << 32)
        } else {
            f32::from_bits(self.0).into()
        }
    }
}

/// The largest key in a block, found on the pool's threads.
fn largest_key(block: &ValidBlock, pool: &Arc<CopyPool>, key: impl Fn(u32) -> u32 + Copy + Sync) -> Scale {
    let (block, largest): (&Block, _) = (block, AtomicU32::new(0));
    pool.by_columns(block, &(0..block.cols), |cols| {
        // SAFETY: the block is valid, and these are some of its columns.
        _ = largest.fetch_max(unsafe { Scale::by_key(block, cols, key) }.0, Relaxed)
    });
    Scale(largest.into_inner())
}

/// The least size of a real or imaginary part that is not zero, in a block of single precision. Inf if there is none.
pub fn least_nonzero(block: &ValidBlock, pool: &Arc<CopyPool>) -> f32 {
    assert_eq!(block.format.real(), Format::F32);
    // Negating reverses the order of magnitudes, but for zero, which stays the least.
    match largest_key(block, pool, u32::wrapping_neg) {
        Scale(0) => f32::INFINITY,
        Scale(key) => f32::from_bits(key.wrapping_neg() & MAGNITUDE).min(f32::INFINITY),
    }
}

/// About the greatest size of any part. It is NaN if one is.
pub fn greatest(block: &ValidBlock, pool: &Arc<CopyPool>) -> f64 {
    largest_key(block, pool, |word| word).value(block.format)
}

/// For the even and the odd words. A double's lower half is ignored: that of a number below 2^-1042 is
/// all it has, and counts as zero.
fn masks(format: Format) -> [u32; 2] {
    if format.real() == Format::F64 { [0, MAGNITUDE] } else { [MAGNITUDE; 2] }
}

fn ignores_imaginary_diagonal(block: &Block) -> bool {
    let is_complex = block.format != block.format.real();
    is_complex && matches!(block.fill, Fill::Triangle(_, Diagonal::Real) | Fill::Mirrored(_, Diagonal::Real))
}

/// The largest key of some words, of which the even and the odd ones each have a mask.
///
/// # Safety
/// They are readable.
unsafe fn largest(start: *const u32, count: usize, masks: [u32; 2], key: impl Fn(u32) -> u32) -> u32 {
    /// Two cache lines, so that the comparisons do not wait for each other.
    const LANES: usize = 32;
    let whole = count / LANES * LANES;
    vectorised(
        #[inline(always)]
        || {
            let mut lanes = [0; LANES];
            for at in (0..whole).step_by(LANES) {
                // SAFETY: these are among the words.
                let words = unsafe { start.add(at).cast::<[u32; LANES]>().read_unaligned() };
                lanes = std::array::from_fn(|lane| lanes[lane].max(key(words[lane]) & MAGNITUDE));
            }
            // SAFETY: so are these.
            let rest = (whole..count).map(|at| key(unsafe { start.add(at).read_unaligned() }) & masks[at % 2]);
            (0..LANES).map(|lane| lanes[lane] & masks[lane % 2]).chain(rest).max().unwrap_or(0)
        },
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::op::{Call, OwnedCall};
    use crate::routine::{Elem, Kind, Operand, Routine, Scalar};

    #[test]
    fn the_least_part_that_is_not_zero_is_found_wherever_it_is_stored() {
        let subnormal = f32::from_bits(1);
        for (elem, at) in [Elem::S, Elem::C].into_iter().flat_map(|elem| (0..75).map(move |at| (elem, at))) {
            for (odd, others, least) in
                [(-subnormal, 0.7_f32, subnormal), (3.0, -0.0, 3.0), (f32::NAN, 0.0, f32::INFINITY)]
            {
                let value = if elem.is_complex() { Scalar::new(0.0, odd.into()) } else { f64::from(odd).into() };
                let shape = Call::shaped(Routine::new(elem, Kind::Trmm), 75, 1, 75);
                let owned =
                    OwnedCall::new(
                        &shape,
                        1,
                        |_, row, col| if (row, col) == (at, 0) { value } else { f64::from(others).into() },
                    );
                assert_eq!(
                    least_nonzero(&owned.call().operand(Operand::A), &CopyPool::alone()),
                    least,
                    "{elem:?} {at}"
                );
            }
        }
    }

    #[test]
    fn the_largest_part_is_found_wherever_it_is_stored() {
        for (elem, at) in Elem::STANDARD.into_iter().flat_map(|elem| (0..75).map(move |at| (elem, at))) {
            for large in [-3.0, f64::INFINITY, f64::NAN] {
                let value = if elem.is_complex() { Scalar::new(0.1, large) } else { large.into() };
                let shape = Call::shaped(Routine::new(elem, Kind::Trmm), 75, 1, 75);
                let owned =
                    OwnedCall::new(&shape, 1, |_, row, col| if (row, col) == (at, 0) { value } else { 0.7.into() });
                let block = owned.call().block(Operand::A);
                let mut copy = crate::pack::Scratch::for_block(&block);
                // SAFETY: the block is owned, and the scratch is for it.
                let [scale, packing] = unsafe {
                    [Scale::of(&block, 0..75), Scale::packing(&block, 0..75, copy.matrix(), Stores::NonTemporal)]
                };
                assert_eq!(scale, packing);
                let found = scale.value(block.format);
                assert!(found == large.abs() || found.is_nan() && large.is_nan(), "{elem:?} {at}: {found}");
            }
        }
    }
}
