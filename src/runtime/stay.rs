//! The one way for a call to stay on the CPU, whole and with the caller's own arguments.

use super::router::PendingSample;
use super::{concurrency, tally};
use crate::policy::Reason;
use crate::report::Tally;
use crate::sys::guest::Guest;
use std::time::Instant;

/// A call that is left to the CPU. Its arrays are as they came.
pub struct Stay {
    /// Why.
    pub reason: Reason,
    /// Whether a device may well have taken it in another run, or on another rank. Its vectors must then get a device's
    /// [signs](crate::engine::signs).
    pub stands_in_for_device: bool,
    /// What a device that failed has left of a tally.
    pub(super) fault: Option<Tally>,
    /// What the policy would learn from its time.
    pub(super) sample: Option<PendingSample>,
}

impl From<Reason> for Stay {
    fn from(reason: Reason) -> Self {
        Self { reason, stands_in_for_device: false, fault: None, sample: None }
    }
}

impl Stay {
    /// Whether a device has failed in it.
    pub fn is_after_fault(&self) -> bool {
        self.fault.is_some()
    }

    /// Whether the policy wants its time.
    pub fn teaches(&self) -> bool {
        self.sample.is_some()
    }

    /// Says in the log why it stays.
    pub fn log(&self, call: impl std::fmt::Display) {
        match self.fault {
            Some(_) => log::debug!("{call}: finished on the host, since the device failed"),
            None => log::debug!("{call}: host, since {}", self.reason),
        }
    }

    /// Its tally, without a time.
    pub fn tally(&self) -> Tally {
        self.fault.clone().unwrap_or_else(|| tally::stayed(self.reason))
    }

    /// Runs it, in the caller's own state, and gives its tally. That leaves out the time of the calls that it makes
    /// through us and that a device computes.
    pub fn run(self, flops: f64, guest: &mut Guest, on_host: impl FnOnce()) -> Tally {
        let (tally, began) = (self.tally(), Instant::now());
        let on_host = || guest.outside(on_host);
        let device_seconds = tally::enclosing(|| match self.sample {
            // LAPACK calls us again, and each of its calls is then counted.
            Some(sample) if sample.is_of_lapack => sample.learn(concurrency::timed(on_host)),
            Some(sample) => sample.learn(concurrency::among_callers(|_| concurrency::timed(on_host))),
            None => on_host(),
        });
        Tally { host_seconds: began.elapsed().as_secs_f64() - device_seconds, host_flops: flops, ..tally }
    }
}
