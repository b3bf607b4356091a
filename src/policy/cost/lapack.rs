//! What LAPACK's arithmetic costs: on the CPU, and in a vendor's solver.

use super::speed::{DeviceSpeed, HostSpeed, SolverKind};
use crate::config::Emulate;
use crate::op::{Arithmetic, Call, Primitive, SolverCall, Vectors};
use crate::plan::{Location, emulation};
use crate::routine::{Elem, Kind, Routine, Uplo};

/// The memory traffic of each flop in an update by a block of reflectors, and in a product with a vector.
const NARROW_BYTES_PER_FLOP: f64 = 0.7;
const STREAMED_BYTES_PER_FLOP: f64 = 2.0;
/// LAPACK's plane rotations run at about this rate however many cores there are, and so does R's QR: 25 GFLOP in 4.3 s.
const UNBLOCKED_FLOPS: f64 = 6e9;

/// The rates of the card that [`Measured`] is of, as the priors have them.
const H200_FLOPS: f64 = 57e12;
const H200_MEMORY_RATE: f64 = 4.8e12;
/// The part of gemm's rate at which a solver does work that the measured case did not have.
const SOLVER_EFFICIENCY: f64 = 0.4;
/// However fast a card is, most of a solver's time is latency.
const LEAST_SHARE_OF_MEASURED: f64 = 0.7;
/// One substitution's latency: a getrs of order 256 takes 0.3 ms.
const SUBSTITUTION_SECONDS_PER_ROW: f64 = 0.3e-3 / 2.0 / 256.0;
/// rocSOLVER and oneMKL have not been measured on a GPU, and are taken to be this many times slower.
const UNMEASURED_SLOWNESS: f64 = 4.0;

/// A routine of cuSOLVER 12 on an H200, in double precision, on a square matrix.
struct Measured {
    /// At orders that double from [`FIRST_ORDER`](Self::FIRST_ORDER).
    seconds: &'static [f64],
    /// In matrices of that size.
    workspace: f64,
}

impl Measured {
    const FIRST_ORDER: f64 = 256.0;

    fn of<P>(primitive: &Primitive<P>) -> Self {
        let (seconds, workspace): (&[f64], _) = match primitive {
            Primitive::Getrf { .. } => (&[0.0004, 0.0009, 0.0022, 0.0055, 0.0135, 0.0378, 0.1348], 0.0),
            // With as many right-hand sides as rows.
            Primitive::Getrs { .. } => (&[0.0003, 0.0007, 0.0014, 0.0029, 0.0093, 0.0399], 0.0),
            Primitive::Potrf { uplo: Uplo::Lower, .. } => {
                (&[0.0001, 0.0002, 0.0004, 0.0009, 0.0018, 0.0073, 0.036], 0.0)
            }
            Primitive::Potrf { uplo: Uplo::Upper, .. } => (&[0.0002, 0.0004, 0.0009, 0.0021, 0.0048, 0.0139], 0.0),
            // It takes 30 us for each row. The last two times, and hetrf's, are assumed to follow that.
            Primitive::Sytrf { .. } | Primitive::Hetrf { .. } => {
                (&[0.0072, 0.0151, 0.0296, 0.0601, 0.1239, 0.25, 0.5], 0.03)
            }
            Primitive::Geqrf { .. } => (&[0.0007, 0.0017, 0.0041, 0.0098, 0.0245, 0.0735], 0.3),
            // Only orgqr was measured, and ormqr is the same updates.
            Primitive::Orgqr { .. } | Primitive::Ormqr { .. } => {
                (&[0.0001, 0.0002, 0.0005, 0.0014, 0.0049, 0.023], 0.1)
            }
            Primitive::Syevd { .. } => (&[0.002, 0.0046, 0.0105, 0.0263, 0.109, 0.5512], 4.0),
            Primitive::Gesvd { left: Vectors::None, right: Vectors::None, .. } => {
                (&[0.0104, 0.0282, 0.0672, 0.1766, 0.6115], 3.1)
            }
            Primitive::Gesvd { .. } => (&[0.019, 0.0503, 0.1281, 0.4297], 3.1),
            Primitive::Gesvdp { .. } => (&[0.0055, 0.0123, 0.0297, 0.0831, 0.2778, 1.2635], 5.2),
            Primitive::Geev { .. } => (&[0.0407, 0.0849, 0.21, 0.5842, 1.8762], 1.0),
        };
        Self { seconds, workspace }
    }

