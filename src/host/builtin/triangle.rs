//! trmm and trsm on a small triangle, by substitution.

use super::number::{Number, Strided};
use crate::op::{Call, cuts};
use crate::routine::{Diag, Kind, Side, Trans};

/// The largest triangle that this takes.
pub const ORDER: usize = 16;

/// # Safety
/// The call's matrices are as BLAS requires, and its triangle is of at most [`ORDER`].
pub unsafe fn run<T: Number>(call: &Call) {
    let (a, x) = (Strided::<T>::new(call.a, call.transa), Strided::<T>::new(call.c, Trans::N));
    // X op(A) is the transpose of op(A)' X', so the triangle is always on the left of `count` columns.
    let (a, x, count) = if call.side == Side::Left { (a, x, call.n) } else { (a.transposed(), x.transposed(), call.m) };
    let alpha = T::narrowed(call.alpha);
    // This many columns go together, so that the inner loops are vectors.
    const LANES: usize = 16;
    let (order, solving) = (call.k, call.routine.kind == Kind::Trsm);
    let mut rows = [[T::zero(); LANES]; ORDER];
    for cols in cuts(count, LANES) {
        // SAFETY: elements of X, and of A only its triangle, and its diagonal unless that is implied.
        unsafe {
            for (row, lanes) in rows[..order].iter_mut().enumerate() {
                for (lane, col) in lanes.iter_mut().zip(cols.clone()) {
                    *lane = if alpha.is_one() { x.get(row, col) } else { alpha * x.get(row, col) };
                }
            }
            for turn in 0..order {
                let row = if call.runs_backward() { order - 1 - turn } else { turn };
                let diagonal = (call.diag == Diag::NonUnit).then(|| a.get(row, row));
                let mut lanes = rows[row];
                if let Some(diagonal) = diagonal.filter(|_| !solving) {
                    lanes = lanes.map(|lane| lane * diagonal);
                }
                for other in if call.depends_on_later() { row + 1..order } else { 0..row } {
                    let factor = if solving { T::zero() - a.get(row, other) } else { a.get(row, other) };
                    lanes.iter_mut().zip(rows[other]).for_each(|(lane, known)| *lane += factor * known);
                }
                if let Some(diagonal) = diagonal.filter(|_| solving) {
                    lanes = lanes.map(|lane| lane.over(diagonal));
                }
                rows[row] = lanes;
                lanes.iter().zip(cols.clone()).for_each(|(lane, col)| *x.at(row, col) = *lane);
            }
        }
    }
}
