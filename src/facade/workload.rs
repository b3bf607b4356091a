//! A reported run, as the level-3 calls that it comes to. Pure.

use super::explanation::LARGEST_FACTORED_ORDER;
use crate::config::{Mode, Settings};
use crate::model::HostSpeed;
use crate::op::{Call, Problem};
use crate::report::{Report, Shape};
use crate::route::PANEL_SLOWNESS;
use crate::routine::{Elem, Entry};
use std::collections::{BTreeMap, BTreeSet};

/// No program has a matrix with a longer edge.
const LONGEST_EDGE: usize = 1 << 31;

/// Level-3 calls of one size.
pub struct Group {
    /// The routine that the program called, which for an update of a factorisation is LAPACK's.
    pub caller: String,
    /// One of the calls.
    pub call: Call<()>,
    /// How many calls of exactly this size have the group's flops.
    pub count: f64,
    /// What they take together on the CPU.
    pub host_seconds: f64,
}

impl Group {
    pub(super) fn flops(&self) -> f64 {
        self.count * self.call.flops()
    }
}

/// What a report says of a run.
pub struct Workload {
    /// Its calls.
    pub groups: Vec<Group>,
    /// The routines of shapes that this release cannot price.
    pub unpriced: BTreeSet<String>,
    /// The run as it was.
    pub(super) wall_seconds: f64,
    /// The run with every call on the CPU.
    pub(super) host_wall_seconds: f64,
    /// How many processes would each start a GPU, and have not paid for that already.
    pub(super) starts: f64,
    pub(super) threads: usize,
    pub(super) settings: Settings,
    /// For each type that it uses, the CPU's rate over all its calls.
    average_flops: BTreeMap<Elem, f64>,
}

/// What one call of a reported shape comes to.
struct Decomposed {
    calls: Vec<Call<()>>,
    /// Its own flops. For a factorisation these include the panels, which are not among the calls.
    flops: f64,
}

fn decompose(shape: &Shape, panel: usize) -> Option<Decomposed> {
    let Shape { m, n, k, .. } = *shape;
    if m.max(n).max(k) > LONGEST_EDGE {
        return None;
    }
    let entry = shape.routine.parse().ok()?;
    if let Entry::Blas(routine) = entry {
        let call = Call { beta: f64::from(shape.reads_c).into(), ..Call::shaped(routine, m, n, k) };
        return Some(Decomposed { calls: vec![call], flops: call.flops() });
    }
    let Entry::Lapack(elem, driver) = entry else { return None };
    let problem = (m.min(n) <= LARGEST_FACTORED_ORDER).then(|| Problem::shaped(elem, driver, [m, n, k]))?;
    Some(Decomposed { calls: problem.updates(panel), flops: problem.flops() })
}

fn average_flops(groups: &[Group]) -> BTreeMap<Elem, f64> {
    let average = |elem| {
        let of_type = || groups.iter().filter(|group| group.call.routine.elem == elem);
        let flops: f64 = of_type().map(Group::flops).sum();
        flops / of_type().map(|group| group.host_seconds).sum::<f64>()
    };
    let used: BTreeSet<_> = groups.iter().map(|group| group.call.routine.elem).collect();
    used.into_iter().map(|elem| (elem, average(elem))).collect()
}

impl Workload {
    /// The run that `report` is of.
    pub fn of(report: &Report) -> Self {
        // The advice is for a job elsewhere, whatever this shell's variables say.
        let settings = Settings::parse([("OFFBLAS_MODE", Mode::Auto.to_string())]);
        // Where threads called at once, their times add up to more than the run.
        let overlap = (report.wall_seconds / report.blas_seconds()).min(1.0);
        let mut groups = Vec::new();
        let mut unpriced = BTreeSet::new();
        let mut saved_seconds = 0.0;
        for shape in report.shapes.iter().filter(|shape| shape.flops > 0.0 && shape.seconds > 0.0) {
            let Some(Decomposed { calls, flops }) = decompose(shape, settings.panel) else {
                unpriced.insert(shape.routine.clone());
                continue;
            };
            let host_seconds = overlap * (shape.seconds + shape.saved_seconds).max(0.0);
            saved_seconds += host_seconds - overlap * shape.seconds;
            // That time is shared out by flops, of which a panel's weigh more.
            let call_flops: f64 = calls.iter().map(Call::flops).sum();
            let weighted_flops = call_flops + PANEL_SLOWNESS * (flops - call_flops).max(0.0);
            groups.extend(calls.into_iter().filter(|call| !call.is_degenerate()).map(|call| Group {
                caller: shape.routine.clone(),
                call,
                count: shape.flops / flops,
                host_seconds: host_seconds * call.flops() / weighted_flops,
            }));
        }
        Self {
            average_flops: average_flops(&groups),
            groups,
            unpriced,
            wall_seconds: report.wall_seconds,
            host_wall_seconds: report.wall_seconds + saved_seconds,
            starts: if report.devices.is_empty() { report.processes.max(1) as f64 } else { 0.0 },
            threads: report.threads.max(1),
            settings,
        }
    }

