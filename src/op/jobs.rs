//! What LAPACK's routines are told besides BLAS's flags and sizes.

use std::ops::Range;

/// What is to be done about one kind of vectors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Job {
    /// They are not wanted.
    Skip,
    /// As many as the matrix's smaller side.
    Thin,
    /// The same, in the place of A.
    Overwrite,
    /// A square matrix of them.
    All,
}

/// Which eigenvalues are wanted.
#[derive(Clone, Copy, Debug, PartialEq)]
#[expect(missing_docs, reason = "the names are the documentation")]
pub enum Subset {
    All,
    /// Those in a half-open interval.
    Between {
        above: f64,
        at_most: f64,
    },
    /// Those in these places, counted from 0 in rising order.
    Numbered {
        start: usize,
        end: usize,
    },
}

impl Subset {
    /// The places, among so many eigenvalues, that it may come to.
    pub fn candidates(self, order: usize) -> Range<usize> {
        match self {
            Self::All | Self::Between { .. } => 0..order,
            Self::Numbered { start, end } => start..end,
        }
    }

    /// The places that it comes to among these values, which rise.
    pub fn among(self, values: &[f64]) -> Range<usize> {
        let count_up_to = |bound| values.partition_point(|&value| value <= bound);
        match self {
            Self::All | Self::Numbered { .. } => self.candidates(values.len()),
            Self::Between { above, at_most } => count_up_to(above)..count_up_to(at_most),
        }
    }
}

/// A generalized eigenproblem: `itype` 1, 2 or 3.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Pencil {
    /// A x = λ B x.
    Quotient,
    /// A B x = λ x.
    ProductAb,
    /// B A x = λ x.
    ProductBa,
}

impl Pencil {
    /// Every one, in the order of `itype`.
    pub const ALL: [Self; 3] = [Self::Quotient, Self::ProductAb, Self::ProductBa];
}

/// What geevx does to its matrix first, so that the eigenvalues are better conditioned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "LAPACK defines them")]
pub enum Balance {
    None,
    Permute,
    Scale,
    Both,
}

impl Balance {
    /// Every one with its letter, in the order of the discriminants.
    pub const LETTERS: [(u8, Self); 4] =
        [(b'N', Self::None), (b'P', Self::Permute), (b'S', Self::Scale), (b'B', Self::Both)];
}

/// The condition numbers that geevx is to give.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "LAPACK defines them")]
pub enum Conditions {
    None,
    OfValues,
    OfVectors,
    Both,
}

impl Conditions {
    /// Every one with its letter, in the order of the discriminants.
    pub const LETTERS: [(u8, Self); 4] =
        [(b'N', Self::None), (b'E', Self::OfValues), (b'V', Self::OfVectors), (b'B', Self::Both)];
}

/// Those that a routine lacks are as in [`NONE`](Self::NONE).
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Jobs {
    /// Left vectors, and the eigenvectors of a Hermitian matrix.
    pub left: Job,
    /// Right vectors.
    pub right: Job,
    /// Which eigenvalues.
    pub subset: Subset,
    /// Of which problem.
    pub pencil: Pencil,
    /// Singular values up to this part of the largest count as zero. Outside (0, 1) it stands for the precision.
    pub rcond: f64,
    /// The error in an eigenvalue that the caller would put up with. A device does not make use of it.
    pub abstol: f64,
    /// R takes a column for dependent once less than this part of its length is left.
    pub tol: f64,
    /// geevx's `balanc`.
    pub balance: Balance,
    /// Its `sense`.
    pub conditions: Conditions,
}

impl Jobs {
    /// All values and no vectors.
    pub const NONE: Self = Self {
        left: Job::Skip,
        right: Job::Skip,
        subset: Subset::All,
        pencil: Pencil::Quotient,
        rcond: -1.0,
        abstol: 0.0,
        tol: 1e-7,
        balance: Balance::None,
        conditions: Conditions::None,
    };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_interval_leaves_out_its_lower_end_and_has_its_upper() {
        let among = |above, at_most| Subset::Between { above, at_most }.among(&[1.0, 2.0, 2.0, 3.0]);
        assert_eq!([among(1.0, 2.0), among(2.0, 2.5), among(f64::NEG_INFINITY, f64::INFINITY)], [1..3, 3..3, 0..4]);
    }
}
