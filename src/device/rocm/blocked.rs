//! The steps of a solver call on AMD's cards.
//!
//! rocBLAS's trsm inverts diagonal blocks, and so loses accuracy on an ill-conditioned factor. rocSOLVER
//! uses it in getrs, and in getrf and potrf of a large matrix. So it gets only row swaps and narrow panels,
//! and the back end's own kernels do the rest.

use crate::device::RawBuffer;
use crate::device::streams::MOST_FETCHED;
use crate::op::{Call, Place, Primitive, SolverCall, cuts};
use crate::plan::View;
use crate::routine::{Diag, Elem, Kind, Routine, Scalar, Side, Trans, Uplo};
use libc::c_int;
use std::ops::Range;

/// rocSOLVER substitutes in a potrf up to order 1216, and in a getrf below 2048.
const PANEL: usize = 1024;
const _: () = assert!(PANEL <= MOST_FETCHED);

type Matrix = View<RawBuffer>;

pub enum Step {
    /// One of rocSOLVER's routines, other than getrs.
    Routine(SolverCall<Matrix>),
    /// Ends the call unless that routine's `info` is 0, since the next overwrites it.
    RequireSuccess,
    /// Makes a panel's pivots count from the matrix's first row.
    Renumber {
        pivots: Matrix,
        count: usize,
        first_row: usize,
    },
    Swap(Swaps),
    Kernel(Call<Matrix>),
}

/// A call of laswp.
pub struct Swaps {
    pub elem: Elem,
    pub matrix: Matrix,
    pub cols: usize,
    pub pivots: Matrix,
    /// Which of the pivots.
    pub steps: Range<usize>,
    pub is_backward: bool,
}

/// What computes `call`, in order.
pub fn steps(call: &SolverCall<Matrix>) -> Vec<Step> {
    let elem = call.elem;
    match call.primitive {
        Primitive::Getrs { trans, n, nrhs, a, pivots, b } => {
            let trsm = Call { transa: trans, ..shaped(elem, Kind::Trsm, [n, nrhs, n], [a, a, b]) };
            let lower = Step::Kernel(Call { uplo: Uplo::Lower, diag: Diag::Unit, ..trsm });
            let upper = Step::Kernel(Call { uplo: Uplo::Upper, diag: Diag::NonUnit, ..trsm });
            let swaps =
                |is_backward| Step::Swap(Swaps { elem, matrix: b, cols: nrhs, pivots, steps: 0..n, is_backward });
            match trans {
                Trans::N => vec![swaps(false), lower, upper],
                Trans::T | Trans::C => vec![upper, lower, swaps(true)],
            }
        }
        Primitive::Getrf { m, n, a, pivots } if m.min(n) > PANEL => {
            cuts(m.min(n), PANEL).flat_map(|panel| lu_panel(elem, [m, n], a, pivots, panel)).collect()
        }
        Primitive::Potrf { uplo, n, a } if n > PANEL => {
            cuts(n, PANEL).flat_map(|panel| cholesky_panel(elem, uplo, n, a, panel)).collect()
        }
        _ => vec![Step::Routine(*call)],
    }
}

fn shaped(elem: Elem, kind: Kind, [m, n, k]: [usize; 3], places: [Matrix; 3]) -> Call<Matrix> {
    Call::shaped(Routine::new(elem, kind), m, n, k).placed(places)
}

/// The same product, taken from what C holds.
fn subtracted(product: Call<Matrix>) -> Call<Matrix> {
    Call { alpha: -Scalar::ONE, beta: Scalar::ONE, ..product }
}

/// Factors some columns, swaps the rows on either side, solves for the block beside them, and updates the rest.
fn lu_panel(elem: Elem, [m, n]: [usize; 2], a: Matrix, pivots: Matrix, panel: Range<usize>) -> Vec<Step> {
    let (Range { start, end }, width) = (panel.clone(), panel.len());
    let at = |row, col| a.at(row, col, elem.output());
    let own_pivots = pivots.plus(start * size_of::<c_int>());
    let primitive = Primitive::Getrf { m: m - start, n: width, a: at(start, start), pivots: own_pivots };
    let mut steps = vec![
        Step::Routine(SolverCall::native(elem, primitive)),
        Step::RequireSuccess,
        Step::Renumber { pivots: own_pivots, count: width, first_row: start },
    ];
    for cols in [0..start, end..n].into_iter().filter(|cols| !cols.is_empty()) {
        let (matrix, cols) = (at(0, cols.start), cols.len());
        steps.push(Step::Swap(Swaps { elem, matrix, cols, pivots, steps: panel.clone(), is_backward: false }));
    }
    let trsm = shaped(elem, Kind::Trsm, [width, n - end, width], [at(start, start), at(start, end), at(start, end)]);
    let update = shaped(elem, Kind::Gemm, [m - end, n - end, width], [at(end, start), at(start, end), at(end, end)]);
    let kernels = [Call { uplo: Uplo::Lower, diag: Diag::Unit, ..trsm }, subtracted(update)];
    steps.extend(kernels.into_iter().filter(|kernel| !kernel.is_degenerate()).map(Step::Kernel));
    steps
}

/// Factors a diagonal block, solves for the border beside or below it, and updates the rest. That scribbles on
/// the other triangle.
fn cholesky_panel(elem: Elem, uplo: Uplo, n: usize, a: Matrix, panel: Range<usize>) -> Vec<Step> {
    let (Range { start, end }, width, rest) = (panel.clone(), panel.len(), n - panel.end);
    let at = |row, col| a.at(row, col, elem.output());
    let primitive = Primitive::Potrf { uplo, n: width, a: at(start, start) };
    let mut steps = vec![Step::Routine(SolverCall::native(elem, primitive))];
    if rest == 0 {
        return steps;
    }
    let (adjoint, rank_k) = if elem.is_complex() { (Trans::C, Kind::Herk) } else { (Trans::T, Kind::Syrk) };
    let (side, sizes, border, transa) = match uplo {
        Uplo::Upper => (Side::Left, [width, rest, width], at(start, end), adjoint),
        Uplo::Lower => (Side::Right, [rest, width, width], at(end, start), Trans::N),
    };
    let trsm =
        Call { side, uplo, transa: adjoint, ..shaped(elem, Kind::Trsm, sizes, [at(start, start), border, border]) };
    let update = Call { uplo, transa, ..shaped(elem, rank_k, [rest, rest, width], [border, border, at(end, end)]) };
    steps.extend([Step::RequireSuccess, Step::Kernel(Call { k: width, ..trsm })]);
    steps.extend(subtracted(update).lowered().into_iter().map(Step::Kernel));
    steps
}
