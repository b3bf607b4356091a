//! Writing the plan of a LAPACK call, in terms of whole arrays.

use super::array::{Array, Triangle};
use crate::op::{Block, Call, Factoring, Fill, Goal, Origin, Primitive, Problem, SolverCall, cuts};
use crate::plan::limits::{ELEMENT_LIMIT, Limits};
use crate::plan::step::{Action, Download, DownloadId, Kernel, Location, PerQueue, Requirement, Source, Upload};
use crate::plan::unit::{Arrangement, Output, Unit};
use crate::plan::variant::Fetch;
use crate::plan::view::View;
use crate::plan::whole::Plan;
use crate::routine::{Format, Kind, Operand, Role, Routine, Scalar, Side, Trans, Uplo};
use std::ops::Range;

/// Back ends have no kernel that transposes. A product with an identity of this order does it, one
/// panel at a time, and is exact.
const TRANSPOSED_PANEL: usize = 512;

/// op(X), for an array X.
type Operator = (Array, Trans);

/// The plan of one problem, so far.
pub struct Builder<'a> {
    pub problem: Problem,
    plan: &'a mut Plan,
    pub limits: &'a Limits,
    /// The array that each slot holds. Pivots have the format of a double: no integer is wider.
    arrays: Vec<Block<()>>,
    outputs: Vec<Output>,
    /// Where the last probe was left. The next of its length goes there too.
    last_probe: Option<Array>,
    last_steps: PerQueue<Option<usize>>,
}

impl<'a> Builder<'a> {
    pub fn new(plan: &'a mut Plan, problem: &Problem, limits: &'a Limits) -> Self {
        Self {
            problem: *problem,
            plan,
            limits,
            arrays: Vec::new(),
            outputs: Vec::new(),
            last_probe: None,
            last_steps: PerQueue::default(),
        }
    }

    /// Commits the outputs, if their lists are sane. `None` if an array is too large for a kernel to index.
    pub fn finish(self) -> Option<()> {
        for output in &self.outputs {
            match *output {
                Output::List(_, Role::Pivots, _) if self.problem.goal() == Goal::FactorIndefinite => {}
                Output::List(id, Role::Pivots, _) => self.plan.require(Requirement::PivotsInRange(id)),
                Output::List(id, ..) | Output::Rank(id) => self.plan.require(Requirement::Finite(id)),
                Output::Eigenvalues(spectrum) => {
                    self.plan.require(Requirement::Finite(spectrum.scaled));
                    self.plan.require(Requirement::Finite(spectrum.probe));
                }
                Output::Matrix(..) | Output::LinpackForm(_) | Output::SchurForm(_) => {}
            }
        }
        self.plan.units.push(Unit::Results(self.outputs));
        self.plan.commit(0);
        self.arrays.iter().all(|array| array.packed_ld().saturating_mul(array.cols) < ELEMENT_LIMIT).then_some(())
    }

    /// Adds a step that follows all before it. The first upload to a slot need not, since nothing has used that.
    fn push(&mut self, action: Action) {
        let queue = action.queue().expect("only what is queued is added here");
        let is_first = |upload: &Upload| self.plan.uploads().all(|earlier| earlier.slot != upload.slot);
        let needs =
            if matches!(&action, Action::Upload(it) if is_first(it)) { PerQueue::default() } else { self.last_steps };
        self.last_steps[queue] = Some(self.plan.push(action, needs));
    }

    fn launch(&mut self, call: Call<Location>) {
        for kernel in self.plan.kernels_for(call, self.limits) {
            self.push(Action::Launch(kernel));
        }
    }

    fn slot(&mut self, rows: usize, cols: usize, format: Format) -> Array {
        let array = Block { place: (), rows, cols, format, fill: Fill::Full };
        let bytes = array.packed_column_bytes().saturating_mul(cols);
        self.arrays.push(array);
        let place = Location::Slot(View::new(self.plan.add_slot(bytes), bytes, array.packed_ld()));
        Array { place, rows, cols, format }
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
        self.problem.block(operand).expect("the routine has that matrix").placed(Origin::of(operand))
    }

    pub fn fill(&mut self, array: Array, source: Source) -> Array {
        let cols = if let Source::Matrix(part) = source { part.cols } else { array.cols };
        let image = Block { cols, ..self.arrays[array.slot().0] };
        self.push(Action::Upload(Upload { source, image, slot: array.slot(), offset_bytes: 0 }));
        array
    }

