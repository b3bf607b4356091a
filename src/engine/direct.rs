//! The program's own pages, registered for the length of one call.
//!
//! Only pages that lie wholly within a matrix are registered, so its neighbours are never
//! involved. The few columns that reach beyond them go through staging, as all do after a refusal.

use super::pages;
use crate::device::{Access, Buffer, Columns, Device, Direction, Fault, Space, Work};
use crate::op::{Block, Fill, Matrix};
use crate::pack::Scratch;
use crate::routine::{Format, Operand};
use std::ops::Range;

/// Registering covers the gaps between columns too, so it does not pay beyond this many rows in all for each that is used.
const MOST_PADDING: f64 = 1.5;
/// A strided copy's pitch must be below this.
const PITCH_LIMIT_BYTES: usize = 1 << 31;

/// Whether a matrix is laid out so that registering it can pay.
pub fn suits(matrix: &Block) -> bool {
    matrix.fill == Fill::Full
        && matrix.place.ld as f64 <= MOST_PADDING * matrix.rows as f64
        && matrix.place.ld * matrix.format.bytes() < PITCH_LIMIT_BYTES
}

struct Region {
    pages: Range<usize>,
    access: Access,
}

/// What one run has registered.
#[derive(Default)]
pub struct Regions {
    asked: Vec<Operand>,
    held: Vec<Region>,
}

impl Regions {
    /// Tries to register `matrix`, which is `operand`, unless that has been tried.
    pub fn ask(&mut self, device: &mut dyn Device, operand: Operand, matrix: &Block) {
        if self.asked.contains(&operand) {
            return;
        }
        self.asked.push(operand);
        let pages = pages::inner_pages(pages::span(matrix));
        let access = if operand == Operand::C { Access::Write } else { Access::Read };
        // A and B may be one array, which the first has registered for both.
        let overlaps = self.held.iter().any(|other| other.pages.start < pages.end && pages.start < other.pages.end);
        if pages.is_empty() || overlaps {
            return;
        }
        if device.register(pages.clone(), access) {
            self.held.push(Region { pages, access });
        } else {
            log::trace!("registering {operand:?} was refused, so it is staged");
        }
    }

    /// The columns of `block` that a copy may reach directly. If there are none, an empty range at its end.
    pub fn columns(&self, block: &Block, access: Access) -> Range<usize> {
        let usable = self.held.iter().filter(|region| region.access == access && block.fill == Fill::Full);
        let mut ranges = usable.map(|region| columns_within(block, &region.pages));
        ranges.find(|cols| !cols.is_empty()).unwrap_or(block.cols..block.cols)
    }

    /// Whether any pages are registered for this access.
    pub fn holds(&self, access: Access) -> bool {
        self.held.iter().any(|region| region.access == access)
    }

    /// Unregisters those.
    ///
    /// # Safety
    /// No queued work uses them.
    pub unsafe fn release(&mut self, device: &mut dyn Device, access: Access) {
        for region in self.held.extract_if(.., |region| region.access == access) {
            // SAFETY: it was registered from there, and is idle as this function requires.
            unsafe { device.unregister(region.pages.start) };
        }
    }
}

fn columns_within(block: &Block, pages: &Range<usize>) -> Range<usize> {
    let (start, size) = (block.place.ptr as usize, block.format.bytes());
    let (pitch, column_bytes) = (block.place.ld * size, block.rows * size);
    let first = pages.start.saturating_sub(start).div_ceil(pitch);
    let end = pages.end.checked_sub(start + column_bytes).map_or(0, |room| room / pitch + 1);
    first..end.min(block.cols)
}

/// The copy between some columns of `block` and its packed image in `device`.
pub fn copy(block: &Block, cols: &Range<usize>, device: Buffer, direction: Direction) -> Work<'static> {
    let host_pitch = block.place.ld * block.format.bytes();
    Work::Direct(Columns {
        direction,
        host: block.place.ptr as usize + cols.start * host_pitch,
        host_pitch,
        device,
        offset: cols.start * block.packed_column_bytes(),
        device_pitch: block.packed_column_bytes(),
        column_bytes: block.rows * block.format.bytes(),
        count: cols.len(),
    })
}

