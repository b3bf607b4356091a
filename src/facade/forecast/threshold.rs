//! An M*N threshold under which no call of a run would be slower.
//!
//! M*N says nothing of K, so it must lie above every call that is not sure to gain, whatever else that leaves behind.

use super::super::shape::CallKind;
use super::super::workload::{Group, Workload};
use crate::policy::SMALL_WORK;
use crate::report::{MOST_SHAPES, Shape};
use crate::routine::{Elem, Entry};

/// The outputs in a group of calls may be this part of the one that the report names, or as much larger.
const GROUP_SPREAD: f64 = 0.7;
/// Without a threshold of its own, one part in so many of a routine's matrix is held against gemm's.
const LAPACK_AREA_PARTS: u64 = 4;

/// What is held against the threshold for one of a group's calls, if anything is.
fn judged_area(group: &Group) -> Option<f64> {
    Some(match group.work {
        CallKind::Product(call) => call.area() as f64,
        CallKind::Batch(_, member, members) => {
            member.area() as f64 * members as f64 * group.count / group.shape.calls.max(1) as f64
        }
        CallKind::Lapack(problem) if problem.can_recurse() => problem.largest_update().area() as f64,
        CallKind::Lapack(problem) => (problem.largest_update().area() / LAPACK_AREA_PARTS) as f64,
        CallKind::Vector(_) => return None,
    })
}

/// That for the gemm of one type, given which of the workload's groups are sure to gain.
pub fn safe_threshold(workload: &Workload, elem: Elem, are_sure: &[bool]) -> Option<u64> {
    // The run then had calls whose sizes are not known.
    if workload.report.shapes.len() >= MOST_SHAPES || !workload.unpriced.is_empty() {
        return None;
    }
    let groups = workload.groups.iter().zip(are_sure).filter(|(group, _)| group.work.elem() == elem);
    // A LAPACK routine that stays makes thin products of its own, which a report does not list.
    let whole_matrix = |shape: &Shape| shape.m as f64 * shape.n.max(shape.k) as f64;
    let losing = groups.clone().filter(|(_, is_sure)| !**is_sure).filter_map(|(group, _)| match group.work {
        CallKind::Lapack(_) => Some(whole_matrix(&group.shape)),
        CallKind::Product(_) | CallKind::Vector(_) | CallKind::Batch(..) => judged_area(group),
    });
    let only_timed = Entry::exported().filter(|entry| matches!(entry, Entry::Timed(..)) && entry.elem() == elem);
    let only_timed: Vec<_> = only_timed.map(|entry| entry.to_string()).collect();
    let not_routed = workload.report.shapes.iter().filter(|shape| only_timed.contains(&shape.routine));
    let gaining = groups.filter(|(_, is_sure)| **is_sure).filter_map(|(group, _)| judged_area(group));
    parting(gaining, losing.chain(not_routed.map(|shape| whole_matrix(shape).max((shape.n as f64).powi(2)))))
}

/// A round number above every group that loses, if some that gains is above it too.
fn parting(gaining: impl Iterator<Item = f64>, losing: impl Iterator<Item = f64>) -> Option<u64> {
    // A call that is too small to be listed may still have this many elements, if its K is 1.
    let least = losing.map(|area| area / GROUP_SPREAD).fold(SMALL_WORK as f64, f64::max).ceil();
    let smallest_gaining = gaining.filter(|&area| area >= least).reduce(f64::min)?;
    Some(two_digits((GROUP_SPREAD * smallest_gaining) as u64).max(least as u64))
}

/// A positive number, rounded down to two significant digits.
fn two_digits(number: u64) -> u64 {
    let unit = 10_u64.pow(number.ilog10().saturating_sub(1));
    number / unit * unit
}

#[cfg(test)]
mod tests {
    use super::*;

    fn threshold(gaining: &[f64], losing: &[f64]) -> Option<u64> {
        parting(gaining.iter().copied(), losing.iter().copied())
    }

    #[test]
    fn the_threshold_is_a_round_number_below_the_smallest_group_that_gains() {
        assert_eq!(threshold(&[1_234_567.0, 9e6], &[1e4]), Some(860_000));
    }

    #[test]
    fn it_stays_above_all_of_a_group_that_loses_whatever_gains_below_that() {
        assert_eq!(threshold(&[5e5, 1.2e6], &[8e5]), Some(1_142_858));
        assert_eq!(threshold(&[1e6], &[9e5]), None);
    }

    #[test]
    fn and_above_the_calls_that_are_too_small_to_be_listed() {
        assert_eq!([threshold(&[1e3], &[]), threshold(&[1e3, 3e5], &[])], [None, Some(SMALL_WORK)]);
    }
}
