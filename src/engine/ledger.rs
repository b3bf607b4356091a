//! The caller's matrices, on loan to the engine.

use super::crew::Crew;
use super::stop::Stop;
use crate::device::{Device, Event, Fault, Progress};
use crate::op::{Call, Place};
use crate::pack::Specials;
use crate::plan::Plan;
use crate::sys::bell::spin_until;
use crate::sys::lock;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

/// The caller's matrices, and the threads that may copy them.
pub struct Loan<'a> {
    /// Says whether the engine may still use them, and notes what reaches C.
    pub ledger: &'a Ledger,
    /// Copies them.
    pub crew: &'a Arc<Crew>,
}

impl Loan<'_> {
    /// Spins for a while, if there is a core for that, and then sleeps: on an H200 a sleeper wakes up to 0.5 ms late.
    pub(super) fn wait(&self, device: &mut dyn Device, event: Event) -> Result<(), Fault> {
        let pace = self.crew.pace();
        if pace.spins {
            spin_until(pace.patience(), || device.poll(event) != Progress::Pending);
        }
        device.wait(event)
    }
}

/// How far one call has come. Our threads use the caller's matrices only under this lock, and
/// never call a vendor under it, so the caller can take them back from a device that hangs.
#[derive(Default)]
pub struct Ledger {
    withdrawn: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    stage: Stage,
    specials: Specials,
}

#[derive(Default)]
enum Stage {
    #[default]
    Waiting,
    Running {
        plan: Arc<Plan>,
        committed: usize,
    },
    Finished,
}

impl Ledger {
    pub(super) fn begin(&self, plan: Arc<Plan>) {
        lock(&self.state).stage = Stage::Running { plan, committed: 0 };
    }

    fn with_loan<T>(&self, work: impl FnOnce(&mut State) -> T) -> Result<T, Stop> {
        let mut state = lock(&self.state);
        if self.withdrawn.load(SeqCst) { Err(Stop::Revoked) } else { Ok(work(&mut state)) }
    }

    /// Fails if the loan has ended.
    pub(super) fn check(&self) -> Result<(), Stop> {
        self.with_loan(|_| ())
    }

    /// Runs `read` on the caller's matrices.
    pub(super) fn read<T>(&self, read: impl FnOnce() -> T) -> Result<T, Stop> {
        self.with_loan(|_| read())
    }

    /// Runs `write`, which puts the next tile into C.
    pub(super) fn commit(&self, write: impl FnOnce() -> Specials) -> Result<(), Stop> {
        self.with_loan(|state| {
            state.specials |= write();
            if let Stage::Running { plan, committed } = &mut state.stage {
                *committed += 1;
                if *committed == plan.commit_count() {
                    state.stage = Stage::Finished;
                }
            }
        })
    }

    /// Lets no further use of the matrices begin. This takes no lock, and so does not wait for one that has.
    pub fn withdraw(&self) {
        self.withdrawn.store(true, SeqCst);
    }

    /// Ends the loan, and gives the calls that finish `call`. `None` if all of it is still to do.
    pub fn remainder<P: Place>(&self, call: &Call<P>) -> Option<Vec<Call<P>>> {
        self.withdraw();
        match &lock(&self.state).stage {
            Stage::Waiting | Stage::Running { committed: 0, .. } => None,
            Stage::Running { plan, committed } => Some(plan.remainder(call, *committed).collect()),
            Stage::Finished => Some(Vec::new()),
        }
    }

    /// Where the commits may have met Inf or NaN.
    pub fn specials(&self) -> Specials {
        lock(&self.state).specials
    }
}
