//! trmm and trsm on a small triangle, by substitution.

use super::number::{Number, Strided};
use crate::op::{Call, cuts};
use crate::routine::{Diag, Kind, Side, Trans};

/// The largest triangle that this takes.
pub const ORDER: usize = 16;
/// This many columns go together, so that the inner loops are vectors.
const LANES: usize = 16;

/// # Safety
/// The call's matrices are as BLAS requires, and its triangle is of at most [`ORDER`].
pub unsafe fn run<T: Number>(call: &Call) {
    let a = Strided::<T>::new(call.a, call.transa);
    let x = Strided::<T>::new(call.c, Trans::N);
    // X op(A) is the transpose of op(A)' X', so the triangle is always on the left of `count` columns.
    let (a, x, count) = match call.side {
        Side::Left => (a, x, call.n),
        Side::Right => (a.transposed(), x.transposed(), call.m),
    };
    let alpha = T::narrowed(call.alpha);
    let order = call.k;
    let solving = call.routine.kind == Kind::Trsm;
    let mut rows = [[T::zero(); LANES]; ORDER];
    for cols in cuts(count, LANES) {
        // SAFETY: every row is below `order` and every column below `count`, so within X. Of A only the
        // stored triangle is read, and the diagonal only where it is not implied.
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
                if !solving && let Some(diagonal) = diagonal {
                    lanes = lanes.map(|lane| lane * diagonal);
                }
                let others = if call.depends_on_later() { row + 1..order } else { 0..row };
                for other in others {
                    let factor = if solving { T::zero() - a.get(row, other) } else { a.get(row, other) };
                    lanes.iter_mut().zip(rows[other]).for_each(|(lane, known)| *lane += factor * known);
                }
                if solving && let Some(diagonal) = diagonal {
                    lanes = lanes.map(|lane| lane.divided_by(diagonal));
                }
                rows[row] = lanes;
                lanes.iter().zip(cols.clone()).for_each(|(lane, col)| *x.at(row, col) = *lane);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::op::Matrix;
    use crate::routine::{Scalar, Uplo};

    /// One more than go together.
    const COUNT: usize = LANES + 1;

    /// Every combination of flags, with a triangle of this order.
    fn calls(name: &str, order: usize) -> Vec<Call<()>> {
        let mut calls = Vec::new();
        for (side, m, n) in [(Side::Left, order, COUNT), (Side::Right, COUNT, order)] {
            let plain = Call::shaped(name.parse().unwrap(), m, n, order);
            for uplo in [Uplo::Upper, Uplo::Lower] {
                for transa in [Trans::N, Trans::T, Trans::C] {
                    for diag in [Diag::NonUnit, Diag::Unit] {
                        calls.push(Call { side, uplo, transa, diag, alpha: Scalar::new(2.0, -1.0), ..plain });
                    }
                }
            }
        }
        calls
    }

    /// Small integers, so that every order of summation gives the same bits.
    fn integer(index: usize) -> Scalar {
        Scalar::new((index % 7) as f64 - 3.0, (index % 5) as f64 - 2.0)
    }

    /// An element of A as it is stored: NaN where it must not be read. Division by the diagonal is exact.
    fn stored(call: &Call<()>, row: usize, col: usize) -> Scalar {
        if row == col && call.diag == Diag::NonUnit {
            Scalar::new(0.0, 2.0)
        } else if row != col && (row < col) == (call.uplo == Uplo::Upper) {
            integer(3 * row + col)
        } else {
            Scalar::from(f64::NAN)
        }
    }

    /// An element of op(A), as BLAS defines it.
    fn op_a(call: &Call<()>, row: usize, col: usize) -> Scalar {
        let value = match call.transa {
            Trans::N => stored(call, row, col),
            Trans::T => stored(call, col, row),
            Trans::C => stored(call, col, row).conj(),
        };
        let implied = if row == col { Scalar::ONE } else { Scalar::ZERO };
        if value.is_nan() { implied } else { value }
    }

    /// op(A) X or X op(A).
    fn product(call: &Call<()>, x: &[Scalar]) -> Vec<Scalar> {
        let term = |row: usize, col: usize, inner: usize| match call.side {
            Side::Left => op_a(call, row, inner) * x[inner + col * call.m],
            Side::Right => x[row + inner * call.m] * op_a(call, inner, col),
        };
        (0..x.len()).map(|at| (0..call.k).map(|inner| term(at % call.m, at / call.m, inner)).sum()).collect()
    }

    fn result(call: &Call<()>, mut x: Vec<Scalar>) -> Vec<Scalar> {
        let mut a: Vec<_> = (0..call.k * call.k).map(|at| stored(call, at % call.k, at / call.k)).collect();
        let a = Matrix { ptr: a.as_mut_ptr().cast(), ld: call.k };
        let c = Matrix { ptr: x.as_mut_ptr().cast(), ld: call.m };
        // SAFETY: the two vectors have the call's sizes, and B is ignored.
        unsafe { run::<Scalar>(&call.placed([a, c, c])) };
        x
    }

    fn times_alpha(call: &Call<()>, x: &[Scalar]) -> Vec<Scalar> {
        x.iter().map(|value| call.alpha * value).collect()
    }

    #[test]
    fn trmm_multiplies_by_the_stored_triangle_alone() {
        for call in [1, 5, ORDER].into_iter().flat_map(|order| calls("ztrmm", order)) {
            let x: Vec<_> = (0..call.m * call.n).map(integer).collect();
            assert_eq!(result(&call, x.clone()), times_alpha(&call, &product(&call, &x)), "{call:?}");
        }
    }

    #[test]
    fn trsm_undoes_that_product() {
        for call in [1, 5, ORDER].into_iter().flat_map(|order| calls("ztrsm", order)) {
            let x: Vec<_> = (0..call.m * call.n).map(integer).collect();
            assert_eq!(result(&call, product(&call, &x)), times_alpha(&call, &x), "{call:?}");
        }
    }
}
