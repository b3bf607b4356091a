//! What an offloaded call costs.

use serde::Serialize;

/// The time of an offloaded call, and how long each part of the machine is busy in it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[expect(missing_docs, reason = "the names are the documentation")]
pub struct Price {
    pub total_seconds: f64,
    pub copy_seconds: f64,
    pub upload_seconds: f64,
    pub kernel_seconds: f64,
    pub download_seconds: f64,
}

impl Price {
    /// This price, and that of so many `others` one after another.
    pub fn plus(self, others: f64, each: Self) -> Self {
        Self {
            total_seconds: self.total_seconds + others * each.total_seconds,
            copy_seconds: self.copy_seconds + others * each.copy_seconds,
            upload_seconds: self.upload_seconds + others * each.upload_seconds,
            kernel_seconds: self.kernel_seconds + others * each.kernel_seconds,
            download_seconds: self.download_seconds + others * each.download_seconds,
        }
    }
}
