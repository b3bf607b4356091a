//! Running a LAPACK driver whole: its first-use check, its methods in turn, and its one commit.

mod commit;
mod declined;
mod keeping;
mod results;
pub mod signs;
mod steps;
mod trust;
mod upload;

pub use declined::{Declined, Unsolved};
pub use trust::Trust;

use super::crew::{Caller, Crew, Pace};
use super::drain::drain;
use super::executor::{Effort, Engine};
use super::keep::Sightings;
use super::ledger::{Ledger, Loan};
use super::stop::Stop;
use crate::device::{Buffer, Fault};
use crate::op::{Block, OwnedTask, Problem, Task};
use crate::plan::Slot;
use crate::routine::Width;
use crate::solve::{self, Grading, Method, Program};
use keeping::KeptA;
use results::Results;
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Instant;

/// Kernels index a buffer with 32 bits.
const MOST_ELEMENTS: usize = i32::MAX as usize;

/// What a driver that has succeeded took.
#[derive(Clone, Copy, Debug)]
pub struct Solution {
    /// Of the link.
    pub effort: Effort,
    /// The time to get its memory, which the next such call will find ready.
    pub allocating_seconds: f64,
}

/// Whether a task's arrays are still on loan, and whether its results have been written.
#[derive(Default)]
pub struct Receipt {
    ledger: Ledger,
    written: AtomicBool,
}

impl Receipt {
    /// Lets no further use of the arrays begin.
    pub fn withdraw(&self) {
        self.ledger.withdraw();
    }

    /// Ends the loan, waits for any use that has begun, and says whether the results are there.
    /// If they are not, the arrays are as they came.
    pub fn settle(&self) -> bool {
        self.withdraw();
        let _ = self.ledger.check();
        self.written.load(SeqCst)
    }
}

