//! The report: what was called, and where it ran.

pub mod store;
mod table;

pub use table::seconds;

use crate::config::{Backend, Mode};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::Path;

/// The version that this release writes, and the newest that it reads.
pub const FORMAT: u64 = 1;
/// A report lists at most this many shapes.
pub const MOST_SHAPES: usize = 256;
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

/// The calls of one routine.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[expect(missing_docs, reason = "each is the JSON field of that name")]
pub struct Tally {
    pub host: u64,
    pub device: u64,
    pub recovered: u64,
    pub rejected: u64,
    pub host_seconds: f64,
    pub device_seconds: f64,
    pub saved_seconds: f64,
    pub host_flops: f64,
    pub device_flops: f64,
    pub upload_bytes: u64,
    pub download_bytes: u64,
    pub reasons: BTreeMap<String, u64>,
}

impl Tally {
    /// Adds more calls.
    pub fn add(&mut self, other: &Self) {
        macro_rules! add {
            ($($count:ident),+; $($sum:ident),+) => {
                $(self.$count = self.$count.saturating_add(other.$count);)+
                $(self.$sum += other.$sum;)+
            };
        }
        add!(host, device, recovered, rejected, upload_bytes, download_bytes; host_seconds, device_seconds, saved_seconds, host_flops, device_flops);
        for (reason, &count) in &other.reasons {
            let total = self.reasons.entry(reason.clone()).or_default();
            *total = total.saturating_add(count);
        }
    }
}

/// Calls of one routine and about one size, on one route. The sizes are those of the first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[expect(missing_docs, reason = "each is the JSON field of that name")]
pub struct Shape {
    pub routine: String,
    pub m: usize,
    pub n: usize,
    pub k: usize,
    pub reads_c: bool,
    pub on_device: bool,
    pub calls: u64,
    pub flops: f64,
    pub seconds: f64,
    pub saved_seconds: f64,
}

impl Shape {
    /// The same for shapes whose sizes agree to within about a fifth.
    pub fn key(&self) -> (String, [u32; 3], bool) {
        (self.routine.clone(), [self.m, self.n, self.k].map(|size| ((size as f64).log2() * 4.0) as u32), self.on_device)
    }

    /// Adds more calls of the same key.
    pub fn add(&mut self, other: &Self) {
        self.calls = self.calls.saturating_add(other.calls);
        self.flops += other.flops;
        self.seconds += other.seconds;
        self.saved_seconds += other.saved_seconds;
    }
}

/// Sorts shapes, the heaviest first, and keeps at most [`MOST_SHAPES`].
pub fn heaviest(shapes: impl IntoIterator<Item = Shape>) -> Vec<Shape> {
    let mut shapes: Vec<_> = shapes.into_iter().collect();
    shapes.sort_by(|a, b| b.seconds.total_cmp(&a.seconds).then(b.flops.total_cmp(&a.flops)));
    shapes.truncate(MOST_SHAPES);
    shapes
}

/// Reads JSON whose `format` field is at most `newest`.
pub fn parse_versioned<T: serde::de::DeserializeOwned>(bytes: &[u8], newest: u64) -> Result<T, String> {
    #[derive(Deserialize)]
    struct Version {
        format: u64,
    }
    let corrupt = |error| format!("it is corrupt ({error})");
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    match serde_json::from_slice::<Version>(bytes).map_err(corrupt)?.format {
        format if format > newest => {
            Err(format!("it has format {format}, from a newer offblas; this one reads up to {newest}"))
        }
        _ => serde_json::from_slice(bytes).map_err(corrupt),
    }
}

impl Report {
    /// Reads a report of any version up to ours.
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        parse_versioned(bytes, FORMAT)
    }

    /// Reads a report's file.
    pub fn load(path: &Path) -> Result<Self, String> {
        let bytes = crate::sys::read_limited(path, LARGEST_BYTES).map_err(|error| error.to_string());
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
        self.routines.values().for_each(|tally| total.add(tally));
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
        other.routines.iter().for_each(|(name, tally)| self.routines.entry(name.clone()).or_default().add(tally));
        for device in other.devices {
            match self
                .devices
                .iter_mut()
                .find(|known| (known.backend, known.index, &known.name) == (device.backend, device.index, &device.name))
            {
                Some(known) => known.jobs = known.jobs.saturating_add(device.jobs),
                None => self.devices.push(device),
            }
        }
        let mut shapes = BTreeMap::new();
        for shape in self.shapes.into_iter().chain(other.shapes) {
            shapes.entry(shape.key()).and_modify(|known: &mut Shape| known.add(&shape)).or_insert(shape);
        }
        self.host_blas.extend(other.host_blas);
        self.host_blas.sort();
        self.host_blas.dedup();
        let (processes, wall_seconds) =
            (self.processes.saturating_add(other.processes), self.wall_seconds + other.wall_seconds);
        Self { shapes: heaviest(shapes.into_values()), processes, wall_seconds, rank: None, ..self }
    }
}
