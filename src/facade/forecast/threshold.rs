//! The M*N threshold that would have served a run best.

use std::collections::BTreeMap;

/// The smallest output in a group of calls may be this part of the one that the report names.
const GROUP_SPREAD: f64 = 0.7;

/// The threshold whose calls gain most in sum, if any gain. Each group has its area and its gain.
pub fn best_threshold(gains: impl IntoIterator<Item = (u64, f64)>) -> Option<u64> {
    let mut gain_by_area = BTreeMap::<u64, f64>::new();
    for (area, gain_seconds) in gains {
        *gain_by_area.entry(area).or_default() += gain_seconds;
    }
    let mut best_area = None;
    let (mut total, mut best_total) = (0.0, 0.0);
    for (&area, gain) in gain_by_area.iter().rev() {
        total += gain;
        if total > 0.0 && total >= best_total {
            (best_area, best_total) = (Some(area), total);
        }
    }
    let area = best_area?;
    let below_its_group = two_digits((GROUP_SPREAD * area as f64).max(1.0) as u64);
    let above_the_next = gain_by_area.range(..area).next_back().map_or(0, |(smaller, _)| smaller + 1);
    Some(below_its_group.max(above_the_next))
}

/// A positive number, rounded down to two significant digits.
fn two_digits(number: u64) -> u64 {
    let unit = 10_u64.pow(number.ilog10().saturating_sub(1));
    number / unit * unit
}

#[cfg(test)]
mod tests {
    use super::*;

    fn threshold(gains: &[(u64, f64)]) -> Option<u64> {
        best_threshold(gains.iter().copied())
    }

    #[test]
    fn the_threshold_is_a_round_number_below_the_smallest_group_that_gains() {
        assert_eq!(threshold(&[(10_000, -1.0), (1_234_567, 2.0), (9_000_000, 5.0)]), Some(860_000));
        assert_eq!(threshold(&[(1, 1.0)]), Some(1));
    }

    #[test]
    fn the_threshold_stays_above_a_group_that_loses() {
        assert_eq!(threshold(&[(900_000, -1.0), (1_000_000, 2.0)]), Some(900_001));
    }

    #[test]
    fn a_loss_is_taken_only_for_a_greater_gain_below_it() {
        let with_small_gain = |gain| threshold(&[(1050, gain), (20_050, -2.0), (300_050, 1.0)]);
        assert_eq!([3.0, 1.5].map(with_small_gain), [Some(730), Some(210_000)]);
        assert_eq!(threshold(&[(1000, 1.0), (20_000, -2.0)]), None);
    }
}
