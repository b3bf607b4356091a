//! Reading A and B where they are, on a device that shares the host's memory.

use crate::device::{Buffer, Device};
use crate::op::{Block, Call, Fill, Origin};
use crate::plan::View;
use crate::routine::{Elem, Operand};
use std::ops::Range;

/// A gap between columns that is smaller than this holds no whole page, and so none that is unmapped.
const PAGE_BYTES: usize = 4096;

/// The caller's A and B, as buffers of a device.
pub struct Borrowed([Option<View<Buffer>>; 2]);

impl Borrowed {
    /// Borrows the call's inputs, if each is a nearly dense array that overlaps no other operand
    /// and fits in one buffer. A driver may pin or copy all of it, so nothing less will do.
    pub fn new(device: &mut dyn Device, call: &Call, largest_buffer_bytes: usize) -> Option<Self> {
        // Whole pages: kernels take a buffer's start to be aligned, and drivers copy one that is not.
        let span = |operand| -> Range<usize> {
            let block = call.block(operand);
            let start = block.place.ptr as usize;
            let end = start + ((block.cols - 1) * block.place.ld + block.rows) * block.format.bytes();
            start / PAGE_BYTES * PAGE_BYTES..end.next_multiple_of(PAGE_BYTES)
        };
        let suits = |&operand: &Operand| {
            let (block, own) = (call.block(operand), span(operand));
            let size = block.format.bytes();
            let apart =
                |&other: &Operand| other == operand || span(other).end <= own.start || own.end <= span(other).start;
            let dense = block.fill == Fill::Full && (block.place.ld - block.rows) * size < PAGE_BYTES;
            let addressable = own.len() <= largest_buffer_bytes && own.len() / size < 1 << 31;
            dense && addressable && (block.place.ptr as usize).is_multiple_of(size) && call.operands().iter().all(apart)
        };
        let inputs = call.operands().split_last()?.1;
        if !Elem::STANDARD.contains(&call.routine.elem) || !inputs.iter().all(suits) {
            return None;
        }
        let mut borrowed = Self([None; 2]);
        for &operand in inputs {
            let Ok(buffer) = device.borrow(span(operand)) else {
                borrowed.give_back(device);
                return None;
            };
            let Block { place, format, .. } = call.block(operand);
            borrowed.0[operand as usize] =
                Some(View { buffer, offset: place.ptr as usize % PAGE_BYTES / format.bytes(), ld: place.ld });
        }
        Some(borrowed)
    }

    /// Where the device finds an element; `None` for an operand that the routine lacks.
    pub fn view(&self, Origin { operand, row, col }: Origin) -> Option<View<Buffer>> {
        (*self.0.get(operand as usize)?).map(|view| View { offset: view.offset + row + col * view.ld, ..view })
    }

    /// Ends the loan. No work may be queued.
    pub fn give_back(self, device: &mut dyn Device) {
        self.0.into_iter().flatten().for_each(|view| device.give_back(view.buffer));
    }
}
