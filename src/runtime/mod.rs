//! The only global state: the rules in force, the devices, and what they have done.

mod activity;
mod advisor;
mod devices;
mod offload;
pub mod tally;
mod worker;

pub use offload::{Outcome, Team};

use crate::call::{Call, Routine};
use crate::config::{Mode, settings};
use crate::engine;
use crate::host::Host;
use crate::policy::{self, Reason, Rules, Start};
use crate::sys::process::PerProcess;
use crate::sys::{stack, threads};
use advisor::Advisor;
use devices::Devices;
use once_cell::race::OnceBox;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static DEVICES: PerProcess<Devices> = PerProcess::new(Devices::default);
static ADVISOR: PerProcess<OnceLock<Advisor>> = PerProcess::new(OnceLock::new);

fn advisor() -> &'static Advisor {
    ADVISOR.get().get_or_init(Advisor::new)
}

/// The mode and thresholds in force.
pub fn rules() -> &'static Rules {
    static RULES: OnceBox<Rules> = OnceBox::new();
    RULES.get_or_init(|| Box::new(Rules::new(settings())))
}

/// Says what is wrong with the settings for `routine`, which is being called for the first time.
pub fn first_call(routine: Routine) {
    static WARNED: [AtomicBool; Routine::COUNT] = [const { AtomicBool::new(false) }; Routine::COUNT];
    let (mode, gemm) = (rules().mode(), routine.gemm());
    if mode == Mode::Threshold && rules().threshold(routine).is_none() && !WARNED[gemm.index()].swap(true, Relaxed) {
        let name = gemm.to_string().to_ascii_uppercase();
        log::warn!(
            "the mode is threshold, but neither OFFBLAS_{name}_THRESH nor BLIS_OFFLOAD_{name}_THRESH is set; {routine} stays on the CPU."
        );
    }
    // Whoever asks for strictness wants to hear of a missing device now, not at the first large call.
    if settings().strict && mode != Mode::Never && activity::obstacle().is_ok() && may_wait().is_ok() {
        DEVICES.get().wait(mode);
    }
}

/// The devices that should run `call`, or why `host` should.
pub fn route(call: &Call<()>, host: &Host) -> Result<Team, Reason> {
    decide(call, host, true)
}

/// Why a call like this would stay on the CPU, if it would.
pub fn foresee(call: &Call<()>, host: &Host) -> Result<(), Reason> {
    decide(call, host, false).map(drop)
}

/// Whether this thread can wait for ours without a deadlock.
fn may_wait() -> Result<(), Reason> {
    if threads::is_ours() {
        Err(Reason::Unsupported)
    } else if stack::in_loader_or_exit() {
        Err(Reason::StartOrExit)
    } else {
        Ok(())
    }
}

fn decide(call: &Call<()>, host: &Host, run: bool) -> Result<Team, Reason> {
    let (mode, devices) = (rules().screen(call)?, DEVICES.get());
    activity::obstacle()?;
    if !engine::is_portable(call) {
        return Err(Reason::Unsupported);
    }

    if mode == Mode::Auto {
        if !advisor().expects_device() {
            return Err(Reason::NoDevice);
        }
        policy::worthwhile_seconds(call, &advisor().host_speed(host))?;
    }
    let workers = match devices.ready() {
        Some(workers) => workers,
        None => match if mode == Mode::Auto { advisor().consider_starting(call, host)? } else { Start::AndWait } {
            Start::AndWait => may_wait().map(|()| devices.wait(mode))?,
            Start::InBackground => return may_wait().map(|()| devices.start(mode)).and(Err(Reason::NotStarted)),
            Start::Later => return Err(Reason::NotStarted),
        },
    };
    let mut team = Team::pick(workers, call)?;
    if mode == Mode::Auto {
        team.host_share = advisor().choose(call, host, team.leader(), team.speedup(), run)?;
    }
    may_wait()?;
    // Asking begins the warm-up, so every member is asked, also for a call that is only foreseen.
    let cold = || team.workers().filter(|worker| !advisor().is_ready(call, host, worker)).count();
    if mode == Mode::Auto && cold() > 0 && run { Err(Reason::NotStarted) } else { Ok(team) }
}

/// Whether `auto` learns from its calls.
fn learns() -> bool {
    settings().learn && rules().mode() == Mode::Auto
}

/// Whether the time of a call that stays for this reason is of use to anybody.
pub fn wants_time(call: &Call<()>, reason: Reason) -> bool {
    let teaches = learns() && matches!(reason, Reason::HostFaster | Reason::NotStarted);
    teaches || settings().reports() && !policy::is_small(call) && !call.is_degenerate()
}

/// Learns from a call that ran on `host`.
pub fn ran_on_host(call: &Call, host: &Host, seconds: f64) {
    if learns() {
        advisor().record(&call.shape(), &[*call], host, None, seconds);
    }
}
