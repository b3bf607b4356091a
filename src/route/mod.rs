//! Where a call goes. [`decide`] is pure, and real calls, `explain`, `tune`, `advise` and the
//! benchmarks all ask it.

pub mod learn;
mod rules;
mod start;

pub use rules::{GateLimits, Reason, Route, Rules, SMALL_WORK, is_small};
pub use start::{Savings, Start};

use crate::config::Mode;
use crate::model::{Card, HostSpeed, Price};
use crate::op::{Call, Operation};
use learn::{ByRoute, Choice, Experience};

/// No device can gain on a call that the host finishes in this time.
const SMALL_SECONDS: f64 = 50e-6;
/// While the device starts, the CPU looks up from a long call this often, as a part of the start's length.
const LOOKS_PER_START: f64 = 20.0;
/// Shorter pieces than this lose more to the CPU's packing than they gain.
const LEAST_PIECE_SECONDS: f64 = 0.025;
/// A call that the host needs this long for is too long to stake on a guess. A part of it is sent first.
const LONG_SECONDS: f64 = 0.25;
const STAKED_SHARE: f64 = 1.0 / 16.0;
/// A factorisation's panels run this many times slower, for each flop, than its updates.
pub const PANEL_SLOWNESS: f64 = 4.0;

/// How far a device is from taking a call.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Readiness {
    /// Nothing has been loaded. So far it would have saved this much.
    Stopped(Savings),
    /// It is starting, or loading the kernels of this routine.
    Starting,
    /// It can take the call.
    Running,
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
    /// How many times faster it is together with the other devices that would share the call.
    pub speedup: f64,
    /// The price of the calls that this one would wait for.
    pub queue_seconds: f64,
}

/// What a decision may do for the sake of later ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Learning {
    /// Nothing, and nothing in it may depend on a clock.
    Off,
    /// Nothing: the call is only foreseen.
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
        let state = |card| DeviceState { card, readiness: Readiness::Running, hands, speedup: 1.0, queue_seconds: 0.0 };
        let device = card.map(state).ok_or(Reason::NoDevice);
        Self { rules, host, device, callers: 1, experience: Experience::default(), learning: Learning::Off }
    }

    /// The price of `call` on one running device, if it can run there.
    pub fn price(&self, call: &Call<()>) -> Option<Price> {
        let device = self.device.ok()?;
        device.card.price(call, device.hands)
    }

    /// The model's time for `call` on a route, before anything learnt.
    pub fn predicted(&self, call: &Call<()>, route: Route) -> Option<f64> {
        match route {
            Route::Host => Some(self.host.seconds(call)),
            Route::Device => {
                let device = self.device.ok()?;
                Some(self.price(call)?.total_seconds / device.speedup + device.queue_seconds)
            }
        }
    }

    /// The time of a whole operation on a route. On the device's, a factorisation's largest update
    /// is offloaded, each other goes where it would, and the panels stay.
    pub fn seconds(&self, operation: Operation, route: Route) -> Option<f64> {
        let problem = match operation {
            Operation::Blas(call) => return self.predicted(call, route),
            Operation::Lapack(problem) => problem,
        };
        let (largest, updates) = (problem.largest_update(), problem.updates(self.rules.panel));
        let update_seconds = |update: &Call<()>| {
            let goes =
                route == Route::Device && (*update == largest || decide(Operation::Blas(update), self).verdict.goes());
            self.predicted(update, if goes { Route::Device } else { Route::Host })
        };
        if route == Route::Device && updates.is_empty() {
            return None;
        }
        let panel_flops = (problem.flops() - updates.iter().map(Call::flops).sum::<f64>()).max(0.0);
        let panel_seconds = PANEL_SLOWNESS * panel_flops / self.host.flops[problem.elem as usize];
        Some(panel_seconds + updates.iter().map(update_seconds).sum::<Option<f64>>()?)
    }
}

/// What to do with an operation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    /// All of it stays on the CPU.
    Host(Reason),
    /// It goes to the device.
    Device {
        /// The part that the CPU computes meanwhile.
        host_share: f64,
    },
    /// The CPU computes a piece, and the rest is decided then.
    HostPiece {
        /// The piece's part of the work.
        share: f64,
        /// Why it stays.
        reason: Reason,
    },
    /// The device computes a piece, and the rest is decided then.
    DevicePiece {
        /// The piece's part of the work.
        share: f64,
    },
}

impl Verdict {
    /// Whether a device may get any of it.
    pub fn goes(self) -> bool {
        !matches!(self, Self::Host(_))
    }
}

/// A verdict, and what it asks of whoever keeps the machine's state.
#[derive(Clone, Copy, Debug)]
pub struct Decision {
    /// Where the operation goes.
    pub verdict: Verdict,
    /// Start the device first. After waiting for it, decide again.
    pub start: Option<Start>,
    /// Add this to what a stopped device would have saved.
    pub savings: Savings,
    /// Tell the learner of this.
    pub choice: Option<Choice>,
}

