//! Gathers the state that [`policy::decide`] goes by, and does what a decision asks for.

use super::activity::{self, may_wait};
use super::concurrency::{self, HostTime};
use super::cost_model::{Snapshot, cost_model};
use super::device::ManagedDevice;
use super::devices::DEVICES;
use super::group::{Attempt, DeviceGroup};
use super::keeper;
use super::rules::{Thresholds, rules, warn_of_missing_threshold};
use super::screen::{Screened, screen};
use crate::cache::Lookups;
use crate::config::{Mode, settings};
use crate::engine::Sizing;
use crate::host::Host;
use crate::op::{Operation, Problem, ValidCall, ValidOperation};
use crate::policy::learn::{Class, TimingSample};
use crate::policy::{
    self, DeviceState, HostSpeed, Keeping, LapackPath, Learning, Machine, Prediction, Readiness, Reason, Route, Rules,
    Start, Verdict,
};
use crate::routine::Entry;
use crate::sys::cores;
use crate::sys::guest::Guest;
use std::sync::Arc;

/// Why the recursion would leave all of a factorisation to the CPU, if it would.
pub fn foresee(problem: &Problem, thresholds: Thresholds, host: &Host, guest: &Guest) -> Result<(), Reason> {
    let operation = &Operation::Lapack(*problem);
    let screened = screen(operation, thresholds, host, guest)?;
    let route = |callers| {
        Router::new(operation, screened, callers, LapackPath::Updates).route_with(operation, &Lookups::default())
    };
    match concurrency::among_callers(route).verdict {
        Verdict::Host(reason) => Err(reason),
        Verdict::Device { .. } | Verdict::HostPiece { .. } | Verdict::DevicePiece { .. } => Ok(()),
    }
}

/// Says what is wrong with the settings for `routine`, which is being called for the first time.
pub fn first_call(routine: Entry) {
    warn_of_missing_threshold(routine);
    let mode = rules().mode();
    // Whoever asks for strictness wants to hear of a missing device now, not at the first large call.
    if settings().strict
        && rules().routes(routine)
        && mode != Mode::Never
        && activity::obstacle().is_ok()
        && may_wait().is_ok()
    {
        DEVICES.get().wait(mode);
    }
}

/// Routes one call of the program, and then each piece that is left of it.
pub struct Router<'a> {
    host: &'a Host,
    rules: &'static Rules,
    mode: Mode,
    learning: Learning,
    lapack_path: LapackPath,
    callers: usize,
    /// Those of one call on the CPU.
    host_threads: usize,
    host_speed: HostSpeed,
    /// The whole call's, which its pieces teach too.
    class: Class,
    is_lapack: bool,
    /// The call's inputs, if any has come back.
    lookups: Lookups,
}

/// A verdict, and the state that it was reached in.
pub struct Routed {
    pub verdict: Verdict,
    pub prediction: Option<Prediction>,
    pub machine: Machine<'static>,
    /// The devices, if they are running. They are whenever the verdict names them.
    pub group: Option<DeviceGroup>,
}

/// Work that is about to run on the CPU, and whose time the policy wants.
pub struct PendingSample {
    class: Class,
    price_seconds: f64,
    callers: usize,
    host_threads: usize,
    pub is_of_lapack: bool,
}

impl PendingSample {
    /// Other callers' offloads may have slowed it, or have slept and left it their cores.
    pub fn learn(self, time: HostTime) {
        let is_beside_offloads = time.beside_offload && self.callers > 1;
        let seconds = if is_beside_offloads { time.among(self.callers, self.host_threads) } else { time.seconds };
        let sample =
            TimingSample { is_beside_offloads, ..TimingSample::alone(Route::Host, self.price_seconds, seconds) };
        cost_model().record(self.class, sample);
    }
}

