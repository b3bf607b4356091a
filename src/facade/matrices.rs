//! Matrices of our own to make calls on, and a plain check of the results.

use crate::op::{Call, Diagonal, Factor, Fill, OwnedCall, OwnedOutput, ValidBlock, ValidCall};
use crate::routine::{Elem, Family, Kind, Operand, Scalar, Side, Trans};

/// A call that owns its matrices, and remembers its C as it was.
pub struct Matrices {
    owned: OwnedCall,
    old_c: OwnedOutput,
}

/// How closely a result is checked.
#[derive(Clone, Copy)]
pub struct Tolerance {
    /// One element of C in so many is checked.
    pub stride: usize,
    /// It may be off by so many rounding errors of the sum of its terms' sizes.
    pub roundings: f64,
}

/// One term of the equation that defines a routine.
enum Term<'a> {
    Product { weight: Scalar, left: Factor<'a>, right: Factor<'a> },
    Scaled { weight: Scalar, matrix: Factor<'a> },
}

/// Numbers between -1 and 1 that repeat from run to run. The multipliers are SplitMix64's.
fn noise(operand: Operand, row: usize, col: usize) -> Scalar {
    let seed = ((row as u64) << 32) + ((col as u64) << 2) + operand as u64 + 1;
    let mixed = seed.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let part = |shift: u32| {
        let bits = (mixed ^ (mixed >> shift)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        bits as i64 as f64 / i64::MAX as f64
    };
    Scalar::new(part(29), part(31))
}

impl Matrices {
    /// Random, well-conditioned operands.
    pub fn random(shape: &Call<()>) -> Self {
        Self::padded(shape, 0)
    }

    /// The same with `padding` rows between columns.
    pub(super) fn padded(shape: &Call<()>, padding: usize) -> Self {
        Self::new(shape, padding, |operand, row, col| {
            let value = noise(operand, row, col);
            if shape.routine.elem == Elem::I8 {
                value * f64::from(i8::MAX)
            } else if shape.family() == Family::Triangular && operand == Operand::A {
                // A dominant diagonal keeps a solve well conditioned.
                if row == col { value + 2.0 } else { value / shape.k as f64 }
            } else {
                value
            }
        })
    }

    /// Operands whose stored elements `element` gives.
    pub(super) fn new(shape: &Call<()>, padding: usize, element: impl Fn(Operand, usize, usize) -> Scalar) -> Self {
        let owned = OwnedCall::new(&shape.with_implied_sizes(), padding, element);
        Self { old_c: owned.copy_output(), owned }
    }

    /// The call.
    pub(super) fn call(&mut self) -> ValidCall<'_> {
        self.owned.call()
    }

    /// Checks about `samples` elements of the result.
    pub fn spot_check(&self, samples: usize) -> Result<(), String> {
        // An odd stride does not keep to one row of a matrix whose order is a power of two.
        let call = self.owned.call();
        let stride = (call.m * call.n / samples) | 1;
        self.check(Tolerance { stride, roundings: call.k as f64 })
    }

    /// Checks C against the definition of the routine, and that nothing else was written.
    pub(super) fn check(&self, Tolerance { stride, roundings }: Tolerance) -> Result<(), String> {
        let (call, output) = (self.owned.call(), self.owned.copy_output());
        let (new_c, ld) = (output.block(), call.c.ld);
        let equation = self.equation(self.old_c.block(), new_c);
        for index in (0..ld * new_c.cols).step_by(stride) {
            let (row, col) = (index % ld, index / ld);
            let [old_bytes, new_bytes] = [&self.old_c, &output].map(|c| c.bytes(row, col));
            if !new_c.stored_rows(col).contains(&row) {
                if old_bytes != new_bytes {
                    return Err(format!("element ({row}, {col}) is not the routine's, and was written"));
                }
                continue;
            }
            let summands = summands(&equation, row, col, call.k);
            let residual = summands.iter().sum::<Scalar>().norm();
            let size: f64 = summands.iter().map(|summand| summand.norm()).sum();
            if residual.is_nan() || residual > roundings * call.routine.elem.epsilon() * size {
                return Err(format!("element ({row}, {col}) is off by {residual:.1e} in terms of size {size:.1e}"));
            }
            if row == col && matches!(new_c.fill, Fill::Triangle(_, Diagonal::Real)) {
                let imaginary_part = &new_bytes[new_bytes.len() / 2..];
                if imaginary_part.iter().any(|&byte| byte != 0) {
                    return Err(format!("diagonal element {row} is not real"));
                }
            }
        }
        Ok(())
    }

    /// Terms that sum to zero if the result is right.
    fn equation<'a>(&'a self, old_c: ValidBlock<'a>, new_c: ValidBlock<'a>) -> Vec<Term<'a>> {
        let call = self.owned.call();
        let Call { alpha, beta, transa, transb, .. } = *call;
        let [a, b] = [Operand::A, Operand::B].map(|operand| call.operand(operand));
        let op_a = Factor { block: a, trans: transa };
        let beside_a = |weight, other| match call.side {
            Side::Left => Term::Product { weight, left: op_a, right: Factor::plain(other) },
            Side::Right => Term::Product { weight, left: Factor::plain(other), right: op_a },
        };
        let rank_k = |weight, left, right| Term::Product {
            weight,
            left: Factor { block: left, trans: transa },
            right: Factor { block: right, trans: if transa == Trans::N { call.mirror() } else { Trans::N } },
        };
        let scaled = |weight, c| Term::Scaled { weight, matrix: Factor::plain(c) };
        let (kept, result) = (scaled(beta, old_c), scaled(-Scalar::ONE, new_c));
        match call.routine.kind {
            Kind::Gemm | Kind::Gemmtr => {
                let op_b = Factor { block: b, trans: transb };
                vec![Term::Product { weight: alpha, left: op_a, right: op_b }, kept, result]
            }
            Kind::Symm | Kind::Hemm => vec![beside_a(alpha, b), kept, result],
            Kind::Syrk | Kind::Herk => vec![rank_k(alpha, a, a), kept, result],
            Kind::Syr2k => vec![rank_k(alpha, a, b), rank_k(alpha, b, a), kept, result],
            Kind::Her2k => vec![rank_k(alpha, a, b), rank_k(alpha.conj(), b, a), kept, result],
            Kind::Trmm => vec![beside_a(alpha, old_c), result],
            Kind::Trsm => vec![beside_a(-Scalar::ONE, new_c), scaled(alpha, old_c)],
        }
    }
}

