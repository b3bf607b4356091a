//! The threads that copy for one call: the engine's own, the caller's, and helpers from the process's pool.
//!
//! Waking a thread takes longer than copying a mid-sized block, so all of them stay awake from one
//! copy to the next. They sleep when the call ends, or keeps them waiting.

use super::across::ACROSS_EDGE;
use crate::op::{Block, Fill};
use crate::sys::event_count::{EventCount, spin_until};
use crate::sys::{deferral, threads};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::time::Duration;

/// Memory bandwidth is used up long before cores are.
pub const MOST_COPY_THREADS: usize = 16;
/// What one thread copies at a time. Small chunks keep every thread busy to the end of a block.
pub const CHUNK_BYTES: usize = 64 << 10;
/// How long a thread stays awake with nothing to do. A sleep costs 0.05 to 0.5 ms, so what lasts
/// longer than this loses little by one.
const PATIENCE: Duration = Duration::from_millis(2);

/// How much of the host one call may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pace {
    /// The threads that copy.
    pub copy_threads: usize,
    /// Whether each has a core of its own, on which it may wait by spinning.
    pub spins: bool,
}

impl Pace {
    /// One thread, which sleeps whenever it waits.
    pub const QUIET: Self = Self { copy_threads: 1, spins: false };

    /// How long a thread spins before it sleeps.
    pub fn patience(self) -> Duration {
        if self.spins { PATIENCE } else { Duration::ZERO }
    }
}

/// What the calling thread does while the engine runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Caller {
    /// It is one of those that copy, by [`CopyPool::attend`].
    Helps,
    /// It has other work, or sleeps.
    Absent,
}

/// One copy, in chunks that anybody may take.
struct Copying<'a> {
    chunks: usize,
    next: AtomicUsize,
    copy: &'a (dyn Fn(usize) + Sync),
}

impl Copying<'_> {
    fn drain(&self) {
        let taken = std::iter::repeat_with(|| self.next.fetch_add(1, Relaxed));
        taken.take_while(|&chunk| chunk < self.chunks).for_each(self.copy);
    }
}

/// The threads that copy for one call.
pub struct CopyPool {
    pace: Pace,
    caller: Caller,
    /// The task of the moment, or null. Whoever loads it has first said so, in one of the next two.
    task: AtomicPtr<Copying<'static>>,
    helpers_at_work: AtomicUsize,
    caller_at_work: AtomicBool,
    /// The helpers that have been sent for, and have not left.
    helpers: AtomicUsize,
    /// Counts the tasks, and the end.
    generation: AtomicUsize,
    over: AtomicBool,
    news_for_caller: EventCount,
}

impl CopyPool {
    /// One that has no helpers yet.
    pub fn new(pace: Pace, caller: Caller) -> Arc<Self> {
        Arc::new(Self {
            pace,
            caller: if pace.copy_threads > 1 { caller } else { Caller::Absent },
            task: AtomicPtr::default(),
            helpers_at_work: AtomicUsize::new(0),
            caller_at_work: AtomicBool::new(false),
            helpers: AtomicUsize::new(0),
            generation: AtomicUsize::new(0),
            over: AtomicBool::new(false),
            news_for_caller: EventCount::default(),
        })
    }

    /// Only the thread that uses it.
    pub fn alone() -> Arc<Self> {
        Self::new(Pace::QUIET, Caller::Absent)
    }

    /// What it may take of the host.
    pub fn pace(&self) -> Pace {
        self.pace
    }

    /// Calls `copy` with each of `0..chunks`, on this thread and on whoever joins in.
    pub fn run(self: &Arc<Self>, chunks: usize, copy: impl Fn(usize) + Sync) {
        let task = Copying { chunks, next: AtomicUsize::new(0), copy: &copy };
        let others = self.pace.copy_threads.min(chunks).saturating_sub(1);
        if others == 0 {
            return task.drain();
        }
        self.task.store((&raw const task).cast_mut().cast(), SeqCst);
        // The task is on this stack: nobody may still have it when this returns, or unwinds.
        let _guard = CopyingGuard(self);
        self.generation.fetch_add(1, SeqCst);
        if self.caller == Caller::Helps {
            self.news_for_caller.notify();
        }
        let wanted = match self.caller {
            Caller::Helps => others - 1,
            Caller::Absent => others,
        };
        for _ in self.helpers.load(SeqCst)..wanted {
            self.helpers.fetch_add(1, SeqCst);
            let own = self.clone();
            threads::offer(move || own.serve());
        }
        task.drain();
    }

