//! An array as the vendors' LAPACKs take it.

use super::handles::{DeviceAddress, RawBuffer};
use crate::plan::View;

/// An address and a leading dimension.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Array {
    pub at: DeviceAddress,
    pub ld: usize,
}

impl Array {
    /// One that is not used has a leading dimension all the same.
    pub fn of(view: View<RawBuffer>) -> Self {
        Self { at: view.start(), ld: view.ld.max(1) }
    }

    /// The same array as a size query sees it.
    pub fn unplaced(self) -> Self {
        Self { at: DeviceAddress::default(), ..self }
    }
}
