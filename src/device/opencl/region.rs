//! A matrix as OpenCL takes it. Its buffers are no addresses, so the offset is an argument of its own.

use crate::device::RawBuffer;
use crate::op::Call;
use crate::plan::{Position, View};
use crate::routine::Operand;

/// A buffer, and where a matrix lies in it. The counts are of elements.
#[derive(Clone, Copy)]
pub struct Region {
    pub buffer: RawBuffer,
    pub offset: usize,
    pub ld: usize,
}

struct Start {
    buffer: RawBuffer,
    offset_bytes: usize,
}

impl Position<RawBuffer> for Start {
    fn within(buffer: RawBuffer, offset_bytes: usize) -> Self {
        Self { buffer, offset_bytes }
    }
}

impl Region {
    /// Those of A, B and C, for a call in a standard type.
    pub fn all_of(call: &Call<View<RawBuffer>>) -> [Self; Operand::ALL.len()] {
        [call.a, call.b, call.c].map(|view| {
            let Start { buffer, offset_bytes } = view.start();
            Self { buffer, offset: offset_bytes / call.routine.elem.output().bytes(), ld: view.ld }
        })
    }
}
