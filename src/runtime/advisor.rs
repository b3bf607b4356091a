//! What `auto` knows: the profile, the device that it expects, and what it has learnt.

use super::fixed::FixedDevice;
use crate::config::settings;
use crate::device::{Allotment, Info, select};
use crate::engine::{self, CopyTrial, MOST_HANDS};
use crate::host::Host;
use crate::model::profile::{self, Profile};
use crate::model::{Card, HostKind, HostSpeed};
use crate::plan::Limits;
use crate::route::learn::{AmongCallers, Class, Experience, Learner};
use crate::route::{Decision, Route, Savings};
use crate::sys::process::PerProcess;
use crate::sys::{deferral, lock, threads};
use std::sync::{Mutex, OnceLock};
use std::time::Instant;

/// What a device is taken to have until it has been opened. It is left to the real one to say that a call does not fit,
/// since the calls that would not are the longest, and lose least by a start that was in vain.
const EXPECTED_MEMORY_BYTES: usize = 1 << 40;

/// The device that a start is expected to find.
pub struct Expected {
    pub card: Card,
    pub fixed: FixedDevice,
}

/// The model of this machine.
pub struct Advisor {
    profile: Option<Profile>,
    pub allotment: Allotment,
    pub expected: Option<Expected>,
    memory: Mutex<Memory>,
}

/// What the calls so far have shown.
#[derive(Default)]
struct Memory {
    learner: Learner,
    savings: Savings,
}

/// What is remembered that bears on one class of calls.
#[derive(Clone, Copy, Default)]
pub struct Recollection {
    pub experience: Experience,
    /// What the device would have saved, until it is started.
    pub savings: Savings,
}

/// This process's. The first call reads the profile and looks at the hardware.
pub fn advisor() -> &'static Advisor {
    static ADVISOR: PerProcess<OnceLock<Advisor>> = PerProcess::new(OnceLock::new);
    if ADVISOR.get().get().is_none() {
        deferral::hold();
    }
    ADVISOR.get().get_or_init(|| {
        let profile = Profile::load(settings()).unwrap_or_else(|problem| {
            log::warn!("{problem}");
            None
        });
        let mut advisor =
            Advisor { profile, allotment: Allotment::new(settings()), expected: None, memory: Mutex::default() };
        advisor.expected = select::expected(settings()).map(|info| Expected {
            card: advisor.card(&info, engine::limits(&info, settings(), EXPECTED_MEMORY_BYTES, 1), None),
            fixed: advisor.fixed_device(&Info { memory_bytes: EXPECTED_MEMORY_BYTES, ..info.clone() }),
        });
        advisor
    })
}

/// `host` as it is set now.
pub fn kind_of(host: &Host) -> HostKind {
    HostKind { simd: host.simd(), threads: host.threads() }
}

/// The same for a fixed route, which takes no notice of what the program has set since it began.
pub fn fixed_kind_of(host: &Host, allotment: &Allotment) -> HostKind {
    HostKind { simd: host.simd(), threads: if host.is_threaded() { allotment.host_threads } else { 1 } }
}

impl Advisor {
    /// The speed of such a CPU BLAS, for a lone caller.
    pub fn host_speed(&self, kind: HostKind) -> HostSpeed {
        profile::host_speed(self.profile.as_ref(), kind)
    }

    pub fn recall(&self, class: Class) -> Recollection {
        let Memory { learner, savings } = &*lock(&self.memory);
        Recollection { experience: learner.experience(class), savings: *savings }
    }

    /// Remembers what a decision asks for.
    pub fn note(&self, class: Class, decision: &Decision) {
        if let Some(choice) = &decision.choice {
            lock(&self.memory).learner.note(class, choice);
        }
        if decision.start.is_none() && decision.savings != Savings::default() {
            lock(&self.memory).savings += decision.savings;
        }
    }

    /// Learns that what was `predicted` took `seconds` on a route.
    pub fn record(&self, class: Class, route: Route, predicted: f64, seconds: f64) {
        lock(&self.memory).learner.record(class, route, predicted, seconds, Instant::now());
    }

    /// Learns what more an offloaded call shows among several callers.
    pub fn record_among_callers(&self, class: Class, call: AmongCallers) {
        lock(&self.memory).learner.record_among_callers(class, call, Instant::now());
    }

    /// The model of a device.
    pub fn card(&self, info: &Info, limits: Limits, trial: Option<CopyTrial>) -> Card {
        let core_copy_rate = trial.map(|trial| trial.rate);
        Card::new(profile::device_speed(self.profile.as_ref(), info, threads::count(), core_copy_rate), limits)
    }

    /// The same for fixed routes.
    pub fn fixed_device(&self, info: &Info) -> FixedDevice {
        let speed = profile::device_speed(self.profile.as_ref(), info, self.allotment.threads, None);
        FixedDevice::new(info, speed, &self.allotment)
    }

    /// The threads that are taken to copy on those.
    pub fn fixed_hands(&self) -> usize {
        self.allotment.threads.min(MOST_HANDS)
    }
}
