//! Where a call goes. [`decide`] is pure, and real calls, `explain`, `tune`, `advise` and the
//! benchmarks all ask it.

mod fixed;
mod keeping;
pub mod learn;
mod machine;
mod rules;
mod start;
mod verdict;
mod whole;

pub use keeping::Candidate;
pub use machine::{DeviceState, Keeping, Learning, Machine, Readiness, host_seconds};
pub use rules::{GateLimits, Reason, Route, Rules, SMALL_WORK, is_small};
pub use start::{Savings, Start};
pub use verdict::{Decision, Verdict};
pub use whole::FIRST_USE_SHARE;

use crate::config::Mode;
use crate::model::HostSpeed;
use crate::op::{Call, Operation};
use learn::{ByRoute, PRIOR_ERROR};

/// No device can gain on a call that the host finishes in this time.
const SMALL_SECONDS: f64 = 50e-6;
/// While the device starts, the CPU looks up from a long call this often, as a part of the start's length.
const LOOKS_PER_START: f64 = 20.0;
/// The part of a start that is the first kernel's: 0.05 of an H200's 0.5 s.
pub const FIRST_KERNEL_SHARE: f64 = 0.1;
/// Shorter pieces than this lose more to the CPU's packing than they gain.
const LEAST_PIECE_SECONDS: f64 = 0.025;
/// A call that the host needs this long for is too long to stake on a guess. A part of it is sent first.
const LONG_SECONDS: f64 = 0.25;
const STAKED_SHARE: f64 = 1.0 / 16.0;
/// A factorisation's panels run this many times slower, for each flop, than its updates.
pub const PANEL_SLOWNESS: f64 = 4.0;

impl Machine<'_> {
    /// The time of an operation on a route. If a factorisation goes by the recursion, its largest
    /// update is offloaded, each other goes where it would, and the panels stay.
    pub fn seconds(&self, operation: Operation, route: Route) -> Option<f64> {
        let on_host = host_seconds(operation, &self.host);
        let problem = match (operation, route, self.whole(operation)) {
            (_, Route::Host, _) => return Some(on_host),
            (_, Route::Device, Ok(predicted)) => return Some(predicted.device),
            (Operation::Blas(call), Route::Device, Err(_)) => return self.predicted(call, route),
            (Operation::Batch(_), Route::Device, Err(_)) => return None,
            (Operation::Lapack(problem), Route::Device, Err(_)) => problem,
        };
        let (largest, updates) = (problem.largest_update(), problem.updates(self.rules.panel));
        let update_seconds = |update: &Call<()>| {
            let goes = *update == largest || decide(Operation::Blas(update), self).verdict.goes();
            self.predicted(update, if goes { Route::Device } else { Route::Host })
        };
        let update_flops: f64 = updates.iter().map(Call::flops).sum();
        let panel_seconds = (on_host - update_flops / self.host.flops[problem.elem as usize]).max(0.0);
        Some(panel_seconds + updates.iter().map(update_seconds).sum::<Option<f64>>()?).filter(|_| !updates.is_empty())
    }
}

/// The first step of [`decide`], which needs nothing of the device: why the operation stays, or
/// else the mode that may let it go. `host` is asked only in `auto`.
pub fn screen(operation: Operation, rules: &Rules, host: impl FnOnce() -> HostSpeed) -> Result<Mode, Reason> {
    let mode = match operation {
        Operation::Blas(call) => rules.screen(call),
        Operation::Lapack(problem) => rules.screen_problem(problem),
        Operation::Batch(batch) if batch.heaviest().is_degenerate() => Err(Reason::Degenerate),
        Operation::Batch(batch) => rules.screen_area(batch.entry, batch.area()),
    };
    match mode? {
        Mode::Auto if host_seconds(operation, &host()) < SMALL_SECONDS => Err(Reason::Small),
        mode => Ok(mode),
    }
}

