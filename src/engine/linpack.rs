//! R's QR from LAPACK's.
//!
//! Both take Householder reflectors with the same signs. LAPACK stores each as I - tau v v^T, where v begins with 1,
//! and R as I - u u^T / u_1, where u = tau v and `qraux` has u_1. They part ways in three places:
//!
//! - R moves a column to the end once less than `tol` of its length is left. Such a call is R's to compute.
//! - Where a column is already zero below the diagonal, LAPACK leaves it, and R turns its row's sign.
//! - R has no reflector for the last row. From that column on, `qraux` has what was left of each column's length.

use crate::check::length;
use crate::op::{Block, Fill, Origin, Problem, Task, ValidBlock};
use crate::pack::{self, CopyPool, Vectors};
use crate::routine::{Intent, Operand, Role};
use std::sync::Arc;

/// A column must keep so many times R's tolerance. R updates the square of its length by subtraction, so its estimate
/// is also uncertain by some roots of the rounding, for which this is the margin too.
const MARGIN: f64 = 100.0;
/// A reflector's sign is that of its column's first element, which is `tau` - 1 of the column's length. Below this,
/// rounding may have chosen it, and R's rounding may choose otherwise.
const LEAST_FIRST_ELEMENT: f64 = 1e-10;

/// Whether R would leave each column of this panel of factors where it is. It looks only at those with a diagonal.
pub fn are_independent(panel: ValidBlock, first_col: usize, problem: &Problem) -> bool {
    let least = MARGIN * (problem.layout.jobs.tol.abs() + problem.elem.epsilon().sqrt());
    (0..panel.cols).zip(first_col..problem.shorter()).all(|(col, diagonal)| {
        let size = |row| panel.get(row, col).re.abs();
        size(diagonal) > least * length((0..=diagonal).map(size))
    })
}

/// Whether each reflector has the sign that R's would have.
pub fn have_clear_signs(tau: &[f64]) -> bool {
    tau.iter().all(|&tau| tau == 0.0 || tau.is_finite() && tau > 1.0 + LEAST_FIRST_ELEMENT)
}

/// Turns LAPACK's factors, which are in the task's A, into R's, and gives `qraux` and the rank.
pub fn convert(task: &Task, tau: &[f64], pool: &Arc<CopyPool>) {
    let Block { rows, cols, format, .. } = *task.matrix(Operand::A);
    let at = |row, col| Origin { operand: Operand::A, row, col };
    for (row, &tau) in tau.iter().enumerate() {
        let (lapack_reflects, r_reflects) = (tau != 0.0, row + 1 < rows);
        if lapack_reflects != r_reflects {
            (row..cols).for_each(|col| task.matrices.set(at(row, col), -task.matrices.get(at(row, col))));
        }
    }

    let below_diagonal = |col: usize| {
        let part = Block { place: at(col + 1, col), rows: rows - col - 1, cols: 1, format, fill: Fill::Full };
        *task.matrices.locate(&part, Intent::InOut)
    };
    let reflectors: Vec<_> = (0..cols.min(rows - 1)).map(below_diagonal).collect();
    // SAFETY: each is within an output of the task, and no other thread has any of it.
    pool.run(reflectors.len(), |col| unsafe {
        pack::scale_vectors(&reflectors[col], Vectors::Columns, &[tau[col].into()])
    });

    let first_elements = tau[..reflectors.len()].iter().map(|&tau| if tau == 0.0 { 2.0 } else { tau });
    let lengths_left = (reflectors.len()..cols).map(|col| task.matrices.get(at(rows - 1, col)).re.abs());
    task.list(Role::Tau).fill(first_elements.chain(lengths_left).map(Into::into));
    task.list(Role::Count).set(0, (tau.len() as f64).into());
}
