//! The first use of a kernel is a product whose answer we know.
//!
//! The inputs fill every bit of their type, and each sum has three terms, so an honest device
//! is within a few units in the last place and TF32 or bf16 is out by thousands.

use super::Stop;
use crate::call::{Call, Elem, Family, Operand, Place, Routine, Scalar};
use crate::host::builtin;
use crate::pack::Scratch;

/// Large enough for libraries to choose their tensor-core kernels.
const ORDER: usize = 128;

fn element(call: &Call<()>, operand: Operand, row: usize, col: usize) -> Scalar {
    // Dense in digits, and repeatable.
    let noise =
        |salt: usize| (((row * ORDER + col) * 7 + operand as usize * 2 + salt) as f64 * std::f64::consts::SQRT_2).sin();
    let value = Scalar::new(1.5 + noise(0) / 2.0, noise(1) / 2.0);
    match (call.routine.elem, call.family(), operand) {
        // Pairs of extreme products overflow 16 bits, and C does not survive a trip through a float.
        (Elem::I8, _, Operand::C) => f64::from((1 << 30) + 1).into(),
        (Elem::I8, ..) => (noise(0) * 400.0).clamp(-128.0, 127.0).into(),
        (_, Family::Triangular, Operand::A) if row == col => value,
        (_, Family::Triangular, Operand::A) if row == col + 1 => value / 8.0,
        (_, Family::Triangular, Operand::A) => Scalar::ZERO,
        (_, Family::General, Operand::B) if !(row + 3 * col).is_multiple_of(ORDER / 2) => Scalar::ZERO,
        _ => value,
    }
}

/// Whether `run` computes `kernel` as the CPU does.
pub fn passes(kernel: Routine, run: impl FnOnce(&Call) -> Result<(), Stop>) -> Result<bool, Stop> {
    let shape = Call { beta: Scalar::ONE, ..Call::shaped(kernel, ORDER, ORDER, ORDER) };
    let elements = || (0..ORDER).flat_map(|col| (0..ORDER).map(move |row| (row, col)));
    let mut storage = [Operand::A, Operand::B, Operand::C, Operand::C].map(|operand| {
        let block = shape.block(operand);
        let mut scratch = Scratch::for_block(&block);
        for (row, col) in elements() {
            // SAFETY: an element of the scratch, which has the block's size.
            unsafe {
                block.format.write(scratch.matrix().at(row, col, block.format).ptr, element(&shape, operand, row, col))
            };
        }
        scratch
    });
    let [a, b, on_device, on_host] = storage.each_mut().map(Scratch::matrix);
    let [on_device, on_host] = [on_device, on_host].map(|c| shape.placed([a, b, c]));
    run(&on_device)?;
    // SAFETY: the matrices are the scratches, and every element lies within them.
    unsafe {
        builtin::run(&on_host);
        let [got, expected] = [on_device, on_host].map(|call| call.block(Operand::C));
        Ok(elements().all(|(row, col)| {
            let expected = expected.get(row, col);
            (got.get(row, col) - expected).norm() <= 16.0 * kernel.elem.epsilon() * expected.norm()
        }))
    }
}
