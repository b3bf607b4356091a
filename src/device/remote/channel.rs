//! The shared memory of one stream worker: a ring of requests, room for one answer, and how far each queue has come.
//!
//! One thread of each process uses it.

use super::message::Request;
use crate::device::Event;
use crate::plan::{PerQueue, Queue};
use crate::sys::event_count::EventCount;
use crate::sys::shared_memory::SharedMemory;
use std::cell::UnsafeCell;
use std::mem::MaybeUninit;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};
use std::time::Duration;

/// The requests that may be on their way at once. It divides 2^32, where their count wraps round.
const SLOTS: u32 = 256;
/// The list of a machine's devices is the longest answer.
const ANSWER_BYTES: usize = 64 << 10;

/// What one side writes and the other spins on has a cache line to itself.
#[repr(C, align(64))]
struct Line<T>(T);

/// All zeros is a channel on which nothing has been said.
#[repr(C)]
struct Layout {
    /// It counts the requests.
    posted: Line<EventCount>,
    taken: Line<AtomicU32>,
    /// It counts the answers.
    answered: Line<EventCount>,
    progress: Line<Progress>,
    patience_nanos: AtomicU64,
    /// How long the thread in the device process has had a core.
    core_nanos: AtomicU64,
    answer_bytes: AtomicUsize,
    requests: [UnsafeCell<MaybeUninit<Request>>; SLOTS as usize],
    answer: UnsafeCell<[u8; ANSWER_BYTES]>,
}

#[repr(C)]
struct Progress {
    /// All events of a queue that are below this have succeeded.
    succeeded: PerQueue<AtomicUsize>,
    /// Whether the device process is keeping those up to date.
    is_current: AtomicU32,
}

pub struct Channel(SharedMemory);

impl Channel {
    pub const BYTES: usize = size_of::<Layout>();

    /// `None` if the memory is too small.
    pub fn new(memory: SharedMemory) -> Option<Self> {
        (memory.span().len() >= Self::BYTES).then_some(Self(memory))
    }

    fn layout(&self) -> &Layout {
        // SAFETY: the memory is large enough and begins on a page. Every field is an atomic number or in a cell.
        unsafe { &*(self.0.span().start as *const Layout) }
    }

    /// It counts the requests.
    pub fn posted(&self) -> &EventCount {
        &self.layout().posted.0
    }

    /// It counts the answers.
    pub fn answered(&self) -> &EventCount {
        &self.layout().answered.0
    }

    /// For the program: how many more requests there is room for.
    pub fn free_slots(&self) -> u32 {
        SLOTS.saturating_sub(self.posted().count().wrapping_sub(self.layout().taken.0.load(Acquire)))
    }

    /// For the program, when there is a free slot.
    pub fn post(&mut self, request: Request) {
        let slot = &self.layout().requests[(self.posted().count() % SLOTS) as usize];
        // SAFETY: the other process reads a slot only after the notice below, and has read this one's last request.
        unsafe { slot.get().write(MaybeUninit::new(request)) };
        self.posted().notify();
    }

    /// For the device process: the next request, or else how many there have been.
    pub fn take(&mut self) -> Result<Request, u32> {
        let Layout { taken: Line(taken), requests, .. } = self.layout();
        let count = taken.load(Relaxed);
        if self.posted().count() == count {
            return Err(count);
        }
        // SAFETY: the program runs the same build, has written a request there, and leaves it until the store below.
        let request = unsafe { requests[(count % SLOTS) as usize].get().read().assume_init() };
        taken.store(count.wrapping_add(1), Release);
        Ok(request)
    }

    /// For the device process. An answer that is too long is cut short.
    pub fn answer(&mut self, answer: &[u8]) {
        let (layout, bytes) = (self.layout(), answer.len().min(ANSWER_BYTES));
        // SAFETY: there is room for so many, and the program has read the last answer before it asked again.
        unsafe { layout.answer.get().cast::<u8>().copy_from_nonoverlapping(answer.as_ptr(), bytes) };
        layout.answer_bytes.store(bytes, Relaxed);
        self.answered().notify();
    }

    /// For the program: a copy of the last answer.
    pub fn last_answer(&self) -> Vec<u8> {
        let layout = self.layout();
        let mut answer = vec![0; layout.answer_bytes.load(Relaxed).min(ANSWER_BYTES)];
        // SAFETY: both have that many bytes, and any are valid.
        unsafe { layout.answer.get().cast::<u8>().copy_to_nonoverlapping(answer.as_mut_ptr(), answer.len()) };
        answer
    }

    /// How long either side may spin before it sleeps.
    pub fn patience(&self) -> Duration {
        Duration::from_nanos(self.layout().patience_nanos.load(Relaxed))
    }

    pub fn set_patience(&self, spin: Duration) {
        self.layout().patience_nanos.store(spin.as_nanos() as u64, Relaxed);
    }

    /// How long the thread in the device process had had a core when it last said so.
    pub fn core_seconds(&self) -> f64 {
        Duration::from_nanos(self.layout().core_nanos.load(Relaxed)).as_secs_f64()
    }

    pub fn set_core_seconds(&self, seconds: f64) {
        self.layout().core_nanos.store(Duration::from_secs_f64(seconds).as_nanos() as u64, Relaxed);
    }

    pub fn has_succeeded(&self, queue: Queue, event: Event) -> bool {
        event.0 < self.layout().progress.0.succeeded[queue].load(Acquire)
    }

    /// Says that an event has succeeded, and so have those before it on its queue.
    pub fn note_success(&self, queue: Queue, event: Event) {
        self.layout().progress.0.succeeded[queue].fetch_max(event.0 + 1, Release);
    }

    /// Whether an event that has not succeeded will be seen to without being waited for.
    pub fn is_current(&self) -> bool {
        self.layout().progress.0.is_current.load(Relaxed) != 0
    }

    pub fn set_current(&self, is_current: bool) {
        if self.is_current() != is_current {
            self.layout().progress.0.is_current.store(is_current.into(), Relaxed);
        }
    }
}
