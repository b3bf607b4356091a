//! Gathers the state that [`route::decide`] goes by, and does what a decision asks for.

use super::activity::{self, may_wait};
use super::advisor::{Advisor, Recollection};
use super::census::HostTime;
use super::devices::DEVICES;
use super::job::FirstUse;
use super::rules::{Grounds, rules, warn_of_missing_threshold};
use super::screen::{Screened, screen};
use super::team::Team;
use super::{census, keeper};
use crate::config::{Mode, settings};
use crate::engine::{Sightings, Sizing};
use crate::host::Host;
use crate::model::HostSpeed;
use crate::op::{Call, Operation, Problem, ValidCall};
use crate::route::learn::{AmongCallers, Class};
use crate::route::{self, DeviceState, Keeping, Learning, Machine, Readiness, Reason, Route, Rules, Start, Verdict};
use crate::routine::Entry;
use crate::sys::cores;
use crate::sys::guest::Guest;

/// Why the recursion would leave all of a factorisation to the CPU, if it would.
pub fn foresee(problem: &Problem, grounds: Grounds, host: &Host, guest: &Guest) -> Result<(), Reason> {
    let operation = Operation::Lapack(problem);
    let screened = screen(operation, grounds, host, guest)?;
    let route = |callers| Router::new(&operation.judged_call(), screened, callers, Learning::Passive).route(operation);
    match census::among_callers(route).verdict {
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
    advisor: &'static Advisor,
    rules: &'static Rules,
    mode: Mode,
    learning: Learning,
    callers: usize,
    /// Those of one call on the CPU.
    host_threads: usize,
    host_speed: HostSpeed,
    /// The whole call's, which its pieces teach too.
    class: Class,
    /// Whether the call is one job of one device: a driver on the solver, or a batch.
    is_whole: bool,
    /// The call's inputs, if any has come back.
    sightings: Sightings,
}

/// A verdict, and the state that it was reached in.
pub struct Routed {
    pub verdict: Verdict,
    pub machine: Machine<'static>,
    /// The devices, if they are running. They are whenever the verdict names them.
    pub team: Option<Team>,
}

/// What an offloaded call was predicted to take, and what it took.
pub struct DeviceTime {
    /// The prices of the calls ahead of it, and its own.
    pub queue_seconds: f64,
    pub expected_seconds: f64,
    pub wall_seconds: f64,
    pub core_seconds: f64,
}

impl<'a> Router<'a> {
    /// For one of so many callers. Where `auto` learns, it does as `learning` says.
    pub fn new(call: &Call<()>, screened: Screened<'a>, callers: usize, learning: Learning) -> Self {
        let Screened { host, advisor, rules, mode, is_fixed, kind, host_speed } = screened;
        let (learning, crowding) = match mode {
            _ if is_fixed => (Learning::Fixed, 1.0),
            Mode::Auto => (learning, census::crowding(callers, kind.threads)),
            Mode::Never | Mode::Always | Mode::Threshold => {
                (Learning::Passive, census::crowding(callers, kind.threads))
            }
        };
        Self {
            host,
            advisor,
            rules,
            mode,
            learning,
            callers,
            host_threads: kind.threads,
            host_speed: host_speed.slowed(crowding),
            class: Class::of(call, kind, callers),
            is_whole: false,
            sightings: Sightings::default(),
        }
    }

    /// For an operation that is to be one job of one device, unless it is known that it cannot.
    pub fn for_whole(operation: Operation, screened: Screened<'a>, callers: usize) -> Result<Self, Reason> {
        let by_calls = Self::new(&operation.judged_call(), screened, callers, Learning::Active);
        let router = Self { class: Class::of_whole(operation, screened.kind, callers), is_whole: true, ..by_calls };
        let machine = if router.is_fixed() {
            router.fixed_machine(router.expected_device())
        } else {
            router.survey(operation, &Recollection::default()).1
        };
        machine.whole_price(operation).map(|_| router)
    }

    /// Notes the call's inputs by `sight`, if the user wants matrices kept.
    pub fn sighting(self, sight: impl FnOnce() -> Sightings) -> Self {
        match (settings().keeps() && !self.is_fixed()).then(sight) {
            Some(sightings) if sightings.iter().any(|(_, sighting)| sighting.comes_back()) => {
                Self { class: self.class.keeping(), sightings, ..self }
            }
            Some(_) | None => self,
        }
    }

    /// Whether the time of a call is of use to it.
    pub fn learns(&self) -> bool {
        self.learning == Learning::Active
    }

    fn is_fixed(&self) -> bool {
        self.learning == Learning::Fixed
    }

    /// Whether an operation's route is fixed, and leads to the device that is expected. This starts nothing.
    pub fn is_bound_for_device(&self, operation: Operation) -> bool {
        self.is_fixed() && route::decide(operation, &self.fixed_machine(self.expected_device())).verdict.goes()
    }

    /// Decides an operation, and starts the device if that is due.
    pub fn route(&self, operation: Operation) -> Routed {
        self.route_with(operation, &self.sightings)
    }

    /// The same for a part of the call.
    pub fn route_part(&self, part: &ValidCall) -> Routed {
        self.route_with(Operation::Blas(&part.shape()), &self.sightings.within(part))
    }

    fn route_with(&self, operation: Operation, sightings: &Sightings) -> Routed {
        if self.is_fixed() {
            return self.route_fixed(operation);
        }
        let first_use = FirstUse::of(operation, self.is_whole);
        let recalled = match self.mode {
            Mode::Auto => self.advisor.recall(self.class),
            Mode::Never | Mode::Always | Mode::Threshold => Recollection::default(),
        };
        let (team, machine) = self.survey(operation, &recalled);
        let (team, machine) = self.keeping(operation, sightings, &machine).unwrap_or((team, machine));
        let decision = route::decide(operation, &machine);
        self.advisor.note(self.class, &decision);
        let verdict = match (decision.start, machine.device.map(|device| device.readiness)) {
            // The device is running, and cold. Another thread has just left `auto`, and the other modes wait for a first use.
            (Some(Start::AndWait), Ok(Readiness::Cold)) => decision.verdict,
            (Some(start), _) => match self.start(start, first_use) {
                // The start is over now, for good or ill, so this happens once.
                Ok(()) if start == Start::AndWait => return self.route_with(operation, sightings),
                Ok(()) => decision.verdict,
                Err(reason) => Verdict::Host(reason),
            },
            // A solver is too large to load for a routine that looks slower on the device.
            (None, Ok(Readiness::Cold)) if self.is_whole && decision.verdict != Verdict::Host(Reason::NotStarted) => {
                decision.verdict
            }
            (None, Ok(Readiness::Cold)) => {
                // A product that looks slower there is made ready too, so that it can be tried.
                team.iter().flat_map(Team::members).for_each(|worker| worker.warm_up(first_use));
                decision.verdict
            }
            (None, Ok(Readiness::Stopped(_) | Readiness::Starting | Readiness::Running) | Err(_)) => decision.verdict,
        };
        let verdict = match verdict {
            Verdict::Device { .. } | Verdict::DevicePiece { .. } => may_wait().map_or_else(Verdict::Host, |()| verdict),
            Verdict::Host(_) | Verdict::HostPiece { .. } => verdict,
        };
        Routed { verdict, machine, team }
    }

    /// The device that is expected has the first word even once the real one is running, or a call that would
    /// not have started it could go after another had.
    fn route_fixed(&self, operation: Operation) -> Routed {
        let machine = self.fixed_machine(self.expected_device());
        if let verdict @ Verdict::Host(_) = route::decide(operation, &machine).verdict {
            return Routed { verdict, machine, team: None };
        }
        let team = activity::obstacle().and_then(|()| {
            self.start(Start::AndWait, FirstUse::of(operation, self.is_whole))?;
            let (workers, pace) = (DEVICES.get().ready().unwrap_or_default(), census::pace(self.host, self.callers));
            let sizing = Sizing::Fixed { hands: self.advisor.fixed_hands() };
            Team::pick(workers, &operation.judged_call(), self.is_whole, pace, self.callers, sizing)
        });
        let device = team.as_ref().map_err(|&reason| reason).map(|team| {
            let alone = team.leader().fixed.state(team.hands());
            DeviceState { speedup: alone.speedup * team.speedup(&operation.judged_call()), ..alone }
        });
        let machine = self.fixed_machine(device);
        Routed { verdict: route::decide(operation, &machine).verdict, machine, team: team.ok() }
    }

    fn expected_device(&self) -> Result<DeviceState<'static>, Reason> {
        Ok(self.advisor.expected.as_ref().ok_or(Reason::NoDevice)?.fixed.state(self.advisor.fixed_hands()))
    }

    /// What a solver has refused is left out too. The engine says so again, in the same way as the first time.
    fn fixed_machine(&self, device: Result<DeviceState<'static>, Reason>) -> Machine<'static> {
        let device = device.map(|device| DeviceState { may_solve: self.is_whole, ..device });
        Machine { device, learning: Learning::Fixed, ..Machine::at_rest(self.rules, self.host_speed, None, 1) }
    }

    fn survey(&self, operation: Operation, recalled: &Recollection) -> (Option<Team>, Machine<'static>) {
        let Recollection { experience, savings, .. } = *recalled;
        let (devices, pace) = (DEVICES.get(), census::pace(self.host, self.callers));
        let team = devices.ready().map(|workers| {
            Team::pick(workers, &operation.judged_call(), self.is_whole, pace, self.callers, Sizing::AsFound)
        });
        let device = activity::obstacle().and_then(|()| match &team {
            Some(Ok(team)) => Ok(self.running(team, operation)),
            Some(Err(reason)) => Err(*reason),
            None => {
                let card = &self.advisor.expected.as_ref().ok_or(Reason::NoDevice)?.card;
                let readiness = if devices.have_begun() { Readiness::Starting } else { Readiness::Stopped(savings) };
                Ok(DeviceState { readiness, may_solve: self.is_whole, ..DeviceState::at_rest(card, pace.hands) })
            }
        });
        let Self { rules, host_speed: host, callers, learning, .. } = *self;
        (team.and_then(Result::ok), Machine { rules, host, device, callers, experience, learning })
    }

    /// The same with one device that keeps some of the inputs, if that beats the device route of the `plain` machine.
    fn keeping(
        &self,
        operation: Operation,
        sightings: &Sightings,
        plain: &Machine<'static>,
    ) -> Option<(Option<Team>, Machine<'static>)> {
        let expected = plain.device.ok().filter(|_| !sightings.is_empty())?;
        let workers = match expected.readiness {
            Readiness::Stopped(_) | Readiness::Starting => {
                return Some((None, plain.keeping(operation, expected, &keeper::candidates(None, sightings))?));
            }
            Readiness::Cold | Readiness::Running => DEVICES.get().ready()?,
        };
        let (call, pace) = (operation.judged_call(), census::pace(self.host, self.callers));
        let worker = keeper::choose(workers, call.routine, sightings)?;
        let mut team =
            Team::pick(std::slice::from_ref(worker), &call, self.is_whole, pace, self.callers, Sizing::AsFound).ok()?;
        let mut device = self.running(&team, operation);
        if device.readiness == Readiness::Running {
            device.queue_seconds = worker.keeping_queue_seconds();
        }
        let machine = plain.keeping(operation, device, &keeper::candidates(Some(worker), sightings))?;
        team.sightings = sightings.only(machine.device.ok()?.keeping.kept);
        Some((Some(team), machine))
    }

    fn running(&self, team: &Team, operation: Operation) -> DeviceState<'static> {
        let entry = FirstUse::of(operation, self.is_whole).entry();
        // The first use of a routine loads or compiles kernels, which is part of the start. Where
        // the mode waits for a start, it waits for that.
        let is_cold =
            self.mode == Mode::Auto && !settings().strict && !team.members().iter().all(|worker| worker.is_warm(entry));
        DeviceState {
            card: &team.leader().card,
            readiness: if is_cold { Readiness::Cold } else { Readiness::Running },
            hands: team.hands(),
            speedup: team.speedup(&operation.judged_call()),
            // What is queued on a cold device is its warm-up, and no call waits for that.
            queue_seconds: if is_cold { 0.0 } else { team.leader().queue_seconds() },
            may_solve: self.is_whole
                && matches!(operation, Operation::Lapack(problem) if team.leader().trust.allows(problem)),
            keeping: Keeping::NONE,
        }
    }

    fn start(&self, start: Start, first_use: FirstUse) -> Result<(), Reason> {
        may_wait()?;
        match start {
            Start::InBackground => DEVICES.get().start(self.mode, Some(first_use)),
            Start::AndWait => _ = DEVICES.get().wait(self.mode),
        }
        Ok(())
    }

    /// Learns from work on the CPU. Other callers' offloads may have slowed it, or have slept and left it their cores.
    pub fn learn_host(&self, predicted: f64, time: HostTime) {
        if !self.learns() {
            return;
        }
        let seconds = if time.beside_offload && self.callers > 1 {
            let among_all = time.among(self.callers, self.host_threads);
            self.advisor.recall(self.class).experience.host_seconds_beside_offloads(predicted, among_all)
        } else {
            Some(time.seconds)
        };
        if let Some(seconds) = seconds {
            self.advisor.record(self.class, Route::Host, predicted, seconds);
        }
    }

    /// Learns from an offloaded call. Where threads outnumber cores, a call that took more than its
    /// share of one has delayed the others by that much, however short its queue was.
    pub fn learn_device(&self, time: DeviceTime) {
        let DeviceTime { queue_seconds, expected_seconds, wall_seconds, core_seconds } = time;
        self.advisor.record(self.class, Route::Device, queue_seconds + expected_seconds, wall_seconds);
        if self.callers > 1 {
            let delay_seconds = core_seconds * self.callers as f64 / cores::count() as f64;
            let call = AmongCallers { price_seconds: expected_seconds, waited_seconds: wall_seconds, delay_seconds };
            self.advisor.record_among_callers(self.class, call);
        }
    }

    /// The time that the whole call would have taken on the CPU, as far as is known.
    pub fn host_seconds(&self, call: &Call<()>) -> f64 {
        self.host_speed.seconds(call) * self.advisor.recall(self.class).experience.ratio(Route::Host)
    }
}
