//! The four standard types, and matrices of them.

use crate::op::Matrix;
use crate::routine::{Scalar, Trans};

/// One of the four standard types.
pub trait Number: num_traits::NumAssign + Copy {
    /// It is stored as one or two of these.
    type Real: Number;
    const PARTS: usize = size_of::<Self>() / size_of::<Self::Real>();

    /// The real and the imaginary part.
    fn parts(self) -> [Self::Real; 2];

    /// For a complex number, its product with i.
    fn times_i(self) -> Self {
        self
    }

    /// The nearest value of this type. A real one drops the imaginary part.
    fn narrowed(value: Scalar) -> Self;

    fn conjugate(self) -> Self {
        self
    }

    fn divided_by(self, divisor: Self) -> Self {
        self / divisor
    }
}

macro_rules! numbers {
    ($($real:ty),+) => {$(
        impl Number for $real {
            type Real = Self;

            fn parts(self) -> [Self; 2] {
                [self, 0.0]
            }

            fn narrowed(value: Scalar) -> Self {
                value.re as $real
            }
        }

        impl Number for num_complex::Complex<$real> {
            type Real = $real;

            fn parts(self) -> [$real; 2] {
                [self.re, self.im]
            }

            fn times_i(self) -> Self {
                Self::new(-self.im, self.re)
            }

            fn narrowed(value: Scalar) -> Self {
                Self::new(value.re as $real, value.im as $real)
            }

            fn conjugate(self) -> Self {
                self.conj()
            }

            // The textbook formula squares the divisor, and overflows at half the exponent range.
            fn divided_by(self, divisor: Self) -> Self {
                let size = divisor.re.abs().max(divisor.im.abs());
                self.unscale(size) / divisor.unscale(size)
            }
        }
    )+};
}
numbers!(f32, f64);

/// op(X), by strides.
#[derive(Clone, Copy)]
pub struct Strided<T> {
    ptr: *mut T,
    row_stride: usize,
    col_stride: usize,
    conjugated: bool,
}

impl<T: Number> Strided<T> {
    pub fn new(matrix: Matrix, trans: Trans) -> Self {
        let stored =
            Self { ptr: matrix.ptr.cast(), row_stride: 1, col_stride: matrix.ld, conjugated: trans == Trans::C };
        match trans {
            Trans::N => stored,
            Trans::T | Trans::C => stored.transposed(),
        }
    }

    pub fn transposed(self) -> Self {
        Self { row_stride: self.col_stride, col_stride: self.row_stride, ..self }
    }

    /// Whether a column's values lie in memory as they are. A conjugate transpose with `ld` 1 also has a stride of 1.
    pub fn has_plain_columns(&self) -> bool {
        self.row_stride == 1 && !(self.conjugated && T::PARTS > 1)
    }

    #[inline(always)]
    pub fn at(&self, row: usize, col: usize) -> *mut T {
        self.ptr.wrapping_add(row * self.row_stride + col * self.col_stride)
    }

    /// The block that begins at this element.
    pub fn starting(self, row: usize, col: usize) -> Self {
        Self { ptr: self.at(row, col), ..self }
    }

    /// # Safety
    /// The element is stored.
    #[inline(always)]
    pub unsafe fn get(&self, row: usize, col: usize) -> T {
        // SAFETY: the element is stored, and `at` gives its address.
        let value = unsafe { *self.at(row, col) };
        if self.conjugated { value.conjugate() } else { value }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use num_complex::Complex32;

    #[test]
    fn division_by_a_huge_or_tiny_complex_number_stays_in_range() {
        for size in [2_f32.powi(100), 2_f32.powi(-100)] {
            let quotient = Complex32::new(0.0, 4.0 * size).divided_by(Complex32::new(size, size));
            assert_eq!(quotient, Complex32::new(2.0, 2.0));
        }
    }

    #[test]
    fn strides_give_op_of_a_padded_matrix() {
        let mut values = [1.0, 2.0, 0.0, 3.0, 4.0, 0.0].map(|value| Complex32::new(value, value));
        let matrix = Matrix { ptr: values.as_mut_ptr().cast(), ld: 3 };
        let op = [Trans::N, Trans::T, Trans::C].map(|trans| Strided::<Complex32>::new(matrix, trans));
        // SAFETY: the matrix has two rows and two columns.
        let corners = op.map(|op| unsafe { op.starting(0, 1).get(0, 0) }.parts());
        assert_eq!(corners, [[3.0, 3.0], [2.0, 2.0], [2.0, -2.0]]);
        assert_eq!(op.map(|op| op.has_plain_columns()), [true, false, false]);
    }
}
