//! Correcting the model by what callers really waited.
//!
//! 1. Calls that should behave alike form a [`Class`], with a ratio of measured to predicted time for each route. It is
//!    the median of three samples. A class that has none borrows those of its type.
//! 2. A class takes the faster route, and leaves the host only for a clear gain.
//! 3. It spends a hundredth of its time on trials of the other route. While that may well be the faster, they come
//!    sooner, at growing intervals. One that goes well is repeated at once.
//! 4. Threads that call at once disturb each other. There a sample is the mean of a few calls from each, an offloaded
//!    call costs at least the cores that it takes from the others, and a time on the host beside offloads can only
//!    lower the estimate.

use super::cost::HostKind;
use super::prediction::{ByRoute, Prediction};
use super::rules::Route;
use super::start::PRIOR_ERROR;
use crate::op::Operation;
use crate::routine::{Elem, Entry};
use std::collections::HashMap;
use std::time::Instant;

/// A device must be this much faster to take calls from the host. Equal calls differ by a few percent.
const MARGIN: f64 = 0.95;
/// The share of its time that a class may lose to trials: less than a user can tell from noise.
const TRIAL_SHARE: f64 = 0.01;
/// A trial is taken to lose at least this part of a call's time, since its first call finds the caches cold.
const LEAST_TRIAL_LOSS: f64 = 0.25;
/// Early trials come after so many samples, and each time after so many times more. So they lose the logarithm of a
/// run's length, and a route that has come free is found within this many times as long as it was busy.
const BACKOFF: f64 = 4.0;
/// Among several callers, a sample has this many calls from each: the first of each meets the queue of the sample
/// before.
const CALLS_PER_CALLER: usize = 2;

/// The faster route, given the one that such calls took last.
pub fn faster(seconds: ByRoute<f64>, last: Option<Route>) -> Route {
    let margin = if last == Some(Route::Device) { 1.0 } else { MARGIN };
    if seconds.device < margin * seconds.host { Route::Device } else { Route::Host }
}

/// Measured time over predicted, as the median of the last three samples: neither a first call,
/// nor a stall, nor a lucky call moves it alone.
#[derive(Clone, Copy, Debug)]
struct Ratio {
    /// The newest last.
    recent: [f64; 3],
    least: f64,
    samples: u32,
}

impl Ratio {
    /// It takes this many samples to overrule what was expected.
    const CONVINCING: u32 = 2;

    fn expecting(value: f64) -> Self {
        Self { recent: [value; 3], least: f64::INFINITY, samples: 0 }
    }

    fn value(&self) -> f64 {
        let [a, b, c] = self.recent;
        a.min(b).max(a.max(b).min(c))
    }

    fn add(&mut self, sample: f64) {
        self.recent = [self.recent[1], self.recent[2], sample];
        self.least = self.least.min(sample);
        self.samples = self.samples.saturating_add(1);
    }

    fn is_convincing(&self) -> bool {
        self.samples >= Self::CONVINCING
    }
}

/// Calls that are expected to behave alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Class {
    entry: Entry,
    has_vectors: bool,
    /// Whether an input has come back, so that the device may keep it.
    may_keep: bool,
    /// m, n and k, each to within a factor of two.
    sizes: [u32; 3],
    host: HostKind,
    /// The threads that call at once, rounded up to a power of two.
    callers: usize,
}

/// All the classes of one type on one route. A class without samples borrows theirs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct FallbackKey {
    route: Route,
    elem: Elem,
    /// The errors of a LAPACK routine or a batch say nothing of other routines'.
    entry: Option<Entry>,
    host: Option<HostKind>,
    callers: usize,
}

impl Class {
    /// The class of an operation on this host, among so many callers.
    pub fn of(operation: &Operation, host: HostKind, callers: usize) -> Self {
        Self {
            entry: operation.entry(),
            has_vectors: operation.problem().is_some_and(|problem| problem.has_vectors()),
            may_keep: false,
            sizes: operation.sizes().map(|size| size.max(1).ilog2()),
            host,
            callers: callers.next_power_of_two(),
        }
    }

    /// The same calls, on a matrix that comes back.
    pub fn keeping(self) -> Self {
        Self { may_keep: true, ..self }
    }

    fn fallback(&self, route: Route) -> FallbackKey {
        FallbackKey {
            route,
            elem: self.entry.elem(),
            entry: Some(self.entry).filter(|entry| !matches!(entry, Entry::Blas(_))),
            host: (route == Route::Host).then_some(self.host),
            callers: self.callers,
        }
    }

    fn calls_per_sample(&self) -> usize {
        if self.callers > 1 { CALLS_PER_CALLER * self.callers } else { 1 }
    }
}

