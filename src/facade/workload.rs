//! A reported run, as groups of operations that the cost model can price. Pure.

use super::shape::CallKind;
use crate::config::{Fixing, Mode, Settings};
use crate::policy::HostSpeed;
use crate::report::{Report, Shape};
use crate::routine::{Elem, Entry};
use crate::sys::simd::Simd;
use std::collections::{BTreeMap, BTreeSet};

/// No program has a matrix with a longer edge.
const LONGEST_EDGE: usize = 1 << 31;
/// A routine's time is not proportional to the CPU's speed, so that is found in so many steps, each of at most this
/// factor.
const FITTING_STEPS: usize = 8;
const LARGEST_STEP: f64 = 1e4;
/// A batch that exceeds either of these is priced as several, which take as long.
const MOST_BATCH_BYTES: f64 = 256e6;
const MOST_MEMBERS: usize = 1 << 20;

/// One of a shape's calls, unless this release cannot price it.
fn call_of(entry: Entry, shape: &Shape) -> Option<CallKind> {
    let sizes = Some([shape.m, shape.n, shape.k]).filter(|sizes| sizes.iter().all(|&size| size <= LONGEST_EDGE))?;
    Some(match CallKind::of(entry, sizes, shape.reads_c.into()).ok()? {
        CallKind::Lapack(problem) => CallKind::Lapack(problem.with_job(&shape.job)),
        // A report has the size of a batch's members, and its flops tell their number.
        batch @ CallKind::Batch(_, member, _) => {
            let members = shape.flops / shape.calls.max(1) as f64 / member.flops();
            batch.with_members(
                (members.min(MOST_BATCH_BYTES / member.footprint_bytes()).round() as usize).clamp(1, MOST_MEMBERS),
            )
        }
        call @ (CallKind::Product(_) | CallKind::Vector(_)) => call,
    })
}

/// Calls of one routine and size.
#[derive(Clone)]
pub struct Group {
    /// As the report has them.
    pub shape: Shape,
    /// One of them.
    pub work: CallKind,
    /// How many calls of exactly that size would be as much work.
    pub count: f64,
    /// Their wall time on the CPU.
    pub host_seconds: f64,
    /// How many calls were under way with each, on average and itself included.
    pub callers: f64,
}

impl Group {
    /// The speed of a CPU on which one of the calls takes as long as it did for its own thread.
    pub(super) fn host_speed(&self, threads: usize) -> HostSpeed {
        let seconds = self.callers * self.host_seconds / self.count;
        (0..FITTING_STEPS).fold(HostSpeed::prior(Simd::of_processor(), threads), |speed, _| {
            let factor = seconds / speed.seconds(&self.work.operation());
            speed.slowed(factor.clamp(LARGEST_STEP.recip(), LARGEST_STEP))
        })
    }

    /// The part of the calls whose largest input lay where an earlier one's had.
    pub(super) fn repeat_share(&self) -> f64 {
        (self.shape.repeats as f64 / self.shape.calls.max(1) as f64).min(1.0)
    }
}

/// What some reports say of a run.
#[derive(Clone)]
pub struct Workload {
    /// Their sum.
    pub report: Report,
    /// Its calls that a GPU might take.
    pub groups: Vec<Group>,
    /// The time of the shapes that this release cannot price, or that are the lightest of too many, by routine.
    pub unpriced: BTreeMap<String, f64>,
    /// From the run's start to its end.
    pub elapsed_seconds: f64,
    /// Its processes' times, added up.
    pub wall_seconds: f64,
    /// The threads that the CPU's BLAS computes with, in each process.
    pub host_threads: usize,
    /// Whether that is a BLAS that uses the processor well, as far as the report says.
    pub host_is_tuned: bool,
    /// How many of its processes worked at once.
    pub at_once: f64,
    /// How many of those were on one node.
    pub on_one_node: usize,
    /// How many would each start a GPU.
    pub(super) workers: f64,
    /// What the device that it had, if any, has saved it.
    pub(super) saved_seconds: f64,
    /// The threads that would copy for a lone caller.
    pub(super) threads: usize,
    pub(super) settings: Settings,
}

/// The time during which any of the reports' runs went on. They are in order of their starts.
fn elapsed_seconds(reports: &[Report]) -> f64 {
    let mut covered_until = None;
    let spans = reports.iter().filter_map(|report| report.started.zip(report.ended));
    spans.fold(0.0, |seconds, (started, ended)| {
        let uncovered = ended.seconds_since(covered_until.map_or(started, |until| started.max(until)));
        covered_until = covered_until.max(Some(ended));
        seconds + uncovered
    })
}

