//! `OFFBLAS_VERIFY`: a test of a tile that costs no more than reading its operands.
//!
//! Every tile obeys an identity of the form `sum of (weight L R) + sum of (weight M) = 0`.
//! Multiplying it by a random vector shows the row that obeys it worst. That row is then computed
//! element by element and held to the worst-case rounding bound, so a right result always passes.

use crate::op::{Factor, Fill, ValidBlock, ValidCall};
use crate::routine::{Family, Kind, Operand, Scalar, Side, Trans};
use std::hash::{BuildHasher, RandomState};

/// A call rounds twice for each term of its inner sums, and at most this often besides.
const OTHER_ROUNDINGS: usize = 8;
/// The test's own arithmetic rounds as often as the tile's.
const TOLERANCE: f64 = 2.0;

fn times(factor: &Factor, vector: &[Sum]) -> Vec<Sum> {
    let mut product = vec![Sum::default(); factor.sizes()[0]];
    factor.for_each(|row, col, value| product[row].add(value, vector[col]));
    product
}

/// `vector` times `factor`.
fn after(factor: &Factor, vector: &[Sum]) -> Vec<Sum> {
    let mut product = vec![Sum::default(); factor.sizes()[1]];
    factor.for_each(|row, col, value| product[col].add(value, vector[row]));
    product
}

/// One row alone, so that no other contributes its NaN.
fn row_of(factor: &Factor, row: usize) -> Vec<Sum> {
    (0..factor.sizes()[1]).map(|col| factor.get(row, col)).map(|value| Sum { value, size: value.l1_norm() }).collect()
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
struct Term<'a> {
    weight: Scalar,
    factors: Vec<Factor<'a>>,
}

impl Term<'_> {
    fn times(&self, vector: &[Sum]) -> Vec<Sum> {
        self.factors.iter().rfold(vector.to_vec(), |product, factor| times(factor, &product))
    }

    fn row(&self, row: usize) -> Vec<Sum> {
        self.factors[1..].iter().fold(row_of(&self.factors[0], row), |product, factor| after(factor, &product))
    }
}

