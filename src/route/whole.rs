//! Where an operation goes that is one job of one device: a LAPACK driver on the solver, or a batch.
//!
//! It cannot change route halfway, as a long product does. So one that would save more than a start
//! takes waits for the start.

use super::learn::{ByRoute, PRIOR_ERROR};
use super::machine::{DeviceState, Learning, Machine, Readiness};
use super::rules::{Reason, Route};
use super::start::{Savings, Start};
use super::verdict::{Decision, Verdict};
use crate::config::Mode;
use crate::op::Operation;

/// Loading a solver and its kernels, and checking them, as a part of a start. On an H200 that is 0.04 s
/// for the library and up to 0.08 s for a routine.
pub const FIRST_USE_SHARE: f64 = 0.25;

const GOES: Verdict = Verdict::Device { host_share: 0.0 };

/// Decides an operation whose times on the two routes are `predicted`.
pub fn decide(
    operation: Operation,
    mode: Mode,
    predicted: ByRoute<f64>,
    machine: &Machine,
    device: &DeviceState,
) -> Decision {
    let wait = Decision { start: Some(Start::AndWait), ..GOES.into() };
    if mode != Mode::Auto {
        return match device.readiness {
            Readiness::Stopped(_) | Readiness::Starting => wait,
            Readiness::Cold | Readiness::Running => GOES.into(),
        };
    }
    let experience = machine.experience.priced(predicted.device - device.queue_seconds);
    let (seconds, best) = (experience.corrected(predicted), experience.best(predicted));
    let start_seconds = device.card.speed().start_seconds;
    let outweighs = |share: f64| seconds.host - PRIOR_ERROR * seconds.device > share * start_seconds;
    let stays = Verdict::Host(match best {
        Route::Host => Reason::HostFaster,
        Route::Device => Reason::NotStarted,
    });
    match (device.readiness, machine.learning) {
        (Readiness::Stopped(_) | Readiness::Starting, _) if outweighs(1.0 + FIRST_USE_SHARE) => wait,
        (Readiness::Stopped(saved), learning) => {
            let callers = machine.callers as f64;
            let savings = Savings::of(seconds.host / callers, seconds.device / callers);
            let how = if learning == Learning::Off { Start::AndWait } else { Start::InBackground };
            // A start in the background cannot help this call, and if it outlasts the last one, `exit` waits.
            let counted =
                if how == Start::AndWait || seconds.host > start_seconds { savings } else { Savings::default() };
            Decision {
                verdict: stays,
                start: saved.pay_for(counted, how, start_seconds).then_some(how),
                savings,
                choice: None,
            }
        }
        (Readiness::Starting, Learning::Off) => wait,
        (Readiness::Cold, _) if outweighs(FIRST_USE_SHARE) => GOES.into(),
        (Readiness::Starting | Readiness::Cold, _) => stays.into(),
        (Readiness::Running, learning) => {
            // The signs of vectors differ between the routes, so a trial would show in the program's results.
            let has_signs = matches!(operation, Operation::Lapack(problem) if problem.has_vectors());
            let choice = (learning == Learning::Active).then(|| match has_signs {
                true => experience.choose_without_trial(predicted),
                false => experience.choose(predicted),
            });
            let verdict = match choice.map_or(best, |choice| choice.route) {
                Route::Host => Verdict::Host(Reason::HostFaster),
                Route::Device => GOES,
            };
            Decision { choice, ..verdict.into() }
        }
    }
}
