//! Which of a device's threads takes which job.
//!
//! A lone caller always gets the first lane. More are opened while several threads call at once,
//! each with queues and staging of its own, so that their calls pack and run side by side.

use super::activity::Activity;
use super::job::Job;
use crate::engine::MOST_LANES;
use crate::sys::bell::Bell;
use crate::sys::lock;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed, Ordering::SeqCst};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

/// One thread of a device, as others see it.
#[derive(Default)]
pub struct Lane {
    /// Its engine's, once it has one.
    pub heartbeat: OnceLock<Arc<AtomicU64>>,
    pub activity: Activity,
    /// Rings when it has been given a job.
    pub bell: Bell,
    /// The [`Job::allowance`] of the job that it has.
    allowance_millis: AtomicU64,
}

#[derive(Default)]
enum Slot {
    #[default]
    Closed,
    Opening,
    Idle,
    Given(Arc<Job>),
    Busy,
}

#[derive(Default)]
struct Board {
    slots: [Slot; MOST_LANES],
    queue: VecDeque<Arc<Job>>,
    /// The price of the jobs that have been given and are not finished.
    backlog_seconds: f64,
}

/// The lanes of one device, and the jobs that wait for one.
#[derive(Default)]
pub struct Lanes {
    lanes: [Lane; MOST_LANES],
    board: Mutex<Board>,
    /// How many have been opened, or have failed to open.
    tried: AtomicUsize,
}

/// Where a job has been put.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Placed {
    InALane,
    InTheQueue,
}

fn may_take(number: usize, job: &Job) -> bool {
    number == 0 || !job.needs_first_lane()
}

impl Lanes {
    pub fn get(&self, number: usize) -> &Lane {
        &self.lanes[number]
    }

    /// The lane that has `job`, or all of them while it waits for one.
    pub fn working_for(&self, job: &Job) -> &[Lane] {
        job.lane().map_or(&self.lanes, |number| &self.lanes[number..=number])
    }

    /// A count that goes up while those lanes make progress.
    pub fn heartbeats(&self, job: &Job) -> u64 {
        self.working_for(job).iter().filter_map(|lane| lane.heartbeat.get()).map(|beats| beats.load(Relaxed)).sum()
    }

    /// How long those lanes may show none, besides `OFFBLAS_TIMEOUT`.
    pub fn allowance(&self, job: &Job) -> Duration {
        let millis = self.working_for(job).iter().map(|lane| lane.allowance_millis.load(Relaxed));
        Duration::from_millis(millis.max().unwrap_or(0))
    }

    /// The number of a lane to open, if fewer than `most` have been tried, none is opening, and `reserve` gets its memory.
    pub fn begin_opening<T>(&self, most: usize, reserve: impl FnOnce() -> Option<T>) -> Option<(usize, T)> {
        if self.tried.load(SeqCst) >= most.min(MOST_LANES) {
            return None;
        }
        let mut board = lock(&self.board);
        let number = self.tried.load(SeqCst);
        if number >= MOST_LANES || board.slots.iter().any(|slot| matches!(slot, Slot::Opening)) {
            return None;
        }
        let reserved = reserve()?;
        board.slots[number] = Slot::Opening;
        self.tried.store(number + 1, SeqCst);
        Some((number, reserved))
    }

    /// Notes that a lane did not open. No other is tried after it.
    pub fn fail_opening(&self, number: usize) {
        lock(&self.board).slots[number] = Slot::Closed;
        self.tried.store(MOST_LANES, SeqCst);
    }

    /// Gives the job to the first idle lane, or else to the next that comes free.
    pub fn place(&self, job: Arc<Job>) -> Placed {
        let mut board = lock(&self.board);
        job.set_lane(None);
        board.backlog_seconds += job.expected_seconds;
        let is_idle = |number: &usize| matches!(board.slots[*number], Slot::Idle);
        let Some(number) = (0..MOST_LANES).find(is_idle).filter(|&number| may_take(number, &job)) else {
            board.queue.push_back(job);
            return Placed::InTheQueue;
        };
        board.slots[number] = Slot::Given(job);
        drop(board);
        self.lanes[number].bell.ring();
        Placed::InALane
    }

    /// For a lane: it has opened, or has `finished` a job, and is free for the next.
    pub fn come_free(&self, number: usize, finished: Option<&Job>) {
        let mut board = lock(&self.board);
        board.backlog_seconds -= finished.map_or(0.0, |job| job.expected_seconds);
        self.lanes[number].allowance_millis.store(0, Relaxed);
        let next = board.queue.iter().position(|job| may_take(number, job));
        board.slots[number] = next.and_then(|index| board.queue.remove(index)).map_or(Slot::Idle, Slot::Given);
    }

    /// For a lane: the job that it has been given, if any.
    pub fn take(&self, number: usize) -> Option<Arc<Job>> {
        let slot = &mut lock(&self.board).slots[number];
        let Slot::Given(job) = slot else { return None };
        let job = job.clone();
        *slot = Slot::Busy;
        job.set_lane(Some(number));
        self.lanes[number].allowance_millis.store(job.allowance().as_millis() as u64, Relaxed);
        Some(job)
    }

    /// The price of what a new job would wait for if it reads a kept matrix: at most, all the others.
    pub fn first_lanes_queue_seconds(&self) -> f64 {
        let board = lock(&self.board);
        if matches!(board.slots[0], Slot::Idle) { 0.0 } else { board.backlog_seconds.max(0.0) }
    }

    /// The price of what any other would wait for.
    pub fn queue_seconds(&self) -> f64 {
        let board = lock(&self.board);
        if board.slots.iter().any(|slot| matches!(slot, Slot::Idle)) {
            return 0.0;
        }
        let open = board.slots.iter().filter(|slot| matches!(slot, Slot::Given(_) | Slot::Busy)).count();
        board.backlog_seconds.max(0.0) / open.max(1) as f64
    }
}
