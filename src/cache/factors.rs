//! Whether to keep the factor that a device has just computed.
//!
//! Nothing is known of it yet, and most are never read again. So each is judged by those before it.

use super::entries::Lookup;
use super::history::{BACKOFF, Credit};
use crate::op::ValidBlock;
use crate::routine::Operand;
use crate::sys::lock;
use crate::sys::process::PerProcess;
use std::sync::Mutex;

static FACTORS: PerProcess<Mutex<Factors>> = PerProcess::new(Mutex::default);

#[derive(Default)]
struct Factors {
    /// The last that was kept, until it has been judged.
    last: Option<Lookup>,
    backoff: Backoff,
}

/// How many factors are passed over.
#[derive(Default)]
struct Backoff {
    credit: Credit,
    /// After the last loss, and still.
    passed: u32,
    to_pass: u32,
}

impl Backoff {
    /// Whether to keep the next factor, given what the last has gained, if that was kept.
    fn admits(&mut self, gain_bytes: Option<i64>) -> bool {
        if let Some(gain_bytes) = gain_bytes {
            self.passed = if self.credit.covers(gain_bytes) { 0 } else { self.passed.max(1).saturating_mul(BACKOFF) };
            self.to_pass = self.passed;
        }
        let is_due = self.to_pass == 0;
        self.to_pass = self.to_pass.saturating_sub(1);
        is_due
    }
}

impl Lookup {
    /// Notes a factor that is in the caller's matrix and in a device's buffer, if it should stay there.
    pub fn of_factor(factor: ValidBlock) -> Option<Self> {
        let mut factors = lock(FACTORS.get());
        let lookup = Self::of(Operand::A, factor, &[]).filter(|lookup| lookup.entry.matrix == *factor)?;
        let gain_bytes = factors.last.take().map(|last| last.entry.gain_bytes());
        factors.last = factors.backoff.admits(gain_bytes).then_some(lookup);
        factors.last.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Which of 100 factors are kept, if each gains so much.
    fn kept(gain_bytes: i64) -> Vec<usize> {
        let (mut backoff, mut was_kept) = (Backoff::default(), false);
        let admits = |_: &usize| {
            was_kept = backoff.admits(was_kept.then_some(gain_bytes));
            was_kept
        };
        (0..100).filter(admits).collect()
    }

    #[test]
    fn factors_are_kept_for_as_long_as_they_pay() {
        assert_eq!(kept(1).len(), 100);
        assert_eq!(kept(-1_000_000_000), [0, 5, 22, 87]);
    }
}
