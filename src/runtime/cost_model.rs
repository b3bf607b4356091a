//! What `auto` knows: the profile, the device that it expects, and what it has learnt.

use super::fixed::FixedDevice;
use crate::config::settings;
use crate::device::{Allotment, Info, select};
use crate::engine::{self, CopyTrial};
use crate::host::Host;
use crate::pack::MOST_COPY_THREADS;
use crate::plan::Limits;
use crate::policy::learn::{Class, Estimates, Learner, TimingSample};
use crate::policy::profile::{self, Profile};
use crate::policy::{Decision, DeviceModel, HostKind, HostSpeed};
use crate::sys::process::PerProcess;
use crate::sys::{deferral, lock, threads};
use std::sync::{Mutex, OnceLock};

/// What a device is taken to have until it has been opened. It is left to the real one to say that a call does not fit,
/// since the calls that would not are the longest, and lose least by a start that was in vain.
const EXPECTED_MEMORY_BYTES: usize = 1 << 40;

/// The device that a start is expected to find.
pub struct Expected {
    pub model: DeviceModel,
    pub fixed: FixedDevice,
}

/// The model of this machine.
pub struct CostModel {
    profile: Option<Profile>,
    pub allotment: Allotment,
    pub expected: Option<Expected>,
    learnt: Mutex<Learnt>,
}

/// What the calls so far have shown.
#[derive(Default)]
struct Learnt {
    learner: Learner,
    saved_seconds: f64,
}

/// What is remembered that bears on one class of calls.
#[derive(Clone, Copy, Default)]
pub struct Snapshot {
    pub estimates: Estimates,
    /// What the device would have saved, until it is started.
    pub saved_seconds: f64,
}

/// This process's. The first call reads the profile and looks at the hardware.
pub fn cost_model() -> &'static CostModel {
    static COST_MODEL: PerProcess<OnceLock<CostModel>> = PerProcess::new(OnceLock::new);
    if COST_MODEL.get().get().is_none() {
        deferral::hold();
    }
    COST_MODEL.get().get_or_init(|| {
        let profile = Profile::load(settings()).unwrap_or_else(|problem| {
            log::warn!("{problem}");
            None
        });
        let mut cost_model =
            CostModel { profile, allotment: Allotment::new(settings()), expected: None, learnt: Mutex::default() };
        cost_model.expected = select::expected(settings()).map(|info| Expected {
            model: cost_model.model(&info, engine::limits(&info, settings(), EXPECTED_MEMORY_BYTES, 1), None),
            fixed: cost_model.fixed_device(&Info { memory_bytes: EXPECTED_MEMORY_BYTES, ..info.clone() }),
        });
        cost_model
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

impl CostModel {
    /// The speed of such a CPU BLAS, for a lone caller.
    pub fn host_speed(&self, kind: HostKind) -> HostSpeed {
        profile::host_speed(self.profile.as_ref(), kind)
    }

    pub fn snapshot(&self, class: Class) -> Snapshot {
        let Learnt { learner, saved_seconds } = &*lock(&self.learnt);
        Snapshot { estimates: learner.estimates(class), saved_seconds: *saved_seconds }
    }

    /// Remembers what a decision asks for.
    pub fn note(&self, class: Class, decision: &Decision) {
        if let Some(choice) = &decision.choice {
            lock(&self.learnt).learner.note(class, choice);
        }
        if decision.saved_seconds > 0.0 {
            lock(&self.learnt).saved_seconds += decision.saved_seconds;
        }
    }

    /// Learns what a call took.
    pub fn record(&self, class: Class, sample: TimingSample) {
        lock(&self.learnt).learner.record(class, sample);
    }

    /// The model of a device.
    pub fn model(&self, info: &Info, limits: Limits, trial: Option<CopyTrial>) -> DeviceModel {
        let core_copy_rate = trial.map(|trial| trial.rate);
        DeviceModel::new(profile::device_speed(self.profile.as_ref(), info, threads::count(), core_copy_rate), limits)
    }

    /// The same for fixed routes.
    pub fn fixed_device(&self, info: &Info) -> FixedDevice {
        let speed = profile::device_speed(self.profile.as_ref(), info, self.allotment.threads, None);
        FixedDevice::new(info, speed, &self.allotment)
    }

    /// The threads that are taken to copy on those.
    pub fn fixed_copy_threads(&self) -> usize {
        self.allotment.threads.min(MOST_COPY_THREADS)
    }
}
