//! Operands for the commands that make calls, and a plain check of the results.

use offblas::op::{Block, Call, Diagonal, Fill, Matrix, Place};
use offblas::routine::{Elem, Family, Kind, Operand, Scalar, Side, Trans};

/// A call that owns its matrices. Whatever BLAS must not read holds NaN.
pub struct Matrices {
    /// A, B, C, and C as it was.
    storage: [Vec<u128>; 4],
    call: Call,
}

/// Numbers between -1 and 1 that repeat from run to run.
fn noise(operand: Operand, row: usize, col: usize) -> Scalar {
    let mixed = (((row as u64) << 32) + ((col as u64) << 2) + operand as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let [re, im] = [29, 31]
        .map(|shift| (mixed ^ mixed >> shift).wrapping_mul(0xbf58_476d_1ce4_e5b9) as i64 as f64 / i64::MAX as f64);
    Scalar::new(re, im)
}

impl Matrices {
    /// Random, well-conditioned operands, with `padding` rows between columns.
    pub fn random(shape: &Call<()>, padding: usize) -> Self {
        Self::new(shape, padding, |operand, row, col| match (shape.family(), operand, noise(operand, row, col)) {
            (.., value) if shape.routine.elem == Elem::I8 => value * 127.0,
            (Family::Triangular, Operand::A, value) if row == col => value + 2.0,
            (Family::Triangular, Operand::A, value) => value / shape.k as f64,
            (.., value) => value,
        })
    }

    /// Operands whose stored elements `element` gives.
    pub fn new(shape: &Call<()>, padding: usize, element: impl Fn(Operand, usize, usize) -> Scalar) -> Self {
        let mut places = [Matrix { ptr: std::ptr::null_mut(), ld: 1 }; 3];
        let mut storage: [Vec<u128>; 4] = Default::default();
        for &operand in shape.operands() {
            let (block, words) = (shape.block(operand), &mut storage[operand as usize]);
            // All ones is a NaN in every floating-point format.
            *words = vec![u128::MAX; ((block.rows + padding) * block.cols * block.format.bytes()).div_ceil(16)];
            let place = Matrix { ptr: words.as_mut_ptr().cast(), ld: block.rows + padding };
            for col in (0..block.cols).filter(|_| operand != Operand::C || shape.reads_c()) {
                // SAFETY: an element of the vector just made.
                block.stored_rows(col).for_each(|row| unsafe {
                    block.format.write(place.at(row, col, block.format).ptr, element(operand, row, col))
                });
            }
            places[operand as usize] = place;
        }
        storage[3] = storage[2].clone();
        Self { storage, call: shape.placed(places) }
    }

    /// The call, valid for as long as this lives.
    pub fn call(&self) -> Call {
        self.call
    }

    /// Checks every `stride`th element of C against the definition of the routine, to within
    /// `roundings` errors of the sum of its terms' sizes, and that nothing else was written.
    pub fn check(&self, stride: usize, roundings: f64) -> Result<(), String> {
        let after = self.call.block(Operand::C);
        let before = after.placed(Matrix { ptr: self.storage[3].as_ptr().cast_mut().cast(), ..after.place });
        for (row, col) in (0..after.place.ld * after.cols)
            .step_by(stride)
            .map(|index| (index % after.place.ld, index / after.place.ld))
        {
            // SAFETY: both copies of C have `ld` whole rows.
            let [old, new] = [before, after]
                .map(|c| unsafe { std::slice::from_raw_parts(c.place.at(row, col, c.format).ptr, c.format.bytes()) });
            if !after.stored_rows(col).contains(&row) {
                if old != new {
                    return Err(format!("element ({row}, {col}) is not the routine's, and was written"));
                }
                continue;
            }
            let terms = self.identity(&before, &after, row, col);
            let (residual, size) =
                (terms.iter().sum::<Scalar>().norm(), terms.iter().map(|term| term.norm()).sum::<f64>());
            if residual.is_nan() || residual > roundings * self.call.routine.elem.epsilon() * size {
                return Err(format!("element ({row}, {col}) is off by {residual:.1e} in terms of size {size:.1e}"));
            }
            if row == col
                && matches!(after.fill, Fill::Triangle(_, Diagonal::Real))
                && new[new.len() / 2..].iter().any(|&byte| byte != 0)
            {
                return Err(format!("diagonal element {row} is not real"));
            }
        }
        Ok(())
    }

    /// Terms that sum to zero if one element of the result is right.
    fn identity(&self, before: &Block, after: &Block, row: usize, col: usize) -> Vec<Scalar> {
        let call = &self.call;
        // SAFETY: every use is within the block, whose storage we own.
        let get = |(block, trans): (&Block, Trans), row, col| unsafe {
            match trans {
                Trans::N => block.get(row, col),
                Trans::T => block.get(col, row),
                Trans::C => block.get(col, row).conj(),
            }
        };
        let mut terms = Vec::new();
        let mut add = |weight: Scalar, [left, right]: [(&Block, Trans); 2]| {
            terms.extend((0..call.k).map(|inner| weight * get(left, row, inner) * get(right, inner, col)));
        };
        let (a, b) = (&call.block(Operand::A), &call.block(Operand::B));
        let sided = |other| {
            if call.side == Side::Left {
                [(a, call.transa), (other, Trans::N)]
            } else {
                [(other, Trans::N), (a, call.transa)]
            }
        };
        let rank = |x, y| [(x, call.transa), (y, if call.transa == Trans::N { call.mirror() } else { Trans::N })];
        let (mut old_weight, mut new_weight) = (call.beta, -Scalar::ONE);
        match call.routine.kind {
            Kind::Gemm => add(call.alpha, [(a, call.transa), (b, call.transb)]),
            Kind::Symm | Kind::Hemm => add(call.alpha, sided(b)),
            Kind::Syrk | Kind::Herk => add(call.alpha, rank(a, a)),
            Kind::Syr2k | Kind::Her2k => {
                add(call.alpha, rank(a, b));
                add(if call.routine.kind == Kind::Her2k { call.alpha.conj() } else { call.alpha }, rank(b, a));
            }
            Kind::Trmm => {
                add(call.alpha, sided(before));
                old_weight = Scalar::ZERO;
            }
            Kind::Trsm => {
                add(-Scalar::ONE, sided(after));
                (old_weight, new_weight) = (call.alpha, Scalar::ZERO);
            }
        }
        let linear =
            [(old_weight, before), (new_weight, after)].into_iter().filter(|(weight, _)| *weight != Scalar::ZERO);
        terms.extend(linear.map(|(weight, c)| weight * get((c, Trans::N), row, col)));
        terms
    }
}
