//! Counting calls, in a form that the entry stub can add to and a file can hold.

use super::word::Word;
use crate::sys::mapped::Plain;
use std::fmt::Display;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

/// A thread's cell is the top [`CELL_BITS`] of its pointer's low half times this.
pub const CELL_MULTIPLIER: u32 = 0x61c8_8647;
/// There are 2 to the power of this many cells.
pub const CELL_BITS: u32 = 8;

/// How many calls took each route. It is laid out as `offblas.h` says.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
#[expect(missing_docs, reason = "they are a report's")]
pub struct Counts {
    pub host: u64,
    pub device: u64,
    pub recovered: u64,
}

impl std::ops::AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.host += other.host;
        self.device += other.device;
        self.recovered += other.recovered;
    }
}

/// One thread's count of calls on the CPU. With a cache line and a single writer, counting is free.
#[repr(C, align(64))]
struct Cell {
    owner: AtomicUsize,
    calls: AtomicU64,
}

/// The calls of one routine from one group of callers. The stub finds the cells at its start.
#[repr(C)]
pub struct CountPage {
    cells: [Cell; 1 << CELL_BITS],
    /// The calls on the host that are in no cell.
    host: AtomicU64,
    device: AtomicU64,
    recovered: AtomicU64,
    pub(super) routine: Word<24>,
    pub(super) host_blas: Word<1024>,
}

// SAFETY: it is made of integers.
unsafe impl Plain for CountPage {}

impl CountPage {
    /// One in which no thread has a cell.
    pub const fn unused() -> Self {
        Self {
            cells: [const { Cell { owner: AtomicUsize::new(0), calls: AtomicU64::new(0) } }; _],
            host: AtomicU64::new(0),
            device: AtomicU64::new(0),
            recovered: AtomicU64::new(0),
            routine: Word::EMPTY,
            host_blas: Word::EMPTY,
        }
    }

    /// Says what it counts, and which CPU library serves those calls.
    pub fn label(&mut self, routine: impl Display, host_blas: &str) {
        (self.routine, self.host_blas) = (Word::of(routine), Word::of(host_blas));
    }

    /// Counts calls, and claims this thread's cell, so that the stub can count the next.
    #[inline]
    pub fn add(&self, counts: Counts) {
        let thread = crate::sys::threads::pointer();
        let cell = &self.cells[((thread as u32).wrapping_mul(CELL_MULTIPLIER) >> (u32::BITS - CELL_BITS)) as usize];
        if cell.owner.load(Relaxed) == 0 {
            let _ = cell.owner.compare_exchange(0, thread, Relaxed, Relaxed);
        }
        let Counts { host, device, recovered } = counts;
        for (total, count) in [(&self.host, host), (&self.device, device), (&self.recovered, recovered)] {
            if count > 0 {
                total.fetch_add(count, Relaxed);
            }
        }
    }

    /// The calls so far.
    pub fn counts(&self) -> Counts {
        let in_cells: u64 = self.cells.iter().map(|cell| cell.calls.load(Relaxed)).sum();
        Counts {
            host: self.host.load(Relaxed) + in_cells,
            device: self.device.load(Relaxed),
            recovered: self.recovered.load(Relaxed),
        }
    }
}
