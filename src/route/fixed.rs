//! Where `auto` sends an operation whose route must not depend on the past or on the clock.
//!
//! It cannot ask whether the device has started, and the first to go waits for that. So each must save enough
//! by itself to stand for a program that will repay the start.

use super::learn::{ByRoute, faster};
use super::machine::{DeviceState, Machine};
use super::rules::{Reason, Route};

/// Unless `OFFBLAS_LEAST_SAVING` says, an operation must save this part of the start's length. A program that
/// makes only one such call loses less than a start, and one that makes five has it back.
const LEAST_SAVING_PER_START: f64 = 0.2;

/// Why an operation stays whose times on the two routes are `predicted`, if it does.
pub fn screen(predicted: ByRoute<f64>, machine: &Machine, device: &DeviceState) -> Result<(), Reason> {
    let by_start = LEAST_SAVING_PER_START * device.card.speed().start_seconds;
    let least_seconds = machine.rules.least_saving.map_or(by_start, |least| least.as_secs_f64());
    match faster(predicted.host, predicted.device, None) {
        Route::Host => Err(Reason::HostFaster),
        Route::Device if predicted.host - predicted.device < least_seconds => Err(Reason::SmallSaving),
        Route::Device => Ok(()),
    }
}
