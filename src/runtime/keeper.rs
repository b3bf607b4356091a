//! The device that would keep a call's inputs.

use super::worker::Worker;
use crate::engine::{Sighting, Sightings, Standing};
use crate::route::Candidate;
use crate::routine::Routine;
use std::cmp::Reverse;
use std::sync::Arc;

/// Of the devices that run `routine`, that which has most of the inputs already, or else the least busy.
pub fn choose<'w>(workers: &'w [Arc<Worker>], routine: Routine, sightings: &Sightings) -> Option<&'w Arc<Worker>> {
    let kept_bytes = |worker: &Worker| -> usize {
        let kept = sightings.iter().filter(|(_, sighting)| worker.standing(sighting) == Standing::Kept);
        kept.map(|(_, sighting)| sighting.matrix().packed_bytes()).sum()
    };
    let able = workers.iter().filter(|worker| worker.runs(routine));
    able.min_by_key(|worker| (Reverse(kept_bytes(worker)), worker.keeping_queue_seconds().to_bits()))
}

/// The inputs as `keeper` sees them; with `None`, as a device that has not been started does.
pub fn candidates(keeper: Option<&Worker>, sightings: &Sightings) -> Vec<Candidate> {
    let standing = |sighting: &Sighting| keeper.map_or_else(|| sighting.standing(None), |one| one.standing(sighting));
    let candidate =
        |(operand, sighting)| Candidate { operand, standing: standing(sighting), matrix: sighting.matrix() };
    sightings.iter().map(candidate).collect()
}
