//! Whether a device that flushes subnormal numbers computes a call in single precision as well as the CPU.
//!
//! Each flush errs by less than the least normal number. If every term of a sum that is not zero is at least that over
//! the unit of rounding, a flush costs no more than one rounding of that term, and the usual componentwise bound holds.

use super::stop::{Declined, Stop};
use crate::op::{ValidBlock, ValidCall, ValidOperation};
use crate::pack::{self, CopyPool};
use crate::plan::Delivery;
use crate::routine::{Family, Kind, Operand, Scalar};
use std::sync::Arc;

/// 2^-102, about 2e-31.
const LEAST_TERM: f64 = f32::MIN_POSITIVE as f64 / (f32::EPSILON as f64 / 2.0);

/// What the result of a call whose inputs have passed must still obey. Only a solve's terms depend on its result.
#[derive(Clone, Copy)]
pub struct LeastResult(f64);

/// A factor above 1 is not counted on, since it may be the last to be applied.
fn least_factor(block: &ValidBlock, pool: &Arc<CopyPool>) -> f64 {
    f64::from(pack::least_nonzero(block, pool)).min(1.0)
}

fn least_part(scalar: Scalar) -> f64 {
    [scalar.re, scalar.im].into_iter().filter(|&part| part != 0.0).fold(1.0, |least, part| part.abs().min(least))
}

fn require(least: f64, bound: f64) -> Result<(), Stop> {
    if least >= bound { Ok(()) } else { Err(Declined::Underflow.into()) }
}

/// Looks at each input of a level-3 call or a batch, whose tiles reach C in this way.
pub fn check_inputs(
    arrays: &ValidOperation,
    output: Delivery,
    pool: &Arc<CopyPool>,
) -> Result<Option<LeastResult>, Stop> {
    // The members of a batch may share an input, and a call's A and B may be one matrix.
    let mut seen = [None; Operand::ALL.len()];
    let mut least_of = |call: &ValidCall, operand: Operand| {
        let block = call.operand(operand);
        let earlier = seen.iter().flatten().find(|(known, _)| *known == *block).map(|&(_, least)| least);
        seen[operand as usize].insert((*block, earlier.unwrap_or_else(|| least_factor(&block, pool)))).1
    };
    let mut least_result = None;
    for call in arrays.calls().filter(|call| !call.is_degenerate()) {
        let other = match call.family() {
            Family::Triangular => Operand::C,
            Family::General | Family::Symmetric | Family::RankK if call.routine.kind.has_b() => Operand::B,
            Family::General | Family::Symmetric | Family::RankK => Operand::A,
        };
        let (a, scaled_other) = (least_of(&call, Operand::A), least_part(call.alpha) * least_of(&call, other));
        if call.routine.kind == Kind::Trsm {
            // A quotient that is flushed leaves a residual of up to its divisor times the least normal number.
            // A NaN is passed on by `clamp`, and then fails every comparison.
            let bound = LEAST_TERM * pack::greatest(&call.operand(Operand::A), pool).clamp(1.0, f64::INFINITY);
            require(scaled_other.min(a), bound)?;
            least_result = Some(LeastResult(bound / a));
        } else {
            require(a * scaled_other, LEAST_TERM)?;
        }
        let is_c_uploaded = output == Delivery::Staged && matches!(arrays, ValidOperation::Blas(_));
        if is_c_uploaded && other != Operand::C && call.reads_c() {
            require(least_part(call.beta) * least_of(&call, Operand::C), LEAST_TERM)?;
        }
    }
    Ok(least_result)
}

impl LeastResult {
    /// Looks at a tile that has come back.
    pub fn check(self, tile: &ValidBlock, pool: &Arc<CopyPool>) -> Result<(), Stop> {
        require(least_factor(tile, pool), self.0)
    }
}
