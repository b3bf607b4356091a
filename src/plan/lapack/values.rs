//! What the host makes of values that it has downloaded.

use crate::op::Jobs;
use crate::routine::{Elem, Scalar};

/// How many of these singular values, which fall, gelsd takes for more than zero.
pub fn rank(values: &[f64], jobs: &Jobs, elem: Elem) -> usize {
    // LAPACK's precision is half of the distance from 1 to the next number.
    let rcond = if jobs.rcond > 0.0 && jobs.rcond < 1.0 { jobs.rcond } else { elem.epsilon() / 2.0 };
    values.iter().take_while(|&&value| value > rcond * values[0]).count()
}

/// The power of two that brings the largest element of a probe to between 1 and 2.
///
/// LAPACK scales a matrix before it divides and conquers. rocSOLVER does not, and takes what is below
/// the rounding of 1 for zero. A power of two changes no digit.
pub fn normalizer(probe: &[Scalar], elem: Elem) -> f64 {
    let largest = probe.iter().map(Scalar::l1_norm).fold(0.0, f64::max);
    // The factor and its reciprocal must be numbers of the type.
    let most_exponent = if elem.is_double() { -f64::MIN_EXP } else { -f32::MIN_EXP };
    if largest.is_normal() {
        2_f64.powi(-(largest.log2().floor() as i32).clamp(-most_exponent, most_exponent))
    } else {
        1.0
    }
}
