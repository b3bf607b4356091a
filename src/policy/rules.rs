//! The mode and the thresholds, and the words for what they lead to.

use crate::config::{Mode, Settings};
use crate::op::{Call, Problem};
use crate::routine::Entry;
use serde::{Deserialize, Serialize};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

/// In `auto`, a call with m n k below this stays on the CPU at once, and no call that small is timed.
pub const SMALL_WORK: u64 = 1 << 18;

/// The cube of this is [`SMALL_WORK`], so a routine on fewer elements makes only small calls, whatever its shape.
const TINY_AREA: u64 = 1 << 6;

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
    Query "query" "it only asks how much workspace is needed";
    Skipped "skipped" "OFFBLAS_SKIP names it, or the routine that calls it";
    NotRouted "not_routed" "offblas does not route it";
    NotKept "not_kept" "it can gain only with OFFBLAS_KEEP";
    Degenerate "degenerate" "there is no product to form";
    NoThreshold "no_threshold" "no threshold is set for it";
    BelowThreshold "below_threshold" "its output is below the threshold";
    Small "small" "it is too small to gain";
    HostFaster "host_faster" "the CPU is faster";
    SmallSaving "small_saving" "its route is fixed, and it would save less than OFFBLAS_LEAST_SAVING";
    NotStarted "not_started" "the device is not worth starting yet, or is starting";
    NoDevice "no_device" "there is no usable device";
    Unsupported "unsupported" "the device cannot run it";
    NoSolver "no_solver" "the device has no LAPACK that can run it";
    Untrusted "untrusted" "the device's LAPACK has failed its check";
    ExtremeInput "extreme_input" "its input holds Inf or NaN, or has an extreme scale";
    Underflow "underflow" "its numbers are near underflow, where the device would flush them to zero";
    Graded "graded" "its matrix is graded, and LAPACK keeps digits of it that the device would lose";
    Unsolved "unsolved" "its matrix is singular or indefinite, or the device did not converge";
    Overlap "overlap" "an output of the batch overlaps another of its matrices";
    Rounding "rounding" "the caller does not round to nearest";
    Forked "forked" "the device belongs to the parent process";
    StartOrExit "start_or_exit" "the program is loading a library or exiting";
}

impl Reason {
    /// Whether a later such call may go to the device, so that this one's time on the CPU is worth knowing.
    pub fn leaves_a_choice(self) -> bool {
        matches!(self, Self::HostFaster | Self::NotStarted)
    }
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
    /// None is sure to.
    pub const CLOSED: Self = Self { area: 0, work: 0 };

    /// The calls of a routine that have less than [`SMALL_WORK`].
    pub fn small(entry: Entry) -> Self {
        if entry.is_level_2() {
            Self { area: SMALL_WORK, ..Self::OPEN }
        } else {
            Self { work: SMALL_WORK, ..Self::OPEN }
        }
    }

    /// The calls that are below both this and `other`.
    pub fn and(self, other: Self) -> Self {
        Self { area: self.area.min(other.area), work: self.work.min(other.work) }
    }
}

/// The mode and thresholds in force. The C API can change them.
pub struct Rules {
    mode: AtomicUsize,
    /// By [`Entry::index`].
    thresholds: Vec<AtomicU64>,
    skipped: Vec<bool>,
    keeps: bool,
    /// Whether every call's route is fixed.
    pub fix_all_routes: bool,
    /// What a call on a fixed route must save, if that has been set.
    pub least_saving: Option<Duration>,
    /// A LAPACK call whose smaller side is at most this stays on the CPU, unless it reaches a threshold of its own.
    pub panel: usize,
}

/// In `Rules`, a threshold that is not set.
const UNSET: u64 = u64::MAX - 1;

