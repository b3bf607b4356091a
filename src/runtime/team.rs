//! One call, or a piece of one, on its devices.

use super::job::{Content, Ending, Errand, Job, Piece};
use super::worker::Worker;
use crate::device::Class;
use crate::engine::{Caller, Crew, Effort, Ledger, Pace, Sightings, Sizing, Stop};
use crate::model::Card;
use crate::op::{Call, ValidCall};
use crate::pack::Specials;
use crate::plan;
use crate::route::Reason;
use crate::routine::Entry;
use crate::sys::guest;
use std::cell::Cell;
use std::sync::Arc;
use std::time::Instant;

/// Another device joins a call only if each then has this many rows or columns.
const LEAST_SHARE: usize = 128;

/// The devices that would share a call, the least busy first. There is at least one.
pub struct Team {
    members: Vec<&'static Worker>,
    /// For each of them.
    pace: Pace,
    sizing: Sizing,
    callers: usize,
    /// The inputs that its one member is to keep.
    pub sightings: Sightings,
}

/// What a team has made of a call.
#[derive(Default)]
pub struct Attempt<'a> {
    pub effort: Effort,
    /// Whether any device finished its part.
    pub succeeded: bool,
    pub faulted: bool,
    /// The parts that failed `OFFBLAS_VERIFY`.
    pub rejected: u64,
    pub specials: Specials,
    /// The calls that the CPU must still run.
    pub remainder: Vec<ValidCall<'a>>,
    /// Whether that is less than the whole call.
    pub has_written: bool,
    /// When the last device was done.
    pub ended: Option<Instant>,
    /// What the devices' threads took of the host.
    pub core_seconds: f64,
}

impl Team {
    /// As many of the devices that can run `call` as it has work for. They share one caller's `pace`.
    /// An operation that goes whole has one.
    pub fn pick(
        workers: &'static [Arc<Worker>],
        call: &Call<()>,
        is_whole: bool,
        pace: Pace,
        callers: usize,
        sizing: Sizing,
    ) -> Result<Self, Reason> {
        let mut members: Vec<&Worker> =
            workers.iter().map(Arc::as_ref).filter(|worker| worker.runs(call.routine)).collect();
        if members.is_empty() {
            let any_alive = workers.iter().any(|worker| worker.is_alive());
            return Err(if any_alive { Reason::Unsupported } else { Reason::NoDevice });
        }
        // On a fixed route, a device may take the place only of one of its own make, which gives the same bits.
        let make = |worker: &Worker| match sizing {
            Sizing::AsFound => None,
            Sizing::Fixed { .. } => workers.iter().position(|other| other.info.label() == worker.info.label()),
        };
        members.sort_by_cached_key(|worker| (make(worker), worker.queue_seconds().to_bits()));
        members.truncate(if is_whole { 1 } else { (call.free_len() / LEAST_SHARE).max(1) });
        // A CPU device needs every core for its kernels.
        let has_cores = members.len() <= pace.hands && members.iter().all(|worker| worker.info.class != Class::Cpu);
        let pace = Pace { hands: (pace.hands / members.len()).max(1), spins: pace.spins && has_cores };
        let sizing = match sizing {
            Sizing::AsFound => sizing,
            Sizing::Fixed { hands } => Sizing::Fixed { hands: (hands / members.len()).max(1) },
        };
        Ok(Self { members, pace, sizing, callers, sightings: Sightings::default() })
    }

    pub fn members(&self) -> &[&'static Worker] {
        &self.members
    }

