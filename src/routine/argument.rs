//! The words in which the table describes a routine's arguments.

/// One of a call's three matrices. The matrix that trmm and trsm overwrite is `C`, as every output of level 3 is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "BLAS defines them")]
pub enum Operand {
    A,
    B,
    C,
}

impl Operand {
    /// Every operand, in the order of the discriminants.
    pub const ALL: [Self; 3] = [Self::A, Self::B, Self::C];
}

/// What a routine does to an array.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "Fortran defines them")]
pub enum Intent {
    In,
    Out,
    InOut,
}

/// One argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "BLAS and LAPACK define those that have no comment")]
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
    Beta,
    /// An `alpha` that is real even in a complex routine, to keep C Hermitian.
    RealAlpha,
    /// The same for `beta`.
    RealBeta,
    Matrix(Array),
    Lda,
    Ldb,
    Ldc,
    /// `ipiv`, with an entry for each step of the elimination.
    Pivots(Intent),
    /// `work`.
    Workspace,
    /// `lwork`. With -1 the call only asks how much is needed.
    WorkspaceLength,
    Info,
}

impl Arg {
    /// Whether it is a character, for which Fortran appends a hidden length.
    pub const fn is_flag(self) -> bool {
        matches!(self, Self::Side | Self::Uplo | Self::TransA | Self::TransB | Self::Diag)
    }
}

/// One of a call's three sizes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "BLAS defines them")]
pub enum Size {
    M,
    N,
    K,
}

impl Size {
    /// The size that an argument gives, if it gives one.
    pub const fn given_by(arg: Arg) -> Option<Self> {
        match arg {
            Arg::M => Some(Self::M),
            Arg::N => Some(Self::N),
            Arg::K => Some(Self::K),
            _ => None,
        }
    }
}

/// How a matrix is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    /// Every element.
    Full,
    /// Every element, with rows and columns exchanged unless `transa` is N.
    ByTransA,
    /// The same by `transb`.
    ByTransB,
    /// The triangle that `uplo` names.
    Triangle,
    /// That triangle, without its diagonal if `diag` says so.
    TriangleByDiag,
    /// That triangle of a Hermitian matrix, whose diagonal is real.
    HermitianTriangle,
    /// That triangle, which also stands for its mirror image.
    Symmetric,
    /// That triangle, which also stands for its conjugate mirror image.
    Hermitian,
}

/// The rows and columns of a matrix, and which of them are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names are the documentation")]
pub struct Extent {
    pub rows: Size,
    pub cols: Size,
    pub storage: Storage,
}

/// A matrix among the arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names are the documentation")]
pub struct Array {
    pub operand: Operand,
    pub intent: Intent,
    pub extent: Extent,
}

/// What the table's rows are written with.
pub(super) mod words {
    pub use super::Arg::*;
    pub use super::Intent::*;
    use super::{Arg, Array, Extent, Intent, Operand, Size, Storage};

    const fn extent(rows: Arg, cols: Arg, storage: Storage) -> Extent {
        const WRONG: &str = "an extent is made of M, N and K";
        Extent { rows: Size::given_by(rows).expect(WRONG), cols: Size::given_by(cols).expect(WRONG), storage }
    }

    pub const fn a(intent: Intent, extent: Extent) -> Arg {
        Matrix(Array { operand: Operand::A, intent, extent })
    }

    pub const fn b(intent: Intent, extent: Extent) -> Arg {
        Matrix(Array { operand: Operand::B, intent, extent })
    }

    pub const fn c(intent: Intent, extent: Extent) -> Arg {
        Matrix(Array { operand: Operand::C, intent, extent })
    }

    pub const fn full(rows: Arg, cols: Arg) -> Extent {
        extent(rows, cols, Storage::Full)
    }

    pub const fn op_a(rows: Arg, cols: Arg) -> Extent {
        extent(rows, cols, Storage::ByTransA)
    }

    pub const fn op_b(rows: Arg, cols: Arg) -> Extent {
        extent(rows, cols, Storage::ByTransB)
    }

    pub const fn triangle(order: Arg) -> Extent {
        extent(order, order, Storage::Triangle)
    }

    pub const fn triangle_by_diag(order: Arg) -> Extent {
        extent(order, order, Storage::TriangleByDiag)
    }

    pub const fn hermitian_triangle(order: Arg) -> Extent {
        extent(order, order, Storage::HermitianTriangle)
    }

    pub const fn symmetric(order: Arg) -> Extent {
        extent(order, order, Storage::Symmetric)
    }

    pub const fn hermitian(order: Arg) -> Extent {
        extent(order, order, Storage::Hermitian)
    }
}
