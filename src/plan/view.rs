//! A matrix within a device buffer.

use crate::op::Place;
use crate::routine::Format;

/// A matrix within a device buffer of type `B`. The buffer cannot be had without the offset, so no
/// routine can be handed the start of a buffer in place of a block within it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct View<B> {
    buffer: B,
    offset_bytes: usize,
    /// The leading dimension, in elements.
    pub ld: usize,
}

/// How a vendor's library is told where a matrix begins.
pub trait Position<B> {
    /// So many bytes into `buffer`.
    fn within(buffer: B, offset_bytes: usize) -> Self;
}

impl<B: Copy> View<B> {
    /// A matrix that begins where `buffer` does.
    pub const fn new(buffer: B, ld: usize) -> Self {
        Self { buffer, offset_bytes: 0, ld }
    }

    /// One that begins so many bytes further on.
    pub fn plus(self, bytes: usize) -> Self {
        Self { offset_bytes: self.offset_bytes + bytes, ..self }
    }

    /// One that begins in the same place, and has another leading dimension.
    pub fn with_ld(self, ld: usize) -> Self {
        Self { ld, ..self }
    }

    /// The same place in the buffer that `to` gives for this one.
    pub fn moved<C>(self, to: impl FnOnce(B) -> C) -> View<C> {
        View { buffer: to(self.buffer), offset_bytes: self.offset_bytes, ld: self.ld }
    }

    /// Whether it lies in `buffer`.
    pub fn is_in(self, buffer: B) -> bool
    where
        B: PartialEq,
    {
        self.buffer == buffer
    }

    /// Its buffer, if it begins where that does.
    pub fn whole_buffer(self) -> Option<B> {
        (self.offset_bytes == 0).then_some(self.buffer)
    }

    /// Where it begins.
    pub fn start<P: Position<B>>(self) -> P {
        P::within(self.buffer, self.offset_bytes)
    }
}

impl<B: Copy> Place for View<B> {
    fn at(self, row: usize, col: usize, format: Format) -> Self {
        self.plus((row + col * self.ld) * format.bytes())
    }
}
