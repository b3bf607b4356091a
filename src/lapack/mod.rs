//! LU and Cholesky. OpenBLAS and MKL make the products of these routines internally, where no
//! preload sees them, so we factor recursively: panels go to the caller's LAPACK, and the
//! updates, which have a large inner dimension, go through our routing.

mod factor;

pub use factor::{Backing, run};

use crate::call::{Call, Elem, Kind, Matrix, Routine, Trans, Uplo};
use crate::host::Width;

/// A LAPACK routine without its type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "LAPACK defines them")]
pub enum Driver {
    Getrf,
    Getrs,
    Gesv,
    Potrf,
    Potrs,
    Posv,
}

/// One argument. `info` follows the last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "LAPACK defines them")]
pub enum Param {
    Trans,
    Uplo,
    M,
    N,
    Nrhs,
    A,
    Lda,
    Ipiv,
    B,
    Ldb,
}

impl Driver {
    /// Every driver, in the order of the discriminants.
    pub const ALL: [Self; 6] = [Self::Getrf, Self::Getrs, Self::Gesv, Self::Potrf, Self::Potrs, Self::Posv];

    /// The name without a type's prefix.
    pub const fn name(self) -> &'static str {
        ["getrf", "getrs", "gesv", "potrf", "potrs", "posv"][self as usize]
    }

    /// The arguments in order.
    pub const fn signature(self) -> &'static [Param] {
        use Param::*;
        match self {
            Self::Getrf => &[M, N, A, Lda, Ipiv],
            Self::Getrs => &[Trans, N, Nrhs, A, Lda, Ipiv, B, Ldb],
            Self::Gesv => &[N, Nrhs, A, Lda, Ipiv, B, Ldb],
            Self::Potrf => &[Uplo, N, A, Lda],
            Self::Potrs | Self::Posv => &[Uplo, N, Nrhs, A, Lda, B, Ldb],
        }
    }

    /// The routine that does its factoring, if it factors.
    pub const fn factoring(self) -> Option<Self> {
        match self {
            Self::Getrf | Self::Gesv => Some(Self::Getrf),
            Self::Potrf | Self::Posv => Some(Self::Potrf),
            Self::Getrs | Self::Potrs => None,
        }
    }

    /// Whether it has right-hand sides.
    pub const fn solves(self) -> bool {
        !matches!(self, Self::Getrf | Self::Potrf)
    }
}

/// The caller's pivot indices, which count from 1.
#[derive(Clone, Copy, Debug)]
pub struct Pivots {
    /// The first.
    pub address: usize,
    /// Their width.
    pub width: Width,
}

/// A validated call. Fields that the driver lacks are ignored.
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
    pub a: Matrix,
    pub b: Matrix,
    pub ipiv: Pivots,
}

impl Problem {
    /// Whether there is nothing to compute.
    pub fn is_empty(&self) -> bool {
        self.m == 0 || self.n == 0 || self.driver.solves() && self.nrhs == 0
    }

    /// Real floating-point operations, to leading order.
    pub fn flops(&self) -> f64 {
        let (long, short) = (self.m.max(self.n) as f64, self.m.min(self.n) as f64);
        let factoring = match self.driver.factoring() {
            Some(Driver::Getrf) => short * short * (long - short / 3.0),
            Some(_) => short * short * short / 3.0,
            None => 0.0,
        };
        (factoring + 2.0 * short * short * self.nrhs as f64) * if self.elem.is_complex() { 4.0 } else { 1.0 }
    }

    /// The largest level-3 call that the recursion would make: if that stays on the CPU, all would.
    pub fn largest_update(&self) -> Call<()> {
        let routine = |kind| Routine::new(self.elem, kind);
        let half = self.m.min(self.n) / 2;
        let solve = Call::shaped(routine(Kind::Trsm), self.n, self.nrhs, self.n);
        let update = match self.driver.factoring() {
            Some(Driver::Getrf) => Call::shaped(routine(Kind::Gemm), self.m - half, self.n - half, half),
            Some(_) => Call::shaped(
                routine(if self.elem.is_complex() { Kind::Herk } else { Kind::Syrk }),
                0,
                self.n - half,
                half,
            ),
            None => return solve,
        };
        if solve.flops() > update.flops() { solve } else { Call { beta: 1.0.into(), ..update } }
    }
}
