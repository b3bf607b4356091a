//! Starting the devices: once, on a thread of ours, and only when a call needs them.

use super::activity::{self, Activity};
use super::job::FirstUse;
use super::worker::Worker;
use crate::config::{Backend, Mode, settings};
use crate::device::select::{self, Failure};
use crate::sys::process::PerProcess;
use crate::sys::{lock, signals, threads};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError};

/// Those of this process.
pub static DEVICES: PerProcess<Devices> = PerProcess::new(Devices::default);

/// The devices of one process.
#[derive(Default)]
pub struct Devices {
    begun: AtomicBool,
    /// Whether the start has shown that this machine has no device to open, or no library for it.
    are_absent: AtomicBool,
    workers: OnceLock<Vec<Arc<Worker>>>,
    /// Only for waiting on the next.
    waiting: Mutex<()>,
    finished: Condvar,
    activity: Activity,
}

impl Devices {
    /// The devices, once the start is over. There may be none.
    pub fn ready(&self) -> Option<&[Arc<Worker>]> {
        self.workers.get().map(Vec::as_slice)
    }

    /// Whether the start has begun.
    pub fn have_begun(&self) -> bool {
        self.begun.load(Relaxed)
    }

    /// Whether there is none for a reason that holds for every process here, and not through a fault.
    pub fn are_absent(&self) -> bool {
        self.are_absent.load(Relaxed)
    }

    /// Begins the start, if nobody has. The kernels of the `first` routine are made ready straight after.
    pub fn start(&'static self, mode: Mode, first: Option<FirstUse>) {
        if self.have_begun() || self.begun.swap(true, Relaxed) {
            return;
        }
        if select::attempts(settings()).is_empty() {
            // In `auto`, a machine without a GPU is nothing to remark on.
            if settings().backend != Backend::Cpu && (mode != Mode::Auto || settings().strict) {
                settings().complain(format_args!(
                    "the mode is {mode}, but no GPU was found; using the CPU. Run \"offblas doctor\"."
                ));
            }
            self.are_absent.store(true, Relaxed);
            return self.finish(Vec::new());
        }
        activity::watch();
        let start = move || {
            let workers = self.activity.run(|| signals::keeping_signal_handlers(|| open(self))).unwrap_or_else(|| {
                if activity::obstacle().is_ok() {
                    settings().complain("the device's start met a bug in offblas; using the CPU.");
                }
                Vec::new()
            });
            for (worker, first) in workers.iter().filter_map(|worker| Some((worker, first?))) {
                worker.warm_up(first);
            }
            self.finish(workers);
        };
        if let Err(error) = threads::spawn(threads::START, start) {
            settings().complain(format_args!("cannot start a thread ({error}); using the CPU."));
            self.finish(Vec::new());
        }
    }

    /// Starts the devices and waits for them.
    pub fn wait(&'static self, mode: Mode) -> &'static [Arc<Worker>] {
        if self.ready().is_none() {
            self.start(mode, None);
            let waited =
                self.finished.wait_timeout_while(lock(&self.waiting), settings().timeout, |()| self.ready().is_none());
            drop(waited.unwrap_or_else(PoisonError::into_inner));
            if self.workers.set(Vec::new()).is_ok() {
                self.activity.abandon();
                settings().complain("the device did not start within OFFBLAS_TIMEOUT; using the CPU.");
            }
        }
        self.ready().unwrap_or_default()
    }

    fn finish(&self, workers: Vec<Arc<Worker>>) {
        let _held = lock(&self.waiting);
        let _ = self.workers.set(workers);
        self.finished.notify_all();
    }
}

fn open(devices: &Devices) -> Vec<Arc<Worker>> {
    let loading = |backend| {
        if backend == Backend::Oneapi {
            activity::teardown_hangs_in_children();
        }
        activity::obstacle().is_ok()
    };
    let opened = select::open(settings(), loading);
    activity::precede_new_destructors();
    let failures = match opened {
        Ok(opened) => {
            opened.iter().for_each(|opened| {
                log::info!("using {} ({} device {})", opened.info.label(), opened.info.backend, opened.index)
            });
            let spawn = |opened: select::Opened| {
                let label = opened.info.label().to_owned();
                let complain = |error| {
                    settings().complain(format_args!("cannot start a thread for {label} ({error}); using the CPU."))
                };
                Worker::spawn(opened).map_err(complain).ok()
            };
            return opened.into_iter().take_while(|_| activity::obstacle().is_ok()).filter_map(spawn).collect();
        }
        Err(failures) => failures,
    };
    devices.are_absent.store(!failures.iter().any(|failure| failure.found_one), Relaxed);
    if activity::obstacle().is_ok() {
        let causes: Vec<_> = failures
            .iter()
            .map(|Failure { backend, unusable, .. }| format!("{backend} is unusable: {}", unusable.cause))
            .collect();
        settings().complain(format_args!("{}; using the CPU. Run \"offblas doctor\".", causes.join("; ")));
    }
    Vec::new()
}
