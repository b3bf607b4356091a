//! The four BLAS functions that return a complex number.
//!
//! Callers of `libblas.so.3` expect it in registers, as gfortran and C return it. MKL, and libraries
//! that Intel's compiler or f2c has built, write it through a hidden first argument.

use super::Arguments;
use crate::sys::dl::Address;
use num_complex::Complex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

const NAMES: [&str; 4] = ["cdotu_", "cdotc_", "zdotu_", "zdotc_"];
/// The host's function behind each adapter.
static HOSTS: [AtomicUsize; NAMES.len()] = [const { AtomicUsize::new(0) }; NAMES.len()];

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

/// `function`, the host's `name` with 32-bit integers, in the form that callers of `libblas.so.3` expect.
pub fn in_registers(name: &str, function: Address) -> Address {
    let adapters =
        [adapter::<f32, 0> as *const (), adapter::<f32, 1> as _, adapter::<f64, 2> as _, adapter::<f64, 3> as _];
    match NAMES.iter().position(|&known| known == name) {
        Some(index) if has_hidden_result(function) => {
            HOSTS[index].store(function, SeqCst);
            adapters[index] as Address
        }
        _ => function,
    }
}

/// Asks for an empty product with arguments that suit both forms: the first is n = 0, or is overwritten with 0.
fn has_hidden_result(function: Address) -> bool {
    const UNTOUCHED: [u32; 4] = [0, u32::MAX, u32::MAX, u32::MAX];
    #[repr(align(16))]
    struct Room([u32; 4]);
    let (mut first, zeros) = (Room(UNTOUCHED), Room([0; 4]));
    let (first_address, zeros) = (&raw mut first as usize, &raw const zeros as usize);
    // SAFETY: either way n is 0, and every argument is the address of room for an integer or a complex number.
    unsafe { Arguments::of([first_address, zeros, zeros, zeros, zeros, zeros]).call(function) };
    first.0 != UNTOUCHED
}
