//! Making sure that a device has no work left.

use crate::device::{Device, Fault};

/// A wait can itself run out of memory, or tell of work that was refused. It is tried at most this many times.
const TRIES: usize = 8;

/// Waits until nothing is queued, which does not say that it succeeded. A device on which that cannot be known is lost.
pub fn drain(device: &mut dyn Device) -> Result<(), Fault> {
    for _ in 0..TRIES {
        match device.drain() {
            Ok(()) => return Ok(()),
            Err(Fault::OutOfMemory(_) | Fault::Unsupported(_)) => {}
            Err(fault @ (Fault::Lost(_) | Fault::Died(_))) => return Err(fault),
        }
    }
    Err(Fault::Lost("every wait has failed".into()))
}
