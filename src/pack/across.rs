//! Copies that exchange rows and columns.

use crate::op::{Matrix, cuts};
use crate::routine::{Format, Trans};
use std::ops::Range;

/// The copy goes by squares of this edge, so that both sides use whole cache lines.
pub const ACROSS_EDGE: usize = 16;

/// Writes `rows` of `cols` of `to` as the transpose of `from`, which is conjugated too if `trans` is C.
///
/// # Safety
/// Those elements are writable in `to`, and their mirror images readable in `from`.
pub unsafe fn copy_across(
    from: Matrix,
    to: Matrix,
    rows: Range<usize>,
    cols: Range<usize>,
    format: Format,
    trans: Trans,
) {
    // Conjugating flips the last bit of a little-endian complex number.
    let flip = trans == Trans::C;
    // SAFETY: each type is as large as an element of its format.
    unsafe {
        match format {
            Format::I8 => exchange(from, to, rows, cols, |bits: u8| bits),
            Format::Bf16 => exchange(from, to, rows, cols, |bits: u16| bits),
            Format::F32 | Format::I32 => exchange(from, to, rows, cols, |bits: u32| bits),
            Format::F64 => exchange(from, to, rows, cols, |bits: u64| bits),
            Format::C32 => exchange(from, to, rows, cols, |bits: u64| bits ^ u64::from(flip) << (u64::BITS - 1)),
            Format::C64 => exchange(from, to, rows, cols, |bits: u128| bits ^ u128::from(flip) << (u128::BITS - 1)),
        }
    }
}

/// # Safety
/// As for [`copy_across`], where an element is a `T`.
unsafe fn exchange<T>(from: Matrix, to: Matrix, rows: Range<usize>, cols: Range<usize>, conjugate: impl Fn(T) -> T) {
    let shifted = |part: Range<usize>, whole: &Range<usize>| whole.start + part.start..whole.start + part.end;
    for some_cols in cuts(cols.len(), ACROSS_EDGE).map(|part| shifted(part, &cols)) {
        for some_rows in cuts(rows.len(), ACROSS_EDGE).map(|part| shifted(part, &rows)) {
            for col in some_cols.clone() {
                for row in some_rows.clone() {
                    // SAFETY: one of the elements, and its mirror image.
                    unsafe {
                        let element = from.ptr.cast::<T>().add(col + row * from.ld).read_unaligned();
                        to.ptr.cast::<T>().wrapping_add(row + col * to.ld).write_unaligned(conjugate(element));
                    }
                }
            }
        }
    }
}
