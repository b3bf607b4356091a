//! How one matrix has behaved, and so whether a copy of it is likely to pay.

// Gains and losses are counted in bytes of upload, of which a millisecond holds about 40 million.
/// Making a copy and watching it cost about so many uploads of the matrix.
const UPLOADS_PER_COPY: i64 = 3;
/// Whatever its size, a copy also costs 3 ms: reading `/proc`, and the faults until the poller of dirty pages wakes.
const BYTES_PER_COPY: i64 = 120_000_000;
/// What a matrix's copies may lose before it counts against the next.
const MOST_CREDIT_BYTES: i64 = 4 * BYTES_PER_COPY;
/// After each further loss, the matrix must look unchanged for this many times as long.
pub const BACKOFF: u32 = 4;

/// What copies may still lose.
#[derive(Clone, Copy, Debug)]
pub struct Credit(i64);

impl Default for Credit {
    fn default() -> Self {
        Self(MOST_CREDIT_BYTES)
    }
}

impl Credit {
    /// Adds a gain or a loss, and says whether there was enough for it.
    pub fn covers(&mut self, gain_bytes: i64) -> bool {
        let bytes = self.0.saturating_add(gain_bytes);
        self.0 = bytes.clamp(0, MOST_CREDIT_BYTES);
        bytes >= 0
    }
}

/// What a device could do with an input.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CacheState {
    /// Only what it does with any other.
    #[default]
    Passing,
    /// Upload it to stay: it has come back, and looks unchanged.
    Returning {
        /// How often it is expected to come again.
        later_calls: u32,
    },
    /// Read the copy that it has.
    Kept,
}

#[derive(Clone, Copy, Debug)]
pub struct History {
    bytes: i64,
    credit: Credit,
    fingerprint: u64,
    /// How often it has come back with that.
    returns: u32,
    /// How often it came back before it last changed.
    earlier_returns: Option<u32>,
    /// How often it must come back before it is kept.
    patience: u32,
    /// How often it had come back when its copy was made, and how often that has served since.
    returns_at_copy: u32,
    uses: u32,
}

impl History {
    /// Of a matrix that is seen for the first time.
    pub fn new(bytes: usize, fingerprint: u64) -> Self {
        Self {
            bytes: bytes as i64,
            credit: Credit::default(),
            fingerprint,
            returns: 0,
            earlier_returns: None,
            patience: 1,
            returns_at_copy: 0,
            uses: 0,
        }
    }

    /// Notes that it has been seen again, and says whether it looks unchanged.
    pub fn see(&mut self, fingerprint: u64) -> bool {
        let is_same = std::mem::replace(&mut self.fingerprint, fingerprint) == fingerprint;
        if is_same {
            self.returns = self.returns.saturating_add(1);
        } else {
            self.earlier_returns = Some(std::mem::take(&mut self.returns));
        }
        is_same
    }

    /// Notes that it had changed after all when it was last seen.
    pub fn correct(&mut self) {
        self.earlier_returns = Some(std::mem::take(&mut self.returns).saturating_sub(1));
    }

    /// Whether it has just come back often enough.
    pub fn has_just_qualified(&self) -> bool {
        self.returns == self.patience
    }

    /// Its state on a device that has no copy. It is expected to last as long as it did before;
    /// once it has outlasted that, for as long again as it has so far.
    pub fn state(&self) -> CacheState {
        let left = self.earlier_returns.and_then(|earlier| earlier.checked_sub(self.returns));
        match left.unwrap_or(self.returns) {
            later_calls @ 1.. if self.returns >= self.patience => CacheState::Returning { later_calls },
            _ => CacheState::Passing,
        }
    }

    pub fn note_copy(&mut self) {
        (self.returns_at_copy, self.uses) = (self.returns, 0);
    }

    pub fn note_use(&mut self) {
        self.uses = self.uses.saturating_add(1);
    }

    /// What its last copy has spared, less what it has cost.
    pub fn gain_bytes(&self) -> i64 {
        (i64::from(self.uses) - UPLOADS_PER_COPY).saturating_mul(self.bytes) - BYTES_PER_COPY
    }

    /// Notes that its copy is gone, for whatever reason.
    pub fn note_end_of_copy(&mut self) {
        self.patience = if self.credit.covers(self.gain_bytes()) { 1 } else { self.longer_than(self.returns_at_copy) };
    }

    /// Notes that it cannot be kept just now.
    pub fn back_off(&mut self) {
        self.patience = self.longer_than(self.returns);
    }

    fn longer_than(&self, returns: u32) -> u32 {
        self.patience.max(returns).saturating_mul(BACKOFF)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LARGE: usize = 288_000_000;

    #[derive(Debug, Default, PartialEq)]
    struct Count {
        copies: usize,
        uses: usize,
    }

    /// A thousand calls on a matrix that changes before every `period`th. The fingerprint `shows` that, or not.
    fn kept_whenever_due(bytes: usize, period: u64, shows: bool) -> Count {
        let (mut history, mut is_kept, mut count) = (History::new(bytes, 0), false, Count::default());
        for call in 1..1000 {
            history.see(if shows { call / period } else { 0 });
            if is_kept && call % period == 0 {
                if !shows {
                    history.correct();
                }
                history.note_end_of_copy();
                is_kept = false;
            } else if is_kept {
                history.note_use();
                count.uses += 1;
            } else if history.state() != CacheState::Passing {
                history.note_copy();
                (is_kept, count.copies) = (true, count.copies + 1);
            }
        }
        count
    }

    #[test]
    fn a_matrix_is_kept_from_its_second_call() {
        assert_eq!(kept_whenever_due(LARGE, 5000, true), Count { copies: 1, uses: 998 });
    }

    #[test]
    fn one_that_changes_often_is_soon_left_alone() {
        let copies = |(period, shows)| kept_whenever_due(LARGE, period, shows).copies;
        assert_eq!([(1, true), (2, true), (4, true), (1, false)].map(copies), [0, 1, 2, 5]);
    }

    #[test]
    fn one_that_lasts_long_enough_to_pay_is_kept_each_time() {
        for shows in [true, false] {
            assert_eq!(kept_whenever_due(LARGE, 10, shows), Count { copies: 100, uses: 800 });
        }
        // A small one spares too little in that time.
        assert_eq!(kept_whenever_due(3_000_000, 10, true).copies, 6);
    }

    #[test]
    fn it_is_expected_to_last_as_long_as_it_did_before() {
        let mut history = History::new(LARGE, 0);
        let states = [0, 0, 0, 1, 1, 1, 1, 1].map(|fingerprint| {
            history.see(fingerprint);
            match history.state() {
                CacheState::Returning { later_calls } => later_calls,
                CacheState::Passing | CacheState::Kept => 0,
            }
        });
        assert_eq!(states, [1, 2, 3, 0, 2, 1, 0, 4]);
    }
}
