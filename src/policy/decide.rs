//! Where one operation goes. This is a pure function of the operation and the [`Machine`].

use super::cost::HostSpeed;
use super::learn::faster;
use super::machine::{DeviceState, Keeping, LapackPath, Learning, Machine, Readiness};
use super::prediction::{ByRoute, Prediction};
use super::rules::{Reason, Route, Rules};
use super::start::{Start, first_use_seconds, is_worth_starting, is_worth_waiting};
use super::verdict::{Decision, Verdict};
use crate::config::Mode;
use crate::op::Operation;
use crate::plan::Kept;

/// No device can gain on a call that the host finishes in this time: an H200's least round trip is 28 us.
const SMALL_SECONDS: f64 = 50e-6;
/// On a fixed route, unless `OFFBLAS_LEAST_SAVING` says, an operation must save this part of the start's length. A
/// program that makes only one such call loses less than a start, and one that makes five has it back.
const LEAST_SAVING_PER_START: f64 = 0.2;
/// While the device starts, the CPU looks up from a long call this often, as a part of the start's length.
const LOOKS_PER_START: f64 = 20.0;
/// Shorter pieces than this lose more to the CPU's packing than they gain.
const LEAST_PIECE_SECONDS: f64 = 0.025;
/// A call that the host needs this long for is too long to stake on a guess. A part of it is sent first.
const LONG_SECONDS: f64 = 0.25;
const STAKED_SHARE: f64 = 1.0 / 16.0;

/// The first step of [`decide`], which needs nothing of the device: why the operation stays, or
/// else the mode that may let it go. `host` is asked only in `auto`.
pub fn screen(operation: &Operation, rules: &Rules, host: impl FnOnce() -> HostSpeed) -> Result<Mode, Reason> {
    let mode = match operation {
        Operation::Blas(call) => rules.screen(call),
        Operation::Lapack(problem) => rules.screen_problem(problem),
        Operation::Batch(batch) if batch.heaviest().is_degenerate() => Err(Reason::Degenerate),
        Operation::Batch(batch) => rules.screen_area(batch.entry, batch.area()),
    };
    match mode? {
        Mode::Auto if host().seconds(operation) < SMALL_SECONDS => Err(Reason::Small),
        mode => Ok(mode),
    }
}

/// Decides one operation.
pub fn decide(operation: &Operation, machine: &Machine) -> Decision {
    try_decide(operation, machine).unwrap_or_else(|reason| Verdict::Host(reason).into())
}

fn try_decide(operation: &Operation, machine: &Machine) -> Result<Decision, Reason> {
    let (mode, device) = (screen(operation, machine.rules, || machine.host)?, machine.device?);
    if machine.prefers_updates(operation) {
        return Err(Reason::NoSolver);
    }
    let offloaded = &machine.offloaded(operation);
    // Where the mode decides, a level-3 call needs no price.
    if let (Mode::Always | Mode::Threshold, Some(call)) = (mode, offloaded.call()) {
        return if device.model.can_run(call) { Ok(once_ready(&device, 0.0)) } else { Err(Reason::Unsupported) };
    }
    let prediction = machine.predict(offloaded)?;
    let decision = match mode {
        Mode::Never => return Err(Reason::Never),
        Mode::Always | Mode::Threshold => once_ready(&device, 0.0),
        Mode::Auto if machine.fixes(operation) => on_a_fixed_route(offloaded, prediction.by_route(), machine, &device)?,
        Mode::Auto if device.readiness == Readiness::Running => while_running(offloaded, prediction, machine, &device),
        Mode::Auto => before_running(offloaded, prediction, machine, &device),
    };
    Ok(Decision { prediction: Some(prediction), ..decision })
}

/// The operation goes, and waits for the device if it must.
fn once_ready(device: &DeviceState, host_share: f64) -> Decision {
    let start = (device.readiness != Readiness::Running).then_some(Start::AndWait);
    Decision { start, ..Verdict::Device { host_share }.into() }
}

