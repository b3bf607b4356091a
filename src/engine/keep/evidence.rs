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

use super::samples::Position;
use crate::engine::crew::Crew;
use crate::engine::pages;
use crate::op::{Block, Origin};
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
        // SAFETY: as this function requires.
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

pub struct Evidence {
    matrix: Block,
    watch: Watch,
    ends: [End; 2],
    samples: Vec<Sample>,
}

impl Evidence {
    /// Begins to gather it. A copy that is made after this, and before the matrix's loan ends, is covered.
    ///
    /// # Safety
    /// The stored elements of `matrix` are readable.
    pub unsafe fn begin(matrix: &Block) -> Result<Self, Declined> {
        let span = pages::span(matrix);
        let watch = Watch::start(pages::inner_pages(span.clone()))?;
        // SAFETY: each end lies within a page that has just been found to be mapped, or that holds a stored element.
        let ends = [span.start..watch.pages().start, watch.pages().end..span.end].map(|end| unsafe { End::read(end) });
        // SAFETY: each is of a stored element.
        let sample = |position: Position| Sample { position, bits: unsafe { position.read(matrix) } };
        let samples = Position::picks(matrix, RandomState::new().hash_one(())).take(SAMPLES).map(sample).collect();
        Ok(Self { matrix: *matrix, watch, ends, samples })
    }

    /// Whether it is known to prove nothing any more.
    pub fn has_lapsed(&self) -> bool {
        self.watch.has_ended()
    }

    /// Whether `part` of the matrix is unchanged. The number of this use picks its samples.
    ///
    /// # Safety
    /// The stored elements of `part` are readable. The rest of the matrix need not be.
    pub unsafe fn holds(&self, part: &Block<Origin>, use_number: usize, crew: &Arc<Crew>) -> bool {
        let span = pages::span(&part.within(&self.matrix));
        let is_in_part = |Position { row, col }| {
            let col = col.checked_sub(part.place.col).filter(|&col| col < part.cols);
            col.zip(row.checked_sub(part.place.row)).is_some_and(|(col, row)| part.stored_rows(col).contains(&row))
        };
        let turn = self.samples.chunks(SAMPLES_PER_USE).nth(use_number % (SAMPLES / SAMPLES_PER_USE));
        let mut samples = turn.into_iter().flatten().filter(|sample| is_in_part(sample.position));
        // SAFETY: only stored elements of `part` are read, and the pages at its two ends.
        let (samples_hold, ends_hold) = unsafe {
            (
                samples.all(|sample| sample.position.read(&self.matrix) == sample.bits),
                self.ends.iter().all(|end| end.holds(&span)),
            )
        };
        // The kernel is asked last, so that it knows of every change that the samples have met.
        let looks_unwritten = ends_hold && self.watch.is_unwritten(&span, |count, scan| crew.run(count, scan));
        if looks_unwritten && !samples_hold {
            watch::give_up();
        }
        looks_unwritten && samples_hold
    }
}
