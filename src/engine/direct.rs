//! The program's own pages, registered for the length of one call.
//!
//! Only pages that lie wholly within a matrix are registered, so its neighbours are never
//! involved. The few columns that reach beyond them go through staging, as all do after a refusal.

use super::pages;
use crate::device::{Access, Buffer, Columns, Device, Direction, HostAddress, Work};
use crate::op::{Block, Fill};
use crate::routine::Operand;
use crate::watch;
use std::ops::Range;

/// Registering covers the gaps between columns too, so it does not pay beyond this many rows
/// in all for each that is used.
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
    tried: Vec<Operand>,
    held: Vec<Region>,
}

impl Regions {
    /// Tries to register `matrix`, which is `operand`, unless that has been tried.
    pub fn try_register(&mut self, device: &mut dyn Device, operand: Operand, matrix: &Block) {
        if self.tried.contains(&operand) {
            return;
        }
        self.tried.push(operand);
        let pages = pages::inner_pages(pages::span(matrix));
        let access = match operand {
            Operand::A | Operand::B => Access::Read,
            Operand::C => Access::Write,
        };
        // A and B may be one array, which the first has registered for both.
        let overlaps = self.held.iter().any(|other| other.pages.start < pages.end && pages.start < other.pages.end);
        if pages.is_empty() || overlaps {
            return;
        }
        if access == Access::Write {
            watch::before_writing(&pages);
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
            unsafe { device.unregister(HostAddress::new(region.pages.start)) };
        }
    }

    /// Unregisters everything.
    ///
    /// # Safety
    /// No work is queued.
    pub unsafe fn release_all(&mut self, device: &mut dyn Device) {
        for access in [Access::Read, Access::Write] {
            // SAFETY: as this function requires.
            unsafe { self.release(device, access) };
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
        host: HostAddress::new(block.place.ptr as usize).plus(cols.start * host_pitch),
        host_pitch,
        device,
        offset: cols.start * block.packed_column_bytes(),
        device_pitch: block.packed_column_bytes(),
        column_bytes: block.rows * block.format.bytes(),
        count: cols.len(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::op::Matrix;
    use crate::routine::Format;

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