/// What one call took.
#[derive(Clone, Copy, Debug)]
pub struct TimingSample {
    /// Where it ran.
    pub route: Route,
    /// Its own price there.
    pub price_seconds: f64,
    /// That of the calls ahead of it.
    pub queue_seconds: f64,
    /// What its caller waited.
    pub waited_seconds: f64,
    /// For an offloaded call among several callers: by how much the cores that it took have delayed them.
    pub delay_seconds: Option<f64>,
    /// For a call on the host among several callers: whether any was offloading meanwhile.
    pub is_beside_offloads: bool,
    /// When it was over.
    pub ended: Instant,
}

impl TimingSample {
    /// Of a lone caller's call that has just ended, and met no queue.
    pub fn alone(route: Route, price_seconds: f64, waited_seconds: f64) -> Self {
        let (queue_seconds, delay_seconds, is_beside_offloads) = Default::default();
        Self {
            route,
            price_seconds,
            queue_seconds,
            waited_seconds,
            delay_seconds,
            is_beside_offloads,
            ended: Instant::now(),
        }
    }
}

/// The calls on one route that will make the next sample.
#[derive(Clone, Copy, Debug, Default)]
struct Window {
    calls: usize,
    price_seconds: f64,
    queue_seconds: f64,
    waited_seconds: f64,
    /// When the window before it was full.
    began: Option<Instant>,
}

impl Window {
    /// Adds a call. If that fills the window, it gives it and begins the next.
    fn add(&mut self, class: Class, call: TimingSample) -> Option<Self> {
        self.calls += 1;
        self.price_seconds += call.price_seconds;
        self.queue_seconds += call.queue_seconds;
        self.waited_seconds += call.waited_seconds;
        if self.calls < class.calls_per_sample() {
            return None;
        }
        let mut full = std::mem::replace(self, Self { began: Some(call.ended), ..Self::default() });
        // A lock inside the CPU's library may starve some callers, whose long waits then all end in one window. Only
        // what the callers can have spent since the last window says how fast calls go now.
        if let Some(began) = full.began.filter(|_| class.callers > 1) {
            let most_seconds = class.callers as f64 * call.ended.duration_since(began).as_secs_f64();
            full.waited_seconds = full.waited_seconds.min(most_seconds);
        }
        (full.waited_seconds / full.price_seconds).is_normal().then_some(full)
    }
}

/// Where a class stands between its two routes.
#[derive(Clone, Copy, Debug, Default)]
struct Exploration {
    route: Option<Route>,
    /// Of each route, since it last held its calls for a whole interval between two regular trials.
    trials: ByRoute<i32>,
    seconds_since_trial: f64,
    /// The calls that the present trial is still to have.
    trial_calls: usize,
    /// How many samples the other route had when the last trial began.
    samples_at_trial: u32,
}

/// What is known of one class at one moment. By default, nothing.
#[derive(Clone, Copy, Debug, Default)]
pub struct Estimates {
    own: ByRoute<Option<Ratio>>,
    fallback: ByRoute<Option<Ratio>>,
    /// By how much an offloaded call delays the other callers, over its price.
    delay: Option<Ratio>,
    /// What several callers waited in the device's last sample, over their calls' own price. A trial of the device
    /// sends them all there, so each meets that queue again, however empty it is now.
    crowded_wait: f64,
    exploration: Exploration,
    calls_per_sample: usize,
}

/// The route of one call, and what [`Learner::note`] must know of it.
#[derive(Clone, Copy, Debug)]
pub struct Choice {
    /// Where the call goes.
    pub route: Route,
    /// Whether that is the slower one: that is how a change is noticed.
    pub is_trial: bool,
    exploration: Exploration,
}

impl Estimates {
    /// Measured time over predicted.
    pub fn ratio(&self, route: Route) -> f64 {
        self.own[route].or(self.fallback[route]).map_or(1.0, |ratio| ratio.value())
    }

    /// Whether calls of this type have been timed on that route often enough to be believed.
    pub fn has_tried(&self, route: Route) -> bool {
        self.fallback[route].is_some_and(|ratio| ratio.is_convincing())
    }

    fn delay_seconds(&self, prediction: Prediction) -> f64 {
        self.delay.map_or(0.0, |delay| prediction.device_seconds * delay.value())
    }

    /// The model's times, corrected.
    pub fn corrected(&self, prediction: Prediction) -> ByRoute<f64> {
        let waited = ByRoute::from_fn(|route| prediction.by_route()[route] * self.ratio(route));
        ByRoute { device: waited.device.max(self.delay_seconds(prediction)), ..waited }
    }

    /// The faster route.
    pub fn best(&self, prediction: Prediction) -> Route {
        faster(self.corrected(prediction), self.exploration.route)
    }

