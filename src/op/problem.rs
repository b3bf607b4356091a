//! A LAPACK call, and the stages that compute it.

use super::call::Call;
use super::layout::Layout;
use crate::routine::{Diag, Driver, Elem, Kind, Routine, Trans, Uplo};

/// A validated LAPACK call, without its arrays. Fields that the driver lacks are ignored.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "LAPACK defines them")]
pub struct Problem {
    pub driver: Driver,
    pub elem: Elem,
    pub trans: Trans,
    pub uplo: Uplo,
    pub m: usize,
    pub n: usize,
    pub nrhs: usize,
}

/// A way to factor A in place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Factoring {
    /// With partial pivoting.
    Lu,
    /// Of the triangle that `uplo` names.
    Cholesky,
}

impl Factoring {
    /// The routine that does only this.
    pub const fn driver(self) -> Driver {
        match self {
            Self::Lu => Driver::Getrf,
            Self::Cholesky => Driver::Potrf,
        }
    }
}

/// Which way the pivots' row swaps are made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names are the documentation")]
pub enum Swaps {
    Apply,
    Undo,
}

/// One step of a driver. A factoring that fails ends it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// Factor A.
    Factor(Factoring),
    /// Swap the rows of B.
    SwapRows(Swaps),
    /// Overwrite B with the solution for one triangle of A.
    Solve(Uplo, Trans, Diag),
}

impl Problem {
    /// What computes it. Its flops, its price and its run all follow from this.
    pub fn stages(&self) -> Vec<Stage> {
        let factor = |factoring| vec![Stage::Factor(factoring)];
        match self.driver {
            Driver::Getrf => factor(Factoring::Lu),
            Driver::Getrs => self.lu_solve(),
            Driver::Gesv => [factor(Factoring::Lu), self.lu_solve()].concat(),
            Driver::Potrf => factor(Factoring::Cholesky),
            Driver::Potrs => self.cholesky_solve(),
            Driver::Posv => [factor(Factoring::Cholesky), self.cholesky_solve()].concat(),
        }
    }

    fn lu_solve(&self) -> Vec<Stage> {
        let lower = Stage::Solve(Uplo::Lower, self.trans, Diag::Unit);
        let upper = Stage::Solve(Uplo::Upper, self.trans, Diag::NonUnit);
        match self.trans {
            Trans::N => vec![Stage::SwapRows(Swaps::Apply), lower, upper],
            Trans::T | Trans::C => vec![upper, lower, Stage::SwapRows(Swaps::Undo)],
        }
    }

    fn cholesky_solve(&self) -> Vec<Stage> {
        let [plain, adjoint] = [Trans::N, self.adjoint()].map(|trans| Stage::Solve(self.uplo, trans, Diag::NonUnit));
        match self.uplo {
            Uplo::Lower => vec![plain, adjoint],
            Uplo::Upper => vec![adjoint, plain],
        }
    }

    /// A problem of these sizes with plain flags. Sizes that the driver lacks are implied.
    pub fn shaped(elem: Elem, driver: Driver, sizes: [usize; 3]) -> Self {
        Self::laid_out(elem, driver, &Layout::plain(sizes))
    }

    /// The problem that has these flags and sizes.
    pub fn laid_out(elem: Elem, driver: Driver, layout: &Layout) -> Self {
        let Layout { transa: trans, uplo, m, n, k: nrhs, .. } = layout.with_implied_sizes(driver.row());
        Self { driver, elem, trans, uplo, m, n, nrhs }
    }

    /// The transposition that conjugates too, in its type.
    pub fn adjoint(&self) -> Trans {
        if self.elem.is_complex() { Trans::C } else { Trans::T }
    }

    /// How it factors A, if it does.
    pub fn factoring(&self) -> Option<Factoring> {
        self.stages().into_iter().find_map(|stage| match stage {
            Stage::Factor(factoring) => Some(factoring),
            Stage::SwapRows(_) | Stage::Solve(..) => None,
        })
    }

    fn solves(&self) -> usize {
        self.stages().iter().filter(|stage| matches!(stage, Stage::Solve(..))).count()
    }