    pub fn leader(&self) -> &'static Worker {
        self.members[0]
    }

    /// The threads that are taken to copy for each member.
    pub fn hands(&self) -> usize {
        match self.sizing {
            Sizing::AsFound => self.pace.hands,
            Sizing::Fixed { hands } => hands,
        }
    }

    /// The model that a member's part is priced and cut by.
    fn card<'w>(&self, worker: &'w Worker) -> &'w Card {
        match self.sizing {
            Sizing::AsFound => &worker.card,
            Sizing::Fixed { .. } => &worker.fixed.card,
        }
    }

    /// How fast each member is on `call`, against the leader.
    fn speeds(&self, call: &Call<()>) -> Vec<f64> {
        let seconds = |worker: &Worker| Some(self.card(worker).price(call, self.hands())?.total_seconds);
        let others = self.members[1..].iter().map(|worker| seconds(self.leader()).zip(seconds(worker)));
        std::iter::once(1.0).chain(others.map(|times| times.map_or(1.0, |(leader, own)| leader / own))).collect()
    }

    /// How many times faster the team is than its leader.
    pub fn speedup(&self, call: &Call<()>) -> f64 {
        self.speeds(call).iter().sum()
    }

    /// Runs the call, of which `on_host` gets `host_share` meanwhile. Its price is `expected_seconds`.
    pub fn run<'a>(
        &self,
        call: &ValidCall<'a>,
        host_share: f64,
        expected_seconds: f64,
        on_host: impl FnOnce(&[ValidCall]),
    ) -> Attempt<'a> {
        let mut weights = self.speeds(&call.shape());
        if host_share > 0.0 {
            weights.push(weights.iter().sum::<f64>() * host_share / (1.0 - host_share));
        }
        let mut parts = if weights.len() == 1 { vec![vec![*call]] } else { call.split(&weights) };
        let own = parts.split_off(self.members.len()).concat();
        let assigned = self.members.iter().zip(parts).filter(|(_, part)| !part.is_empty());
        let jobs: Vec<_> = assigned
            .enumerate()
            .map(|(place, (&worker, part))| {
                // The host's share has the cores, and the caller can wait on only one job at a time.
                let pace = Pace { spins: self.pace.spins && own.is_empty(), ..self.pace };
                let caller = if place == 0 && own.is_empty() { Caller::Helps } else { Caller::Absent };
                Assignment::new(self, worker, &part, Crew::new(pace, caller), expected_seconds)
            })
            .collect();

        let handed: Vec<_> = jobs.iter().map(|assigned| (assigned.worker, &assigned.job)).collect();
        // SAFETY: the calls are valid, and the parts write separate tiles.
        unsafe { self.see_through(&handed, || on_host(&own)) };

        let mut attempt = Attempt { has_written: !own.is_empty(), ..Attempt::default() };
        jobs.iter().for_each(|assigned| attempt.add(assigned));
        attempt
    }

    /// Runs an errand on the leader. Its price is `expected_seconds`.
    ///
    /// # Safety
    /// Its arrays are valid until this returns.
    pub unsafe fn run_errand(&self, entry: Entry, errand: Arc<dyn Errand>, expected_seconds: f64) -> Ending {
        let job = Job::new(
            entry,
            Content::Errand(errand),
            Crew::new(self.pace, Caller::Helps),
            self.sizing,
            expected_seconds,
        );
        // SAFETY: as this function requires.
        unsafe { self.see_through(&[(self.leader(), &job)], || ()) };
        job.ending().expect("it has been waited for").clone()
    }

    /// Hands each job to its device, does something `meanwhile`, and waits for them on every way out.
    ///
    /// # Safety
    /// The jobs' arrays are valid until this returns, and no two jobs write the same element.
    unsafe fn see_through(&self, jobs: &[(&'static Worker, &Arc<Job>)], meanwhile: impl FnOnce()) {
        let submitted = Cell::new(0);
        let work = || {
            for &(worker, job) in jobs {
                // SAFETY: as this function requires, and each job is waited for.
                unsafe { worker.submit(job.clone(), self.callers) };
                submitted.set(submitted.get() + 1);
            }
            meanwhile();
            jobs.iter().for_each(|(worker, job)| worker.wait(job));
        };
        // If a signal handler jumps out of the call, the program may free its matrices at once.
        let take_back = || {
            for (_, job) in jobs {
                job.withdraw();
                job.crew.excuse_caller();
            }
            let running = jobs[..submitted.get()].iter().filter(|(_, job)| job.ending().is_none());
            running.for_each(|(worker, job)| worker.wait(job));
        };
        guest::finally(work, take_back);
    }
}

/// One device's part of a call.
struct Assignment<'a> {
    worker: &'static Worker,
    job: Arc<Job>,
    /// The calls of the job's pieces.
    calls: Vec<ValidCall<'a>>,
}

impl<'a> Assignment<'a> {
    fn new(
        team: &Team,
        worker: &'static Worker,
        part: &[ValidCall<'a>],
        crew: Arc<Crew>,
        expected_seconds: f64,
    ) -> Self {
        let card = team.card(worker);
        let planned = |call: &ValidCall<'a>| call.cut(|call| plan::parts(call, card.limits()));
        let calls: Vec<_> = part.iter().flat_map(planned).collect();
        let piece = |call: &ValidCall| Piece {
            call: **call,
            ways: card.ways(&call.shape(), team.hands()),
            sightings: team.sightings.clone(),
            ledger: Ledger::default(),
        };
        let job = Job::new(
            part[0].routine.into(),
            Content::Pieces(calls.iter().map(piece).collect()),
            crew,
            team.sizing,
            expected_seconds,
        );
        Self { worker, job, calls }
    }
}

impl<'a> Attempt<'a> {
    fn add(&mut self, Assignment { worker, job, calls }: &Assignment<'a>) {
        let ending = job.ending().expect("it has been waited for");
        self.ended = self.ended.max(Some(ending.at));
        self.core_seconds += ending.core_seconds;
        match &ending.result {
            Ok(effort) => {
                self.effort += *effort;
                self.succeeded = true;
            }
            Err(Stop::Fault(_) | Stop::Lacking(..)) => self.faulted = true,
            Err(Stop::Rejected) => {
                worker.warn_of_rejection(&job.pieces()[0].call);
                self.faulted = true;
                self.rejected += 1;
            }
            Err(Stop::Untrusted(_) | Stop::NoRoom | Stop::Revoked) => {}
        }
        for (call, Piece { ledger, .. }) in calls.iter().zip(job.pieces()) {
            let (matrices, rest) = (call.matrices(), ledger.remainder(&call.at_origins()));
            self.has_written |= rest.is_some();
            match rest {
                Some(rest) => self.remainder.extend(rest.iter().map(|left| matrices.call(left))),
                None => self.remainder.push(*call),
            }
            self.specials |= ledger.specials();
        }
    }
}
