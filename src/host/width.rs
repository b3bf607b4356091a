//! Measuring a library's integers, where its names do not tell their width.

use super::{Arguments, Width, foreign};
use crate::sys::dl::Scope;

/// The width of the plain names of `library`. `None` if no probe gives a clear answer.
pub fn measure(library: &Scope) -> Option<Width> {
    by_fortran_isamax::<f32>(library, "isamax_")
        .or_else(|| by_cblas_isamax(library))
        .or_else(|| by_ilaver(library))
        // The BLAS that comes with R has no single precision.
        .or_else(|| by_fortran_isamax::<f64>(library, "idamax_"))
}

/// `name` is isamax, or its twin for a `T`.
fn by_fortran_isamax<T: From<f32>>(library: &Scope, name: &str) -> Option<Width> {
    let isamax = foreign::symbol(library, name)?;
    let incx = 1_usize;
    by_isamax(1, |n, x| {
        let x = x.map(T::from);
        let arguments = Arguments::of([&raw const n as usize, x.as_ptr() as usize, &raw const incx as usize]);
        // SAFETY: in either width, `incx` is 1, and `n` is the length of `x` or negative.
        unsafe { arguments.call(isamax) }
    })
}

fn by_cblas_isamax(library: &Scope) -> Option<Width> {
    let isamax = foreign::symbol(library, "cblas_isamax")?;
    let incx = 1;
    // SAFETY: in either width, `n` is the length of `x` or negative.
    by_isamax(0, |n, x| unsafe { Arguments::of([n, x.as_ptr() as usize, incx]).call(isamax) })
}

/// `isamax` takes n and x, and counts the elements from `first_index`.
fn by_isamax(first_index: u32, isamax: impl Fn(usize, &[f32; 3]) -> usize) -> Option<Width> {
    /// 3 in 32 bits, and negative in 64.
    const THREE_OR_NEGATIVE: usize = 0xffff_ffff_0000_0003;
    /// What `isamax` gives where n is not positive.
    const NO_INDEX: u32 = 0;

    let x = [1.0, 2.0, 1.0];
    let middle = first_index + 1;
    let answers = [x.len(), THREE_OR_NEGATIVE].map(|n| isamax(n, &x) as u32);
    if answers == [middle, middle] {
        Some(Width::Lp64)
    } else if answers == [middle, NO_INDEX] {
        Some(Width::Ilp64)
    } else {
        None
    }
}

/// A LAPACK may hide its BLAS, or stand on our `libblas.so.3`. So see how much of its major version it writes.
fn by_ilaver(library: &Scope) -> Option<Width> {
    let ilaver = foreign::symbol(library, "ilaver_")?;
    let mut version = [u64::MAX; 3];
    // SAFETY: it writes three integers, and there is room for either width.
    unsafe { Arguments::of(version.each_mut().map(|part| &raw mut *part as usize)).call(ilaver) };
    let [major, _minor, _patch] = version;
    let low_half = major as i32;
    let high_half = (major >> u32::BITS) as u32;
    match (high_half, low_half) {
        (u32::MAX, 1..) => Some(Width::Lp64),
        (0, 1..) => Some(Width::Ilp64),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_width_is_that_in_which_isamax_reads_n() {
        for first_index in [0, 1] {
            let answer = |n: i64| if n > 0 { first_index as usize + 1 } else { 0 };
            assert_eq!(by_isamax(first_index, |n, _| answer((n as i32).into())), Some(Width::Lp64));
            assert_eq!(by_isamax(first_index, |n, _| answer(n as i64)), Some(Width::Ilp64));
        }
    }

    #[test]
    fn a_stub_tells_nothing() {
        assert_eq!(by_isamax(1, |_, _| 0), None);
        assert_eq!(by_isamax(1, |_, _| 1), None);
    }
}
