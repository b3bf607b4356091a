//! A LAPACK call, without its arrays.

use super::block::Block;
use super::jobs::{Conditions, Job, Jobs, Subset};
use super::layout::Layout;
use crate::routine::{Arg, Elem, Entry, LapackKind, Operand, Role, Trans};

/// A validated LAPACK call. Its layout's `k` counts the right-hand sides or the reflectors.
#[derive(Clone, Copy, Debug, PartialEq)]
#[expect(missing_docs, reason = "the names are the documentation")]
pub struct Problem {
    pub kind: LapackKind,
    pub elem: Elem,
    pub layout: Layout,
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
    pub const fn kind(self) -> LapackKind {
        match self {
            Self::Lu => LapackKind::Getrf,
            Self::Cholesky => LapackKind::Potrf,
        }
    }
}

/// What a routine computes, whatever its method is on the CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Goal {
    /// getrf and potrf.
    Factor(Factoring),
    /// getrs and potrs.
    Substitute(Factoring),
    /// gesv and posv.
    Solve(Factoring),
    /// getri and potri.
    Invert(Factoring),
    /// sytrf and sysv. No solver but cuSOLVER has sytrs, so the caller's LAPACK does the second half of sysv.
    FactorIndefinite,
    /// trtrs.
    TriangularSolve,
    /// trtri.
    TriangularInvert,
    /// geqrf.
    Qr,
    /// R's dqrdc2.
    LinpackQr,
    /// orgqr.
    FormQ,
    /// ormqr.
    ApplyQ,
    /// gels.
    LeastSquares,
    /// gelsd.
    LeastSquaresOfAnyRank,
    /// syev, syevd, syevr and syevx.
    Eigen,
    /// sygv, sygvd and sygvx.
    GeneralizedEigen,
    /// gesvd and gesdd.
    Svd,
    /// geev, and geevx once the caller's LAPACK has balanced its matrix.
    GeneralEigen,
}

/// What a routine finds the spectrum of. Scaling, signs and vectors matter only to these.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decomposition {
    /// Eigenvalues of a Hermitian matrix or pencil.
    Hermitian,
    /// Eigenvalues of any square matrix.
    General,
    /// Singular values.
    Singular,
}

impl Goal {
    /// The one that it needs, if any.
    pub const fn decomposition(self) -> Option<Decomposition> {
        match self {
            Self::Eigen | Self::GeneralizedEigen => Some(Decomposition::Hermitian),
            Self::GeneralEigen => Some(Decomposition::General),
            Self::Svd | Self::LeastSquaresOfAnyRank => Some(Decomposition::Singular),
            Self::Factor(_)
            | Self::Substitute(_)
            | Self::Solve(_)
            | Self::Invert(_)
            | Self::FactorIndefinite
            | Self::TriangularSolve
            | Self::TriangularInvert
            | Self::Qr
            | Self::LinpackQr
            | Self::FormQ
            | Self::ApplyQ
            | Self::LeastSquares => None,
        }
    }
}

/// In a report, the job of a routine that could have computed vectors, and did not.
const VALUES_ONLY: &str = "values";

impl Problem {
    /// What it computes. Its plan, its price and its check follow from this.
    pub const fn goal(&self) -> Goal {
        use LapackKind::*;
        match self.kind {
            Getrf => Goal::Factor(Factoring::Lu),
            Getrs => Goal::Substitute(Factoring::Lu),
            Gesv => Goal::Solve(Factoring::Lu),
            Getri => Goal::Invert(Factoring::Lu),
            Potrf => Goal::Factor(Factoring::Cholesky),
            Potrs => Goal::Substitute(Factoring::Cholesky),
            Posv => Goal::Solve(Factoring::Cholesky),
            Potri => Goal::Invert(Factoring::Cholesky),
            Sytrf | Hetrf | Sysv | Hesv => Goal::FactorIndefinite,
            Trtrs => Goal::TriangularSolve,
            Trtri => Goal::TriangularInvert,
            Geqrf => Goal::Qr,
            Qrdc2 | Qrls => Goal::LinpackQr,
            Orgqr | Ungqr => Goal::FormQ,
            Ormqr | Unmqr => Goal::ApplyQ,
            Gels => Goal::LeastSquares,
            Gelsd => Goal::LeastSquaresOfAnyRank,
            Syev | Heev | Syevd | Heevd | Syevr | Heevr | Syevx | Heevx => Goal::Eigen,
            Sygv | Hegv | Sygvd | Hegvd | Sygvx | Hegvx => Goal::GeneralizedEigen,
            Gesvd | Gesdd => Goal::Svd,
            Geev | Geevx => Goal::GeneralEigen,
        }
    }

