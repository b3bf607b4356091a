//! How far a batch has come.

use crate::engine::ledger::Ledger;
use crate::op::Batch;
use crate::pack::Specials;
use crate::sys::lock;
use std::sync::Mutex;

/// What has reached the caller's outputs.
#[derive(Clone, Debug, Default)]
pub struct Committed {
    /// By group: how many of its first members.
    pub members: Vec<usize>,
    /// Where they may have met Inf or NaN.
    pub specials: Specials,
}

/// A batch on loan to the engine.
pub struct Progress {
    pub(super) ledger: Ledger,
    /// It changes only while the ledger lends the matrices.
    pub(super) committed: Mutex<Committed>,
}

impl Progress {
    /// Of a batch that has not begun.
    pub fn new(batch: &Batch) -> Self {
        let committed = Committed { members: vec![0; batch.shape.groups.len()], specials: Specials::default() };
        Self { ledger: Ledger::default(), committed: committed.into() }
    }

    /// Lets no further use of the matrices begin.
    pub fn withdraw(&self) {
        self.ledger.withdraw();
    }

    /// Ends the loan, and waits for any use that has begun. The outputs of all other members are as they came.
    pub fn settle(&self) -> Committed {
        self.withdraw();
        let _ = self.ledger.check();
        lock(&self.committed).clone()
    }
}
