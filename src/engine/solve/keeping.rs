//! A driver's A on the device between calls: the factors that one driver computes and another reads.

use crate::device::{Buffer, Device};
use crate::engine::keep::{Reading, Sighting, Sightings, Standing, Watched};
use crate::engine::ledger::Loan;
use crate::engine::memory::Memory;
use crate::engine::pages;
use crate::engine::shared::Shared;
use crate::engine::stop::Stop;
use crate::op::Task;
use crate::plan::{Slot, View};
use crate::routine::{Driver, Intent, Operand};
use crate::solve::{Output, Program, Source, Step};
use crate::watch;

/// What one run has to do with a copy of A.
pub enum KeptA {
    Nothing,
    /// It reads one, which has been proved, in the place of this slot.
    Read(Slot, Reading),
    /// It uploads A into this slot, and that becomes one.
    Uploaded(Slot, Watched),
    /// It factors A in this slot, and that may become one.
    Factored(Slot),
}

fn slot_of_a(program: &Program) -> Option<Slot> {
    program.steps.iter().find_map(|step| match step {
        Step::Upload(Source::Matrix(part), slot) if part.place.operand == Operand::A => Some(*slot),
        Step::Upload(..)
        | Step::Kernel(_)
        | Step::Scale(..)
        | Step::Solver(_)
        | Step::Download(_)
        | Step::Require(_) => None,
    })
}

/// Frees what is kept of the matrices that the program will write.
fn drop_outputs(program: &Program, task: &Task, memory: &mut Memory, device: &mut dyn Device) {
    for output in &program.outputs {
        if let Output::Matrix(_, part, _) = output
            && part.rows.min(part.cols) > 0
        {
            watch::before_writing(&pages::span(&task.matrices.locate(part, Intent::Out)));
        }
    }
    memory.copies.sweep(device);
}

impl KeptA {
    /// Comes before the program's buffers are allocated. `sightings` are of this task.
    pub fn before(
        program: &Program,
        task: &Task,
        sightings: &Sightings,
        loan: &Loan,
        shared: &Shared,
        memory: &mut Memory,
        device: &mut dyn Device,
    ) -> Result<Self, Stop> {
        drop_outputs(program, task, memory, device);
        let Some(slot) = slot_of_a(program) else { return Ok(Self::Nothing) };
        let Some((_, sighting)) = sightings.iter().next() else {
            let leaves_factors =
                [Driver::Getrf, Driver::Gesv, Driver::Potrf, Driver::Posv].contains(&task.problem.driver);
            return Ok(if leaves_factors { Self::Factored(slot) } else { Self::Nothing });
        };
        Ok(match sighting.standing(Some(shared)) {
            Standing::Kept => match memory.copies.find(sighting, &task.matrix(Operand::A)) {
                // SAFETY: the reading is of the task's A.
                Some(reading) if unsafe { reading.is_current(loan) }? => Self::Read(slot, reading),
                Some(_) | None => Self::Nothing,
            },
            Standing::Returning { .. } if memory.may_keep(device, &sighting.matrix()) => {
                // SAFETY: an input that is returning is the whole matrix.
                unsafe { sighting.watch(loan) }?.map_or(Self::Nothing, |watched| Self::Uploaded(slot, watched))
            }
            Standing::Returning { .. } | Standing::Passing => Self::Nothing,
        })
    }

    /// Whether the array of `slot` needs no buffer and no upload.
    pub fn replaces(&self, slot: Slot) -> bool {
        matches!(self, Self::Read(own, _) if *own == slot)
    }

    /// Where the program finds `view`, if that is in such a slot.
    pub fn stand_in(&self, view: View<Slot>) -> Option<View<Buffer>> {
        match self {
            Self::Read(slot, reading) if view.is_in(*slot) => {
                assert!(view.whole_buffer().is_some(), "a program reads a kept array only whole");
                Some(reading.view())
            }
            Self::Read(..) | Self::Nothing | Self::Uploaded(..) | Self::Factored(_) => None,
        }
    }

    /// The upload that it is spared.
    pub fn spared_bytes(&self, program: &Program) -> usize {
        match self {
            Self::Read(slot, _) => program.slots[slot.0].packed_bytes(),
            Self::Nothing | Self::Uploaded(..) | Self::Factored(_) => 0,
        }
    }

    /// Comes once the results are written, and before the loan ends: until then the program cannot change them.
    pub fn after(self, task: &Task, buffers: &[Buffer], loan: &Loan, memory: &mut Memory, device: &mut dyn Device) {
        let (slot, watched) = match self {
            Self::Nothing | Self::Read(..) => return,
            Self::Uploaded(slot, watched) => (slot, Some(watched)),
            Self::Factored(slot) => {
                let factors = task.matrix(Operand::A);
                let sight = || loan.ledger.read(|| Sighting::of_factor(factors)).ok().flatten();
                let sighting = memory.may_keep(device, &factors.placed(())).then(sight).flatten();
                // SAFETY: the matrix that was sighted is the task's A.
                (slot, sighting.and_then(|sighting| unsafe { sighting.watch(loan) }.ok().flatten()))
            }
        };
        if let Some(watched) = watched {
            memory.adopt(watched, buffers[slot.0]);
        }
    }
}
