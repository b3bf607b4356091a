//! The steps of a LAPACK call: it uploads the inputs once, runs a few of the solver's routines and BLAS kernels, and
//! downloads the results. They are one unit, so whatever goes wrong, the CPU can be given the call as it came.

mod array;
mod builder;
mod decompose;
mod linear;
mod orthogonal;
#[cfg(test)]
mod tests;
mod values;

pub use values::{normalizer, rank};

use super::limits::Limits;
use super::variant::Method;
use super::whole::Plan;
use crate::op::{Conditions, Goal, Job, Problem};
use builder::Builder;

impl Method {
    /// Those to try for a problem, in order. With none, no solver can compute it.
    pub fn all_for(problem: &Problem) -> &'static [Self] {
        let jobs = problem.layout.jobs;
        match problem.goal() {
            Goal::Svd => &[Self::Polar, Self::Plain],
            Goal::LeastSquaresOfAnyRank => &[Self::Polar, Self::Plain, Self::Truncated],
            Goal::GeneralEigen if jobs.left != Job::Skip || jobs.conditions != Conditions::None => &[],
            _ => &[Self::Plain],
        }
    }
}

/// Writes the plan of a problem that is not empty, unless it does not fit.
pub fn write(plan: &mut Plan, problem: &Problem, limits: &Limits) -> Option<()> {
    let method = plan.variant.method;
    let mut builder = Builder::new(plan, problem, limits);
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
        Goal::FactorIndefinite => builder.factor_indefinite(),
        Goal::TriangularSolve => builder.triangular_solve(),
        Goal::TriangularInvert => builder.triangular_invert(),
        Goal::Qr => builder.qr()?,
        Goal::LinpackQr => builder.linpack_qr()?,
        Goal::FormQ => builder.form_q(),
        Goal::ApplyQ => builder.apply_q(),
        Goal::LeastSquares => builder.least_squares(),
        Goal::LeastSquaresOfAnyRank => builder.least_squares_of_any_rank(method),
        Goal::Eigen => builder.eigen(),
        Goal::GeneralizedEigen => builder.generalized_eigen(),
        Goal::Svd => builder.svd(method),
        Goal::GeneralEigen => builder.general_eigen(),
    }
    builder.finish()?;
    plan.fits(limits).then_some(())
}
