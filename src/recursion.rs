//! LU and Cholesky, where no solver takes them whole. OpenBLAS and MKL make the products of these routines internally,
//! where no preload sees them, so we factor recursively: panels go to the caller's LAPACK, and the updates, which have
//! a large inner dimension, go through our routing.

use crate::host::Arguments;
use crate::op::{
    Block, Call, Diagonal, Factoring, Fill, Layout, List, Origin, Place, Problem, Stage, Swaps, Task, ValidCall, cuts,
};
use crate::routine::{Diag, Format, Intent, Kind, Operand, Role, Routine, Scalar, Side, Trans, Uplo};
use crate::sys::dl::Address;
use crate::sys::{deferral, threads};
use std::ops::Range;

/// One thread swaps the rows of this many columns at a time.
const SWAPPED_COLUMNS: usize = 64;
/// Fewer swaps than this are not worth waking a thread for.
const LEAST_THREADED_SWAPS: usize = 1 << 16;

/// What the recursion stands on.
pub trait Backing {
    /// Whether a panel should be halved.
    fn should_split(&self, panel: &Problem) -> bool;

    /// Runs a level-3 call.
    fn update(&mut self, call: &ValidCall);
}

/// The caller's own getrf or potrf.
#[derive(Clone, Copy)]
pub struct PanelRoutine(Address);

impl PanelRoutine {
    /// # Safety
    /// This is the routine of the factoring that it will be used for, in that problem's type and its pivots' width.
    pub unsafe fn new(function: Address) -> Self {
        Self(function)
    }
}

/// LAPACK's `info`: 0, or the step, counted from 1, at which a factoring failed.
pub type Info = usize;

/// Runs a task. Without a routine for its panels, the recursion goes down to single columns.
pub fn run(task: &Task, panel_routine: Option<PanelRoutine>, backing: &mut impl Backing) -> Info {
    let Layout { m, n, k: nrhs, .. } = task.problem.layout;
    if m == 0 || n == 0 {
        return 0;
    }
    let mut recursion = Recursion { task, panel_routine, backing };
    let b = Origin::of(Operand::B);
    for stage in task.problem.stages() {
        match stage {
            Stage::Factor(factoring) => {
                let whole = Problem::laid_out(task.problem.elem, factoring.kind(), &task.problem.layout);
                if let info @ 1.. = recursion.factor(factoring, &whole, 0) {
                    return info;
                }
            }
            Stage::SwapRows(swaps) => task.swap_rows(b, n, nrhs, 0..n, swaps),
            Stage::Solve(uplo, transa, diag) => {
                recursion.solve(Call { uplo, transa, diag, ..task.trsm(Side::Left, n, nrhs) }, in_a(0, 0), b)
            }
        }
    }
    0
}

fn in_a(row: usize, col: usize) -> Origin {
    Origin { operand: Operand::A, row, col }
}

impl Task<'_> {
    fn pivots(&self) -> List<'_> {
        self.list(Role::Pivots)
    }

    fn format(&self) -> Format {
        self.problem.elem.output()
    }

    fn shaped(&self, kind: Kind, m: usize, n: usize, k: usize) -> Call<()> {
        Call::shaped(Routine::new(self.problem.elem, kind), m, n, k)
    }

    fn trsm(&self, side: Side, m: usize, n: usize) -> Call<()> {
        Call { side, ..self.shaped(Kind::Trsm, m, n, 0) }.with_implied_sizes()
    }

    /// Makes the swaps of some `steps` in the `rows` by `cols` block at `corner`. Steps and pivots count from its row.
    fn swap_rows(&self, corner: Origin, rows: usize, cols: usize, steps: Range<usize>, swaps: Swaps) {
        unsafe fn swap<const BYTES: usize>(column: *mut u8, pairs: &[(usize, usize)]) {
            let column = column.cast::<[u8; BYTES]>();
            // SAFETY: both rows are in the column.
            pairs.iter().for_each(|&(row, other)| unsafe { column.add(row).swap(column.add(other)) });
        }
        let format = self.format();
        let block =
            *self.matrices.locate(&Block { place: corner, rows, cols, format, fill: Fill::Full }, Intent::InOut);
        let pivots = self.pivots();
        let mut pairs: Vec<_> =
            steps.map(|row| (row, pivots.row(corner.row + row))).filter(|(row, other)| row != other).collect();
        assert!(pairs.iter().all(|&(row, other)| row.max(other) < rows), "a pivot names a row that is not there");
        if swaps == Swaps::Undo {
            pairs.reverse();
        }
        let swap = match format {
            Format::I8 => swap::<1>,
            Format::Bf16 => swap::<2>,
            Format::F32 | Format::I32 => swap::<4>,
            Format::F64 | Format::C32 => swap::<8>,
            Format::C64 => swap::<16>,
        };
        let chunks: Vec<_> = cuts(cols, SWAPPED_COLUMNS).collect();
        let threaded = cols * pairs.len() > LEAST_THREADED_SWAPS;
        let (matrix, pairs) = (&block.place, &pairs);
        // SAFETY: the block may be written, every row is within it, and each thread has its own columns.
        let chunk =
            |index: usize| chunks[index].clone().for_each(|col| unsafe { swap(matrix.at(0, col, format).ptr, pairs) });
        threads::for_each(chunks.len(), if threaded { usize::MAX } else { 1 }, chunk);
    }
}