    /// The measured order that is nearest to `order`, or one between two, and the time there.
    fn at(&self, order: f64) -> (f64, f64) {
        let last = self.seconds.len() - 1;
        let doublings = (order / Self::FIRST_ORDER).log2().clamp(0.0, last as f64);
        let below = (doublings as usize).min(last - 1);
        let growth = self.seconds[below + 1] / self.seconds[below];
        (Self::FIRST_ORDER * doublings.exp2(), self.seconds[below] * growth.powf(doublings - below as f64))
    }
}

/// The order of the square problem that a primitive is likened to, and the elements of its matrix.
fn extent<P>(primitive: &Primitive<P>) -> (usize, usize) {
    use Primitive::*;
    match *primitive {
        Getrf { m, n, .. } | Geqrf { m, n, .. } | Gesvd { m, n, .. } | Gesvdp { m, n, .. } => (m.min(n), m * n),
        Orgqr { m, n, k, .. } | Ormqr { m, n, k, .. } => (k, m * n),
        Getrs { n, .. } | Potrf { n, .. } | Sytrf { n, .. } | Hetrf { n, .. } | Syevd { n, .. } | Geev { n, .. } => {
            (n, n * n)
        }
    }
}

/// The same routine as it was measured: in double precision, with every size `order`.
fn squared<P: Copy>(call: &SolverCall<P>, order: usize) -> SolverCall<P> {
    use Primitive::*;
    let mut primitive = call.primitive;
    match &mut primitive {
        Getrf { m, n, .. }
        | Geqrf { m, n, .. }
        | Gesvd { m, n, .. }
        | Gesvdp { m, n, .. }
        | Getrs { n, nrhs: m, .. } => (*m, *n) = (order, order),
        Orgqr { m, n, k, .. } | Ormqr { m, n, k, .. } => (*m, *n, *k) = (order, order, order),
        Potrf { n, .. } | Sytrf { n, .. } | Hetrf { n, .. } | Syevd { n, .. } | Geev { n, .. } => *n = order,
    }
    SolverCall::native(Elem::D, primitive)
}

fn streamed_bytes(arithmetic: &Arithmetic, elem: Elem) -> f64 {
    arithmetic.streamed * STREAMED_BYTES_PER_FLOP * traffic_against_double(elem)
}

/// The bytes that go with each flop, against those in double precision.
fn traffic_against_double(elem: Elem) -> f64 {
    elem.output().bytes() as f64 / size_of::<f64>() as f64 / elem.flops_per_real_flop()
}

impl HostSpeed {
    pub(in crate::policy) fn arithmetic_seconds(&self, arithmetic: &Arithmetic, elem: Elem) -> f64 {
        let Arithmetic { wide, narrow, streamed, unblocked, serial_seconds } = *arithmetic;
        let rate = self.flops[elem as usize];
        let bytes = narrow * NARROW_BYTES_PER_FLOP * traffic_against_double(elem) + streamed_bytes(arithmetic, elem);
        (wide + narrow + streamed) / rate
            + bytes / self.memory_rate
            + unblocked / rate.min(UNBLOCKED_FLOPS)
            + serial_seconds
    }
}

impl DeviceSpeed {
    /// The time of one call of the solver, if that has the routine.
    pub(super) fn solver_seconds(&self, call: &SolverCall<Location>) -> Option<f64> {
        let is_cusolvers_alone = matches!(call.primitive, Primitive::Gesvdp { .. } | Primitive::Geev { .. });
        match self.solver {
            SolverKind::Cusolver => Some(self.by_likeness_to_h200(call)),
            SolverKind::Absent => None,
            SolverKind::OtherGpu | SolverKind::Cpu if is_cusolvers_alone => None,
            SolverKind::OtherGpu => Some(UNMEASURED_SLOWNESS * self.by_likeness_to_h200(call)),
            // MKL gathers rotations into blocks.
            SolverKind::Cpu => {
                let plain = call.arithmetic();
                let blocked = Arithmetic { narrow: plain.narrow + plain.unblocked, unblocked: 0.0, ..plain };
                Some(
                    HostSpeed { flops: self.flops, memory_rate: self.memory_rate }
                        .arithmetic_seconds(&blocked, call.elem),
                )
            }
        }
    }

    /// What a solver gains by emulating its large products. Nothing of that is published, so it is assumed that their
    /// inner sums are the shortest that gain, and that nothing else does.
    fn emulation_saving(&self, call: &SolverCall<Location>) -> f64 {
        if call.emulate == Emulate::Never {
            return 0.0;
        }
        let (order, native) = (extent(&call.primitive).0.div_ceil(2), self.flops[call.elem as usize]);
        let update = Call::shaped(Routine::new(call.elem, Kind::Gemm), order, order, emulation::LEAST_EDGE);
        call.arithmetic().wide / SOLVER_EFFICIENCY * (native.recip() - self.emulated.rate(&update).max(native).recip())
    }

