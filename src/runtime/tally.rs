//! Collecting the report, in bounded memory.

use super::devices::DEVICES;
use super::rules::rules;
use super::worker::Worker;
use crate::config::settings;
use crate::op::Operation;
use crate::report::{self, DeviceEntry, MOST_SHAPES, Report, Shape, Tally};
use crate::route::Reason;
use crate::routine::Entry;
use crate::sys::process::PerProcess;
use crate::sys::{guest, lock, threads};
use std::cell::Cell;
use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;

/// The lighter groups are dropped when there are this many times more than a report keeps.
const SPARE_SHAPES: usize = 4;
/// The process's start, among the fields of `/proc/self/stat` after its name.
const START_TIME_FIELD: usize = 19;

/// How many calls took each route. It is laid out as `offblas.h` says.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
#[expect(missing_docs, reason = "they are a report's")]
pub struct Counts {
    pub host: u64,
    pub device: u64,
    pub recovered: u64,
}

impl std::ops::AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.host += other.host;
        self.device += other.device;
        self.recovered += other.recovered;
    }
}

/// What a tally is of.
pub struct Subject {
    entry: Entry,
    sizes: [usize; 3],
    reads_c: bool,
}

impl Subject {
    /// A valid call.
    pub fn of(operation: Operation) -> Self {
        Self { entry: operation.entry(), sizes: operation.sizes(), reads_c: operation.reads_output() }
    }

    /// A call whose sizes mean nothing.
    pub fn without_sizes(entry: Entry) -> Self {
        Self { entry, sizes: [0; 3], reads_c: false }
    }
}

#[derive(Default)]
struct Details {
    routines: BTreeMap<String, Tally>,
    shapes: HashMap<report::ShapeKey, Shape>,
}

static DETAILS: PerProcess<Mutex<Details>> = PerProcess::new(Mutex::default);

// While this thread is in a factorisation that is timed whole: the device time of its inner calls.
thread_local!(static INNER_DEVICE_SECONDS: Cell<Option<f64>> = const { Cell::new(None) });

/// The tally of a call that stayed on the CPU.
pub fn stayed(reason: Reason) -> Tally {
    Tally {
        host: 1,
        reasons: settings().reports().then(|| (reason.key().into(), 1)).into_iter().collect(),
        ..Tally::default()
    }
}

/// Whether this thread's time on the CPU already counts towards an enclosing call.
pub fn is_enclosed() -> bool {
    INNER_DEVICE_SECONDS.get().is_some()
}

/// Runs a LAPACK routine, which may call BLAS through us. Gives the time that those calls spent
/// on a device; their time on the CPU is the routine's.
pub fn enclosing(routine: impl FnOnce()) -> f64 {
    let outer = INNER_DEVICE_SECONDS.replace(Some(0.0));
    let measured = || {
        routine();
        INNER_DEVICE_SECONDS.get().unwrap_or(0.0)
    };
    guest::finally(measured, || INNER_DEVICE_SECONDS.set(outer))
}

/// Adds what is known of one call besides its count: times, flops, bytes and reason.
pub fn add(subject: Subject, mut tally: Tally) {
    let (routine, Subject { sizes: [m, n, k], reads_c, .. }) = (subject.entry.to_string(), subject);
    if let Some(seconds) = INNER_DEVICE_SECONDS.get() {
        INNER_DEVICE_SECONDS.set(Some(seconds + tally.device_seconds));
        (tally.host_seconds, tally.host_flops) = (0.0, 0.0);
    }
    let details = &mut *lock(DETAILS.get());
    let (flops, seconds) = (tally.host_flops + tally.device_flops, tally.host_seconds + tally.device_seconds);
    details.routines.entry(routine.clone()).or_default().add(&tally);
    if seconds > 0.0 {
        let (on_device, saved_seconds) = (tally.device_flops > 0.0, tally.saved_seconds);
        let shape = Shape { routine, m, n, k, reads_c, on_device, calls: 1, flops, seconds, saved_seconds };
        details.shapes.entry(shape.key()).and_modify(|known| known.add(&shape)).or_insert(shape);
    }
    if details.shapes.len() > SPARE_SHAPES * MOST_SHAPES {
        details.shapes = report::heaviest(std::mem::take(&mut details.shapes).into_values())
            .into_iter()
            .map(|shape| (shape.key(), shape))
            .collect();
    }
}

/// How long this process has run, to a clock tick.
fn wall_seconds() -> Option<f64> {
    let stat = std::fs::read_to_string("/proc/self/stat").ok()?;
    let start_ticks: f64 = stat.rsplit_once(')')?.1.split_whitespace().nth(START_TIME_FIELD)?.parse().ok()?;
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the output is a local.
    let ticks_per_second = unsafe {
        libc::clock_gettime(libc::CLOCK_BOOTTIME, &mut now);
        libc::sysconf(libc::_SC_CLK_TCK)
    };
    Some((now.tv_sec as f64 + now.tv_nsec as f64 * 1e-9 - start_ticks / ticks_per_second as f64).max(0.0))
}

/// The report, given each routine's calls, and the CPU libraries in use.
pub fn report(counts: BTreeMap<String, Counts>, host_blas: Vec<String>) -> Report {
    let details = lock(DETAILS.get());
    let routine = |(name, Counts { host, device, recovered }): (String, Counts)| {
        let mut tally = Tally { host, device, recovered, ..details.routines.get(&name).cloned().unwrap_or_default() };
        // The calls that never left the entry stub.
        if let unexplained @ 1.. = host.saturating_sub(tally.reasons.values().sum()) {
            *tally.reasons.entry(Reason::Small.key().into()).or_default() += unexplained;
        }
        (name, tally)
    };
    let workers = DEVICES.get().ready().unwrap_or_default().iter();
    let device = |worker: &std::sync::Arc<Worker>| DeviceEntry {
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
        threads: threads::count(),
        wall_seconds: wall_seconds().unwrap_or(0.0),
    }
}
