//! A time of day, as a report writes it.

use serde::{Deserialize, Serialize};
use std::time::SystemTime;

/// It is written in UTC and to the millisecond, as in `2026-03-01T09:30:00.250Z`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Moment(pub SystemTime);

impl Moment {
    /// This one.
    pub fn now() -> Self {
        Self(SystemTime::now())
    }

    /// How much later this is than `earlier`, or 0.
    pub fn seconds_since(self, earlier: Self) -> f64 {
        self.0.duration_since(earlier.0).unwrap_or_default().as_secs_f64()
    }
}

impl From<Moment> for String {
    fn from(Moment(time): Moment) -> Self {
        // A machine whose clock has never been set may have started before 1970.
        humantime::format_rfc3339_millis(time.max(SystemTime::UNIX_EPOCH)).to_string()
    }
}

impl TryFrom<String> for Moment {
    type Error = humantime::TimestampError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        humantime::parse_rfc3339(&text).map(Self)
    }
}
