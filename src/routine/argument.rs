//! The words in which the table describes a routine's arguments.

use super::elem::Elem;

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
    /// A `trans` that is N, or else T in a real type and C in a complex one.
    TransOrAdjoint,
    /// `jobz` or `jobvl`: N or V.
    Jobz,
    /// `jobvr`: N or V.
    Jobvr,
    /// gesvd's `jobu`: A, S, O or N.
    Jobu,
    /// gesvd's `jobvt`.
    Jobvt,
    /// gesdd's `jobz`, which says both.
    JobBoth,
    /// A, V or I: all eigenvalues, those between `vl` and `vu`, or the `il`th to the `iu`th.
    Range,
    Vl,
    Vu,
    Il,
    Iu,
    Abstol,
    Itype,
    Rcond,
    /// R's `tol`.
    Tol,
    /// N, P, S or B: whether geevx permutes its matrix, scales it, or both.
    Balanc,
    /// N, E, V or B: whether it gives the condition numbers of the values, the vectors, or both.
    Sense,
    List(Role, Intent),
    /// `work`, `rwork` or `iwork`.
    Workspace(Space),
    /// Its length. With -1 the call only asks how much is needed.
    WorkspaceLength(Space),
    /// An `iwork` that only the real types have.
    IworkIfReal,
    Info,
    /// Level 2's input vector.
    X,
    Incx,
    /// Its output vector.
    Y,
    Incy,
    /// The elements from one member's matrix to the next's, in a batch.
    Stride(Operand),
    /// How many products a batch has.
    Members,
    /// So many words that we only pass on, in a real type and in a complex one.
    Unread(u8, u8),
}

impl Arg {
    /// Whether it is a character, for which Fortran appends a hidden length.
    pub const fn is_flag(self) -> bool {
        use Arg::*;
        matches!(self, Side | Uplo | TransA | TransB | Diag | TransOrAdjoint)
            || matches!(self, Jobz | Jobvr | Jobu | Jobvt | JobBoth | Range | Balanc | Sense)
    }

    /// Whether a routine that lists it has it in this type.
    pub const fn is_in(self, elem: Elem) -> bool {
        match self {
            Self::Workspace(Space::Real) | Self::WorkspaceLength(Space::Real) => elem.is_complex(),
            Self::List(Role::ImaginaryParts, _) | Self::IworkIfReal => !elem.is_complex(),
            _ => true,
        }
    }
}

/// What one of LAPACK's one-dimensional arrays holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// `ipiv`, with an entry for each step of the elimination.
    Pivots,
    /// The factor of each reflector: `tau`, or R's `qraux`.
    Tau,
    /// Singular values, or the eigenvalues of a Hermitian matrix. They are real.
    Values,
    /// geev's `w`, or in a real type its `wr`.
    Roots,
    /// geev's `wi`.
    ImaginaryParts,
    /// `isuppz`: the first and last row of each eigenvector.
    Support,
    /// `ifail`: the eigenvectors that did not converge.
    Failures,
    /// `ilo`: the first row that balancing has not set apart.
    Low,
    /// `ihi`: the last.
    High,
    /// `scale`: its swaps and its factors.
    Scales,
    /// `abnrm`: the balanced matrix's 1-norm.
    Norm,
    /// `rconde`.
    ValueConditions,
    /// `rcondv`.
    VectorConditions,
    /// One integer: how many eigenvalues were found, or the rank.
    Count,
}

impl Role {
    /// How many there are.
    pub const COUNT: usize = Self::Count as usize + 1;
}

/// One of LAPACK's workspaces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    /// `work`, in the routine's type.
    Main,
    /// `rwork`, which only complex routines have.
    Real,
    /// `iwork`.
    Integer,
}

impl Space {
    /// Every one, in the order of the discriminants.
    pub const ALL: [Self; 3] = [Self::Main, Self::Real, Self::Integer];
    /// The length that asks how much is needed.
    pub const QUERY: i64 = -1;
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
    /// A Hermitian triangle that eigenvectors replace, if they are wanted. Then every element is stored.
    Eigenvectors,
    /// The eigenvectors that `range` selects, if they are wanted.
    Selected,
    /// The left vectors of a matrix of this extent, as many as the job asks for.
    LeftVectors,
    /// Its right vectors likewise. An SVD has them in rows.
    RightVectors,
    /// What lies below the diagonal. With a `side`, there are as many rows as Q has on that side.
    Reflectors,
    /// Right-hand sides, with room for the solutions: as many rows as the larger of m and n.
    RightHandSides,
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
    pub use super::Role::*;
    use super::{Arg, Array, Extent, Intent, Operand, Size, Space, Storage};

    /// One word that we only pass on.
    pub const UNREAD: Arg = Unread(1, 1);
    pub const WORK: Arg = Workspace(Space::Main);
    pub const LWORK: Arg = WorkspaceLength(Space::Main);
    pub const RWORK: Arg = Workspace(Space::Real);
    pub const LRWORK: Arg = WorkspaceLength(Space::Real);
    pub const IWORK: Arg = Workspace(Space::Integer);
    pub const LIWORK: Arg = WorkspaceLength(Space::Integer);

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

    pub const fn eigenvectors(order: Arg) -> Extent {
        extent(order, order, Storage::Eigenvectors)
    }

    pub const fn selected(order: Arg) -> Extent {
        extent(order, order, Storage::Selected)
    }

    pub const fn left_vectors(rows: Arg, cols: Arg) -> Extent {
        extent(rows, cols, Storage::LeftVectors)
    }

    pub const fn right_vectors(rows: Arg, cols: Arg) -> Extent {
        extent(rows, cols, Storage::RightVectors)
    }

    pub const fn reflectors(count: Arg) -> Extent {
        extent(M, count, Storage::Reflectors)
    }

    pub const fn right_hand_sides(count: Arg) -> Extent {
        extent(M, count, Storage::RightHandSides)
    }
}
