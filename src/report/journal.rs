//! A process's record under `offblas run`, kept in mapped files as its calls happen.
//!
//! A process that is killed, or leaves by `_exit`, runs none of our code, and a signal handler or a
//! wrapper would change what the program does. So `offblas run` makes the report from these files.
//!
//! Each process has a folder in the run's. Whoever takes its [`COVER`] away makes its report.

use super::counts::{CountPage, Counts};
use super::format::Report;
use super::moment::Moment;
use super::rows::{Row, RowPage};
use super::shape::grouped;
use super::store::{self, Destination};
use crate::sys::mapped::{self, Plain};
use crate::sys::{self, list};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

// The files in a process's folder. Pages are numbered, and told apart by their extensions.
const COVER: &str = "cover";
const TAKEN_COVER: &str = "taken";
const HEARTBEAT_FILE: &str = "heartbeat";
const COUNTS: &str = "counts";
const ROWS: &str = "rows";
/// The extension of what a process that has exited leaves in the run's folder.
const FINISHED: &str = "json";
/// Nobody else may read the run's folder.
const FILE_MODE: u32 = 0o600;
/// The jobs of so many devices are recorded.
const MOST_DEVICES: usize = 64;
/// The reason of the calls that never left the entry stub.
const SMALL: &str = "small";

/// A process's report, and what `offblas run` needs to know beside it.
#[derive(Serialize, Deserialize)]
pub struct Record {
    /// The process's id.
    pub pid: u32,
    /// Where its report goes, if anywhere.
    pub destination: Option<Destination>,
    /// On a cover, this lacks the calls.
    pub report: Report,
}

impl Record {
    fn write(&self, path: &Path) -> std::io::Result<()> {
        sys::replace_file(path, &serde_json::to_vec(self)?, FILE_MODE)
    }

    fn read(path: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(path).ok()?).ok()
    }
}

/// What changes with each call, besides its row.
#[repr(C)]
struct Heartbeat {
    /// When the last timed call ended, since 1970.
    microseconds: u64,
    jobs: [u64; MOST_DEVICES],
}

// SAFETY: it is made of integers.
unsafe impl Plain for Heartbeat {}

/// Fills a report that has no calls yet.
pub fn fill(report: &mut Report, counts: BTreeMap<String, Counts>, rows: &[Row]) {
    for (routine, Counts { host, device, recovered }) in counts {
        let tally = report.routines.entry(routine).or_default();
        (tally.host, tally.device, tally.recovered) = (host, device, recovered);
    }
    for row in rows {
        report.routines.entry(row.routine()).or_default().add(&row.tally());
    }
    for tally in report.routines.values_mut() {
        if let unexplained @ 1.. = tally.host.saturating_sub(tally.reasons.values().sum()) {
            *tally.reasons.entry(SMALL.into()).or_default() += unexplained;
        }
    }
    report.shapes = grouped(rows.iter().filter_map(Row::shape));
}

/// The files of this process.
struct Files {
    folder: PathBuf,
    heartbeat: &'static mut Heartbeat,
    pages: usize,
}

/// This process's pages. They are on the heap until it is opened, and where a file cannot be had.
#[derive(Default)]
pub struct Journal(Option<Files>);

/// A name that no other process of the run has, though its id may be used again.
fn unique_name() -> String {
    format!("{}-{}", std::process::id(), SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos())
}

impl Journal {
    /// Opens one in the run's folder. On another node of a job that does not exist, which is no fault.
    pub fn open(run: &Path, cover: &Record) -> Self {
        let open = || {
            let folder = mapped::can_live_in(run).then(|| run.join(unique_name()))?;
            fs::create_dir(&folder).ok()?;
            let heartbeat = mapped::create(&folder.join(HEARTBEAT_FILE)).ok()?;
            cover.write(&folder.join(COVER)).ok()?;
            Some(Files { folder, heartbeat, pages: 0 })
        };
        Self(open())
    }

