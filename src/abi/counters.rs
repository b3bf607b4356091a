//! The counts of all bindings together, and the report at exit.

use super::binding;
use crate::config::settings;
use crate::report::journal::Record;
use crate::runtime::{Counts, tally};
use crate::sys::{guest::Guest, process};
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// The calls of each routine that has been called.
pub fn by_routine() -> BTreeMap<String, Counts> {
    let mut routines = BTreeMap::<_, Counts>::new();
    for binding in binding::all() {
        let counts = binding.counts();
        if counts != Counts::default() {
            *routines.entry(binding.entry.to_string()).or_default() += counts;
        }
    }
    routines
}

/// The report until now, and where it goes.
pub fn record() -> Record {
    tally::so_far(by_routine(), binding::all().map(|binding| binding.host.name()))
}

/// Comes before the first call is counted.
pub fn watch() {
    static WATCHING: AtomicBool = AtomicBool::new(false);
    extern "C" fn in_child() {
        binding::all().for_each(binding::Binding::forget_counts);
    }
    if WATCHING.swap(true, Relaxed) {
        return;
    }
    process::in_forked_child(in_child);
    if settings().reports() {
        process::when_exit_ends(|| {
            let _guest = Guest::enter();
            if !by_routine().is_empty() {
                tally::publish(record());
            }
        });
    }
}
