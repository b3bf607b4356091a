//! Starting the devices: once, on a thread of ours, and only when a call needs them.

use super::activity::{self, Activity};
use super::device::ManagedDevice;
use crate::config::{Backend, Mode, Settings, settings};
use crate::device::remote;
use crate::device::select::{self, Failure};
use crate::op::Operation;
use crate::sys::process::PerProcess;
use crate::sys::stopwatch::Stopwatch;
use crate::sys::{deferral, threads};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

/// A caller that waits for the start sleeps this long at a time. It holds no lock, so a signal handler may jump away.
const PAUSE: Duration = Duration::from_millis(1);

/// Those of this process.
pub static DEVICES: PerProcess<Devices> = PerProcess::new(Devices::default);

/// The devices of one process.
#[derive(Default)]
pub struct Devices {
    begun: AtomicBool,
    /// Whether the start has shown that this machine has no device to open, or no library for it.
    are_absent: AtomicBool,
    devices: OnceLock<Vec<Arc<ManagedDevice>>>,
    activity: Activity,
}

impl Devices {
    /// The devices, once the start is over. There may be none.
    pub fn ready(&self) -> Option<&[Arc<ManagedDevice>]> {
        self.devices.get().map(Vec::as_slice)
    }

    /// Whether the start has begun.
    pub fn have_begun(&self) -> bool {
        self.begun.load(Relaxed)
    }

    /// Whether there is none for a reason that holds for every process here, and not through a fault.
    pub fn are_absent(&self) -> bool {
        self.are_absent.load(Relaxed)
    }

    /// Begins the start, if nobody has. The kernels of the `first` operation are made ready straight after.
    pub fn start(&'static self, mode: Mode, first: Option<Operation>) {
        if self.have_begun() {
            return;
        }
        deferral::hold();
        if self.begun.swap(true, Relaxed) {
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
        if settings().isolate {
            remote::note_the_program(settings());
        }
        let start = move || {
            let devices = self.activity.run(|| open(self, mode)).unwrap_or_else(|| {
                if activity::obstacle().is_ok() {
                    settings().complain("the device's start met a bug in offblas; using the CPU.");
                }
                Vec::new()
            });
            for (device, first) in devices.iter().filter_map(|device| Some((device, first.as_ref()?))) {
                device.warm_up(first);
            }
            self.finish(devices);
        };
        if let Err(error) = threads::spawn(threads::START, start) {
            settings().complain(format_args!("cannot start a thread ({error}); using the CPU."));
            self.finish(Vec::new());
        }
    }

    /// Starts the devices and waits for them.
    pub fn wait(&'static self, mode: Mode) -> &'static [Arc<ManagedDevice>] {
        if self.ready().is_none() {
            self.start(mode, None);
            let mut stopwatch = Stopwatch::start(settings().timeout);
            deferral::release();
            while self.ready().is_none() && stopwatch.elapsed() < settings().timeout {
                std::thread::sleep(PAUSE);
            }
            deferral::hold();
            if self.devices.set(Vec::new()).is_ok() {
                self.activity.abandon();
                remote::end_all();
                settings().complain("the device did not start within OFFBLAS_TIMEOUT; using the CPU.");
            }
        }
        self.ready().unwrap_or_default()
    }

    fn finish(&self, devices: Vec<Arc<ManagedDevice>>) {
        let _ = self.devices.set(devices);
    }

    /// Whether the start is still of use to anybody.
    fn is_awaited(&self) -> bool {
        activity::obstacle().is_ok() && self.ready().is_none()
    }
}

fn open(devices: &Devices, mode: Mode) -> Vec<Arc<ManagedDevice>> {
    let opened = select::open(&Settings { mode, ..settings().clone() }, || devices.is_awaited());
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
                ManagedDevice::spawn(opened).map_err(complain).ok()
            };
            return opened.into_iter().take_while(|_| devices.is_awaited()).filter_map(spawn).collect();
        }
        Err(failures) => failures,
    };
    devices.are_absent.store(!failures.iter().any(|failure| failure.found_one || failure.unusable.is_death), Relaxed);
    let cause = |Failure { backend, unusable, .. }: &Failure| format!("{backend} is unusable: {}", unusable.cause);
    let causes = failures.iter().map(cause).collect::<Vec<_>>().join("; ");
    // Most of a large pool's workers may find no room, and nothing is wrong then.
    if failures.last().is_some_and(|failure| failure.is_crowded) && !settings().strict {
        log::info!("{causes}; using the CPU.");
    } else if devices.is_awaited() {
        settings().complain(format_args!("{causes}; using the CPU. Run \"offblas doctor\"."));
    }
    Vec::new()
}
