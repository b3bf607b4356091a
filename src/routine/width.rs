//! Fortran's integers.

use serde::{Deserialize, Serialize};

/// The width of a library's integers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Width {
    /// 32 bits.
    Lp64,
    /// 64 bits.
    Ilp64,
}

impl Width {
    /// The size of an integer.
    pub const fn bytes(self) -> usize {
        match self {
            Self::Lp64 => size_of::<i32>(),
            Self::Ilp64 => size_of::<i64>(),
        }
    }

    /// The integer that a register holds.
    #[inline]
    pub const fn narrow(self, word: usize) -> i64 {
        match self {
            Self::Lp64 => word as i32 as i64,
            Self::Ilp64 => word as i64,
        }
    }

    /// Reads an integer.
    ///
    /// # Safety
    /// There is one of this width at `address`.
    #[inline]
    pub unsafe fn read(self, address: usize) -> i64 {
        // SAFETY: each arm reads an integer of this width.
        unsafe {
            match self {
                Self::Lp64 => (address as *const i32).read_unaligned().into(),
                Self::Ilp64 => (address as *const i64).read_unaligned(),
            }
        }
    }

    /// Writes an integer.
    ///
    /// # Safety
    /// There is room for one of this width at `address`.
    pub unsafe fn write(self, address: usize, value: i64) {
        // SAFETY: this writes an integer of this width, since the low bytes come first.
        unsafe { std::ptr::copy_nonoverlapping(value.to_le_bytes().as_ptr(), address as *mut u8, self.bytes()) }
    }
}
