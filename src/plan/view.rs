//! A matrix within a device buffer.

use crate::op::Place;
use crate::routine::Format;

/// A matrix within a device buffer of type `B`. The buffer cannot be had without the offset, so no
/// routine can be handed the start of a buffer in place of a block within it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct View<B> {
    buffer: B,
    offset_bytes: usize,
    /// How far into the buffer it may reach.
    end_bytes: usize,
    /// The leading dimension, in elements.
    pub ld: usize,
}

/// How a vendor's library is told where a matrix begins.
pub trait Position<B> {
    /// So many bytes into `buffer`.
    fn within(buffer: B, offset_bytes: usize) -> Self;
}

impl<B: Copy> View<B> {
    /// A matrix that begins where `buffer` does, and has so many bytes of it.
    pub const fn new(buffer: B, bytes: usize, ld: usize) -> Self {
        Self { buffer, offset_bytes: 0, end_bytes: bytes, ld }
    }

    /// One that begins so many bytes further on.
    pub fn plus(self, bytes: usize) -> Self {
        Self { offset_bytes: self.offset_bytes + bytes, ..self }
    }

    /// One that begins in the same place, and has another leading dimension.
    pub fn with_ld(self, ld: usize) -> Self {
        Self { ld, ..self }
    }

    /// The same place in another buffer, which has so many bytes. They must be enough.
    pub fn moved_to<C>(self, buffer: C, bytes: usize) -> View<C> {
        assert!(self.end_bytes <= bytes, "a view of {} bytes in a buffer of {bytes}", self.end_bytes);
        View { buffer, offset_bytes: self.offset_bytes, end_bytes: self.end_bytes, ld: self.ld }
    }

    /// The same place in the buffer that `to` gives for this one, with its length.
    pub fn moved<C>(self, to: impl FnOnce(B) -> (C, usize)) -> View<C> {
        let (buffer, bytes) = to(self.buffer);
        self.moved_to(buffer, bytes)
    }

    /// Panics unless a matrix of this size, which is not empty, lies within it.
    pub fn assert_holds(self, rows: usize, cols: usize, element_bytes: usize) {
        let end_bytes = self.offset_bytes + ((cols - 1) * self.ld + rows) * element_bytes;
        assert!(
            (rows <= self.ld || cols == 1) && end_bytes <= self.end_bytes,
            "{rows} x {cols} elements with an ld of {} reach byte {end_bytes} of {}",
            self.ld,
            self.end_bytes
        );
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
