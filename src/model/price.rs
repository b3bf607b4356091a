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
    /// The price of so many such calls.
    pub fn times(self, count: f64) -> Self {
        Self {
            total_seconds: count * self.total_seconds,
            copy_seconds: count * self.copy_seconds,
            upload_seconds: count * self.upload_seconds,
            kernel_seconds: count * self.kernel_seconds,
            download_seconds: count * self.download_seconds,
        }
    }
}
