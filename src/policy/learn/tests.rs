//! Loops of calls whose times are made up.

use super::*;
use crate::op::Call;
use crate::sys::simd::Simd;
use std::time::Duration;

/// One class of calls. On the host each takes 1 s, as predicted.
struct Program {
    learner: Learner,
    class: Class,
    now: Instant,
    /// What its callers have waited together.
    all_seconds: f64,
}

impl Program {
    fn among(callers: usize) -> Self {
        let call = Operation::Blas(Call::shaped("dgemm".parse().unwrap(), 256, 256, 256));
        let class = Class::of(&call, HostKind { simd: Simd::Fma, threads: 1 }, callers);
        Self { learner: Learner::default(), class, now: Instant::now(), all_seconds: 0.0 }
    }

    /// Makes a call whose price on the device is `device_seconds`. If it goes there, `offloaded` says what it takes.
    fn call(&mut self, device_seconds: f64, offloaded: impl FnOnce(Choice) -> TimingSample) -> Route {
        let prediction = Prediction { host_seconds: 1.0, device_seconds, queue_seconds: 0.0 };
        let choice = self.learner.estimates(self.class).choose(prediction);
        self.learner.note(self.class, &choice);
        let sample =
            if choice.route == Route::Host { TimingSample::alone(Route::Host, 1.0, 1.0) } else { offloaded(choice) };
        self.all_seconds += sample.waited_seconds;
        self.record(sample.waited_seconds / self.class.callers as f64, sample);
        choice.route
    }

    fn record(&mut self, passed_seconds: f64, sample: TimingSample) {
        self.now += Duration::from_secs_f64(passed_seconds);
        self.learner.record(self.class, TimingSample { ended: self.now, ..sample });
    }

    fn host_ratio(&self) -> f64 {
        self.learner.estimates(self.class).ratio(Route::Host)
    }
}

/// An offloaded call that was predicted at 0.5 s.
fn took(seconds: f64) -> TimingSample {
    TimingSample::alone(Route::Device, 0.5, seconds)
}

fn routes_among(callers: usize, calls: usize, mut device_seconds: impl FnMut(usize) -> f64) -> Vec<Route> {
    let mut program = Program::among(callers);
    (0..calls).map(|index| program.call(0.5, |_| took(device_seconds(index)))).collect()
}

fn routes(calls: usize, device_seconds: impl FnMut(usize) -> f64) -> Vec<Route> {
    routes_among(1, calls, device_seconds)
}

fn on_device(routes: &[Route]) -> usize {
    routes.iter().filter(|&&route| route == Route::Device).count()
}

#[test]
fn a_slow_first_call_and_stray_slow_samples_are_not_learnt() {
    assert!(on_device(&routes(1000, |index| if index % 50 == 0 { 20.0 } else { 0.5 })) >= 985);
}

#[test]
fn a_short_burst_of_stalls_costs_a_few_calls() {
    let routes = routes(100, |index| if (50..52).contains(&index) { 5.0 } else { 0.5 });
    assert!(on_device(&routes[52..]) >= 44, "{routes:?}");
}

#[test]
fn a_near_tie_does_not_flap() {
    let routes = routes(1000, |index| 1.0 + 0.04 * (index as f64 * 1.7).sin());
    let steady_switches =
        routes.windows(4).filter(|four| four[0] == four[1] && four[2] == four[3] && four[1] != four[2]).count();
    assert!(steady_switches <= 2, "{steady_switches}");
}

#[test]
fn it_leaves_a_busy_gpu_and_comes_back_when_that_is_free() {
    let routes = routes(1500, |index| if (100..700).contains(&index) { 3.0 } else { 0.5 });
    // Two calls to believe it, then trials after 4, 16 and 64 calls, and every 200.
    let (while_busy, after) = (on_device(&routes[100..700]), on_device(&routes[950..]));
    assert!(while_busy <= 7 && after >= 540, "{while_busy} {after}");
}

