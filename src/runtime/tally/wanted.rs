//! Whether anybody will read more of a call than its count.

use crate::config::settings;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static PROGRAM_MAY_ASK: AtomicBool = AtomicBool::new(false);

/// Whether times, shapes and reasons are collected.
#[inline]
pub fn is_wanted() -> bool {
    settings().reports() || PROGRAM_MAY_ASK.load(Relaxed)
}

/// Collects them from now on, since the program may ask for the report as it runs.
pub fn want() {
    PROGRAM_MAY_ASK.store(true, Relaxed);
}
