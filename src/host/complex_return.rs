//! The four BLAS functions that return a complex number.
//!
//! Callers of `libblas.so.3` expect it in registers, as gfortran and C return it. MKL, and libraries
//! that Intel's compiler or f2c has built, write it through a hidden first argument.

use super::Arguments;
use crate::sys::dl::Address;
use num_complex::Complex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

/// The host's function behind each adapter.
static HOSTS: [AtomicUsize; 4] = [const { AtomicUsize::new(0) }; 4];

/// `function`, the host's `name` with 32-bit integers, in the form that callers of `libblas.so.3` expect.
pub fn in_registers(name: &str, function: Address) -> Address {
    match name {
        "cdotu_" => adapted::<f32, 0>(function),
        "cdotc_" => adapted::<f32, 1>(function),
        "zdotu_" => adapted::<f64, 2>(function),
        "zdotc_" => adapted::<f64, 3>(function),
        _ => function,
    }
}

/// `function` itself, or if it needs one, the adapter that finds it at this place in [`HOSTS`].
fn adapted<Real: Default, const INDEX: usize>(function: Address) -> Address {
    if !has_hidden_result(function) {
        return function;
    }
    HOSTS[INDEX].store(function, SeqCst);
    adapter::<Real, INDEX> as *const () as Address
}

unsafe extern "C-unwind" fn adapter<Real: Default, const INDEX: usize>(
    n: usize,
    x: usize,
    incx: usize,
    y: usize,
    incy: usize,
) -> Complex<Real> {
    let mut result = Complex::new(Real::default(), Real::default());
    // SAFETY: the host's function takes the result's address, and then the arguments that BLAS asks of our caller.
    unsafe { Arguments::of([&raw mut result as usize, n, x, incx, y, incy]).call(HOSTS[INDEX].load(SeqCst)) };
    result
}

/// Asks for an empty product with arguments that suit both forms: the first is n = 0, or is overwritten with 0.
fn has_hidden_result(function: Address) -> bool {
    const UNTOUCHED: [u32; 4] = [0, u32::MAX, u32::MAX, u32::MAX];
    /// Room for an integer or a complex number.
    #[repr(align(16))]
    struct Room([u32; 4]);

    let mut first = Room(UNTOUCHED);
    let zeros = Room([0; 4]);
    let zero = &raw const zeros as usize;
    // SAFETY: either way n is 0, and every argument is the address of a `Room`.
    unsafe { Arguments::of([&raw mut first as usize, zero, zero, zero, zero, zero]).call(function) };
    first.0 != UNTOUCHED
}
