//! One LAPACK call, from its verdict to its tally, if a device's solver takes it whole.

use super::census::{self, HostTime};
use super::devices::DEVICES;
use super::job::Errand;
use super::router::{DeviceTime, Routed, Router};
use super::rules::Grounds;
use super::screen::screen;
use crate::config::settings;
use crate::engine::{Crew, Declined, Effort, Engine, Receipt, Sightings, Stop, Trust, Unsolved};
use crate::host::Host;
use crate::op::{Operation, Task};
use crate::report::Tally;
use crate::route::learn::ByRoute;
use crate::route::{Readiness, Reason, Route, Verdict};
use crate::solve::{self, Grading};
use crate::sys::guest::Guest;
use std::cell::LazyCell;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

/// What has become of a driver's call. Unless it is done, its arrays are as they came.
pub enum Driven<'a> {
    /// The results are in place. The tally is of this one call.
    Done(Tally),
    /// No solver can take it, for this reason. The recursion may.
    NotWhole(Reason),
    /// It stays on the CPU. If there is a lesson, its time there is of use.
    Stays(Reason, Option<Lesson<'a>>),
    /// The device failed, and the CPU must compute it. The tally has no times yet.
    Faulted(Tally),
}

/// Whose signs a call's vectors are to have, if the CPU computes them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signs {
    /// Those that its LAPACK gives.
    Hosts,
    /// Those of the [rule](crate::engine::signs), since it stands in for a device.
    Devices,
}

/// What the time of a call on the CPU would teach.
pub struct Lesson<'a> {
    router: Router<'a>,
    predicted_seconds: f64,
}

impl Lesson<'_> {
    /// Runs the call on the CPU, and learns from it.
    pub fn learn_from(self, on_host: impl FnOnce()) {
        let time: HostTime = census::timed(on_host);
        self.router.learn_host(self.predicted_seconds, time);
    }
}

/// Runs a task on a device's solver, if it should go there. `is_valid` is asked only if it may.
pub fn drive<'a>(task: &Task, host: &'a Host, guest: &Guest, is_valid: impl Fn() -> bool) -> (Driven<'a>, Signs) {
    let operation = Operation::Lapack(&task.problem);
    let screened = match screen(operation, Grounds::Rules, host, guest) {
        Ok(screened) => screened,
        Err(reason) => return (Driven::Stays(reason, None), Signs::Hosts),
    };
    // The caller's LAPACK runs outside the count of callers, since it calls us again.
    let router = match census::among_callers(|callers| Router::for_whole(operation, screened, callers)) {
        Ok(router) => router.sighting(|| Sightings::of_task(task)),
        Err(reason) => return (Driven::NotWhole(reason), Signs::Hosts),
    };
    let admitted = LazyCell::new(|| match is_valid().then(|| solve::grading(task)) {
        None => Err(Reason::Invalid),
        Some(Grading::NotForTheDevice) => Err(Reason::Graded),
        Some(grading @ (Grading::Harmless | Grading::NotForPolar)) => Ok(grading),
    });
    let is_bound_for_device = router.is_bound_for_device(operation);
    // Such a call would wait for the start, and in vain.
    if is_bound_for_device && let Err(reason) = *admitted {
        return (Driven::Stays(reason, None), Signs::Hosts);
    }
    let driven = follow(task, router, || *admitted);
    let is_diverted = match driven {
        Driven::Done(_) => false,
        Driven::Faulted(_) => true,
        Driven::Stays(reason, _) | Driven::NotWhole(reason) => is_bound_for_device && diverts(reason),
    };
    (driven, if is_diverted && task.problem.has_vectors() { Signs::Devices } else { Signs::Hosts })
}

/// Whether a device may well have taken a call, in another run or on another rank, that stays for this reason.
fn diverts(reason: Reason) -> bool {
    use Reason::*;
    match reason {
        Forked | StartOrExit | Unsupported | Untrusted | Unsolved => true,
        NoDevice => !DEVICES.get().are_absent(),
        Never | Invalid | Query | Skipped | NotRouted | NotKept | Degenerate | NoThreshold | BelowThreshold | Small
        | HostFaster | SmallSaving | NotStarted | NoSolver | ExtremeInput | Graded | Overlap | Rounding => false,
    }
}

/// Asks the router, and does as it says.
fn follow<'a>(task: &Task, router: Router<'a>, admit: impl FnOnce() -> Result<Grading, Reason>) -> Driven<'a> {
    let operation = Operation::Lapack(&task.problem);
    let routed = census::among_callers(|_| router.route(operation));
    // A start that was waited for may have found another device than was expected.
    let predicted = match routed.machine.whole(operation) {
        Ok(predicted) => predicted,
        Err(reason) => return Driven::NotWhole(reason),
    };
    match routed.verdict {
        Verdict::Host(reason) | Verdict::HostPiece { reason, .. } => {
            let teaches = router.learns() && reason.leaves_a_choice();
            Driven::Stays(reason, teaches.then_some(Lesson { router, predicted_seconds: predicted.host }))
        }
        Verdict::Device { .. } | Verdict::DevicePiece { .. } => match admit() {
            Ok(grading) => census::among_callers(|_| offload(task, grading, &router, &routed, predicted)),
            Err(reason) => Driven::Stays(reason, None),
        },
    }
}

