//! What a routine has to compute, by the kinds of work that machines do at different rates.
//!
//! The counts are to leading order, by the methods of the reference LAPACK. The serial times are fitted
//! to NumPy's and SciPy's calls on 16 Xeon cores, at orders from 512 to 8192.

use super::jobs::Job;
use super::problem::{Factoring, Goal, Problem};
use super::solver_call::{Primitive, SolverCall, Vectors};
use crate::routine::{Elem, LapackKind};
use std::ops::Add;

/// Serial seconds for each element of a square matrix, in each part of a method.
const FACTORING: f64 = 0.4e-8;
const REFLECTING: f64 = 4e-8;
const TRIDIAGONAL_VALUES: f64 = 4.5e-8;
const TRIDIAGONAL_VECTORS: f64 = 3e-8;
/// syevr's method, and inverse iteration, for each vector in place of divide and conquer.
const VECTORS_ONE_BY_ONE: f64 = 20e-8;
const BIDIAGONAL_VALUES: f64 = 16e-8;
const BIDIAGONAL_VECTORS: f64 = 15e-8;
const HESSENBERG_QR: f64 = 60e-8;
const SCHUR_VECTORS: f64 = 30e-8;

/// Real flops of four kinds, and the time that no machine shortens.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Arithmetic {
    /// In large products.
    pub wide: f64,
    /// In updates by a block of reflectors, whose inner dimension is a few dozen.
    pub narrow: f64,
    /// In products with one vector, which read the whole matrix each time.
    pub streamed: f64,
    /// In plane rotations or in level 1, one vector after another.
    pub unblocked: f64,
    /// Panels and small iterations, on a CPU.
    pub serial_seconds: f64,
}

impl Add for Arithmetic {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            wide: self.wide + other.wide,
            narrow: self.narrow + other.narrow,
            streamed: self.streamed + other.streamed,
            unblocked: self.unblocked + other.unblocked,
            serial_seconds: self.serial_seconds + other.serial_seconds,
        }
    }
}

impl Arithmetic {
    const NONE: Self = Self { wide: 0.0, narrow: 0.0, streamed: 0.0, unblocked: 0.0, serial_seconds: 0.0 };

    /// All of its flops.
    pub fn flops(&self) -> f64 {
        self.wide + self.narrow + self.streamed + self.unblocked
    }

    fn in_type(self, elem: Elem) -> Self {
        let [wide, narrow, streamed, unblocked] =
            [self.wide, self.narrow, self.streamed, self.unblocked].map(|flops| flops * elem.flops_per_real_flop());
        Self { wide, narrow, streamed, unblocked, ..self }
    }

    fn products(wide: f64) -> Self {
        Self { wide, ..Self::NONE }
    }

    fn factor(factoring: Factoring, long: f64, short: f64) -> Self {
        let wide = match factoring {
            Factoring::Lu => short * short * (long - short / 3.0),
            Factoring::Cholesky => short.powi(3) / 3.0,
        };
        Self { wide, serial_seconds: FACTORING * short * short, ..Self::NONE }
    }

    /// L D L^T, whose updates are no deeper than its panels.
    fn factor_indefinite(n: f64) -> Self {
        Self { narrow: n.powi(3) / 3.0, serial_seconds: FACTORING * n * n, ..Self::NONE }
    }

    /// Making the first `cols` columns of Q from `count` reflectors. Finding them costs the same.
    fn reflect(rows: f64, cols: f64, count: f64) -> Self {
        let narrow = 4.0 * rows * cols * count - 2.0 * (rows + cols) * count * count + 4.0 / 3.0 * count.powi(3);
        Self { narrow, serial_seconds: REFLECTING * count * count, ..Self::NONE }
    }

    /// Multiplying `cols` vectors by a Q of `count` reflectors.
    fn apply(order: f64, cols: f64, count: f64) -> Self {
        Self { narrow: 2.0 * cols * count * (2.0 * order - count), ..Self::NONE }
    }

    fn eigenvalues(n: f64) -> Self {
        let half = 2.0 / 3.0 * n.powi(3);
        Self { wide: half, streamed: half, serial_seconds: TRIDIAGONAL_VALUES * n * n, ..Self::NONE }
    }

