//! Text of a fixed size, which can live in a mapped file.

use std::fmt::{self, Display};
use std::io::Write;

/// At most `N` bytes of text, and then zeros.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Word<const N: usize>([u8; N]);

impl<const N: usize> Word<N> {
    /// No text.
    pub const EMPTY: Self = Self([0; N]);

    /// As much of `text` as fits.
    pub fn of(text: impl Display) -> Self {
        let mut word = Self::EMPTY;
        // This fails only where it runs out of room.
        let _ = write!(&mut word.0[..], "{text}");
        word
    }
}

impl<const N: usize> Display for Word<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(String::from_utf8_lossy(&self.0).trim_end_matches('\0'))
    }
}
