//! The engine's access to the caller's arrays, which the caller can end at any moment.

use super::stop::Stop;
use crate::op::{Matrices, ValidOperation};
use crate::pack::Specials;
use crate::plan::Plan;
use crate::sys::lock;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

/// The arrays of one operation.
#[derive(Clone, Copy)]
pub struct Arrays<'a> {
    pub own: ValidOperation<'a>,
    /// The matrices of the program's whole call, of which the operation may be only a part.
    pub enclosing: Matrices<'a>,
}

/// How far an operation has come.
#[derive(Clone, Default)]
pub struct CommitLog {
    /// The plan that was begun last.
    pub plan: Option<Arc<Plan>>,
    /// How many of its units are in the caller's arrays.
    pub committed: usize,
    /// Where those may have met Inf or NaN.
    pub specials: Specials,
}

/// The caller's arrays, lent to a device's thread. Our threads use them only under this lock, and never call a vendor
/// under it, so the caller can take them back from a device that hangs.
pub struct HostAccess {
    arrays: Arrays<'static>,
    is_withdrawn: AtomicBool,
    log: Mutex<CommitLog>,
}

// SAFETY: the arrays are reached only under the lock, and their own thread leaves them alone until it has ended the
// access.
unsafe impl Send for HostAccess {}
// SAFETY: as for `Send`.
unsafe impl Sync for HostAccess {}

impl HostAccess {
    /// Lends the arrays of `own`, which is all or a part of the call that has the `enclosing` matrices.
    ///
    /// # Safety
    /// Before `'a` is over, the access is [ended](Self::end), or withdrawn with no use under way. Until then nothing
    /// else uses what the operation writes.
    pub unsafe fn new<'a>(own: ValidOperation<'a>, enclosing: Matrices<'a>) -> Self {
        // SAFETY: this only forgets the lifetime. `with` hands the arrays out only until they are withdrawn.
        let arrays = unsafe { std::mem::transmute::<Arrays<'a>, Arrays<'static>>(Arrays { own, enclosing }) };
        Self { arrays, is_withdrawn: AtomicBool::new(false), log: Mutex::default() }
    }

    /// Lends arrays of our own for the length of `work`, and says how many units it has committed.
    pub(super) fn during<T>(own: ValidOperation, work: impl FnOnce(&Self) -> T) -> (T, usize) {
        // SAFETY: the access is a local, which `work` only borrows.
        let access = unsafe { Self::new(own, own.matrices()) };
        (work(&access), access.end().committed)
    }

    fn locked<T>(&self, work: impl FnOnce(&Arrays, &mut CommitLog) -> T) -> Result<T, Stop> {
        let mut log = lock(&self.log);
        if self.is_withdrawn.load(SeqCst) { Err(Stop::Revoked) } else { Ok(work(&self.arrays, &mut log)) }
    }

    /// Runs `read` on the arrays, unless they have been withdrawn.
    pub(super) fn with<T>(&self, read: impl FnOnce(&Arrays) -> T) -> Result<T, Stop> {
        self.locked(|arrays, _| read(arrays))
    }

    /// Fails if they have been.
    pub(super) fn check(&self) -> Result<(), Stop> {
        self.with(|_| ())
    }

    /// Notes the plan whose units will be committed.
    pub(super) fn begin(&self, plan: &Arc<Plan>) -> Result<(), Stop> {
        self.locked(|_, log| {
            assert_eq!(log.committed, 0, "a plan cannot take over from one that has written");
            log.plan = Some(plan.clone());
        })
    }

    /// Runs `write`, which puts the next unit into the arrays.
    pub(super) fn commit(&self, write: impl FnOnce(&ValidOperation) -> Specials) -> Result<(), Stop> {
        self.locked(|arrays, log| {
            log.specials |= write(&arrays.own);
            log.committed += 1;
        })
    }

    /// Lets no further use of the arrays begin. This takes no lock, and so does not wait for one that has.
    pub fn withdraw(&self) {
        self.is_withdrawn.store(true, SeqCst);
    }

    /// Withdraws them, waits for any use that has begun, and says what has been written.
    pub fn end(&self) -> CommitLog {
        self.withdraw();
        lock(&self.log).clone()
    }
}