    /// That route, or now and then the other.
    pub fn choose(&self, prediction: Prediction) -> Choice {
        let (best, seconds) = (self.best(prediction), self.corrected(prediction));
        let (other, predicted) = (best.other(), prediction.by_route()[best.other()]);
        let samples = self.own[other].map_or(0, |ratio| ratio.samples);
        let mut state = match self.exploration {
            state if state.route == Some(best) => state,
            Exploration { trials, .. } => {
                Exploration { route: Some(best), trials, samples_at_trial: samples, ..Default::default() }
            }
        };
        state.seconds_since_trial += seconds[best] / self.calls_per_sample as f64;

        let least_in_trial = if other == Route::Device { prediction.device_seconds * self.crowded_wait } else { 0.0 };
        let would_win = |other_seconds: f64| other_seconds < MARGIN * seconds[best];
        let loss_seconds = (seconds[other].max(least_in_trial) - seconds[best]).max(LEAST_TRIAL_LOSS * seconds[best]);
        let is_regular = state.seconds_since_trial >= loss_seconds / TRIAL_SHARE;
        // What slowed the other route may have passed, and an untried price may be wrong.
        let at_best = match self.own[other].filter(Ratio::is_convincing) {
            Some(ratio) => ratio.least * predicted,
            None => seconds[other].min(predicted) / PRIOR_ERROR,
        };
        let is_early = would_win(at_best)
            && state.seconds_since_trial >= seconds[best] * BACKOFF * BACKOFF.powi(state.trials[other]);
        let went_well = samples > state.samples_at_trial
            && self.own[other].is_some_and(|ratio| would_win((ratio.recent[2] * predicted).max(least_in_trial)));

        if state.trial_calls == 0 && (is_regular || is_early || went_well) {
            // While the delay alone rules the device out, only that need be measured, and each call is a sample of it.
            let is_brief = self.delay_seconds(prediction) > seconds.host;
            state.trial_calls = if is_brief { Ratio::CONVINCING as usize } else { self.calls_per_sample };
            (state.seconds_since_trial, state.samples_at_trial) = (0.0, samples);
            state.trials[other] = state.trials[other].saturating_add(1);
            if is_regular {
                state.trials[best] = 0;
            }
        }
        let is_trial = state.trial_calls > 0;
        state.trial_calls = state.trial_calls.saturating_sub(1);
        Choice { route: if is_trial { other } else { best }, is_trial, exploration: state }
    }
}

/// What has been learnt in one process.
#[derive(Debug, Default)]
pub struct Learner {
    classes: HashMap<Class, (Estimates, ByRoute<Window>)>,
    fallbacks: HashMap<FallbackKey, Ratio>,
}

impl Learner {
    /// What is known of a class.
    pub fn estimates(&self, class: Class) -> Estimates {
        Estimates {
            fallback: ByRoute::from_fn(|route| self.fallbacks.get(&class.fallback(route)).copied()),
            calls_per_sample: class.calls_per_sample(),
            ..self.classes.get(&class).map(|(estimates, _)| *estimates).unwrap_or_default()
        }
    }

    /// Notes that a call is going where it was chosen to.
    pub fn note(&mut self, class: Class, choice: &Choice) {
        self.classes.entry(class).or_default().0.exploration = choice.exploration;
    }

    /// Notes what a call took.
    pub fn record(&mut self, class: Class, mut call: TimingSample) {
        if call.is_beside_offloads {
            let known = self.estimates(class);
            // During a start, chance would wear the estimate down before the device had been tried.
            if !known.has_tried(Route::Device) {
                return;
            }
            call.waited_seconds = call.waited_seconds.min(call.price_seconds * known.ratio(Route::Host));
        }
        let (estimates, windows) = self.classes.entry(class).or_default();
        // A delay goes by core time, which other callers do not disturb, so each call is a sample of it.
        if let Some(delay_seconds) = call.delay_seconds {
            estimates.delay.get_or_insert(Ratio::expecting(0.0)).add(delay_seconds / call.price_seconds);
        }
        let Some(window) = windows[call.route].add(class, call) else { return };
        if call.route == Route::Device && class.callers > 1 {
            estimates.crowded_wait = window.waited_seconds / window.price_seconds;
        }
        let sample = window.waited_seconds / (window.price_seconds + window.queue_seconds);
        let fallback = self.fallbacks.entry(class.fallback(call.route)).or_insert(Ratio::expecting(1.0));
        estimates.own[call.route].get_or_insert(Ratio::expecting(fallback.value())).add(sample);
        fallback.add(sample);
    }
}

#[cfg(test)]
mod tests;
