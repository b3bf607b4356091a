//! One operation, or a piece of one, on its devices.

use super::cost_model::cost_model;
use super::device::ManagedDevice;
use super::job::{Content, Job};
use crate::cache::Lookups;
use crate::check::Grading;
use crate::device::Class;
use crate::engine::{CommitLog, DeviceTask, HostAccess, Sizing, Stop, TransferStats};
use crate::op::{Matrices, Operation, ValidCall, ValidOperation};
use crate::pack::{Caller, CopyPool, Pace};
use crate::plan;
use crate::policy::Reason;
use crate::sys::guest;
use std::cell::Cell;
use std::sync::Arc;
use std::time::Instant;

/// Another device joins a call only if each then has this many rows or columns.
const LEAST_SHARE: usize = 128;

/// The devices that would share an operation, the least busy first. There is at least one.
pub struct DeviceGroup {
    members: Vec<&'static ManagedDevice>,
    /// For each of them.
    pace: Pace,
    sizing: Sizing,
    callers: usize,
    /// The inputs that its one member is to keep.
    pub lookups: Lookups,
}

/// What a group has made of an operation.
#[derive(Default)]
pub struct Attempt<'a> {
    /// Of the devices that have finished their parts.
    pub stats: TransferStats,
    /// Why each of the others has not.
    pub stops: Vec<Stop>,
    /// What the devices were given, and how far each came.
    tasks: Vec<(ValidOperation<'a>, CommitLog)>,
    /// When the last device was done.
    pub ended: Option<Instant>,
    /// What the devices' threads took of the host.
    pub core_seconds: f64,
}

impl<'a> Attempt<'a> {
    pub fn logs(&self) -> impl Iterator<Item = &CommitLog> {
        self.tasks.iter().map(|(_, log)| log)
    }

    /// Calls `visit` with the level-3 calls that are still to be run.
    pub fn for_remainder(&self, mut visit: impl FnMut(ValidCall<'a>)) {
        for (arrays, log) in &self.tasks {
            match log.plan.as_ref().filter(|_| log.committed > 0) {
                Some(plan) => plan.for_remainder(arrays, log.committed, &mut visit),
                None => arrays.calls().for_each(&mut visit),
            }
        }
    }
}

/// One device's part of an operation.
struct Assignment<'a> {
    device: &'static ManagedDevice,
    job: Arc<Job>,
    /// The arrays of the job's tasks.
    arrays: Vec<ValidOperation<'a>>,
}

impl DeviceGroup {
    /// As many of the devices that can run `operation` as it has work for. They share one caller's `pace`.
    pub fn pick(
        devices: &'static [Arc<ManagedDevice>],
        operation: &Operation,
        pace: Pace,
        callers: usize,
        sizing: Sizing,
    ) -> Result<Self, Reason> {
        let routine = operation.judged_call().routine;
        let mut members: Vec<_> = devices.iter().map(Arc::as_ref).filter(|device| device.runs(routine)).collect();
        if members.is_empty() {
            let any_alive = devices.iter().any(|device| device.is_alive());
            return Err(if any_alive { Reason::Unsupported } else { Reason::NoDevice });
        }
        // On a fixed route, a device may take the place only of one of its own make, which gives the same bits.
        let make = |device: &ManagedDevice| match sizing {
            Sizing::AsFound | Sizing::AsFoundUnlessShort => None,
            Sizing::Fixed => devices.iter().position(|other| other.info.label() == device.info.label()),
        };
        members.sort_by_cached_key(|device| (make(device), device.queue_seconds().to_bits()));
        members.truncate(operation.call().map_or(1, |call| (call.free_len() / LEAST_SHARE).max(1)));
        // A CPU device needs every core for its kernels.
        let has_cores =
            members.len() <= pace.copy_threads && members.iter().all(|device| device.info.class != Class::Cpu);
        let pace = Pace { copy_threads: (pace.copy_threads / members.len()).max(1), spins: pace.spins && has_cores };
        Ok(Self { members, pace, sizing, callers, lookups: Lookups::default() })
    }

    pub fn members(&self) -> &[&'static ManagedDevice] {
        &self.members
    }