/// The numbers that one element of an equation adds up, where each product's inner sum has `k` of them.
fn summands(equation: &[Term], row: usize, col: usize, k: usize) -> Vec<Scalar> {
    let mut summands = Vec::new();
    for term in equation {
        match term {
            Term::Product { weight, left, right } => {
                summands.extend((0..k).map(|inner| weight * left.get(row, inner) * right.get(inner, col)));
            }
            // With a beta of 0, the old C holds NaN.
            Term::Scaled { weight, .. } if *weight == Scalar::ZERO => {}
            Term::Scaled { weight, matrix } => summands.push(weight * matrix.get(row, col)),
        }
    }
    summands
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::facade::calls::run_on_host;
    use crate::host::Host;
    use crate::op::Place;
    use crate::routine::Routine;

    const EVERY_ELEMENT: Tolerance = Tolerance { stride: 1, roundings: 10.0 };

    fn computed(routine: Routine) -> Matrices {
        let mut matrices = Matrices::padded(&Call::shaped(routine, 5, 4, 3), 2);
        run_on_host(&Host::new(None), &mut matrices);
        matrices
    }

    fn failure_after_writing(routine: &str, row: usize, col: usize, value: Scalar) -> String {
        let mut matrices = computed(routine.parse().unwrap());
        let c = matrices.call().block(Operand::C);
        // SAFETY: the tests name elements of C or of its padding.
        unsafe { c.format.write(c.place.at(row, col, c.format).ptr, value) };
        matrices.check(EVERY_ELEMENT).unwrap_err()
    }

    #[test]
    fn a_right_result_passes() {
        for routine in Routine::all() {
            assert_eq!(computed(routine).check(EVERY_ELEMENT), Ok(()), "{routine}");
        }
    }

    #[test]
    fn a_call_that_was_never_made_fails() {
        for routine in Routine::all() {
            assert!(Matrices::random(&Call::shaped(routine, 5, 4, 3)).spot_check(4).is_err(), "{routine}");
        }
    }

    #[test]
    fn a_wrong_element_is_named() {
        assert!(failure_after_writing("dgemm", 2, 1, 9.0.into()).starts_with("element (2, 1) is off by"));
    }

    #[test]
    fn padding_and_the_other_triangle_must_stay_as_they_were() {
        assert_eq!(
            failure_after_writing("dgemm", 6, 0, 0.0.into()),
            "element (6, 0) is not the routine's, and was written"
        );
        assert_eq!(
            failure_after_writing("dsyrk", 0, 3, 0.0.into()),
            "element (0, 3) is not the routine's, and was written"
        );
    }
}
