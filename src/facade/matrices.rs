//! Matrices of our own to make calls on, and a plain check of the results.

use crate::call::{Block, Call, Diagonal, Elem, Family, Fill, Kind, Matrix, Operand, Place, Scalar, Side, Trans};

/// Aligned for every format. All ones is a NaN in each that has one.
type Word = u128;

/// A call that owns its matrices. Whatever BLAS must not read holds NaN.
pub struct Matrices {
    call: Call,
    /// What `call` points into, by operand.
    _storage: [Vec<Word>; 3],
    /// C as it was.
    old_c: Vec<Word>,
}

/// How closely a result is checked.
#[derive(Clone, Copy)]
pub struct Tolerance {
    /// One element of C in so many is checked.
    pub stride: usize,
    /// It may be off by so many rounding errors of the sum of its terms' sizes.
    pub roundings: f64,
}

/// A matrix as a product uses it.
#[derive(Clone, Copy)]
struct Factor {
    block: Block,
    trans: Trans,
}

impl Factor {
    fn as_stored(block: Block) -> Self {
        Self { block, trans: Trans::N }
    }

    /// # Safety
    /// The block's storage is live, and the element is within it.
    unsafe fn get(&self, row: usize, col: usize) -> Scalar {
        // SAFETY: as this function requires.
        unsafe {
            match self.trans {
                Trans::N => self.block.get(row, col),
                Trans::T => self.block.get(col, row),
                Trans::C => self.block.get(col, row).conj(),
            }
        }
    }
}

/// One term of the equation that defines a routine.
enum Term {
    Product { weight: Scalar, left: Factor, right: Factor },
    Scaled { weight: Scalar, matrix: Factor },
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
        let shape = shape.with_implied_sizes();
        let mut places = [Matrix { ptr: std::ptr::null_mut(), ld: 1 }; 3];
        let mut storage: [Vec<Word>; 3] = Default::default();
        for &operand in shape.operands() {
            let block = shape.block(operand);
            let ld = block.rows.saturating_add(padding);
            let bytes = ld.saturating_mul(block.cols).saturating_mul(block.format.bytes());
            let words = &mut storage[operand as usize];
            *words = vec![Word::MAX; bytes.div_ceil(size_of::<Word>())];
            let place = Matrix { ptr: words.as_mut_ptr().cast(), ld };
            places[operand as usize] = place;
            if operand == Operand::C && !shape.reads_c() {
                continue;
            }
            for col in 0..block.cols {
                for row in block.stored_rows(col) {
                    // SAFETY: an element of the vector just made.
                    unsafe { block.format.write(place.at(row, col, block.format).ptr, element(operand, row, col)) };
                }
            }
        }
        Self { call: shape.placed(places), old_c: storage[Operand::C as usize].clone(), _storage: storage }
    }

    /// The call. Its matrices are as BLAS requires for as long as this is borrowed.
    pub(super) fn call(&mut self) -> &Call {
        &self.call
    }

    /// Checks about `samples` elements of the result.
    pub fn spot_check(&self, samples: usize) -> Result<(), String> {
        // An odd stride does not keep to one row of a matrix whose order is a power of two.
        let stride = (self.call.m * self.call.n / samples) | 1;
        self.check(Tolerance { stride, roundings: self.call.k as f64 })
    }

    /// Checks C against the definition of the routine, and that nothing else was written.
    pub(super) fn check(&self, Tolerance { stride, roundings }: Tolerance) -> Result<(), String> {
        let new_c = self.call.block(Operand::C);
        let ld = new_c.place.ld;
        let old_c = new_c.placed(Matrix { ptr: self.old_c.as_ptr().cast_mut().cast(), ld });
        let equation = self.equation(old_c, new_c);
        for index in (0..ld * new_c.cols).step_by(stride) {
            let (row, col) = (index % ld, index / ld);
            // SAFETY: both copies of C have `ld` whole rows.
            let [old_bytes, new_bytes] = [old_c, new_c]
                .map(|c| unsafe { std::slice::from_raw_parts(c.place.at(row, col, c.format).ptr, c.format.bytes()) });
            if !new_c.stored_rows(col).contains(&row) {
                if old_bytes != new_bytes {
                    return Err(format!("element ({row}, {col}) is not the routine's, and was written"));
                }
                continue;
            }
            // SAFETY: the equation is of our own matrices, and this is an element of C.
            let summands = unsafe { summands(&equation, row, col, self.call.k) };
            let residual = summands.iter().sum::<Scalar>().norm();
            let size: f64 = summands.iter().map(|summand| summand.norm()).sum();
            if residual.is_nan() || residual > roundings * self.call.routine.elem.epsilon() * size {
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
    fn equation(&self, old_c: Block, new_c: Block) -> Vec<Term> {
        let call = &self.call;
        let Call { alpha, beta, transa, transb, .. } = *call;
        let [a, b] = [Operand::A, Operand::B].map(|operand| call.block(operand));
        let op_a = Factor { block: a, trans: transa };
        let beside_a = |weight, other| match call.side {
            Side::Left => Term::Product { weight, left: op_a, right: Factor::as_stored(other) },
            Side::Right => Term::Product { weight, left: Factor::as_stored(other), right: op_a },
        };
        let rank_k = |weight, left, right| Term::Product {
            weight,
            left: Factor { block: left, trans: transa },
            right: Factor { block: right, trans: if transa == Trans::N { call.mirror() } else { Trans::N } },
        };
        let scaled = |weight, c| Term::Scaled { weight, matrix: Factor::as_stored(c) };
        let (kept, result) = (scaled(beta, old_c), scaled(-Scalar::ONE, new_c));
        match call.routine.kind {
            Kind::Gemm => {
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
///
/// # Safety
/// The equation's matrices are live, and have that element and that inner size.
unsafe fn summands(equation: &[Term], row: usize, col: usize, k: usize) -> Vec<Scalar> {
    // SAFETY: as this function requires.
    let get = |factor: &Factor, row, col| unsafe { factor.get(row, col) };
    let mut summands = Vec::new();
    for term in equation {
        match term {
            Term::Product { weight, left, right } => {
                summands.extend((0..k).map(|inner| weight * get(left, row, inner) * get(right, inner, col)));
            }
            // With a beta of 0, the old C holds NaN.
            Term::Scaled { weight, .. } if *weight == Scalar::ZERO => {}
            Term::Scaled { weight, matrix } => summands.push(weight * get(matrix, row, col)),
        }
    }
    summands
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::call::Routine;
    use crate::facade::calls::run_on_host;
    use crate::host::Host;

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
