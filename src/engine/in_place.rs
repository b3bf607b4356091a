//! Reading A and B where they are, on a device that shares the host's memory.

use crate::device::{Buffer, Info, OpenDevice};
use crate::op::{Block, Call, Fill};
use crate::pack::pages;
use crate::plan::{ELEMENT_LIMIT, View};
use crate::routine::{Elem, Operand};
use std::ops::Range;

/// A gap between columns that is smaller than this holds no whole page, and so none that is unmapped.
const PAGE_BYTES: usize = 4096;

/// The whole pages under a matrix: kernels take a buffer's start to be aligned, and drivers copy one that is not.
fn outer_pages(matrix: &Block) -> Range<usize> {
    let bytes = pages::span(matrix);
    bytes.start / PAGE_BYTES * PAGE_BYTES..bytes.end.next_multiple_of(PAGE_BYTES)
}

/// Whether an input is a nearly dense array that overlaps no other operand and fits in one buffer.
/// A driver may pin or copy all of it, so nothing less will do.
fn suits(call: &Call, operand: Operand, info: &Info) -> bool {
    let block = call.block(operand);
    let (own, size) = (outer_pages(&block), block.format.bytes());
    let is_dense = block.fill == Fill::Full && (block.place.ld - block.rows) * size < PAGE_BYTES;
    let is_addressable = own.len() <= info.largest_buffer_bytes && own.len() / size < ELEMENT_LIMIT;
    let is_aligned = (block.place.ptr as usize).is_multiple_of(size);
    let mut others =
        call.operands().iter().filter(|&&other| other != operand).map(|&other| outer_pages(&call.block(other)));
    is_dense && is_addressable && is_aligned && others.all(|other| other.end <= own.start || own.end <= other.start)
}

/// A matrix of the caller's, within a buffer of the device.
pub struct Borrowed {
    buffer: Buffer,
    matrix: Block,
}

impl Borrowed {
    /// Borrows the call's A, and its B if it has one, if the device and both of them allow it.
    ///
    /// # Safety
    /// `info` is of this device. The call's inputs are readable, and stay so until the result is dropped.
    pub unsafe fn inputs_of(call: &Call, device: &OpenDevice, info: &Info) -> Option<Vec<Self>> {
        let inputs = call.operands().iter().filter(|&&operand| operand != Operand::C);
        let is_standard = Elem::STANDARD.contains(&call.routine.elem);
        if !(info.reads_in_place && is_standard && inputs.clone().all(|&operand| suits(call, operand, info))) {
            return None;
        }
        // SAFETY: the device reads in place, and each of these pages holds some of an input. Kernels only read those.
        let borrow = |matrix| Some(Self { buffer: unsafe { device.borrow(outer_pages(&matrix)) }.ok()?, matrix });
        inputs.map(|&operand| borrow(call.block(operand))).collect()
    }

    /// Where the device finds the matrix.
    pub fn view(&self) -> View<&Buffer> {
        self.buffer.view(self.matrix.place.ld).plus(self.matrix.place.ptr as usize % PAGE_BYTES)
    }
}