    /// The same for ranges that make up `cols` of `block`.
    pub fn by_columns(self: &Arc<Self>, block: &Block, cols: &Range<usize>, copy: impl Fn(Range<usize>) + Sync) {
        let width = match block.fill {
            // Mirroring reads across the columns, so a narrow range would use little of each cache line.
            Fill::Mirrored(..) => block.columns_in(CHUNK_BYTES).max(ACROSS_EDGE),
            Fill::Full | Fill::Triangle(..) => block.columns_in(CHUNK_BYTES),
        };
        self.by_ranges(cols, width, copy);
    }

    /// The same for ranges of this width.
    pub fn by_ranges(self: &Arc<Self>, cols: &Range<usize>, width: usize, copy: impl Fn(Range<usize>) + Sync) {
        let part = |index: usize| cols.start + index * width..cols.end.min(cols.start + (index + 1) * width);
        self.run(cols.len().div_ceil(width), |index| copy(part(index)));
    }

    /// # Safety
    /// This thread is counted in `helpers_at_work` or `caller_at_work`.
    unsafe fn work_on_task(&self) {
        // SAFETY: `run` keeps the task alive until no thread is counted.
        if let Some(task) = unsafe { self.task.load(SeqCst).as_ref() } {
            task.drain();
        }
    }

    /// Sends everybody away: the call is over.
    pub fn dismiss(&self) {
        self.over.store(true, SeqCst);
        self.generation.fetch_add(1, SeqCst);
        self.news_for_caller.notify();
    }

    /// For the calling thread: helps, if it is to, until there is news or `limit` has passed.
    /// Says whether the call is over.
    pub fn attend(&self, limit: Duration) -> bool {
        deferral::release();
        let heard = self.news_for_caller.count();
        let spin = match self.caller {
            Caller::Helps => {
                self.caller_at_work.store(true, SeqCst);
                // SAFETY: counted just above.
                unsafe { self.work_on_task() };
                self.caller_at_work.store(false, SeqCst);
                self.pace.patience()
            }
            Caller::Absent => Duration::ZERO,
        };
        if !self.over.load(SeqCst) {
            deferral::release();
            self.news_for_caller.wait(heard, spin, limit);
        }
        self.over.load(SeqCst)
    }

    /// For a calling thread that is jumping out of [`attend`](Self::attend), perhaps in the middle of a chunk.
    pub fn excuse_caller(&self) {
        self.caller_at_work.store(false, SeqCst);
    }

    /// A helper's whole stay.
    fn serve(&self) {
        loop {
            let heard = self.generation.load(SeqCst);
            self.helpers_at_work.fetch_add(1, SeqCst);
            // SAFETY: counted just above.
            unsafe { self.work_on_task() };
            self.helpers_at_work.fetch_sub(1, SeqCst);
            if self.over.load(SeqCst) || !spin_until(self.pace.patience(), || self.generation.load(SeqCst) != heard) {
                self.helpers.fetch_sub(1, SeqCst);
                return;
            }
        }
    }
}

/// When dropped, takes the task down and waits for the chunks that others have begun.
struct CopyingGuard<'a>(&'a CopyPool);

impl Drop for CopyingGuard<'_> {
    fn drop(&mut self) {
        /// A chunk takes microseconds, unless its thread has lost its core or runs a signal handler.
        const NAP: Duration = Duration::from_micros(100);
        let pool = self.0;
        pool.task.store(std::ptr::null_mut(), SeqCst);
        while !spin_until(PATIENCE, || pool.helpers_at_work.load(SeqCst) == 0 && !pool.caller_at_work.load(SeqCst)) {
            std::thread::sleep(NAP);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_chunk_is_copied_once_before_run_returns() {
        for (copy_threads, spins) in [(1, false), (2, true), (5, true), (5, false)] {
            let pool = CopyPool::new(Pace { copy_threads, spins }, Caller::Helps);
            std::thread::scope(|scope| {
                scope.spawn(|| while !pool.attend(Duration::from_secs(1)) {});
                for chunks in (0..500).map(|round| round % 40) {
                    let counts: Vec<_> = (0..chunks).map(|_| AtomicUsize::new(0)).collect();
                    pool.run(chunks, |chunk| _ = counts[chunk].fetch_add(1, Relaxed));
                    assert!(counts.iter().all(|count| count.load(Relaxed) == 1));
                }
                pool.dismiss();
            });
        }
    }
}