    fn eigenvectors(n: f64) -> Self {
        let divide = Self { wide: 4.0 / 3.0 * n.powi(3), serial_seconds: TRIDIAGONAL_VECTORS * n * n, ..Self::NONE };
        divide + Self::apply(n, n, n)
    }

    /// A much taller matrix is first reduced to a square one by QR.
    fn singular_values(long: f64, short: f64) -> Self {
        let half = 4.0 / 3.0 * short.powi(3);
        let square =
            Self { wide: half, streamed: half, serial_seconds: BIDIAGONAL_VALUES * short * short, ..Self::NONE };
        square + Self { narrow: 2.0 * (long - short) * short * short, ..Self::NONE }
    }

    /// One kind of singular vectors, of which there are `count`, by rotations.
    fn rotated_vectors(rows: f64, count: f64, short: f64) -> Self {
        if count == 0.0 {
            return Self::NONE;
        }
        Self::reflect(rows, count, short) + Self { unblocked: 6.0 * short.powi(3), ..Self::NONE }
    }

    fn general_eigen(n: f64, has_vectors: bool) -> Self {
        let cube = n.powi(3);
        let values =
            Self { wide: 5.0 * cube, streamed: 2.0 / 3.0 * cube, serial_seconds: HESSENBERG_QR * n * n, ..Self::NONE };
        let vectors = Self { wide: 6.0 * cube, serial_seconds: SCHUR_VECTORS * n * n, ..Self::NONE };
        if has_vectors { values + vectors } else { values }
    }
}

impl Problem {
    /// Real floating-point operations, to leading order.
    pub fn flops(&self) -> f64 {
        self.arithmetic().flops()
    }

    /// What the caller's LAPACK would do for it.
    pub fn arithmetic(&self) -> Arithmetic {
        let [m, n, k] = [self.layout.m, self.layout.n, self.layout.k].map(|size| size as f64);
        let (long, short) = (m.max(n), m.min(n));
        let least_squares = || Arithmetic::apply(long, k, short) + Arithmetic::products(short * short * k);
        let real = match self.goal() {
            Goal::Factor(factoring) => Arithmetic::factor(factoring, long, short),
            Goal::Substitute(_) => Arithmetic::products(2.0 * n * n * k),
            Goal::Solve(factoring) => Arithmetic::factor(factoring, n, n) + Arithmetic::products(2.0 * n * n * k),
            Goal::Invert(factoring) => Arithmetic::factor(factoring, n, n) + Arithmetic::factor(factoring, n, n),
            Goal::FactorIndefinite => Arithmetic::factor_indefinite(n) + Arithmetic::products(2.0 * n * n * k),
            Goal::TriangularSolve => Arithmetic::products(n * n * k),
            Goal::TriangularInvert => Arithmetic::factor(Factoring::Cholesky, n, n),
            Goal::Qr => Arithmetic::reflect(long, short, short),
            Goal::LinpackQr => {
                Arithmetic { unblocked: Arithmetic::reflect(long, short, short).flops(), ..Arithmetic::NONE }
            }
            Goal::FormQ => Arithmetic::reflect(m, n, k),
            Goal::ApplyQ => {
                let order = self.layout.order_of_q() as f64;
                Arithmetic::apply(order, m + n - order, k)
            }
            Goal::LeastSquares => Arithmetic::reflect(long, short, short) + least_squares(),
            Goal::LeastSquaresOfAnyRank => Arithmetic::singular_values(long, short) + least_squares(),
            Goal::Eigen => self.hermitian_arithmetic(),
            Goal::GeneralizedEigen => {
                let reduction = Arithmetic::products(n.powi(3) * if self.has_vectors() { 2.0 } else { 1.0 });
                Arithmetic::factor(Factoring::Cholesky, n, n) + reduction + self.hermitian_arithmetic()
            }
            Goal::Svd => Arithmetic::singular_values(long, short) + self.singular_vectors_arithmetic(),
            Goal::GeneralEigen => Arithmetic::general_eigen(n, self.has_vectors()),
        };
        real.in_type(self.elem)
    }

