//! Packing and committing, element by element.

use super::columns::{Merge, commit_columns, has_special, pack_columns};
use super::runs::{Specials, Stores};
use crate::op::{Block, Diagonal, Fill, Matrix, ValidBlock};
use crate::routine::{Format, Scalar, Uplo};

/// Two columns of two complex numbers, with one more between them that no call may use.
type Stored = [Scalar; 5];

const fn z(re: f64, im: f64) -> Scalar {
    Scalar::new(re, im)
}

const GAP: Scalar = z(9.0, 9.0);
const STORED: Stored = [z(1.0, 1.0), z(2.0, 2.0), GAP, z(3.0, 3.0), z(4.0, 4.0)];

fn block(stored: &mut Stored, fill: Fill) -> Block {
    Block { place: Matrix { ptr: stored.as_mut_ptr().cast(), ld: 3 }, rows: 2, cols: 2, format: Format::C64, fill }
}

fn packed(fill: Fill) -> [Scalar; 4] {
    let (mut stored, mut packed) = (STORED, [GAP; 4]);
    let block = block(&mut stored, fill);
    // SAFETY: both arrays hold the block.
    unsafe { pack_columns(&block, 0..2, block.packed_with(0, packed.as_mut_ptr().cast()), Stores::Cached) };
    packed
}

/// What `stored` becomes when every element of the result is `value`.
fn committed(mut stored: Stored, fill: Fill, value: Scalar, merge: Merge) -> (Stored, Specials) {
    let mut result = [value; 4];
    let block = block(&mut stored, fill);
    // SAFETY: both arrays hold the block.
    let found = unsafe { commit_columns(&block, 0..2, block.packed_with(0, result.as_mut_ptr().cast()), merge) };
    (stored, found)
}

#[test]
fn packing_writes_out_what_a_half_stored_block_stands_for() {
    let [a00, a10, _, a01, a11] = STORED;
    assert_eq!(packed(Fill::Full), [a00, a10, a01, a11]);
    assert_eq!(packed(Fill::Triangle(Uplo::Upper, Diagonal::Stored)), [a00, Scalar::ZERO, a01, a11]);
    assert_eq!(packed(Fill::Triangle(Uplo::Lower, Diagonal::Unit)), [Scalar::ONE, a10, Scalar::ZERO, Scalar::ONE]);
    assert_eq!(packed(Fill::Mirrored(Uplo::Upper, Diagonal::Stored)), [a00, a01, a01, a11]);
    assert_eq!(packed(Fill::Mirrored(Uplo::Lower, Diagonal::Real)), [z(1.0, 0.0), a10, a10.conj(), z(4.0, 0.0)]);
}

#[test]
fn a_commit_leaves_the_gap_and_the_other_triangle_alone() {
    let (new, real, replace) = (z(7.0, 8.0), z(7.0, 0.0), Merge::Replace(Stores::Cached));
    assert_eq!(committed(STORED, Fill::Full, new, replace).0, [new, new, GAP, new, new]);
    assert_eq!(
        committed(STORED, Fill::Triangle(Uplo::Lower, Diagonal::Real), new, replace).0,
        [real, new, GAP, STORED[3], real]
    );
    let (added, _) = committed(STORED, Fill::Triangle(Uplo::Upper, Diagonal::Stored), new, Merge::Add(z(2.0, 0.0)));
    assert_eq!(added, [z(9.0, 10.0), STORED[1], GAP, z(13.0, 14.0), z(15.0, 16.0)]);
}

#[test]
fn a_nan_in_the_old_c_counts_only_where_the_call_reads_it() {
    let mut old = STORED;
    old[1] = z(f64::NAN, 0.0);
    let found = |fill, merge| committed(old, fill, Scalar::ONE, merge).1;
    assert_eq!(found(Fill::Full, Merge::Replace(Stores::NonTemporal)), Specials::default());
    assert_eq!(found(Fill::Full, Merge::Update), Specials { in_result: false, in_old_c: true });
    assert_eq!(found(Fill::Full, Merge::Add(Scalar::ONE)), Specials { in_result: true, in_old_c: true });
    assert_eq!(found(Fill::Triangle(Uplo::Upper, Diagonal::Stored), Merge::Update), Specials::default());
    let block = block(&mut old, Fill::Full);
    // SAFETY: the array holds the block.
    let block = unsafe { ValidBlock::new(block) };
    assert_eq!([0, 1].map(|col| has_special(&block, col)), [true, false]);
}

#[test]
fn a_chunk_has_whole_columns_and_at_least_one() {
    let block = Block { place: (), rows: 1001, cols: 50, format: Format::F64, fill: Fill::Full };
    assert_eq!(block.packed_column_bytes(), 8064);
    assert_eq!([1, 64 << 10].map(|bytes| block.columns_in(bytes)), [1, 8]);
}
