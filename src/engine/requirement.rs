//! Whether the values that a plan depends on are as it requires.

use super::download::Downloads;
use super::linpack;
use super::schur::Schur;
use crate::op::{DiagonalBlock, Factoring, Layout, Problem, ValidBlock, diagonal_blocks};
use crate::plan::{self, Requirement};
use crate::routine::{Role, Scalar, Uplo};

/// The least singular value that the polar method is trusted with, as a part of the largest: it then has
/// eight digits in double precision. In any type it must be this many roundings.
const LEAST_POLAR_RATIO: f64 = 1e-8;
const LEAST_POLAR_ROUNDINGS: f64 = 64.0;

/// The diagonal of one of the problem's matrices.
pub fn diagonal(matrix: ValidBlock, problem: &Problem) -> Vec<Scalar> {
    (0..problem.shorter()).map(|row| matrix.get(row, row)).collect()
}

/// Judges a requirement about a download that has arrived.
pub fn holds(requirement: Requirement, downloads: &Downloads, problem: &Problem) -> bool {
    match requirement {
        Requirement::Finite(id) => downloads.list(id, Role::Values).to_vec().iter().all(|value| value.is_finite()),
        Requirement::PivotsInRange(id) => {
            let pivots = downloads.list(id, Role::Pivots);
            (0..problem.shorter()).all(|step| pivots.row(step) < problem.layout.m)
        }
        Requirement::Factored(id, factoring) => diagonal(downloads.matrix(id), problem).iter().all(|pivot| {
            pivot.is_finite()
                && match factoring {
                    Factoring::Lu => *pivot != Scalar::ZERO,
                    Factoring::Cholesky => pivot.re > 0.0,
                }
        }),
        Requirement::NonsingularR(id) => {
            let sizes: Vec<_> = diagonal(downloads.matrix(id), problem).iter().map(Scalar::l1_norm).collect();
            let rounding = problem.elem.epsilon() * sizes.iter().copied().fold(0.0, f64::max);
            sizes.iter().all(|&size| size > rounding)
        }
        Requirement::WellConditioned(id) => {
            let values = downloads.values(id);
            let least = LEAST_POLAR_RATIO.max(LEAST_POLAR_ROUNDINGS * problem.elem.epsilon()) * values[0];
            values.iter().all(|&value| value > least)
        }
        Requirement::FullRank(id) => {
            plan::rank(&downloads.values(id), &problem.layout.jobs, problem.elem) == problem.shorter()
        }
        Requirement::NonsingularD { factors, pivots } => {
            let Layout { n, uplo, .. } = problem.layout;
            let factors = downloads.matrix(factors);
            // A block of two is chosen only where the element beside its diagonal outweighs that.
            let is_nonsingular = |DiagonalBlock { rows, .. }: &DiagonalBlock| match uplo {
                Uplo::Lower => factors.get(rows.end - 1, rows.start) != Scalar::ZERO,
                Uplo::Upper => factors.get(rows.start, rows.end - 1) != Scalar::ZERO,
            };
            diagonal_blocks(&downloads.list(pivots, Role::Pivots), n, uplo)
                .is_some_and(|all| all.iter().all(is_nonsingular))
        }
        Requirement::IndependentColumns { panel, first_col } => {
            linpack::are_independent(downloads.matrix(panel), first_col, problem)
        }
        Requirement::ClearSigns(tau) => linpack::have_clear_signs(&downloads.values(tau)),
        Requirement::Triangular(form) => Schur::of(form, downloads, problem).is_triangular(),
        Requirement::Uploaded
        | Requirement::CopiesCurrent
        | Requirement::NoUnderflow
        | Requirement::NonsingularInput => {
            unreachable!("{requirement:?} is about no download")
        }
    }
}
