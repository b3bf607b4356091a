//! Which program computes which problem.

use super::builder::Builder;
use super::program::{Method, Program};
use crate::op::{Goal, Job, Problem};

impl Method {
    /// Those to try for a problem, in order. With none, no solver can compute it.
    pub fn all_for(problem: &Problem) -> &'static [Self] {
        match problem.goal() {
            Goal::Svd => &[Self::Polar, Self::Plain],
            Goal::LeastSquaresOfAnyRank => &[Self::Polar, Self::Plain, Self::Truncated],
            Goal::GeneralEigen if problem.layout.jobs.left != Job::Skip => &[],
            Goal::GeneralEigen
            | Goal::Factor(_)
            | Goal::Substitute(_)
            | Goal::Solve(_)
            | Goal::Invert(_)
            | Goal::TriangularSolve
            | Goal::TriangularInvert
            | Goal::Qr
            | Goal::FormQ
            | Goal::ApplyQ
            | Goal::LeastSquares
            | Goal::Eigen
            | Goal::GeneralizedEigen => &[Self::Plain],
        }
    }
}

impl Program {
    /// The program of a problem that is not empty, by one of its methods.
    pub fn new(problem: &Problem, method: Method) -> Self {
        let mut builder = Builder { problem: *problem, program: Self::default() };
        match problem.goal() {
            Goal::Factor(factoring) => _ = builder.factor(factoring),
            Goal::Substitute(factoring) => {
                let factors = builder.upload_factors(factoring);
                builder.substitute(factors);
            }
            Goal::Solve(factoring) => {
                let factors = builder.factor(factoring);
                builder.substitute(factors);
            }
            Goal::Invert(factoring) => builder.invert(factoring),
            Goal::TriangularSolve => builder.triangular_solve(),
            Goal::TriangularInvert => builder.triangular_invert(),
            Goal::Qr => builder.qr(),
            Goal::FormQ => builder.form_q(),
            Goal::ApplyQ => builder.apply_q(),
            Goal::LeastSquares => builder.least_squares(),
            Goal::LeastSquaresOfAnyRank => builder.least_squares_of_any_rank(method),
            Goal::Eigen => builder.eigen(),
            Goal::GeneralizedEigen => builder.generalized_eigen(),
            Goal::Svd => builder.svd(method),
            Goal::GeneralEigen => builder.general_eigen(),
        }
        builder.program
    }
}
