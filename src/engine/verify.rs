//! `OFFBLAS_VERIFY`: a test of a tile that costs no more than reading its operands.
//!
//! Every tile obeys an identity of the form `sum of (weight L R) + sum of (weight M) = 0`.
//! Multiplying it by a random vector shows the row that obeys it worst. That row is then computed
//! element by element and held to the worst-case rounding bound, so a right result always passes.

use crate::call::{Block, Call, Family, Fill, Kind, Matrix, Operand, Scalar, Side, Trans};
use std::hash::{BuildHasher, RandomState};

/// op(X), for a block.
#[derive(Clone, Copy)]
struct Factor(Block, Trans);

impl Factor {
    fn shape(&self) -> (usize, usize) {
        if self.1 == Trans::N { (self.0.rows, self.0.cols) } else { (self.0.cols, self.0.rows) }
    }

    /// Calls `visit` with the row, column and value of each element, in the order of memory.
    unsafe fn for_each(&self, mut visit: impl FnMut(usize, usize, Scalar)) {
        for col in 0..self.0.cols {
            for row in 0..self.0.rows {
                // SAFETY: an element of the block.
                let value = unsafe { self.0.get(row, col) };
                match self.1 {
                    Trans::N => visit(row, col, value),
                    Trans::T => visit(col, row, value),
                    Trans::C => visit(col, row, value.conj()),
                }
            }
        }
    }
}

/// A sum, and the sum of its terms' sizes.
#[derive(Clone, Copy, Default)]
struct Sum {
    value: Scalar,
    size: f64,
}

impl Sum {
    fn add(&mut self, factor: Scalar, other: Self) {
        self.value += factor * other.value;
        self.size += factor.l1_norm() * other.size;
    }
}

/// `weight` times a product of one or two factors.
struct Term {
    weight: Scalar,
    factors: Vec<Factor>,
}

/// The identity that `result` obeys if it is what `calls` make of their tile.
fn identity(calls: &[Call], result: Matrix) -> Vec<Term> {
    let mut before = calls[0].block(Operand::C);
    if let Fill::Triangle(uplo, diagonal) = before.fill {
        before.fill = Fill::Mirrored(uplo, diagonal);
    }
    let (before, after) = (Factor(before, Trans::N), Factor(before.placed(result), Trans::N));
    let term = |weight, factors: &[Factor]| Term { weight, factors: factors.into() };
    let mut terms = vec![term(Scalar::ONE, &[before])];
    for call in calls {
        let [a, b] = [Operand::A, Operand::B].map(|operand| call.block(operand));
        let sided = |a, other| if call.side == Side::Left { [a, other] } else { [other, a] };
        let scale = if call.family() == Family::Triangular { call.alpha } else { call.beta };
        terms.iter_mut().for_each(|term| term.weight *= scale);
        terms.retain(|term| term.weight != Scalar::ZERO);
        let adjoint = if call.transa == Trans::N { call.mirror() } else { Trans::N };
        let rank = |weight, x, y| term(weight, &[Factor(x, call.transa), Factor(y, adjoint)]);
        match call.routine.kind {
            Kind::Gemm => terms.push(term(call.alpha, &[Factor(a, call.transa), Factor(b, call.transb)])),
            Kind::Symm | Kind::Hemm => terms.push(term(call.alpha, &sided(Factor(a, Trans::N), Factor(b, Trans::N)))),
            Kind::Syrk | Kind::Herk => terms.push(rank(call.alpha, a, a)),
            Kind::Syr2k => terms.extend([rank(call.alpha, a, b), rank(call.alpha, b, a)]),
            Kind::Her2k => terms.extend([rank(call.alpha, a, b), rank(call.alpha.conj(), b, a)]),
            Kind::Trmm => terms = vec![term(call.alpha, &sided(Factor(a, call.transa), before))],
            Kind::Trsm => {
                terms.push(term(-Scalar::ONE, &sided(Factor(a, call.transa), after)));
                return terms;
            }
        }
    }
    terms.push(term(-Scalar::ONE, &[after]));
    terms
}

