//! Writing a program.

use super::array::{Array, Triangle};
use super::program::{Arrangement, Held, Output, Program, Requirement, Source, Step};
use crate::op::{Block, Call, Factoring, Fill, Origin, Primitive, Problem, SolverCall, cuts};
use crate::plan::{Slot, View};
use crate::routine::{Format, Kind, Operand, Role, Routine, Scalar, Side, Trans, Uplo};
use std::ops::Range;

/// Back ends have no kernel that transposes. A product with an identity of this order does it, one
/// panel at a time, and is exact.
const TRANSPOSED_PANEL: usize = 512;

/// A factor of a product.
type Factor = (Array, Trans);

/// The program of one problem, so far.
pub struct Builder {
    pub problem: Problem,
    pub program: Program,
}

impl Builder {
    fn slot(&mut self, rows: usize, cols: usize, format: Format) -> Array {
        let block = Block { place: (), rows, cols, format, fill: Fill::Full };
        self.program.slots.push(block);
        Array { view: View::new(Slot(self.program.slots.len() - 1), block.packed_ld()), rows, cols, format }
    }

    /// A new array in the problem's type, with arbitrary contents.
    pub fn array(&mut self, rows: usize, cols: usize) -> Array {
        self.slot(rows, cols, self.problem.elem.output())
    }

    /// The same for real values.
    pub fn values(&mut self, count: usize) -> Array {
        self.slot(count, 1, self.problem.elem.output().real())
    }

    /// The same for pivots.
    pub fn pivots(&mut self) -> Array {
        self.slot(self.problem.shorter(), 1, Format::F64)
    }

    /// All of one of the caller's matrices.
    pub fn whole(&self, operand: Operand) -> Block<Origin> {
        self.problem.block(operand).expect("the driver has that matrix").placed(Origin::of(operand))
    }

    pub fn fill(&mut self, array: Array, source: Source) -> Array {
        self.program.steps.push(Step::Upload(source, array.slot()));
        array
    }

    /// A new array with a copy of `part`.
    pub fn upload(&mut self, part: Block<Origin>) -> Array {
        let array = self.array(part.rows, part.cols);
        self.fill(array, Source::Matrix(part))
    }

    /// A new array with a copy of A, or of its adjoint if A has more columns than rows.
    pub fn upload_tall(&mut self) -> Array {
        let (a, array) = (self.whole(Operand::A), self.array(self.problem.longer(), self.problem.shorter()));
        self.fill(array, if self.is_wide() { Source::Adjoint(a) } else { Source::Matrix(a) })
    }

    pub fn is_wide(&self) -> bool {
        self.problem.layout.m < self.problem.layout.n
    }

    fn constant(&mut self, count: usize, value: Scalar) -> Array {
        let array = self.array(count, 1);
        self.fill(array, Source::Constant(value))
    }

    /// Sets an array to zero, as the product of two columns of zeros: back ends have no kernel that fills.
    pub fn clear(&mut self, array: Array) {
        if array.rows > 0 && array.cols > 0 {
            let zeros = self.constant(array.rows.max(array.cols), Scalar::ZERO);
            self.multiply(array, (zeros.top(array.rows), Trans::N), (zeros.top(array.cols), Trans::T));
        }
    }

    /// A new square array with this column on its diagonal.
    pub fn diagonal(&mut self, column: Array) -> Array {
        let (square, one) = (self.array(column.rows, column.rows), self.constant(1, Scalar::ONE));
        self.clear(square);
        self.multiply(square.diagonal(), (one, Trans::N), (column, Trans::T));
        square
    }

    pub fn identity(&mut self, order: usize) -> Array {
        let ones = self.constant(order, Scalar::ONE);
        self.diagonal(ones)
    }

    fn gemm(&self, c: Array, (a, transa): Factor, (b, transb): Factor) -> Call<View<Slot>> {
        let k = if transa == Trans::N { a.cols } else { a.rows };
        let gemm = Call::shaped(Routine::new(self.problem.elem, Kind::Gemm), c.rows, c.cols, k);
        Call { transa, transb, ..gemm }.placed([a.view, b.view, c.view])
    }

    /// `c` becomes op(`a`) op(`b`).
    pub fn multiply(&mut self, c: Array, a: Factor, b: Factor) {
        self.program.steps.push(Step::Kernel(self.gemm(c, a, b)));
    }

    /// `c` becomes the mean of itself and op(`a`) op(`b`).
    fn average(&mut self, c: Array, a: Factor, b: Factor) {
        let half = Scalar::from(0.5);
        self.program.steps.push(Step::Kernel(Call { alpha: half, beta: half, ..self.gemm(c, a, b) }));
    }

    /// A new array with the adjoint of a square one.
    pub fn adjoint_of(&mut self, square: Array) -> Array {
        let (n, adjoint) = (square.rows, self.problem.adjoint());
        let (result, identity) = (self.array(n, n), self.identity(n.min(TRANSPOSED_PANEL)));
        for panel in cuts(n, TRANSPOSED_PANEL) {
            let identity = (identity.block(0..panel.len(), 0..panel.len()), Trans::N);
            self.multiply(result.block(0..n, panel.clone()), (square.block(panel, 0..n), adjoint), identity);
        }
        result
    }

