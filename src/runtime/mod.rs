//! The state of a process that routes: the rules in force, the devices, and what they have done.

mod activity;
mod advisor;
mod census;
mod devices;
mod flags;
mod job;
mod lanes;
mod rival;
mod router;
mod serve;
pub mod tally;
mod team;
mod worker;

pub use advisor::kind_of;
pub use census::pace;
pub use serve::{Served, serve};

use crate::call::Routine;
use crate::config::{Mode, settings};
use crate::host::Host;
use crate::lapack::Problem;
use crate::policy::{self, Learning, Operation, Reason, Rules, Verdict};
use crate::sys::guest::Guest;
use crate::sys::process::PerProcess;
use crate::sys::{stack, threads};
use advisor::advisor;
use devices::Devices;
use once_cell::race::OnceBox;
use router::Router;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static DEVICES: PerProcess<Devices> = PerProcess::new(Devices::default);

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
    if settings().strict
        && mode != Mode::Never
        && activity::obstacle().is_ok()
        && may_wait().is_ok()
        && !(mode == Mode::Auto && router::is_left_to_the_program())
    {
        DEVICES.get().wait(mode);
    }
}

/// Why a factorisation would stay whole on the CPU, if it would.
pub fn foresee(problem: &Problem, host: &Host, guest: &Guest) -> Result<(), Reason> {
    let operation = Operation::Lapack(problem);
    let mode = screen(operation, host, guest)?;
    let route =
        |callers| Router::new(&operation.judged_call(), host, mode, callers, Learning::Passive).route(operation);
    match census::among_callers(route).verdict {
        Verdict::Host(reason) => Err(reason),
        Verdict::Device { .. } | Verdict::HostPiece { .. } | Verdict::DevicePiece { .. } => Ok(()),
    }
}

/// What can be told without a lock or a clock: why an operation stays, or else the mode that may let it go.
fn screen(operation: Operation, host: &Host, guest: &Guest) -> Result<Mode, Reason> {
    let mode = policy::screen(operation, rules(), || advisor().host_speed(kind_of(host)))?;
    if !guest.rounds_to_nearest() {
        return Err(Reason::Rounding);
    }
    activity::obstacle()?;
    if advisor().expected.is_none() {
        if mode != Mode::Auto {
            // This starts nothing, and says once that there is nothing to start.
            DEVICES.get().start(mode, None);
        }
        return Err(Reason::NoDevice);
    }
    Ok(mode)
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
