//! Collecting the report, in bounded memory.

mod clock;
mod counter;
mod stats;
mod wanted;

pub use crate::report::Counts;
pub use clock::among_calls;
pub use counter::Counter;
pub use stats::{note_host, publish, so_far};
pub use wanted::{is_wanted, want};

use crate::op::Operation;
use crate::policy::Reason;
use crate::report::{Kind, Row, Tally};
use crate::routine::Entry;
use crate::sys::guest;
use std::cell::Cell;
use std::fmt::Display;

/// What a tally is of.
#[derive(Clone, Copy)]
pub struct Subject {
    kind: Kind,
    input: Option<usize>,
}

impl Subject {
    /// A valid call.
    pub fn of(operation: &Operation) -> Self {
        let job = operation.problem().map(|problem| problem.job()).unwrap_or_default();
        Self { kind: Kind::new(operation.entry(), operation.sizes(), &job, operation.reads_output()), input: None }
    }

    /// A call that is no [`Operation`], with its m, n and k.
    pub fn named(routine: impl Display, sizes: [usize; 3]) -> Self {
        Self { kind: Kind::new(routine, sizes, "", false), input: None }
    }

    /// A call whose sizes mean nothing.
    pub fn without_sizes(entry: Entry) -> Self {
        Self::named(entry, [0; 3])
    }

    /// The same call, whose largest input is at `address`. A report counts how often that recurs.
    pub fn reading(self, address: usize) -> Self {
        Self { input: Some(address), ..self }
    }
}

// While this thread is in a call that is timed whole: the device time of its inner calls.
thread_local!(static INNER_DEVICE_SECONDS: Cell<Option<f64>> = const { Cell::new(None) });

/// The tally of a call that stayed on the CPU.
pub fn stayed(reason: Reason) -> Tally {
    Tally { host: 1, reasons: is_wanted().then(|| (reason.key().into(), 1)).into_iter().collect(), ..Tally::default() }
}

/// Whether this thread's time on the CPU already counts towards an enclosing call.
pub fn is_enclosed() -> bool {
    INNER_DEVICE_SECONDS.get().is_some()
}

/// Runs a routine of the caller's library, which may call BLAS through us. Gives the time that those calls spent
/// on a device; their time on the CPU is the routine's.
pub fn enclosing(routine: impl FnOnce()) -> f64 {
    let outer = INNER_DEVICE_SECONDS.replace(Some(0.0));
    let inner = || INNER_DEVICE_SECONDS.get().unwrap_or(0.0);
    let measured = || {
        routine();
        inner()
    };
    guest::finally(measured, || INNER_DEVICE_SECONDS.set(outer.map(|seconds| seconds + inner())))
}

/// Adds what is known of one call besides its count: times, flops, bytes and reason.
pub fn add(subject: Subject, mut tally: Tally) {
    if let Some(seconds) = INNER_DEVICE_SECONDS.get() {
        INNER_DEVICE_SECONDS.set(Some(seconds + tally.device_seconds));
        (tally.host_seconds, tally.host_flops) = (0.0, 0.0);
    }
    stats::add(Row::of_call(subject.kind, &tally, clock::wall_share()), subject.input);
}
