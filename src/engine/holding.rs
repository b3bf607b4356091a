//! Pinned memory in which a driver's results wait until all of them have arrived.

use crate::device::{Device, Fault, HostAddress};

/// No more than this is pinned. Larger results wait in ordinary memory, at the price of one more copy.
const MOST_PINNED_BYTES: usize = 1 << 30;
/// It grows in steps of this size, so that a run of slightly different calls pins once.
const STEP_BYTES: usize = 16 << 20;

/// It is kept between calls, since pinning takes five times as long as a copy.
#[derive(Default)]
pub struct Holding {
    start: HostAddress,
    bytes: usize,
}

impl Holding {
    /// Room for so many bytes, unless that is too much to pin. No work may be queued.
    pub fn provide(&mut self, device: &mut dyn Device, bytes: usize) -> Result<Option<HostAddress>, Fault> {
        if bytes > MOST_PINNED_BYTES {
            return Ok(None);
        }
        if bytes > self.bytes {
            self.release(device);
            let bytes = bytes.next_multiple_of(STEP_BYTES);
            match device.allocate_staging(bytes) {
                Ok(start) => *self = Self { start, bytes },
                Err(Fault::OutOfMemory(_)) => return Ok(None),
                Err(fault @ (Fault::Unsupported(_) | Fault::Lost(_) | Fault::Died(_))) => return Err(fault),
            }
        }
        Ok(Some(self.start))
    }

    /// Unpins it. No work may be queued.
    pub fn release(&mut self, device: &mut dyn Device) {
        let Self { start, bytes } = std::mem::take(self);
        if bytes > 0 {
            // SAFETY: this device pinned it, and no work is queued.
            unsafe { device.release_staging(start) };
        }
    }
}
