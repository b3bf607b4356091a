//! The first use of a kernel is a product whose answer we know.
//!
//! The inputs fill every bit of their type, and each sum has three terms, so an honest device
//! is within a few units in the last place and TF32 or bf16 is out by thousands.

use super::Stop;
use crate::host::builtin;
use crate::op::{Call, OwnedCall};
use crate::routine::{Elem, Family, Operand, Routine, Scalar};

/// Large enough for libraries to choose their tensor-core kernels.
const ORDER: usize = 128;
/// How far out an honest device may be, in units of rounding.
const TOLERANCE: f64 = 16.0;

fn element(call: &Call<()>, operand: Operand, row: usize, col: usize) -> Scalar {
    // Dense in digits, and repeatable.
    let noise =
        |salt: usize| (((row * ORDER + col) * 7 + operand as usize * 2 + salt) as f64 * std::f64::consts::SQRT_2).sin();
    let value = Scalar::new(1.5 + noise(0) / 2.0, noise(1) / 2.0);
    // Pairs of extreme products overflow 16 bits, and C does not survive a trip through a float.
    if call.routine.elem == Elem::I8 {
        return match operand {
            Operand::A | Operand::B => (noise(0) * 400.0).clamp(i8::MIN.into(), i8::MAX.into()).into(),
            Operand::C => f64::from((1 << 30) + 1).into(),
        };
    }
    // What keeps each sum to three terms.
    let weight = match (call.family(), operand) {
        (Family::Triangular, Operand::A) if row == col => 1.0,
        (Family::Triangular, Operand::A) if row == col + 1 => 1.0 / 8.0,
        (Family::Triangular, Operand::A) => 0.0,
        (Family::General, Operand::B) => f64::from((row + 3 * col).is_multiple_of(ORDER / 2)),
        (Family::General, Operand::A | Operand::C) | (Family::Triangular, Operand::B | Operand::C) => 1.0,
        (Family::Symmetric | Family::RankK, _) => unreachable!("no device has such a kernel"),
    };
    weight * value
}

/// Whether `run` computes `kernel` as the CPU does. The call that it is given is valid until it returns.
pub fn passes(kernel: Routine, run: impl FnOnce(&Call) -> Result<(), Stop>) -> Result<bool, Stop> {
    let shape = Call { beta: Scalar::ONE, ..Call::shaped(kernel, ORDER, ORDER, ORDER) };
    let owned = || OwnedCall::new(&shape, 0, |operand, row, col| element(&shape, operand, row, col));
    let (on_device, on_host) = (owned(), owned());
    run(&on_device.call())?;
    builtin::run(&on_host.call());
    let [got, expected] = [&on_device, &on_host].map(|owned| owned.call().operand(Operand::C));
    Ok((0..ORDER).flat_map(|col| (0..ORDER).map(move |row| (row, col))).all(|(row, col)| {
        let expected = expected.get(row, col);
        (got.get(row, col) - expected).norm() <= TOLERANCE * kernel.elem.epsilon() * expected.norm()
    }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::op::Valid;

    #[test]
    fn a_kernel_that_is_out_in_the_last_digits_fails() {
        for name in ["sgemm", "dtrsm", "ztrmm", "sbgemm"] {
            let kernel: Routine = name.parse().unwrap();
            let verdict = |roundings: f64| {
                let alpha = (1.0 + roundings * kernel.elem.epsilon()).into();
                passes(kernel, |call| {
                    // SAFETY: `passes` lends a valid call.
                    builtin::run(&unsafe { Valid::new(Call { alpha, ..*call }) });
                    Ok(())
                })
            };
            assert_eq!([0.0, 100.0].map(verdict), [Ok(true), Ok(false)], "{name}");
        }
    }
}
