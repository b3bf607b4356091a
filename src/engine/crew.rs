//! The threads that copy for one call: the engine's own, the caller's, and packers from a pool.
//!
//! Waking a thread takes longer than copying a mid-sized block, so all of them stay awake from one
//! copy to the next. They sleep when the call ends, or keeps them waiting.

use crate::op::{Block, Fill};
use crate::pack::ACROSS_EDGE;
use crate::sys::bell::{Bell, spin_until};
use crate::sys::process::PerProcess;
use crate::sys::{deferral, lock, threads};
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

/// Memory bandwidth is used up long before cores are.
pub const MOST_HANDS: usize = 16;
/// What one thread copies at a time. Small chunks keep every hand busy to the end of a block.
const CHUNK_BYTES: usize = 64 << 10;
/// How long a thread stays awake with nothing to do. A sleep costs 0.05 to 0.5 ms, so what lasts
/// longer than this loses little by one.
const PATIENCE: Duration = Duration::from_millis(2);

/// How much of the host one call may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pace {
    /// The threads that copy.
    pub hands: usize,
    /// Whether each has a core of its own, on which it may wait by spinning.
    pub spins: bool,
}

impl Pace {
    /// One thread, which sleeps whenever it waits.
    pub const QUIET: Self = Self { hands: 1, spins: false };

    /// How long a thread spins before it sleeps.
    pub fn patience(self) -> Duration {
        if self.spins { PATIENCE } else { Duration::ZERO }
    }
}

/// What the calling thread does while the engine runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Caller {
    /// It is one of the hands, by [`Crew::attend`].
    Helps,
    /// It has other work, or sleeps.
    Absent,
}

/// One copy, in chunks that anybody may take.
struct Task<'a> {
    chunks: usize,
    next: AtomicUsize,
    copy: &'a (dyn Fn(usize) + Sync),
}

impl Task<'_> {
    fn drain(&self) {
        let taken = std::iter::repeat_with(|| self.next.fetch_add(1, Relaxed));
        taken.take_while(|&chunk| chunk < self.chunks).for_each(self.copy);
    }
}

/// The hands of one call.
pub struct Crew {
    pace: Pace,
    caller: Caller,
    /// The task of the moment, or null. Whoever loads it has first said so, in one of the next two.
    task: AtomicPtr<Task<'static>>,
    packers_at_work: AtomicUsize,
    caller_at_work: AtomicBool,
    /// The packers that have been sent for, and have not left.
    packers: AtomicUsize,
    /// Counts the tasks, and the end.
    generation: AtomicUsize,
    over: AtomicBool,
    callers_bell: Bell,
}

impl Crew {
    /// A crew that has sent for nobody yet.
    pub fn new(pace: Pace, caller: Caller) -> Arc<Self> {
        Arc::new(Self {
            pace,
            caller: if pace.hands > 1 { caller } else { Caller::Absent },
            task: AtomicPtr::default(),
            packers_at_work: AtomicUsize::new(0),
            caller_at_work: AtomicBool::new(false),
            packers: AtomicUsize::new(0),
            generation: AtomicUsize::new(0),
            over: AtomicBool::new(false),
            callers_bell: Bell::default(),
        })
    }

    /// What it may take of the host.
    pub fn pace(&self) -> Pace {
        self.pace
    }

    /// Calls `copy` with each of `0..chunks`, on this thread and on whoever joins in.
    pub fn run(self: &Arc<Self>, chunks: usize, copy: impl Fn(usize) + Sync) {
        let task = Task { chunks, next: AtomicUsize::new(0), copy: &copy };
        let others = self.pace.hands.min(chunks).saturating_sub(1);
        if others == 0 {
            return task.drain();
        }
        self.task.store((&raw const task).cast_mut().cast(), SeqCst);
        // The task is on this stack: nobody may still have it when this returns, or unwinds.
        let _guard = TaskGuard(self);
        self.generation.fetch_add(1, SeqCst);
        if self.caller == Caller::Helps {
            self.callers_bell.ring();
        }
        let wanted = match self.caller {
            Caller::Helps => others - 1,
            Caller::Absent => others,
        };
        let missing = wanted.saturating_sub(self.packers.load(SeqCst));
        if missing > 0 {
            self.packers.fetch_add(missing, SeqCst);
            POOL.get().send(self, missing);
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
        let part = |index: usize| cols.start + index * width..cols.end.min(cols.start + (index + 1) * width);
        self.run(cols.len().div_ceil(width), |index| copy(part(index)));
    }

    /// # Safety
    /// This thread is counted in `packers_at_work` or `caller_at_work`.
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
        self.callers_bell.ring();
    }