impl<'a> Router<'a> {
    /// For one of so many callers. A call that would go by its updates is only foreseen, and each of those is routed
    /// later.
    pub fn new(operation: &Operation, screened: Screened<'a>, callers: usize, lapack_path: LapackPath) -> Self {
        let Screened { host, rules, mode, is_fixed, kind, host_speed } = screened;
        let (learning, judged) = match lapack_path {
            LapackPath::Solver if mode == Mode::Auto => (Learning::Active, operation),
            LapackPath::Solver => (Learning::Passive, operation),
            LapackPath::Updates => (Learning::Passive, &Operation::Blas(operation.judged_call())),
        };
        let (learning, crowding) =
            if is_fixed { (Learning::Fixed, 1.0) } else { (learning, concurrency::crowding(callers, kind.threads)) };
        Self {
            host,
            rules,
            mode,
            learning,
            lapack_path,
            callers,
            host_threads: kind.threads,
            host_speed: host_speed.slowed(crowding),
            class: Class::of(judged, kind, callers),
            is_lapack: operation.problem().is_some(),
            lookups: Lookups::default(),
        }
    }

    /// Notes the call's inputs by `look_up`, if the user wants matrices kept.
    pub fn looking_up(self, look_up: impl FnOnce() -> Lookups) -> Self {
        match (settings().keeps() && self.learning != Learning::Fixed).then(look_up) {
            Some(lookups) if lookups.iter().any(|(_, lookup)| lookup.comes_back()) => {
                Self { class: self.class.keeping(), lookups, ..self }
            }
            Some(_) | None => self,
        }
    }

    /// Whether an operation's route is fixed, and leads to the device that is expected. This starts nothing.
    pub fn is_bound_for_device(&self, operation: &Operation) -> bool {
        self.learning == Learning::Fixed
            && policy::decide(operation, &self.machine(self.expected_fixed_device())).verdict.goes()
    }

    /// Decides the call or a piece of it, and starts the device if that is due.
    pub fn route(&self, operation: &Operation, arrays: &ValidOperation) -> Routed {
        self.route_with(operation, &self.lookups.within(arrays))
    }

    fn route_with(&self, operation: &Operation, lookups: &Lookups) -> Routed {
        if self.learning == Learning::Fixed {
            return self.route_fixed(operation);
        }
        let offloaded = &self.machine(Err(Reason::NoDevice)).offloaded(operation);
        let (group, machine) = self.survey(offloaded);
        let (group, machine) = self.keeping(operation, lookups, &machine).unwrap_or((group, machine));
        let decision = policy::decide(operation, &machine);
        cost_model().note(self.class, &decision);
        let is_cold =
            machine.device.is_ok_and(|device| matches!(device.readiness, Readiness::Restarting | Readiness::Cold));
        let mut verdict = decision.verdict;
        match decision.start {
            // A product that looks slower on the device is made ready too, so that it can be tried. A solver is too
            // large.
            None if is_cold && (offloaded.problem().is_none() || verdict == Verdict::Host(Reason::NotStarted)) => {
                group.iter().flat_map(DeviceGroup::members).for_each(|device| device.warm_up(offloaded))
            }
            Some(start) if !is_cold => match self.start(start, offloaded) {
                // The start is over now, for good or ill, so this happens once.
                Ok(()) if start == Start::AndWait => return self.route_with(operation, lookups),
                Ok(()) => {}
                Err(reason) => verdict = Verdict::Host(reason),
            },
            // A job waits for a first use by itself.
            Some(_) | None => {}
        }
        if let Verdict::Device { .. } | Verdict::DevicePiece { .. } = verdict {
            verdict = may_wait().map_or_else(Verdict::Host, |()| verdict);
        }
        Routed { verdict, prediction: decision.prediction, machine, group }
    }

