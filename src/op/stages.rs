//! The stages of the tiled recursion, which computes LU, Cholesky and their solves where no solver does.

use super::call::Call;
use super::layout::Layout;
use super::problem::{Factoring, Goal, Problem};
use crate::routine::{Diag, Kind, Routine, Trans, Uplo};

/// Which way the pivots' row swaps are made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names are the documentation")]
pub enum Swaps {
    Apply,
    Undo,
}

/// One step of a routine. A factoring that fails ends it.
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
    /// What computes it by the recursion. Other routines have no stages.
    pub fn stages(&self) -> Vec<Stage> {
        let substitution = |factoring| match factoring {
            Factoring::Lu => self.lu_solve(),
            Factoring::Cholesky => self.cholesky_solve(),
        };
        match self.goal() {
            Goal::Factor(factoring) => vec![Stage::Factor(factoring)],
            Goal::Substitute(factoring) => substitution(factoring),
            Goal::Solve(factoring) => [vec![Stage::Factor(factoring)], substitution(factoring)].concat(),
            _ => Vec::new(),
        }
    }

    /// Whether the recursion can compute it.
    pub fn can_recurse(&self) -> bool {
        !self.stages().is_empty()
    }

    fn lu_solve(&self) -> Vec<Stage> {
        let lower = Stage::Solve(Uplo::Lower, self.layout.transa, Diag::Unit);
        let upper = Stage::Solve(Uplo::Upper, self.layout.transa, Diag::NonUnit);
        match self.layout.transa {
            Trans::N => vec![Stage::SwapRows(Swaps::Apply), lower, upper],
            Trans::T | Trans::C => vec![upper, lower, Stage::SwapRows(Swaps::Undo)],
        }
    }

    /// The two triangular solves with a Cholesky factor.
    pub fn cholesky_solve(&self) -> Vec<Stage> {
        let [plain, adjoint] =
            [Trans::N, self.adjoint()].map(|trans| Stage::Solve(self.layout.uplo, trans, Diag::NonUnit));
        match self.layout.uplo {
            Uplo::Lower => vec![plain, adjoint],
            Uplo::Upper => vec![adjoint, plain],
        }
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

    /// The two factorisations that this one's is cut into. The second begins on the diagonal where the first ends.
    pub fn halves(&self, factoring: Factoring) -> [Self; 2] {
        let half = self.shorter() / 2;
        let first_rows = match factoring {
            Factoring::Lu => self.layout.m,
            Factoring::Cholesky => half,
        };
        let part = |m, n| Self { kind: factoring.kind(), layout: Layout { m, n, k: 0, ..self.layout }, ..*self };
        [part(first_rows, half), part(self.layout.m - half, self.layout.n - half)]
    }

    /// The sizes of the solve and the product that come between those two.
    fn between_halves(&self, factoring: Factoring) -> [Call<()>; 2] {
        let shaped = |kind, m, n, k| Call::shaped(Routine::new(self.elem, kind), m, n, k);
        let [Layout { n: half, .. }, Layout { m: rows, n: cols, .. }] = self.halves(factoring).map(|half| half.layout);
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
        Call::shaped(Routine::new(self.elem, Kind::Trsm), self.layout.n, self.layout.k, self.layout.n)
    }

    /// The largest level-3 call that the recursion would make. For another routine, a product of its size.
    pub fn largest_update(&self) -> Call<()> {
        if !self.can_recurse() {
            return Call::shaped(Routine::new(self.elem, Kind::Gemm), self.layout.m, self.layout.n, self.shorter());
        }
        let (solve, update) =
            (self.substitution(), self.factoring().map(|factoring| self.between_halves(factoring)[1]));
        update.filter(|update| update.flops() >= solve.flops()).unwrap_or(solve)
    }

    /// The sizes of every level-3 call that the recursion makes on its way down to panels of this width.
    pub fn updates(&self, panel: usize) -> Vec<Call<()>> {
        let mut updates = vec![self.substitution(); if self.layout.k > 0 { self.solves() } else { 0 }];
        let Some(factoring) = self.factoring() else { return updates };
        let mut pending = vec![*self];
        while let Some(part) = pending.pop() {
            if part.shorter() > panel.max(1) {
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
    use crate::routine::{Elem, LapackKind};

    #[test]
    fn the_updates_are_nearly_all_of_a_large_problems_flops() {
        let problems = LapackKind::ALL
            .iter()
            .flat_map(|&kind| [Elem::S, Elem::Z].map(|elem| Problem::shaped(elem, kind, [3000, 3000, 700])));
        for problem in problems.filter(Problem::can_recurse) {
            let share = problem.updates(1).iter().map(Call::flops).sum::<f64>() / problem.flops();
            assert!((0.999..1.001).contains(&share), "{problem}: {share}");
        }
    }
}
