//! The caller's matrices, on loan to the engine.

use super::Stop;
use crate::call::Call;
use crate::plan::Plan;
use crate::sys::lock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

/// How far one call has come. The engine touches the caller's matrices only under this lock, and
/// never calls a vendor under it, so the caller can take them back from a device that hangs.
#[derive(Default)]
pub struct Ledger {
    state: Mutex<State>,
    heartbeat: Arc<AtomicU64>,
}

#[derive(Default)]
struct State {
    revoked: bool,
    plan: Option<Arc<Plan>>,
    committed: usize,
}

impl Ledger {
    /// A ledger that counts up `heartbeat` at every sign of progress.
    pub fn new(heartbeat: Arc<AtomicU64>) -> Self {
        Self { state: Mutex::default(), heartbeat }
    }

    pub(super) fn begin(&self, plan: Arc<Plan>) {
        lock(&self.state).plan = Some(plan);
    }

    fn with_loan<T>(&self, work: impl FnOnce(&mut State) -> T) -> Result<T, Stop> {
        let mut state = lock(&self.state);
        self.heartbeat.fetch_add(1, Relaxed);
        if state.revoked { Err(Stop::Revoked) } else { Ok(work(&mut state)) }
    }

    /// Runs `read` on the caller's matrices.
    pub(super) fn touch<T>(&self, read: impl FnOnce() -> T) -> Result<T, Stop> {
        self.with_loan(|_| read())
    }

    /// Runs `write`, which puts the next tile into C.
    pub(super) fn commit(&self, write: impl FnOnce()) -> Result<(), Stop> {
        self.with_loan(|state| {
            write();
            state.committed += 1;
        })
    }

    /// Ends the loan.
    pub fn revoke(&self) {
        lock(&self.state).revoked = true;
    }

    /// Ends the loan, and gives the calls that finish `call`. `None` if C is as the caller left it.
    pub fn remainder(&self, call: &Call) -> Option<Vec<Call>> {
        self.revoke();
        let state = lock(&self.state);
        Some(state.plan.as_ref().filter(|_| state.committed > 0)?.remainder(call, state.committed).collect())
    }
}