/// Decides one operation. A driver goes whole if [`Machine::whole`] has a price for it, and else by the recursion.
pub fn decide(operation: Operation, machine: &Machine) -> Decision {
    let decided = screen(operation, machine.rules, || machine.host).and_then(|mode| {
        let device = machine.device?;
        let goes = |host_share| Decision {
            start: (device.readiness != Readiness::Running).then_some(Start::AndWait),
            ..Verdict::Device { host_share }.into()
        };
        let is_fixed = mode == Mode::Auto && machine.fixes(operation);
        let call = match (operation, machine.whole(operation)) {
            (_, Ok(predicted)) if is_fixed => return fixed::screen(predicted, machine, &device).map(|()| goes(0.0)),
            (_, Ok(predicted)) => return Ok(whole::decide(mode, predicted, machine, &device)),
            (Operation::Blas(call), Err(_)) => *call,
            (Operation::Lapack(problem), Err(_)) if problem.can_recurse() => problem.largest_update(),
            (Operation::Lapack(_) | Operation::Batch(_), Err(reason)) => return Err(reason),
        };
        let predicted = || {
            let on_device = machine.predicted(&call, Route::Device).ok_or(Reason::Unsupported)?;
            Ok(ByRoute { host: machine.host.seconds(&call), device: on_device })
        };
        match mode {
            Mode::Auto if is_fixed => {
                let predicted = predicted()?;
                fixed::screen(predicted, machine, &device)
                    .map(|()| goes(host_share(&call, machine, &device, predicted)))
            }
            Mode::Auto => Ok(by_price(&call, predicted()?, machine, &device)),
            Mode::Always | Mode::Threshold if device.card.can_run(&call) => Ok(goes(0.0)),
            Mode::Always | Mode::Threshold => Err(Reason::Unsupported),
            Mode::Never => Err(Reason::Never),
        }
    });
    decided.unwrap_or_else(|reason| Verdict::Host(reason).into())
}

fn by_price(call: &Call<()>, predicted: ByRoute<f64>, machine: &Machine, device: &DeviceState) -> Decision {
    let experience = machine.experience.priced(predicted.device - device.queue_seconds);
    let (seconds, best) = (experience.corrected(predicted), experience.best(predicted));
    let start_seconds = device.card.speed().start_seconds;
    let while_starting = || {
        let piece_seconds = (start_seconds / LOOKS_PER_START).max(LEAST_PIECE_SECONDS);
        match best {
            Route::Host => Verdict::Host(Reason::HostFaster),
            Route::Device if seconds.host > 2.0 * piece_seconds && call.can_peel() => {
                Verdict::HostPiece { share: piece_seconds / seconds.host, reason: Reason::NotStarted }
            }
            Route::Device => Verdict::Host(Reason::NotStarted),
        }
    };
    match device.readiness {
        Readiness::Stopped(saved) => {
            let callers = machine.callers as f64;
            // A kept matrix's upload is paid once, like the start, and each later call saves as this one does.
            let Keeping { first_seconds, later_calls, .. } = device.keeping;
            let steady_seconds = seconds.device * (1.0 - device.keeping.share_seconds() / predicted.device)
                + slow_memory_seconds(call, machine);
            let savings = Savings::of(seconds.host / callers, steady_seconds / callers);
            let saved = saved.looking_ahead(savings, later_calls, first_seconds);
            let start = saved.pay_for(savings, start_seconds).then_some(Start::InBackground);
            let verdict = match (start, best) {
                (Some(_), _) => while_starting(),
                (None, Route::Host) => Verdict::Host(Reason::HostFaster),
                (None, Route::Device) => Verdict::Host(Reason::NotStarted),
            };
            Decision { verdict, start, savings, choice: None }
        }
        // A call that cannot be cut into pieces waits for the first use of its kernel, if it is sure to repay that.
        Readiness::Cold
            if !call.can_peel()
                && seconds.host > PRIOR_ERROR * (seconds.device + FIRST_KERNEL_SHARE * start_seconds) =>
        {
            Verdict::Device { host_share: 0.0 }.into()
        }
        Readiness::Starting | Readiness::Cold => while_starting().into(),
        Readiness::Running => {
            let choice = (machine.learning == Learning::Active).then(|| experience.choose(predicted));
            let is_guess = choice.is_some_and(|choice| {
                choice.is_trial || choice.route == Route::Device && !experience.has_tried(Route::Device)
            });
            let stakes_a_piece = is_guess && seconds.host > LONG_SECONDS && call.can_peel();
            let verdict = match (choice.map_or(best, |choice| choice.route), stakes_a_piece) {
                (Route::Host, false) => Verdict::Host(Reason::HostFaster),
                (Route::Host, true) => Verdict::HostPiece { share: STAKED_SHARE, reason: Reason::HostFaster },
                (Route::Device, false) => Verdict::Device { host_share: host_share(call, machine, device, seconds) },
                (Route::Device, true) => Verdict::DevicePiece { share: STAKED_SHARE },
            };
            Decision { choice, ..verdict.into() }
        }
    }
}

/// What to add to the price of a device that has never run. If memory bounds the host's calls, and they are slower
/// than predicted, then so will the copies be: they use the same memory.
fn slow_memory_seconds(call: &Call<()>, machine: &Machine) -> f64 {
    let excess = machine.experience.ratio(Route::Host) - 1.0;
    if excess <= 0.0 || !machine.host.is_bound_by_memory(call) {
        return 0.0;
    }
    machine.price(call).map_or(0.0, |price| excess * price.copy_seconds)
}