/// The identity times `vector`, which stands on its right; or with `on_left`, on its left.
unsafe fn apply(terms: &[Term], vector: &[Sum], on_left: bool) -> Vec<Sum> {
    let mut total = Vec::new();
    for term in terms {
        let mut product = vector.to_vec();
        for turn in 0..term.factors.len() {
            let factor = &term.factors[if on_left { turn } else { term.factors.len() - 1 - turn }];
            let mut next = vec![Sum::default(); if on_left { factor.shape().1 } else { factor.shape().0 }];
            let visit = |row, col, value| {
                let (to, from): (usize, usize) = if on_left { (col, row) } else { (row, col) };
                // A row that is not asked for must not contribute its NaN.
                if !(on_left && turn == 0 && product[from].size == 0.0) {
                    next[to].add(value, product[from]);
                }
            };
            // SAFETY: the caller vouches for the blocks.
            unsafe { factor.for_each(visit) };
            product = next;
        }
        total.resize(product.len(), Sum::default());
        total.iter_mut().zip(product).for_each(|(sum, part)| sum.add(term.weight, part));
    }
    total
}

/// Whether `result` can be what `calls`, the terms of one tile, make of it.
///
/// # Safety
/// The calls' matrices are readable and C is unchanged; `result` is the packed tile.
pub unsafe fn is_plausible(calls: &[Call], result: Matrix) -> bool {
    let (elem, terms) = (calls[0].routine.elem, identity(calls, result));
    let (smallest, largest) =
        if elem.is_double() { (f64::MIN_POSITIVE, f64::MAX) } else { (f32::MIN_POSITIVE.into(), f32::MAX.into()) };
    let inner = calls.iter().map(|call| 2 * call.k + 8).sum::<usize>() as f64;

    // The largest number that went into the tile, and whether it came out finite.
    let (mut extent, mut inputs_finite, mut result_finite, mut singular) = (1.0_f64, true, true, false);
    for (weight, factor) in terms.iter().flat_map(|term| term.factors.iter().map(|factor| (term.weight, factor))) {
        let is_divisor =
            matches!(factor.0.fill, Fill::Triangle(..)) && calls.iter().any(|call| call.routine.kind == Kind::Trsm);
        let visit = |row, col, value: Scalar| match (factor.0.place == result, value.is_finite() && weight.is_finite())
        {
            (true, finite) => result_finite &= finite,
            (false, false) => inputs_finite = false,
            (false, true) => {
                extent = extent.max(value.l1_norm()).max(weight.l1_norm());
                singular |= is_divisor && row == col && value.l1_norm() < smallest.sqrt().sqrt();
            }
        };
        // SAFETY: the caller vouches for the blocks.
        unsafe { factor.for_each(visit) };
    }
    if !result_finite && inputs_finite && !singular && extent.powi(3) * inner < largest {
        return false;
    }

    let random = RandomState::new();
    let entry = |col: usize| Sum { value: (random.hash_one(col) as i64 as f64 / i64::MAX as f64).into(), size: 1.0 };
    // SAFETY: the caller vouches for the blocks.
    let rows = unsafe { apply(&terms, &(0..calls[0].n).map(entry).collect::<Vec<_>>(), false) };
    let badness = |row: &usize| {
        Some(rows[*row].value.l1_norm() / rows[*row].size).filter(|ratio| ratio.is_finite()).unwrap_or(0.0)
    };
    let worst = (0..rows.len()).max_by(|x, y| badness(x).total_cmp(&badness(y)));
    let selector: Vec<_> = (0..rows.len())
        .map(|row| f64::from(Some(row) == worst))
        .map(|one| Sum { value: one.into(), size: one })
        .collect();
    // Underflow may lose the smallest number once in each term, and another factor may then magnify that.
    let underflow = smallest * inner * extent;
    // SAFETY: the caller vouches for the blocks.
    let row = unsafe { apply(&terms, &selector, true) };
    !row.iter()
        .any(|sum| sum.size.is_finite() && sum.value.l1_norm() > 2.0 * inner * elem.epsilon() * sum.size + underflow)
}