/// Such a route cannot ask whether the device has started, and the first call to go waits for that. So each must save
/// enough by itself to stand for a program that will repay the start.
fn on_a_fixed_route(
    operation: &Operation,
    seconds: ByRoute<f64>,
    machine: &Machine,
    device: &DeviceState,
) -> Result<Decision, Reason> {
    let by_start = LEAST_SAVING_PER_START * device.model.speed().start_seconds;
    let least_seconds = machine.rules.least_saving.map_or(by_start, |least| least.as_secs_f64());
    match faster(seconds, None) {
        Route::Host => Err(Reason::HostFaster),
        Route::Device if seconds.host - seconds.device < least_seconds => Err(Reason::SmallSaving),
        Route::Device => Ok(once_ready(device, host_share(operation, machine, device, seconds))),
    }
}

fn can_peel(operation: &Operation) -> bool {
    operation.call().is_some_and(|call| call.can_peel())
}

/// The CPU computes while the device gets ready: in pieces if the call is long, so that the device can take the rest.
fn before_running(operation: &Operation, prediction: Prediction, machine: &Machine, device: &DeviceState) -> Decision {
    let (seconds, speed) = (machine.estimates.corrected(prediction), device.model.speed());
    let start_left_seconds = match device.readiness {
        Readiness::Stopped { .. } | Readiness::Starting | Readiness::Restarting => speed.start_seconds,
        Readiness::Cold | Readiness::Running => 0.0,
    };
    if !can_peel(operation) && is_worth_waiting(seconds, start_left_seconds + first_use_seconds(operation, speed)) {
        return once_ready(device, 0.0);
    }
    let (mut start, mut saving_seconds, mut is_starting) = (None, 0.0, true);
    if let Readiness::Stopped { saved_seconds } = device.readiness {
        // A kept matrix's upload is paid once, like the start, and each later call saves as this one does.
        let Keeping { first_seconds, later_calls, .. } = device.keeping;
        let steady_seconds = seconds.device * (1.0 - device.keeping.share_seconds() / prediction.by_route().device);
        saving_seconds =
            (seconds.host - steady_seconds - slow_memory_seconds(operation, machine)).max(0.0) / machine.callers as f64;
        is_starting =
            is_worth_starting(saved_seconds + (1.0 + f64::from(later_calls)) * saving_seconds - first_seconds, speed);
        start = is_starting.then_some(Start::InBackground);
    }
    let piece_seconds = (speed.start_seconds / LOOKS_PER_START).max(LEAST_PIECE_SECONDS);
    let verdict = match machine.estimates.best(prediction) {
        Route::Host => Verdict::Host(Reason::HostFaster),
        Route::Device if is_starting && can_peel(operation) && seconds.host > 2.0 * piece_seconds => {
            Verdict::HostPiece { share: piece_seconds / seconds.host, reason: Reason::NotStarted }
        }
        Route::Device => Verdict::Host(Reason::NotStarted),
    };
    Decision { start, saved_seconds: saving_seconds, ..verdict.into() }
}

/// The faster route, or now and then the other.
fn while_running(operation: &Operation, prediction: Prediction, machine: &Machine, device: &DeviceState) -> Decision {
    let (estimates, seconds) = (&machine.estimates, machine.estimates.corrected(prediction));
    let choice = (machine.learning == Learning::Active).then(|| estimates.choose(prediction));
    let is_guess = choice
        .is_some_and(|choice| choice.is_trial || choice.route == Route::Device && !estimates.has_tried(Route::Device));
    let stakes_a_piece = is_guess && seconds.host > LONG_SECONDS && can_peel(operation);
    let verdict = match (choice.map_or_else(|| estimates.best(prediction), |choice| choice.route), stakes_a_piece) {
        (Route::Host, false) => Verdict::Host(Reason::HostFaster),
        (Route::Host, true) => Verdict::HostPiece { share: STAKED_SHARE, reason: Reason::HostFaster },
        (Route::Device, false) => Verdict::Device { host_share: host_share(operation, machine, device, seconds) },
        (Route::Device, true) => Verdict::DevicePiece { share: STAKED_SHARE },
    };
    Decision { choice, ..verdict.into() }
}