impl Workload {
    /// The run that `reports` are of.
    pub fn of(mut reports: Vec<Report>) -> Self {
        reports.sort_by_key(|report| report.started);
        let covered_seconds = elapsed_seconds(&reports);
        let mut report = reports.into_iter().reduce(Report::merged).unwrap_or_default();
        let unpriced = report.limit_shapes();
        // Reports that do not say when their processes ran are taken to be the ranks of one job.
        let processes = report.processes.max(1) as f64;
        let (workers, at_once) = match report.workers {
            Some(workers) => (workers.processes.max(1) as f64, workers.at_once()),
            None => (processes, processes),
        };
        let seen_on_a_node = report.workers.map_or(1.0, |_| at_once / report.hostnames.len().max(1) as f64);
        let fixing = report.fixed_routes.as_ref().map(|_| Fixing::Asked);
        let mut workload = Self {
            groups: Vec::new(),
            unpriced,
            elapsed_seconds: covered_seconds.max(report.wall_seconds / processes),
            wall_seconds: report.wall_seconds,
            host_threads: report.host_threads.unwrap_or(report.threads).max(1),
            host_is_tuned: report.host_is_tuned != Some(false),
            threads: report.threads.max(1),
            at_once,
            on_one_node: (seen_on_a_node.round() as usize).max(report.local_ranks.unwrap_or(1)).max(1),
            workers,
            saved_seconds: 0.0,
            // The advice is for a job elsewhere, whatever this shell's settings are.
            settings: Settings { mode: Mode::Auto, fixing, ..Settings::parse::<&str, &str>([]) },
            report,
        };
        workload.group_shapes();
        workload
    }

    fn group_shapes(&mut self) {
        let entries: BTreeMap<_, _> = Entry::exported().map(|entry| (entry.to_string(), entry)).collect();
        // An older report adds up the times of threads, which shows only where they exceed the run.
        let overlap = (self.report.wall_seconds / self.report.blas_seconds()).min(1.0);
        for shape in self.report.shapes.iter().filter(|shape| shape.seconds > 0.0) {
            let entry = entries.get(&shape.routine).copied();
            if let Some(Entry::Timed(..)) = entry {
                continue;
            }
            let seconds = overlap * shape.seconds;
            let Some(work) = entry.and_then(|entry| call_of(entry, shape)) else {
                *self.unpriced.entry(shape.routine.clone()).or_default() += seconds;
                continue;
            };
            // Sizes in a shape differ by up to a fifth, and its flops by less than twice.
            let calls = shape.calls.max(1) as f64;
            let most_calls = if let CallKind::Batch(..) = work { u64::MAX as f64 } else { calls * 2.0 };
            let count = (shape.flops / work.flops()).max(calls / 2.0).min(most_calls);
            let host_seconds = overlap * (shape.seconds + shape.saved_seconds).max(0.0);
            let callers = (shape.thread_seconds.max(shape.seconds) / seconds).max(1.0);
            if host_seconds > 0.0 && callers.is_finite() {
                self.saved_seconds += host_seconds - seconds;
                self.groups.push(Group { shape: shape.clone(), work, count, host_seconds, callers });
            }
        }
    }

    /// The types that it uses.
    pub fn elems(&self) -> BTreeSet<Elem> {
        self.groups.iter().map(|group| group.work.elem()).collect()
    }

    /// The time on the CPU of all that a GPU might take.
    pub fn movable_seconds(&self) -> f64 {
        self.groups.iter().fold(0.0, |sum, group| sum + group.host_seconds)
    }

    /// The same run with a tuned BLAS on so many cores of the same kind, in each process.
    pub fn on_cores(&self, cores: usize) -> Self {
        let mut changed = Self { host_threads: cores, host_is_tuned: true, threads: cores, ..self.clone() };
        for group in &mut changed.groups {
            let prior_seconds =
                |threads| HostSpeed::prior(Simd::of_processor(), threads).seconds(&group.work.operation());
            // Threads that called at once had a core each already.
            let had = self.host_threads.max(group.callers.round() as usize);
            let seconds = match self.host_is_tuned {
                true => group.host_seconds * prior_seconds(cores) / prior_seconds(had),
                false => group.host_seconds.min(group.count * prior_seconds(cores)),
            };
            let added_seconds = Some(seconds - group.host_seconds).filter(|it| it.is_finite()).unwrap_or(0.0);
            group.host_seconds += added_seconds;
            if group.shape.on_device {
                changed.saved_seconds += added_seconds;
            } else {
                changed.wall_seconds += added_seconds;
                changed.elapsed_seconds += added_seconds / self.at_once;
            }
        }
        changed
    }

