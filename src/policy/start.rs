//! When to start a device that has not been needed yet, and when to wait for it.
//!
//! This is the problem of renting or buying skis. Staying on the CPU is the rent: what a running device would have
//! saved. The device is started once the rent has come to the price of a start. However the program goes on, it then
//! loses at most that price against the better of never starting and starting at once.

use super::cost::DeviceSpeed;
use super::prediction::ByRoute;
use crate::op::Operation;

/// How far off a prior may be. On the H200's stand-in the worst of 18 shapes is out by a factor of 1.8.
pub const PRIOR_ERROR: f64 = 2.0;
/// The price of a start in the background, as a part of its length. An H200's start keeps one core busy for half of its
/// time. A threaded BLAS waits for the thread that shares that core, and so runs at half speed meanwhile.
const START_PRICE: f64 = 0.25;
/// Loading and testing a routine's kernels, as a part of a start: 0.05 s of an H200's 0.5 s.
const FIRST_KERNEL_SHARE: f64 = 0.1;
/// The same for a solver: 0.04 s for the library, and up to 0.08 s for a routine.
const FIRST_SOLVE_SHARE: f64 = 0.25;

/// How a start is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// While calls go on without it.
    InBackground,
    /// While this call waits.
    AndWait,
}

/// Whether a device is started that would have saved so much, the present call included.
pub fn is_worth_starting(saved_seconds: f64, speed: &DeviceSpeed) -> bool {
    saved_seconds >= START_PRICE * speed.start_seconds
}

/// Whether an operation that cannot change its route halfway should wait so long for the device: only if it gains even
/// where the device's price is too low by all of [`PRIOR_ERROR`].
pub fn is_worth_waiting(seconds: ByRoute<f64>, wait_seconds: f64) -> bool {
    seconds.host > PRIOR_ERROR * seconds.device + wait_seconds
}

/// How long a running device takes to get ready for the first such operation.
pub fn first_use_seconds(operation: &Operation, speed: &DeviceSpeed) -> f64 {
    speed.start_seconds * if operation.problem().is_some() { FIRST_SOLVE_SHARE } else { FIRST_KERNEL_SHARE }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::gpus;

    #[test]
    fn no_program_loses_more_than_the_price_of_a_start() {
        let speed = DeviceSpeed::prior(&gpus::described("H200"), 2);
        let price = START_PRICE * speed.start_seconds;
        for (saving, calls) in
            [1e-4, 3e-3, 0.05, 0.7].into_iter().flat_map(|saving| (1..3000).map(move |calls| (saving, calls)))
        {
            let starting_call = (1..=calls).find(|&call| is_worth_starting(f64::from(call) * saving, &speed));
            let paid = starting_call.map_or(f64::from(calls) * saving, |call| f64::from(call - 1) * saving + price);
            assert!(paid <= (f64::from(calls) * saving).min(price) + price, "{calls} calls that save {saving} s");
        }
    }
}
