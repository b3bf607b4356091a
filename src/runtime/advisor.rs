//! `auto`: the model, what it has learnt, and when to start the device.

use super::worker::Worker;
use crate::call::{Call, Routine};
use crate::config::settings;
use crate::device::select;
use crate::engine;
use crate::host::Host;
use crate::model::learn::{Class, Learner};
use crate::model::profile::{self, Profile};
use crate::model::{DeviceSpeed, HostSpeed, Price};
use crate::plan::Limits;
use crate::policy::{self, Reason, Route, Savings, Start};
use crate::sys::{lock, threads};
use std::collections::HashMap;
use std::sync::Mutex;

/// The prices of at most this many shapes are remembered.
const MOST_PRICES: usize = 4096;

/// A call on a device, or on the one that is expected: `None`.
type PriceKey = (Option<usize>, Routine, [usize; 3], bool);

/// The model of this machine.
pub struct Advisor {
    profile: Option<Profile>,
    /// The device that a start is expected to find.
    expected: Option<(DeviceSpeed, Limits)>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    learner: Learner,
    savings: Savings,
    prices: HashMap<PriceKey, Option<Price>>,
}

fn identity(host: &Host) -> (bool, usize) {
    (host.is_tuned(), host.threads())
}

impl Advisor {
    /// Reads the profile and looks at the hardware.
    pub fn new() -> Self {
        let profile = Profile::load(settings()).unwrap_or_else(|problem| {
            log::warn!("{problem}");
            None
        });
        let expected = select::expected(settings()).map(|info| {
            (
                profile::device_speed(profile.as_ref(), &info, threads::count()),
                engine::limits(&info, settings(), 8 << 30, 1),
            )
        });
        Self { profile, expected, state: Mutex::default() }
    }

    /// Whether there is any device to hope for.
    pub fn expects_device(&self) -> bool {
        self.expected.is_some()
    }

    /// The speed of `host` as it is set now.
    pub fn host_speed(&self, host: &Host) -> HostSpeed {
        profile::host_speed(self.profile.as_ref(), identity(host))
    }

    /// The time that `host` would take, as far as is known.
    pub fn host_seconds(&self, call: &Call<()>, host: &Host) -> f64 {
        lock(&self.state).learner.corrected(
            Class::of(call, identity(host)),
            Route::Host,
            self.host_speed(host).seconds(call),
        )
    }

    /// The model's price of `call` on a running device, or on the expected one.
    pub fn price(&self, call: &Call<()>, worker: Option<&Worker>) -> Option<Price> {
        let key = (worker.map(|worker| worker.index), call.routine, [call.m, call.n, call.k], call.reads_c());
        if let Some(&price) = lock(&self.state).prices.get(&key) {
            return price;
        }
        let running = worker.map(|worker| {
            (profile::device_speed(self.profile.as_ref(), &worker.info, threads::count()), worker.limits)
        });
        let (speed, limits) = running.or(self.expected)?;
        let price = speed.price(call, &limits);
        let prices = &mut lock(&self.state).prices;
        if prices.len() >= MOST_PRICES {
            prices.clear();
        }
        *prices.entry(key).or_insert(price)
    }

    /// Whether this call is a reason to start the device.
    pub fn consider_starting(&self, call: &Call<()>, host: &Host) -> Result<Start, Reason> {
        let (speed, _) = self.expected.ok_or(Reason::NoDevice)?;
        let (host_seconds, device_seconds) =
            (self.host_seconds(call, host), self.price(call, None).ok_or(Reason::Unsupported)?.total_seconds);
        let start = lock(&self.state).savings.add(host_seconds, device_seconds, speed.start_seconds);
        match start {
            Start::Later if host_seconds <= device_seconds => Err(Reason::HostFaster),
            // Which calls a start in the background overtakes differs from run to run.
            Start::InBackground if !settings().learn => Ok(Start::AndWait),
            start => Ok(start),
        }
    }

    /// Whether `call` may go to `worker` now. The first use of a routine loads or compiles kernels,
    /// which is part of the start: it happens in the background, unless the call pays for waiting.
    pub fn is_ready(&self, call: &Call<()>, host: &Host, worker: &Worker) -> bool {
        let start_seconds = self.expected.map_or(0.0, |(speed, _)| speed.start_seconds);
        let pays =
            |price: Price| policy::pays_for_start(self.host_seconds(call, host), price.total_seconds, start_seconds);
        !settings().learn
            || settings().strict
            || worker.warm_up(call.routine, start_seconds)
            || self.price(call, Some(worker)).is_some_and(pays)
    }

    /// Whether `worker`, which with its peers is `speedup` times as fast, should have the call; if
    /// so, the host's share of it. Only a call that will `run` may be spent on a trial.
    pub fn choose(
        &self,
        call: &Call<()>,
        host: &Host,
        worker: &Worker,
        speedup: f64,
        run: bool,
    ) -> Result<f64, Reason> {
        let price = self.price(call, Some(worker)).ok_or(Reason::Unsupported)?;
        let (class, predicted) =
            (Class::of(call, identity(host)), [self.host_speed(host).seconds(call), price.total_seconds / speedup]);
        let learner = &mut lock(&self.state).learner;
        let [host_seconds, device_seconds] =
            [Route::Host, Route::Device].map(|route| learner.corrected(class, route, predicted[route as usize]));
        let route = if settings().learn && run {
            learner.choose(class, predicted, worker.backlog_seconds())
        } else {
            policy::faster(host_seconds, device_seconds, None)
        };
        log::trace!("{call}: {host_seconds:.2e} s on the host, {device_seconds:.2e} s on the device");
        if route == Route::Device {
            Ok(policy::host_share(host_seconds, device_seconds, &price, &worker.limits))
        } else {
            Err(Reason::HostFaster)
        }
    }

    /// Learns from the time that `piece`, all or part of `call`, took on `worker` or on the host.
    pub fn record(&self, call: &Call<()>, pieces: &[Call], host: &Host, worker: Option<&Worker>, seconds: f64) {
        let predicted = |piece: &Call| match worker {
            Some(_) => self.price(&piece.shape(), worker).map(|price| price.total_seconds),
            None => Some(self.host_speed(host).seconds(&piece.shape())),
        };
        if let Some(predicted) =
            pieces.iter().map(predicted).sum::<Option<f64>>().filter(|&predicted| predicted > 0.0 && seconds > 0.0)
        {
            let route = if worker.is_some() { Route::Device } else { Route::Host };
            lock(&self.state).learner.record(Class::of(call, identity(host)), route, predicted, seconds);
        }
    }
}
