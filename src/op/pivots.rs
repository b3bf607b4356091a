//! What sytrf's and hetrf's pivots stand for.

use super::task::List;
use crate::routine::Uplo;
use std::ops::Range;

/// One step of the factorisation L D L^T.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DiagonalBlock {
    /// The one or two rows of its block of D.
    pub rows: Range<usize>,
    /// The rows that are still to be eliminated after it, in which it has its columns of L.
    pub remaining: Range<usize>,
    /// The rows that it begins by swapping.
    pub swap: (usize, usize),
}

/// The steps of a matrix of order `n`, as they were taken. `None` if LAPACK could not have written these pivots.
pub fn diagonal_blocks(pivots: &List, n: usize, uplo: Uplo) -> Option<Vec<DiagonalBlock>> {
    let (mut blocks, mut left) = (Vec::new(), 0..n);
    while !left.is_empty() {
        // An upper triangle is eliminated from its last row.
        let pivot = pivots.get(if uplo == Uplo::Lower { left.start } else { left.end - 1 }).re;
        let order = Some(if pivot < 0.0 { 2 } else { 1 }).filter(|&order| order <= left.len())?;
        let (rows, remaining, swapped) = match uplo {
            Uplo::Lower => (left.start..left.start + order, left.start + order..n, left.start + order - 1),
            Uplo::Upper => (left.end - order..left.end, 0..left.end - order, left.end - order),
        };
        let other = (pivot.abs() as usize).checked_sub(1).filter(|row| *row == swapped || remaining.contains(row))?;
        if rows.clone().any(|row| pivots.get(row).re != pivot) {
            return None;
        }
        left = remaining.clone();
        blocks.push(DiagonalBlock { rows, remaining, swap: (swapped, other) });
    }
    Some(blocks)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::op::{OwnedTask, Problem};
    use crate::routine::{Elem, LapackKind, Role};

    fn swaps(pivots: [i32; 4], uplo: Uplo) -> Option<Vec<(usize, usize)>> {
        let owned = OwnedTask::new(&Problem::shaped(Elem::D, LapackKind::Sytrf, [4; 3])).unwrap();
        owned.list(Role::Pivots).fill(pivots.map(|pivot| f64::from(pivot).into()));
        Some(diagonal_blocks(&owned.list(Role::Pivots), 4, uplo)?.iter().map(|block| block.swap).collect())
    }

    #[test]
    fn a_block_of_two_swaps_its_inner_row() {
        assert_eq!(swaps([-4, -4, 4, 4], Uplo::Lower), Some(vec![(1, 3), (2, 3), (3, 3)]));
        assert_eq!(swaps([1, 1, -1, -1], Uplo::Upper), Some(vec![(2, 0), (1, 0), (0, 0)]));
    }

    #[test]
    fn pivots_that_sytrs_would_misread_are_refused() {
        let wrong = [[0, 2, 3, 4], [5, 2, 3, 4], [1, 1, 3, 4], [-3, -4, 3, 4], [1, 2, 3, -4], [-1, -1, 3, 4]];
        assert_eq!(wrong.map(|pivots| swaps(pivots, Uplo::Lower).is_some()), [false; 6]);
    }
}
