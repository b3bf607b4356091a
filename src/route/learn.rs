//! Correcting the model by what callers really waited.

use super::Route;
use crate::model::HostKind;
use crate::op::{Call, Operation};
use crate::routine::{Elem, Entry};
use std::collections::HashMap;
use std::time::Instant;

/// How far off a prior may be.
pub const PRIOR_ERROR: f64 = 2.0;
/// A device must be this much faster to take calls from the host. It keeps them until it is slower.
const MARGIN: f64 = 0.95;
/// The share of its time that a class of calls may lose to trying the route it did not choose.
const TRIAL_SHARE: f64 = 0.01;
/// A trial is taken to lose at least this part of a call's time, or near ties would be tried without end.
const LEAST_TRIAL_LOSS: f64 = 0.25;
/// While that route may well be the faster, it is tried sooner: after so many calls, and each time so many times more.
const BACKOFF: f64 = 4.0;
/// With no sample at all of that route in this type, the second call tries it.
const FIRST_TRIAL_CALLS: f64 = 1.6;
/// A route that loses its calls within this many samples has won them by a misleading trial, so its trials go on backing off.
const SETTLED_SAMPLES: usize = 8;
/// Threads that call at once delay each other by turns, so there one sample is the mean of this
/// many calls from each.
const CALLS_PER_CALLER: usize = 2;

/// The faster route, given the one that such calls took last.
pub fn faster(host_seconds: f64, device_seconds: f64, last: Option<Route>) -> Route {
    let keeps = last == Some(Route::Device) && device_seconds < host_seconds;
    if keeps || clearly_faster(device_seconds, host_seconds) { Route::Device } else { Route::Host }
}

fn clearly_faster(seconds: f64, than_seconds: f64) -> bool {
    seconds < MARGIN * than_seconds
}

/// Something for each route.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[expect(missing_docs, reason = "the names are the documentation")]
pub struct ByRoute<T> {
    pub host: T,
    pub device: T,
}

impl<T> ByRoute<T> {
    fn from_fn(make: impl Fn(Route) -> T) -> Self {
        Self { host: make(Route::Host), device: make(Route::Device) }
    }
}

impl<T> std::ops::Index<Route> for ByRoute<T> {
    type Output = T;

    fn index(&self, route: Route) -> &T {
        match route {
            Route::Host => &self.host,
            Route::Device => &self.device,
        }
    }
}

impl<T> std::ops::IndexMut<Route> for ByRoute<T> {
    fn index_mut(&mut self, route: Route) -> &mut T {
        match route {
            Route::Host => &mut self.host,
            Route::Device => &mut self.device,
        }
    }
}

/// Measured time over predicted, as the median of the last three samples: neither a first call,
/// nor a stall, nor a lucky call moves it alone.
#[derive(Clone, Copy, Debug)]
struct Ratio {
    /// The newest last.
    recent: [f64; 3],
    best: f64,
    samples: u32,
}

impl Ratio {
    /// It takes this many samples to overrule what was expected.
    const CONVINCING: u32 = 2;

    fn expecting(value: f64) -> Self {
        Self { recent: [value; 3], best: f64::INFINITY, samples: 0 }
    }

    fn value(&self) -> f64 {
        let [a, b, c] = self.recent;
        a.min(b).max(a.max(b).min(c))
    }

    fn newest(&self) -> f64 {
        self.recent[2]
    }

    fn add(&mut self, sample: f64) {
        self.recent = [self.recent[1], self.recent[2], sample];
        self.best = self.best.min(sample);
        self.samples = self.samples.saturating_add(1);
    }

    /// The best sample, unless the only one is so slow that it may be a first call's.
    fn best(&self) -> Option<f64> {
        (self.samples >= Self::CONVINCING || self.best < PRIOR_ERROR * self.value()).then_some(self.best)
    }
}

/// Calls that are expected to behave alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Class {
    entry: Entry,
    /// Whether they are jobs of the solver or batches, whose errors say nothing of other routines'.
    is_whole: bool,
    has_vectors: bool,
    /// Whether an input has come back, so that the device may keep it.
    may_keep: bool,
    /// m, n and k, each to within a factor of two.
    sizes: [u32; 3],
    host: HostKind,
    /// The threads that call at once, rounded up to a power of two.
    callers: usize,
}

impl Class {
    /// The class of `call` on this host, among so many callers.
    pub fn of(call: &Call<()>, host: HostKind, callers: usize) -> Self {
        let sizes = [call.m, call.n, call.k].map(|size| size.max(1).ilog2());
        let (entry, callers) = (call.routine.into(), callers.next_power_of_two());
        Self { entry, is_whole: false, has_vectors: false, may_keep: false, sizes, host, callers }
    }