/// What to add to the price of a device that has never run. If memory bounds the host's calls, and they are slower
/// than predicted, then so will the copies be: they use the same memory.
fn slow_memory_seconds(operation: &Operation, machine: &Machine) -> f64 {
    let excess = machine.estimates.ratio(Route::Host) - 1.0;
    if excess <= 0.0 || !operation.call().is_some_and(|call| machine.host.is_bound_by_memory(call)) {
        return 0.0;
    }
    machine.price(operation).map_or(0.0, |price| excess * price.copy_seconds)
}

/// The part of a call that the host should compute while the device computes the rest. Its cores
/// are free only where the kernels, not the copies, set the pace: on a card with slow doubles.
fn host_share(operation: &Operation, machine: &Machine, device: &DeviceState, seconds: ByRoute<f64>) -> f64 {
    /// A share that is too large costs much, and one that is too small little.
    const CAUTION: f64 = 0.9;
    /// With the host busier, a shorter call or a smaller share, splitting costs more than it gains.
    const LEAST_IDLE: f64 = 0.7;
    const LEAST_SECONDS: f64 = 0.02;
    const LEAST_SHARE: f64 = 0.08;
    if operation.call().is_none()
        || !device.model.limits().overlaps
        || seconds.device - device.keeping.share_seconds() <= LEAST_SECONDS
    {
        return 0.0;
    }
    let idle = machine.price(operation).map_or(0.0, |price| 1.0 - price.copy_seconds / price.total_seconds);
    let share = CAUTION * idle * seconds.device / (idle * seconds.device + seconds.host);
    if idle > LEAST_IDLE && share > LEAST_SHARE { share } else { 0.0 }
}

