//! Proof that a matrix is as it was when it was copied.
//!
//! ```text
//!  |  page  |  page  |  page  |  page  |  page  |
//!        [..======== watched ========= ....]
//!        compared                      compared
//! ```
//!
//! The page at either end may hold other data, whose changes must not count, so those bytes are
//! compared. So are a few samples, in case of a writer that the kernel cannot see.

use super::part;
use super::samples::Position;
use crate::op::{Block, ValidBlock};
use crate::pack::{CopyPool, pages};
use crate::watch::{self, Declined, Watch};
use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::sync::Arc;

/// So many samples are taken, and each use compares the next few.
const SAMPLES: usize = 1024;
const SAMPLES_PER_USE: usize = 64;

/// The bytes of a matrix that share a page with other data.
struct End {
    start: usize,
    bytes: Vec<u8>,
}

impl End {
    /// # Safety
    /// The range is readable.
    unsafe fn read(range: Range<usize>) -> Self {
        let mut bytes = vec![0; range.len()];
        // SAFETY: the range is readable, and the vector is as long.
        unsafe { (range.start as *const u8).copy_to_nonoverlapping(bytes.as_mut_ptr(), range.len()) };
        Self { start: range.start, bytes }
    }

    /// Whether what it has of `span` is the same still.
    ///
    /// # Safety
    /// The first and the last page of `span` are readable, and it lies within that of the matrix.
    unsafe fn holds(&self, span: &Range<usize>) -> bool {
        let both = span.start.max(self.start)..span.end.min(self.start + self.bytes.len());
        // SAFETY: an end lies in the matrix's first or last page, and `span` can reach that only with its own.
        both.is_empty()
            || unsafe { Self::read(both.clone()) }.bytes == self.bytes[both.start - self.start..][..both.len()]
    }
}

struct Sample {
    position: Position,
    bits: u128,
}

pub struct Validator {
    matrix: Block,
    watch: Watch,
    ends: [End; 2],
    samples: Vec<Sample>,
}

impl Validator {
    /// Begins to gather the proof. It covers a copy that is made after this, and before the program's call returns.
    pub fn begin(matrix: ValidBlock) -> Result<Self, Declined> {
        let span = pages::span(&matrix);
        let watch = Watch::start(pages::inner_pages(span.clone()))?;
        // SAFETY: each end lies within a page that has just been found to be mapped, or that holds a stored element.
        let ends = [span.start..watch.pages().start, watch.pages().end..span.end].map(|end| unsafe { End::read(end) });
        let sample = |position: Position| Sample { position, bits: position.read(matrix) };
        let samples = Position::picks(&matrix, RandomState::new().hash_one(())).take(SAMPLES).map(sample).collect();
        Ok(Self { matrix: *matrix, watch, ends, samples })
    }

    /// Whether it is known to prove nothing any more.
    pub fn has_lapsed(&self) -> bool {
        self.watch.has_ended()
    }

    /// Whether `input`, which is a part of the matrix, is unchanged. The number of this use picks its samples.
    pub fn holds(&self, input: ValidBlock, use_number: usize, pool: &Arc<CopyPool>) -> bool {
        let corner = part::within(&self.matrix, &input).expect("it is a part of the matrix").place;
        let in_input = |Position { row, col }| {
            let (row, col) = (row.checked_sub(corner.row)?, col.checked_sub(corner.col)?);
            (col < input.cols && input.stored_rows(col).contains(&row)).then_some(Position { row, col })
        };
        let turn = self.samples.chunks(SAMPLES_PER_USE).nth(use_number % (SAMPLES / SAMPLES_PER_USE));
        let is_same = |sample: &Sample| in_input(sample.position).is_none_or(|at| at.read(input) == sample.bits);
        let (samples_hold, span) = (turn.into_iter().flatten().all(is_same), pages::span(&input));
        // SAFETY: the input is valid, and the first and the last page of its span each hold one of its elements.
        let ends_hold = self.ends.iter().all(|end| unsafe { end.holds(&span) });
        // The kernel is asked last, so that it knows of every change that the samples have met.
        let looks_unwritten = ends_hold && self.watch.is_unwritten(&span, |count, scan| pool.run(count, scan));
        if looks_unwritten && !samples_hold {
            watch::give_up();
        }
        looks_unwritten && samples_hold
    }
}