    /// For the calling thread: helps, if it is to, until there is news or `limit` has passed.
    /// Says whether the call is over.
    pub fn attend(&self, limit: Duration) -> bool {
        deferral::release();
        let heard = self.callers_bell.rings();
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
            self.callers_bell.wait(heard, spin, limit);
        }
        self.over.load(SeqCst)
    }

    /// For a calling thread that is jumping out of [`attend`](Self::attend), perhaps in the middle of a chunk.
    pub fn excuse_caller(&self) {
        self.caller_at_work.store(false, SeqCst);
    }

    /// A packer's whole stay.
    fn serve(&self) {
        loop {
            let heard = self.generation.load(SeqCst);
            self.packers_at_work.fetch_add(1, SeqCst);
            // SAFETY: counted just above.
            unsafe { self.work_on_task() };
            self.packers_at_work.fetch_sub(1, SeqCst);
            if self.over.load(SeqCst) || !spin_until(self.pace.patience(), || self.generation.load(SeqCst) != heard) {
                self.packers.fetch_sub(1, SeqCst);
                return;
            }
        }
    }
}

/// When dropped, takes the task down and waits for the chunks that others have begun.
struct TaskGuard<'a>(&'a Crew);

impl Drop for TaskGuard<'_> {
    fn drop(&mut self) {
        /// A chunk takes microseconds, unless its thread has lost its core or runs a signal handler.
        const NAP: Duration = Duration::from_micros(100);
        let crew = self.0;
        crew.task.store(std::ptr::null_mut(), SeqCst);
        while !spin_until(PATIENCE, || crew.packers_at_work.load(SeqCst) == 0 && !crew.caller_at_work.load(SeqCst)) {
            std::thread::sleep(NAP);
        }
    }
}

static POOL: PerProcess<Pool> = PerProcess::new(Pool::default);

/// The packers of the process.
#[derive(Default)]
struct Pool {
    state: Mutex<PoolState>,
    requested: Condvar,
}

#[derive(Default)]
struct PoolState {
    /// One entry for each packer that a crew has sent for.
    requests: VecDeque<Arc<Crew>>,
    threads: usize,
    idle: usize,
    /// A thread could not be started, and no more are tried.
    exhausted: bool,
}

impl Pool {
    fn send(&'static self, crew: &Arc<Crew>, packers: usize) {
        let mut state = lock(&self.state);
        state.requests.retain(|crew| !crew.over.load(SeqCst));
        state.requests.extend(std::iter::repeat_n(crew, packers).cloned());
        while state.idle < state.requests.len() && state.threads + 1 < threads::count() && !state.exhausted {
            match threads::spawn("offblas-packer", || self.serve()) {
                Ok(()) => {
                    state.threads += 1;
                    state.idle += 1;
                }
                Err(error) => {
                    state.exhausted = true;
                    log::warn!("cannot start a thread to pack with ({error}); offloaded calls will be slower.");
                }
            }
        }
        let wakes_all = state.requests.len() >= state.idle;
        drop(state);
        if wakes_all { self.requested.notify_all() } else { (0..packers).for_each(|_| self.requested.notify_one()) }
    }

    fn serve(&self) {
        let mut state = lock(&self.state);
        loop {
            match state.requests.pop_front() {
                Some(crew) => {
                    state.idle -= 1;
                    drop(state);
                    crew.serve();
                    state = lock(&self.state);
                    state.idle += 1;
                }
                None => state = self.requested.wait(state).unwrap_or_else(PoisonError::into_inner),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_chunk_is_copied_once_before_run_returns() {
        for (hands, spins) in [(1, false), (2, true), (5, true), (5, false)] {
            let crew = Crew::new(Pace { hands, spins }, Caller::Helps);
            std::thread::scope(|scope| {
                scope.spawn(|| while !crew.attend(Duration::from_secs(1)) {});
                for chunks in (0..500).map(|round| round % 40) {
                    let counts: Vec<_> = (0..chunks).map(|_| AtomicUsize::new(0)).collect();
                    crew.run(chunks, |chunk| _ = counts[chunk].fetch_add(1, Relaxed));
                    assert!(counts.iter().all(|count| count.load(Relaxed) == 1));
                }
                crew.dismiss();
            });
        }
    }
}
