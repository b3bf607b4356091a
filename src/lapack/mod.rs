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

    /// The type and driver of a name such as `dgetrf`.
    pub fn named(name: &str) -> Option<(Elem, Self)> {
        let mut all = Elem::STANDARD.into_iter().flat_map(|elem| Self::ALL.map(|driver| (elem, driver)));
        all.find(|(elem, driver)| name.strip_prefix(elem.prefix()) == Some(driver.name()))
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
    /// A problem of these sizes with plain flags, whose arrays are still to be placed.
    pub fn shaped(elem: Elem, driver: Driver, [m, n, nrhs]: [usize; 3]) -> Self {
        let (a, ipiv) = (Matrix { ptr: std::ptr::null_mut(), ld: 1 }, Pivots { address: 0, width: Width::Lp64 });
        Self { driver, elem, trans: Trans::N, uplo: Uplo::Lower, m, n, nrhs, a, b: a, ipiv }
    }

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

    /// The solve and the product that come between the two halves of a factorisation.
    fn between_halves(&self) -> Option<[Call<()>; 2]> {
        let shaped = |kind, m, n, k| Call::shaped(Routine::new(self.elem, kind), m, n, k);
        let half = self.m.min(self.n) / 2;
        let (rows, cols) = (self.m - half, self.n - half);
        let update = match self.driver.factoring()? {
            Driver::Getrf => shaped(Kind::Gemm, rows, cols, half),
            _ => shaped(if self.elem.is_complex() { Kind::Herk } else { Kind::Syrk }, cols, cols, half),
        };
        Some([shaped(Kind::Trsm, half, cols, half), Call { beta: 1.0.into(), ..update }])
    }

    /// Either of the two triangular solves with the right-hand sides.
    fn substitution(&self) -> Call<()> {
        Call::shaped(Routine::new(self.elem, Kind::Trsm), self.n, self.nrhs, self.n)
    }

    /// The largest level-3 call that the recursion would make: if that stays on the CPU, all would.
    pub fn largest_update(&self) -> Call<()> {
        let solve = self.substitution();
        self.between_halves()
            .map(|[_, update]| update)
            .filter(|update| update.flops() >= solve.flops())
            .unwrap_or(solve)
    }

    /// The sizes of every level-3 call that the recursion makes on its way down to panels of this width.
    pub fn updates(&self, panel: usize) -> Vec<Call<()>> {
        let mut updates = if self.nrhs > 0 { vec![self.substitution(); 2] } else { Vec::new() };
        let mut pending = vec![Self { nrhs: 0, ..*self }];
        while let Some(part) = pending.pop() {
            if let Some(between) = part.between_halves().filter(|_| part.m.min(part.n) > panel.max(1)) {
                let half = part.m.min(part.n) / 2;
                let rows = if part.driver.factoring() == Some(Driver::Getrf) { part.m } else { half };
                pending
                    .extend([Self { m: rows, n: half, ..part }, Self { m: part.m - half, n: part.n - half, ..part }]);
                updates.extend(between);
            }
        }
        updates
    }
}