    /// A problem of these sizes, with plain flags and the vectors that NumPy asks for. Sizes that the
    /// routine lacks are implied, and there are no more reflectors than fit; 0 stands for that many.
    pub fn shaped(elem: Elem, kind: LapackKind, sizes: [usize; 3]) -> Self {
        let mut problem = Self::laid_out(elem, kind, &Layout::plain(sizes));
        let (goal, layout) = (problem.goal(), &mut problem.layout);
        let wanting = |left, right| Jobs { left, right, ..Jobs::NONE };
        let reflectors = |given: usize, most| if given == 0 { most } else { given.min(most) };
        layout.jobs = match goal.decomposition() {
            Some(Decomposition::Hermitian) => wanting(Job::All, Job::Skip),
            Some(Decomposition::General) => wanting(Job::Skip, Job::All),
            Some(Decomposition::Singular) if goal == Goal::Svd => wanting(Job::Thin, Job::Thin),
            Some(Decomposition::Singular) | None => Jobs::NONE,
        };
        if goal == Goal::FormQ {
            layout.n = layout.n.min(layout.m);
            layout.k = reflectors(layout.k, layout.n);
        } else if goal == Goal::ApplyQ {
            layout.k = reflectors(layout.k, layout.m);
        }
        problem
    }

    /// The problem that has these flags and sizes.
    pub fn laid_out(elem: Elem, kind: LapackKind, layout: &Layout) -> Self {
        Self { kind, elem, layout: layout.with_implied_sizes(kind.row()) }
    }

    /// Its routine.
    pub const fn entry(&self) -> Entry {
        Entry::Lapack(self.elem, self.kind)
    }

    /// For a report: a word for the flags that bear on its cost, or nothing if they are those of
    /// [`shaped`](Self::shaped).
    pub fn job(&self) -> String {
        let could_have_vectors = Self::shaped(self.elem, self.kind, [0; 3]).has_vectors();
        if could_have_vectors && !self.has_vectors() { VALUES_ONLY.into() } else { String::new() }
    }

    /// The same problem, with the flags that such a word stands for.
    pub fn with_job(self, job: &str) -> Self {
        if job == VALUES_ONLY { self.with_jobs(Jobs::NONE) } else { self }
    }

    /// The same problem with other jobs.
    pub fn with_jobs(self, jobs: Jobs) -> Self {
        Self { layout: Layout { jobs, ..self.layout }, ..self }
    }

    /// Whether it gives eigenvectors or singular vectors, whose signs differ from one library to the next.
    pub fn has_vectors(&self) -> bool {
        self.layout.jobs.left != Job::Skip || self.layout.jobs.right != Job::Skip
    }

    /// Where its eigenvectors go: to Z if it has that, and else to A.
    pub fn eigenvectors(&self) -> Operand {
        if self.kind.row().array(Operand::C).is_some() { Operand::C } else { Operand::A }
    }

    /// Whether two right answers to it may differ by more than rounding: in the signs of vectors, the basis of a
    /// subspace, or the order of eigenvalues.
    pub fn is_ambiguous(&self) -> bool {
        self.has_vectors() || matches!(self.goal(), Goal::GeneralEigen | Goal::Qr)
    }