    /// The same for an operation that is one job of one device.
    pub fn of_whole(operation: Operation, host: HostKind, callers: usize) -> Self {
        let has_vectors = matches!(operation, Operation::Lapack(problem) if problem.has_vectors());
        let sizes = operation.sizes().map(|size| size.max(1).ilog2());
        Self {
            entry: operation.entry(),
            is_whole: true,
            has_vectors,
            may_keep: false,
            sizes,
            host,
            callers: callers.next_power_of_two(),
        }
    }

    /// The same calls, on a matrix that comes back.
    pub fn keeping(self) -> Self {
        Self { may_keep: true, ..self }
    }

    fn kin(&self, route: Route) -> Kin {
        Kin {
            route,
            elem: self.entry.elem(),
            whole: self.is_whole.then_some(self.entry),
            host: (route == Route::Host).then_some(self.host),
            callers: self.callers,
        }
    }

    fn calls_per_sample(&self) -> usize {
        if self.callers > 1 { CALLS_PER_CALLER * self.callers } else { 1 }
    }
}

/// All the classes of one type on one route. A class without samples borrows theirs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Kin {
    route: Route,
    elem: Elem,
    whole: Option<Entry>,
    host: Option<HostKind>,
    callers: usize,
}

/// The calls that will make the next sample.
#[derive(Clone, Copy, Debug, Default)]
struct Batch {
    calls: usize,
    predicted_seconds: f64,
    measured_seconds: f64,
    /// When the batch before it was full.
    began: Option<Instant>,
}

impl Batch {
    /// Adds a call. If that fills the batch, it gives the sample and begins the next.
    fn add(&mut self, class: Class, predicted_seconds: f64, measured_seconds: f64, ended: Instant) -> Option<f64> {
        self.calls += 1;
        self.predicted_seconds += predicted_seconds;
        self.measured_seconds += measured_seconds;
        if self.calls < class.calls_per_sample() {
            return None;
        }
        let sample = self.sample(class.callers, ended);
        *self = Self { began: Some(ended), ..Self::default() };
        sample.is_normal().then_some(sample)
    }

    /// Measured time over predicted. A lock inside the CPU's library may starve some callers, whose long waits then
    /// all end in one batch. Only what the callers can have spent since the last batch says how fast calls go now.
    fn sample(&self, callers: usize, ended: Instant) -> f64 {
        let most_seconds = match self.began {
            Some(began) if callers > 1 => callers as f64 * ended.duration_since(began).as_secs_f64(),
            Some(_) | None => f64::INFINITY,
        };
        self.measured_seconds.min(most_seconds) / self.predicted_seconds
    }
}

/// Where a class stands between its two routes.
#[derive(Clone, Copy, Debug, Default)]
struct Habit {
    route: Option<Route>,
    /// Since the route last changed.
    calls: usize,
    /// Of each route, since it was last the settled choice.
    trials: ByRoute<i32>,
    seconds_since_trial: f64,
    /// The calls that the present trial is still to have.
    trial_calls: usize,
    /// How many samples the other route had when the last trial began.
    samples_at_trial: u32,
}

#[derive(Clone, Copy, Debug, Default)]
struct History {
    ratios: ByRoute<Option<Ratio>>,
    batches: ByRoute<Batch>,
    /// By how much an offloaded call delays the other callers, over its price.
    delay: Option<Ratio>,
    /// What the last sample of offloaded calls waited among those callers, over its price without the queue.
    wait: f64,
    wait_batch: Batch,
    habit: Habit,
}

/// What an offloaded call among several callers took.
#[derive(Clone, Copy, Debug)]
pub struct AmongCallers {
    /// Its price, without the queue.
    pub price_seconds: f64,
    /// What its caller waited, with the queue.
    pub waited_seconds: f64,
    /// By how much it delayed the others.
    pub delay_seconds: f64,
}

/// What is known of one class at one moment. By default, nothing.
#[derive(Clone, Copy, Debug, Default)]
pub struct Experience {
    own: ByRoute<Option<Ratio>>,
    kin: ByRoute<Option<Ratio>>,
    delay: Option<Ratio>,
    wait: f64,
    /// Those two in seconds, once a call has been [`priced`](Self::priced).
    delay_seconds: f64,
    wait_seconds: f64,
    habit: Habit,
    calls_per_sample: usize,
}

