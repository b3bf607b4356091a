//! The report as it is stored, and the sum of several.

use super::moment::Moment;
use super::shape::{MOST_SHAPES, Shape, all_grouped, grouped};
use super::tally::Tally;
use super::versioned::parse_versioned;
use super::workers::Workers;
use crate::config::{Backend, Mode};
use crate::sys;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// The version that this release writes, and the newest that it reads.
pub const FORMAT: u64 = 1;
/// A report lists few shapes, so a larger file is something else, and may have no end.
const LARGEST_BYTES: u64 = 4 << 20;
/// A process is a worker if timed calls took this part of its life.
const LEAST_WORKERS_SHARE: f64 = 0.01;

/// One process's report, or the sum of several. `docs/report.md` describes each field.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "each is the JSON field of that name")]
pub struct Report {
    pub format: u64,
    #[serde(default)]
    pub program: Option<String>,
    #[serde(default)]
    pub hostname: Option<String>,
    #[serde(default)]
    pub job: Option<String>,
    #[serde(default)]
    pub started: Option<Moment>,
    #[serde(default)]
    pub ended: Option<Moment>,
    pub mode: Mode,
    pub devices: Vec<DeviceEntry>,
    pub routines: BTreeMap<String, Tally>,
    #[serde(default)]
    pub shapes: Vec<Shape>,
    #[serde(default)]
    pub host_blas: Vec<String>,
    #[serde(default)]
    pub host_threads: Option<usize>,
    #[serde(default)]
    pub host_is_tuned: Option<bool>,
    #[serde(default)]
    pub processes: u64,
    #[serde(default)]
    pub rank: Option<usize>,
    #[serde(default)]
    pub threads: usize,
    #[serde(default)]
    pub cores: usize,
    #[serde(default)]
    pub wall_seconds: f64,
    #[serde(default)]
    pub workers: Option<Workers>,
    #[serde(default)]
    pub unfinished: u64,
    #[serde(default)]
    pub local_ranks: Option<usize>,
    #[serde(default)]
    pub programs: BTreeSet<String>,
    #[serde(default)]
    pub hostnames: BTreeSet<String>,
    #[serde(default)]
    pub run: Option<String>,
    #[serde(default)]
    pub keep_refusal: Option<String>,
    #[serde(default)]
    pub fixed_routes: Option<String>,
}

impl Default for Report {
    /// The report of no process.
    fn default() -> Self {
        Self {
            format: FORMAT,
            program: None,
            hostname: None,
            job: None,
            started: None,
            ended: None,
            mode: Mode::Never,
            devices: Vec::new(),
            routines: BTreeMap::new(),
            shapes: Vec::new(),
            host_blas: Vec::new(),
            host_threads: None,
            host_is_tuned: None,
            processes: 0,
            rank: None,
            threads: 0,
            cores: 0,
            wall_seconds: 0.0,
            workers: None,
            unfinished: 0,
            local_ranks: None,
            programs: BTreeSet::new(),
            hostnames: BTreeSet::new(),
            run: None,
            keep_refusal: None,
            fixed_routes: None,
        }
    }
}

/// A device that was opened.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "each is the JSON field of that name")]
pub struct DeviceEntry {
    pub backend: Backend,
    pub name: String,
    #[serde(default)]
    pub index: usize,
    #[serde(default)]
    pub jobs: u64,
}

impl DeviceEntry {
    fn is_same_device(&self, other: &Self) -> bool {
        self.backend == other.backend && self.index == other.index && self.name == other.name
    }
}