impl Machine<'_> {
    /// Whether `auto` leaves LU or Cholesky to the recursion though the solver could take it. The recursion's updates
    /// have long inner sums, and so gain far more by emulation than the solver's.
    pub(super) fn prefers_updates(&self, operation: &Operation) -> bool {
        let (Operation::Lapack(problem), LapackPath::Solver, Ok(device)) = (operation, self.lapack_path, self.device)
        else {
            return false;
        };
        if self.rules.mode() != Mode::Auto
            || !problem.can_recurse()
            || device.keeping.kept != Kept::NONE
            || !device.model.emulates(&Operation::Blas(problem.largest_update()), device.copy_threads)
        {
            return false;
        }
        // The path does not depend on the moment.
        let device = Ok(DeviceState { readiness: Readiness::Running, queue_seconds: 0.0, ..device });
        let [by_solver, by_updates] = [LapackPath::Solver, LapackPath::Updates].map(|lapack_path| {
            Machine { device, lapack_path, estimates: Default::default(), ..*self }.device_seconds(operation)
        });
        by_updates.zip(by_solver).is_some_and(|(by_updates, by_solver)| by_updates < by_solver)
    }

    /// The time of an operation on the device's route, if it has one. If a factorisation goes by the recursion, its
    /// largest update is offloaded, each other goes where it would, and the panels stay.
    pub fn device_seconds(&self, operation: &Operation) -> Option<f64> {
        let (Operation::Lapack(problem), LapackPath::Updates) = (operation, self.lapack_path) else {
            return Some(self.predict(operation).ok()?.by_route().device);
        };
        let (largest, updates) = (problem.largest_update(), problem.updates(self.rules.panel));
        let update_seconds = |&call| {
            let update = &Operation::Blas(call);
            let goes = call == largest || decide(update, self).verdict.goes();
            if goes { self.device_seconds(update) } else { Some(self.host.seconds(update)) }
        };
        let update_flops: f64 = updates.iter().map(|update| update.flops()).sum();
        let panel_seconds =
            (self.host.seconds(operation) - update_flops / self.host.flops[problem.elem as usize]).max(0.0);
        Some(panel_seconds + updates.iter().map(update_seconds).sum::<Option<f64>>()?).filter(|_| !updates.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Settings;
    use crate::op::{Call, Problem};
    use crate::plan::Limits;
    use crate::policy::learn::{Class, Learner, TimingSample};
    use crate::policy::{DeviceModel, DeviceSpeed, HostKind, gpus};
    use crate::routine::{Elem, LapackKind};
    use crate::sys::simd::Simd;

    /// The decision on an H200 beside a CPU of 440 GFLOPS, after `change`.
    fn decided(mode: &str, operation: Operation, change: impl FnOnce(&mut Machine, &mut DeviceState)) -> Decision {
        let rules = Rules::new(&Settings::parse([("OFFBLAS_MODE", mode)]));
        let model = DeviceModel::new(DeviceSpeed::prior(&gpus::described("H200"), 16), Limits::of_memory(64 << 30));
        let host = HostSpeed { flops: [440e9; Elem::ALL.len()], ..HostSpeed::prior(Simd::Fma, 16) };
        let mut machine = Machine::at_rest(&rules, host, Some(&model), 16);
        let mut device = machine.device.unwrap();
        change(&mut machine, &mut device);
        decide(&operation, &Machine { device: Ok(device), ..machine }.for_operation(&operation))
    }

    fn dgemm(m: usize, n: usize, k: usize) -> Call<()> {
        Call::shaped("dgemm".parse().unwrap(), m, n, k)
    }

    const WHOLE: Verdict = Verdict::Device { host_share: 0.0 };

    #[test]
    fn the_priors_route_as_was_best_on_the_h200() {
        let goes = |call| decided("auto", Operation::Blas(call), |_, _| ()).verdict.goes();
        let panel = Call { beta: 1.0.into(), ..dgemm(8192, 8192, 8) };
        assert_eq!([dgemm(128, 128, 128), dgemm(192, 192, 192), panel].map(goes), [false; 3]);
        assert_eq!([1024, 2048, 8192].map(|n| goes(dgemm(n, n, n))), [true; 3]);
    }

    #[test]
    fn a_queue_is_priced() {
        let behind = |seconds| {
            decided("auto", Operation::Blas(dgemm(2048, 2048, 2048)), |_, device| device.queue_seconds = seconds)
                .verdict
        };
        assert_eq!([0.02, 0.06].map(behind), [WHOLE, Verdict::Host(Reason::HostFaster)]);
    }

    #[test]
    fn a_long_call_starts_the_device_and_goes_on_in_pieces() {
        let stopped = |n, learning| {
            decided("auto", Operation::Blas(dgemm(n, n, n)), |machine, device| {
                machine.learning = learning;
                device.readiness = Readiness::Stopped { saved_seconds: 0.0 };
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
                let decision = decided("auto", Operation::Blas(dgemm(n, n, n)), |machine, device| {
                    (machine.learning, machine.host) = (Learning::Active, HostSpeed::prior(simd, 2));
                    device.readiness = Readiness::Stopped { saved_seconds: 0.0 };
                });
                decision.start.is_some()
            };
            assert_eq!([1024, 2048].map(starts), [false, true], "{simd:?}");
        }
    }

    #[test]
    fn a_clear_gain_starts_the_device_early_a_narrow_one_late_and_a_loss_never() {
        let starting_call = |call: Call<()>| {
            let mut saved_seconds = 0.0;
            (1..=5000).find(|_| {
                let decision = decided("auto", Operation::Blas(call), |_, device| {
                    device.readiness = Readiness::Stopped { saved_seconds };
                });
                saved_seconds += decision.saved_seconds;
                decision.start.is_some()
            })
        };
        let calls = [4096, 2048, 512, 192].map(|n| starting_call(dgemm(n, n, n)));
        assert!(matches!(calls, [Some(1), Some(2..=5), Some(100..), None]), "{calls:?}");
    }

    #[test]
    fn slow_arithmetic_speaks_for_a_start_and_slow_memory_does_not() {
        const SLOWNESS: f64 = 100.0;
        let starts = |call: Call<()>| {
            let class = Class::of(&Operation::Blas(call), HostKind { simd: Simd::Fma, threads: 16 }, 1);
            let mut learner = Learner::default();
            (0..3).for_each(|_| learner.record(class, TimingSample::alone(Route::Host, 1.0, SLOWNESS)));
            let decision = decided("auto", Operation::Blas(call), |machine, device| {
                (machine.learning, machine.estimates) = (Learning::Active, learner.estimates(class));
                device.readiness = Readiness::Stopped { saved_seconds: 0.0 };
            });
            decision.start.is_some()
        };
        let update = Call { beta: 1.0.into(), ..dgemm(4096, 4096, 16) };
        assert_eq!([dgemm(1024, 1024, 1024), update].map(starts), [true, false]);
    }

    #[test]
    fn an_untried_device_gets_only_a_piece_of_a_long_call() {
        let verdict = |(n, learning)| {
            decided("auto", Operation::Blas(dgemm(n, n, n)), |machine, _| machine.learning = learning).verdict
        };
        assert_eq!(
            [(8192, Learning::Active), (1024, Learning::Active), (8192, Learning::Fixed)].map(verdict),
            [Verdict::DevicePiece { share: STAKED_SHARE }, WHOLE, WHOLE]
        );
    }

    #[test]
    fn always_never_says_that_the_host_is_faster() {
        let verdict = |operation| decided("always", operation, |_, device| device.queue_seconds = 1e3).verdict;
        let [narrow, wide] = [256, 257].map(|n| Problem::shaped(Elem::D, LapackKind::Getrf, [n, n, 0]));
        assert_eq!(
            [Operation::Blas(dgemm(2, 2, 2)), Operation::Lapack(wide), Operation::Lapack(narrow)].map(verdict),
            [WHOLE, WHOLE, Verdict::Host(Reason::Small)]
        );
    }

    fn problem(kind: LapackKind, order: usize) -> Problem {
        Problem::shaped(Elem::D, kind, [order, order, 1])
    }

    #[test]
    fn a_long_routine_waits_for_the_start_and_a_short_one_does_not_begin_it() {
        let stopped = |order| {
            decided(
                "auto",
                Operation::Lapack(problem(LapackKind::Syevd, order).with_jobs(crate::op::Jobs::NONE)),
                |machine, device| {
                    machine.learning = Learning::Active;
                    device.readiness = Readiness::Stopped { saved_seconds: 0.0 };
                },
            )
            .start
        };
        assert_eq!([1024, 8192].map(stopped), [None, Some(Start::AndWait)]);
    }

    #[test]
    fn a_call_that_would_wait_for_its_kernels_does_not_wait_for_a_new_process() {
        let goes = |readiness| {
            let decision = decided("auto", Operation::Blas(dgemm(500, 500, 500)), |machine, device| {
                (machine.learning, device.readiness) = (Learning::Active, readiness);
                machine.host.flops = [2e9; Elem::ALL.len()];
            });
            decision.verdict.goes()
        };
        assert_eq!([Readiness::Cold, Readiness::Restarting].map(goes), [true, false]);
    }

    #[test]
    fn without_a_solver_only_lu_and_cholesky_go() {
        let verdict = |name| {
            decided("auto", Operation::Lapack(problem(name, 8192)), |_, device| device.may_solve = false).verdict
        };
        assert_eq!([LapackKind::Posv, LapackKind::Gesdd].map(verdict), [WHOLE, Verdict::Host(Reason::NoSolver)]);
    }

    #[test]
    fn a_fixed_route_is_the_same_whether_or_not_the_device_has_started() {
        let (small, large) = (problem(LapackKind::Syevd, 512), problem(LapackKind::Syevd, 4096));
        let cases = [
            (Operation::Lapack(small), Learning::Active, Verdict::Host(Reason::SmallSaving)),
            (Operation::Lapack(large), Learning::Active, WHOLE),
            (Operation::Blas(dgemm(128, 128, 1024)), Learning::Fixed, Verdict::Host(Reason::HostFaster)),
            (Operation::Blas(dgemm(2048, 2048, 2048)), Learning::Fixed, Verdict::Host(Reason::SmallSaving)),
            (Operation::Blas(dgemm(4096, 4096, 4096)), Learning::Fixed, WHOLE),
        ];
        let states = [0.0, 1e3].map(|saved_seconds| Readiness::Stopped { saved_seconds });
        for readiness in states.into_iter().chain([Readiness::Starting, Readiness::Cold, Readiness::Running]) {
            for (operation, learning, verdict) in cases.clone() {
                let decision = decided("auto", operation, |machine, device| {
                    (machine.learning, device.readiness) = (learning, readiness);
                });
                let start = (verdict.goes() && readiness != Readiness::Running).then_some(Start::AndWait);
                assert_eq!((decision.verdict, decision.start, decision.choice.is_some()), (verdict, start, false));
            }
        }
    }
}
