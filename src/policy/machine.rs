//! All that a route depends on, and what it predicts.

use super::cost::{DeviceModel, HostSpeed, Price, SolverKind};
use super::learn::Estimates;
use super::prediction::Prediction;
use super::rules::{Reason, Rules};
use crate::op::{Operation, Problem};
use crate::plan::Kept;

/// How far a device is from taking a call.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Readiness {
    /// Nothing has been loaded.
    Stopped {
        /// What it would have saved so far.
        saved_seconds: f64,
    },
    /// It is starting.
    Starting,
    /// It has been opened, but its process has died, and another has yet to start.
    Restarting,
    /// It is running, but the kernels of this routine have not been loaded and checked.
    Cold,
    /// It can take the call.
    Running,
}

/// The inputs that a call would read from copies on the device.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Keeping {
    /// Which.
    pub kept: Kept,
    /// What it takes to make the copies that are missing.
    pub first_seconds: f64,
    /// The calls after this one that are expected to read those.
    pub later_calls: u32,
}

impl Keeping {
    /// None.
    pub const NONE: Self = Self { kept: Kept::NONE, first_seconds: 0.0, later_calls: 0 };

    /// This call's share of the first upload.
    pub fn share_seconds(&self) -> f64 {
        self.first_seconds / (1.0 + f64::from(self.later_calls))
    }

    /// Whether a call that was spared so much ran as its like will: it made no copy, and found none stale.
    pub fn was_typical(&self, kept_bytes: u64) -> bool {
        self.kept == Kept::NONE || self.first_seconds == 0.0 && kept_bytes > 0
    }
}

/// The device's side of a [`Machine`].
#[derive(Clone, Copy)]
pub struct DeviceState<'a> {
    /// The device, or the one that a start is expected to find.
    pub model: &'a DeviceModel,
    /// Whether it has been started.
    pub readiness: Readiness,
    /// The threads that would copy for the call.
    pub copy_threads: usize,
    /// How many times faster it is together with the other devices that would share the call. Ranks that share
    /// it make that less than 1.
    pub speedup: f64,
    /// The price of the calls that this one would wait for.
    pub queue_seconds: f64,
    /// Whether its solver may be asked: false once that has proved absent, or unfit for this operation.
    pub may_solve: bool,
    /// What it would keep, or has kept.
    pub keeping: Keeping,
}

impl<'a> DeviceState<'a> {
    /// One device that is running and idle, and keeps nothing.
    pub fn at_rest(model: &'a DeviceModel, copy_threads: usize) -> Self {
        let (readiness, keeping) = (Readiness::Running, Keeping::NONE);
        Self { model, readiness, copy_threads, speedup: 1.0, queue_seconds: 0.0, may_solve: true, keeping }
    }
}

/// What a decision may do for the sake of later ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Learning {
    /// Nothing, and it depends on the arguments, the settings and the hardware alone.
    Fixed,
    /// Nothing: the call is only foreseen, or the mode decides it.
    Passive,
    /// It may spend the call, or a piece of it, on a trial.
    Active,
}

/// How a LAPACK call would reach the device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LapackPath {
    /// Whole, on its solver.
    Solver,
    /// By the level-3 updates of the recursion. If the largest of those stays on the CPU, all would.
    Updates,
}

/// All that a route depends on, besides the operation.
#[derive(Clone, Copy)]
pub struct Machine<'a> {
    /// The mode and thresholds.
    pub rules: &'a Rules,
    /// The CPU BLAS, with the cores that this caller gets of it.
    pub host: HostSpeed,
    /// The device, or why there is none for this operation.
    pub device: Result<DeviceState<'a>, Reason>,
    /// The threads that call at once. Their savings overlap.
    pub callers: usize,
    /// What such calls have taken.
    pub estimates: Estimates,
    /// Whether this one is to add to that.
    pub learning: Learning,
    /// For a LAPACK call.
    pub lapack_path: LapackPath,
}

impl<'a> Machine<'a> {
    /// A machine whose device is running and idle, with one caller and nothing learnt.
    pub fn at_rest(rules: &'a Rules, host: HostSpeed, model: Option<&'a DeviceModel>, copy_threads: usize) -> Self {
        let device = model.map(|model| DeviceState::at_rest(model, copy_threads)).ok_or(Reason::NoDevice);
        let learning = if rules.fix_all_routes { Learning::Fixed } else { Learning::Passive };
        Self {
            rules,
            host,
            device,
            callers: 1,
            estimates: Estimates::default(),
            learning,
            lapack_path: LapackPath::Solver,
        }
    }

    /// The same machine, with the path that a LAPACK call would really take.
    pub fn for_operation(self, operation: &Operation) -> Self {
        let recurses = operation.problem().is_some_and(|problem| {
            problem.can_recurse() && (self.price(operation).is_err() || self.prefers_updates(operation))
        });
        Self { lapack_path: if recurses { LapackPath::Updates } else { self.lapack_path }, ..self }
    }

    /// What the device would be given of an operation, and what it is therefore judged by.
    pub fn offloaded(&self, operation: &Operation) -> Operation {
        match (operation, self.lapack_path) {
            (Operation::Lapack(problem), LapackPath::Updates) => Operation::Blas(problem.largest_update()),
            _ => operation.clone(),
        }
    }

    /// Whether the route of `operation` is fixed.
    pub fn fixes(&self, operation: &Operation) -> bool {
        self.learning == Learning::Fixed || operation.is_ambiguous()
    }

    /// The price of an operation on one running device, or why it cannot run there.
    pub fn price(&self, operation: &Operation) -> Result<Price, Reason> {
        let DeviceState { model, copy_threads, may_solve, keeping, .. } = self.device?;
        if operation.problem().is_some() && (!may_solve || model.speed().solver == SolverKind::Absent) {
            return Err(Reason::NoSolver);
        }
        model.price_keeping(operation, copy_threads, keeping.kept).ok_or(Reason::Unsupported)
    }

    /// Its times on both routes.
    pub fn predict(&self, operation: &Operation) -> Result<Prediction, Reason> {
        let DeviceState { speedup, queue_seconds, keeping, .. } = self.device?;
        let on_host =
            |problem: &Problem| self.host.arithmetic_seconds(&problem.arithmetic_on_either_route(), problem.elem);
        let besides_seconds = keeping.share_seconds() + operation.problem().map_or(0.0, on_host);
        let device_seconds = self.price(operation)?.total_seconds / speedup + besides_seconds;
        Ok(Prediction { host_seconds: self.host.seconds(operation), device_seconds, queue_seconds })
    }
}
