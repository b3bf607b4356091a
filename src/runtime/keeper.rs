//! The device that would keep a call's inputs.

use super::device::ManagedDevice;
use crate::cache::{CacheState, Lookup, Lookups};
use crate::policy::Candidate;
use crate::routine::Routine;
use std::cmp::Reverse;
use std::sync::Arc;

/// Of the devices that run `routine`, that which has most of the inputs already, or else the least busy.
pub fn choose<'w>(
    devices: &'w [Arc<ManagedDevice>],
    routine: Routine,
    lookups: &Lookups,
) -> Option<&'w Arc<ManagedDevice>> {
    let kept_bytes = |device: &ManagedDevice| -> usize {
        let kept = lookups.iter().filter(|(_, lookup)| device.state(lookup) == CacheState::Kept);
        kept.map(|(_, lookup)| lookup.matrix().packed_bytes()).sum()
    };
    let able = devices.iter().filter(|device| device.runs(routine));
    able.min_by_key(|device| (Reverse(kept_bytes(device)), device.keeping_queue_seconds().to_bits()))
}

/// The inputs as `keeper` sees them; with `None`, as a device that has not been started does.
pub fn candidates(keeper: Option<&ManagedDevice>, lookups: &Lookups) -> Vec<Candidate> {
    let state = |lookup: &Lookup| keeper.map_or_else(|| lookup.state(None), |one| one.state(lookup));
    let candidate = |(operand, lookup)| Candidate { operand, state: state(lookup), matrix: lookup.matrix() };
    lookups.iter().map(candidate).collect()
}
