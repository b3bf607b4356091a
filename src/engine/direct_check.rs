//! The first use of direct copies is a round trip whose outcome we know.

use super::direct::{Regions, copy};
use super::drain::drain;
use super::pages;
use super::shared::Verdict;
use crate::device::{Access, Buffer, Device, Direction, Fault};
use crate::op::{Block, Fill, Matrix};
use crate::pack::Scratch;
use crate::routine::{Format, Operand};

// The rows, and the leading dimensions here, on the device and back here, all differ.
const ROWS: usize = 61;
const COLS: usize = 50;
const SOURCE_LD: usize = 67;
const TARGET_LD: usize = 71;

/// The source's word at `index`. None is 0, which the target begins as.
fn pattern(index: usize) -> u64 {
    !(index as u64)
}

fn bytes_at<P>(place: P, bytes: usize) -> Block<P> {
    Block { place, rows: bytes, cols: 1, format: Format::I8, fill: Fill::Full }
}

fn words_at(start: *mut u64, ld: usize) -> Block {
    Block { place: Matrix { ptr: start.cast(), ld }, rows: ROWS, cols: COLS, format: Format::F64, fill: Fill::Full }
}

/// # Safety
/// Both blocks are registered, and the buffer has their packed size. All stay so until the device is drained.
unsafe fn round_trip(device: &mut dyn Device, source: &Block, buffer: Buffer, target: &Block) -> Result<(), Fault> {
    // SAFETY: as this function requires.
    let down = unsafe {
        let up = device.submit(copy(source, &(0..COLS), buffer, Direction::Up), &[])?;
        device.submit(copy(target, &(0..COLS), buffer, Direction::Down), &[up])?
    };
    device.wait(down)
}

/// Whether a block that goes to the device and back, by direct copies with other strides each way,
/// arrives whole and leaves the gaps alone. `None` if our own memory cannot be registered just now.
pub fn run(device: &mut dyn Device) -> Result<Option<Verdict>, Fault> {
    let page = pages::page_bytes();
    let each_bytes = (COLS * TARGET_LD * size_of::<u64>()).next_multiple_of(page);
    let mut scratch = Scratch::for_block(&bytes_at((), 2 * each_bytes + page));
    let start = (scratch.matrix().ptr as usize).next_multiple_of(page);
    let (source_words, target_words) = (start as *mut u64, (start + each_bytes) as *mut u64);
    for index in 0..COLS * SOURCE_LD {
        // SAFETY: the source's half of the scratch has room for its columns.
        unsafe { source_words.add(index).write(pattern(index)) };
    }
    let (source, target) = (words_at(source_words, SOURCE_LD), words_at(target_words, TARGET_LD));

    let buffer = device.allocate(source.packed_bytes())?;
    let mut regions = Regions::default();
    let whole_half = |words: *mut u64| bytes_at(Matrix { ptr: words.cast(), ld: each_bytes }, each_bytes);
    regions.try_register(device, Operand::A, &whole_half(source_words));
    regions.try_register(device, Operand::C, &whole_half(target_words));
    let is_registered = regions.holds(Access::Read) && regions.holds(Access::Write);
    // SAFETY: both blocks are registered, and the buffer has their packed size. Nothing is released before the drain.
    let copied = is_registered.then(|| unsafe { round_trip(device, &source, buffer, &target) });
    let drained = drain(device);
    // SAFETY: nothing is queued, or the device is lost and runs nothing more.
    unsafe { regions.release_all(device) };
    if let Err(fault) = drained {
        // Nothing that a lost device was given is used again.
        std::mem::forget(scratch);
        return Err(fault);
    }
    // SAFETY: it was allocated above, and nothing is queued.
    unsafe { device.release(buffer) };
    let is_right = |index: usize| {
        let (row, col) = (index % TARGET_LD, index / TARGET_LD);
        let expected = if row < ROWS { pattern(row + col * SOURCE_LD) } else { 0 };
        // SAFETY: the target's half of the scratch has room for its columns.
        unsafe { target_words.add(index).read() == expected }
    };
    // If the device itself is lost, the staged run will say so.
    Ok(copied.map(|copied| Verdict::from_success(copied.is_ok() && (0..COLS * TARGET_LD).all(is_right))))
}
