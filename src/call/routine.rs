//! The routines, their names and their argument lists.

use super::Elem;
use std::fmt;
use std::str::FromStr;

/// A routine without its type: the `gemm` of `dgemm`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[expect(missing_docs, reason = "BLAS defines them")]
pub enum Kind {
    Gemm,
    Symm,
    Hemm,
    Syrk,
    Herk,
    Syr2k,
    Her2k,
    Trmm,
    Trsm,
}

/// Routines that share an argument list, or nearly, and are cut into blocks in the same way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Family {
    /// gemm.
    General,
    /// symm and hemm.
    Symmetric,
    /// syrk, herk, syr2k and her2k.
    RankK,
    /// trmm and trsm.
    Triangular,
}

/// One argument. The matrix that trmm and trsm overwrite is `C` here, as every output is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "BLAS defines them")]
pub enum Arg {
    Side,
    Uplo,
    TransA,
    TransB,
    Diag,
    M,
    N,
    K,
    Alpha,
    A,
    Lda,
    B,
    Ldb,
    Beta,
    C,
    Ldc,
}

impl Kind {
    /// Every kind, in the order of the discriminants.
    pub const ALL: [Self; 9] = {
        use Kind::*;
        [Gemm, Symm, Hemm, Syrk, Herk, Syr2k, Her2k, Trmm, Trsm]
    };

    /// The name without a type's prefix.
    pub const fn name(self) -> &'static str {
        ["gemm", "symm", "hemm", "syrk", "herk", "syr2k", "her2k", "trmm", "trsm"][self as usize]
    }

    /// The family that this belongs to.
    pub const fn family(self) -> Family {
        match self {
            Self::Gemm => Family::General,
            Self::Symm | Self::Hemm => Family::Symmetric,
            Self::Syrk | Self::Herk | Self::Syr2k | Self::Her2k => Family::RankK,
            Self::Trmm | Self::Trsm => Family::Triangular,
        }
    }

    /// Whether this is hemm, herk or her2k.
    pub const fn is_hermitian(self) -> bool {
        matches!(self, Self::Hemm | Self::Herk | Self::Her2k)
    }

    /// Whether there is a second input matrix.
    pub const fn has_b(self) -> bool {
        !matches!(self, Self::Syrk | Self::Herk | Self::Trmm | Self::Trsm)
    }

    /// The Fortran arguments in order. CBLAS puts the layout before them.
    pub const fn signature(self) -> &'static [Arg] {
        use Arg::*;
        match self {
            Self::Gemm => &[TransA, TransB, M, N, K, Alpha, A, Lda, B, Ldb, Beta, C, Ldc],
            Self::Symm | Self::Hemm => &[Side, Uplo, M, N, Alpha, A, Lda, B, Ldb, Beta, C, Ldc],
            Self::Syrk | Self::Herk => &[Uplo, TransA, N, K, Alpha, A, Lda, Beta, C, Ldc],
            Self::Syr2k | Self::Her2k => &[Uplo, TransA, N, K, Alpha, A, Lda, B, Ldb, Beta, C, Ldc],
            Self::Trmm | Self::Trsm => &[Side, Uplo, TransA, Diag, M, N, Alpha, A, Lda, C, Ldc],
        }
    }
}

/// A routine such as `dgemm`, whatever spelling it was called by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Routine {
    /// What it computes.
    pub kind: Kind,
    /// On what numbers.
    pub elem: Elem,
}

impl Routine {
    /// One more than the largest [`index`](Self::index).
    pub const COUNT: usize = Kind::ALL.len() * Elem::ALL.len();

    /// The routine of this type and kind.
    pub const fn new(elem: Elem, kind: Kind) -> Self {
        Self { kind, elem }
    }

    /// A position in a table of [`COUNT`](Self::COUNT) entries.
    pub const fn index(self) -> usize {
        self.kind as usize * Elem::ALL.len() + self.elem as usize
    }

    /// Every routine that exists.
    pub fn all() -> impl Iterator<Item = Self> {
        let pairs = Kind::ALL.into_iter().flat_map(|kind| Elem::ALL.map(|elem| Self { kind, elem }));
        pairs.filter(|Self { kind, elem }| match elem {
            Elem::S | Elem::D => !kind.is_hermitian(),
            Elem::C | Elem::Z => true,
            Elem::Bf16 | Elem::I8 => *kind == Kind::Gemm,
        })
    }

    /// The gemm of the same type.
    pub const fn gemm(self) -> Self {
        Self::new(self.elem, Kind::Gemm)
    }

    /// How `alpha` or `beta` is stored. Those that must keep C Hermitian are real.
    pub const fn scalar_format(self, arg: Arg) -> super::Format {
        match (self.kind, arg) {
            (Kind::Herk, _) | (Kind::Her2k, Arg::Beta) => self.elem.output().real(),
            _ => self.elem.output(),
        }
    }
}

impl fmt::Display for Routine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&[self.elem.prefix(), self.kind.name()].concat())
    }
}

impl FromStr for Routine {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Self::all()
            .find(|routine| routine.to_string().eq_ignore_ascii_case(name.trim()))
            .ok_or_else(|| format!("{name:?} is not a routine that offblas routes, such as dgemm or zherk"))
    }
}
