//! Gathers the state that [`policy::decide`] goes by, and does what a decision asks for.

use super::advisor::{Memory, advisor, kind_of};
use super::census::HostTime;
use super::team::Team;
use super::{DEVICES, activity, census, may_wait, rival, rules};
use crate::call::Call;
use crate::config::{Mode, settings};
use crate::host::Host;
use crate::model::HostSpeed;
use crate::policy::learn::{Class, Experience};
use crate::policy::{
    self, DeviceState, Learning, Machine, Operation, Readiness, Reason, Route, Savings, Start, Verdict,
};
use crate::sys::{cores, lock};

/// Routes one call of the program, and then each piece that is left of it.
pub struct Router<'a> {
    host: &'a Host,
    mode: Mode,
    learning: Learning,
    callers: usize,
    host_speed: HostSpeed,
    /// The whole call's, which its pieces teach too.
    class: Class,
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
    /// For a call that has passed [`policy::screen`] in this mode. Where `auto` learns, it does as `learning` says.
    pub fn new(call: &Call<()>, host: &'a Host, mode: Mode, callers: usize, learning: Learning) -> Self {
        let kind = kind_of(host);
        let slowdown = if callers > 1 { (callers * kind.threads) as f64 / cores::count() as f64 } else { 1.0 };
        Self {
            host,
            mode,
            learning: if mode == Mode::Auto && settings().learn { learning } else { Learning::Off },
            callers,
            host_speed: advisor().host_speed(kind).slowed(slowdown.max(1.0)),
            class: Class::of(call, kind, callers),
        }
    }

    /// Whether the time of a call is of use to it.
    pub fn learns(&self) -> bool {
        self.learning == Learning::Active
    }

    /// Decides an operation, and starts the device if that is due.
    pub fn route(&self, operation: Operation) -> Routed {
        let call = operation.judged_call();
        let (team, machine) = self.survey(&call);
        let decision = policy::decide(operation, &machine);
        if let Some(choice) = &decision.choice {
            lock(&advisor().memory).learner.note(self.class, choice);
        }
        let verdict = match (decision.start, machine.device.map(|device| device.readiness)) {
            (Some(start), _) => match self.start(start, &call) {
                Ok(()) if start == Start::AndWait => return self.route(operation),
                Ok(()) => decision.verdict,
                Err(reason) => Verdict::Host(reason),
            },
            (None, Ok(Readiness::Stopped(_))) => {
                let Memory { savings, held_back, .. } = &mut *lock(&advisor().memory);
                *savings += decision.savings;
                let is_due_to_it = *held_back && decision.verdict == Verdict::Host(Reason::NotStarted);
                if is_due_to_it { Verdict::Host(Reason::ProgramRuntime) } else { decision.verdict }
            }
            (None, Ok(Readiness::Starting)) => {
                // A routine that looks slower on the device is made ready too, so that it can be tried.
                team.iter().flat_map(Team::members).for_each(|worker| worker.warm_up(call.routine));
                decision.verdict
            }
            (None, Ok(Readiness::Running) | Err(_)) => decision.verdict,
        };
        let verdict = match verdict {
            Verdict::Device { .. } | Verdict::DevicePiece { .. } => may_wait().map_or_else(Verdict::Host, |()| verdict),
            Verdict::Host(_) | Verdict::HostPiece { .. } => verdict,
        };
        Routed { verdict, machine, team }
    }

    fn survey(&self, call: &Call<()>) -> (Option<Team>, Machine<'static>) {
        let (experience, savings) = match self.mode {
            Mode::Auto => {
                let memory = lock(&advisor().memory);
                (memory.learner.experience(self.class), memory.savings)
            }
            Mode::Never | Mode::Always | Mode::Threshold => (Experience::default(), Savings::default()),
        };
        let (devices, pace) = (DEVICES.get(), census::pace(self.host, self.callers));
        let team = devices.ready().map(|workers| Team::pick(workers, call, pace, self.callers));
        let device = activity::obstacle().and_then(|()| match &team {
            Some(Ok(team)) => Ok(self.running(team, call)),
            Some(Err(reason)) => Err(*reason),
            None => {
                let card = &advisor().expected.as_ref().ok_or(Reason::NoDevice)?.card;
                let readiness = if devices.have_begun() { Readiness::Starting } else { Readiness::Stopped(savings) };
                Ok(DeviceState { card, readiness, hands: pace.hands, speedup: 1.0, queue_seconds: 0.0 })
            }
        });
        let Self { host_speed: host, callers, learning, .. } = *self;
        (team.and_then(Result::ok), Machine { rules: rules(), host, device, callers, experience, learning })
    }

    fn running(&self, team: &Team, call: &Call<()>) -> DeviceState<'static> {
        // The first use of a routine loads or compiles kernels, which is part of the start. Where
        // a start is waited for, so is that.
        let is_cold = self.learning != Learning::Off
            && !settings().strict
            && !team.members().iter().all(|worker| worker.is_warm(call.routine));
        DeviceState {
            card: &team.leader().card,
            readiness: if is_cold { Readiness::Starting } else { Readiness::Running },
            hands: team.hands(),
            speedup: team.speedup(call),
            queue_seconds: team.leader().queue_seconds(),
        }
    }

    fn start(&self, start: Start, call: &Call<()>) -> Result<(), Reason> {
        may_wait()?;
        if self.mode == Mode::Auto && is_left_to_the_program() {
            return Err(Reason::ProgramRuntime);
        }
        match start {
            Start::InBackground => DEVICES.get().start(self.mode, Some(call.routine)),
            Start::AndWait => _ = DEVICES.get().wait(self.mode),
        }
        Ok(())
    }

    /// Learns from work on the CPU. If other callers' offloads slowed it, the fault is not the CPU
    /// route's, so such a time can only lower the estimate.
    pub fn learn_host(&self, predicted: f64, time: HostTime) {
        if !self.learns() {
            return;
        }
        let mut seconds = time.seconds;
        if time.beside_offload && self.callers > 1 {
            seconds =
                seconds.min(predicted * lock(&advisor().memory).learner.experience(self.class).ratio(Route::Host));
        }
        lock(&advisor().memory).learner.record(self.class, Route::Host, predicted, seconds);
    }

    /// Learns from an offloaded call. Where threads outnumber cores, a call that took more than its
    /// share of one has delayed the others by that much, however short its queue was.
    pub fn learn_device(&self, time: DeviceTime) {
        let DeviceTime { queue_seconds, expected_seconds, wall_seconds, core_seconds } = time;
        lock(&advisor().memory).learner.record(
            self.class,
            Route::Device,
            queue_seconds + expected_seconds,
            wall_seconds,
        );
        if self.callers > 1 {
            let delay_seconds = core_seconds * self.callers as f64 / cores::count() as f64;
            lock(&advisor().memory).learner.record_delay(self.class, expected_seconds, delay_seconds);
        }
    }

    /// The time that the whole call would have taken on the CPU, as far as is known.
    pub fn host_seconds(&self, call: &Call<()>) -> f64 {
        self.host_speed.seconds(call) * lock(&advisor().memory).learner.experience(self.class).ratio(Route::Host)
    }
}

/// Whether `auto` must not be the first to start the vendor's runtime. Looking takes a while, so
/// the savings begin again, and it is not asked until they have paid for another start.
pub fn is_left_to_the_program() -> bool {
    let vendor = advisor().expected.as_ref().map(|expected| expected.vendor);
    let held_back = !DEVICES.get().have_begun() && vendor.is_some_and(rival::is_loaded_but_not_started);
    if held_back {
        let mut memory = lock(&advisor().memory);
        (memory.savings, memory.held_back) = (Savings::default(), true);
    }
    held_back
}
