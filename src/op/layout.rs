//! A call's flags and sizes, from which its row of the table gives the shape of each matrix.

use super::block::{Block, Diagonal, Fill};
use crate::routine::{Arg, Diag, Extent, Format, Row, Side, Size, Storage, Trans, Uplo};

/// Those that the routine lacks are ignored.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "BLAS defines them")]
pub struct Layout {
    pub side: Side,
    pub uplo: Uplo,
    pub transa: Trans,
    pub transb: Trans,
    pub diag: Diag,
    pub m: usize,
    pub n: usize,
    pub k: usize,
}

impl Layout {
    /// These sizes, with nothing transposed, A on the left and lower triangles.
    pub const fn plain([m, n, k]: [usize; 3]) -> Self {
        Self { side: Side::Left, uplo: Uplo::Lower, transa: Trans::N, transb: Trans::N, diag: Diag::NonUnit, m, n, k }
    }

    /// Fills in the sizes that the routine's arguments do not state. Without `m` the matrix is
    /// square. Without `k` that is the order of the matrix on `side`, if the routine has one.
    #[inline]
    pub fn with_implied_sizes(mut self, row: &Row) -> Self {
        if !row.has(Arg::M) {
            self.m = self.n;
        }
        if !row.has(Arg::K) {
            self.k = match row.has(Arg::Side).then_some(self.side) {
                Some(Side::Left) => self.m,
                Some(Side::Right) => self.n,
                None => 0,
            };
        }
        self
    }

    /// A matrix of this extent, as it is stored.
    #[inline]
    pub fn block<P>(&self, extent: &Extent, format: Format, place: P) -> Block<P> {
        let [rows, cols] = [extent.rows, extent.cols].map(|size| match size {
            Size::M => self.m,
            Size::N => self.n,
            Size::K => self.k,
        });
        let (trans, fill) = match extent.storage {
            Storage::Full => (Trans::N, Fill::Full),
            Storage::ByTransA => (self.transa, Fill::Full),
            Storage::ByTransB => (self.transb, Fill::Full),
            Storage::Triangle => (Trans::N, Fill::Triangle(self.uplo, Diagonal::Stored)),
            Storage::TriangleByDiag => match self.diag {
                Diag::NonUnit => (Trans::N, Fill::Triangle(self.uplo, Diagonal::Stored)),
                Diag::Unit => (Trans::N, Fill::Triangle(self.uplo, Diagonal::Unit)),
            },
            Storage::HermitianTriangle => (Trans::N, Fill::Triangle(self.uplo, Diagonal::Real)),
            Storage::Symmetric => (Trans::N, Fill::Mirrored(self.uplo, Diagonal::Stored)),
            Storage::Hermitian => (Trans::N, Fill::Mirrored(self.uplo, Diagonal::Real)),
        };
        match trans {
            Trans::N => Block { place, rows, cols, format, fill },
            Trans::T | Trans::C => Block { place, rows: cols, cols: rows, format, fill },
        }
    }
}
