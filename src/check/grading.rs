//! A cheap look at a matrix, for the scalings under which LAPACK keeps digits that a solver may lose.
//!
//! Every method finds each eigenvalue to within the rounding of the largest. If the elements fall steadily
//! along the diagonal, LAPACK's QR iteration and its reduction also find the small ones to nearly every
//! digit. Divide and conquer does not, nor does a reduction that begins at the other end. Scales in no
//! order, as in most covariance matrices, cost LAPACK as many digits as they cost a solver.

use crate::op::{Balance, Decomposition, Goal, Pencil, Task, ValidBlock, cuts};
use crate::pack;
use crate::plan::Method;
use crate::routine::{LapackKind, Operand};
use std::ops::Range;

/// The rows and the columns are looked at in so many bands, and so many of each band are read.
const BANDS: usize = 16;
const SAMPLES_PER_BAND: usize = 16;
/// A Hermitian matrix is graded if the bands' diagonal blocks differ in size by more than this. Up to here,
/// divide and conquer was measured to stay within n roundings of each eigenvalue; at 1e8 it is out by 1e5.
const MOST_HERMITIAN_SPREAD: f64 = 1e5;
/// The same for singular values, which are the square roots of such a matrix's eigenvalues.
const MOST_GENERAL_SPREAD: f64 = 300.0;
/// A row of a Hermitian matrix stands alone if it is below this part of the largest diagonal element, and
/// its own diagonal element below the square of that. A solver would leave 4 digits of its eigenvalue, or none.
const LONE_ROW_SHARE: f64 = 1e-6;
/// geev begins by balancing each row against its column, which no solver promises.
const MOST_IMBALANCE: f64 = 100.0;

/// What a matrix's scaling means for the device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grading {
    /// Every method is as accurate as the CPU's.
    Harmless,
    /// Only a polar decomposition would lose digits. The solver's gesvd has LAPACK's own method.
    NotForPolar,
    /// The call must stay on the CPU.
    NotForTheDevice,
}

impl Grading {
    /// Whether `method` is as accurate as the CPU.
    pub fn allows(self, method: Method) -> bool {
        match self {
            Self::Harmless => true,
            Self::NotForPolar => method != Method::Polar,
            Self::NotForTheDevice => false,
        }
    }
}

/// That of a task that is not empty. It depends on the inputs' values alone.
pub fn grading(task: &Task) -> Grading {
    let a = task.matrix(Operand::A);
    let only_if = |holds, grading| if holds { grading } else { Grading::Harmless };
    match task.problem.goal().decomposition() {
        Some(Decomposition::Hermitian) => only_if(is_graded_hermitian(task), Grading::NotForTheDevice),
        Some(Decomposition::General) => only_if(is_graded(a) || is_unbalanced(task), Grading::NotForTheDevice),
        Some(Decomposition::Singular) => only_if(is_graded(a), Grading::NotForPolar),
        // Elimination and Householder's QR round alike however the rows and columns are scaled.
        None => Grading::Harmless,
    }
}

/// The indices that are read of each band.
fn bands(len: usize) -> Vec<Vec<usize>> {
    let sampled = |band: Range<usize>| band.clone().step_by(band.len().div_ceil(SAMPLES_PER_BAND)).collect();
    cuts(len, len.div_ceil(BANDS)).map(sampled).collect()
}

fn largest(sizes: impl IntoIterator<Item = f64>) -> f64 {
    sizes.into_iter().fold(0.0, f64::max)
}

fn largest_among(rows: &[usize], cols: &[usize], size: impl Fn(usize, usize) -> f64) -> f64 {
    largest(cols.iter().map(|&col| largest(rows.iter().map(|&row| size(row, col)))))
}

/// The largest size over the smallest. An exact zero has no digits to lose.
fn spread(sizes: &[f64]) -> f64 {
    largest(sizes.iter().copied()) / sizes.iter().copied().filter(|&size| size > 0.0).fold(f64::INFINITY, f64::min)
}

fn is_graded_hermitian(task: &Task) -> bool {
    let (layout, a) = (task.problem.layout, task.matrix(Operand::A));
    // A pencil is reduced to a matrix that is about A, scaled by the roots of B's diagonal.
    let weight = |index| match task.problem.goal() {
        Goal::GeneralizedEigen => {
            let root = task.matrix(Operand::B).get(index, index).re.abs().sqrt();
            match layout.jobs.pencil {
                Pencil::Quotient => root.recip(),
                Pencil::ProductAb | Pencil::ProductBa => root,
            }
        }
        _ => 1.0,
    };
    let weights: Vec<f64> = (0..layout.n).map(weight).collect();
    let a = a.hermitian(layout.uplo);
    let size = |row: usize, col: usize| a.get(row, col).l1_norm() * weights[row] * weights[col];
    let blocks: Vec<_> = bands(layout.n).iter().map(|band| largest_among(band, band, size)).collect();
    let least = LONE_ROW_SHARE * largest((0..layout.n).map(|row| size(row, row)));
    let is_lone = |col| {
        let is_tiny = size(col, col) > 0.0 && size(col, col) < LONE_ROW_SHARE * least;
        is_tiny && (col..layout.n).chain((0..col).rev()).all(|row| size(row, col) < least)
    };
    spread(&blocks) > MOST_HERMITIAN_SPREAD || (0..layout.n).any(is_lone)
}