    /// Whether there is nothing to compute.
    pub fn is_empty(&self) -> bool {
        self.m == 0 || self.n == 0 || self.nrhs == 0 && self.solves() > 0
    }

    /// Real floating-point operations, to leading order.
    pub fn flops(&self) -> f64 {
        let (long, short) = (self.m.max(self.n) as f64, self.m.min(self.n) as f64);
        let of = |stage| match stage {
            Stage::Factor(Factoring::Lu) => short * short * (long - short / 3.0),
            Stage::Factor(Factoring::Cholesky) => short * short * short / 3.0,
            Stage::SwapRows(_) => 0.0,
            Stage::Solve(..) => short * short * self.nrhs as f64,
        };
        self.stages().into_iter().map(of).sum::<f64>() * self.elem.flops_per_real_flop()
    }

    /// The two factorisations that this one's is cut into. The second begins on the diagonal where the first ends.
    pub fn halves(&self, factoring: Factoring) -> [Self; 2] {
        let half = self.m.min(self.n) / 2;
        let first_rows = match factoring {
            Factoring::Lu => self.m,
            Factoring::Cholesky => half,
        };
        let part = |m, n| Self { driver: factoring.driver(), m, n, nrhs: 0, ..*self };
        [part(first_rows, half), part(self.m - half, self.n - half)]
    }

    /// The sizes of the solve and the product that come between those two.
    fn between_halves(&self, factoring: Factoring) -> [Call<()>; 2] {
        let shaped = |kind, m, n, k| Call::shaped(Routine::new(self.elem, kind), m, n, k);
        let [Self { n: half, .. }, Self { m: rows, n: cols, .. }] = self.halves(factoring);
        let update = match factoring {
            Factoring::Lu => shaped(Kind::Gemm, rows, cols, half),
            Factoring::Cholesky => shaped(self.rank_k(), cols, cols, half),
        };
        [shaped(Kind::Trsm, half, cols, half), Call { beta: 1.0.into(), ..update }]
    }

    /// The update that keeps a matrix of its type Hermitian.
    pub fn rank_k(&self) -> Kind {
        if self.elem.is_complex() { Kind::Herk } else { Kind::Syrk }
    }

    /// The sizes of a triangular solve with the right-hand sides.
    fn substitution(&self) -> Call<()> {
        Call::shaped(Routine::new(self.elem, Kind::Trsm), self.n, self.nrhs, self.n)
    }

    /// The largest level-3 call that the recursion would make.
    pub fn largest_update(&self) -> Call<()> {
        let (solve, update) =
            (self.substitution(), self.factoring().map(|factoring| self.between_halves(factoring)[1]));
        update.filter(|update| update.flops() >= solve.flops()).unwrap_or(solve)
    }

    /// The sizes of every level-3 call that the recursion makes on its way down to panels of this width.
    pub fn updates(&self, panel: usize) -> Vec<Call<()>> {
        let mut updates = vec![self.substitution(); if self.nrhs > 0 { self.solves() } else { 0 }];
        let Some(factoring) = self.factoring() else { return updates };
        let mut pending = vec![*self];
        while let Some(part) = pending.pop() {
            if part.m.min(part.n) > panel.max(1) {
                pending.extend(part.halves(factoring));
                updates.extend(part.between_halves(factoring));
            }
        }
        updates
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_updates_are_nearly_all_of_a_large_problems_flops() {
        for (&driver, elem) in Driver::ALL.iter().flat_map(|driver| [(driver, Elem::S), (driver, Elem::Z)]) {
            let problem = Problem::shaped(elem, driver, [3000, 3000, 700]);
            let share = problem.updates(1).iter().map(Call::flops).sum::<f64>() / problem.flops();
            assert!((0.999..1.001).contains(&share), "{driver:?}: {share}");
        }
    }

    #[test]
    fn sizes_that_a_driver_lacks_are_implied() {
        let sizes = |driver| {
            let Problem { m, n, nrhs, .. } = Problem::shaped(Elem::D, driver, [1, 2, 3]);
            [m, n, nrhs]
        };
        assert_eq!([Driver::Getrf, Driver::Potrf, Driver::Gesv].map(sizes), [[1, 2, 0], [2, 2, 0], [2, 2, 3]]);
    }
}
