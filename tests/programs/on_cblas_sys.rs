//! A Rust program that knows only CBLAS. It checks a small product, a large one and a dot product.

use cblas_sys::CBLAS_LAYOUT::CblasRowMajor;
use cblas_sys::CBLAS_TRANSPOSE::CblasNoTrans;
use cblas_sys::{cblas_ddot, cblas_dgemm};

/// Small integers, so that every order of summation gives the same bits.
fn integers(count: usize, period: usize) -> Vec<f64> {
    (0..count).map(|index| (index % period) as f64 - 3.0).collect()
}

/// C = 2 A B + 3 C, on row-major matrices.
fn check_product(m: usize, n: usize, k: usize) {
    let a = integers(m * k, 7);
    let b = integers(k * n, 11);
    let mut c = integers(m * n, 13);
    let element = |row: usize, col: usize| {
        let sum: f64 = (0..k).map(|inner| a[row * k + inner] * b[inner * n + col]).sum();
        2.0 * sum + 3.0 * c[row * n + col]
    };
    let expected: Vec<f64> = (0..m * n).map(|index| element(index / n, index % n)).collect();

    let [m, n, k] = [m, n, k].map(|size| size as i32);
    let (a, b) = (a.as_ptr(), b.as_ptr());
    // SAFETY: each matrix has the rows and columns that the call says, with no padding.
    unsafe { cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, m, n, k, 2.0, a, k, b, n, 3.0, c.as_mut_ptr(), n) };
    assert!(c == expected, "the {m}x{n}x{k} product is wrong");
}

/// Prints `right`, or panics.
pub fn main() {
    check_product(5, 4, 3);
    check_product(150, 130, 110);
    let x = [1.0, 2.0, 3.0];
    // SAFETY: `x` has three elements.
    assert_eq!(unsafe { cblas_ddot(3, x.as_ptr(), 1, x.as_ptr(), 1) }, 14.0);
    println!("right");
}
