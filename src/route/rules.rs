//! The mode and the thresholds, and the words for what they lead to.

use crate::config::{Mode, Settings};
use crate::op::Call;
use crate::routine::Routine;
use serde::{Deserialize, Serialize};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

/// In `auto`, a call with m n k below this stays on the CPU at once, and no call that small is timed.
pub const SMALL_WORK: u64 = 1 << 18;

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
        match self {
            Self::Host => Self::Device,
            Self::Device => Self::Host,
        }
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
                match self {
                    $(Self::$variant => $key),+
                }
            }
        }

        impl std::fmt::Display for Reason {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(match self {
                    $(Self::$variant => $text),+
                })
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
    ProgramRuntime "program_runtime" "the program has loaded CUDA or HIP and not started it, and starting it first could break its own use";
    NoDevice "no_device" "there is no usable device";
    Unsupported "unsupported" "the device cannot run it";
    Rounding "rounding" "the caller does not round to nearest";
    Forked "forked" "the device belongs to the parent process";
    StartOrExit "start_or_exit" "the program is loading a library or exiting";
}

/// A call that is below both of these stays on the CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GateLimits {
    /// For m n.
    pub area: u64,
    /// For m n k.
    pub work: u64,
}

impl GateLimits {
    /// Every call stays.
    pub const OPEN: Self = Self { area: u64::MAX, work: u64::MAX };
}

/// The mode and thresholds in force. The C API can change them.
pub struct Rules {
    mode: AtomicUsize,
    thresholds: [AtomicU64; Routine::COUNT],
    /// A factorisation whose smaller side is at most this stays whole on the CPU.
    pub panel: usize,
}

/// In `Rules`, a threshold that is not set.
const UNSET: u64 = u64::MAX - 1;

impl Rules {
    /// The rules that the environment gives.
    pub fn new(settings: &Settings) -> Self {
        Self {
            mode: (settings.mode as usize).into(),
            thresholds: std::array::from_fn(|index| settings.thresholds[index].unwrap_or(UNSET).into()),
            panel: settings.panel,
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

    /// Which calls of `routine` certainly stay on the CPU.
    pub fn gate(&self, routine: Routine) -> GateLimits {
        match self.mode() {
            Mode::Never => GateLimits::OPEN,
            Mode::Always => GateLimits { area: 0, work: 0 },
            Mode::Threshold => GateLimits { area: self.threshold(routine).unwrap_or(u64::MAX), ..GateLimits::OPEN },
            Mode::Auto => GateLimits { work: SMALL_WORK, ..GateLimits::OPEN },
        }
    }

    /// Why the call stays whatever the machine, or else the mode that lets it go.
    pub fn screen(&self, call: &Call<()>) -> Result<Mode, Reason> {
        match self.mode() {
            Mode::Never => Err(Reason::Never),
            Mode::Always | Mode::Threshold | Mode::Auto if call.is_degenerate() => Err(Reason::Degenerate),
            Mode::Threshold if call.area() < self.threshold(call.routine).ok_or(Reason::NoThreshold)? => {
                Err(Reason::BelowThreshold)
            }
            Mode::Auto if is_small(call) => Err(Reason::Small),
            mode @ (Mode::Always | Mode::Threshold | Mode::Auto) => Ok(mode),
        }
    }
}

/// Whether m n k is below [`SMALL_WORK`].
pub fn is_small(call: &Call<()>) -> bool {
    call.area().saturating_mul(call.k as u64) < SMALL_WORK
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_gate_passes_only_calls_that_would_stay() {
        let dsyrk = "dsyrk".parse().unwrap();
        for mode in ["never", "always", "threshold", "auto"] {
            let rules = Rules::new(&Settings::parse([("OFFBLAS_MODE", mode), ("OFFBLAS_DGEMM_THRESH", "10000")]));
            for (n, k) in [(63, 64), (64, 64), (99, 1), (100, 1), (1000, 1000)] {
                let (call, gate) = (Call::shaped(dsyrk, n, n, k), rules.gate(dsyrk));
                let passes = call.area() < gate.area && call.area() * (k as u64) < gate.work;
                assert_eq!(passes, rules.screen(&call).is_err(), "{mode} {call}");
            }
        }
    }
}
