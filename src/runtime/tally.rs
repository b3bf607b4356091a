//! Collecting the report in bounded memory, and writing it at exit.

use super::{DEVICES, rules};
use crate::config::{REPORT_TO_STDERR, settings};
use crate::report::{self, DeviceEntry, MOST_SHAPES, Report, Shape, Tally};
use crate::sys::process::PerProcess;
use crate::sys::{self, lock};
use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;

#[derive(Default)]
struct Details {
    routines: BTreeMap<String, Tally>,
    shapes: HashMap<(String, [u32; 3], bool), Shape>,
}

static DETAILS: PerProcess<Mutex<Details>> = PerProcess::new(Mutex::default);

/// Adds what is known of one call besides its count: times, flops, bytes and reason.
pub fn add(routine: String, [m, n, k]: [usize; 3], tally: &Tally) {
    let details = &mut *lock(DETAILS.get());
    let (flops, seconds) = (tally.host_flops + tally.device_flops, tally.host_seconds + tally.device_seconds);
    details.routines.entry(routine.clone()).or_default().add(tally);
    if seconds > 0.0 {
        let shape = Shape { routine, m, n, k, on_device: tally.device_flops > 0.0, calls: 1, flops, seconds };
        details.shapes.entry(shape.key()).and_modify(|known| known.add(&shape)).or_insert(shape);
    }
    if details.shapes.len() > 4 * MOST_SHAPES {
        details.shapes = report::heaviest(std::mem::take(&mut details.shapes).into_values())
            .into_iter()
            .map(|shape| (shape.key(), shape))
            .collect();
    }
}

/// How long this process has run, to a clock tick.
fn wall_seconds() -> Option<f64> {
    let stat = std::fs::read_to_string("/proc/self/stat").ok()?;
    let start_ticks: f64 = stat.rsplit_once(')')?.1.split_whitespace().nth(19)?.parse().ok()?;
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the output is a local.
    let ticks_per_second = unsafe {
        libc::clock_gettime(libc::CLOCK_BOOTTIME, &mut now);
        libc::sysconf(libc::_SC_CLK_TCK)
    };
    Some((now.tv_sec as f64 + now.tv_nsec as f64 * 1e-9 - start_ticks / ticks_per_second as f64).max(0.0))
}

/// The report, given each routine's host, device and recovered calls, and the CPU libraries in use.
pub fn report(counts: BTreeMap<String, [u64; 3]>, host_blas: Vec<String>) -> Report {
    let details = lock(DETAILS.get());
    let routine = |(name, [host, device, recovered]): (String, [u64; 3])| {
        let mut tally = Tally { host, device, recovered, ..details.routines.get(&name).cloned().unwrap_or_default() };
        // The calls that never left the entry stub.
        if let unexplained @ 1.. = host.saturating_sub(tally.reasons.values().sum()) {
            *tally.reasons.entry(crate::policy::Reason::Small.key().into()).or_default() += unexplained;
        }
        (name, tally)
    };
    let workers = DEVICES.get().ready().unwrap_or_default().iter();
    let device = |worker: &std::sync::Arc<super::worker::Worker>| DeviceEntry {
        backend: worker.info.backend,
        name: worker.info.label().into(),
        index: worker.index,
        jobs: worker.jobs.load(Relaxed),
    };
    Report {
        format: report::FORMAT,
        mode: rules().mode(),
        devices: workers.map(device).collect(),
        routines: counts.into_iter().map(routine).collect(),
        shapes: report::heaviest(details.shapes.values().cloned()),
        host_blas,
        processes: 1,
        rank: settings().rank.world,
        wall_seconds: wall_seconds().unwrap_or(0.0),
    }
}

/// The file that a process writes. Ranks other than 0 never share one: without `%r` or `%p`,
/// the rank goes before the extension.
pub fn report_path(pattern: &Path, pid: u32, rank: Option<usize>) -> PathBuf {
    let text = pattern.to_string_lossy();
    let path = PathBuf::from(text.replace("%p", &pid.to_string()).replace("%r", &rank.unwrap_or(0).to_string()));
    match rank {
        Some(rank @ 1..) if path == pattern && !sys::is_stream(pattern) => path.with_extension(
            path.extension().map_or(rank.to_string(), |extension| format!("{rank}.{}", extension.display())),
        ),
        _ => path,
    }
}

/// Writes the report wherever it was asked for.
pub fn publish(report: &Report) {
    if let Some(folder) = &settings().run_dir {
        // On another node of a job the folder does not exist, and that is no fault.
        let _ =
            sys::replace_file(&folder.join(format!("{}.json", std::process::id())), report.to_json().as_bytes(), 0o666);
    }
    match &settings().report {
        Some(target) if target == Path::new(REPORT_TO_STDERR) => sys::stderr::write(&report.to_string()),
        Some(pattern) => store(report, &report_path(pattern, std::process::id(), report.rank)),
        None => {}
    }
}

/// Writes a report to a file, or failing that to stderr.
pub fn store(report: &Report, path: &Path) {
    if let Err(error) = sys::replace_file(path, report.to_json().as_bytes(), 0o666) {
        sys::stderr::write(&format!(
            "offblas: cannot write the report {} ({error}); here it is instead.\n{report}",
            path.display()
        ));
    }
}
