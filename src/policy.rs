//! The rules that give a call its route. `offblas explain` calls the same functions.

use crate::call::{Call, Routine};
use crate::config::{Mode, Settings};
use crate::model::learn::PRIOR_ERROR;
use crate::model::{DeviceSpeed, HostSpeed, Price};
use crate::plan::Limits;
use serde::{Deserialize, Serialize};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

/// In `auto`, a call with m n k below this stays on the CPU at once, and no call that small is timed.
pub const SMALL_WORK: u64 = 1 << 18;
/// Nor can a device gain on a call that the host finishes in this time.
const SMALL_SECONDS: f64 = 50e-6;
/// A device must be this much faster to take calls from the host. It keeps them until it is slower.
const MARGIN: f64 = 0.95;

/// Where a call runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "the names are the documentation")]
pub enum Route {
    Host,
    Device,
}

impl Route {
    /// The route that this is not.
    pub fn other(self) -> Self {
        if self == Self::Host { Self::Device } else { Self::Host }
    }
}

macro_rules! reasons {
    ($($variant:ident $key:literal $text:literal;)+) => {
        /// Why a call stays on the CPU.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Reason {
            $(#[doc = $text] $variant),+
        }

        impl Reason {
            /// Its name in a report.
            pub const fn key(self) -> &'static str {
                [$($key),+][self as usize]
            }
        }

        impl std::fmt::Display for Reason {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad([$($text),+][*self as usize])
            }
        }
    };
}

reasons! {
    Never "never" "the mode is never";
    Invalid "invalid" "an argument is invalid";
    Degenerate "degenerate" "there is no product to form";
    NoThreshold "no_threshold" "no threshold is set for it";
    BelowThreshold "below_threshold" "its output is below the threshold";
    Small "small" "it is too small to gain";
    HostFaster "host_faster" "the CPU is faster";
    NotStarted "not_started" "the device is not worth starting yet, or is starting";
    NoDevice "no_device" "there is no usable device";
    Unsupported "unsupported" "the device cannot run it";
    Rounding "rounding" "the caller does not round to nearest";
    Forked "forked" "the device belongs to the parent process";
    StartOrExit "start_or_exit" "the program is loading a library or exiting";
}

/// The mode and thresholds in force. The C API can change them.
pub struct Rules {
    mode: AtomicUsize,
    thresholds: [AtomicU64; Routine::COUNT],
}

/// In `Rules`, a threshold that is not set.
const UNSET: u64 = u64::MAX - 1;

impl Rules {
    /// The rules that the environment gives.
    pub fn new(settings: &Settings) -> Self {
        Self {
            mode: (settings.mode as usize).into(),
            thresholds: settings.thresholds.map(|threshold| threshold.unwrap_or(UNSET).into()),
        }
    }

    /// The mode.
    pub fn mode(&self) -> Mode {
        Mode::ALL[self.mode.load(Relaxed)]
    }

    /// Changes the mode.
    pub fn set_mode(&self, mode: Mode) {
        self.mode.store(mode as usize, Relaxed);
    }

    /// The routine's own threshold, or else that of its type's gemm.
    pub fn threshold(&self, routine: Routine) -> Option<u64> {
        [routine, routine.gemm()]
            .iter()
            .map(|routine| self.thresholds[routine.index()].load(Relaxed))
            .find(|&threshold| threshold != UNSET)
    }

    /// Changes or unsets a threshold.
    pub fn set_threshold(&self, routine: Routine, threshold: Option<u64>) {
        self.thresholds[routine.index()].store(threshold.unwrap_or(UNSET), Relaxed);
    }

    /// A call with m n below the first number and m n k below the second certainly stays on the CPU.
    pub fn gate(&self, routine: Routine) -> [u64; 2] {
        match self.mode() {
            Mode::Never => [u64::MAX; 2],
            Mode::Always => [0; 2],
            Mode::Threshold => [self.threshold(routine).unwrap_or(u64::MAX), u64::MAX],
            Mode::Auto => [u64::MAX, SMALL_WORK],
        }
    }

    /// Why the call stays whatever the machine, or else the mode that lets it go.
    pub fn screen(&self, call: &Call<()>) -> Result<Mode, Reason> {
        match self.mode() {
            Mode::Never => Err(Reason::Never),
            _ if call.is_degenerate() => Err(Reason::Degenerate),
            Mode::Threshold if call.area() < self.threshold(call.routine).ok_or(Reason::NoThreshold)? => {
                Err(Reason::BelowThreshold)
            }
            Mode::Auto if is_small(call) => Err(Reason::Small),
            mode => Ok(mode),
        }
    }
}

