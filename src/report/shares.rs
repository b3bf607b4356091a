//! What of a run's time offblas moved, could have moved and could not, and which setting would help.

use super::format::Report;
use std::collections::BTreeMap;

/// A sentence names at most this many routines.
const NAMED_ROUTINES: usize = 3;
/// The reason of the routines that offblas only times.
const NOT_ROUTED: &str = "not_routed";
const NOT_KEPT: &str = "not_kept";

/// For each reason that the user can do something about: why the calls stayed, and what would help.
const HINTS: [(&str, &str); 10] = [
    ("never", "the mode is never; OFFBLAS_MODE=auto offloads what gains"),
    ("no_threshold", "no threshold is set; set the type's OFFBLAS_?GEMM_THRESH, or OFFBLAS_MODE=auto"),
    ("below_threshold", "it is below the threshold; lower that, or set OFFBLAS_MODE=auto"),
    ("skipped", "OFFBLAS_SKIP names it; take it out of that list"),
    (NOT_KEPT, "its matrix would be uploaded for each call; if that seldom changes, set OFFBLAS_KEEP=1"),
    ("no_device", "there is no usable GPU; \"offblas doctor\" says why, and \"offblas advise\" whether one would help"),
    ("no_solver", "the device has no solver library; \"offblas doctor\" says how to get one"),
    ("forked", "the device belongs to the parent process; unset OFFBLAS_ISOLATE, or start workers with spawn or exec"),
    ("small_saving", "no one call saves enough to start the device; a long run gains with OFFBLAS_LEAST_SAVING=0"),
    ("not_started", "the device was not yet worth starting, or was starting; a longer run gains more"),
];

/// Time on the CPU that has one cause.
#[derive(Default)]
pub struct Portion {
    seconds_by_routine: BTreeMap<String, f64>,
}

impl Portion {
    fn of(report: &Report, reason: &str) -> Self {
        let timed = report.routines.iter().filter_map(|(name, tally)| Some((name, tally.reason_seconds.get(reason)?)));
        Self { seconds_by_routine: timed.map(|(name, &seconds)| (name.clone(), seconds)).collect() }
    }

    /// All of it.
    pub fn seconds(&self) -> f64 {
        self.seconds_by_routine.values().fold(0.0, |sum, seconds| sum + seconds)
    }

    /// The routines that took most of it, in words.
    pub fn routines(&self) -> String {
        let mut routines: Vec<_> = self.seconds_by_routine.iter().collect();
        routines.sort_by(|(_, a), (_, b)| b.total_cmp(a));
        let names: Vec<_> = routines.iter().take(NAMED_ROUTINES).map(|(name, _)| name.as_str()).collect();
        names.join(", ") + if routines.len() > NAMED_ROUTINES { " and others" } else { "" }
    }
}

/// Time that stayed on the CPU, and what would move it.
pub struct Hint {
    /// The time.
    pub portion: Portion,
    /// The cause and the cure, to follow "since".
    pub text: String,
}

/// A run's wall time, in four parts.
pub struct Shares {
    /// In offloaded calls.
    pub device_seconds: f64,
    /// On the CPU, in routines that offblas can offload.
    pub movable_seconds: f64,
    /// In routines that it only times.
    pub not_routed: Portion,
    /// Outside the timed calls.
    pub other_seconds: f64,
    /// The heaviest first.
    pub hints: Vec<Hint>,
}

impl Shares {
    /// Those of the run that `report` is of.
    pub fn of(report: &Report) -> Self {
        let (total, not_routed) = (report.total(), Portion::of(report, NOT_ROUTED));
        let hint = |(reason, text): (&str, &str)| Hint {
            portion: Portion::of(report, reason),
            text: match report.keep_refusal.as_ref().filter(|_| reason == NOT_KEPT) {
                Some(refusal) => format!("OFFBLAS_KEEP cannot work here: {refusal}"),
                None => text.into(),
            },
        };
        let mut hints: Vec<_> = HINTS.into_iter().map(hint).filter(|hint| hint.portion.seconds() > 0.0).collect();
        hints.sort_by(|a, b| b.portion.seconds().total_cmp(&a.portion.seconds()));
        Self {
            device_seconds: total.device_seconds,
            movable_seconds: (total.host_seconds - not_routed.seconds()).max(0.0),
            not_routed,
            other_seconds: (report.wall_seconds - report.blas_seconds()).max(0.0),
            hints,
        }
    }
}