/// One task on its way down. Each `panel` below is a block of A that begins on the diagonal, at `start`.
struct Recursion<'a, B> {
    task: &'a Task<'a>,
    panel_routine: Option<PanelRoutine>,
    backing: &'a mut B,
}

impl<B: Backing> Recursion<'_, B> {
    fn solve(&mut self, trsm: Call<()>, triangle: Origin, x: Origin) {
        self.backing.update(&self.task.matrices.call(&trsm.placed([triangle, x, x])));
    }

    /// Subtracts a product from the block at `places[2]`.
    fn subtract(&mut self, product: Call<()>, places: [Origin; 3]) {
        let update = Call { alpha: -Scalar::ONE, beta: Scalar::ONE, ..product };
        self.backing.update(&self.task.matrices.call(&update.placed(places)));
    }

    fn factor(&mut self, factoring: Factoring, panel: &Problem, start: usize) -> Info {
        let is_single = panel.shorter() == 1;
        match (self.panel_routine.filter(|_| is_single || !self.backing.should_split(panel)), factoring) {
            (Some(routine), _) => self.factor_whole(routine, factoring, panel, start),
            (None, Factoring::Lu) if is_single => self.pivot_column(panel, start),
            (None, Factoring::Lu) => self.lu(panel, start),
            (None, Factoring::Cholesky) if is_single => self.take_root(start),
            (None, Factoring::Cholesky) => self.cholesky(panel, start),
        }
    }

    fn factor_whole(&self, routine: PanelRoutine, factoring: Factoring, panel: &Problem, start: usize) -> Info {
        let Layout { m, n, uplo, .. } = panel.layout;
        let fill = match factoring {
            Factoring::Lu => Fill::Full,
            Factoring::Cholesky => Fill::Triangle(uplo, Diagonal::Stored),
        };
        let block = Block { place: in_a(start, start), rows: m, cols: n, format: self.task.format(), fill };
        let (a, letter, mut info) =
            (self.task.matrices.locate(&block, Intent::InOut).place, usize::from(uplo.letter()), 0);
        // A little-endian library of either width reads and writes these integers alike.
        let address = |integer: &usize| std::ptr::from_ref(integer) as usize;
        let (matrix, info_address) = (a.ptr as usize, &raw mut info as usize);
        let arguments = match factoring {
            Factoring::Lu => {
                let pivots = self.task.pivots().address_of(start..start + m.min(n), Intent::Out);
                Arguments::of([address(&m), address(&n), matrix, address(&a.ld), pivots, info_address])
            }
            Factoring::Cholesky => Arguments::of([address(&letter), address(&n), matrix, address(&a.ld), info_address]),
        };
        deferral::release();
        // SAFETY: this is the routine's list, and the panel and its pivots are within the caller's arrays.
        unsafe { arguments.call(routine.0) };
        info
    }

    /// ```text
    /// | A00 A01 |    factor the left half; swap and solve A01; A11 -= A10 A01;
    /// | A10 A11 |    factor A11; swap the left half as that has swapped
    /// ```
    fn lu(&mut self, panel: &Problem, start: usize) -> Info {
        let (task, [left, rest]) = (self.task, panel.halves(Factoring::Lu));
        let (half, steps, middle) = (left.layout.n, panel.shorter(), start + left.layout.n);
        let [a00, a01, a10, a11] = [in_a(start, start), in_a(start, middle), in_a(middle, start), in_a(middle, middle)];

        let first = self.factor(Factoring::Lu, &left, start);
        task.swap_rows(a01, panel.layout.m, rest.layout.n, 0..half, Swaps::Apply);
        self.solve(
            Call { uplo: Uplo::Lower, diag: Diag::Unit, ..task.trsm(Side::Left, half, rest.layout.n) },
            a00,
            a01,
        );
        self.subtract(task.shaped(Kind::Gemm, rest.layout.m, rest.layout.n, half), [a10, a01, a11]);
        let second = self.factor(Factoring::Lu, &rest, middle);
        let pivots = task.pivots();
        (middle..start + steps).for_each(|step| pivots.set_row(step, pivots.row(step) + half));
        task.swap_rows(a00, panel.layout.m, half, half..steps, Swaps::Apply);
        if first == 0 && second != 0 { half + second } else { first }
    }

    /// LU of a single column or row.
    fn pivot_column(&self, panel: &Problem, start: usize) -> Info {
        let (task, at) = (self.task, |row| in_a(start + row, start));
        let get = |row| task.matrices.get(at(row));
        let largest =
            (1..panel.layout.m).fold(0, |best, row| if get(row).l1_norm() > get(best).l1_norm() { row } else { best });
        task.pivots().set_row(start, largest);
        let pivot = get(largest);
        if pivot == Scalar::ZERO {
            return 1;
        }
        task.swap_rows(at(0), panel.layout.m, 1, 0..1, Swaps::Apply);
        // Scaling keeps a complex division from overflowing.
        let size = pivot.re.abs().max(pivot.im.abs());
        let divided = |value: Scalar| if pivot.im == 0.0 { value / pivot.re } else { (value / size) / (pivot / size) };
        (1..panel.layout.m).for_each(|row| task.matrices.set(at(row), divided(get(row))));
        0
    }

    /// Factors A00, solves the border beside or below it, takes that from A11, and factors A11.
    fn cholesky(&mut self, panel: &Problem, start: usize) -> Info {
        let (task, uplo, [first, rest]) = (self.task, panel.layout.uplo, panel.halves(Factoring::Cholesky));
        let (half, middle) = (first.layout.n, start + first.layout.n);
        if let info @ 1.. = self.factor(Factoring::Cholesky, &first, start) {
            return info;
        }
        let (trsm, border, transa) = match uplo {
            Uplo::Upper => (task.trsm(Side::Left, half, rest.layout.n), in_a(start, middle), panel.adjoint()),
            Uplo::Lower => (task.trsm(Side::Right, rest.layout.n, half), in_a(middle, start), Trans::N),
        };
        self.solve(Call { uplo, transa: panel.adjoint(), ..trsm }, in_a(start, start), border);
        let update = Call { uplo, transa, ..task.shaped(panel.rank_k(), rest.layout.n, rest.layout.n, half) };
        self.subtract(update, [border, border, in_a(middle, middle)]);
        match self.factor(Factoring::Cholesky, &rest, middle) {
            0 => 0,
            info => half + info,
        }
    }

    /// Cholesky of a single element.
    fn take_root(&self, start: usize) -> Info {
        let (matrices, at) = (&self.task.matrices, in_a(start, start));
        let Some(square) = Some(matrices.get(at).re).filter(|square| *square > 0.0) else { return 1 };
        matrices.set(at, square.sqrt().into());
        0
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::builtin;
    use crate::op::Matrix;
    use crate::routine::{Elem, LapackKind, Width};

    /// Runs every update on the built-in BLAS, and notes its flops.
    struct Noting(Vec<u64>);

    impl Backing for Noting {
        fn should_split(&self, _: &Problem) -> bool {
            true
        }

        fn update(&mut self, call: &ValidCall) {
            self.0.push(call.flops() as u64);
            builtin::run(call);
        }
    }

    #[test]
    fn a_solve_is_right_and_makes_the_updates_that_are_priced() {
        const N: usize = 37;
        let element = |row: usize, col: usize| 1.0 / (1 + row.abs_diff(col)) as f64 + 3.0 * f64::from(row == col);
        for (kind, uplo, shift) in
            [(LapackKind::Gesv, Uplo::Lower, 5), (LapackKind::Posv, Uplo::Lower, 0), (LapackKind::Posv, Uplo::Upper, 0)]
        {
            let mut a: Vec<_> = (0..N * N).map(|at| element((at + shift) % N, at / N)).collect();
            let mut b: Vec<f64> = (0..N).map(|row| (0..N).map(|col| a[row + col * N] * col as f64).sum()).collect();
            let problem = Problem::laid_out(Elem::D, kind, &Layout { uplo, ..Layout::plain([N, N, 1]) });
            let (mut ipiv, mut lists) = ([0_i32; N], [0; Role::COUNT]);
            lists[Role::Pivots as usize] = ipiv.as_mut_ptr() as usize;
            let [a_place, b_place] = [&mut a, &mut b].map(|values| Matrix { ptr: values.as_mut_ptr().cast(), ld: N });
            // SAFETY: the arrays are locals of these sizes.
            let task = unsafe { Task::new(problem, [a_place, b_place, b_place], lists, Width::Lp64) };
            let mut made = Noting(Vec::new());
            assert_eq!(run(&task, None, &mut made), 0);
            assert!(b.iter().enumerate().all(|(row, x)| (x - row as f64).abs() < 1e-12), "{kind:?}: {b:?}");
            let mut priced: Vec<_> = problem.updates(1).iter().map(|update| update.flops() as u64).collect();
            made.0.sort_unstable();
            priced.sort_unstable();
            assert_eq!(made.0, priced);
        }
    }
}
