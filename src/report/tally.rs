//! The counts and times of one routine.

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// The calls of one routine.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[expect(missing_docs, reason = "each is the JSON field of that name")]
pub struct Tally {
    pub host: u64,
    pub device: u64,
    pub recovered: u64,
    pub rejected: u64,
    pub emulated: u64,
    pub host_seconds: f64,
    pub device_seconds: f64,
    pub saved_seconds: f64,
    pub host_flops: f64,
    pub device_flops: f64,
    pub upload_bytes: u64,
    pub download_bytes: u64,
    pub kept_bytes: u64,
    pub reasons: BTreeMap<String, u64>,
    pub reason_seconds: BTreeMap<String, f64>,
}

impl Tally {
    /// Adds more calls. Counts saturate, since a report that is read may hold any number.
    pub fn add(&mut self, other: &Self) {
        // Taken apart, so that a new field cannot be left out.
        let Self {
            host,
            device,
            recovered,
            rejected,
            emulated,
            host_seconds,
            device_seconds,
            saved_seconds,
            host_flops,
            device_flops,
            upload_bytes,
            download_bytes,
            kept_bytes,
            reasons,
            reason_seconds,
        } = other;
        self.host = self.host.saturating_add(*host);
        self.device = self.device.saturating_add(*device);
        self.recovered = self.recovered.saturating_add(*recovered);
        self.rejected = self.rejected.saturating_add(*rejected);
        self.emulated = self.emulated.saturating_add(*emulated);
        self.host_seconds += host_seconds;
        self.device_seconds += device_seconds;
        self.saved_seconds += saved_seconds;
        self.host_flops += host_flops;
        self.device_flops += device_flops;
        self.upload_bytes = self.upload_bytes.saturating_add(*upload_bytes);
        self.download_bytes = self.download_bytes.saturating_add(*download_bytes);
        self.kept_bytes = self.kept_bytes.saturating_add(*kept_bytes);
        for (reason, &count) in reasons {
            let total = self.reasons.entry(reason.clone()).or_default();
            *total = total.saturating_add(count);
        }
        for (reason, seconds) in reason_seconds {
            *self.reason_seconds.entry(reason.clone()).or_default() += seconds;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each field is its own multiple of `unit`.
    fn multiples(unit: u64) -> Tally {
        Tally {
            host: unit,
            device: 2 * unit,
            recovered: 3 * unit,
            rejected: 4 * unit,
            emulated: 15 * unit,
            host_seconds: 5.0 * unit as f64,
            device_seconds: 6.0 * unit as f64,
            saved_seconds: -7.0 * unit as f64,
            host_flops: 8.0 * unit as f64,
            device_flops: 9.0 * unit as f64,
            upload_bytes: 10 * unit,
            download_bytes: 11 * unit,
            kept_bytes: 13 * unit,
            reasons: [("small".into(), 12 * unit)].into(),
            reason_seconds: [("small".into(), 14.0 * unit as f64)].into(),
        }
    }

    #[test]
    fn each_field_is_added_to_its_own() {
        let mut sum = Tally::default();
        sum.add(&multiples(1));
        sum.add(&multiples(100));
        assert_eq!(sum, multiples(101));
    }

    #[test]
    fn counts_saturate() {
        let mut sum = Tally { host: u64::MAX, reasons: [("small".into(), u64::MAX)].into(), ..Tally::default() };
        sum.add(&multiples(1));
        assert_eq!([sum.host, sum.reasons["small"], sum.device], [u64::MAX, u64::MAX, 2]);
    }
}