    /// Whether it leaves the Schur form in A.
    pub fn has_schur_form(&self) -> bool {
        self.kind == LapackKind::Geevx && self.has_vectors()
    }

    /// Whether it is no larger than a panel of this width, which the CPU does well. R's QR works one column at a time
    /// however narrow the matrix, so there only the number of elements counts.
    pub fn is_within_panel(&self, width: usize) -> bool {
        if self.goal() == Goal::LinpackQr {
            return self.layout.m.saturating_mul(self.layout.n) <= width.saturating_mul(width);
        }
        self.shorter() <= width
    }

    /// Whether only some eigenvalues are wanted.
    pub fn is_partial(&self) -> bool {
        self.layout.jobs.subset != Subset::All
    }

    /// The smaller of m and n.
    pub fn shorter(&self) -> usize {
        self.layout.m.min(self.layout.n)
    }

    /// The larger.
    pub fn longer(&self) -> usize {
        self.layout.m.max(self.layout.n)
    }

    /// The transposition that conjugates too, in its type.
    pub fn adjoint(&self) -> Trans {
        if self.elem.is_complex() { Trans::C } else { Trans::T }
    }

    /// Whether there is nothing to compute.
    pub fn is_empty(&self) -> bool {
        self.shorter() == 0 || self.layout.k == 0 && self.kind.row().has(Arg::K)
    }

    /// One of its matrices as it is stored, if it has that.
    pub fn block(&self, operand: Operand) -> Option<Block<()>> {
        Some(self.layout.block(&self.kind.row().array(operand)?.extent, self.elem.output(), ()))
    }

    /// The most entries of a list that it reads or writes.
    pub fn list_len(&self, role: Role) -> usize {
        let candidates = self.layout.jobs.subset.candidates(self.shorter()).len();
        let vectors = if self.has_vectors() { candidates } else { 0 };
        let conditions =
            |of| if [of, Conditions::Both].contains(&self.layout.jobs.conditions) { candidates } else { 0 };
        match role {
            Role::Tau if matches!(self.goal(), Goal::FormQ | Goal::ApplyQ) => self.layout.k,
            Role::Tau if self.goal() == Goal::LinpackQr => self.layout.n,
            Role::Pivots | Role::Tau | Role::Values | Role::Roots | Role::ImaginaryParts => candidates,
            // LAPACK writes it only where RANGE asks for all the vectors. An interval does not, whatever it holds.
            Role::Support => match self.layout.jobs.subset {
                Subset::All | Subset::Numbered { .. } if vectors == self.layout.n => 2 * vectors,
                Subset::All | Subset::Numbered { .. } | Subset::Between { .. } => 0,
            },
            Role::Failures => vectors,
            Role::Scales => self.layout.n,
            Role::ValueConditions => conditions(Conditions::OfValues),
            Role::VectorConditions => conditions(Conditions::OfVectors),
            Role::Low | Role::High | Role::Norm | Role::Count => 1,
        }
    }
}

impl std::fmt::Display for Problem {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}x{}", self.entry(), self.layout.m, self.layout.n)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_that_a_routine_lacks_are_implied() {
        let sizes = |kind| {
            let Layout { m, n, k, .. } = Problem::shaped(Elem::D, kind, [1, 2, 3]).layout;
            [m, n, k]
        };
        assert_eq!(
            [LapackKind::Getrf, LapackKind::Potrf, LapackKind::Gesv].map(sizes),
            [[1, 2, 0], [2, 2, 0], [2, 2, 3]]
        );
    }

    #[test]
    fn a_reports_job_gives_the_problem_back() {
        for &kind in LapackKind::ALL {
            let plain = Problem::shaped(Elem::Z, kind, [9, 7, 2]);
            for problem in [plain, plain.with_jobs(Jobs::NONE)] {
                assert_eq!(plain.with_job(&problem.job()), problem);
            }
        }
    }
}