fn offload(
    task: &Task,
    grading: Grading,
    router: &Router,
    routed: &Routed,
    predicted: ByRoute<f64>,
) -> Driven<'static> {
    let (team, device) = routed.team.as_ref().zip(routed.machine.device.ok()).expect("a call goes to a running device");
    // SAFETY: this only forgets the lifetime. The task is used only until its receipt is settled, below.
    let lent = unsafe { std::mem::transmute::<Task, Task<'static>>(*task) };
    let errand = Arc::new(Solving {
        task: lent,
        grading,
        sightings: team.sightings.clone(),
        receipt: Receipt::default(),
        outcome: OnceLock::new(),
    });
    let (began, expected_seconds) = (Instant::now(), predicted.device - device.queue_seconds);
    // SAFETY: the task's arrays are valid for the whole of this call.
    let ending = unsafe { team.run_errand(task.problem.entry(), errand.clone(), expected_seconds) };
    let (is_written, seconds) = (errand.receipt.settle(), began.elapsed().as_secs_f64());
    if is_written {
        log::debug!("{}: device, in mode {}", task.problem, routed.machine.rules.mode());
        let effort = ending.result.unwrap_or_default();
        if let (true, Readiness::Running, Some(Ok(allocating_seconds))) =
            (router.learns() && device.keeping.was_typical(effort.kept_bytes), device.readiness, errand.outcome.get())
        {
            let (wall_seconds, core_seconds) = (seconds - allocating_seconds, ending.core_seconds);
            router.learn_device(DeviceTime {
                queue_seconds: device.queue_seconds,
                expected_seconds,
                wall_seconds,
                core_seconds,
            });
        }
        let on_host = predicted.host * routed.machine.experience.ratio(Route::Host);
        return Driven::Done(Tally {
            device: 1,
            device_seconds: seconds,
            device_flops: task.problem.flops(),
            saved_seconds: if settings().reports() { on_host - seconds } else { 0.0 },
            upload_bytes: effort.upload_bytes,
            download_bytes: effort.download_bytes,
            kept_bytes: effort.kept_bytes,
            ..Tally::default()
        });
    }
    let recovered = Tally { recovered: 1, ..Tally::default() };
    match (ending.result, errand.outcome.get()) {
        (Err(Stop::Fault(_)), _) => Driven::Faulted(recovered),
        (Err(Stop::Rejected), _) => {
            team.leader().warn_of_rejection(&task.problem);
            Driven::Faulted(Tally { rejected: 1, ..recovered })
        }
        (_, Some(Err(Declined::Extreme))) => Driven::Stays(Reason::ExtremeInput, None),
        (_, Some(Err(Declined::Failed))) => Driven::Stays(Reason::Unsolved, None),
        (_, Some(Err(Declined::Untrusted))) => Driven::NotWhole(Reason::Untrusted),
        (_, Some(Err(Declined::NoSolver))) => Driven::NotWhole(Reason::NoSolver),
        (_, Some(Err(Declined::Lacking | Declined::NoRoom | Declined::Unverifiable)))
        | (Ok(_) | Err(Stop::Untrusted(_) | Stop::Lacking(..) | Stop::NoRoom | Stop::Revoked), Some(Ok(_)) | None) => {
            Driven::NotWhole(Reason::Unsupported)
        }
    }
}

/// A task on its way to a device's thread.
struct Solving {
    task: Task<'static>,
    grading: Grading,
    sightings: Sightings,
    receipt: Receipt,
    /// The time that it took to get its memory, or why it was declined.
    outcome: OnceLock<Result<f64, Declined>>,
}

// SAFETY: one thread at a time uses the task's arrays: the device's until the receipt is settled, then the caller's.
unsafe impl Send for Solving {}
// SAFETY: as for `Send`.
unsafe impl Sync for Solving {}

impl Errand for Solving {
    unsafe fn run(&self, engine: &mut Engine, crew: &Arc<Crew>, trust: &Trust) -> Result<Effort, Stop> {
        // SAFETY: the arrays are valid until the errand is withdrawn, and so is its receipt.
        match unsafe { engine.solve(&self.task, self.grading, &self.sightings, &self.receipt, crew, trust) } {
            Ok(solution) => {
                let _ = self.outcome.set(Ok(solution.allocating_seconds));
                Ok(solution.effort)
            }
            // Another lane may have the room.
            Err(Unsolved::Declined(Declined::NoRoom)) => Err(Stop::NoRoom),
            Err(Unsolved::Declined(declined)) => {
                let _ = self.outcome.set(Err(declined));
                Ok(Effort::default())
            }
            Err(Unsolved::Stopped(stop)) => Err(stop),
        }
    }

    fn withdraw(&self) {
        self.receipt.withdraw();
    }

    fn keeps(&self) -> bool {
        !self.sightings.is_empty()
    }
}