impl From<Verdict> for Decision {
    fn from(verdict: Verdict) -> Self {
        Self { verdict, start: None, savings: Savings::default(), choice: None }
    }
}

/// The first step of [`decide`], which needs nothing of the device: why the operation stays, or
/// else the mode that may let it go. `host` is asked only in `auto`.
pub fn screen(operation: Operation, rules: &Rules, host: impl FnOnce() -> HostSpeed) -> Result<Mode, Reason> {
    if let Operation::Lapack(problem) = operation
        && rules.mode() != Mode::Never
    {
        if problem.is_empty() {
            return Err(Reason::Degenerate);
        }
        if problem.m.min(problem.n) <= rules.panel {
            return Err(Reason::Small);
        }
    }
    let call = operation.judged_call();
    match rules.screen(&call)? {
        Mode::Auto if host().seconds(&call) < SMALL_SECONDS => Err(Reason::Small),
        mode => Ok(mode),
    }
}

/// Decides one operation.
pub fn decide(operation: Operation, machine: &Machine) -> Decision {
    let call = operation.judged_call();
    let decided = screen(operation, machine.rules, || machine.host).and_then(|mode| {
        let device = machine.device?;
        match mode {
            Mode::Auto => by_price(&call, machine, &device),
            Mode::Always | Mode::Threshold if device.card.can_run(&call) => Ok(Decision {
                start: (device.readiness != Readiness::Running).then_some(Start::AndWait),
                ..Verdict::Device { host_share: 0.0 }.into()
            }),
            Mode::Always | Mode::Threshold => Err(Reason::Unsupported),
            Mode::Never => Err(Reason::Never),
        }
    });
    decided.unwrap_or_else(|reason| Verdict::Host(reason).into())
}

fn by_price(call: &Call<()>, machine: &Machine, device: &DeviceState) -> Result<Decision, Reason> {
    let on_device = machine.predicted(call, Route::Device).ok_or(Reason::Unsupported)?;
    let floor = machine.experience.device_floor(on_device - device.queue_seconds);
    let predicted = ByRoute { host: machine.host.seconds(call), device: on_device.max(floor) };
    let (seconds, best) = (machine.experience.corrected(predicted), machine.experience.best(predicted));
    let start_seconds = device.card.speed().start_seconds;
    let while_starting = || {
        let piece_seconds = (start_seconds / LOOKS_PER_START).max(LEAST_PIECE_SECONDS);
        match best {
            Route::Host => Verdict::Host(Reason::HostFaster),
            Route::Device if seconds.host > 2.0 * piece_seconds && call.can_peel() => {
                Verdict::HostPiece { share: piece_seconds / seconds.host, reason: Reason::NotStarted }
            }
            Route::Device => Verdict::Host(Reason::NotStarted),
        }
    };
    Ok(match (device.readiness, machine.learning) {
        (Readiness::Stopped(saved), learning) => {
            let callers = machine.callers as f64;
            let savings = Savings::of(seconds.host / callers, seconds.device / callers);
            let how = if learning == Learning::Off { Start::AndWait } else { Start::InBackground };
            let start = saved.pay_for(savings, how, start_seconds).then_some(how);
            let verdict = match (start, best) {
                (Some(_), _) => while_starting(),
                (None, Route::Host) => Verdict::Host(Reason::HostFaster),
                (None, Route::Device) => Verdict::Host(Reason::NotStarted),
            };
            Decision { verdict, start, savings, choice: None }
        }
        (Readiness::Starting, Learning::Off) => Decision { start: Some(Start::AndWait), ..while_starting().into() },
        (Readiness::Starting, Learning::Passive | Learning::Active) => while_starting().into(),
        (Readiness::Running, learning) => {
            let choice = (learning == Learning::Active).then(|| machine.experience.choose(predicted));
            let is_guess = choice.is_some_and(|choice| {
                choice.is_trial || choice.route == Route::Device && !machine.experience.has_tried(Route::Device)
            });
            let stakes_a_piece = is_guess && seconds.host > LONG_SECONDS && call.can_peel();
            let verdict = match (choice.map_or(best, |choice| choice.route), stakes_a_piece) {
                (Route::Host, false) => Verdict::Host(Reason::HostFaster),
                (Route::Host, true) => Verdict::HostPiece { share: STAKED_SHARE, reason: Reason::HostFaster },
                (Route::Device, false) => Verdict::Device { host_share: host_share(call, machine, device, seconds) },
                (Route::Device, true) => Verdict::DevicePiece { share: STAKED_SHARE },
            };
            Decision { choice, ..verdict.into() }
        }
    })
}