/// Whether a block that goes to the device and back, by direct copies with other strides each way,
/// arrives whole and leaves the gaps alone. `None` if our own memory cannot be registered just now.
pub fn passes_check(device: &mut dyn Device) -> Result<Option<bool>, Fault> {
    const ROWS: usize = 61;
    const COLS: usize = 50;
    const LDS: [usize; 2] = [67, 71];
    let page = pages::page_bytes();
    let each_bytes = (COLS * LDS[1] * size_of::<u64>()).next_multiple_of(page);
    let room = Block { place: (), rows: 2 * each_bytes + page, cols: 1, format: Format::I8, fill: Fill::Full };
    let mut scratch = Scratch::for_block(&room);
    let start = (scratch.matrix().ptr as usize).next_multiple_of(page);
    let words = |side: usize| (start + side * each_bytes) as *mut u64;
    let [source, target] = [0, 1].map(|side| {
        let place = Matrix { ptr: words(side).cast(), ld: LDS[side] };
        Block { place, rows: ROWS, cols: COLS, format: Format::F64, fill: Fill::Full }
    });
    let pattern = |index: usize| !(index as u64);
    // SAFETY: each side has room for its columns.
    (0..COLS * LDS[0]).for_each(|index| unsafe { words(0).add(index).write(pattern(index)) });

    let buffer = device.allocate(Space::Device, source.packed_bytes())?;
    let mut regions = Regions::default();
    for (side, operand) in [Operand::A, Operand::C].into_iter().enumerate() {
        let place = Matrix { ptr: words(side).cast(), ld: each_bytes };
        regions.ask(device, operand, &Block { rows: each_bytes, ..room.placed(place) });
    }
    let registered = regions.holds(Access::Read) && regions.holds(Access::Write);
    // SAFETY: both blocks are registered, and the buffer has their packed size. Nothing is released before the drain.
    let mut round_trip = || unsafe {
        let up = device.submit(copy(&source, &(0..COLS), buffer, Direction::Up), &[])?;
        let down = device.submit(copy(&target, &(0..COLS), buffer, Direction::Down), &[up])?;
        device.wait(down)
    };
    let copied = registered.then(&mut round_trip);
    let drained = super::drain(device);
    // SAFETY: nothing is queued, or the device is lost and runs nothing more.
    [Access::Read, Access::Write].into_iter().for_each(|access| unsafe { regions.release(device, access) });
    if let Err(fault) = drained {
        // Nothing that a lost device was given is used again.
        std::mem::forget(scratch);
        return Err(fault);
    }
    // SAFETY: nothing is queued.
    unsafe { device.release(Space::Device, buffer) };
    let is_right = |index: usize| {
        let (row, col) = (index % LDS[1], index / LDS[1]);
        // SAFETY: the target has room for its columns.
        unsafe { words(1).add(index).read() == if row < ROWS { pattern(row + col * LDS[0]) } else { 0 } }
    };
    // If the device itself is lost, the staged run will say so.
    Ok(copied.map(|copied| copied.is_ok() && (0..COLS * LDS[1]).all(is_right)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_direct_columns_are_exactly_those_within_the_pages() {
        let pages = 8192..16384;
        for (start, rows, ld) in (0..3000).map(|turn| (4096 + turn * 4, 1 + turn % 700, 700 + turn % 3)) {
            let place = Matrix { ptr: start as *mut u8, ld };
            let block = Block { place, rows, cols: 5, format: Format::F32, fill: Fill::Full };
            let is_within =
                |col: &usize| pages.start <= start + 4 * col * ld && start + 4 * (col * ld + rows) <= pages.end;
            assert!(columns_within(&block, &pages).eq((0..5).filter(is_within)), "{block:?}");
        }
    }
}
