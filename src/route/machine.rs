//! All that a route depends on, and what it predicts.

use super::learn::{ByRoute, Experience};
use super::rules::{Reason, Route, Rules};
use super::start::Savings;
use crate::model::{Card, HostSpeed, Price, SolverKind};
use crate::op::{Call, Operation};
use crate::plan::Kept;

/// How far a device is from taking a call.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Readiness {
    /// Nothing has been loaded. So far it would have saved this much.
    Stopped(Savings),
    /// It is starting.
    Starting,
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
    pub card: &'a Card,
    /// Whether it has been started.
    pub readiness: Readiness,
    /// The threads that would copy for the call.
    pub hands: usize,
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
    pub fn at_rest(card: &'a Card, hands: usize) -> Self {
        let (readiness, keeping) = (Readiness::Running, Keeping::NONE);
        Self { card, readiness, hands, speedup: 1.0, queue_seconds: 0.0, may_solve: true, keeping }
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
    pub experience: Experience,
    /// Whether this one is to add to that.
    pub learning: Learning,
}

impl<'a> Machine<'a> {
    /// A machine whose device is running and idle, with one caller and nothing learnt.
    pub fn at_rest(rules: &'a Rules, host: HostSpeed, card: Option<&'a Card>, hands: usize) -> Self {
        let device = card.map(|card| DeviceState::at_rest(card, hands)).ok_or(Reason::NoDevice);
        let learning = if rules.fix_all_routes { Learning::Fixed } else { Learning::Passive };
        Self { rules, host, device, callers: 1, experience: Experience::default(), learning }
    }

    /// Whether the route of `operation` is fixed.
    pub fn fixes(&self, operation: Operation) -> bool {
        self.learning == Learning::Fixed || operation.is_ambiguous()
    }

    /// The price of `call` on one running device, if it can run there.
    pub fn price(&self, call: &Call<()>) -> Option<Price> {
        let device = self.device.ok()?;
        device.card.price_keeping(call, device.hands, device.keeping.kept)
    }

    /// The model's time for `call` on a route, before anything learnt.
    pub fn predicted(&self, call: &Call<()>, route: Route) -> Option<f64> {
        match route {
            Route::Host => Some(self.host.seconds(call)),
            Route::Device => {
                let device = self.device.ok()?;
                Some(
                    self.price(call)?.total_seconds / device.speedup
                        + device.queue_seconds
                        + device.keeping.share_seconds(),
                )
            }
        }
    }

    /// The price of an operation that is one job of one device, or why it cannot be that.
    pub fn whole_price(&self, operation: Operation) -> Result<Price, Reason> {
        let DeviceState { card, hands, may_solve, keeping, .. } = self.device?;
        let price = match operation {
            Operation::Blas(_) => None,
            Operation::Lapack(_) if !may_solve || card.speed().solver == SolverKind::Absent => {
                return Err(Reason::NoSolver);
            }
            Operation::Lapack(problem) => card.driver_price_keeping(problem, hands, keeping.kept),
            Operation::Batch(batch) => card.batch_price(batch, hands),
        };
        price.ok_or(Reason::Unsupported)
    }

    /// The model's times for such an operation, before anything learnt.
    pub fn whole(&self, operation: Operation) -> Result<ByRoute<f64>, Reason> {
        let DeviceState { speedup, queue_seconds, keeping, .. } = self.device?;
        let device = self.whole_price(operation)?.total_seconds / speedup + queue_seconds + keeping.share_seconds();
        Ok(ByRoute { host: host_seconds(operation, &self.host), device })
    }
}

/// The model's time for any operation on the CPU.
pub fn host_seconds(operation: Operation, host: &HostSpeed) -> f64 {
    match operation {
        Operation::Blas(call) => host.seconds(call),
        Operation::Lapack(problem) => host.driver_seconds(problem),
        Operation::Batch(batch) => host.batch_seconds(batch),
    }
}