/// The part of a call that the host should compute while the device computes the rest. Its cores
/// are free only where the kernels, not the copies, set the pace: on a card with slow doubles.
fn host_share(call: &Call<()>, machine: &Machine, device: &DeviceState, seconds: ByRoute<f64>) -> f64 {
    /// A share that is too large costs much, and one that is too small little.
    const CAUTION: f64 = 0.9;
    /// With the host busier, a shorter call or a smaller share, splitting costs more than it gains.
    const LEAST_IDLE: f64 = 0.7;
    const LEAST_SECONDS: f64 = 0.02;
    const LEAST_SHARE: f64 = 0.08;
    if !device.card.limits().overlaps || seconds.device <= LEAST_SECONDS {
        return 0.0;
    }
    let idle = machine.price(call).map_or(0.0, |price| 1.0 - price.copy_seconds / price.total_seconds);
    let share = CAUTION * idle * seconds.device / (idle * seconds.device + seconds.host);
    if idle > LEAST_IDLE && share > LEAST_SHARE { share } else { 0.0 }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Settings;
    use crate::model::{DeviceSpeed, gpus};
    use crate::op::Problem;
    use crate::plan::Limits;
    use crate::routine::{Driver, Elem};

    /// The decision on an H200 beside a CPU of 440 GFLOPS, after `change`.
    fn decided(mode: &str, operation: Operation, change: impl FnOnce(&mut Machine, &mut DeviceState)) -> Decision {
        let rules = Rules::new(&Settings::parse([("OFFBLAS_MODE", mode)]));
        let card = Card::new(DeviceSpeed::prior(&gpus::described("H200"), 16), Limits::of_memory(64 << 30));
        let host = HostSpeed { flops: [440e9; Elem::ALL.len()], ..HostSpeed::prior(true, 16) };
        let mut machine = Machine::at_rest(&rules, host, Some(&card), 16);
        let mut device = machine.device.unwrap();
        change(&mut machine, &mut device);
        decide(operation, &Machine { device: Ok(device), ..machine })
    }

    fn dgemm(m: usize, n: usize, k: usize) -> Call<()> {
        Call::shaped("dgemm".parse().unwrap(), m, n, k)
    }

    const WHOLE: Verdict = Verdict::Device { host_share: 0.0 };

    #[test]
    fn the_priors_route_as_was_best_on_the_h200() {
        let goes = |call| decided("auto", Operation::Blas(&call), |_, _| ()).verdict.goes();
        let panel = Call { beta: 1.0.into(), ..dgemm(8192, 8192, 8) };
        assert_eq!([dgemm(128, 128, 128), dgemm(192, 192, 192), panel].map(goes), [false; 3]);
        assert_eq!([1024, 2048, 8192].map(|n| goes(dgemm(n, n, n))), [true; 3]);
    }

    #[test]
    fn a_queue_is_priced() {
        let behind = |seconds| {
            decided("auto", Operation::Blas(&dgemm(2048, 2048, 2048)), |_, device| device.queue_seconds = seconds)
                .verdict
        };
        assert_eq!([0.02, 0.06].map(behind), [WHOLE, Verdict::Host(Reason::HostFaster)]);
    }

    #[test]
    fn a_long_call_starts_the_device_and_goes_on_in_pieces() {
        let stopped = |n, learning| {
            decided("auto", Operation::Blas(&dgemm(n, n, n)), |machine, device| {
                machine.learning = learning;
                device.readiness = Readiness::Stopped(Savings::default());
            })
        };
        let long = stopped(4096, Learning::Active);
        assert!(
            matches!(long.verdict, Verdict::HostPiece { share: 0.05..0.1, reason: Reason::NotStarted }),
            "{long:?}"
        );
        assert_eq!(long.start, Some(Start::InBackground));
        let short = stopped(1024, Learning::Active);
        assert_eq!((short.verdict, short.start), (Verdict::Host(Reason::NotStarted), None));
        assert_eq!([4096, 8192].map(|n| stopped(n, Learning::Off).start), [None, Some(Start::AndWait)]);
    }

    #[test]
    fn an_untried_device_gets_only_a_piece_of_a_long_call() {
        let verdict = |(n, learning)| {
            decided("auto", Operation::Blas(&dgemm(n, n, n)), |machine, _| machine.learning = learning).verdict
        };
        assert_eq!(
            [(8192, Learning::Active), (1024, Learning::Active), (8192, Learning::Off)].map(verdict),
            [Verdict::DevicePiece { share: STAKED_SHARE }, WHOLE, WHOLE]
        );
    }

    #[test]
    fn always_never_says_that_the_host_is_faster() {
        let verdict = |operation| decided("always", operation, |_, device| device.queue_seconds = 1e3).verdict;
        let [narrow, wide] = [256, 257].map(|n| Problem::shaped(Elem::D, Driver::Getrf, [n, n, 0]));
        assert_eq!(
            [Operation::Blas(&dgemm(2, 2, 2)), Operation::Lapack(&wide), Operation::Lapack(&narrow)].map(verdict),
            [WHOLE, WHOLE, Verdict::Host(Reason::Small)]
        );
    }
}
