//! Reading, searching and scaling the columns or the rows of a block, in a standard type.

use super::runs::vectorised;
use crate::op::{Block, Fill, Place, ValidBlock};
use crate::routine::{Format, Scalar};
use num_complex::{Complex32, Complex64};
use std::ops::{Mul, Range};

/// Which way a block's vectors lie.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names are the documentation")]
pub enum Vectors {
    Columns,
    Rows,
}

impl Vectors {
    /// Some of the vectors of `block`.
    pub fn band(self, block: &Block, which: Range<usize>) -> Block {
        match self {
            Self::Columns => Block { place: block.place.at(0, which.start, block.format), cols: which.len(), ..*block },
            Self::Rows => Block { place: block.place.at(which.start, 0, block.format), rows: which.len(), ..*block },
        }
    }

    /// The address of the element at `place` in one of them.
    pub fn element(self, block: &Block, vector: usize, place: usize) -> *mut u8 {
        match self {
            Self::Columns => block.place.at(place, vector, block.format).ptr,
            Self::Rows => block.place.at(vector, place, block.format).ptr,
        }
    }
}

trait Number: Copy + Mul<Output = Self> {
    fn narrowed(value: Scalar) -> Self;

    fn widened(self) -> Scalar;

    /// The square of its modulus.
    fn square(self) -> f64;
}

macro_rules! numbers {
    ($($real:ty, $complex:ty);+) => {$(
        impl Number for $real {
            fn narrowed(value: Scalar) -> Self {
                value.re as $real
            }

            #[inline(always)]
            fn widened(self) -> Scalar {
                f64::from(self).into()
            }

            #[inline(always)]
            fn square(self) -> f64 {
                f64::from(self) * f64::from(self)
            }
        }

        impl Number for $complex {
            fn narrowed(value: Scalar) -> Self {
                Self::new(value.re as $real, value.im as $real)
            }

            #[inline(always)]
            fn widened(self) -> Scalar {
                Scalar::new(self.re.into(), self.im.into())
            }

            #[inline(always)]
            fn square(self) -> f64 {
                self.re.square() + self.im.square()
            }
        }
    )+};
}
numbers!(f32, Complex32; f64, Complex64);

/// Calls a generic function in the type of a format.
macro_rules! in_type {
    ($format:expr, $function:ident($($argument:expr),+)) => {
        match $format {
            Format::F32 => $function::<f32>($($argument),+),
            Format::F64 => $function::<f64>($($argument),+),
            Format::C32 => $function::<Complex32>($($argument),+),
            Format::C64 => $function::<Complex64>($($argument),+),
            Format::Bf16 | Format::I8 | Format::I32 => unreachable!("vectors are in a standard type"),
        }
    };
}

/// One column of a block that is stored in full. This is several times as fast as its elements one by one.
pub fn column(block: &ValidBlock, col: usize) -> Vec<Scalar> {
    fn read<T: Number>(block: &ValidBlock, col: usize) -> Vec<Scalar> {
        let block: &Block = block;
        // SAFETY: the block is valid and has all of this column, and its elements are of this type.
        (0..block.rows).map(|row| unsafe { address::<T>(block, row, col).read_unaligned() }.widened()).collect()
    }
    assert!(col < block.cols && block.fill == Fill::Full, "a column that is not stored");
    in_type!(block.format, read(block, col))
}

/// For each index of a square block that is stored in full: the largest modulus in that row and in that column,
/// beside the diagonal.
pub fn largest_off_diagonal(block: &ValidBlock) -> Vec<[f64; 2]> {
    fn scan<T: Number>(block: &ValidBlock) -> Vec<[f64; 2]> {
        let (block, n): (Block, _) = (**block, block.rows);
        // SAFETY: the block is valid and has every element, and those are of this type.
        let square = |row, col| ordered(unsafe { address::<T>(&block, row, col).read_unaligned() }.square());
        let (mut of_rows, mut of_cols) = (vec![0; n], vec![0; n]);
        vectorised(
            #[inline(always)]
            || {
                for (col, of_col) in of_cols.iter_mut().enumerate() {
                    for rows in [0..col, col + 1..n] {
                        *of_col = rows.clone().fold(*of_col, |largest, row| square(row, col).max(largest));
                        rows.clone()
                            .zip(&mut of_rows[rows])
                            .for_each(|(row, of_row)| *of_row = square(row, col).max(*of_row));
                    }
                }
            },
        );
        of_rows
            .into_iter()
            .zip(of_cols)
            .map(|(row, col)| [row, col].map(|bits| f64::from_bits(bits as u64).sqrt()))
            .collect()
    }
    assert!(block.rows == block.cols && block.fill == Fill::Full, "a block that is not square, or not stored");
    in_type!(block.format, scan(block))
}

