//! How the engines of one device share its memory.

use crate::sys::lock;
use std::sync::Mutex;

/// More stream workers than this only queue for the link.
pub const MOST_STREAM_WORKERS: usize = 8;
/// A further stream worker gets one part in so many of the budget, within the next two bounds. It serves calls of
/// middling size, since large ones keep every core busy from one stream worker.
const FURTHER_PARTS: usize = 16;
const LEAST_FURTHER_BYTES: usize = 16 << 20;
const MOST_FURTHER_BYTES: usize = 512 << 20;

/// The part of a device's memory that one engine has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Share {
    /// That of the one that serves a lone caller: all that the others have not been given.
    First,
    /// That of one that was opened because several threads call at once.
    Further {
        /// Its part of the budget.
        memory_bytes: usize,
    },
}

#[derive(Default)]
struct Parts {
    total_bytes: usize,
    /// What the first stream worker holds, or is about to.
    first_bytes: usize,
    further_bytes: usize,
}

/// The memory of one device.
#[derive(Default)]
pub struct Budget(Mutex<Parts>);

/// What a further stream worker gets of a budget, unless that is too little to open one.
fn further_bytes(total_bytes: usize) -> Option<usize> {
    Some((total_bytes / FURTHER_PARTS).min(MOST_FURTHER_BYTES)).filter(|&bytes| bytes >= LEAST_FURTHER_BYTES)
}

impl Budget {
    /// The most that all further stream workers could take of a budget.
    pub(super) fn most_for_further_shares(total_bytes: usize) -> usize {
        (MOST_STREAM_WORKERS - 1) * further_bytes(total_bytes).unwrap_or(0)
    }

    /// What `share` may hold of a budget of `total_bytes`.
    /// No further stream worker can take from that before [`settle`](Self::settle).
    pub(super) fn claim(&self, share: Share, total_bytes: usize) -> usize {
        match share {
            Share::First => {
                let mut budget = lock(&self.0);
                budget.total_bytes = total_bytes;
                // The further stream workers never have half of the budget, unless that has shrunk since they opened.
                budget.first_bytes = total_bytes.saturating_sub(budget.further_bytes).max(total_bytes / 2);
                budget.first_bytes
            }
            Share::Further { memory_bytes } => memory_bytes.min(total_bytes),
        }
    }

    /// Notes what `share` holds in the end.
    pub(super) fn settle(&self, share: Share, held_bytes: usize) {
        match share {
            Share::First => lock(&self.0).first_bytes = held_bytes,
            Share::Further { .. } => {}
        }
    }

    /// Sets memory aside for one more stream worker, if there is enough.
    pub fn further_share(&self) -> Option<Share> {
        let mut budget = lock(&self.0);
        let memory_bytes = further_bytes(budget.total_bytes)?;
        if budget.first_bytes + budget.further_bytes + memory_bytes > budget.total_bytes {
            return None;
        }
        budget.further_bytes += memory_bytes;
        Some(Share::Further { memory_bytes })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shares_together_stay_within_the_budget() {
        let budget = Budget::default();
        assert_eq!((budget.claim(Share::First, 1 << 30), budget.further_share()), (1 << 30, None));
        budget.settle(Share::First, 1 << 29);
        assert_eq!(std::iter::from_fn(|| budget.further_share()).count(), 8);
        assert_eq!(budget.claim(Share::First, 1 << 30), 1 << 29);
        assert_eq!(budget.claim(Share::First, 1 << 20), 1 << 19);
    }
}
