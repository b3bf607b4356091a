//! What the runtime says of its devices.

use super::api::{NO_DEVICE, Runtime, SUCCESS};
use crate::device::table::c_text;
use libc::c_int;

/// A device, by the number that the runtime has given it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ordinal(pub c_int);

fn check(status: c_int) -> Result<(), c_int> {
    if status == SUCCESS { Ok(()) } else { Err(status) }
}

impl Runtime {
    /// Starts the runtime and gives its devices, or its status.
    pub(in crate::device) fn devices(&self) -> Result<Vec<Ordinal>, c_int> {
        let mut count = 0;
        // SAFETY: the first takes no flags, and the second's output is a local of the declared type.
        unsafe {
            check((self.init)(0))?;
            check((self.device_count)(&mut count))?;
        }
        if count <= 0 {
            return Err(NO_DEVICE);
        }
        let device_at = |index| {
            let mut device = 0;
            // SAFETY: the output is a local of the declared type.
            check(unsafe { (self.device)(&mut device, index) })?;
            Ok(Ordinal(device))
        };
        (0..count).map(device_at).collect()
    }

    /// An attribute, or 0.
    pub(in crate::device) fn attribute(&self, device: Ordinal, attribute: c_int) -> usize {
        let mut value = 0;
        // SAFETY: the output is a local of the declared type.
        let status = unsafe { (self.device_attribute)(&mut value, attribute, device.0) };
        if status == SUCCESS { value.max(0) as usize } else { 0 }
    }

    /// Its name, or an empty one.
    pub(in crate::device) fn name(&self, device: Ordinal) -> String {
        let mut name = [0; 256];
        // SAFETY: the output is a local, with room for a NUL beyond the length that is given.
        unsafe { (self.device_name)(name.as_mut_ptr(), name.len() as c_int - 1, device.0) };
        c_text(&name)
    }

    /// All of its memory, or 0.
    pub(in crate::device) fn memory_bytes(&self, device: Ordinal) -> usize {
        let mut bytes = 0;
        // SAFETY: the output is a local of the declared type.
        unsafe { (self.device_memory)(&mut bytes, device.0) };
        bytes
    }
}
