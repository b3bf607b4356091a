//! Reading A and B where they are, on a device that shares the host's memory.

use super::pages;
use crate::device::{Buffer, Device, Fault, Info};
use crate::op::{Block, Call, Fill, Origin, Place};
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

/// # Safety
/// The device reads in place. The matrix [`suits`], and is as [`Borrowed::new`] requires.
unsafe fn borrow(device: &mut dyn Device, matrix: &Block) -> Result<Input, Fault> {
    // SAFETY: each of these pages holds some of the matrix, which is readable.
    let buffer = unsafe { device.borrow(outer_pages(matrix)) }?;
    let view = View::new(buffer, matrix.place.ld).plus(matrix.place.ptr as usize % PAGE_BYTES);
    Ok(Input { buffer, matrix: matrix.placed(view) })
}

/// A matrix of the caller's, within a buffer of the device.
#[derive(Clone, Copy)]
struct Input {
    buffer: Buffer,
    matrix: Block<View<Buffer>>,
}

/// The caller's A and B, as buffers of a device.
pub struct Borrowed {
    a: Option<Input>,
    b: Option<Input>,
}

impl Borrowed {
    /// Borrows the call's inputs, if the device and all of them allow it.
    ///
    /// # Safety
    /// `info` is of this device. The call's inputs are readable, and stay so until the work that reads
    /// them is complete. No work writes to them.
    pub unsafe fn new(device: &mut dyn Device, info: &Info, call: &Call) -> Option<Self> {
        let mut inputs = call.operands().iter().filter(|&&operand| operand != Operand::C);
        let is_standard = Elem::STANDARD.contains(&call.routine.elem);
        if !(info.reads_in_place && is_standard && inputs.all(|&operand| suits(call, operand, info))) {
            return None;
        }
        // SAFETY: the device and A were tested above, and A is as this function requires.
        let a = unsafe { borrow(device, &call.block(Operand::A)) }.ok()?;
        let mut borrowed = Self { a: Some(a), b: None };
        if call.operands().contains(&Operand::B) {
            // SAFETY: as for A.
            borrowed.b = unsafe { borrow(device, &call.block(Operand::B)) }.ok();
            if borrowed.b.is_none() {
                // SAFETY: this device lent A just now, so no work uses it.
                unsafe { borrowed.give_back(device) };
                return None;
            }
        }
        Some(borrowed)
    }

    /// Where the device finds an element; `None` for an operand that was not borrowed.
    pub fn view(&self, Origin { operand, row, col }: Origin) -> Option<View<Buffer>> {
        let input = match operand {
            Operand::A => self.a?,
            Operand::B => self.b?,
            Operand::C => return None,
        };
        Some(input.matrix.place.at(row, col, input.matrix.format))
    }

    /// Ends the loan.
    ///
    /// # Safety
    /// They were borrowed on this device. No queued work uses them, and none will.
    pub unsafe fn give_back(self, device: &mut dyn Device) {
        for input in [self.a, self.b].into_iter().flatten() {
            // SAFETY: as this function requires; taking `self` makes this the only time.
            unsafe { device.give_back(input.buffer) };
        }
    }
}