impl Engine<'_> {
    /// Computes a task that is not empty. Nothing is written unless all of it is.
    ///
    /// # Safety
    /// The task's arrays stay valid until the receipt is withdrawn, and `sightings` are of it.
    pub unsafe fn solve(
        &mut self,
        task: &Task,
        grading: Grading,
        sightings: &Sightings,
        receipt: &Receipt,
        crew: &std::sync::Arc<Crew>,
        trust: &Trust,
    ) -> Result<Solution, Unsolved> {
        if self.settings.verify && !solve::can_be_checked(&task.problem) {
            return Err(Declined::Unverifiable.into());
        }
        let (loan, verifies) = (Loan { ledger: &receipt.ledger, crew }, self.settings.verify);
        self.by_each_method(&task.problem, grading, trust, |engine, program, pivot_width| {
            engine.run_program(program, task, sightings, &loan, pivot_width, |results| {
                if verifies {
                    verify(program, results, task, &loan)?;
                }
                Ok(loan.ledger.read(|| {
                    commit::write(program, results, task, task, crew);
                    receipt.written.store(true, SeqCst);
                })?)
            })
        })
    }

    /// Loads the solver, and checks the routines that `problem` would begin with.
    pub fn prepare_driver(&mut self, problem: &Problem, trust: &Trust) -> Result<(), Unsolved> {
        self.by_each_method(problem, Grading::Harmless, trust, |_, _, _| Ok(()))
    }

    /// Calls `attempt` with each program of the problem that has passed its check, until one succeeds.
    fn by_each_method<T>(
        &mut self,
        problem: &Problem,
        grading: Grading,
        trust: &Trust,
        mut attempt: impl FnMut(&mut Self, &Program, Width) -> Result<T, Unsolved>,
    ) -> Result<T, Unsolved> {
        self.resume()?;
        let pivot_width = match self.device.solver() {
            Ok(solver) => solver.pivot_width(),
            Err(Fault::Unsupported(cause)) => return Err(trust.note_no_solver(&cause).into()),
            Err(fault @ (Fault::OutOfMemory(_) | Fault::Lost(_) | Fault::Died(_))) => return Err(fault.into()),
        };
        let mut declined = Declined::Lacking;
        for &method in Method::all_for(problem).iter().filter(|&&method| grading.allows(method)) {
            let checked = trust.verdict(problem, method, |miniature| self.check(miniature, method, pivot_width));
            match checked.and_then(|()| attempt(self, &Program::new(problem, method), pivot_width)) {
                Err(Unsolved::Declined(Declined::Lacking)) => {}
                Err(Unsolved::Declined(cause @ (Declined::Failed | Declined::NoRoom))) => declined = cause,
                ended => return ended,
            }
        }
        Err(declined.into())
    }

    /// Whether the device solves a small problem of our own.
    fn check(&mut self, problem: &Problem, method: Method, pivot_width: Width) -> Result<bool, Unsolved> {
        let given = solve::sample(problem).map_err(|_| Declined::NoRoom)?;
        let (solved, program) = (given.duplicate(), Program::new(problem, method));
        let (task, crew) = (solved.task(), Crew::new(Pace::QUIET, Caller::Absent));
        let loan = Loan { ledger: &Ledger::default(), crew: &crew };
        let write = |results: &Results| {
            commit::write(&program, results, &task, &task, &crew);
            Ok(())
        };
        match self.run_program(&program, &task, &Sightings::default(), &loan, pivot_width, write) {
            Ok(_) => Ok(solve::is_plausible(&given.task(), &task)),
            Err(Unsolved::Declined(Declined::Failed)) => Ok(false),
            Err(unsolved) => Err(unsolved),
        }
    }

    /// Runs a program, and hands its results to `finish`. Leaves the device drained, or lost.
    fn run_program(
        &mut self,
        program: &Program,
        task: &Task,
        sightings: &Sightings,
        loan: &Loan,
        pivot_width: Width,
        finish: impl FnOnce(&Results) -> Result<(), Unsolved>,
    ) -> Result<Solution, Unsolved> {
        for kernel in program.kernels().map(|kernel| kernel.routine).collect::<BTreeSet<_>>() {
            self.prepare(kernel, loan.ledger)?;
        }
        let kept = if self.settings.keeps() {
            KeptA::before(program, task, sightings, loan, &self.shared, &mut self.memory, &mut *self.device)?
        } else {
            KeptA::Nothing
        };
        let began = Instant::now();
        let buffers = self.allocate(program, &kept)?;
        let mut results = Results::new(program, pivot_width, &mut self.memory, &mut *self.device)?;
        let allocating_seconds = began.elapsed().as_secs_f64();
        let setup = steps::Setup {
            device: &mut *self.device,
            program,
            task,
            loan,
            buffers: &buffers,
            kept: &kept,
            staging: self.memory.staging().expect("`allocate` has pinned it"),
            upload_stores: self.upload_stores,
            heartbeat: &self.heartbeat,
        };
        // SAFETY: the buffers were allocated for this program, and are kept until the drain below.
        let ran = unsafe { steps::execute(setup, &mut results) };
        let drained = drain(&mut *self.device);
        drained.map_err(Unsolved::from).and(ran)?;
        if !results.are_sane(&task.problem) {
            return Err(Declined::Failed.into());
        }
        finish(&results)?;
        let kept_bytes = kept.spared_bytes(program);
        kept.after(task, &buffers, loan, &mut self.memory, &mut *self.device);
        let effort = Effort {
            upload_bytes: (program.upload_bytes() - kept_bytes) as u64,
            download_bytes: program.download_bytes() as u64,
            kept_bytes: kept_bytes as u64,
        };
        Ok(Solution { effort, allocating_seconds })
    }

    /// A buffer for each of the program's slots, and then the solver's workspace.
    fn allocate(&mut self, program: &Program, kept: &KeptA) -> Result<Vec<Buffer>, Unsolved> {
        self.memory.pin(&mut *self.device)?;
        let block_bytes = self.memory.block_bytes();
        let fits = |slot: &Block<()>| {
            slot.packed_ld().saturating_mul(slot.cols) <= MOST_ELEMENTS && slot.packed_column_bytes() <= block_bytes
        };
        if !program.slots.iter().all(fits) {
            return Err(Declined::NoRoom.into());
        }
        let mut workspace_bytes = 1;
        for call in program.solver_calls() {
            let unplaced = call.placed(|view| view.moved(|_| Buffer::NULL));
            workspace_bytes = workspace_bytes.max(self.device.solver()?.workspace_bytes(&unplaced)?);
        }
        let size =
            |(index, slot): (usize, &Block<()>)| if kept.replaces(Slot(index)) { 1 } else { slot.packed_bytes() };
        let sizes: Vec<_> = program.slots.iter().enumerate().map(size).chain([workspace_bytes]).collect();
        Ok(self.memory.buffers(&mut *self.device, &sizes)?)
    }
}

/// `OFFBLAS_VERIFY`: writes the results to arrays of our own, and holds them against the caller's inputs.
fn verify(program: &Program, results: &Results, task: &Task, loan: &Loan) -> Result<(), Unsolved> {
    let scratch = OwnedTask::new(&task.problem).map_err(|_| Declined::NoRoom)?;
    let is_plausible = loan.ledger.read(|| {
        commit::write(program, results, task, &scratch.task(), loan.crew);
        solve::is_plausible(task, &scratch.task())
    })?;
    if is_plausible { Ok(()) } else { Err(Stop::Rejected.into()) }
}