impl Rules {
    /// The rules that the environment gives.
    pub fn new(settings: &Settings) -> Self {
        Self {
            mode: (settings.mode as usize).into(),
            thresholds: settings.thresholds.iter().map(|threshold| threshold.unwrap_or(UNSET).into()).collect(),
            skipped: (0..Entry::COUNT).map(|index| settings.skip.contains(&Entry::from_index(index))).collect(),
            keeps: settings.keeps(),
            fix_all_routes: settings.fixing.is_some(),
            least_saving: settings.least_saving,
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

    /// The threshold that was set for this very routine.
    pub fn own_threshold(&self, entry: Entry) -> Option<u64> {
        Some(self.thresholds[entry.index()].load(Relaxed)).filter(|&threshold| threshold != UNSET)
    }

    /// The routine's own threshold, or else that of its type's gemm.
    pub fn threshold(&self, entry: impl Into<Entry>) -> Option<u64> {
        let entry = entry.into();
        self.own_threshold(entry).or_else(|| self.own_threshold(entry.routine().gemm().into()))
    }

    /// Changes or unsets a threshold.
    pub fn set_threshold(&self, entry: impl Into<Entry>, threshold: Option<u64>) {
        self.thresholds[entry.into().index()].store(threshold.unwrap_or(UNSET), Relaxed);
    }

    /// Whether any mode could offload a routine.
    pub fn routes(&self, entry: Entry) -> bool {
        let is_routed = match entry {
            Entry::Blas(_) | Entry::Lapack(..) => true,
            Entry::Adapted(..) => self.keeps || !entry.is_level_2(),
            Entry::Timed(..) => false,
        };
        is_routed && !self.skips(entry)
    }

    /// Whether `OFFBLAS_SKIP` names a routine.
    pub fn skips(&self, entry: Entry) -> bool {
        self.skipped[entry.index()]
    }

    /// Whether it names all of LAPACK.
    pub fn skips_lapack(&self) -> bool {
        Entry::all().filter(|entry| matches!(entry, Entry::Lapack(..))).all(|entry| self.skips(entry))
    }

    /// Which calls of a routine certainly stay on the CPU.
    pub fn gate(&self, entry: impl Into<Entry>) -> GateLimits {
        let entry = entry.into();
        let threshold = match entry {
            // Its own is held against the matrix, which its gate may not bound.
            Entry::Lapack(..) if self.own_threshold(entry).is_some() => Some(0),
            Entry::Blas(_) | Entry::Lapack(..) | Entry::Adapted(..) | Entry::Timed(..) => self.threshold(entry),
        };
        // The calls that a skipped routine makes are held back too, unless none of them could go.
        if matches!(entry, Entry::Lapack(..)) && self.skips(entry) {
            return match self.mode() {
                Mode::Never => GateLimits::OPEN,
                Mode::Always | Mode::Threshold => GateLimits::CLOSED,
                Mode::Auto => GateLimits { area: TINY_AREA, ..GateLimits::small(entry) },
            };
        }
        match self.routes(entry).then(|| self.mode()) {
            None | Some(Mode::Never) => GateLimits::OPEN,
            Some(Mode::Always) => GateLimits::CLOSED,
            Some(Mode::Threshold) => GateLimits { area: threshold.unwrap_or(u64::MAX), ..GateLimits::OPEN },
            Some(Mode::Auto) => GateLimits::small(entry),
        }
    }

    /// The mode, unless it or the user rules the routine out.
    fn admit(&self, entry: Entry) -> Result<Mode, Reason> {
        match self.mode() {
            Mode::Never => Err(Reason::Never),
            Mode::Always | Mode::Threshold | Mode::Auto if self.skips(entry) => Err(Reason::Skipped),
            mode @ (Mode::Always | Mode::Threshold | Mode::Auto) => Ok(mode),
        }
    }

    /// Why a call stays whose threshold is held against `area`, or else the mode that may let it go.
    pub fn screen_area(&self, entry: Entry, area: u64) -> Result<Mode, Reason> {
        match self.admit(entry)? {
            Mode::Threshold if area < self.threshold(entry).ok_or(Reason::NoThreshold)? => Err(Reason::BelowThreshold),
            mode => Ok(mode),
        }
    }

    /// Why a level-3 call stays whatever the machine, or else the mode that lets it go.
    pub fn screen(&self, call: &Call<()>) -> Result<Mode, Reason> {
        match self.admit(call.routine.into())? {
            _ if call.is_degenerate() => Err(Reason::Degenerate),
            Mode::Auto if is_small(call) => Err(Reason::Small),
            _ => self.screen_area(call.routine.into(), call.area()),
        }
    }

    /// Whether a problem's matrix reaches a threshold that was set for `entry` itself, if one was.
    pub fn reaches_own_threshold(&self, entry: Entry, problem: &Problem) -> Option<bool> {
        let area = (problem.layout.m as u64).saturating_mul(problem.layout.n as u64);
        self.own_threshold(entry).map(|threshold| area >= threshold)
    }

    /// The same for a LAPACK call. Without a threshold of its own, it goes by gemm's: the recursion's
    /// routines with their largest update, which for a factorisation is a quarter of the matrix, and the
    /// others with that quarter.
    pub fn screen_problem(&self, problem: &Problem) -> Result<Mode, Reason> {
        let (entry, mode) = (problem.entry(), self.admit(problem.entry())?);
        match (mode, self.reaches_own_threshold(entry, problem)) {
            _ if problem.is_empty() => Err(Reason::Degenerate),
            (Mode::Threshold, Some(false)) => Err(Reason::BelowThreshold),
            (_, None | Some(false)) if problem.is_within_panel(self.panel) => Err(Reason::Small),
            (Mode::Auto, _) if is_small(&problem.largest_update()) => Err(Reason::Small),
            (Mode::Threshold, None) => {
                let update = problem.largest_update();
                let (judged, area) = match problem.can_recurse() {
                    true => (update.routine.into(), update.area()),
                    false => (entry, update.area() / 4),
                };
                let reaches = area >= self.threshold(judged).ok_or(Reason::NoThreshold)?;
                if reaches { Ok(mode) } else { Err(Reason::BelowThreshold) }
            }
            _ => Ok(mode),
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
        let dsyrk: crate::routine::Routine = "dsyrk".parse().unwrap();
        for mode in ["never", "always", "threshold", "auto"] {
            let rules = Rules::new(&Settings::parse([("OFFBLAS_MODE", mode), ("OFFBLAS_DGEMM_THRESH", "10000")]));
            for (n, k) in [(63, 64), (64, 64), (99, 1), (100, 1), (1000, 1000)] {
                let (call, gate) = (Call::shaped(dsyrk, n, n, k), rules.gate(dsyrk));
                let passes = call.area() < gate.area && call.area() * (k as u64) < gate.work;
                assert_eq!(passes, rules.screen(&call).is_err(), "{mode} {call}");
            }
        }
    }

    #[test]
    fn lapack_goes_by_its_own_threshold_or_a_quarter_against_gemms_and_by_the_panel() {
        let screened = |settings: &str, name: &str, order| {
            let rules = Rules::new(&Settings::parse(settings.split(' ').map(|pair| pair.split_once('=').unwrap())));
            let Ok(Entry::Lapack(elem, kind)) = name.parse() else { panic!("{name} is no LAPACK routine") };
            rules.screen_problem(&Problem::shaped(elem, kind, [order, order, 1])).err()
        };
        let cases = [
            ("OFFBLAS_MODE=threshold OFFBLAS_DGEMM_THRESH=250000", [Some(Reason::BelowThreshold), None], 1000),
            (
                "OFFBLAS_MODE=threshold OFFBLAS_DSYEVD_THRESH=1e4 OFFBLAS_DGETRF_THRESH=1e4",
                [Some(Reason::BelowThreshold), None],
                100,
            ),
            (
                "OFFBLAS_MODE=always OFFBLAS_DSYEVD_THRESH=1e4 OFFBLAS_DGETRF_THRESH=1e4",
                [Some(Reason::Small), None],
                100,
            ),
            ("OFFBLAS_MODE=always OFFBLAS_PANEL=98", [Some(Reason::Small), None], 100),
            ("OFFBLAS_MODE=always OFFBLAS_SKIP=lapack", [Some(Reason::Skipped); 2], 1000),
            ("OFFBLAS_MODE=always OFFBLAS_SKIP=SYEVD,dgetrf", [Some(Reason::Skipped); 2], 1000),
        ];
        for ((settings, expected, order), name) in cases.iter().flat_map(|case| [(case, "dsyevd"), (case, "dgetrf")]) {
            assert_eq!(
                [order - 2, *order].map(|order| screened(settings, name, order)),
                *expected,
                "{settings} {name}"
            );
        }
    }
}
