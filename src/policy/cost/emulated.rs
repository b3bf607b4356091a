//! The speed of emulated doubles.
//!
//! The two constants of a kernel's time are fitted to dgemm on an RTX 5080 with cuBLAS 13.7, for which one user has
//! published 5.5, 9.0, 13.4 and 15.6 TFLOPS at orders 2000, 4000, 8000 and 16000. The fit stays below each of those.
//! That other cards, other shapes and zgemm follow it is assumed.

use crate::config::Emulate;
use crate::op::Call;
use crate::routine::{ByElem, Elem};

/// The operations on 8-bit integers for each flop.
const INT8_PER_FLOP: f64 = 22.5;
/// Slicing the inputs and summing up the output take as long as so many passes over the three matrices.
const MEMORY_PASSES: f64 = 22.0;
/// Assumed: the dozen launches of which one emulated kernel consists.
const LATENCY_SECONDS: f64 = 100e-6;

/// What a device makes of emulated doubles.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct EmulatedSpeed {
    /// Which it is allowed to emulate.
    pub emulate: Emulate,
    /// Operations on 8-bit integers in a second.
    int8_rate: f64,
    memory_rate: f64,
    /// The measured time over the one that those rates give.
    slowness: ByElem,
}

impl EmulatedSpeed {
    pub(super) const fn prior(emulate: Emulate, int8_rate: f64, memory_rate: f64) -> Self {
        Self { emulate, int8_rate, memory_rate, slowness: [1.0; Elem::ALL.len()] }
    }

    /// The time of one emulated gemm.
    pub fn kernel_seconds(&self, gemm: &Call<()>) -> f64 {
        let seconds = INT8_PER_FLOP * gemm.flops() / self.int8_rate
            + MEMORY_PASSES * gemm.footprint_bytes() / self.memory_rate
            + LATENCY_SECONDS;
        self.slowness[gemm.routine.elem as usize] * seconds
    }

    /// Its flops in a second.
    pub fn rate(&self, gemm: &Call<()>) -> f64 {
        gemm.flops() / self.kernel_seconds(gemm)
    }

    /// Takes one that was measured at this rate to stand for all of its type.
    pub(super) fn calibrate(&mut self, gemm: &Call<()>, flops: f64) {
        self.slowness[gemm.routine.elem as usize] *= self.rate(gemm) / flops;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::op::{Operation, Problem};
    use crate::plan::Limits;
    use crate::plan::emulation::MayEmulate;
    use crate::policy::{DeviceModel, DeviceSpeed, gpus};
    use crate::routine::LapackKind;

    fn model(name: &str) -> DeviceModel {
        let info = gpus::described(name);
        DeviceModel::new(DeviceSpeed::prior(&info, 16), Limits::of_memory(info.memory_bytes / 2))
    }

    fn call(routine: &str, m: usize, n: usize, k: usize) -> Call<()> {
        Call::shaped(routine.parse().unwrap(), m, n, k)
    }

    #[test]
    fn the_prior_stays_just_below_each_published_rate() {
        let published = [
            ("RTX 5080", 2000, 5.5e12),
            ("RTX 5080", 4000, 9.0e12),
            ("RTX 5080", 8000, 13.4e12),
            ("RTX 5080", 16000, 15.6e12),
            ("RTX PRO 6000", 100_000, 45e12),
        ];
        for (name, n, rate) in published {
            let share = model(name).speed().emulated.rate(&call("dgemm", n, n, n)) / rate;
            assert!((0.85..=1.0).contains(&share), "{name} at {n}: {share}");
        }
    }

    #[test]
    fn every_double_routine_of_level_3_is_emulated_on_a_gaming_card_and_none_on_a_servers() {
        for routine in crate::routine::Routine::all() {
            let operation = &Operation::Blas(Call::shaped(routine, 6000, 6000, 6000));
            let emulates = |name| model(name).emulates(operation, 16);
            assert_eq!(["RTX 5080", "RTX 4060"].map(emulates), [routine.elem.is_double(); 2], "{routine}");
            assert_eq!(["H200", "H100", "A100", "B200", "T4", "RX 7900 XTX"].map(emulates), [false; 6], "{routine}");
        }
    }

    #[test]
    fn no_product_with_a_short_edge_is_emulated() {
        for [m, n, k] in [[16384, 16384, 8], [16384, 16384, 255], [16384, 64, 16384], [255, 16384, 16384]] {
            assert!(!model("RTX 5090").emulates(&Operation::Blas(call("dgemm", m, n, k)), 16), "{m} {n} {k}");
        }
    }

    #[test]
    fn what_has_failed_its_check_is_priced_as_native() {
        let (card, lu) = (model("RTX 5080"), Problem::shaped(Elem::D, LapackKind::Getrf, [8192; 3]));
        let emulated = || {
            [Operation::Blas(call("dgemm", 4096, 4096, 4096)), Operation::Lapack(lu)].map(|it| card.emulates(&it, 16))
        };
        assert_eq!(emulated(), [true, true]);
        card.restrict_emulation(MayEmulate { products: true, solver: false });
        assert_eq!(emulated(), [true, false]);
        card.restrict_emulation(MayEmulate { products: false, solver: false });
        assert_eq!(emulated(), [false, false]);
    }

    #[test]
    fn a_measured_rate_replaces_the_prior_of_its_type_and_may_rule_emulation_out() {
        let (mut speed, gemm) = (*model("RTX 5080").speed(), call("dgemm", 4096, 4096, 4096));
        speed.emulated.calibrate(&gemm, 1e12);
        assert!((speed.emulated.rate(&gemm) / 1e12 - 1.0).abs() < 1e-9);
        assert_eq!([Elem::D, Elem::Z].map(|elem| speed.emulated_flops(elem).is_some()), [false, true]);
    }
}
