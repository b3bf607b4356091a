//! Making sure that a device has no work left.

use crate::device::{Device, Fault};

/// A wait can itself run out of memory. It is tried at most this many times.
const TRIES: usize = 8;

/// Waits until nothing is queued. A device on which that cannot be known is lost.
pub fn drain(device: &mut dyn Device) -> Result<(), Fault> {
    for _ in 0..TRIES {
        match device.drain() {
            Ok(()) => return Ok(()),
            Err(Fault::OutOfMemory(_)) => {}
            Err(Fault::Unsupported(cause) | Fault::Lost(cause)) => return Err(Fault::Lost(cause)),
        }
    }
    Err(Fault::Lost("out of memory in every wait".into()))
}
