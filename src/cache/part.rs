//! Which blocks the copy of a matrix can stand for.

use crate::op::{Block, Diagonal, Fill, Origin};
use crate::routine::Operand;

/// Where `part` lies in `whole`, if kernels may read it from a packed copy of `whole`.
pub fn within(whole: &Block, part: &Block) -> Option<Block<Origin>> {
    let (size, ld) = (whole.format.bytes(), whole.place.ld);
    let distance = (part.place.ptr as usize).checked_sub(whole.place.ptr as usize)?;
    if part.place.ld != ld || !distance.is_multiple_of(size) {
        return None;
    }
    let (row, col) = (distance / size % ld, distance / size / ld);
    let part = part.placed(Origin { operand: Operand::A, row, col });
    let as_stored = match (part.fill, whole.fill) {
        // This one is multiplied in full, so its mirror image must be there.
        (Fill::Mirrored(..), fill) => (fill == part.fill && row == col).then_some(fill)?,
        // A copy has only the real part of such a diagonal.
        (_, Fill::Triangle(uplo, Diagonal::Real) | Fill::Mirrored(uplo, Diagonal::Real)) => {
            Fill::Triangle(uplo, Diagonal::Unit)
        }
        (Fill::Full | Fill::Triangle(..), fill) => fill,
    };
    Block { fill: as_stored, ..*whole }.holds(&part).then_some(part)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::op::{Matrix, Place};
    use crate::routine::{Format, Uplo};

    const LOWER: Fill = Fill::Triangle(Uplo::Lower, Diagonal::Stored);
    const UNIT: Fill = Fill::Triangle(Uplo::Lower, Diagonal::Unit);
    const HERMITIAN: Fill = Fill::Mirrored(Uplo::Lower, Diagonal::Real);

    fn square(row: usize, col: usize, order: usize, fill: Fill) -> Block {
        let place = Matrix { ptr: 4096 as *mut u8, ld: 12 }.at(row, col, Format::C64);
        Block { place, rows: order, cols: order, format: Format::C64, fill }
    }

    fn serves(whole: Fill, part: Block) -> bool {
        within(&square(0, 0, 10, whole), &part).is_some()
    }

    #[test]
    fn a_full_copy_serves_its_blocks_and_triangles_and_nothing_beyond() {
        let found = within(&square(0, 0, 10, Fill::Full), &square(2, 5, 4, UNIT)).unwrap();
        assert_eq!((found.place.row, found.place.col), (2, 5));
        let whole = square(0, 0, 10, Fill::Full);
        let others = [
            square(7, 0, 4, Fill::Full),
            square(0, 7, 4, Fill::Full),
            square(0, 0, 10, HERMITIAN),
            Block { format: Format::F64, ..whole },
            Block { place: Matrix { ld: 11, ..whole.place }, ..whole },
            Block { place: Matrix { ptr: 4104 as *mut u8, ld: 12 }, ..square(0, 0, 4, Fill::Full) },
        ];
        assert_eq!(others.map(|part| serves(Fill::Full, part)), [false; 6]);
    }

    #[test]
    fn a_copy_of_half_a_matrix_serves_only_what_it_holds_as_stored() {
        assert!(serves(LOWER, square(0, 0, 10, UNIT)) && !serves(UNIT, square(0, 0, 10, LOWER)));
        assert!(serves(LOWER, square(4, 1, 4, Fill::Full)) && !serves(LOWER, square(3, 1, 4, Fill::Full)));
        assert!(serves(HERMITIAN, square(3, 3, 5, HERMITIAN)) && !serves(HERMITIAN, square(4, 3, 5, HERMITIAN)));
        assert!(serves(HERMITIAN, square(5, 1, 4, Fill::Full)) && !serves(HERMITIAN, square(4, 1, 4, Fill::Full)));
        assert!(!serves(HERMITIAN, square(0, 0, 10, LOWER)));
    }
}
