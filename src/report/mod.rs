//! The report: what was called, and where it ran.

mod shape;
pub mod store;
mod table;
mod tally;
mod versioned;

pub use shape::{MOST_SHAPES, Shape, ShapeKey, heaviest};
pub use table::seconds;
pub use tally::Tally;
pub use versioned::parse_versioned;

use crate::config::{Backend, Mode};
use crate::sys;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::Path;

/// The version that this release writes, and the newest that it reads.
pub const FORMAT: u64 = 1;
/// A report lists few shapes, so a larger file is something else, and may have no end.
const LARGEST_BYTES: u64 = 4 << 20;

/// One process's report, or the sum of several. `docs/report.md` describes each field.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "each is the JSON field of that name")]
pub struct Report {
    pub format: u64,
    pub mode: Mode,
    pub devices: Vec<DeviceEntry>,
    pub routines: BTreeMap<String, Tally>,
    #[serde(default)]
    pub shapes: Vec<Shape>,
    #[serde(default)]
    pub host_blas: Vec<String>,
    #[serde(default)]
    pub processes: u64,
    #[serde(default)]
    pub rank: Option<usize>,
    #[serde(default)]
    pub threads: usize,
    #[serde(default)]
    pub wall_seconds: f64,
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
        let bytes = sys::read_limited(path, LARGEST_BYTES).map_err(|error| error.to_string());
        bytes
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

    /// Their share of the run. Calls from several threads at once may add up to more than all of it.
    pub fn blas_share(&self) -> f64 {
        if self.wall_seconds > 0.0 { (self.blas_seconds() / self.wall_seconds).clamp(0.0, 1.0) } else { 0.0 }
    }

    /// The sum of two processes' reports. Their times add up, as a job's core-hours do.
    pub fn merged(mut self, other: Self) -> Self {
        for (name, tally) in other.routines {
            self.routines.entry(name).or_default().add(&tally);
        }
        for device in other.devices {
            match self.devices.iter_mut().find(|known| known.is_same_device(&device)) {
                Some(known) => known.jobs = known.jobs.saturating_add(device.jobs),
                None => self.devices.push(device),
            }
        }
        let mut shapes = BTreeMap::<ShapeKey, Shape>::new();
        for shape in self.shapes.into_iter().chain(other.shapes) {
            shapes.entry(shape.key()).and_modify(|known| known.add(&shape)).or_insert(shape);
        }
        self.shapes = heaviest(shapes.into_values());
        self.host_blas.extend(other.host_blas);
        self.host_blas.sort();
        self.host_blas.dedup();
        self.processes = self.processes.saturating_add(other.processes);
        self.wall_seconds += other.wall_seconds;
        self.rank = None;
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
}
