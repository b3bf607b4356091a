//! The validated, column-major description of a level-3 call.
//!
//! The program's call is a [`Call`]. So is a tile of it, a kernel on a device, and the remainder
//! that the CPU finishes after a fault.

use super::block::{Block, Fill, Matrix, Origin, Place};
use super::layout::Layout;
use crate::routine::{Diag, Family, Kind, Operand, Routine, Scalar, Side, Trans, Uplo};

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
        Self::laid_out(routine, &Layout { side, ..Layout::plain([m, n, k]) }).with_implied_sizes()
    }

    /// The call that has these flags and all three sizes, `alpha = 1` and `beta = 0`.
    #[inline]
    pub fn laid_out(routine: Routine, layout: &Layout) -> Self {
        let Layout { side, uplo, transa, transb, diag, m, n, k, .. } = *layout;
        let (alpha, beta) = (Scalar::ONE, Scalar::ZERO);
        Self { routine, side, uplo, transa, transb, diag, m, n, k, alpha, beta, a: (), b: (), c: () }
    }
}

impl Block<Origin> {
    /// This block in the matrices of `call`.
    pub fn of<P: Place>(&self, call: &Call<P>) -> Block<P> {
        self.within(&call.block(self.place.operand))
    }
}

impl<P: Copy> Call<P> {
    #[inline]
    fn layout(&self) -> Layout {
        let Self { side, uplo, transa, transb, diag, m, n, k, .. } = *self;
        Layout { side, uplo, transa, transb, diag, ..Layout::plain([m, n, k]) }
    }

    /// Fills in the size that the routine's arguments do not state.
    pub fn with_implied_sizes(self) -> Self {
        let Layout { m, k, .. } = self.layout().with_implied_sizes(self.routine.kind.row());
        Self { m, k, ..self }
    }

    /// The same call, on the first element of each of its own operands.
    pub fn at_origins(&self) -> Call<Origin> {
        self.placed(Operand::ALL.map(Origin::of))
    }

    /// The same call on other matrices.
    pub fn placed<Q>(&self, [a, b, c]: [Q; 3]) -> Call<Q> {
        let Self { routine, side, uplo, transa, transb, diag, m, n, k, alpha, beta, .. } = *self;
        Call { routine, side, uplo, transa, transb, diag, m, n, k, alpha, beta, a, b, c }
    }

    /// The same call, with each matrix somewhere else. If it has no B, that is where C is.
    pub fn moved<Q>(&self, to: impl Fn(P) -> Q) -> Call<Q> {
        self.placed([self.a, if self.routine.kind.has_b() { self.b } else { self.c }, self.c].map(to))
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

    /// One operand as it is stored. One that the routine lacks is empty.
    #[inline]
    pub fn block(&self, operand: Operand) -> Block<P> {
        let elem = self.routine.elem;
        let (place, format) = match operand {
            Operand::A => (self.a, elem.input()),
            Operand::B => (self.b, elem.input()),
            Operand::C => (self.c, elem.output()),
        };
        match self.routine.kind.row().array(operand) {
            Some(array) => self.layout().block(&array.extent, format, place),
            None => Block { place, rows: 0, cols: 0, format, fill: Fill::Full },
        }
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
        let Routine { kind, elem } = self.routine;
        kind.flops_per_term() * elem.flops_per_real_flop() * self.m as f64 * self.n as f64 * self.k as f64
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

    /// The bytes that its matrices hold. An output that is also read counts once.
    pub fn footprint_bytes(&self) -> f64 {
        let (read, written) = self.traffic_bytes();
        if self.reads_c() { read } else { read + written }
    }

    /// The column-major call that computes the same bytes as this one does on row-major matrices.
    pub fn folded(mut self) -> Self {
        std::mem::swap(&mut self.m, &mut self.n);
        self.uplo = self.uplo.other();
        self.side = self.side.other();
        match self.routine.kind {
            Kind::Gemm | Kind::Gemmtr => {
                std::mem::swap(&mut self.a, &mut self.b);
                std::mem::swap(&mut self.transa, &mut self.transb);
            }
            Kind::Syrk | Kind::Herk | Kind::Syr2k | Kind::Her2k => {
                self.transa = if self.transa == Trans::N { self.mirror() } else { Trans::N };
                if self.routine.kind == Kind::Her2k {
                    self.alpha = self.alpha.conj();
                }
            }
            Kind::Symm | Kind::Hemm | Kind::Trmm | Kind::Trsm => {}
        }
        self
    }

    /// The transposition under which the routine's symmetric or Hermitian matrix equals itself.
    pub fn mirror(&self) -> Trans {
        if self.routine.kind.is_hermitian() { Trans::C } else { Trans::T }
    }
}

impl<P> std::fmt::Display for Call<P> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}x{}x{}", self.routine, self.m, self.n, self.k)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::op::Diagonal;

    fn shaped(name: &str) -> Call<()> {
        Call::shaped(name.parse().unwrap(), 2, 3, 5)
    }

    #[test]
    fn the_table_gives_each_operand_its_shape() {
        let shapes = |call: Call<()>| Operand::ALL.map(|operand| [call.block(operand).rows, call.block(operand).cols]);
        assert_eq!(shapes(Call { transb: Trans::T, ..shaped("dgemm") }), [[2, 5], [3, 5], [2, 3]]);
        assert_eq!(shapes(Call { transa: Trans::T, ..shaped("dsyr2k") }), [[5, 3], [5, 3], [3, 3]]);
        assert_eq!(
            shapes(Call { side: Side::Right, ..shaped("dtrsm") }.with_implied_sizes()),
            [[3, 3], [0, 0], [2, 3]]
        );
        assert_eq!(shaped("zhemm").block(Operand::A).fill, Fill::Mirrored(Uplo::Lower, Diagonal::Real));
    }

    #[test]
    fn flops_are_the_textbooks() {
        let names = ["dgemm", "zgemm", "dsymm", "dsyrk", "dsyr2k", "dtrmm"];
        assert_eq!(names.map(|name| shaped(name).flops()), [60.0, 240.0, 24.0, 45.0, 90.0, 12.0]);
    }

    #[test]
    fn folding_twice_changes_nothing() {
        for routine in Routine::with_gemmtr() {
            let call = Call { alpha: Scalar::new(1.0, 2.0), ..Call::shaped(routine, 2, 3, 5) }.at_origins();
            assert!(call.folded() != call && call.folded().folded() == call, "{routine}");
        }
    }
}
