//! The validated, column-major description of a level-3 call.
//!
//! The program's call is a [`Call`]. So is a tile of it, a kernel on a device, and the remainder
//! that the CPU finishes after a fault.

mod block;
mod elem;
mod routine;
mod terms;

pub use block::{Block, Diagonal, Fill, Matrix, Place};
pub use elem::{Elem, Encoded, Format, Scalar};
pub use routine::{Arg, Family, Kind, Routine};
pub use terms::{Tile, cuts};

/// Declares a flag with the letters that Fortran gives it and the number that CBLAS gives its first value.
macro_rules! flag {
    ($(#[$doc:meta])* $name:ident, $cblas:literal, $($variant:ident = $letter:literal),+) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $name {
            $(#[doc = concat!("`", $letter, "`")] $variant),+
        }

        impl $name {
            /// Every value, in CBLAS's order.
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            /// The Fortran letter.
            pub const fn letter(self) -> u8 {
                [$($letter),+][self as usize] as u8
            }

            /// The CBLAS number, which rocBLAS and CLBlast share.
            pub const fn cblas(self) -> i32 {
                $cblas + self as i32
            }
        }
    };
}

flag!(
    /// Whether an operand is used as stored, transposed, or conjugated and transposed.
    Trans, 111, N = 'N', T = 'T', C = 'C'
);
flag!(
    /// Which triangle is stored.
    Uplo, 121, Upper = 'U', Lower = 'L'
);
flag!(
    /// Whether a triangular matrix has ones on its diagonal.
    Diag, 131, NonUnit = 'N', Unit = 'U'
);
flag!(
    /// On which side the symmetric or triangular matrix stands.
    Side, 141, Left = 'L', Right = 'R'
);

/// One of a call's three matrices.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "BLAS defines them")]
pub enum Operand {
    A,
    B,
    C,
}

/// A level-3 call on matrices at places of type `P`.
///
/// The output is always `c`, of `m` rows and `n` columns, and `k` is always the length of the
/// inner sums: for symm, trmm and trsm, the order of A. Fields that a routine lacks are ignored.
#[derive(Clone, Copy, Debug, PartialEq)]
#[expect(missing_docs, reason = "BLAS defines them")]
pub struct Call<P = Matrix> {
    pub routine: Routine,
    pub side: Side,
    pub uplo: Uplo,
    pub transa: Trans,
    pub transb: Trans,
    pub diag: Diag,
    pub m: usize,
    pub n: usize,
    pub k: usize,
    pub alpha: Scalar,
    pub beta: Scalar,
    pub a: P,
    pub b: P,
    pub c: P,
}

impl Call<()> {
    /// A call of these sizes with plain flags, `alpha = 1` and `beta = 0`.
    ///
    /// A rank-k update takes its order from `n`. symm, trmm and trsm have A on the left, unless
    /// only the right fits `k`.
    pub fn shaped(routine: Routine, m: usize, n: usize, k: usize) -> Self {
        let side = if k == n && k != m { Side::Right } else { Side::Left };
        let (alpha, beta) = (Scalar::ONE, Scalar::ZERO);
        let (uplo, transa, transb, diag) = (Uplo::Lower, Trans::N, Trans::N, Diag::NonUnit);
        Self { routine, side, uplo, transa, transb, diag, m, n, k, alpha, beta, a: (), b: (), c: () }
            .with_implied_sizes()
    }
}

impl<P: Copy> Call<P> {
    /// Fills in the size that the routine's arguments do not state.
    pub fn with_implied_sizes(mut self) -> Self {
        match self.family() {
            Family::General => {}
            Family::RankK => self.m = self.n,
            Family::Symmetric | Family::Triangular => {
                self.k = if self.side == Side::Left { self.m } else { self.n };
            }
        }
        self
    }

    /// The same call on other matrices.
    pub fn placed<Q>(&self, [a, b, c]: [Q; 3]) -> Call<Q> {
        let Self { routine, side, uplo, transa, transb, diag, m, n, k, alpha, beta, .. } = *self;
        Call { routine, side, uplo, transa, transb, diag, m, n, k, alpha, beta, a, b, c }
    }

    /// The call without its matrices.
    pub fn shape(&self) -> Call<()> {
        self.placed([(); 3])
    }

    /// The routine's family.
    pub const fn family(&self) -> Family {
        self.routine.kind.family()
    }

    /// The matrices that the routine has, the output last.
    pub fn operands(&self) -> &'static [Operand] {
        if self.routine.kind.has_b() { &[Operand::A, Operand::B, Operand::C] } else { &[Operand::A, Operand::C] }
    }

    /// One operand as it is stored.
    pub fn block(&self, operand: Operand) -> Block<P> {
        let Self { m, n, k, uplo, routine: Routine { elem, kind }, .. } = *self;
        let stored = |trans, rows, cols| if trans == Trans::N { (rows, cols) } else { (cols, rows) };
        let diagonal = if kind.is_hermitian() { Diagonal::Real } else { Diagonal::Stored };
        let ((rows, cols), fill) = match (kind.family(), operand) {
            (Family::General, Operand::A) => (stored(self.transa, m, k), Fill::Full),
            (Family::General, Operand::B) => (stored(self.transb, k, n), Fill::Full),
            (Family::Symmetric, Operand::A) => ((k, k), Fill::Mirrored(uplo, diagonal)),
            (Family::RankK, Operand::C) => ((n, n), Fill::Triangle(uplo, diagonal)),
            (Family::RankK, _) => (stored(self.transa, n, k), Fill::Full),
            (Family::Triangular, Operand::A) if self.diag == Diag::Unit => {
                ((k, k), Fill::Triangle(uplo, Diagonal::Unit))
            }
            (Family::Triangular, Operand::A) => ((k, k), Fill::Triangle(uplo, diagonal)),
            _ => ((m, n), Fill::Full),
        };
        let format = if operand == Operand::C { elem.output() } else { elem.input() };
        Block { place: [self.a, self.b, self.c][operand as usize], rows, cols, format, fill }
    }

    /// Whether the result depends on what C held before.
    pub fn reads_c(&self) -> bool {
        self.family() == Family::Triangular || self.beta != Scalar::ZERO
    }

    /// Whether there is no product to form: the call is empty, or only scales C.
    pub fn is_degenerate(&self) -> bool {
        self.m == 0 || self.n == 0 || self.k == 0 || self.alpha == Scalar::ZERO
    }

    /// The output's rows times its columns, which thresholds are compared with.
    pub fn area(&self) -> u64 {
        (self.m as u64).saturating_mul(self.n as u64)
    }

    /// Real floating-point operations, to leading order.
    pub fn flops(&self) -> f64 {
        let per_term = if self.routine.kind.has_b() { 2.0 } else { 1.0 };
        let per_product = if self.routine.elem.is_complex() { 4.0 } else { 1.0 };
        per_term * per_product * self.m as f64 * self.n as f64 * self.k as f64
    }

    /// The bytes that must be read and the bytes that must be written, each once.
    pub fn traffic_bytes(&self) -> (f64, f64) {
        let bytes = |operand| {
            let block = self.block(operand);
            let stored = if block.fill == Fill::Full { 1.0 } else { 0.5 };
            stored * block.rows as f64 * block.cols as f64 * block.format.bytes() as f64
        };
        let read = self.operands().iter().filter(|&&operand| operand != Operand::C || self.reads_c());
        (read.map(|&operand| bytes(operand)).sum(), bytes(Operand::C))
    }

    /// The column-major call that computes the same bytes as this one does on row-major matrices.
    pub fn folded(mut self) -> Self {
        std::mem::swap(&mut self.m, &mut self.n);
        self.uplo = if self.uplo == Uplo::Upper { Uplo::Lower } else { Uplo::Upper };
        self.side = if self.side == Side::Left { Side::Right } else { Side::Left };
        match self.family() {
            Family::General => {
                std::mem::swap(&mut self.a, &mut self.b);
                std::mem::swap(&mut self.transa, &mut self.transb);
            }
            Family::RankK => {
                self.transa = if self.transa == Trans::N { self.mirror() } else { Trans::N };
                if self.routine.kind == Kind::Her2k {
                    self.alpha = self.alpha.conj();
                }
            }
            Family::Symmetric | Family::Triangular => {}
        }
        self
    }

    /// The transposition under which the routine's symmetric or Hermitian matrix equals itself.
    pub const fn mirror(&self) -> Trans {
        if self.routine.kind.is_hermitian() { Trans::C } else { Trans::T }
    }
}

impl<P> std::fmt::Display for Call<P> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}x{}x{}", self.routine, self.m, self.n, self.k)
    }
}
