//! Writing a program.

use super::program::{Arrangement, Held, Output, Program, Requirement, Source, Step};
use crate::op::{Block, Call, Fill, Origin, Primitive, Problem, SolverCall};
use crate::plan::{Slot, View};
use crate::routine::{Diag, Format, Kind, Operand, Role, Routine, Scalar, Side, Trans, Uplo};
use std::ops::Range;

/// A matrix on the device.
#[derive(Clone, Copy)]
pub struct Array {
    pub view: View<Slot>,
    pub rows: usize,
    pub cols: usize,
}

impl Array {
    /// Its first rows.
    pub fn top(self, rows: usize) -> Self {
        Self { rows, ..self }
    }

    /// The rows after those.
    pub fn below(self, rows: usize) -> Self {
        Self { view: View { offset: self.view.offset + rows, ..self.view }, rows: self.rows - rows, ..self }
    }

    /// The columns after its first.
    pub fn beyond(self, cols: usize) -> Self {
        Self {
            view: View { offset: self.view.offset + cols * self.view.ld, ..self.view },
            cols: self.cols - cols,
            ..self
        }
    }
}

/// One triangle of an array, as a factor.
#[derive(Clone, Copy)]
pub struct Triangle {
    pub array: Array,
    pub uplo: Uplo,
    pub trans: Trans,
    pub diag: Diag,
}

impl Triangle {
    /// As it is stored, with its diagonal.
    pub fn of(array: Array, uplo: Uplo) -> Self {
        Self { array, uplo, trans: Trans::N, diag: Diag::NonUnit }
    }

    pub fn with(self, trans: Trans) -> Self {
        Self { trans, ..self }
    }
}

/// The program of one problem, so far.
pub struct Builder {
    pub problem: Problem,
    pub program: Program,
}

impl Builder {
    fn slot(&mut self, rows: usize, cols: usize, format: Format) -> Array {
        let block = Block { place: (), rows, cols, format, fill: Fill::Full };
        self.program.slots.push(block);
        Array {
            view: View { buffer: Slot(self.program.slots.len() - 1), offset: 0, ld: block.packed_ld() },
            rows,
            cols,
        }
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
        self.program.steps.push(Step::Upload(source, array.view.buffer));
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
        // With one more element between its columns, the first row is the diagonal.
        let diagonal = Array { view: View { ld: square.view.ld + 1, ..square.view }, ..square.top(1) };
        self.multiply(diagonal, (one, Trans::N), (column, Trans::T));
        square
    }

    pub fn identity(&mut self, order: usize) -> Array {
        let ones = self.constant(order, Scalar::ONE);
        self.diagonal(ones)
    }

    /// `c` becomes op(`a`) op(`b`).
    pub fn multiply(&mut self, c: Array, (a, transa): (Array, Trans), (b, transb): (Array, Trans)) {
        let k = if transa == Trans::N { a.cols } else { a.rows };
        let gemm = Call::shaped(Routine::new(self.problem.elem, Kind::Gemm), c.rows, c.cols, k);
        self.program.steps.push(Step::Kernel(Call { transa, transb, ..gemm }.placed([a.view, b.view, c.view])));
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
        self.program.downloads.push((array.view.buffer, cols));
        self.program.steps.push(Step::Download(held));
        held
    }

    pub fn download(&mut self, array: Array) -> Held {
        self.download_columns(array, 0..array.cols)
    }

    pub fn output(&mut self, output: Output) {
        self.program.outputs.push(output);
    }

    /// Downloads an array that is to be all of one of the caller's matrices.
    pub fn give(&mut self, array: Array, operand: Operand, arrangement: Arrangement) -> Held {
        let held = self.download(array);
        self.output(Output::Matrix(held, self.whole(operand), arrangement));
        held
    }

    /// The same for a list.
    pub fn give_list(&mut self, array: Array, role: Role) -> Held {
        let held = self.download(array);
        self.output(Output::List(held, role, 0));
        held
    }
}