/// The bits of a square. They sort as it does, and a maximum of integers is vectorised.
#[inline(always)]
fn ordered(square: f64) -> i64 {
    square.to_bits() as i64
}

/// For each vector, the place and the value of its first element that has at least `share` of the largest modulus.
///
/// # Safety
/// Every element of the block is readable, and it is not empty.
pub unsafe fn leading_elements(block: &Block, vectors: Vectors, share: f64) -> Vec<(usize, Scalar)> {
    // SAFETY: the type is that of the block's elements, and each place is within its vector.
    unsafe {
        let places = in_type!(block.format, leading_places(block, vectors, share));
        (0..).zip(places).map(|(vector, at)| (at, block.format.read(vectors.element(block, vector, at)))).collect()
    }
}

/// # Safety
/// As for [`leading_elements`], where an element is a `T`.
unsafe fn leading_places<T: Number>(block: &Block, vectors: Vectors, share: f64) -> Vec<usize> {
    // SAFETY: each use below is of one of the block's elements.
    let square = |row, col| ordered(unsafe { address::<T>(block, row, col).read_unaligned() }.square());
    let least = |largest: i64| ordered(share * share * f64::from_bits(largest as u64));
    vectorised(
        #[inline(always)]
        || match vectors {
            Vectors::Columns => {
                let mut places = Vec::with_capacity(block.cols);
                for col in 0..block.cols {
                    let least = least((0..block.rows).fold(0, |largest, row| square(row, col).max(largest)));
                    places.push((0..block.rows).find(|&row| square(row, col) >= least).unwrap_or(0));
                }
                places
            }
            Vectors::Rows => {
                let mut largest = vec![0; block.rows];
                for col in 0..block.cols {
                    (0..).zip(&mut largest).for_each(|(row, largest)| *largest = square(row, col).max(*largest));
                }
                let place =
                    |(row, largest)| (0..block.cols).find(|&col| square(row, col) >= least(largest)).unwrap_or(0);
                (0..).zip(largest).map(place).collect()
            }
        },
    )
}

/// Multiplies each vector by its own factor.
///
/// # Safety
/// Every element of the block is readable and writable, and there is a factor for each vector.
pub unsafe fn scale_vectors(block: &Block, vectors: Vectors, factors: &[Scalar]) {
    // SAFETY: the type is that of the block's elements.
    unsafe { in_type!(block.format, scale(block, vectors, factors)) }
}

/// # Safety
/// As for [`scale_vectors`], where an element is a `T`.
unsafe fn scale<T: Number>(block: &Block, vectors: Vectors, factors: &[Scalar]) {
    let (narrowed, block): (Vec<T>, Block) = (factors.iter().copied().map(T::narrowed).collect(), *block);
    let multiply = |row, col, factor| {
        let element = address::<T>(&block, row, col);
        // SAFETY: each use below is of one of the block's elements.
        unsafe { element.write_unaligned(element.read_unaligned() * factor) };
    };
    vectorised(
        #[inline(always)]
        || {
            for col in 0..block.cols {
                match vectors {
                    Vectors::Columns if factors[col] == Scalar::ONE => {}
                    Vectors::Columns => {
                        let factor = narrowed[col];
                        (0..block.rows).for_each(|row| multiply(row, col, factor));
                    }
                    Vectors::Rows => {
                        (0..block.rows).zip(&narrowed).for_each(|(row, &factor)| multiply(row, col, factor))
                    }
                }
            }
        },
    )
}

#[inline(always)]
fn address<T>(block: &Block, row: usize, col: usize) -> *mut T {
    block.place.ptr.cast::<T>().wrapping_add(row + col * block.place.ld)
}