impl Report {
    /// Reads a report of any version up to ours.
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        parse_versioned(bytes, FORMAT)
    }

    /// Reads a report's file.
    pub fn load(path: &Path) -> Result<Self, String> {
        Self::from_read(path, sys::read_limited(path, LARGEST_BYTES))
    }

    /// Reads a report's file, or waits for it at a pipe.
    pub fn receive(path: &Path) -> Result<Self, String> {
        Self::from_read(path, sys::read_waiting(path, LARGEST_BYTES))
    }

    fn from_read(path: &Path, bytes: std::io::Result<Vec<u8>>) -> Result<Self, String> {
        bytes
            .map_err(|error| error.to_string())
            .and_then(|bytes| Self::parse(&bytes))
            .map_err(|cause| format!("cannot read the report {}: {cause}", path.display()))
    }

    /// The report as it is stored.
    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("every key is a string") + "\n"
    }

    /// All routines together.
    pub fn total(&self) -> Tally {
        let mut total = Tally::default();
        for tally in self.routines.values() {
            total.add(tally);
        }
        total
    }

    /// The time of the timed calls, on both routes.
    pub fn blas_seconds(&self) -> f64 {
        self.routines.values().fold(0.0, |sum, tally| sum + tally.host_seconds + tally.device_seconds)
    }

    /// Their share of the run. Older reports add up the times of threads, to more than all of it.
    pub fn blas_share(&self) -> f64 {
        if self.wall_seconds > 0.0 { (self.blas_seconds() / self.wall_seconds).clamp(0.0, 1.0) } else { 0.0 }
    }

    /// What the reports of the run that has this folder are marked with.
    pub fn run_name(folder: &Path) -> Option<String> {
        Some(folder.file_name()?.to_string_lossy().into())
    }

    /// Says when the one process that this is of was last alive, once its calls are filled in.
    pub fn end_at(&mut self, end: Moment) {
        self.wall_seconds = self.started.map_or(0.0, |started| end.seconds_since(started));
        self.ended = Some(end);
        let is_worker = self.blas_share() >= LEAST_WORKERS_SHARE;
        self.workers = self.started.filter(|_| is_worker).map(|started| Workers::one(started, end));
    }

    /// Adds to the CPU libraries.
    pub fn add_host_blas(&mut self, names: impl IntoIterator<Item = String>) {
        self.host_blas.extend(names);
        self.host_blas.sort();
        self.host_blas.dedup();
    }

    /// Whether the two are of one job, or of one `offblas run`.
    pub fn belongs_with(&self, other: &Self) -> bool {
        self.job.is_some() && self.job == other.job || self.run.is_some() && self.run == other.run
    }

    /// A report of no process. Adding it to this one only moves the start and the end outwards.
    pub fn empty_span(&self, started: Moment, ended: Moment) -> Self {
        let Self { mode, rank, .. } = *self;
        let (job, run) = (self.job.clone(), self.run.clone());
        Self { mode, rank, job, run, started: Some(started), ended: Some(ended), ..Self::default() }
    }

    /// Groups the shapes of a file that lists more than we write. Gives the time of those that are left out, by
    /// routine.
    pub fn limit_shapes(&mut self) -> BTreeMap<String, f64> {
        let mut left_out = BTreeMap::<String, f64>::new();
        if self.shapes.len() > MOST_SHAPES {
            let mut groups = all_grouped(std::mem::take(&mut self.shapes));
            for shape in groups.drain(groups.len().min(MOST_SHAPES)..) {
                *left_out.entry(shape.routine).or_default() += shape.seconds;
            }
            self.shapes = groups;
        }
        left_out
    }

    /// The sum of two processes' reports. Their times add up, as a job's core-hours do.
    pub fn merged(mut self, other: Self) -> Self {
        // A forked child keeps nothing, which says nothing of a job whose parent has.
        let keeper = [&self, &other].into_iter().find(|report| report.total().kept_bytes > 0);
        let either = self.keep_refusal.as_ref().or(other.keep_refusal.as_ref());
        self.keep_refusal = keeper.map_or(either, |keeper| keeper.keep_refusal.as_ref()).cloned();
        self.workers = self.workers.into_iter().chain(other.workers).reduce(Workers::merged);
        self.started = self.started.into_iter().chain(other.started).min();
        self.ended = self.ended.max(other.ended);
        for (name, tally) in other.routines {
            self.routines.entry(name).or_default().add(&tally);
        }
        for device in other.devices {
            match self.devices.iter_mut().find(|known| known.is_same_device(&device)) {
                Some(known) => known.jobs = known.jobs.saturating_add(device.jobs),
                None => self.devices.push(device),
            }
        }
        self.shapes = grouped(std::mem::take(&mut self.shapes).into_iter().chain(other.shapes));
        self.add_host_blas(other.host_blas);
        self.host_threads = self.host_threads.max(other.host_threads);
        self.host_is_tuned = self.host_is_tuned.max(other.host_is_tuned);
        self.processes = self.processes.saturating_add(other.processes);
        self.unfinished = self.unfinished.saturating_add(other.unfinished);
        self.wall_seconds += other.wall_seconds;
        self.threads = self.threads.max(other.threads);
        self.cores = self.cores.max(other.cores);
        self.local_ranks = self.local_ranks.max(other.local_ranks);
        self.programs.extend(other.programs);
        self.hostnames.extend(other.hostnames);
        self.program = self.program.or(other.program);
        self.hostname = self.hostname.or(other.hostname);
        self.fixed_routes = self.fixed_routes.or(other.fixed_routes);
        self.rank = self.rank.filter(|_| self.rank == other.rank);
        self.job = self.job.filter(|job| other.job.as_ref() == Some(job));
        // The latest, whose other processes may be yet to come.
        self.run = other.run;
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    fn report(json: Value) -> Report {
        Report::parse(json.to_string().as_bytes()).unwrap()
    }

    /// A rank that has run two products on a device of its own.
    fn rank(rank: usize) -> Report {
        report(json!({
            "format": 1, "mode": "auto", "rank": rank, "processes": 1, "wall_seconds": 8,
            "host_blas": ["builtin", format!("blas{rank}")],
            "devices": [{ "backend": "cuda", "name": "H100", "index": rank, "jobs": 2 }],
            "routines": {
                "dgemm": { "host": 3, "device": 2, "host_seconds": 0.5, "device_seconds": 1 },
                "dsyrk": { "host": 1, "host_seconds": 0.5 },
            },
            "shapes": [{ "routine": "dgemm", "m": 1024 + rank, "n": 1024, "k": 1024, "calls": 2, "seconds": 1 }],
        }))
    }

    #[test]
    fn the_fixed_fields_alone_make_a_report() {
        let routines = json!({ "dgemm": { "host": 3, "device": 2, "recovered": 1 } });
        let report = report(json!({ "format": 1, "mode": "threshold", "devices": [], "routines": routines }));
        assert_eq!(report.total(), Tally { host: 3, device: 2, recovered: 1, ..Tally::default() });
        assert_eq!((report.mode, report.blas_share()), (Mode::Threshold, 0.0));
    }

    #[test]
    fn a_report_is_read_as_it_was_written() {
        assert_eq!(Report::parse(rank(1).to_json().as_bytes()), Ok(rank(1)));
    }

    #[test]
    fn the_share_counts_both_routes_of_every_routine_and_is_at_most_1() {
        assert_eq!((rank(0).total().host, rank(0).blas_seconds(), rank(0).blas_share()), (4, 2.0, 0.25));
        assert_eq!(Report { wall_seconds: 1.0, ..rank(0) }.blas_share(), 1.0);
    }

    #[test]
    fn merging_adds_counts_and_times_and_lists_each_device_shape_and_library_once() {
        let sum = rank(1).merged(rank(0)).merged(rank(1));
        assert_eq!((sum.processes, sum.wall_seconds, sum.rank), (3, 24.0, None));
        assert_eq!([sum.routines["dgemm"].host, sum.routines["dgemm"].device, sum.routines["dsyrk"].host], [9, 6, 3]);
        let jobs: Vec<_> = sum.devices.iter().map(|device| (device.index, device.jobs)).collect();
        assert_eq!(jobs, [(1, 4), (0, 2)]);
        assert_eq!(sum.shapes, [Shape { calls: 6, seconds: 3.0, ..rank(1).shapes[0].clone() }]);
        assert_eq!(sum.host_blas, ["blas0", "blas1", "builtin"]);
    }

    #[test]
    fn a_sum_knows_for_how_long_any_of_its_processes_ran() {
        let at = |seconds| Moment(std::time::UNIX_EPOCH + std::time::Duration::from_secs(seconds));
        let process = |(start, end)| {
            let mut report = Report { started: Some(at(start)), ..rank(0) };
            report.end_at(at(end));
            report
        };
        let sum = [(10, 20), (12, 22), (30, 35)].map(process).into_iter().reduce(Report::merged).unwrap();
        assert_eq!((sum.wall_seconds, sum.workers.unwrap().active_seconds), (25.0, 17.0));
        let whole = sum.empty_span(at(0), at(50)).merged(sum.clone());
        assert_eq!(whole, Report { started: Some(at(0)), ended: Some(at(50)), ..sum });
    }
}