    /// The CPU's speed in one type, as the heaviest calls in that type show it.
    pub(super) fn host_speed(&self, elem: Elem) -> Option<HostSpeed> {
        let of_type = self.groups.iter().filter(|group| group.work.elem() == elem);
        let heaviest = of_type.max_by(|a, b| a.shape.flops.total_cmp(&b.shape.flops))?;
        Some(heaviest.host_speed(self.threads).slowed(heaviest.callers.recip()))
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;
    use crate::facade::shape::LARGEST_FACTORED_ORDER;
    use crate::report::{Moment, Tally};
    use std::time::{Duration, UNIX_EPOCH};

    /// The report of a run on 16 threads that spent `seconds` in so many calls of one square shape.
    pub fn report(routine: &str, order: usize, calls: u64, seconds: f64, wall_seconds: f64) -> Report {
        let mut shape =
            Shape { routine: routine.into(), m: order, n: order, k: order, calls, seconds, ..Shape::default() };
        let work = routine.parse().ok().and_then(|entry| call_of(entry, &shape));
        shape.flops = calls as f64 * work.map_or(1.0, |work| work.flops());
        let routines = [(routine.into(), Tally { host: calls, host_seconds: seconds, ..Tally::default() })].into();
        Report { processes: 1, threads: 16, wall_seconds, routines, shapes: vec![shape], ..Report::default() }
    }

    /// The same process, alive from one time to another.
    pub fn during(mut report: Report, started: u64, ended: u64) -> Report {
        let [started, ended] = [started, ended].map(|seconds| Moment(UNIX_EPOCH + Duration::from_secs(seconds)));
        report.started = Some(started);
        report.end_at(ended);
        report
    }

    #[test]
    fn a_shape_is_one_group_on_a_cpu_that_takes_as_long() {
        for routine in ["dgemm", "dgetrf", "zheevd"] {
            let workload = Workload::of(vec![report(routine, 1000, 50, 20.0, 100.0)]);
            let [group] = &workload.groups[..] else { panic!("{} groups", workload.groups.len()) };
            assert!((group.count - 50.0).abs() < 1e-9 && group.host_seconds == 20.0);
            let seconds = group.host_speed(16).seconds(&group.work.operation());
            assert!((seconds - 0.4).abs() < 0.004, "{routine}: {seconds}");
        }
    }

    #[test]
    fn calls_that_overlapped_take_no_more_than_the_run() {
        let group = &Workload::of(vec![report("dgemm", 1000, 50, 40.0, 10.0)]).groups[0];
        assert_eq!((group.host_seconds, group.callers), (10.0, 4.0));
    }

    #[test]
    fn what_a_device_saved_is_given_back() {
        let mut report = report("dgemm", 1000, 50, 2.0, 10.0);
        report.shapes[0].saved_seconds = 6.0;
        let workload = Workload::of(vec![report]);
        assert_eq!((workload.groups[0].host_seconds, workload.saved_seconds), (8.0, 6.0));
    }

    #[test]
    fn a_parent_that_waits_is_no_worker_and_a_gap_between_runs_is_no_time() {
        let worker = |started, ended| during(report("dgemm", 1000, 50, 8.0, 0.0), started, ended);
        let parent = during(report("dgemm", 100, 1, 1e-3, 0.0), 0, 100);
        let pool = Workload::of(vec![worker(50, 60), worker(50, 60), parent, worker(50, 60)]);
        assert_eq!((pool.elapsed_seconds, pool.at_once, pool.on_one_node, pool.workers), (100.0, 3.0, 3, 3.0));
        let apart = Workload::of(vec![worker(1000, 1010), worker(0, 10)]);
        assert_eq!((apart.elapsed_seconds, apart.at_once, apart.on_one_node), (20.0, 1.0, 1));
    }

    #[test]
    fn unknown_routines_and_impossible_sizes_are_not_priced() {
        let cases = [("ddot", 100), ("dgemm", LONGEST_EDGE + 1), ("dpotrf", LARGEST_FACTORED_ORDER + 1)];
        for (routine, order) in cases {
            let workload = Workload::of(vec![report(routine, order, 1, 1.0, 1.0)]);
            assert!(workload.groups.is_empty() && workload.unpriced.contains_key(routine), "{routine}");
        }
        let only_timed = Workload::of(vec![report("dsytri", 1000, 1, 1.0, 1.0)]);
        assert!(only_timed.groups.is_empty() && only_timed.unpriced.is_empty());
    }
}
