//! One call of a vendor's LAPACK. Every routine that runs whole on a device is made of these and of BLAS kernels.

use crate::config::Emulate;
use crate::routine::{Elem, Side, Trans, Uplo, Width};

/// Which vectors of a decomposition are computed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Vectors {
    /// None.
    None,
    /// As many as the matrix's smaller side. For eigenvectors, that is all.
    Thin,
    /// A square matrix of them.
    All,
}

/// A routine with its arguments, which mean what LAPACK's do. No size is 0.
///
/// An array that the routine does not use is there all the same, with room for one element. Pivots are
/// integers of the solver's width, and count from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "LAPACK defines the fields")]
pub enum Primitive<P> {
    /// LU with partial pivoting.
    Getrf { m: usize, n: usize, a: P, pivots: P },
    /// A solve with those factors. A real `trans` is never C.
    Getrs { trans: Trans, n: usize, nrhs: usize, a: P, pivots: P, b: P },
    /// Cholesky. The other triangle may be overwritten.
    Potrf { uplo: Uplo, n: usize, a: P },
    /// Bunch and Kaufman's L D L^T. The pivots of a block of two are negative.
    Sytrf { uplo: Uplo, n: usize, a: P, pivots: P },
    /// The same for a Hermitian matrix, in a complex type.
    Hetrf { uplo: Uplo, n: usize, a: P, pivots: P },
    /// QR.
    Geqrf { m: usize, n: usize, a: P, tau: P },
    /// orgqr or ungqr.
    Orgqr { m: usize, n: usize, k: usize, a: P, tau: P },
    /// ormqr or unmqr. `trans` is N, or else T in a real type and C in a complex one.
    Ormqr { side: Side, trans: Trans, m: usize, n: usize, k: usize, a: P, tau: P, c: P },
    /// syevd or heevd. The values are real. All of `a` may be overwritten, even without vectors.
    Syevd { vectors: Vectors, uplo: Uplo, n: usize, a: P, values: P },
    /// gesvd, with `m >= n`. The values are real, and `right` is never `All`.
    Gesvd { left: Vectors, right: Vectors, m: usize, n: usize, a: P, values: P, u: P, vt: P },
    /// The same by way of a polar decomposition, which is faster. It gives both kinds of vectors or
    /// neither, and V in place of its adjoint. It fails if it has had to perturb the matrix.
    Gesvdp { vectors: Vectors, m: usize, n: usize, a: P, values: P, u: P, v: P },
    /// geev, with right vectors only. In a real type, `values` has all real parts and then all imaginary parts.
    Geev { vectors: Vectors, n: usize, a: P, values: P, right: P },
}

/// A primitive in one of the four standard types, and which of its own products the solver is to emulate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names are the documentation")]
pub struct SolverCall<P> {
    pub elem: Elem,
    pub emulate: Emulate,
    pub primitive: Primitive<P>,
}

impl<P> SolverCall<P> {
    /// One that emulates nothing.
    pub fn native(elem: Elem, primitive: Primitive<P>) -> Self {
        Self { elem, emulate: Emulate::Never, primitive }
    }
}

/// One array of a [`SolverCall`], as far as the routine uses it.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "the names are the documentation")]
pub struct SolverArray<P> {
    pub place: P,
    pub rows: usize,
    pub cols: usize,
    pub element_bytes: usize,
}

impl<P: Copy> SolverCall<P> {
    /// Its arrays, where pivots have this width.
    pub fn arrays(&self, pivot_width: Width) -> Vec<SolverArray<P>> {
        use Primitive::*;
        let format = self.elem.output();
        let matrix = |place, rows, cols| SolverArray { place, rows, cols, element_bytes: format.bytes() };
        let list = |place, len| matrix(place, len, 1);
        let reals = |place, len| SolverArray { element_bytes: format.real().bytes(), ..list(place, len) };
        let integers = |place, len| SolverArray { element_bytes: pivot_width.bytes(), ..list(place, len) };
        let wanted = |vectors, place, rows, thin_cols| match vectors {
            Vectors::None => list(place, 1),
            Vectors::Thin => matrix(place, rows, thin_cols),
            Vectors::All => matrix(place, rows, rows),
        };
        match self.primitive {
            Getrf { m, n, a, pivots } => vec![matrix(a, m, n), integers(pivots, m.min(n))],
            Getrs { n, nrhs, a, pivots, b, .. } => vec![matrix(a, n, n), integers(pivots, n), matrix(b, n, nrhs)],
            Potrf { n, a, .. } => vec![matrix(a, n, n)],
            Sytrf { n, a, pivots, .. } | Hetrf { n, a, pivots, .. } => vec![matrix(a, n, n), integers(pivots, n)],
            Geqrf { m, n, a, tau } => vec![matrix(a, m, n), list(tau, m.min(n))],
            Orgqr { m, n, k, a, tau } => vec![matrix(a, m, n), list(tau, k)],
            Ormqr { side, m, n, k, a, tau, c, .. } => {
                vec![matrix(a, if side == Side::Left { m } else { n }, k), list(tau, k), matrix(c, m, n)]
            }
            Syevd { n, a, values, .. } => vec![matrix(a, n, n), reals(values, n)],
            Gesvd { left, right, m, n, a, values, u, vt } => {
                vec![matrix(a, m, n), reals(values, n), wanted(left, u, m, n), wanted(right, vt, n, n)]
            }
            Gesvdp { vectors, m, n, a, values, u, v } => {
                vec![matrix(a, m, n), reals(values, n), wanted(vectors, u, m, n), wanted(vectors, v, n, n)]
            }
            Geev { vectors, n, a, values, right } => {
                vec![matrix(a, n, n), reals(values, 2 * n), wanted(vectors, right, n, n)]
            }
        }
    }

    /// The same call, with each array somewhere else.
    pub fn placed<Q>(&self, to: impl Fn(P) -> Q) -> SolverCall<Q> {
        use Primitive::*;
        let primitive = match self.primitive {
            Getrf { m, n, a, pivots } => Getrf { m, n, a: to(a), pivots: to(pivots) },
            Getrs { trans, n, nrhs, a, pivots, b } => Getrs { trans, n, nrhs, a: to(a), pivots: to(pivots), b: to(b) },
            Potrf { uplo, n, a } => Potrf { uplo, n, a: to(a) },
            Sytrf { uplo, n, a, pivots } => Sytrf { uplo, n, a: to(a), pivots: to(pivots) },
            Hetrf { uplo, n, a, pivots } => Hetrf { uplo, n, a: to(a), pivots: to(pivots) },
            Geqrf { m, n, a, tau } => Geqrf { m, n, a: to(a), tau: to(tau) },
            Orgqr { m, n, k, a, tau } => Orgqr { m, n, k, a: to(a), tau: to(tau) },
            Ormqr { side, trans, m, n, k, a, tau, c } => {
                Ormqr { side, trans, m, n, k, a: to(a), tau: to(tau), c: to(c) }
            }
            Syevd { vectors, uplo, n, a, values } => Syevd { vectors, uplo, n, a: to(a), values: to(values) },
            Gesvd { left, right, m, n, a, values, u, vt } => {
                Gesvd { left, right, m, n, a: to(a), values: to(values), u: to(u), vt: to(vt) }
            }
            Gesvdp { vectors, m, n, a, values, u, v } => {
                Gesvdp { vectors, m, n, a: to(a), values: to(values), u: to(u), v: to(v) }
            }
            Geev { vectors, n, a, values, right } => {
                Geev { vectors, n, a: to(a), values: to(values), right: to(right) }
            }
        };
        SolverCall { elem: self.elem, emulate: self.emulate, primitive }
    }
}
