//! The first use of emulated doubles: products that only the dynamic control gets right.

use super::stop::Stop;
use crate::check::noise;
use crate::host::builtin;
use crate::op::{Call, OwnedCall, ValidCall};
use crate::routine::{Operand, Routine, Scalar};

const ORDER: usize = 128;

/// The inputs of one product.
#[derive(Clone, Copy, Debug)]
enum Inputs {
    /// Numbers of one size, which cuBLAS really emulates. It may well compute the others natively.
    Ordinary,
    /// (A D)(D^-1 B), for powers of two D from 2^-40 to 2^40. A fixed count of bits loses nearly every term.
    Rescaled,
    /// Two Gaussian kernel matrices. Far from the diagonal, every term is tiny beside its row's and column's largest.
    Gaussian,
    /// Ordinary ones with an Inf in A and a NaN in B.
    Special,
}

impl Inputs {
    const ALL: [Self; 4] = [Self::Ordinary, Self::Rescaled, Self::Gaussian, Self::Special];

    fn element(self, operand: Operand, row: usize, col: usize) -> Scalar {
        let seed = 2 * ((operand as usize * ORDER + row) * ORDER + col) as u64;
        // The root fills every bit.
        let ordinary = Scalar::new(noise(seed), noise(seed + 1)) * std::f64::consts::SQRT_2;
        let power = |inner: usize| 2_f64.powi((inner * 80 / (ORDER - 1)) as i32 - 40);
        match (self, operand, (row, col)) {
            (Self::Rescaled, Operand::A, _) => ordinary * power(col),
            (Self::Rescaled, Operand::B, _) => ordinary / power(row),
            (Self::Gaussian, ..) => Scalar::new(1.0, 0.5) * (-(row.abs_diff(col) as f64 / 8.0).powi(2)).exp(),
            (Self::Special, Operand::A, (3, 5)) => f64::INFINITY.into(),
            (Self::Special, Operand::B, (70, 9)) => f64::NAN.into(),
            (Self::Ordinary | Self::Rescaled | Self::Special, ..) => ordinary,
        }
    }
}

/// Whether `run` keeps each product to the componentwise bound, and spreads Inf and NaN as the CPU does.
pub fn passes(gemm: Routine, mut run: impl FnMut(ValidCall) -> Result<(), Stop>) -> Result<bool, Stop> {
    let shape = Call::shaped(gemm, ORDER, ORDER, ORDER);
    // Each of the two results may be out by a rounding for each term, which is half of epsilon, and twice that in
    // complex numbers.
    let tolerance = 2.0 * ORDER as f64 * gemm.elem.epsilon();
    for inputs in Inputs::ALL {
        let owned = || OwnedCall::new(&shape, 0, |operand, row, col| inputs.element(operand, row, col));
        let sizes = OwnedCall::new(&shape, 0, |operand, row, col| inputs.element(operand, row, col).norm().into());
        let (on_device, on_host) = (owned(), owned());
        run(on_device.call())?;
        [&on_host, &sizes].into_iter().for_each(|owned| builtin::run(&owned.call()));
        let outputs = [&on_device, &on_host, &sizes].map(OwnedCall::copy_output);
        let agrees = |(row, col)| {
            let [got, expected, size] = outputs.each_ref().map(|output| output.block().get(row, col));
            if expected.is_finite() {
                (got - expected).norm() <= tolerance * size.re
            } else if gemm.elem.is_complex() {
                // Which part of a complex Inf is NaN depends on the order of the operations.
                !got.is_finite()
            } else {
                got == expected || got.is_nan() && expected.is_nan()
            }
        };
        if !(0..ORDER).flat_map(|col| (0..ORDER).map(move |row| (row, col))).all(agrees) {
            log::debug!("emulated {gemm} is wrong on the inputs {inputs:?}");
            return Ok(false);
        }
    }
    Ok(true)
}
