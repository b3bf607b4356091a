//! This process's rows, its journal, and what its report says of the process itself.

use super::super::device::ManagedDevice;
use super::super::devices::DEVICES;
use super::super::rules::rules;
use crate::config::{Mode, settings};
use crate::host::Host;
use crate::report::journal::{self, Journal, Record};
use crate::report::store::Destination;
use crate::report::{CountPage, Counts, DeviceEntry, Moment, Report, Row, Rows};
use crate::sys::process::PerProcess;
use crate::sys::simd::Simd;
use crate::sys::{cores, identity, lock, threads};
use crate::watch;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

#[derive(Default)]
struct Stats {
    rows: Rows,
    /// `None` until the first call is counted.
    journal: Option<Journal>,
    /// What the journal's cover says.
    described: Option<State>,
}

static STATS: PerProcess<Mutex<Stats>> = PerProcess::new(Mutex::default);

/// The part of a cover that may change.
#[derive(Clone, Copy, PartialEq)]
struct State {
    mode: Mode,
    devices: usize,
    threads: usize,
    cores: usize,
    host: Option<HostSeen>,
}

/// The best that any timed call has had of the CPU's libraries.
#[derive(Clone, Copy, PartialEq)]
struct HostSeen {
    threads: usize,
    is_tuned: bool,
}

/// The two fields of that. Without a timed call there are no threads.
static HOST_THREADS: AtomicUsize = AtomicUsize::new(0);
static HOST_IS_TUNED: AtomicBool = AtomicBool::new(false);

/// Notes the library of a timed call. At the end of the process it may no longer be there to ask.
pub fn note_host(host: &Host) {
    HOST_IS_TUNED.fetch_or(host.simd() != Simd::None, Relaxed);
    HOST_THREADS.fetch_max(host.threads(), Relaxed);
}

impl State {
    /// Counting the threads may take the loader's lock, so this is never called under ours.
    fn now() -> Self {
        let seen = HostSeen { threads: HOST_THREADS.load(Relaxed), is_tuned: HOST_IS_TUNED.load(Relaxed) };
        let (mode, host) = (rules().mode(), Some(seen).filter(|seen| seen.threads > 0));
        Self { mode, devices: devices().len(), threads: threads::count(), cores: cores::count(), host }
    }
}

fn devices() -> &'static [Arc<ManagedDevice>] {
    DEVICES.get().ready().unwrap_or_default()
}

/// This process's record, without its calls.
fn cover(state: State) -> Record {
    let device = |device: &Arc<ManagedDevice>| DeviceEntry {
        backend: device.info.backend,
        name: device.info.label().into(),
        index: device.index,
        jobs: device.jobs.load(Relaxed),
    };
    let (settings, pid) = (settings(), std::process::id());
    let (program, hostname) = (identity::program_names().pop(), Some(identity::hostname()));
    let mut report = Report {
        mode: state.mode,
        devices: devices().iter().map(device).collect(),
        programs: program.iter().cloned().collect(),
        hostnames: hostname.iter().cloned().collect(),
        program,
        hostname,
        job: settings.job.clone(),
        run: settings.run_dir.as_deref().and_then(Report::run_name),
        started: Some(Moment(identity::started())),
        processes: 1,
        rank: settings.rank.world,
        local_ranks: settings.rank.local_count,
        threads: state.threads,
        cores: state.cores,
        host_threads: state.host.map(|host| host.threads),
        host_is_tuned: state.host.map(|host| host.is_tuned),
        keep_refusal: settings.keep.then(keep_refusal).flatten(),
        fixed_routes: settings.fixing.map(|why| why.to_string()),
        ..Report::default()
    };
    report.end_at(Moment::now());
    let destination = settings.report.as_ref().map(|pattern| Destination::new(pattern, pid, &report));
    Record { pid, destination, report }
}

fn keep_refusal() -> Option<String> {
    settings().keep_refusal().or_else(|| Some(watch::refusal()?.to_string()))
}

/// Small calls need no count of threads, and one that came before `MPI_Init` would be wrong.
fn open_journal() -> Journal {
    let state = State { mode: rules().mode(), devices: 0, threads: 0, cores: 0, host: None };
    settings().run_dir.as_ref().map_or_else(Journal::default, |run| Journal::open(run, &cover(state)))
}

/// A new page of counts, which is in the journal if there is one.
pub fn count_page() -> &'static mut CountPage {
    if settings().run_dir.is_none() {
        return Journal::default().count_page();
    }
    lock(STATS.get()).journal.get_or_insert_with(open_journal).count_page()
}

/// Adds a call, whose largest input lay at the address `input`.
pub fn add(call: Row, input: Option<usize>) {
    let state = (settings().run_dir.is_some() && call.is_timed()).then(State::now);
    let Stats { rows, journal, described } = &mut *lock(STATS.get());
    let journal = journal.get_or_insert_with(open_journal);
    rows.add(call, input, || journal.row_page());
    if let Some(state) = state {
        journal.note_call(devices().iter().map(|device| device.jobs.load(Relaxed)));
        if described.replace(state) != Some(state) {
            journal.describe(&cover(state));
        }
    }
}

/// This process's record until now, given each routine's calls, and the CPU libraries in use.
pub fn so_far(counts: BTreeMap<String, Counts>, host_blas: impl Iterator<Item = String>) -> Record {
    let mut record = cover(State::now());
    record.report.add_host_blas(host_blas);
    journal::fill(&mut record.report, counts, &lock(STATS.get()).rows.iter().collect::<Vec<_>>());
    record.report.end_at(Moment::now());
    record
}

/// Writes the last record wherever it was asked for.
pub fn publish(record: Record) {
    lock(STATS.get()).journal.get_or_insert_default().close(settings().run_dir.as_deref(), record);
}