/// The route of one call, and what [`Learner::note`] must know of it.
#[derive(Clone, Copy, Debug)]
pub struct Choice {
    /// Where the call goes.
    pub route: Route,
    /// Whether that is the slower one: that is how a change is noticed.
    pub is_trial: bool,
    habit: Habit,
}

impl Experience {
    /// The same for a call whose own price on the device, without the queue, is this.
    pub fn priced(self, price_seconds: f64) -> Self {
        let delay_seconds = self.delay.map_or(0.0, |delay| price_seconds * delay.value());
        Self { delay_seconds, wait_seconds: price_seconds * self.wait, ..self }
    }

    /// The model's times, corrected. What an offloaded call takes from the other callers counts,
    /// however soon its own caller is served.
    pub fn corrected(&self, predicted: ByRoute<f64>) -> ByRoute<f64> {
        let waited = ByRoute::from_fn(|route| predicted[route] * self.ratio(route));
        ByRoute { device: waited.device.max(self.delay_seconds), ..waited }
    }

    /// Measured time over predicted.
    pub fn ratio(&self, route: Route) -> f64 {
        self.own[route].or(self.kin[route]).map_or(1.0, |ratio| ratio.value())
    }

    /// Whether calls of this type have been timed on that route often enough to be believed.
    pub fn has_tried(&self, route: Route) -> bool {
        self.kin[route].is_some_and(|ratio| ratio.samples >= Ratio::CONVINCING)
    }

    /// What to learn from a call on the host that the device's work may have slowed: it can only lower the estimate.
    /// During a start it teaches nothing, as chance would wear the estimate down before the device had been tried.
    pub fn host_seconds_beside_offloads(&self, predicted_seconds: f64, measured_seconds: f64) -> Option<f64> {
        self.has_tried(Route::Device).then(|| measured_seconds.min(predicted_seconds * self.ratio(Route::Host)))
    }

    /// The faster route for a call whose times are `predicted`.
    pub fn best(&self, predicted: ByRoute<f64>) -> Route {
        let seconds = self.corrected(predicted);
        faster(seconds.host, seconds.device, self.habit.route)
    }

    /// That route, or now and then the other.
    pub fn choose(&self, predicted: ByRoute<f64>) -> Choice {
        let (best, seconds) = (self.best(predicted), self.corrected(predicted));
        let seen = self.own[best.other()];
        let samples = seen.map_or(0, |ratio| ratio.samples);
        let mut habit = match self.habit {
            Habit { route, .. } if route == Some(best) => self.habit,
            Habit { trials, .. } => Habit { route: Some(best), trials, samples_at_trial: samples, ..Habit::default() },
        };
        habit.calls = habit.calls.saturating_add(1);
        if habit.calls >= SETTLED_SAMPLES * self.calls_per_sample {
            habit.trials[best] = 0;
        }
        habit.seconds_since_trial += seconds[best];
        // A trial that went well is repeated at once, since one sample does not convince.
        let newest_seconds = seen.map(|ratio| self.in_trial(best.other(), ratio.newest() * predicted[best.other()]));
        let went_well = samples > habit.samples_at_trial
            && newest_seconds.is_some_and(|newest_seconds| clearly_faster(newest_seconds, seconds[best]));
        let is_due =
            habit.seconds_since_trial >= self.seconds_between_trials(best, predicted, habit.trials[best.other()]);
        if habit.trial_calls == 0 && (went_well || is_due) {
            // While the delay alone rules the device out, only that need be measured, and each call is a sample of it.
            let is_brief = self.delay_seconds > seconds.host;
            habit.trials[best.other()] = habit.trials[best.other()].saturating_add(1);
            habit = Habit {
                seconds_since_trial: 0.0,
                trial_calls: if is_brief { Ratio::CONVINCING as usize } else { self.calls_per_sample },
                samples_at_trial: samples,
                ..habit
            };
        }
        let is_trial = habit.trial_calls > 0;
        habit.trial_calls = habit.trial_calls.saturating_sub(1);
        Choice { route: if is_trial { best.other() } else { best }, is_trial, habit }
    }

    /// What a call of so many `seconds` takes in a trial. A trial of the device sends every caller there, so each
    /// meets the queue of the last one, however empty that is now.
    fn in_trial(&self, route: Route, seconds: f64) -> f64 {
        match route {
            Route::Host => seconds,
            Route::Device => seconds.max(self.wait_seconds),
        }
    }

