//! Which products of doubles can be built from products of integers, and the room that this takes.

use crate::config::Emulate;
use crate::op::{Call, Operation};
use crate::routine::{Kind, Routine};

/// A product that would need more bits than this for each number is computed natively. It is cuBLAS's default.
pub const MOST_MANTISSA_BITS: usize = 79;
/// No product with a shorter edge is emulated. Even if all that slicing and summing up cost an RTX 5080 fell on this
/// one edge, emulation would only just keep up with native doubles there.
pub const LEAST_EDGE: usize = 256;
/// cuBLAS pads m and n to a multiple of this, so a smaller product needs as much room.
pub(super) const PADDED_EDGE: usize = 1024;
/// It splits longer inner sums than this, and needs room for each part's result.
pub(super) const LONGEST_SUM: usize = 8192;

/// What a device is still trusted to emulate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MayEmulate {
    /// Level 3.
    pub products: bool,
    /// Whole LAPACK calls.
    pub solver: bool,
}

impl MayEmulate {
    /// Whether that takes in `operation`. The batched kernel is always native.
    pub fn includes(self, operation: &Operation) -> bool {
        match operation {
            Operation::Blas(_) => self.products,
            Operation::Lapack(_) => self.solver,
            Operation::Batch(_) => false,
        }
    }
}

/// Whether `routine` has an emulated kernel.
pub fn has(routine: Routine) -> bool {
    routine.kind == Kind::Gemm && routine.elem.is_double()
}

impl Emulate {
    /// Whether it takes in a product, or a LAPACK call, whose shortest edge is this.
    pub fn covers(self, edge: usize) -> bool {
        match self {
            Self::Never => false,
            Self::WhereFaster => edge >= LEAST_EDGE,
            Self::Always => true,
        }
    }
}

/// The bound that cuBLAS's manual gives for the workspace of a product. With less, cuBLAS would allocate its own.
pub fn workspace_bytes(gemm: &Call<()>) -> usize {
    const PADDED_SUM: usize = 128;
    const SLICES: usize = (MOST_MANTISSA_BITS + 1).div_ceil(u8::BITS as usize);
    const MOST_SUMS_BYTES: usize = 1 << 32;
    const SPARE_PARTS: usize = 4;
    const CONSTANT_BYTES: usize = 128 << 20;
    let parts = if gemm.routine.elem.is_complex() { 2 } else { 1 };
    let [m, n] = [gemm.m, gemm.n].map(|edge| edge.next_multiple_of(PADDED_EDGE));
    let slices_bytes = parts * SLICES * (m + n) * gemm.k.next_multiple_of(PADDED_SUM);
    let exponents_bytes = parts * (m + n) * size_of::<i32>();
    let elements = parts * parts * m * n;
    let integer_sums_bytes = (elements * SLICES * size_of::<i32>()).min(MOST_SUMS_BYTES) * gemm.k.div_ceil(LONGEST_SUM);
    let bytes = slices_bytes + exponents_bytes + integer_sums_bytes.max(elements * size_of::<f64>());
    bytes + bytes.div_ceil(SPARE_PARTS) + CONSTANT_BYTES
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tile_of_order_2048_needs_the_manuals_430_mib() {
        assert_eq!(workspace_bytes(&Call::shaped("dgemm".parse().unwrap(), 2048, 2048, 2048)) >> 20, 428);
    }
}