/// Whether m n k is below [`SMALL_WORK`].
pub fn is_small(call: &Call<()>) -> bool {
    call.area().saturating_mul(call.k as u64) < SMALL_WORK
}

/// The host's time for a call, unless it is too short for a device to matter.
pub fn worthwhile_seconds(call: &Call<()>, host: &HostSpeed) -> Result<f64, Reason> {
    Some(host.seconds(call)).filter(|&seconds| seconds >= SMALL_SECONDS).ok_or(Reason::Small)
}

/// The faster route, given the one that such calls took last.
pub fn faster(host_seconds: f64, device_seconds: f64, last: Option<Route>) -> Route {
    let keeps = last == Some(Route::Device) && device_seconds < host_seconds;
    if keeps || clearly_faster(device_seconds, host_seconds) { Route::Device } else { Route::Host }
}

/// Whether a time is shorter than another by more than noise.
pub fn clearly_faster(seconds: f64, than_seconds: f64) -> bool {
    seconds < MARGIN * than_seconds
}

/// The route of a call once the device is running and before anything is learnt, with the terms behind it.
#[derive(Clone, Copy, Debug)]
pub struct Decision {
    /// `Ok` for the device.
    pub route: Result<(), Reason>,
    /// The time on the host.
    pub host_seconds: f64,
    /// The time on the device, if the call can run there.
    pub price: Option<Price>,
}

/// Decides one call on a machine of these speeds.
pub fn decide(rules: &Rules, call: &Call<()>, host: &HostSpeed, device: Option<(&DeviceSpeed, &Limits)>) -> Decision {
    let price = device.and_then(|(speed, limits)| speed.price(call, limits));
    let route = rules.screen(call).and_then(|mode| {
        let price = price.ok_or(if device.is_some() { Reason::Unsupported } else { Reason::NoDevice })?;
        let stays =
            mode == Mode::Auto && faster(worthwhile_seconds(call, host)?, price.total_seconds, None) == Route::Host;
        if stays { Err(Reason::HostFaster) } else { Ok(()) }
    });
    Decision { route, host_seconds: host.seconds(call), price }
}

/// The part of a call that the host should compute while the device computes the rest. Its cores
/// are free only where the kernels, not the copies, set the pace: on a card with slow doubles.
pub fn host_share(host_seconds: f64, device_seconds: f64, price: &Price, limits: &Limits) -> f64 {
    let idle = 1.0 - price.copy_seconds / price.total_seconds;
    // A share that is too large costs much, and one that is too small little.
    let share = 0.9 * idle * device_seconds / (idle * device_seconds + host_seconds);
    if limits.overlaps && idle > 0.7 && device_seconds > 0.02 && share > 0.08 { share } else { 0.0 }
}

/// When to start a device that has not been needed yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// Not yet.
    Later,
    /// Now, while calls go on without it.
    InBackground,
    /// Now, and this call waits: it pays for the start alone.
    AndWait,
}

/// Whether one call is sure to gain even if it waits for the start, however far off the priors are.
pub fn pays_for_start(host_seconds: f64, device_seconds: f64, start_seconds: f64) -> bool {
    host_seconds - device_seconds > PRIOR_ERROR * start_seconds && host_seconds > PRIOR_ERROR * device_seconds
}

/// The time that a running device would have saved so far.
#[derive(Clone, Copy, Debug, Default)]
pub struct Savings(f64);

impl Savings {
    /// Adds one call. The device is started once it would have paid for its start, as one buys
    /// skis once the rent has reached their price: a program of any length loses at most that much.
    pub fn add(&mut self, host_seconds: f64, device_seconds: f64, start_seconds: f64) -> Start {
        if pays_for_start(host_seconds, device_seconds, start_seconds) {
            return Start::AndWait;
        }
        // A device that looks only a little slower may really be faster: a long program finds out.
        let benefit_of_doubt = if device_seconds < PRIOR_ERROR * host_seconds { 0.01 * host_seconds } else { 0.0 };
        self.0 += (host_seconds - device_seconds).max(benefit_of_doubt);
        if self.0 >= start_seconds { Start::InBackground } else { Start::Later }
    }
}
