//! Measuring a library's integers, where its names do not tell their width.

use super::{Arguments, Width, find};
use crate::sys::dl::Library;

/// The width of the plain names of `library`. `None` if no probe gives a clear answer.
pub fn measure(library: Library) -> Option<Width> {
    let function = |name| find::foreign_symbol(library, name);
    let fortran = || {
        let isamax = function("isamax_")?;
        by_isamax(2, |n, x| {
            let step = 1_usize;
            // SAFETY: `x` has as many elements as the library reads `n` to be, or more.
            unsafe { Arguments::of([&raw const n as usize, x, &raw const step as usize]).call(isamax) }
        })
    };
    let cblas = || {
        let isamax = function("cblas_isamax")?;
        // SAFETY: as above.
        by_isamax(1, |n, x| unsafe { Arguments::of([n, x, 1]).call(isamax) })
    };
    // A LAPACK may hide its BLAS, or stand on our `libblas.so.3`.
    let lapack = || {
        let (ilaver, mut version) = (function("ilaver_")?, [u64::MAX; 3]);
        // SAFETY: it writes three integers, and there is room for either width.
        unsafe { Arguments::of(version.each_mut().map(|part| &raw mut *part as usize)).call(ilaver) };
        match (version[0] >> u32::BITS, version[0] as i32) {
            (0xffff_ffff, 1..) => Some(Width::Lp64),
            (0, 1..) => Some(Width::Ilp64),
            _ => None,
        }
    };
    fortran().or_else(cblas).or_else(lapack)
}

/// `isamax` takes n and the address of x, and gives `middle` for the middle one of three elements.
fn by_isamax(middle: u32, isamax: impl Fn(usize, usize) -> usize) -> Option<Width> {
    const THREE_OR_NEGATIVE: usize = 0xffff_ffff_0000_0003;
    let x = [1.0_f32, 2.0, 1.0];
    match [3, THREE_OR_NEGATIVE].map(|n| isamax(n, x.as_ptr() as usize) as u32) {
        answers if answers == [middle, middle] => Some(Width::Lp64),
        answers if answers == [middle, 0] => Some(Width::Ilp64),
        _ => None,
    }
}
