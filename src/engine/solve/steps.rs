//! One program, from its first upload to its last download.

use super::declined::{Declined, Unsolved};
use super::keeping::KeptA;
use super::results::Results;
use super::upload::Input;
use crate::device::{Buffer, Device, Direction, Event, HostAddress, Solved, Transfer, Work};
use crate::engine::ledger::Loan;
use crate::engine::staging::Staging;
use crate::engine::uploads::{Packing, Uploads};
use crate::op::{Block, Call, Factoring, Item, List, Origin, Task, ValidBlock, cuts};
use crate::pack::{Scale, Stores};
use crate::plan::{Slot, View};
use crate::routine::{Intent, Operand, Role, Scalar};
use crate::solve::{self, Held, Program, Requirement, Source, Step};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// What one thread moves from staging to the heap at a time: a huge page.
const SPILL_CHUNK_BYTES: usize = 2 << 20;
/// The least singular value that the polar method is trusted with, as a part of the largest: it then has
/// eight digits in double precision. In any type it must be this many roundings.
const LEAST_POLAR_RATIO: f64 = 1e-8;
const LEAST_POLAR_ROUNDINGS: f64 = 64.0;

/// What a run works with.
pub struct Setup<'a> {
    pub device: &'a mut dyn Device,
    pub program: &'a Program,
    pub task: &'a Task<'a>,
    pub loan: &'a Loan<'a>,
    /// One for each of the program's slots, and then the solver's workspace.
    pub buffers: &'a [Buffer],
    /// Its copy stands in for one of those.
    pub kept: &'a KeptA,
    pub staging: &'a Staging,
    pub upload_stores: Stores,
    pub heartbeat: &'a AtomicU64,
}

struct Run<'a, 'b, 'r> {
    setup: Setup<'a>,
    results: &'b mut Results<'r>,
    uploads: Uploads,
    last_kernel: Option<Event>,
    last_download: Option<(Event, Held)>,
}

/// Runs the program. Whatever the result, work may still be queued.
///
/// # Safety
/// The program is of the task, whose arrays are valid while they are on loan. Its slots fit the buffers,
/// and their columns the staging; those and the results' room stay as they are until the device is drained.
pub unsafe fn execute(setup: Setup, results: &mut Results) -> Result<(), Unsolved> {
    let program = setup.program;
    let longest_column = program.slots.iter().map(Block::packed_column_bytes).max().unwrap_or(0);
    let uploads = Uploads::new(setup.staging, setup.loan.crew.pace().hands, longest_column, Packing::Across);
    let mut run = Run { setup, results, uploads, last_kernel: None, last_download: None };
    for step in &program.steps {
        run.setup.loan.ledger.check()?;
        match step {
            Step::Upload(_, slot) if run.setup.kept.replaces(*slot) => {}
            Step::Upload(source, slot) => run.upload(source, *slot)?,
            Step::Kernel(kernel) => run.launch(kernel)?,
            Step::Scale(kernel, probe) => {
                run.finish_downloads()?;
                run.launch(&Call { beta: run.results.normalizer(*probe, kernel.routine.elem).into(), ..*kernel })?;
            }
            Step::Solver(call) => {
                run.finish_downloads()?;
                run.uploads.last().map_or(Ok(()), |last| run.wait(last))?;
                let (call, workspace) = (call.placed(|view| run.placed(view)), run.setup.buffers[program.slots.len()]);
                // SAFETY: the buffers are this call's, the workspace has what it asked for, and no copy is queued.
                if unsafe { run.setup.device.solver()?.run(&call, workspace) }? == Solved::No {
                    return Err(Declined::Failed.into());
                }
            }
            Step::Download(held) => run.download(*held)?,
            Step::Require(requirement) => {
                run.finish_downloads()?;
                if !run.holds(*requirement)? {
                    return Err(Declined::Failed.into());
                }
            }
        }
        run.setup.heartbeat.fetch_add(1, Relaxed);
    }
    run.finish_downloads()
}