    /// Overwrites one triangle of a square array with that of its Hermitian part, (C + C^H) / 2.
    pub fn symmetrize(&mut self, square: Array, uplo: Uplo) {
        let (n, adjoint) = (square.rows, self.problem.adjoint());
        let (mirrored, identity) = (self.array(n, n.min(TRANSPOSED_PANEL)), self.identity(n.min(TRANSPOSED_PANEL)));
        // Of the other triangle, a panel overwrites only its own diagonal block, which no other reads.
        for panel in cuts(n, TRANSPOSED_PANEL) {
            let rows = match uplo {
                Uplo::Lower => panel.start..n,
                Uplo::Upper => 0..panel.end,
            };
            let identity = (identity.block(0..panel.len(), 0..panel.len()), Trans::N);
            let mirrored = mirrored.block(0..rows.len(), 0..panel.len());
            self.multiply(mirrored, (square.block(panel.clone(), rows.clone()), adjoint), identity);
            self.average(square.block(rows, panel), (mirrored, Trans::N), identity);
        }
    }

    /// Downloads the product of an array with a random vector. That has about the size of the array's rows,
    /// and is not finite if any element is not.
    fn probe(&mut self, array: Array) -> Held {
        let (random, product) = (self.array(array.cols, 1), self.array(array.rows, 1));
        self.fill(random, Source::Random);
        self.multiply(product, (array, Trans::N), (random, Trans::N));
        self.download(product)
    }

    /// Scales an array by a power of two, so that its norm is about 1. Gives the probe that says by which.
    pub fn normalize(&mut self, array: Array) -> Held {
        let (probe, zeros) = (self.probe(array), self.constant(array.rows.max(array.cols), Scalar::ZERO));
        let nothing_added = self.gemm(array, (zeros.top(array.rows), Trans::N), (zeros.top(array.cols), Trans::T));
        self.program.steps.push(Step::Scale(nothing_added, probe));
        probe
    }

    /// Solvers have called NaN a success. The CPU then says what `info` is.
    pub fn require_finite(&mut self, array: Array) {
        let probe = self.probe(array);
        self.require(Requirement::Finite(probe));
    }

    /// Overwrites `x` with its product with a triangle (trmm), or with that triangle's inverse (trsm).
    pub fn triangular(&mut self, kind: Kind, side: Side, triangle: Triangle, x: Array) {
        let Triangle { array, uplo, trans: transa, diag } = triangle;
        let shaped = Call::shaped(Routine::new(self.problem.elem, kind), x.rows, x.cols, 0);
        let call = Call { side, uplo, transa, diag, ..shaped }.with_implied_sizes();
        self.program.steps.push(Step::Kernel(call.placed([array.view, x.view, x.view])));
    }

    /// Overwrites `x` with the solution for a triangle on its left.
    pub fn solve(&mut self, triangle: Triangle, x: Array) {
        self.triangular(Kind::Trsm, Side::Left, triangle, x);
    }

    pub fn call(&mut self, primitive: Primitive<Array>) {
        let call = SolverCall { elem: self.problem.elem, primitive };
        self.program.steps.push(Step::Solver(call.placed(|array| array.view)));
    }

    pub fn require(&mut self, requirement: Requirement) {
        self.program.steps.push(Step::Require(requirement));
    }

    pub fn download_columns(&mut self, array: Array, cols: Range<usize>) -> Held {
        let held = Held(self.program.downloads.len());
        self.program.downloads.push((array.slot(), cols));
        self.program.steps.push(Step::Download(held));
        held
    }

    pub fn download(&mut self, array: Array) -> Held {
        self.download_columns(array, 0..array.cols)
    }

    pub fn output(&mut self, output: Output) {
        self.program.outputs.push(output);
    }

    /// Downloads an array that is to be this part of one of the caller's matrices, if it is finite.
    pub fn give_part(&mut self, array: Array, part: Block<Origin>, arrangement: Arrangement) -> Held {
        self.require_finite(array);
        let held = self.download(array);
        self.output(Output::Matrix(held, part, arrangement));
        held
    }

    /// The same for all of one.
    pub fn give(&mut self, array: Array, operand: Operand, arrangement: Arrangement) -> Held {
        self.give_part(array, self.whole(operand), arrangement)
    }

    /// The same for LU's or Cholesky's factors, which are judged by their diagonal: whatever goes wrong reaches that.
    pub fn give_factors(&mut self, array: Array, operand: Operand, factoring: Factoring) {
        let held = self.download(array);
        self.require(Requirement::Factored(held, factoring));
        self.output(Output::Matrix(held, self.whole(operand), Arrangement::Plain));
    }

    /// Downloads an array that is to be one of the caller's lists.
    pub fn give_list(&mut self, array: Array, role: Role) -> Held {
        let held = self.download(array);
        self.output(Output::List(held, role, 0));
        held
    }
}