    fn seconds_between_trials(&self, best: Route, predicted: ByRoute<f64>, trials: i32) -> f64 {
        let (other, seconds) = (best.other(), self.corrected(predicted));
        let loss_seconds = self.in_trial(other, seconds[other]) - seconds[best];
        let mut between = loss_seconds.max(LEAST_TRIAL_LOSS * seconds[best]) / TRIAL_SHARE;
        // The other route's time at best. What slowed it may have passed, and what was borrowed
        // from other classes may not hold for this one.
        let hope = match self.own[other].and_then(|ratio| ratio.best()) {
            Some(ratio) => ratio * predicted[other],
            None => seconds[other].min(predicted[other]) / PRIOR_ERROR,
        };
        if clearly_faster(hope, seconds[best]) {
            let calls = if self.kin[other].is_some() { BACKOFF } else { FIRST_TRIAL_CALLS };
            between = between.min(seconds[best] * calls * BACKOFF.powi(trials));
        }
        between * self.calls_per_sample as f64
    }
}

/// What has been learnt in one process.
#[derive(Debug, Default)]
pub struct Learner {
    classes: HashMap<Class, History>,
    kin: HashMap<Kin, Ratio>,
}

impl Learner {
    /// What is known of a class.
    pub fn experience(&self, class: Class) -> Experience {
        let history = self.classes.get(&class).copied().unwrap_or_default();
        Experience {
            own: history.ratios,
            kin: ByRoute::from_fn(|route| self.kin.get(&class.kin(route)).copied()),
            delay: history.delay,
            wait: history.wait,
            delay_seconds: 0.0,
            wait_seconds: 0.0,
            habit: history.habit,
            calls_per_sample: class.calls_per_sample(),
        }
    }

    /// Notes that a call is going where it was chosen to.
    pub fn note(&mut self, class: Class, choice: &Choice) {
        self.classes.entry(class).or_default().habit = choice.habit;
    }

    /// Notes what more an offloaded call shows among several callers, and when it ended. Its delay goes by
    /// its core time, which they do not disturb, so each call is a sample of that.
    pub fn record_among_callers(&mut self, class: Class, call: AmongCallers, ended: Instant) {
        let history = self.classes.entry(class).or_default();
        history.delay.get_or_insert(Ratio::expecting(0.0)).add(call.delay_seconds / call.price_seconds);
        if let Some(wait) = history.wait_batch.add(class, call.price_seconds, call.waited_seconds, ended) {
            history.wait = wait;
        }
    }