impl Run<'_, '_, '_> {
    fn placed(&self, view: View<Slot>) -> View<Buffer> {
        self.setup.kept.stand_in(view).unwrap_or_else(|| view.moved(|slot| self.setup.buffers[slot.0]))
    }

    fn submit(&mut self, work: Work, after: Option<Event>) -> Result<Event, Unsolved> {
        // SAFETY: all work is within the buffers, the staging and the results' room, which outlast the drain.
        Ok(unsafe { self.setup.device.submit(work, after.as_slice()) }?)
    }

    fn launch(&mut self, kernel: &Call<View<Slot>>) -> Result<(), Unsolved> {
        self.finish_downloads()?;
        let kernel = kernel.placed([kernel.a, kernel.b, kernel.c].map(|view| self.placed(view)));
        self.last_kernel = Some(self.submit(Work::Kernel(&kernel), self.uploads.last())?);
        Ok(())
    }

    fn wait(&mut self, event: Event) -> Result<(), Unsolved> {
        self.setup.loan.wait(self.setup.device, event)?;
        self.setup.heartbeat.fetch_add(1, Relaxed);
        Ok(())
    }

    /// Sends `bytes` that `fill` has put in a piece of staging to `offset` in a slot. No step has used that slot yet.
    fn send<T>(
        &mut self,
        slot: Slot,
        offset: usize,
        bytes: usize,
        fill: impl FnOnce(HostAddress) -> Result<T, Unsolved>,
    ) -> Result<T, Unsolved> {
        let staging = self.uploads.room(self.setup.device, self.setup.loan, bytes)?;
        let filled = fill(staging)?;
        let copy = Transfer { direction: Direction::Up, staging, device: self.setup.buffers[slot.0], offset, bytes };
        // SAFETY: the copy is within that piece and the slot's buffer, which outlast the drain.
        unsafe { self.uploads.queue(self.setup.device, copy, &[]) }?;
        self.setup.heartbeat.fetch_add(1, Relaxed);
        Ok(filled)
    }

    fn upload(&mut self, source: &Source, slot: Slot) -> Result<(), Unsolved> {
        let (Setup { task, loan, program, .. }, mut item) = (&self.setup, None);
        let (sent, located) = (program.uploaded(source, slot), |part| *task.matrices.locate(part, Intent::In));
        let entries = match source {
            Source::Matrix(part) => return self.upload_matrix(Input::AsStored(located(part)), part, &sent, slot),
            Source::Adjoint(part) => return self.upload_matrix(Input::Adjoint(located(part)), part, &sent, slot),
            Source::List(role) => {
                item = (*role == Role::Pivots).then_some(Item::Integer(self.results.pivot_width()));
                loan.ledger.read(|| task.list(*role).to_vec())?
            }
            Source::Constant(value) => vec![*value; sent.rows],
            Source::Random => (0..sent.rows as u64).map(|row| solve::noise(row).into()).collect(),
            Source::Reciprocals(held) => {
                self.finish_downloads()?;
                let (values, problem) = (self.results.values(*held), &self.setup.task.problem);
                let mut reciprocals: Vec<Scalar> = values.iter().map(|value| value.recip().into()).collect();
                reciprocals[solve::rank(&values, &problem.layout.jobs, problem.elem)..].fill(Scalar::ZERO);
                reciprocals
            }
        };
        if !entries.iter().all(|entry| entry.is_finite()) {
            return Err(Declined::Extreme.into());
        }
        let item = item.unwrap_or(Item::Number(sent.format));
        self.send(slot, 0, sent.packed_bytes(), |staging| {
            // SAFETY: this piece of staging is free, and has room for a column of the slot.
            unsafe { List::new(staging.as_ptr() as usize, sent.rows, item, Intent::Out) }.fill(entries);
            Ok(())
        })
    }

    fn upload_matrix(
        &mut self,
        input: Input,
        part: &Block<Origin>,
        sent: &Block<()>,
        slot: Slot,
    ) -> Result<(), Unsolved> {
        let Setup { loan, upload_stores, task, .. } = self.setup;
        let (mut scale, column_bytes) = (Scale::default(), sent.packed_column_bytes());
        for cols in self.uploads.chunks(sent, 0..sent.cols) {
            let pack = |staging: HostAddress| {
                let to = sent.packed_with(cols.start, staging.as_ptr());
                // SAFETY: the ledger keeps the matrix valid, and this piece of staging is free.
                Ok(loan.ledger.read(|| unsafe { input.pack(cols.clone(), to, upload_stores, loan.crew) })?)
            };
            scale = scale.max(self.send(slot, cols.start * column_bytes, cols.len() * column_bytes, pack)?);
        }
        if input.is_ordinary(scale, part.place.operand, task.problem.elem) {
            Ok(())
        } else {
            Err(Declined::Extreme.into())
        }
    }

    fn download(&mut self, held: Held) -> Result<(), Unsolved> {
        let Setup { program, staging, loan, buffers, .. } = self.setup;
        let ((slot, cols), block, room) = (&program.downloads[held.0], program.held(held), self.results.start(held));
        let (device, offset, bytes) = (buffers[slot.0], cols.start * block.packed_column_bytes(), block.packed_bytes());
        let whole = Transfer { direction: Direction::Down, staging: room, device, offset, bytes };
        if self.results.is_pinned() {
            self.last_download = Some((self.submit(Work::Staged(whole), self.last_kernel)?, held));
            return Ok(());
        }
        let stop = staging.downloads().take(staging.block_bytes()).expect("the ring holds two blocks");
        for piece in cuts(bytes, staging.block_bytes()) {
            let copy = Transfer { staging: stop, offset: offset + piece.start, bytes: piece.len(), ..whole };
            let event = self.submit(Work::Staged(copy), self.last_kernel)?;
            self.wait(event)?;
            self.last_download = Some((event, held));
            loan.crew.run(piece.len().div_ceil(SPILL_CHUNK_BYTES), |chunk| {
                let start = chunk * SPILL_CHUNK_BYTES;
                let (from, to) = (stop.plus(start).as_ptr(), room.plus(piece.start + start).as_ptr());
                // SAFETY: the piece has arrived in the staging, and the room has a place for it.
                unsafe { from.copy_to_nonoverlapping(to, SPILL_CHUNK_BYTES.min(piece.len() - start)) };
            });
        }
        Ok(())
    }

    /// Comes before whatever reads a download, or may overwrite what one reads.
    fn finish_downloads(&mut self) -> Result<(), Unsolved> {
        if let Some((event, held)) = self.last_download.take() {
            self.wait(event)?;
            // SAFETY: the queue runs in order.
            unsafe { self.results.note_arrival(held) };
        }
        Ok(())
    }

    fn holds(&self, requirement: Requirement) -> Result<bool, Unsolved> {
        let Setup { task, loan, .. } = self.setup;
        let problem = &task.problem;
        let diagonal =
            |matrix: ValidBlock| -> Vec<_> { (0..problem.shorter()).map(|row| matrix.get(row, row)).collect() };
        Ok(match requirement {
            Requirement::RegularInput => {
                !loan.ledger.read(|| diagonal(task.matrix(Operand::A)))?.contains(&Scalar::ZERO)
            }
            Requirement::Finite(held) => self.results.is_finite(held),
            Requirement::Factored(held, factoring) => diagonal(self.results.matrix(held)).iter().all(|pivot| {
                pivot.is_finite()
                    && match factoring {
                        Factoring::Lu => *pivot != Scalar::ZERO,
                        Factoring::Cholesky => pivot.re > 0.0,
                    }
            }),
            Requirement::RegularR(held) => {
                let sizes: Vec<_> = diagonal(self.results.matrix(held)).iter().map(Scalar::l1_norm).collect();
                let rounding = problem.elem.epsilon() * sizes.iter().copied().fold(0.0, f64::max);
                sizes.iter().all(|&size| size > rounding)
            }
            Requirement::WellConditioned(held) => {
                let values = self.results.values(held);
                let least = LEAST_POLAR_RATIO.max(LEAST_POLAR_ROUNDINGS * problem.elem.epsilon()) * values[0];
                values.iter().all(|&value| value > least)
            }
            Requirement::FullRank(held) => {
                solve::rank(&self.results.values(held), &problem.layout.jobs, problem.elem) == problem.shorter()
            }
        })
    }
}
