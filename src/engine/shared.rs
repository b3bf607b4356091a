//! What the engines of one device have in common: its memory, and the verdicts of its checks.

use crate::routine::{Elem, Routine};
use crate::sys::lock;
use std::collections::HashMap;
use std::sync::Mutex;

/// More lanes than this only queue for the link.
pub const MOST_LANES: usize = 8;
/// A further lane gets this part of the budget, within the next two bounds. It serves calls of
/// middling size, since large ones keep every core busy from one lane.
const LANE_SHARE: usize = 16;
const LEAST_LANE_BYTES: usize = 16 << 20;
const MOST_LANE_BYTES: usize = 512 << 20;

/// Something that is checked at its first use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Checked {
    Kernel(Routine),
    /// The batched kernel of a type.
    Batch(Elem),
    DirectCopies,
}

/// How a check ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Passed,
    Failed,
}

impl Verdict {
    pub fn from_success(passed: bool) -> Self {
        if passed { Self::Passed } else { Self::Failed }
    }
}

/// Which of a device's engines one is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    /// The one that serves a lone caller, with all the memory that the others have not been given.
    First,
    /// One that was opened because several threads call at once.
    Further {
        /// Its part of the budget.
        memory_bytes: usize,
    },
}

#[derive(Default)]
struct Budget {
    total_bytes: usize,
    /// What the first lane holds, or is about to.
    first_bytes: usize,
    further_bytes: usize,
}

/// Tells the open devices apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DeviceId(usize);

/// The common state of one device's engines.
#[derive(Default)]
pub struct Shared {
    budget: Mutex<Budget>,
    verdicts: Mutex<HashMap<Checked, Verdict>>,
}

/// What a further lane gets of a budget, unless that is too little to open one.
fn lane_bytes(total_bytes: usize) -> Option<usize> {
    Some((total_bytes / LANE_SHARE).min(MOST_LANE_BYTES)).filter(|&bytes| bytes >= LEAST_LANE_BYTES)
}

impl Shared {
    /// The most that all further lanes could take of a budget.
    pub(super) fn most_for_further_lanes(total_bytes: usize) -> usize {
        (MOST_LANES - 1) * lane_bytes(total_bytes).unwrap_or(0)
    }

    pub(super) fn id(&self) -> DeviceId {
        DeviceId(std::ptr::from_ref(self).addr())
    }

    /// How its check ended, if that has been run.
    pub(super) fn verdict(&self, checked: Checked) -> Option<Verdict> {
        lock(&self.verdicts).get(&checked).copied()
    }

    /// Notes a verdict, and says whether it is the first. A failure in any lane stands.
    pub(super) fn note(&self, checked: Checked, verdict: Verdict) -> bool {
        let mut verdicts = lock(&self.verdicts);
        let is_first = !verdicts.contains_key(&checked);
        if is_first || verdict == Verdict::Failed {
            verdicts.insert(checked, verdict);
        }
        is_first
    }

    /// What `lane` may hold of a budget of `total_bytes`.
    /// No further lane can take from that before [`settle`](Self::settle).
    pub(super) fn claim(&self, lane: Lane, total_bytes: usize) -> usize {
        match lane {
            Lane::First => {
                let mut budget = lock(&self.budget);
                budget.total_bytes = total_bytes;
                // The further lanes never have half of the budget, unless that has shrunk since they opened.
                budget.first_bytes = total_bytes.saturating_sub(budget.further_bytes).max(total_bytes / 2);
                budget.first_bytes
            }
            Lane::Further { memory_bytes } => memory_bytes.min(total_bytes),
        }
    }

    /// Notes what `lane` holds in the end.
    pub(super) fn settle(&self, lane: Lane, held_bytes: usize) {
        match lane {
            Lane::First => lock(&self.budget).first_bytes = held_bytes,
            Lane::Further { .. } => {}
        }
    }

    /// Sets memory aside for one more lane, if there is enough.
    pub fn further_lane(&self) -> Option<Lane> {
        let mut budget = lock(&self.budget);
        let memory_bytes = lane_bytes(budget.total_bytes)?;
        if budget.first_bytes + budget.further_bytes + memory_bytes > budget.total_bytes {
            return None;
        }
        budget.further_bytes += memory_bytes;
        Some(Lane::Further { memory_bytes })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lanes_together_stay_within_the_budget() {
        let shared = Shared::default();
        assert_eq!((shared.claim(Lane::First, 1 << 30), shared.further_lane()), (1 << 30, None));
        shared.settle(Lane::First, 1 << 29);
        assert_eq!(std::iter::from_fn(|| shared.further_lane()).count(), 8);
        assert_eq!(shared.claim(Lane::First, 1 << 30), 1 << 29);
        assert_eq!(shared.claim(Lane::First, 1 << 20), 1 << 19);
    }
}
