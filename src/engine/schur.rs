//! The Schur form that geevx leaves in A.
//!
//! With Q from the QR of the eigenvectors, Q^H A Q is triangular but for the errors of those, which grow with their
//! condition. In a real type it has a block of two for each conjugate pair.

use super::download::Downloads;
use super::signs::eigenvector_columns;
use crate::op::{Problem, Task, ValidBlock};
use crate::pack;
use crate::plan::SchurForm;
use crate::routine::{Operand, Role, Scalar};
use std::ops::Range;

/// What is dropped may be this many roundings for each row, of the matrix's norm. LAPACK's testers allow 20.
const ROUNDINGS_PER_ORDER: f64 = 4.0;

/// Q^H A Q, as it has come from the device.
pub struct Schur<'a> {
    matrix: ValidBlock<'a>,
    /// The eigenvalues, or in a real type their real parts.
    diagonal: Vec<Scalar>,
    /// The rows of each diagonal block.
    blocks: Vec<Range<usize>>,
    tolerance: f64,
}

/// A plane rotation.
#[derive(Clone, Copy)]
struct Rotation {
    sin: f64,
    cos: f64,
}

impl Rotation {
    fn apply(self, x: &mut Scalar, y: &mut Scalar) {
        (*x, *y) = (self.cos * *x + self.sin * *y, self.cos * *y - self.sin * *x);
    }
}

impl<'a> Schur<'a> {
    pub fn of(form: SchurForm, downloads: &'a Downloads, problem: &Problem) -> Self {
        let (n, mut diagonal) = (problem.layout.n, downloads.list(form.roots, Role::Roots).to_vec());
        let blocks = eigenvector_columns(n, &diagonal.split_off(n));
        let tolerance = ROUNDINGS_PER_ORDER * n as f64 * problem.elem.epsilon();
        Self { matrix: downloads.matrix(form.matrix), diagonal, blocks, tolerance }
    }

    /// Of the block of two that begins at `first`: the difference of its diagonal, and the elements beside that.
    fn pair(&self, first: usize) -> [f64; 3] {
        let element = |row, col| self.matrix.get(first + row, first + col).re;
        [element(0, 0) - element(1, 1), element(0, 1), element(1, 0)]
    }

    /// Whether [`write`](Self::write) changes it by no more than rounding. NaN is more.
    pub fn is_triangular(&self) -> bool {
        let squares = |values: &[Scalar]| values.iter().map(Scalar::norm_sqr).sum::<f64>();
        let (mut all, mut dropped) = (0.0, 0.0);
        for block in &self.blocks {
            for column in block.clone().map(|col| pack::column(&self.matrix, col)) {
                (all, dropped) = (all + squares(&column), dropped + squares(&column[block.end..]));
            }
            dropped +=
                block.clone().map(|row| self.matrix.get(row, row) - self.diagonal[row]).sum::<Scalar>().norm_sqr();
        }
        let has_complex_roots = |[difference, above, below]: [f64; 3]| (difference / 2.0).powi(2) + above * below < 0.0;
        all.is_finite()
            && dropped <= self.tolerance.powi(2) * all
            && self.blocks.iter().filter(|block| block.len() > 1).all(|block| has_complex_roots(self.pair(block.start)))
    }

    /// Writes it to A in LAPACK's standard form, where each block of two has been rotated until its diagonal is even.
    pub fn write(&self, task: &Task) {
        let mut rotations = Vec::new();
        for block in &self.blocks {
            let mut columns: Vec<_> = block.clone().map(|col| pack::column(&self.matrix, col)).collect();
            if let [first, second] = &mut columns[..] {
                let [difference, above, below] = self.pair(block.start);
                let (sin, cos) = ((-difference).atan2(above + below) / 2.0).sin_cos();
                let rotation = Rotation { sin, cos };
                first.iter_mut().zip(second).for_each(|(x, y)| rotation.apply(x, y));
                rotations.push((block.start, rotation));
            }
            for (col, mut column) in block.clone().zip(columns) {
                for &(row, rotation) in &rotations {
                    let [x, y] = column.get_disjoint_mut([row, row + 1]).expect("a pair has two rows");
                    rotation.apply(x, y);
                }
                column[col] = self.diagonal[col];
                column[block.end..].fill(Scalar::ZERO);
                task.output_column(Operand::A, col).fill(column);
            }
        }
    }
}
