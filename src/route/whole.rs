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

/// Loading a solver and its kernels, and checking them, as a part of a start. On an H200 that is 0.04 s
/// for the library and up to 0.08 s for a routine.
pub const FIRST_USE_SHARE: f64 = 0.25;

const GOES: Verdict = Verdict::Device { host_share: 0.0 };

/// Decides an operation whose times on the two routes are `predicted`.
pub fn decide(mode: Mode, predicted: ByRoute<f64>, machine: &Machine, device: &DeviceState) -> Decision {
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
    match device.readiness {
        Readiness::Stopped(_) | Readiness::Starting if outweighs(1.0 + FIRST_USE_SHARE) => wait,
        Readiness::Stopped(saved) => {
            let callers = machine.callers as f64;
            let savings = Savings::of(seconds.host / callers, seconds.device / callers);
            // A start in the background cannot help this call, and if it outlasts the last one, `exit` waits.
            let counted = if seconds.host > start_seconds { savings } else { Savings::default() };
            let start = saved.pay_for(counted, start_seconds).then_some(Start::InBackground);
            Decision { verdict: stays, start, savings, choice: None }
        }
        Readiness::Cold if outweighs(FIRST_USE_SHARE) => GOES.into(),
        Readiness::Starting | Readiness::Cold => stays.into(),
        Readiness::Running => {
            let choice = (machine.learning == Learning::Active).then(|| experience.choose(predicted));
            let verdict = match choice.map_or(best, |choice| choice.route) {
                Route::Host => Verdict::Host(Reason::HostFaster),
                Route::Device => GOES,
            };
            Decision { choice, ..verdict.into() }
        }
    }
}
