//! Which of a device's threads takes which job.
//!
//! A lone caller always gets the first stream worker. More are opened while several threads call at once,
//! each with queues and staging of its own, so that their calls pack and run side by side.

use super::activity::Activity;
use super::job::Job;
use crate::engine::MOST_STREAM_WORKERS;
use crate::sys::event_count::EventCount;
use crate::sys::lock;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed, Ordering::SeqCst};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

/// One thread of a device, as others see it.
#[derive(Default)]
pub struct StreamWorker {
    /// Its engine's, once it has one.
    pub heartbeat: OnceLock<Arc<AtomicU64>>,
    pub activity: Activity,
    /// Counts the jobs that it has been given.
    pub jobs_given: EventCount,
    /// The [`Job::allowance`] of the job that it has.
    allowance_millis: AtomicU64,
}

#[derive(Default)]
enum Occupation {
    #[default]
    Closed,
    Opening,
    Idle,
    Given(Arc<Job>),
    Busy,
}

#[derive(Default)]
struct Board {
    occupations: [Occupation; MOST_STREAM_WORKERS],
    queue: VecDeque<Arc<Job>>,
    /// The price of the jobs that have been given and are not finished.
    backlog_seconds: f64,
}

/// The stream workers of one device, and the jobs that wait for one.
#[derive(Default)]
pub struct StreamWorkers {
    workers: [StreamWorker; MOST_STREAM_WORKERS],
    board: Mutex<Board>,
    /// How many have been opened, or have failed to open.
    tried: AtomicUsize,
}

/// Where a job has been put.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Placed {
    WithAWorker,
    InTheQueue,
}

fn may_take(number: usize, job: &Job) -> bool {
    number == 0 || !job.needs_first_worker()
}

impl StreamWorkers {
    pub fn get(&self, number: usize) -> &StreamWorker {
        &self.workers[number]
    }

    /// The stream worker that has `job`, or all of them while it waits for one.
    pub fn working_for(&self, job: &Job) -> &[StreamWorker] {
        job.worker().map_or(&self.workers, |number| &self.workers[number..=number])
    }

    /// A count that goes up while those stream workers make progress.
    pub fn heartbeats(&self, job: &Job) -> u64 {
        self.working_for(job).iter().filter_map(|worker| worker.heartbeat.get()).map(|beats| beats.load(Relaxed)).sum()
    }

    /// How long those stream workers may show none, besides `OFFBLAS_TIMEOUT`.
    pub fn allowance(&self, job: &Job) -> Duration {
        let millis = self.working_for(job).iter().map(|worker| worker.allowance_millis.load(Relaxed));
        Duration::from_millis(millis.max().unwrap_or(0))
    }

    /// The number of a stream worker to open, if fewer than `most` have been tried, none is opening, and `reserve` gets
    /// its memory.
    pub fn begin_opening<T>(&self, most: usize, reserve: impl FnOnce() -> Option<T>) -> Option<(usize, T)> {
        if self.tried.load(SeqCst) >= most.min(MOST_STREAM_WORKERS) {
            return None;
        }
        let mut board = lock(&self.board);
        let number = self.tried.load(SeqCst);
        if number >= MOST_STREAM_WORKERS
            || board.occupations.iter().any(|occupation| matches!(occupation, Occupation::Opening))
        {
            return None;
        }
        let reserved = reserve()?;
        board.occupations[number] = Occupation::Opening;
        self.tried.store(number + 1, SeqCst);
        Some((number, reserved))
    }

    /// Notes that a stream worker did not open. No other is tried after it.
    pub fn fail_opening(&self, number: usize) {
        lock(&self.board).occupations[number] = Occupation::Closed;
        self.tried.store(MOST_STREAM_WORKERS, SeqCst);
    }

    /// Gives the job to the first idle stream worker, or else to the next that comes free.
    pub fn place(&self, job: Arc<Job>) -> Placed {
        let mut board = lock(&self.board);
        job.set_worker(None);
        board.backlog_seconds += job.expected_seconds;
        let is_idle = |number: &usize| matches!(board.occupations[*number], Occupation::Idle);
        let Some(number) = (0..MOST_STREAM_WORKERS).find(is_idle).filter(|&number| may_take(number, &job)) else {
            board.queue.push_back(job);
            return Placed::InTheQueue;
        };
        board.occupations[number] = Occupation::Given(job);
        drop(board);
        self.workers[number].jobs_given.notify();
        Placed::WithAWorker
    }

    /// For a stream worker: it has opened, or has `finished` a job, and is free for the next.
    pub fn come_free(&self, number: usize, finished: Option<&Job>) {
        let mut board = lock(&self.board);
        board.backlog_seconds -= finished.map_or(0.0, |job| job.expected_seconds);
        self.workers[number].allowance_millis.store(0, Relaxed);
        let next = board.queue.iter().position(|job| may_take(number, job));
        board.occupations[number] =
            next.and_then(|index| board.queue.remove(index)).map_or(Occupation::Idle, Occupation::Given);
    }

    /// For a stream worker: the job that it has been given, if any.
    pub fn take(&self, number: usize) -> Option<Arc<Job>> {
        let occupation = &mut lock(&self.board).occupations[number];
        let Occupation::Given(job) = occupation else { return None };
        let job = job.clone();
        *occupation = Occupation::Busy;
        job.set_worker(Some(number));
        self.workers[number].allowance_millis.store(job.allowance().as_millis() as u64, Relaxed);
        Some(job)
    }

    /// The price of what a new job would wait for if it reads a kept matrix: at most, all the others.
    pub fn first_workers_queue_seconds(&self) -> f64 {
        let board = lock(&self.board);
        if matches!(board.occupations[0], Occupation::Idle) { 0.0 } else { board.backlog_seconds.max(0.0) }
    }

    /// The price of what any other would wait for.
    pub fn queue_seconds(&self) -> f64 {
        let board = lock(&self.board);
        if board.occupations.iter().any(|occupation| matches!(occupation, Occupation::Idle)) {
            return 0.0;
        }
        let open = board
            .occupations
            .iter()
            .filter(|occupation| matches!(occupation, Occupation::Given(_) | Occupation::Busy))
            .count();
        board.backlog_seconds.max(0.0) / open.max(1) as f64
    }
}
