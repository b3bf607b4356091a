//! Timing a wait in a job that may be stopped, as by Ctrl-Z or a batch system.

use std::time::{Duration, Instant};

/// A wait is cut into so many slices, within the next two bounds.
const SLICES: u32 = 32;
const SHORTEST_SLICE: Duration = Duration::from_millis(5);
const LONGEST_SLICE: Duration = Duration::from_millis(250);

/// No clock leaves out the time for which a process was stopped. But a thread that was to wake after one slice, and
/// wakes much later, has not been running.
pub struct Stopwatch {
    slice: Duration,
    looked: Instant,
    elapsed: Duration,
}

impl Stopwatch {
    /// For a wait of about this length.
    pub fn start(length: Duration) -> Self {
        let slice = (length / SLICES).clamp(SHORTEST_SLICE, LONGEST_SLICE);
        Self { slice, looked: Instant::now(), elapsed: Duration::ZERO }
    }

    /// The longest that its thread may sleep between two looks.
    pub fn slice(&self) -> Duration {
        self.slice
    }

    /// The time for which the process has run since the start.
    pub fn elapsed(&mut self) -> Duration {
        let last_look = std::mem::replace(&mut self.looked, Instant::now());
        self.elapsed += (self.looked - last_look).min(2 * self.slice);
        self.elapsed
    }
}
