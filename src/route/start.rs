//! When to start a device that has not been needed yet.
//!
//! A start in the background does not cost its own length. It takes some of a core and some device
//! memory, and a program that ends in the middle of it waits for the current step. So the device is
//! started once it is expected to save that much. Only the past says what to expect: as much again
//! and more, if the device leads by so far that no error in its price can matter.

use super::learn::PRIOR_ERROR;

/// That cost, as a part of the start's length. An H200's start has five steps and keeps one of the
/// job's cores busy for half of its time, and `exit` waits for half a step on average.
const BACKGROUND_COST: f64 = 0.1;
/// A program that has repeated a call is likely in a loop, and is expected to go on for this many times as long.
const FUTURE_PER_PAST: f64 = 2.0;
/// The call that is about to begin counts for this much: it may be the last, and the start can overtake only its end.
const CURRENT_CALL: f64 = 0.4;
/// A saving is sure if it is this many times the device's own price, and otherwise in proportion.
const SURE_LEAD: f64 = 5.0;
/// A device that looks only a little slower may really be faster, so such a call counts as this
/// much of a saving: a long program finds out.
const BENEFIT_OF_DOUBT: f64 = 0.01;

/// How a start is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// While calls go on without it.
    InBackground,
    /// While this call waits.
    AndWait,
}

/// The time that a running device would have saved.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Savings {
    /// By the model.
    likely_seconds: f64,
    /// The part of that which does not hang on the price being right.
    sure_seconds: f64,
}

impl Savings {
    /// Of one call.
    pub fn of(host_seconds: f64, device_seconds: f64) -> Self {
        let doubt = if device_seconds < PRIOR_ERROR * host_seconds { BENEFIT_OF_DOUBT * host_seconds } else { 0.0 };
        let saved_seconds = (host_seconds - device_seconds).max(0.0);
        let sureness = (saved_seconds / device_seconds / SURE_LEAD).min(1.0);
        Self { likely_seconds: saved_seconds.max(doubt), sure_seconds: sureness * saved_seconds }
    }

    /// These, and those of so many later calls that will `each` save as much, once `first_seconds` have been spent on them.
    pub fn looking_ahead(self, each: Self, later_calls: u32, first_seconds: f64) -> Self {
        let ahead = |each_seconds: f64| f64::from(later_calls) * each_seconds - first_seconds;
        Self {
            likely_seconds: self.likely_seconds + ahead(each.likely_seconds),
            sure_seconds: self.sure_seconds + ahead(each.sure_seconds),
        }
    }

    /// Whether these, with those of the `current` call, pay for a start in the background of this length.
    pub fn pay_for(self, current: Self, start_seconds: f64) -> bool {
        let pay_in_full = self.likely_seconds + current.likely_seconds >= start_seconds;
        let expected_seconds = FUTURE_PER_PAST * self.sure_seconds + CURRENT_CALL * current.sure_seconds;
        pay_in_full || expected_seconds >= BACKGROUND_COST * start_seconds
    }
}

impl std::ops::AddAssign for Savings {
    fn add_assign(&mut self, other: Self) {
        self.likely_seconds += other.likely_seconds;
        self.sure_seconds += other.sure_seconds;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The number of the call, from 1, at which a start of one second begins.
    fn starting_call(host_seconds: f64, device_seconds: f64) -> Option<usize> {
        let (mut saved, each) = (Savings::default(), Savings::of(host_seconds, device_seconds));
        (1..=10_000).find(|_| {
            let pays = saved.pay_for(each, 1.0);
            saved += each;
            pays
        })
    }

    #[test]
    fn a_clear_gain_starts_the_device_early_and_a_near_tie_late() {
        let call = |(host, device)| starting_call(host, device);
        assert_eq!([(0.3, 0.01), (0.05, 0.002), (0.015, 0.012)].map(call), [Some(1), Some(2), Some(334)]);
    }

    #[test]
    fn a_slightly_dearer_device_starts_only_slightly_later() {
        let call = |percent: u32| starting_call(0.01, 0.0001 * f64::from(percent)).unwrap();
        for percent in 1..80 {
            let (sooner, later) = (call(percent), call(percent + 1));
            assert!(sooner <= later && later <= sooner + 1 + sooner / 8, "{percent} %: {sooner}, then {later}");
        }
    }

    #[test]
    fn a_short_call_does_not_start_it_until_it_is_repeated_however_fast_the_device() {
        assert_eq!(starting_call(0.15, 1e-9), Some(2));
    }

    #[test]
    fn a_clear_loss_never_starts_it() {
        assert_eq!(starting_call(1.0, 3.0), None);
    }
}
