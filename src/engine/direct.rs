//! The program's own pages, registered for the length of one call.
//!
//! Only pages that lie wholly within a matrix are registered, so its neighbours are never
//! involved. The few columns that reach beyond them go through staging, as all do after a refusal.

use crate::device::{Access, OpenDevice, Registration};
use crate::op::{Block, Fill};
use crate::pack::pages;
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

/// What one run has registered.
#[derive(Default)]
pub struct Regions {
    tried: Vec<Operand>,
    granted: usize,
    held: Vec<Registration>,
}

impl Regions {
    /// Tries to register `matrix`, which is `operand`, unless that has been tried.
    pub fn try_register(&mut self, device: &OpenDevice, operand: Operand, matrix: &Block) {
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
        match device.register(pages, access) {
            Some(registration) => {
                self.granted += 1;
                self.held.push(registration);
            }
            None => log::trace!("registering {operand:?} was refused, so it is staged"),
        }
    }

    /// The columns of `block` that a copy may reach directly, if there are any, and the pages that they lie in.
    pub fn columns(&self, block: &Block, access: Access) -> Option<(Range<usize>, &Registration)> {
        let usable = self.held.iter().filter(|held| held.access == access && block.fill == Fill::Full);
        usable.map(|held| (columns_within(block, &held.pages), held)).find(|(cols, _)| !cols.is_empty())
    }

    /// How many matrices it has been allowed to register.
    pub fn granted(&self) -> usize {
        self.granted
    }

    /// Whether any inputs are registered.
    pub fn has_inputs(&self) -> bool {
        self.held.iter().any(|held| held.access == Access::Read)
    }

    /// Gives those away.
    pub fn take_inputs(&mut self) -> Vec<Registration> {
        self.held.extract_if(.., |held| held.access == Access::Read).collect()
    }
}

fn columns_within(block: &Block, pages: &Range<usize>) -> Range<usize> {
    let (start, size) = (block.place.ptr as usize, block.format.bytes());
    let (pitch, column_bytes) = (block.place.ld * size, block.rows * size);
    let first = pages.start.saturating_sub(start).div_ceil(pitch);
    let end = pages.end.checked_sub(start + column_bytes).map_or(0, |room| room / pitch + 1);
    first..end.min(block.cols)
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
