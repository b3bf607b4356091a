//! Element types, as values.

use num_complex::{Complex32, Complex64};
use serde::{Deserialize, Serialize};

/// Any `alpha`, `beta` or matrix element. Every [`Format`] converts to it exactly.
pub type Scalar = Complex64;

/// The type of a routine: the `d` of `dgemm`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Elem {
    /// Single precision.
    S,
    /// Double precision.
    D,
    /// Single-precision complex.
    C,
    /// Double-precision complex.
    Z,
    /// bfloat16 in, single precision out.
    Bf16,
    /// int8 in, int32 out.
    I8,
}

/// A number for each [`Elem`].
pub type ByElem = [f64; Elem::ALL.len()];

impl Elem {
    /// Every type, in the order of the discriminants.
    pub const ALL: [Self; 6] = [Self::S, Self::D, Self::C, Self::Z, Self::Bf16, Self::I8];
    /// The four types of the BLAS standard.
    pub const STANDARD: [Self; 4] = [Self::S, Self::D, Self::C, Self::Z];

    /// What routine names of this type begin with.
    pub const fn prefix(self) -> &'static str {
        match self {
            Self::S => "s",
            Self::D => "d",
            Self::C => "c",
            Self::Z => "z",
            Self::Bf16 => "sb",
            Self::I8 => "i8",
        }
    }

    /// How A and B are stored.
    pub const fn input(self) -> Format {
        match self {
            Self::S => Format::F32,
            Self::D => Format::F64,
            Self::C => Format::C32,
            Self::Z => Format::C64,
            Self::Bf16 => Format::Bf16,
            Self::I8 => Format::I8,
        }
    }

    /// How C, `alpha` and `beta` are stored.
    pub const fn output(self) -> Format {
        match self {
            Self::S | Self::D | Self::C | Self::Z => self.input(),
            Self::Bf16 => Format::F32,
            Self::I8 => Format::I32,
        }
    }

    /// Whether this is `c` or `z`.
    pub const fn is_complex(self) -> bool {
        matches!(self, Self::C | Self::Z)
    }

    /// A complex multiply-add takes four real ones.
    pub const fn flops_per_real_flop(self) -> f64 {
        if self.is_complex() { 4.0 } else { 1.0 }
    }

    /// Whether this is `d` or `z`.
    pub const fn is_double(self) -> bool {
        matches!(self, Self::D | Self::Z)
    }

    /// The distance from 1 to the next number of the output's format; 0 for integers.
    pub const fn epsilon(self) -> f64 {
        match self {
            Self::D | Self::Z => f64::EPSILON,
            Self::S | Self::C | Self::Bf16 => f32::EPSILON as f64,
            Self::I8 => 0.0,
        }
    }
}

/// How one number lies in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names are the documentation")]
pub enum Format {
    F32,
    F64,
    C32,
    C64,
    Bf16,
    I8,
    I32,
}

/// One number in its own format, to be passed by address.
#[derive(Clone, Copy, Default)]
#[repr(C, align(16))]
pub struct Encoded([u8; 16]);

impl Encoded {
    /// An integer that a little-endian reader of any width finds alike, if it fits.
    pub fn integer(value: usize) -> Self {
        Self((value as u128).to_le_bytes())
    }

    /// The number's address.
    pub fn as_ptr(&self) -> *const u8 {
        self.0.as_ptr()
    }
}

impl Format {
    /// The size of one number.
    pub const fn bytes(self) -> usize {
        match self {
            Self::I8 => 1,
            Self::Bf16 => 2,
            Self::F32 | Self::I32 => 4,
            Self::F64 | Self::C32 => 8,
            Self::C64 => 16,
        }
    }

    /// The format of the real part.
    pub const fn real(self) -> Self {
        match self {
            Self::C32 => Self::F32,
            Self::C64 => Self::F64,
            Self::F32 | Self::F64 | Self::Bf16 | Self::I8 | Self::I32 => self,
        }
    }

    /// Reads one number.
    ///
    /// # Safety
    /// `from` is readable for [`bytes`](Self::bytes). It need not be aligned.
    #[inline]
    pub unsafe fn read(self, from: *const u8) -> Scalar {
        // SAFETY: each arm reads exactly `self.bytes()`.
        unsafe {
            match self {
                Self::F32 => f64::from(from.cast::<f32>().read_unaligned()).into(),
                Self::F64 => from.cast::<f64>().read_unaligned().into(),
                Self::C32 => {
                    let value = from.cast::<Complex32>().read_unaligned();
                    Scalar::new(value.re.into(), value.im.into())
                }
                Self::C64 => from.cast::<Complex64>().read_unaligned(),
                Self::Bf16 => {
                    let bits = u32::from(from.cast::<u16>().read_unaligned()) << 16;
                    f64::from(f32::from_bits(bits)).into()
                }
                Self::I8 => f64::from(from.cast::<i8>().read()).into(),
                Self::I32 => f64::from(from.cast::<i32>().read_unaligned()).into(),
            }
        }
    }

    /// Writes one number, dropping what the format cannot hold.
    ///
    /// # Safety
    /// `to` is writable for [`bytes`](Self::bytes). It need not be aligned.
    #[inline]
    pub unsafe fn write(self, to: *mut u8, value: Scalar) {
        // Narrowing a double can raise a floating-point flag, so it is done only where it is asked for.
        let single = || Complex32::new(value.re as f32, value.im as f32);
        // SAFETY: each arm writes exactly `self.bytes()`.
        unsafe {
            match self {
                Self::F32 => to.cast::<f32>().write_unaligned(single().re),
                Self::F64 => to.cast::<f64>().write_unaligned(value.re),
                Self::C32 => to.cast::<Complex32>().write_unaligned(single()),
                Self::C64 => to.cast::<Complex64>().write_unaligned(value),
                Self::Bf16 => to.cast::<u16>().write_unaligned((single().re.to_bits() >> 16) as u16),
                Self::I8 => to.cast::<i8>().write(value.re as i8),
                Self::I32 => to.cast::<i32>().write_unaligned(value.re as i32),
            }
        }
    }

    /// `value` in this format.
    pub fn encode(self, value: Scalar) -> Encoded {
        let mut encoded = Encoded::default();
        // SAFETY: `Encoded` is as large as the largest format.
        unsafe { self.write(encoded.0.as_mut_ptr(), value) };
        encoded
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_format_keeps_what_it_can_hold() {
        // SAFETY: an encoded number is as large as any.
        let kept = |format: Format| unsafe { format.read(format.encode(Scalar::new(-3.5, 2.0)).as_ptr()) };
        assert_eq!([Format::C32, Format::C64].map(kept), [Scalar::new(-3.5, 2.0); 2]);
        assert_eq!([Format::F32, Format::F64, Format::Bf16].map(kept), [Scalar::from(-3.5); 3]);
        assert_eq!([Format::I8, Format::I32].map(kept), [Scalar::from(-3.0); 2]);
    }
}