/// Whether the bands of rows, or those of columns, differ much in size.
fn is_graded(a: ValidBlock) -> bool {
    let (row_bands, col_bands) = (bands(a.rows), bands(a.cols));
    let (mut of_rows, mut of_cols) = (vec![0.0; row_bands.len()], vec![0.0; col_bands.len()]);
    for (cols, of_cols) in col_bands.iter().zip(&mut of_cols) {
        for (rows, of_rows) in row_bands.iter().zip(&mut of_rows) {
            let size = largest_among(rows, cols, |row, col| a.get(row, col).l1_norm());
            (*of_rows, *of_cols) = (size.max(*of_rows), size.max(*of_cols));
        }
    }
    spread(&of_rows).max(spread(&of_cols)) > MOST_GENERAL_SPREAD
}

/// Whether some row and its column differ much in size, beside the diagonal. This reads all of the matrix,
/// which geev's time allows.
fn is_unbalanced(task: &Task) -> bool {
    // A row or a column of zeros isolates an eigenvalue. geevx's balancing has moved it to a corner, if it was asked to.
    let is_permuted = task.problem.kind == LapackKind::Geevx
        && matches!(task.problem.layout.jobs.balance, Balance::Permute | Balance::Both);
    let differ =
        |&[row, col]: &[f64; 2]| row.max(col) > MOST_IMBALANCE * row.min(col) && !(is_permuted && row.min(col) == 0.0);
    pack::largest_off_diagonal(&task.matrix(Operand::A)).iter().any(differ)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::check::noise;
    use crate::op::{Origin, OwnedTask, Problem};
    use crate::routine::{Elem, LapackKind};

    const N: usize = 700;

    /// Of a problem whose A, and whose B if it has one, have these elements.
    fn judged(kind: LapackKind, a: impl Fn(usize, usize) -> f64, b: impl Fn(usize, usize) -> f64) -> Grading {
        let owned = OwnedTask::new(&Problem::shaped(Elem::D, kind, [N, N, 1])).unwrap();
        for (row, col) in (0..N * N).map(|at| (at % N, at / N)) {
            // The other triangle is left as NaN.
            if row >= col || [LapackKind::Gesdd, LapackKind::Geev].contains(&kind) {
                owned.set(Origin { operand: Operand::A, row, col }, a(row, col).into());
            }
            if kind == LapackKind::Sygvd {
                owned.set(Origin { operand: Operand::B, row, col }, b(row, col).into());
            }
        }
        grading(&owned.task())
    }

    fn hermitian(a: impl Fn(usize, usize) -> f64) -> Grading {
        judged(LapackKind::Syev, a, |_, _| 0.0)
    }

    fn correlation(row: usize, col: usize) -> f64 {
        0.5_f64.powi(row.abs_diff(col) as i32)
    }

    fn scaled(scale: impl Fn(usize) -> f64) -> impl Fn(usize, usize) -> f64 {
        move |row, col| scale(row) * correlation(row, col) * scale(col)
    }

    fn falling(decades: f64) -> impl Fn(usize) -> f64 + Copy {
        move |index| 10_f64.powf(-decades * index as f64 / N as f64)
    }

    #[test]
    fn ordinary_covariances_kernels_and_hamiltonians_go() {
        let on_a_chain =
            |site: fn(usize) -> f64| move |row, col| if row == col { site(row) } else { -f64::from(row == col + 1) };
        let gradings = [
            hermitian(scaled(|index| 100_f64.powf(noise(index as u64)))),
            hermitian(scaled(falling(2.0))),
            hermitian(scaled(|index| f64::from(index % 5 != 0 && index > 100))),
            hermitian(|row, col| (-(row.abs_diff(col) as f64 / 70.0).powi(2)).exp()),
            hermitian(on_a_chain(|_| 0.0)),
            hermitian(on_a_chain(|site| (site as f64 * std::f64::consts::FRAC_PI_2).cos())),
            hermitian(on_a_chain(|level| (level * level) as f64)),
            hermitian(|row, col| 1e-19 * correlation(row, col)),
            judged(LapackKind::Sygvd, scaled(falling(9.0)), scaled(falling(9.0))),
        ];
        assert_eq!(gradings, [Grading::Harmless; 9]);
    }

    #[test]
    fn grading_either_way_and_a_lone_row_stay() {
        let gradings = [
            hermitian(scaled(falling(3.0))),
            hermitian(scaled(falling(-3.0))),
            hermitian(scaled(|index| if index == 333 { 1e-7 } else { 1.0 })),
            judged(LapackKind::Sygvd, correlation, scaled(falling(3.0))),
        ];
        assert_eq!(gradings, [Grading::NotForTheDevice; 4]);
    }

    #[test]
    fn a_general_matrix_is_judged_by_its_rows_and_its_columns() {
        let random = |row: usize, col: usize| noise((row * N + col) as u64);
        let of = |kind, scale: &dyn Fn(usize, usize) -> f64| {
            judged(kind, |row, col| scale(row, col) * random(row, col), |_, _| 0.0)
        };
        let scales: [&dyn Fn(usize, usize) -> f64; 4] =
            [&|_, _| 1.0, &|row, _| falling(4.0)(row), &|_, col| falling(-4.0)(col), &|row, col| {
                if row == 333 {
                    20.0
                } else if col == 333 {
                    0.05
                } else {
                    1.0
                }
            }];
        use Grading::*;
        assert_eq!(scales.map(|scale| of(LapackKind::Gesdd, scale)), [Harmless, NotForPolar, NotForPolar, Harmless]);
        assert_eq!(
            scales.map(|scale| of(LapackKind::Geev, scale)),
            [Harmless, NotForTheDevice, NotForTheDevice, NotForTheDevice]
        );
    }
}