    /// The types that it uses.
    pub fn elems(&self) -> impl Iterator<Item = Elem> {
        self.average_flops.keys().copied()
    }

    /// The CPU's speed over all the calls in one type, if there are any.
    pub(super) fn host_speed(&self, elem: Elem) -> Option<HostSpeed> {
        let flops = *self.average_flops.get(&elem)?;
        Some(HostSpeed { flops: [flops; Elem::ALL.len()], ..HostSpeed::prior(true, self.threads) })
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;
    use serde_json::json;

    /// The report of a run on 16 threads that spent `seconds` in so many calls of one square shape.
    pub fn report(routine: &str, order: usize, calls: u64, seconds: f64, wall_seconds: f64) -> Report {
        let mut shape =
            Shape { routine: routine.into(), m: order, n: order, k: order, calls, seconds, ..Shape::default() };
        shape.flops = calls as f64 * decompose(&shape, usize::MAX).map_or(1.0, |one| one.flops);
        let report = json!({
            "format": 1,
            "mode": "never",
            "devices": [],
            "processes": 1,
            "threads": 16,
            "wall_seconds": wall_seconds,
            "routines": { routine: { "host": calls, "host_seconds": seconds } },
            "shapes": [shape],
        });
        serde_json::from_value(report).unwrap()
    }

    #[test]
    fn a_shape_of_level_3_is_one_group() {
        let workload = Workload::of(&report("dgemm", 1000, 50, 2.0, 10.0));
        let [group] = &workload.groups[..] else { panic!("{} groups", workload.groups.len()) };
        assert_eq!(
            (group.call.to_string(), group.count, group.host_seconds),
            ("dgemm 1000x1000x1000".into(), 50.0, 2.0)
        );
        assert_eq!(workload.host_speed(Elem::D).unwrap().flops[Elem::D as usize], 50e9);
        assert_eq!(workload.elems().collect::<Vec<_>>(), [Elem::D]);
    }

    #[test]
    fn calls_that_overlapped_take_no_more_than_the_run() {
        assert_eq!(Workload::of(&report("dgemm", 1000, 50, 40.0, 10.0)).groups[0].host_seconds, 10.0);
    }

    #[test]
    fn what_a_device_saved_is_given_back() {
        let mut report = report("dgemm", 1000, 50, 2.0, 10.0);
        report.shapes[0].saved_seconds = 6.0;
        let workload = Workload::of(&report);
        assert_eq!((workload.groups[0].host_seconds, workload.host_wall_seconds), (8.0, 16.0));
    }

    #[test]
    fn a_factorisation_is_its_updates_and_its_panels_keep_some_time() {
        let mut report = report("dgetrf", 512, 1, 1.0, 1.0);
        report.shapes[0].k = 0;
        let workload = Workload::of(&report);
        let calls: Vec<_> = workload.groups.iter().map(|group| group.call.to_string()).collect();
        assert_eq!(calls, ["dtrsm 256x256x256", "dgemm 256x256x256"]);
        // Of 16 parts of the flops, the updates have 9.
        let expected = 9.0 / (9.0 + 7.0 * PANEL_SLOWNESS);
        assert!((workload.groups.iter().map(|group| group.host_seconds).sum::<f64>() - expected).abs() < 1e-12);
    }

    #[test]
    fn unknown_routines_and_impossible_sizes_are_not_priced() {
        for (routine, order) in [("ddot", 100), ("dgemm", LONGEST_EDGE + 1), ("dpotrf", LARGEST_FACTORED_ORDER + 1)] {
            let workload = Workload::of(&report(routine, order, 1, 1.0, 1.0));
            assert!(workload.groups.is_empty() && workload.unpriced.contains(routine), "{routine}");
        }
    }
}