    pub fn leader(&self) -> &'static ManagedDevice {
        self.members[0]
    }

    /// The threads that are taken to copy for each member.
    pub fn copy_threads(&self) -> usize {
        match self.sizing {
            Sizing::AsFound | Sizing::AsFoundUnlessShort => self.pace.copy_threads,
            Sizing::Fixed => (cost_model().fixed_copy_threads() / self.members.len()).max(1),
        }
    }

    /// How fast each member is on `operation`, against the leader.
    fn speeds(&self, operation: &Operation) -> Vec<f64> {
        let seconds = |device: &ManagedDevice| {
            Some(device.model_for(self.sizing).price(operation, self.copy_threads())?.total_seconds)
        };
        let others = self.members[1..].iter().map(|device| seconds(self.leader()).zip(seconds(device)));
        std::iter::once(1.0).chain(others.map(|times| times.map_or(1.0, |(leader, own)| leader / own))).collect()
    }

    /// How many times faster the group is than its leader.
    pub fn speedup(&self, operation: &Operation) -> f64 {
        self.speeds(operation).iter().sum()
    }

    /// Runs an operation, which is all or a part of the call that has the `enclosing` matrices. Its price is
    /// `expected_seconds`. Meanwhile `on_host` gets the `host_share` of a level-3 call.
    pub fn run<'a>(
        &self,
        arrays: ValidOperation<'a>,
        enclosing: Matrices<'a>,
        grading: Grading,
        host_share: f64,
        expected_seconds: f64,
        on_host: impl FnOnce(&[ValidCall]),
    ) -> Attempt<'a> {
        let operation = arrays.operation();
        let (parts, own) = self.split(arrays, &operation, host_share);
        let assign = |(place, (&device, arrays)): (usize, (&&'static ManagedDevice, Vec<ValidOperation<'a>>))| {
            let task = |&arrays: &ValidOperation<'a>| {
                let operation = arrays.operation();
                let variant = device.model_for(self.sizing).variant(&operation, self.copy_threads());
                // SAFETY: `see_through` withdraws the arrays and waits, on every way out. No two parts write one
                // element.
                let access = unsafe { HostAccess::new(arrays, enclosing) };
                DeviceTask { operation, variant, grading, lookups: self.lookups.within(&arrays), access }
            };
            // The host's share has the cores, and the caller can wait on only one job at a time.
            let pace = Pace { spins: self.pace.spins && own.is_empty(), ..self.pace };
            let pool = CopyPool::new(pace, if place == 0 && own.is_empty() { Caller::Helps } else { Caller::Absent });
            let content = Content::Tasks(arrays.iter().map(task).collect());
            Assignment {
                device,
                job: Job::new(operation.entry(), content, pool, self.sizing, expected_seconds),
                arrays,
            }
        };
        let assignments: Vec<_> =
            self.members.iter().zip(parts).filter(|(_, part)| !part.is_empty()).enumerate().map(assign).collect();
        self.see_through(&assignments, || on_host(&own));

        let mut attempt = Attempt::default();
        for Assignment { device, job, arrays } in assignments {
            let completion = job.completion().expect("it has been waited for");
            attempt.ended = attempt.ended.max(Some(completion.at));
            attempt.core_seconds += completion.core_seconds;
            match &completion.result {
                Ok(stats) => attempt.stats += *stats,
                Err(stop) => attempt.stops.push(stop.clone()),
            }
            if let Err(Stop::Rejected) = completion.result {
                device.warn_of_rejection(&operation);
            }
            attempt.tasks.extend(arrays.into_iter().zip(job.tasks().iter().map(|task| task.access.end())));
        }
        attempt
    }

    /// What each member gets of an operation, in parts that each have a plan of bounded size, and what the host gets.
    fn split<'a>(
        &self,
        arrays: ValidOperation<'a>,
        operation: &Operation,
        host_share: f64,
    ) -> (Vec<Vec<ValidOperation<'a>>>, Vec<ValidCall<'a>>) {
        let ValidOperation::Blas(call) = arrays else { return (vec![vec![arrays]], Vec::new()) };
        let mut weights = self.speeds(operation);
        if host_share > 0.0 {
            weights.push(weights.iter().sum::<f64>() * host_share / (1.0 - host_share));
        }
        let mut shares = if weights.len() == 1 { vec![vec![call]] } else { call.split(&weights) };
        let own = shares.split_off(self.members.len()).concat();
        let in_parts = |(device, share): (&&ManagedDevice, Vec<ValidCall<'a>>)| {
            let limits = device.model_for(self.sizing).limits();
            share.iter().flat_map(|call| call.cut(|call| plan::parts(call, limits))).map(ValidOperation::Blas).collect()
        };
        (self.members.iter().zip(shares).map(in_parts).collect(), own)
    }

    /// Hands each job to its device, does something `meanwhile`, and waits for them on every way out.
    fn see_through(&self, assignments: &[Assignment], meanwhile: impl FnOnce()) {
        let submitted = Cell::new(0);
        let work = || {
            for Assignment { device, job, .. } in assignments {
                device.submit(job.clone(), self.callers);
                submitted.set(submitted.get() + 1);
            }
            meanwhile();
            assignments.iter().for_each(|Assignment { device, job, .. }| device.wait(job));
        };
        // If a signal handler jumps out of the call, the program may free its matrices at once.
        let take_back = || {
            for Assignment { job, .. } in assignments {
                job.withdraw();
                job.pool.excuse_caller();
            }
            let running = assignments[..submitted.get()].iter().filter(|assigned| assigned.job.completion().is_none());
            running.for_each(|Assignment { device, job, .. }| device.wait(job));
        };
        guest::finally(work, take_back);
    }
}
