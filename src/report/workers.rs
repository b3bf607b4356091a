//! The processes of a report that did much of their work in timed calls, and how many ran at once.

use super::moment::Moment;
use serde::{Deserialize, Serialize};

/// Such processes. One that only waits for them, as the parent of a pool does, is not among them.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Workers {
    /// How many.
    pub processes: u64,
    /// Their times, added up.
    pub wall_seconds: f64,
    /// The time during which any of them was alive.
    pub active_seconds: f64,
    started: Moment,
    ended: Moment,
}

impl Workers {
    /// One process.
    pub(super) fn one(started: Moment, ended: Moment) -> Self {
        let wall_seconds = ended.seconds_since(started);
        Self { processes: 1, wall_seconds, active_seconds: wall_seconds, started, ended }
    }

    /// Both together. It is exact if they come in order of time.
    pub(super) fn merged(self, other: Self) -> Self {
        let overlap_seconds = self.ended.min(other.ended).seconds_since(self.started.max(other.started));
        let common_seconds = overlap_seconds.min(self.active_seconds).min(other.active_seconds);
        Self {
            processes: self.processes.saturating_add(other.processes),
            wall_seconds: self.wall_seconds + other.wall_seconds,
            active_seconds: self.active_seconds + other.active_seconds - common_seconds,
            started: self.started.min(other.started),
            ended: self.ended.max(other.ended),
        }
    }

    /// How many were alive at once, on average.
    pub fn at_once(&self) -> f64 {
        (self.wall_seconds / self.active_seconds).max(1.0).min(self.processes.max(1) as f64)
    }
}
