//! Correcting the model by what calls really took.

use crate::call::{Call, Elem, Routine};
use crate::policy::{self, Route};
use std::collections::HashMap;

/// The share of its time that a class of calls may lose to trying the route it did not choose.
const TRIAL_SHARE: f64 = 0.01;
/// While that route may well be the faster, it is tried sooner: after so many calls, and each time so many times more.
const BACKOFF: f64 = 4.0;
/// How far off a prior may be.
pub const PRIOR_ERROR: f64 = 2.0;

/// Measured time over predicted, as the better of the last two samples. Noise and first calls
/// only ever make a call slower, so one fast sample is believed at once and a slow one needs a second.
#[derive(Clone, Copy, Debug)]
struct Ratio {
    recent: [f64; 2],
    best: f64,
    samples: u32,
}

impl Ratio {
    fn expecting(value: f64) -> Self {
        Self { recent: [value; 2], best: f64::INFINITY, samples: 0 }
    }

    fn value(&self) -> f64 {
        self.recent[0].min(self.recent[1])
    }

    fn add(&mut self, sample: f64) {
        *self = Self {
            recent: [self.recent[1], sample],
            best: self.best.min(sample),
            samples: self.samples.saturating_add(1),
        };
    }

    /// The best sample, unless the only one is so slow that it may be a first call's.
    fn best(&self) -> Option<f64> {
        (self.samples > 1 || self.best < PRIOR_ERROR * self.value()).then_some(self.best)
    }
}

/// Calls that are expected to behave alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Class {
    routine: Routine,
    /// m, n and k, each to within a factor of two.
    sizes: [u8; 3],
    /// Whether the CPU BLAS is tuned, and its threads.
    host: (bool, usize),
}

impl Class {
    /// The class of `call` on this host.
    pub fn of(call: &Call<()>, host: (bool, usize)) -> Self {
        Self { routine: call.routine, sizes: [call.m, call.n, call.k].map(|size| size.max(1).ilog2() as u8), host }
    }

    fn kin(&self, route: Route) -> Kin {
        (route, self.routine.elem, if route == Route::Host { self.host } else { (false, 0) })
    }
}

/// All the classes of one type on one route. A class without samples borrows theirs.
type Kin = (Route, Elem, (bool, usize));

#[derive(Clone, Copy, Debug, Default)]
struct History {
    ratios: [Option<Ratio>; 2],
    route: Option<Route>,
    /// Since the route last changed.
    trials: i32,
    seconds_since_trial: f64,
}

/// What has been learnt in one process.
#[derive(Debug, Default)]
pub struct Learner {
    classes: HashMap<Class, History>,
    kin: HashMap<Kin, Ratio>,
}

impl Learner {
    /// The model's `predicted` time, corrected.
    pub fn corrected(&self, class: Class, route: Route, predicted: f64) -> f64 {
        let own = self.classes.get(&class).and_then(|history| history.ratios[route as usize]);
        predicted * own.or(self.kin.get(&class.kin(route)).copied()).map_or(1.0, |ratio| ratio.value())
    }

    /// Notes what a call took.
    pub fn record(&mut self, class: Class, route: Route, predicted: f64, measured: f64) {
        let (expected, sample) = (self.corrected(class, route, 1.0), measured / predicted);
        self.classes.entry(class).or_default().ratios[route as usize]
            .get_or_insert(Ratio::expecting(expected))
            .add(sample);
        self.kin.entry(class.kin(route)).or_insert(Ratio::expecting(1.0)).add(sample);
    }

    /// The route for a call whose times on host and device are `predicted`, behind `backlog` seconds
    /// of others' work. Now and then it is the slower one: that is how a change is noticed.
    pub fn choose(&mut self, class: Class, predicted: [f64; 2], backlog: f64) -> Route {
        let seconds = [Route::Host, Route::Device].map(|route| self.corrected(class, route, predicted[route as usize]));
        let history = self.classes.entry(class).or_default();
        let best = policy::faster(seconds[0], seconds[1], history.route);
        if history.route.replace(best) != Some(best) {
            history.trials = 0;
        }
        if backlog > 0.0 {
            return policy::faster(seconds[0], seconds[1] + backlog, Some(best));
        }
        let (chosen, other) = (seconds[best as usize], seconds[best.other() as usize]);
        // The other route's time at best. What slowed it may have passed, and what was borrowed
        // from other classes may not hold for this one.
        let (prior, seen) = (predicted[best.other() as usize], history.ratios[best.other() as usize]);
        let hope = seen.and_then(|ratio| ratio.best()).map_or(other.min(prior) / PRIOR_ERROR, |ratio| ratio * prior);
        let mut due_after = (other - chosen).max(0.25 * chosen) / TRIAL_SHARE;
        if policy::clearly_faster(hope, chosen) {
            // With no sample at all of that route in this type, the second call tries it.
            let calls = if self.kin.contains_key(&class.kin(best.other())) { BACKOFF } else { 1.6 };
            due_after = due_after.min(chosen * calls * BACKOFF.powi(history.trials));
        }
        history.seconds_since_trial += chosen;
        if history.seconds_since_trial >= due_after {
            (history.trials, history.seconds_since_trial) = (history.trials.saturating_add(1), 0.0);
            return best.other();
        }
        best
    }
}
