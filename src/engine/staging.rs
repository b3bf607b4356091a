//! Pinned host memory. Pinning runs at 1.7 GB/s, so it is done once, while the device starts.

use crate::device::{Fault, HostAddress, OpenDevice, Pinned, PinnedSlice};
use crate::op::{Block, Fill, Matrix};
use crate::pack::{self, Stores};
use crate::routine::Format;
use crate::sys::thread_clock;
use std::collections::VecDeque;
use std::ops::Range;

/// Pieces begin on this boundary, as the columns in them do.
pub const ALIGNMENT: usize = 128;
/// With less than this for a block, no call could gain.
const LEAST_BLOCK_BYTES: usize = 4096;
/// The trial of the host's copy rate moves this much each time: 2 ms of one core.
const TRIAL_BYTES: usize = 16 << 20;

/// Shares out a stretch of memory, whose pieces are given back in the order that they were taken.
pub struct Ring {
    capacity: usize,
    taken: VecDeque<Range<usize>>,
}

impl Ring {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, taken: VecDeque::new() }
    }

    /// The offset of a free piece of this size, if there is one.
    pub fn take(&mut self, bytes: usize) -> Option<usize> {
        let bytes = bytes.next_multiple_of(ALIGNMENT);
        let fitting = |free: Range<usize>| (free.start + bytes <= free.end).then_some(free.start);
        let offset = match self.taken.front().zip(self.taken.back()) {
            None => fitting(0..self.capacity)?,
            // The pieces have wrapped round, and the free room lies between them.
            Some((oldest, newest)) if newest.start < oldest.start => fitting(newest.end..oldest.start)?,
            Some((oldest, newest)) => fitting(newest.end..self.capacity).or_else(|| fitting(0..oldest.start))?,
        };
        self.taken.push_back(offset..offset + bytes);
        Some(offset)
    }

    /// Gives back the oldest piece.
    pub fn release_oldest(&mut self) {
        self.taken.pop_front();
    }
}

/// How one of this host's cores copies into staging.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CopyTrial {
    /// The faster kind of store.
    pub stores: Stores,
    /// Bytes in a second, with those.
    pub rate: f64,
}

/// Room for one block on its way up, and for two tiles on their way down.
pub struct Staging {
    pinned: Pinned,
    block_bytes: usize,
}

impl Staging {
    /// How many blocks it holds.
    pub const BLOCKS: usize = 3;

    /// The size that it gives blocks of at least so many bytes.
    pub fn aligned(block_bytes: usize) -> usize {
        block_bytes.next_multiple_of(ALIGNMENT)
    }

    /// Pins room for blocks of this size, or for smaller ones if that is refused.
    pub fn pin(device: &OpenDevice, block_bytes: usize) -> Result<Self, Fault> {
        let mut block_bytes = Self::aligned(block_bytes);
        loop {
            match device.pin(Self::BLOCKS * block_bytes) {
                Ok(pinned) => return Ok(Self { pinned, block_bytes }),
                Err(Fault::OutOfMemory(_)) if block_bytes >= 2 * LEAST_BLOCK_BYTES => {
                    block_bytes = Self::aligned(block_bytes / 2);
                }
                Err(fault) => return Err(fault),
            }
        }
    }

    /// The largest block that can pass through.
    pub fn block_bytes(&self) -> usize {
        self.block_bytes
    }

    /// The part for uploads.
    pub fn uploads(&self) -> PinnedSlice<'_> {
        self.pinned.all().part(0, self.block_bytes)
    }

    /// The part for downloads.
    pub fn downloads(&self) -> PinnedSlice<'_> {
        self.pinned.all().part(self.block_bytes, 2 * self.block_bytes)
    }

    /// Times a copy from memory into staging with each kind of store, unless the staging is too
    /// small to tell. The clock is the thread's own, since the program is busy meanwhile.
    pub fn try_copying(&mut self) -> Option<CopyTrial> {
        const COLUMN_BYTES: usize = 8 << 10;
        let (rows, cols) = (COLUMN_BYTES / Format::F64.bytes(), TRIAL_BYTES / COLUMN_BYTES);
        let at = |address: HostAddress| Matrix { ptr: address.as_ptr(), ld: rows };
        let copy = |from, to, stores| {
            let block = Block { place: at(from), rows, cols, format: Format::F64, fill: Fill::Full };
            // SAFETY: the staging holds three blocks of this size, and nothing is queued on them.
            unsafe { pack::pack_columns(&block, 0..cols, at(to), stores) }
        };
        let (ring, source) = (self.uploads().start(), self.downloads().start());
        let trial = |stores| {
            // This drives the source out of the cache, as a program's large matrix is.
            copy(ring, source, Stores::NonTemporal);
            let began = thread_clock::seconds();
            copy(source, ring, stores);
            CopyTrial { stores, rate: TRIAL_BYTES as f64 / (thread_clock::seconds() - began) }
        };
        let trials = (self.block_bytes >= TRIAL_BYTES).then(|| [Stores::NonTemporal, Stores::Cached].map(trial))?;
        trials.into_iter().filter(|trial| trial.rate.is_finite()).max_by(|a, b| a.rate.total_cmp(&b.rate))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_never_overlap_and_an_empty_ring_has_all_its_room() {
        let (mut ring, mut held) = (Ring::new(8 * ALIGNMENT), VecDeque::<Range<usize>>::new());
        for bytes in (0..2000).map(|turn| 1 + turn * 7919 % (8 * ALIGNMENT) / (1 + turn % 5)) {
            let start = loop {
                match ring.take(bytes) {
                    Some(start) => break start,
                    None => assert!(held.pop_front().is_some(), "{bytes} bytes were refused"),
                }
                ring.release_oldest();
            };
            assert!(start + bytes <= 8 * ALIGNMENT);
            assert!(held.iter().all(|other| other.end <= start || start + bytes <= other.start));
            held.push_back(start..start + bytes);
        }
    }
}
