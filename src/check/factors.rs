//! Multiplying by factors that are stored as a sequence of steps, and not as matrices.

use super::probe::Probe;
use crate::op::{DiagonalBlock, Layout, Task, diagonal_blocks};
use crate::routine::{Operand, Role, Scalar};

/// L D L^T times `x`, where `task` has sytrf's or hetrf's results. `None` if its pivots make no sense.
pub fn indefinite_times(task: &Task, x: &Probe) -> Option<Probe> {
    let Layout { n, uplo, .. } = task.problem.layout;
    let blocks = diagonal_blocks(&task.list(Role::Pivots), n, uplo)?;
    // The mirror image of L is its transpose, or for hetrf its adjoint.
    let (factors, mut x) = (task.matrix(Operand::A).mirrored(), x.values.clone());
    let row_times = |row, cols: &std::ops::Range<usize>, x: &[Scalar]| -> Scalar {
        cols.clone().map(|col| factors.get(row, col) * x[col]).sum()
    };
    for DiagonalBlock { rows, remaining, swap } in &blocks {
        x.swap(swap.0, swap.1);
        for row in rows.clone() {
            x[row] = x[row] + row_times(row, remaining, &x);
        }
        let scaled: Vec<_> = rows.clone().map(|row| row_times(row, rows, &x)).collect();
        x[rows.clone()].copy_from_slice(&scaled);
    }
    for DiagonalBlock { rows, remaining, swap } in blocks.iter().rev() {
        for row in remaining.clone() {
            x[row] = x[row] + row_times(row, rows, &x);
        }
        x.swap(swap.0, swap.1);
    }
    Some(Probe::of(x))
}

/// Q times `x`, where `task` has the results of R's QR.
pub fn linpack_q_times(task: &Task, x: &Probe) -> Probe {
    let (a, qraux, mut x) = (task.matrix(Operand::A), task.list(Role::Tau), x.values.clone());
    for col in (0..a.cols.min(a.rows - 1)).rev() {
        let u: Vec<_> = [qraux.get(col)].into_iter().chain((col + 1..a.rows).map(|row| a.get(row, col))).collect();
        let weight = u.iter().zip(&x[col..]).map(|(u, x)| u * x).sum::<Scalar>() / u[0];
        x[col..].iter_mut().zip(&u).for_each(|(x, u)| *x -= weight * u);
    }
    Probe::of(x)
}