    /// The part of that which the caller's LAPACK does on either route.
    pub fn arithmetic_on_either_route(&self) -> Arithmetic {
        let right_hand_sides = if self.goal() == Goal::FactorIndefinite { self.layout.k } else { 0 };
        Arithmetic::products(2.0 * (self.layout.n as f64).powi(2) * right_hand_sides as f64).in_type(self.elem)
    }

    fn hermitian_arithmetic(&self) -> Arithmetic {
        let n = self.layout.n as f64;
        let wanted = self.layout.jobs.subset.candidates(self.layout.n).len() as f64;
        let divides =
            matches!(self.kind, LapackKind::Syevd | LapackKind::Heevd | LapackKind::Sygvd | LapackKind::Hegvd);
        let is_one_by_one = self.is_partial() || matches!(self.kind, LapackKind::Syevr | LapackKind::Heevr);
        let vectors = if !self.has_vectors() {
            Arithmetic::NONE
        } else if divides {
            Arithmetic::eigenvectors(n)
        } else if is_one_by_one {
            Arithmetic { serial_seconds: VECTORS_ONE_BY_ONE * n * wanted, ..Arithmetic::apply(n, wanted, n) }
        } else {
            Arithmetic::rotated_vectors(n, n, n)
        };
        Arithmetic::eigenvalues(n) + vectors
    }

    fn singular_vectors_arithmetic(&self) -> Arithmetic {
        let short = self.shorter() as f64;
        let side = |job, rows: usize| {
            let count = match job {
                Job::Skip => return Arithmetic::NONE,
                Job::Thin | Job::Overwrite => short,
                Job::All => rows as f64,
            };
            if self.kind == LapackKind::Gesvd {
                return Arithmetic::rotated_vectors(rows as f64, count, short);
            }
            let (wide, serial_seconds) = (4.0 / 3.0 * short.powi(3), BIDIAGONAL_VECTORS / 2.0 * short * short);
            Arithmetic { wide, serial_seconds, ..Arithmetic::apply(rows as f64, count, short) }
        };
        side(self.layout.jobs.left, self.layout.m) + side(self.layout.jobs.right, self.layout.n)
    }
}

impl<P: Copy> SolverCall<P> {
    /// What LAPACK's routine of the same name would do for it.
    pub fn arithmetic(&self) -> Arithmetic {
        let sized = |kind, sizes| Problem::shaped(self.elem, kind, sizes);
        let with = |mut problem: Problem, vectors: [Vectors; 2]| {
            [problem.layout.jobs.left, problem.layout.jobs.right] = vectors.map(|vectors| match vectors {
                Vectors::None => Job::Skip,
                Vectors::Thin => Job::Thin,
                Vectors::All => Job::All,
            });
            problem
        };
        let problem = match self.primitive {
            Primitive::Getrf { m, n, .. } => sized(LapackKind::Getrf, [m, n, 0]),
            Primitive::Getrs { n, nrhs, .. } => sized(LapackKind::Getrs, [n, n, nrhs]),
            Primitive::Potrf { n, .. } => sized(LapackKind::Potrf, [n, n, 0]),
            Primitive::Sytrf { n, .. } | Primitive::Hetrf { n, .. } => sized(LapackKind::Sytrf, [n, n, 0]),
            Primitive::Geqrf { m, n, .. } => sized(LapackKind::Geqrf, [m, n, 0]),
            Primitive::Orgqr { m, n, k, .. } => sized(LapackKind::Orgqr, [m, n, k]),
            Primitive::Ormqr { side, m, n, k, .. } => {
                let mut problem = sized(LapackKind::Ormqr, [m, n, 0]);
                (problem.layout.side, problem.layout.k) = (side, k);
                problem
            }
            Primitive::Syevd { vectors, n, .. } => with(sized(LapackKind::Syevd, [n, n, 0]), [vectors, Vectors::None]),
            Primitive::Gesvd { left, right, m, n, .. } => with(sized(LapackKind::Gesvd, [m, n, 0]), [left, right]),
            Primitive::Gesvdp { vectors, m, n, .. } => with(sized(LapackKind::Gesdd, [m, n, 0]), [vectors; 2]),
            Primitive::Geev { vectors, n, .. } => with(sized(LapackKind::Geev, [n, n, 0]), [Vectors::None, vectors]),
        };
        problem.arithmetic()
    }
}