    /// A new array with a copy of `part`, or the copy that the device has kept, which must not be written.
    pub fn upload(&mut self, part: Block<Origin>) -> Array {
        if self.plan.variant.transfer.fetch(part.place.operand) == Fetch::Kept {
            self.require(Requirement::CopiesCurrent);
            return Array {
                place: Location::InPlace(part.place),
                rows: part.rows,
                cols: part.cols,
                format: part.format,
            };
        }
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

    fn gemm(&self, c: Array, (a, transa): Operator, (b, transb): Operator) -> Call<Location> {
        let k = if transa == Trans::N { a.cols } else { a.rows };
        let gemm = Call::shaped(Routine::new(self.problem.elem, Kind::Gemm), c.rows, c.cols, k);
        Call { transa, transb, ..gemm }.placed([a.place, b.place, c.place])
    }

    /// `c` becomes op(`a`) op(`b`).
    pub fn multiply(&mut self, c: Array, a: Operator, b: Operator) {
        self.launch(self.gemm(c, a, b));
    }

    /// `c` becomes the mean of itself and op(`a`) op(`b`).
    fn average(&mut self, c: Array, a: Operator, b: Operator) {
        let half = Scalar::from(0.5);
        self.launch(Call { alpha: half, beta: half, ..self.gemm(c, a, b) });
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
    fn probe(&mut self, array: Array) -> DownloadId {
        let product =
            self.last_probe.filter(|last| last.rows == array.rows).unwrap_or_else(|| self.array(array.rows, 1));
        self.last_probe = Some(product);
        let random = self.array(array.cols, 1);
        self.fill(random, Source::Random);
        self.multiply(product, (array, Trans::N), (random, Trans::N));
        self.download(product)
    }

    /// Scales an array by a power of two, so that its norm is about 1. Gives the probe that says by which.
    pub fn normalize(&mut self, array: Array) -> DownloadId {
        let (probe, zeros) = (self.probe(array), self.constant(array.rows.max(array.cols), Scalar::ZERO));
        let nothing_added = self.gemm(array, (zeros.top(array.rows), Trans::N), (zeros.top(array.cols), Trans::T));
        self.push(Action::Launch(Kernel::Scale(nothing_added, probe)));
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
        self.launch(call.placed([array.place, x.place, x.place]));
    }

    /// Overwrites `x` with the solution for a triangle on its left.
    pub fn solve(&mut self, triangle: Triangle, x: Array) {
        self.triangular(Kind::Trsm, Side::Left, triangle, x);
    }

    pub fn call(&mut self, primitive: Primitive<Array>) {
        let call = SolverCall { elem: self.problem.elem, emulate: self.plan.variant.emulate, primitive };
        self.push(Action::Launch(Kernel::Solver(call.placed(|array| array.place))));
    }

    pub fn require(&mut self, requirement: Requirement) {
        self.plan.require(requirement);
    }

    pub fn download_columns(&mut self, array: Array, cols: Range<usize>) -> DownloadId {
        let image = Block { cols: cols.len(), ..self.arrays[array.slot().0] };
        let offset_bytes = cols.start * image.packed_column_bytes();
        let id = self.plan.add_download(Download { image, slot: array.slot(), offset_bytes });
        self.push(Action::Download(id));
        id
    }

    pub fn download(&mut self, array: Array) -> DownloadId {
        self.download_columns(array, 0..array.cols)
    }

    pub fn output(&mut self, output: Output) {
        self.outputs.push(output);
    }

    /// Downloads an array that is to be this part of one of the caller's matrices, if it is finite.
    pub fn give_part(&mut self, array: Array, part: Block<Origin>, arrangement: Arrangement) -> DownloadId {
        self.require_finite(array);
        let id = self.download(array);
        self.output(Output::Matrix(id, part, arrangement));
        id
    }

    /// The same for all of one.
    pub fn give(&mut self, array: Array, operand: Operand, arrangement: Arrangement) -> DownloadId {
        self.give_part(array, self.whole(operand), arrangement)
    }

    /// The same for LU's or Cholesky's factors, which are judged by their diagonal: whatever goes wrong reaches that.
    pub fn give_factors(&mut self, array: Array, operand: Operand, factoring: Factoring) {
        let id = self.download(array);
        self.require(Requirement::Factored(id, factoring));
        self.output(Output::Matrix(id, self.whole(operand), Arrangement::Plain));
    }

    /// Says that later solves may read these factors where they are.
    pub fn leave_factors(&mut self, array: Array) {
        self.plan.factors = Some(array.slot());
    }

    /// Downloads an array that is to be one of the caller's lists.
    pub fn give_list(&mut self, array: Array, role: Role) -> DownloadId {
        let id = self.download(array);
        self.output(Output::List(id, role, 0));
        id
    }
}