    /// Notes what a call cost its caller, and when it ended.
    pub fn record(
        &mut self,
        class: Class,
        route: Route,
        predicted_seconds: f64,
        measured_seconds: f64,
        ended: Instant,
    ) {
        let history = self.classes.entry(class).or_default();
        if let Some(sample) = history.batches[route].add(class, predicted_seconds, measured_seconds, ended) {
            let kin = self.kin.entry(class.kin(route)).or_insert(Ratio::expecting(1.0));
            history.ratios[route].get_or_insert(Ratio::expecting(kin.value())).add(sample);
            kin.add(sample);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::simd::Simd;
    use std::time::Duration;

    /// The routes of a loop whose host call takes 1 s, as predicted, and whose device call is predicted at 0.5 s.
    fn routes_among(callers: usize, calls: usize, mut device_seconds: impl FnMut(usize) -> f64) -> Vec<Route> {
        let call = Call::shaped("dgemm".parse().unwrap(), 999, 999, 999);
        let (mut learner, class) =
            (Learner::default(), Class::of(&call, HostKind { simd: Simd::Fma, threads: 8 }, callers));
        let predicted = ByRoute { host: 1.0, device: 0.5 };
        let mut now = Instant::now();
        let call = |index| {
            let choice = learner.experience(class).choose(predicted);
            learner.note(class, &choice);
            let measured = if choice.route == Route::Host { 1.0 } else { device_seconds(index) };
            now += Duration::from_secs_f64(measured / callers as f64);
            learner.record(class, choice.route, predicted[choice.route], measured, now);
            choice.route
        };
        (0..calls).map(call).collect()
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
        let call = Call::shaped("dgemm".parse().unwrap(), 256, 256, 256);
        let (mut learner, class) = (Learner::default(), Class::of(&call, HostKind { simd: Simd::Fma, threads: 1 }, 1));
        let predicted = ByRoute { host: 1.0, device: 0.5 };
        let call = |_| {
            let choice = learner.experience(class).choose(predicted);
            learner.note(class, &choice);
            let measured =
                if choice.route == Route::Device && !choice.is_trial { 3.0 } else { predicted[choice.route] };
            learner.record(class, choice.route, predicted[choice.route], measured, Instant::now());
            choice.route
        };
        let offloaded = on_device(&(0..5000).map(call).collect::<Vec<_>>());
        assert!(offloaded <= 125, "{offloaded}");
    }

    #[test]
    fn trials_that_queue_all_the_callers_cost_about_their_share() {
        const CALLERS: usize = 8;
        const CALLS: usize = 200_000;
        const PRICE: f64 = 0.05;
        let call = Call::shaped("dgemm".parse().unwrap(), 256, 256, 256);
        let class = Class::of(&call, HostKind { simd: Simd::Fma, threads: 1 }, CALLERS);
        let (mut learner, mut now, mut all_seconds) = (Learner::default(), Instant::now(), 0.0);
        for _ in 0..CALLS {
            // The queue is empty as each route is chosen, and fills only in a trial.
            let choice = learner.experience(class).priced(PRICE).choose(ByRoute { host: 1.0, device: PRICE });
            learner.note(class, &choice);
            let (predicted_seconds, waited_seconds) = match (choice.route, choice.is_trial) {
                (Route::Host, _) => (1.0, 1.0),
                (Route::Device, true) => (5.0 * PRICE, 3.0),
                (Route::Device, false) => (PRICE, 1.2),
            };
            all_seconds += waited_seconds;
            now += Duration::from_secs_f64(waited_seconds / CALLERS as f64);
            learner.record(class, choice.route, predicted_seconds, waited_seconds, now);
            if choice.route == Route::Device {
                let call = AmongCallers { price_seconds: PRICE, waited_seconds, delay_seconds: 0.0 };
                learner.record_among_callers(class, call, now);
            }
        }
        let lost_share = all_seconds / CALLS as f64 - 1.0;
        assert!(lost_share <= 2.0 * TRIAL_SHARE, "{lost_share}");
    }

    #[test]
    fn starved_callers_that_return_together_do_not_make_the_host_look_slow() {
        const CALLERS: usize = 16;
        const CALLS: usize = 20 * CALLERS;
        let call = Call::shaped("dgemm".parse().unwrap(), 256, 256, 256);
        let class = Class::of(&call, HostKind { simd: Simd::Fma, threads: 2 }, CALLERS);
        // The library serves one call at a time, so each is predicted to wait for all the others.
        let ratio_after = |service_seconds: u64, waited_seconds: f64| {
            let (mut learner, mut now) = (Learner::default(), Instant::now());
            for _ in 0..CALLS {
                now += Duration::from_secs(service_seconds);
                learner.record(class, Route::Host, CALLERS as f64, waited_seconds, now);
            }
            learner.experience(class).ratio(Route::Host)
        };
        let (starved, really_slow) = (ratio_after(1, 7.0 * CALLERS as f64), ratio_after(7, 7.0 * CALLERS as f64));
        assert_eq!([starved, really_slow], [1.0, 7.0]);
    }

    #[test]
    fn a_host_time_beside_offloads_counts_once_the_device_is_tried_and_only_downwards() {
        let call = Call::shaped("dgemm".parse().unwrap(), 256, 256, 256);
        let (mut learner, class) = (Learner::default(), Class::of(&call, HostKind { simd: Simd::Fma, threads: 2 }, 1));
        let taught = |learner: &Learner| {
            [0.25, 4.0].map(|measured| learner.experience(class).host_seconds_beside_offloads(1.0, measured))
        };
        assert_eq!(taught(&learner), [None, None]);
        for _ in 0..Ratio::CONVINCING {
            learner.record(class, Route::Device, 1.0, 1.0, Instant::now());
        }
        assert_eq!(taught(&learner), [Some(0.25), Some(1.0)]);
    }

    #[test]
    fn a_quick_call_that_takes_the_others_cores_is_tried_briefly_until_it_no_longer_does() {
        const DEAR_CALLS: usize = 20_000;
        let call = Call::shaped("dgemm".parse().unwrap(), 256, 256, 256);
        let (mut learner, class) = (Learner::default(), Class::of(&call, HostKind { simd: Simd::Fma, threads: 1 }, 8));
        let predicted = ByRoute { host: 1.0, device: 0.5 };
        let mut now = Instant::now();
        let call = |index| {
            let choice = learner.experience(class).priced(predicted.device).choose(predicted);
            learner.note(class, &choice);
            now += Duration::from_secs_f64(predicted[choice.route] / 8.0);
            learner.record(class, choice.route, predicted[choice.route], predicted[choice.route], now);
            if choice.route == Route::Device {
                let delay_seconds = if index < DEAR_CALLS { 3.0 } else { 0.25 };
                let call = AmongCallers { price_seconds: 0.5, waited_seconds: 0.5, delay_seconds };
                learner.record_among_callers(class, call, now);
            }
            choice.route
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
}