/// The part of a call that the host should compute while the device computes the rest. Its cores
/// are free only where the kernels, not the copies, set the pace: on a card with slow doubles.
fn host_share(call: &Call<()>, machine: &Machine, device: &DeviceState, seconds: ByRoute<f64>) -> f64 {
    /// A share that is too large costs much, and one that is too small little.
    const CAUTION: f64 = 0.9;
    /// With the host busier, a shorter call or a smaller share, splitting costs more than it gains.
    const LEAST_IDLE: f64 = 0.7;
    const LEAST_SECONDS: f64 = 0.02;
    const LEAST_SHARE: f64 = 0.08;
    if !device.card.limits().overlaps || seconds.device - device.keeping.share_seconds() <= LEAST_SECONDS {
        return 0.0;
    }
    let idle = machine.price(call).map_or(0.0, |price| 1.0 - price.copy_seconds / price.total_seconds);
    let share = CAUTION * idle * seconds.device / (idle * seconds.device + seconds.host);
    if idle > LEAST_IDLE && share > LEAST_SHARE { share } else { 0.0 }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Settings;
    use crate::model::{Card, DeviceSpeed, HostKind, gpus};
    use crate::op::Problem;
    use crate::plan::Limits;
    use crate::routine::{Driver, Elem};
    use crate::sys::simd::Simd;

    /// The decision on an H200 beside a CPU of 440 GFLOPS, after `change`.
    fn decided(mode: &str, operation: Operation, change: impl FnOnce(&mut Machine, &mut DeviceState)) -> Decision {
        let rules = Rules::new(&Settings::parse([("OFFBLAS_MODE", mode)]));
        let card = Card::new(DeviceSpeed::prior(&gpus::described("H200"), 16), Limits::of_memory(64 << 30));
        let host = HostSpeed { flops: [440e9; Elem::ALL.len()], ..HostSpeed::prior(Simd::Fma, 16) };
        let mut machine = Machine::at_rest(&rules, host, Some(&card), 16);
        let mut device = machine.device.unwrap();
        change(&mut machine, &mut device);
        decide(operation, &Machine { device: Ok(device), ..machine })
    }

    fn dgemm(m: usize, n: usize, k: usize) -> Call<()> {
        Call::shaped("dgemm".parse().unwrap(), m, n, k)
    }

    const WHOLE: Verdict = Verdict::Device { host_share: 0.0 };

    #[test]
    fn the_priors_route_as_was_best_on_the_h200() {
        let goes = |call| decided("auto", Operation::Blas(&call), |_, _| ()).verdict.goes();
        let panel = Call { beta: 1.0.into(), ..dgemm(8192, 8192, 8) };
        assert_eq!([dgemm(128, 128, 128), dgemm(192, 192, 192), panel].map(goes), [false; 3]);
        assert_eq!([1024, 2048, 8192].map(|n| goes(dgemm(n, n, n))), [true; 3]);
    }

    #[test]
    fn a_queue_is_priced() {
        let behind = |seconds| {
            decided("auto", Operation::Blas(&dgemm(2048, 2048, 2048)), |_, device| device.queue_seconds = seconds)
                .verdict
        };
        assert_eq!([0.02, 0.06].map(behind), [WHOLE, Verdict::Host(Reason::HostFaster)]);
    }

    #[test]
    fn a_long_call_starts_the_device_and_goes_on_in_pieces() {
        let stopped = |n, learning| {
            decided("auto", Operation::Blas(&dgemm(n, n, n)), |machine, device| {
                machine.learning = learning;
                device.readiness = Readiness::Stopped(Savings::default());
            })
        };
        let long = stopped(4096, Learning::Active);
        assert!(
            matches!(long.verdict, Verdict::HostPiece { share: 0.05..0.1, reason: Reason::NotStarted }),
            "{long:?}"
        );
        assert_eq!(long.start, Some(Start::InBackground));
        let short = stopped(1024, Learning::Active);
        assert_eq!((short.verdict, short.start), (Verdict::Host(Reason::NotStarted), None));
        assert_eq!([2048, 4096].map(|n| stopped(n, Learning::Fixed).start), [None, Some(Start::AndWait)]);
    }

    #[test]
    fn on_two_cores_of_any_width_a_first_product_starts_the_device_at_2048_and_not_at_1024() {
        for simd in [Simd::Sse, Simd::Avx, Simd::Fma, Simd::Avx512] {
            let starts = |n| {
                let decision = decided("auto", Operation::Blas(&dgemm(n, n, n)), |machine, device| {
                    (machine.learning, machine.host) = (Learning::Active, HostSpeed::prior(simd, 2));
                    device.readiness = Readiness::Stopped(Savings::default());
                });
                decision.start.is_some()
            };
            assert_eq!([1024, 2048].map(starts), [false, true], "{simd:?}");
        }
    }

    #[test]
    fn slow_arithmetic_speaks_for_a_start_and_slow_memory_does_not() {
        const SLOWNESS: f64 = 100.0;
        let starts = |call: Call<()>| {
            let class = learn::Class::of(&call, HostKind { simd: Simd::Fma, threads: 16 }, 1);
            let mut learner = learn::Learner::default();
            (0..3).for_each(|_| learner.record(class, Route::Host, 1.0, SLOWNESS, std::time::Instant::now()));
            let decision = decided("auto", Operation::Blas(&call), |machine, device| {
                (machine.learning, machine.experience) = (Learning::Active, learner.experience(class));
                device.readiness = Readiness::Stopped(Savings::default());
            });
            decision.start.is_some()
        };
        let update = Call { beta: 1.0.into(), ..dgemm(4096, 4096, 16) };
        assert_eq!([dgemm(1024, 1024, 1024), update].map(starts), [true, false]);
    }

    #[test]
    fn an_untried_device_gets_only_a_piece_of_a_long_call() {
        let verdict = |(n, learning)| {
            decided("auto", Operation::Blas(&dgemm(n, n, n)), |machine, _| machine.learning = learning).verdict
        };
        assert_eq!(
            [(8192, Learning::Active), (1024, Learning::Active), (8192, Learning::Fixed)].map(verdict),
            [Verdict::DevicePiece { share: STAKED_SHARE }, WHOLE, WHOLE]
        );
    }

    #[test]
    fn always_never_says_that_the_host_is_faster() {
        let verdict = |operation| decided("always", operation, |_, device| device.queue_seconds = 1e3).verdict;
        let [narrow, wide] = [256, 257].map(|n| Problem::shaped(Elem::D, Driver::Getrf, [n, n, 0]));
        assert_eq!(
            [Operation::Blas(&dgemm(2, 2, 2)), Operation::Lapack(&wide), Operation::Lapack(&narrow)].map(verdict),
            [WHOLE, WHOLE, Verdict::Host(Reason::Small)]
        );
    }

    fn driver(driver: Driver, order: usize) -> Problem {
        Problem::shaped(Elem::D, driver, [order, order, 1])
    }

    #[test]
    fn a_long_driver_waits_for_the_start_and_a_short_one_does_not_begin_it() {
        let stopped = |order| {
            decided(
                "auto",
                Operation::Lapack(&driver(Driver::Syevd, order).with_jobs(crate::op::Jobs::NONE)),
                |machine, device| {
                    machine.learning = Learning::Active;
                    device.readiness = Readiness::Stopped(Savings::default());
                },
            )
            .start
        };
        assert_eq!([1024, 8192].map(stopped), [None, Some(Start::AndWait)]);
    }

    #[test]
    fn without_a_solver_only_lu_and_cholesky_go() {
        let verdict = |name| {
            decided("auto", Operation::Lapack(&driver(name, 8192)), |_, device| device.may_solve = false).verdict
        };
        assert_eq!([Driver::Posv, Driver::Gesdd].map(verdict), [WHOLE, Verdict::Host(Reason::NoSolver)]);
    }

    #[test]
    fn a_fixed_route_is_the_same_whether_or_not_the_device_has_started() {
        let (small, large) = (driver(Driver::Syevd, 512), driver(Driver::Syevd, 4096));
        let cases = [
            (Operation::Lapack(&small), Learning::Active, Verdict::Host(Reason::SmallSaving)),
            (Operation::Lapack(&large), Learning::Active, WHOLE),
            (Operation::Blas(&dgemm(128, 128, 1024)), Learning::Fixed, Verdict::Host(Reason::HostFaster)),
            (Operation::Blas(&dgemm(2048, 2048, 2048)), Learning::Fixed, Verdict::Host(Reason::SmallSaving)),
            (Operation::Blas(&dgemm(4096, 4096, 4096)), Learning::Fixed, WHOLE),
        ];
        let states = [Savings::default(), Savings::of(1e3, 1.0)].map(Readiness::Stopped);
        for readiness in states.into_iter().chain([Readiness::Starting, Readiness::Cold, Readiness::Running]) {
            for (operation, learning, verdict) in cases {
                let decision = decided("auto", operation, |machine, device| {
                    (machine.learning, device.readiness) = (learning, readiness);
                });
                let start = (verdict.goes() && readiness != Readiness::Running).then_some(Start::AndWait);
                assert_eq!((decision.verdict, decision.start, decision.choice.is_some()), (verdict, start, false));
            }
        }
    }
}