    /// The device that is expected has the first word even once the real one is running, or a call that would not have
    /// started it could go after another had. What a solver has refused is left out too: the engine says so again, in
    /// the same way as the first time.
    fn route_fixed(&self, operation: &Operation) -> Routed {
        let mut machine = self.machine(self.expected_fixed_device());
        let (mut decision, mut group, offloaded) =
            (policy::decide(operation, &machine), None, &machine.offloaded(operation));
        if decision.verdict.goes() {
            let started = activity::obstacle().and_then(|()| self.start(Start::AndWait, offloaded));
            let picked =
                started.and_then(|()| self.pick(DEVICES.get().ready().unwrap_or_default(), offloaded, Sizing::Fixed));
            machine = self.machine(picked.as_ref().map_err(|&reason| reason).map(|group| {
                let alone = group.leader().fixed.state(group.copy_threads());
                DeviceState { speedup: alone.speedup * group.speedup(offloaded), ..alone }
            }));
            (decision, group) = (policy::decide(operation, &machine), picked.ok());
        }
        Routed { verdict: decision.verdict, prediction: decision.prediction, machine, group }
    }

    fn expected_fixed_device(&self) -> Result<DeviceState<'static>, Reason> {
        Ok(cost_model().expected.as_ref().ok_or(Reason::NoDevice)?.fixed.state(cost_model().fixed_copy_threads()))
    }

    /// The machine that has this device, and has learnt nothing.
    fn machine(&self, device: Result<DeviceState<'static>, Reason>) -> Machine<'static> {
        let Self { rules, host_speed: host, callers, learning, lapack_path, .. } = *self;
        Machine { rules, host, device, callers, estimates: Default::default(), learning, lapack_path }
    }

    fn pick(
        &self,
        devices: &'static [Arc<ManagedDevice>],
        operation: &Operation,
        sizing: Sizing,
    ) -> Result<DeviceGroup, Reason> {
        DeviceGroup::pick(devices, operation, concurrency::pace(self.host, self.callers), self.callers, sizing)
    }

    /// For a route that is not fixed.
    fn sizing_as_found(&self) -> Sizing {
        match self.mode {
            Mode::Auto => Sizing::AsFoundUnlessShort,
            Mode::Never | Mode::Always | Mode::Threshold => Sizing::AsFound,
        }
    }

    /// The machine as it is now, and the devices that would take `operation`.
    fn survey(&self, operation: &Operation) -> (Option<DeviceGroup>, Machine<'static>) {
        let Snapshot { estimates, saved_seconds } =
            if self.mode == Mode::Auto { cost_model().snapshot(self.class) } else { Snapshot::default() };
        let group = DEVICES.get().ready().map(|devices| self.pick(devices, operation, self.sizing_as_found()));
        let device = activity::obstacle().and_then(|()| match &group {
            Some(group) => Ok(self.running(group.as_ref().map_err(|&reason| reason)?, operation)),
            None => {
                let model = &cost_model().expected.as_ref().ok_or(Reason::NoDevice)?.model;
                let readiness =
                    if DEVICES.get().have_begun() { Readiness::Starting } else { Readiness::Stopped { saved_seconds } };
                Ok(DeviceState {
                    readiness,
                    ..DeviceState::at_rest(model, concurrency::pace(self.host, self.callers).copy_threads)
                })
            }
        });
        (group.and_then(Result::ok), Machine { estimates, ..self.machine(device) })
    }

    /// The same with one device that keeps some of the inputs, if that beats the device route of the `plain` machine.
    fn keeping(
        &self,
        operation: &Operation,
        lookups: &Lookups,
        plain: &Machine<'static>,
    ) -> Option<(Option<DeviceGroup>, Machine<'static>)> {
        let expected = plain.device.ok().filter(|_| !lookups.is_empty())?;
        let devices = match expected.readiness {
            Readiness::Stopped { .. } | Readiness::Starting => {
                return Some((None, plain.keeping(operation, expected, &keeper::candidates(None, lookups))?));
            }
            Readiness::Restarting | Readiness::Cold | Readiness::Running => DEVICES.get().ready()?,
        };
        let keeper = keeper::choose(devices, operation.judged_call().routine, lookups)?;
        let mut group = self.pick(std::slice::from_ref(keeper), operation, self.sizing_as_found()).ok()?;
        let mut device = self.running(&group, operation);
        if device.readiness == Readiness::Running {
            device.queue_seconds = keeper.keeping_queue_seconds();
        }
        let machine = plain.keeping(operation, device, &keeper::candidates(Some(keeper), lookups))?;
        group.lookups = lookups.only(machine.device.ok()?.keeping.kept);
        Some((Some(group), machine))
    }

    fn running(&self, group: &DeviceGroup, operation: &Operation) -> DeviceState<'static> {
        // The first use of a routine loads or compiles kernels, which is part of the start. Where
        // the mode waits for a start, it waits for that.
        let is_warm = group.members().iter().all(|device| device.is_warm(operation.entry()));
        let is_cold = self.mode == Mode::Auto && !settings().strict && !is_warm;
        DeviceState {
            model: &group.leader().model,
            readiness: match (is_cold, group.members().iter().any(|device| device.is_restarting())) {
                (true, true) => Readiness::Restarting,
                (true, false) => Readiness::Cold,
                (false, _) => Readiness::Running,
            },
            copy_threads: group.copy_threads(),
            speedup: group.speedup(operation),
            // What is queued on a cold device is its warm-up, and no call waits for that.
            queue_seconds: if is_cold { 0.0 } else { group.leader().queue_seconds() },
            may_solve: operation.problem().is_none_or(|problem| group.leader().may_solve(problem)),
            keeping: Keeping::NONE,
        }
    }

    fn start(&self, start: Start, first_use: &Operation) -> Result<(), Reason> {
        may_wait()?;
        match start {
            Start::InBackground => DEVICES.get().start(self.mode, Some(first_use.clone())),
            Start::AndWait => _ = DEVICES.get().wait(self.mode),
        }
        Ok(())
    }

    fn pending(&self, price_seconds: f64) -> Option<PendingSample> {
        let Self { class, callers, host_threads, is_lapack: is_of_lapack, .. } = *self;
        (self.learning == Learning::Active).then_some(PendingSample {
            class,
            price_seconds,
            callers,
            host_threads,
            is_of_lapack,
        })
    }

    /// For the whole call, which stays for this reason, if a later such call may go.
    pub fn pending_sample(&self, routed: &Routed, reason: Reason) -> Option<PendingSample> {
        self.pending(routed.prediction.filter(|_| reason.leaves_a_choice())?.host_seconds)
    }

    /// For some pieces of it.
    pub fn pending_sample_of(&self, calls: &[ValidCall], routed: &Routed) -> Option<PendingSample> {
        self.pending(
            calls
                .iter()
                .map(|call| routed.machine.host.seconds(&Operation::Blas(call.shape())))
                .reduce(|a, b| a + b)?,
        )
    }

    /// Learns from an offloaded piece that ran as its like will. Where threads outnumber cores, one that took more than
    /// its share of a core has delayed the others by that much, however short its queue was.
    pub fn learn_device(&self, routed: &Routed, price_seconds: f64, wall_seconds: f64, attempt: &Attempt) {
        let is_typical = |device: &DeviceState| {
            device.readiness == Readiness::Running && device.keeping.was_typical(attempt.stats.kept_bytes)
        };
        let Some(device) = routed.machine.device.ok().filter(is_typical) else { return };
        if self.learning == Learning::Active && price_seconds > 0.0 {
            let delay_seconds =
                (self.callers > 1).then(|| attempt.core_seconds * self.callers as f64 / cores::count() as f64);
            let sample =
                TimingSample::alone(Route::Device, price_seconds, wall_seconds - attempt.stats.allocating_seconds);
            cost_model()
                .record(self.class, TimingSample { queue_seconds: device.queue_seconds, delay_seconds, ..sample });
        }
    }

    /// The time that the whole call would have taken on the CPU, as far as is known.
    pub fn host_seconds(&self, operation: &Operation) -> f64 {
        self.host_speed.seconds(operation) * cost_model().snapshot(self.class).estimates.ratio(Route::Host)
    }
}
