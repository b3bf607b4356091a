//! A call's flags and sizes, from which its row of the table gives the shape of each matrix.

use super::block::{Block, Diagonal, Fill};
use super::jobs::{Job, Jobs};
use crate::routine::{Arg, Diag, Extent, Format, Row, Side, Size, Storage, Trans, Uplo};

/// Those that the routine lacks are ignored.
#[derive(Clone, Copy, Debug, PartialEq)]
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
    pub jobs: Jobs,
}

impl Layout {
    /// These sizes, with nothing transposed, A on the left and lower triangles.
    pub const fn plain([m, n, k]: [usize; 3]) -> Self {
        let (side, uplo, diag) = (Side::Left, Uplo::Lower, Diag::NonUnit);
        Self { side, uplo, transa: Trans::N, transb: Trans::N, diag, m, n, k, jobs: Jobs::NONE }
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
        let block = |[rows, cols]: [usize; 2], fill| Block { place, rows, cols, format, fill };
        let (sizes, triangle) = ([rows, cols], |diagonal| Fill::Triangle(self.uplo, diagonal));
        let by = |trans| if trans == Trans::N { sizes } else { [cols, rows] };
        let vectors = |job, thin, all| match job {
            Job::Skip | Job::Overwrite => [0, 0],
            Job::Thin => thin,
            Job::All => all,
        };
        let shorter = rows.min(cols);
        match extent.storage {
            Storage::Full => block(sizes, Fill::Full),
            Storage::ByTransA => block(by(self.transa), Fill::Full),
            Storage::ByTransB => block(by(self.transb), Fill::Full),
            Storage::Triangle => block(sizes, triangle(Diagonal::Stored)),
            Storage::TriangleByDiag => match self.diag {
                Diag::NonUnit => block(sizes, triangle(Diagonal::Stored)),
                Diag::Unit => block(sizes, triangle(Diagonal::Unit)),
            },
            Storage::Eigenvectors if self.jobs.left != Job::Skip => block(sizes, Fill::Full),
            Storage::HermitianTriangle | Storage::Eigenvectors => block(sizes, triangle(Diagonal::Real)),
            Storage::Symmetric => block(sizes, Fill::Mirrored(self.uplo, Diagonal::Stored)),
            Storage::Hermitian => block(sizes, Fill::Mirrored(self.uplo, Diagonal::Real)),
            Storage::Selected => {
                let selected = [rows, self.jobs.subset.candidates(cols).len()];
                block(vectors(self.jobs.left, selected, selected), Fill::Full)
            }
            Storage::LeftVectors => block(vectors(self.jobs.left, [rows, shorter], [rows, rows]), Fill::Full),
            Storage::RightVectors => block(vectors(self.jobs.right, [shorter, cols], [cols, cols]), Fill::Full),
            Storage::Reflectors => block([self.order_of_q(), cols], Fill::Triangle(Uplo::Lower, Diagonal::Unit)),
            Storage::RightHandSides => block([self.m.max(self.n), cols], Fill::Full),
        }
    }

    /// The order of the orthogonal matrix that stands on `side` of an m by n one.
    pub fn order_of_q(&self) -> usize {
        match self.side {
            Side::Left => self.m,
            Side::Right => self.n,
        }
    }
}