#[test]
fn a_device_that_is_lucky_one_time_in_three_is_left() {
    let mut samples = [0.5, 3.0, 3.0].into_iter().cycle();
    assert!(on_device(&routes(2000, |_| samples.next().unwrap())) <= 25);
}

// Among many callers a trial leaves the cores free, and ordinary use does not.
#[test]
fn a_device_that_is_quick_only_in_trials_is_tried_ever_less() {
    let mut program = Program::among(1);
    let call = |_| program.call(0.5, |choice| took(if choice.is_trial { 0.5 } else { 3.0 }));
    let offloaded = on_device(&(0..5000).map(call).collect::<Vec<_>>());
    assert!(offloaded <= 125, "{offloaded}");
}

#[test]
fn trials_that_queue_all_the_callers_cost_about_their_share() {
    const CALLS: usize = 200_000;
    const PRICE: f64 = 0.05;
    let mut program = Program::among(8);
    for _ in 0..CALLS {
        // The queue is empty as each route is chosen, and fills only in a trial.
        program.call(PRICE, |choice| match choice.is_trial {
            true => TimingSample { queue_seconds: 4.0 * PRICE, ..TimingSample::alone(Route::Device, PRICE, 3.0) },
            false => TimingSample::alone(Route::Device, PRICE, 1.2),
        });
    }
    let lost_share = program.all_seconds / CALLS as f64 - 1.0;
    assert!(lost_share <= 2.0 * TRIAL_SHARE, "{lost_share}");
}

#[test]
fn starved_callers_that_return_together_do_not_make_the_host_look_slow() {
    const CALLERS: usize = 16;
    // The library serves one call at a time, so each is predicted to wait for all the others.
    let ratio_after = |service_seconds: f64| {
        let (mut program, price) = (Program::among(CALLERS), CALLERS as f64);
        (0..20 * CALLERS)
            .for_each(|_| program.record(service_seconds, TimingSample::alone(Route::Host, price, 7.0 * price)));
        program.host_ratio()
    };
    let (starved, really_slow) = (ratio_after(1.0), ratio_after(7.0));
    assert_eq!([starved, really_slow], [1.0, 7.0]);
}

#[test]
fn a_host_time_beside_offloads_counts_once_the_device_is_tried_and_only_downwards() {
    let ratio_after = |device_calls, seconds| {
        let mut program = Program::among(1);
        (0..device_calls).for_each(|_| program.record(1.0, took(0.5)));
        let beside = TimingSample { is_beside_offloads: true, ..TimingSample::alone(Route::Host, 1.0, seconds) };
        (0..3).for_each(|_| program.record(1.0, beside));
        program.host_ratio()
    };
    assert_eq!([0.25, 4.0].map(|seconds| ratio_after(0, seconds)), [1.0, 1.0]);
    assert_eq!([0.25, 4.0].map(|seconds| ratio_after(Ratio::CONVINCING, seconds)), [0.25, 1.0]);
}

#[test]
fn a_quick_call_that_takes_the_others_cores_is_tried_briefly_until_it_no_longer_does() {
    const DEAR_CALLS: usize = 20_000;
    let mut program = Program::among(8);
    let call = |index| {
        let delay_seconds = Some(if index < DEAR_CALLS { 3.0 } else { 0.25 });
        program.call(0.5, |_| TimingSample { delay_seconds, ..took(0.5) })
    };
    let routes: Vec<_> = (0..DEAR_CALLS + 5000).map(call).collect();
    let (while_dear, at_last) = (on_device(&routes[..DEAR_CALLS]), on_device(&routes[routes.len() - 1000..]));
    assert!(while_dear <= 24 && at_last >= 950, "{while_dear} {at_last}");
}

#[test]
fn among_many_callers_the_mean_counts_though_most_calls_are_quick() {
    let mut samples = [0.5, 0.5, 0.5, 10.5].into_iter().cycle();
    assert!(on_device(&routes_among(8, 20_000, |_| samples.next().unwrap())) <= 150);
}