/// The identity that `result` obeys if it is what `calls` make of their tile.
fn identity<'a>(calls: &[ValidCall<'a>], result: ValidBlock<'a>) -> Vec<Term<'a>> {
    let [before, after] = [calls[0].operand(Operand::C), result].map(|tile| Factor::plain(tile.mirrored()));
    let term = |weight, factors: &[Factor<'a>]| Term { weight, factors: factors.into() };
    let mut terms = vec![term(Scalar::ONE, &[before])];
    for call in calls {
        let [a, b] = [Operand::A, Operand::B].map(|operand| call.operand(operand));
        let (op_a, op_b) = (Factor { block: a, trans: call.transa }, Factor { block: b, trans: call.transb });
        let sided = |a, other| if call.side == Side::Left { [a, other] } else { [other, a] };
        let scale = if call.family() == Family::Triangular { call.alpha } else { call.beta };
        terms.iter_mut().for_each(|term| term.weight *= scale);
        terms.retain(|term| term.weight != Scalar::ZERO);
        let adjoint = if call.transa == Trans::N { call.mirror() } else { Trans::N };
        let rank = |weight, x, y| {
            term(weight, &[Factor { block: x, trans: call.transa }, Factor { block: y, trans: adjoint }])
        };
        match call.routine.kind {
            Kind::Gemm | Kind::Gemmtr => terms.push(term(call.alpha, &[op_a, op_b])),
            Kind::Symm | Kind::Hemm => terms.push(term(call.alpha, &sided(Factor::plain(a), Factor::plain(b)))),
            Kind::Syrk | Kind::Herk => terms.push(rank(call.alpha, a, a)),
            Kind::Syr2k => terms.extend([rank(call.alpha, a, b), rank(call.alpha, b, a)]),
            Kind::Her2k => terms.extend([rank(call.alpha, a, b), rank(call.alpha.conj(), b, a)]),
            Kind::Trmm => terms = vec![term(call.alpha, &sided(op_a, before))],
            Kind::Trsm => {
                terms.push(term(-Scalar::ONE, &sided(op_a, after)));
                return terms;
            }
        }
    }
    terms.push(term(-Scalar::ONE, &[after]));
    terms
}

/// The weighted sum of one vector from each term.
fn total(terms: &[Term], vector_of: impl Fn(&Term) -> Vec<Sum>) -> Vec<Sum> {
    let mut total = Vec::new();
    for term in terms {
        let vector = vector_of(term);
        total.resize(vector.len(), Sum::default());
        total.iter_mut().zip(vector).for_each(|(sum, part)| sum.add(term.weight, part));
    }
    total
}

/// What one look at each number of a tile's identity shows.
struct Survey {
    /// The largest number that went in.
    extent: f64,
    inputs_are_finite: bool,
    result_is_finite: bool,
    smallest_diagonal: f64,
}

impl Survey {
    fn of(terms: &[Term], result: &ValidBlock) -> Self {
        let mut survey =
            Self { extent: 1.0, inputs_are_finite: true, result_is_finite: true, smallest_diagonal: f64::INFINITY };
        for Term { weight, factors } in terms {
            for factor in factors {
                factor.for_each(|row, col, value| {
                    let is_finite = value.is_finite() && weight.is_finite();
                    if factor.block.place == result.place {
                        survey.result_is_finite &= is_finite;
                    } else if is_finite {
                        survey.extent = survey.extent.max(value.l1_norm()).max(weight.l1_norm());
                        if row == col && matches!(factor.block.fill, Fill::Triangle(..)) {
                            survey.smallest_diagonal = survey.smallest_diagonal.min(value.l1_norm());
                        }
                    } else {
                        survey.inputs_are_finite = false;
                    }
                });
            }
        }
        survey
    }
}

/// Whether `result` can be what `calls`, the terms of one tile, make of it. C must still be unchanged.
pub fn is_tile_of(calls: &[ValidCall], result: ValidBlock) -> bool {
    let (elem, terms) = (calls[0].routine.elem, identity(calls, result));
    let (smallest, largest) =
        if elem.is_double() { (f64::MIN_POSITIVE, f64::MAX) } else { (f32::MIN_POSITIVE.into(), f32::MAX.into()) };
    let roundings = calls.iter().map(|call| 2 * call.k + OTHER_ROUNDINGS).sum::<usize>() as f64;

    let survey = Survey::of(&terms, &result);
    let is_singular =
        calls.iter().any(|call| call.routine.kind == Kind::Trsm) && survey.smallest_diagonal < smallest.sqrt().sqrt();
    // A term is a weight times two factors.
    let may_overflow = is_singular || survey.extent.powi(3) * roundings >= largest;
    if !survey.result_is_finite && survey.inputs_are_finite && !may_overflow {
        return false;
    }

    let random = RandomState::new();
    let entry = |col: usize| Sum { value: (random.hash_one(col) as i64 as f64 / i64::MAX as f64).into(), size: 1.0 };
    let vector: Vec<_> = (0..result.cols).map(entry).collect();
    let rows = total(&terms, |term| term.times(&vector));
    let badness = |row: &usize| {
        Some(rows[*row].value.l1_norm() / rows[*row].size).filter(|ratio| ratio.is_finite()).unwrap_or(0.0)
    };
    let worst = (0..rows.len()).max_by(|x, y| badness(x).total_cmp(&badness(y))).expect("a tile has a row");
    // Underflow may lose the smallest number once in each term, and another factor may then magnify that.
    let underflow = smallest * roundings * survey.extent;
    let is_wrong = |sum: &Sum| {
        sum.size.is_finite() && sum.value.l1_norm() > TOLERANCE * roundings * elem.epsilon() * sum.size + underflow
    };
    !total(&terms, |term| term.row(worst)).iter().any(is_wrong)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::builtin;
    use crate::op::{Call, Origin, OwnedCall};
    use crate::routine::Routine;

    #[test]
    fn a_right_tile_passes_and_one_wrong_element_does_not() {
        for routine in Routine::all() {
            let shape = Call { beta: Scalar::ONE, ..Call::shaped(routine, 9, 7, 5) };
            let element = |_, row: usize, col: usize| {
                Scalar::new(if row == col { 9.0 } else { (row % 3) as f64 }, col as f64 / 8.0)
            };
            let [before, after] = [(); 2].map(|()| OwnedCall::new(&shape, 1, element));
            builtin::run(&after.call());
            let passes = || is_tile_of(&[before.call()], after.call().operand(Operand::C));
            assert!(passes(), "{routine}");
            let (matrices, at) = (after.call().matrices(), Origin { operand: Operand::C, row: 4, col: 2 });
            matrices.set(at, matrices.get(at) + 1.0);
            assert!(!passes(), "{routine}");
        }
    }
}
