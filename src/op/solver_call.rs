//! One call of a vendor's LAPACK. Every driver that runs whole on a device is made of these and of BLAS kernels.

use crate::routine::{Elem, Side, Trans, Uplo};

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

/// A primitive in one of the four standard types.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names are the documentation")]
pub struct SolverCall<P> {
    pub elem: Elem,
    pub primitive: Primitive<P>,
}

impl<P: Copy> SolverCall<P> {
    /// The same call, with each array somewhere else.
    pub fn placed<Q>(&self, to: impl Fn(P) -> Q) -> SolverCall<Q> {
        use Primitive::*;
        let primitive = match self.primitive {
            Getrf { m, n, a, pivots } => Getrf { m, n, a: to(a), pivots: to(pivots) },
            Getrs { trans, n, nrhs, a, pivots, b } => Getrs { trans, n, nrhs, a: to(a), pivots: to(pivots), b: to(b) },
            Potrf { uplo, n, a } => Potrf { uplo, n, a: to(a) },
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
        SolverCall { elem: self.elem, primitive }
    }
}
