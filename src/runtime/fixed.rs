//! A device as fixed routes see it: nothing of it is measured in this run, and nothing else is using it.

use crate::config::settings;
use crate::device::{Allotment, Class, Info};
use crate::engine;
use crate::policy::{DeviceModel, DeviceSpeed, DeviceState};

/// One such device.
pub struct FixedDevice {
    /// Its speeds, and its fixed limits.
    pub model: DeviceModel,
    /// The ranks that take turns on it.
    pub sharers: usize,
}

impl FixedDevice {
    /// For a process that has this allotment.
    pub fn new(info: &Info, speed: DeviceSpeed, allotment: &Allotment) -> Self {
        let sharers = match info.class {
            // Its speed is that of the rank's own cores.
            Class::Cpu => 1,
            Class::Discrete | Class::Integrated => allotment.sharers(info, settings()),
        };
        Self { model: DeviceModel::new(speed, engine::fixed_limits(info, settings())), sharers }
    }

    /// With so many threads to copy. Ranks are taken to call at the same moments, as they do between two exchanges.
    pub fn state(&self, copy_threads: usize) -> DeviceState<'_> {
        DeviceState { speedup: (self.sharers as f64).recip(), ..DeviceState::at_rest(&self.model, copy_threads) }
    }
}