    fn page<T: Plain>(&mut self, extension: &str) -> &'static mut T {
        let in_file = self.0.as_mut().and_then(|files| {
            files.pages += 1;
            mapped::create(&files.folder.join(format!("{}.{extension}", files.pages))).ok()
        });
        in_file.unwrap_or_else(|| Box::leak(mapped::zeroed()))
    }

    /// A new page of counts.
    pub fn count_page(&mut self) -> &'static mut CountPage {
        self.page(COUNTS)
    }

    /// A new page of rows.
    pub fn row_page(&mut self) -> &'static mut RowPage {
        self.page(ROWS)
    }

    /// Replaces the cover.
    pub fn describe(&self, cover: &Record) {
        if let Some(files) = &self.0 {
            let _ = cover.write(&files.folder.join(COVER));
        }
    }

    /// Notes that a call has just ended, and how many jobs each device has finished.
    pub fn note_call(&mut self, jobs: impl Iterator<Item = u64>) {
        if let Some(Files { heartbeat, .. }) = &mut self.0 {
            heartbeat.microseconds = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64;
            heartbeat.jobs.iter_mut().zip(jobs).for_each(|(noted, jobs)| *noted = jobs);
        }
    }

    /// Writes the process's report wherever it was asked for, and hands it to the run.
    pub fn close(&self, run: Option<&Path>, mut record: Record) {
        if let Some(Files { folder, .. }) = &self.0 {
            if fs::remove_file(folder.join(COVER)).is_ok() {
                let _ = fs::remove_dir_all(folder);
            } else {
                // The run has ended first, and has reported our calls until then.
                record.destination = record.destination.map(|destination| destination.apart(record.pid));
            }
        }
        store::publish(&record.report, record.destination.as_ref());
        if let Some(run) = run {
            let _ = record.write(&run.join(unique_name()).with_extension(FINISHED));
        }
    }
}

/// What a process has left in the run's folder.
#[derive(PartialEq)]
pub enum ProcessRecord {
    /// The record of one that has exited, and has written its own report.
    Finished(PathBuf),
    /// The journal of one that has not.
    Journal(PathBuf),
}

impl ProcessRecord {
    /// All that is there now.
    pub fn list(run: &Path) -> Vec<Self> {
        let classify = |path: PathBuf| match path.extension() {
            Some(extension) => (extension == FINISHED).then_some(Self::Finished(path)),
            None => Some(Self::Journal(path)),
        };
        list(run).into_iter().filter_map(classify).collect()
    }

    /// Whether the process may add to it.
    pub fn is_live(&self) -> bool {
        match self {
            Self::Finished(_) => false,
            Self::Journal(folder) => mapped::is_mapped(&folder.join(HEARTBEAT_FILE)),
        }
    }

    /// Takes it away, and writes the report if the process has not. `last_seen` gives the last
    /// moment at which the process with an id is known to have lived.
    pub fn collect(&self, last_seen: impl FnOnce(u32) -> Option<Moment>) -> Option<Record> {
        match self {
            Self::Finished(path) => Record::read(path).inspect(|_| _ = fs::remove_file(path)),
            Self::Journal(folder) => {
                fs::rename(folder.join(COVER), folder.join(TAKEN_COVER)).ok()?;
                let record = recover(folder, last_seen);
                let _ = fs::remove_dir_all(folder);
                record.inspect(|record| store::publish(&record.report, record.destination.as_ref()))
            }
        }
    }
}

fn pages<T: Plain>(folder: &Path, extension: &str) -> Vec<Box<T>> {
    let paths = list(folder).into_iter().filter(|path| path.extension() == Some(extension.as_ref()));
    paths.filter_map(|path| mapped::read(&path).ok()).collect()
}

/// The record that a journal comes to, if it holds a call.
fn recover(folder: &Path, last_seen: impl FnOnce(u32) -> Option<Moment>) -> Option<Record> {
    let mut record = Record::read(&folder.join(TAKEN_COVER))?;
    let report = &mut record.report;
    let mut counts = BTreeMap::<_, Counts>::new();
    for page in pages::<CountPage>(folder, COUNTS).iter().filter(|page| page.counts() != Counts::default()) {
        *counts.entry(page.routine.to_string()).or_default() += page.counts();
        report.add_host_blas([page.host_blas.to_string()]);
    }
    let rows: Vec<_> = pages::<RowPage>(folder, ROWS).iter().flat_map(|page| page.rows()).collect();
    fill(report, counts, &rows);

    let heartbeat = mapped::read::<Heartbeat>(&folder.join(HEARTBEAT_FILE)).ok()?;
    report.devices.iter_mut().zip(heartbeat.jobs).for_each(|(device, jobs)| device.jobs = jobs);
    let last_call = Moment(SystemTime::UNIX_EPOCH + Duration::from_micros(heartbeat.microseconds));
    report.end_at([Some(last_call), report.ended, last_seen(record.pid)].into_iter().flatten().max()?);
    report.unfinished = 1;
    (!report.routines.is_empty()).then_some(record)
}
