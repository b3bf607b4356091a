//! What a run has moved, for the tallies and for learning.

/// What a finished operation took.
#[derive(Clone, Copy, Debug, Default)]
pub struct TransferStats {
    /// Bytes sent to the device.
    pub upload_bytes: u64,
    /// Bytes fetched from it.
    pub download_bytes: u64,
    /// Bytes that were not sent, since the device had kept them.
    pub kept_bytes: u64,
    /// The matrices that were registered for direct copies.
    pub registered: usize,
    /// Whether any kernel was an emulated one.
    pub is_emulated: bool,
    /// The time to get its memory, which the next such call will find ready.
    pub allocating_seconds: f64,
}

impl std::ops::AddAssign for TransferStats {
    fn add_assign(&mut self, other: Self) {
        self.upload_bytes += other.upload_bytes;
        self.download_bytes += other.download_bytes;
        self.kept_bytes += other.kept_bytes;
        self.registered += other.registered;
        self.is_emulated |= other.is_emulated;
        self.allocating_seconds += other.allocating_seconds;
    }
}