    /// The H200's time on a square matrix, corrected by what this card and this call add in arithmetic and traffic.
    fn by_likeness_to_h200(&self, call: &SolverCall<Location>) -> f64 {
        let (order, seconds) = Measured::of(&call.primitive).at(extent(&call.primitive).0 as f64);
        let busy_seconds = |call: &SolverCall<Location>, flops: f64, memory_rate: f64| {
            let arithmetic = call.arithmetic();
            arithmetic.flops() / (SOLVER_EFFICIENCY * flops) + streamed_bytes(&arithmetic, call.elem) / memory_rate
        };
        let here = busy_seconds(call, self.flops[call.elem as usize], self.memory_rate) - self.emulation_saving(call);
        let there = busy_seconds(&squared(call, order.round() as usize), H200_FLOPS, H200_MEMORY_RATE);
        let seconds = (seconds + here - there).max(LEAST_SHARE_OF_MEASURED * seconds);
        // With few right-hand sides, little is left of what was measured but two substitutions.
        let Primitive::Getrs { n, nrhs, .. } = call.primitive else { return seconds };
        let substitution = Call::shaped(Routine::new(call.elem, Kind::Trsm), n, nrhs, n);
        seconds.min(2.0 * self.kernel_seconds(&substitution).max(SUBSTITUTION_SECONDS_PER_ROW * n as f64))
    }
}

/// The workspace that a call of the solver is expected to ask for.
pub(super) fn workspace_bytes(call: &SolverCall<Location>) -> f64 {
    Measured::of(&call.primitive).workspace * extent(&call.primitive).1 as f64 * call.elem.output().bytes() as f64
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::op::{Jobs, Operation, Problem};
    use crate::plan::Limits;
    use crate::policy::{DeviceModel, gpus};
    use crate::routine::LapackKind;
    use crate::sys::simd::Simd;

    fn model(name: &str, memory_bytes: usize) -> DeviceModel {
        DeviceModel::new(DeviceSpeed::prior(&gpus::described(name), 16), Limits::of_memory(memory_bytes))
    }

    fn square(kind: LapackKind, order: usize) -> Problem {
        Problem::shaped(Elem::D, kind, [order; 3])
    }

    #[test]
    fn the_h200_is_priced_as_it_was_measured() {
        let cases =
            [(LapackKind::Syevd, 8192, 0.551), (LapackKind::Gesdd, 2048, 0.083), (LapackKind::Getrf, 4096, 0.0135)];
        for (kind, order, seconds) in cases {
            let price = model("H200", 64 << 30).price(&Operation::Lapack(square(kind, order)), 16).unwrap();
            assert!((price.kernel_seconds / seconds - 1.0).abs() < 0.1, "{kind:?}: {price:?}");
        }
    }

    #[test]
    fn its_host_is_priced_within_a_factor_of_two() {
        let host = HostSpeed { flops: [700e9; Elem::ALL.len()], ..HostSpeed::prior(Simd::Fma, 16) };
        let cases = [
            (square(LapackKind::Syevd, 1024), 0.113),
            (square(LapackKind::Syevd, 8192), 24.3),
            (square(LapackKind::Syevd, 4096).with_jobs(Jobs::NONE), 1.9),
            (square(LapackKind::Syevr, 2048), 1.33),
            (square(LapackKind::Gesdd, 4096), 10.8),
            (square(LapackKind::Geev, 2048), 4.74),
            (square(LapackKind::Getrf, 8192), 0.88),
        ];
        for (problem, seconds) in cases {
            assert!((0.5..2.0).contains(&(host.seconds(&Operation::Lapack(problem)) / seconds)), "{problem}");
        }
    }

    #[test]
    fn what_does_not_fit_or_is_lacking_has_no_price() {
        let is_priced = |name, memory_bytes, kind| {
            model(name, memory_bytes).price(&Operation::Lapack(square(kind, 4096)), 4).is_some()
        };
        assert!(is_priced("H200", 1 << 30, LapackKind::Syevd) && !is_priced("H200", 1 << 29, LapackKind::Syevd));
        assert!(is_priced("MI300X", 8 << 30, LapackKind::Gesdd) && !is_priced("MI300X", 8 << 30, LapackKind::Geev));
    }
}
