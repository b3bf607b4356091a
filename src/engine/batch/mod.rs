//! Running a batch of products. While the device works on some loads, the host commits an earlier one
//! and packs the next. C never goes up: the host adds each product to it.

mod copies;
mod loads;
mod progress;

pub use progress::{Committed, Progress};

use super::crew::{Caller, Crew, Pace};
use super::drain::drain;
use super::executor::{Effort, Engine};
use super::ledger::Loan;
use super::shared::{Checked, Verdict};
use super::sizing::Sizing;
use super::stop::Stop;
use super::uploads::{Packing, Uploads, pack_chunk};
use super::{check, pages};
use crate::device::{self, Buffer, Direction, Event, Fault, HostAddress, Strides, Transfer, Work};
use crate::op::{Batch, Call, Group, Matrix, Series};
use crate::plan::View;
use crate::routine::{Entry, Operand, Scalar};
use crate::sys::lock;
use copies::Staged;
use loads::{Load, Manifest, Run};
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// Loads on their way at once: one going up, one in a kernel, one coming down, and one with the host.
const IN_FLIGHT: usize = 4;
/// What a load carries for each hand, and at least: a link nears its rate at 2 MiB.
const BYTES_PER_HAND: usize = 512 << 10;
const LEAST_LOAD_BYTES: usize = 2 << 20;
/// With so many loads, the first and the last are a small part of the time. More only add to the
/// queueing, during which no hand copies.
const ENOUGH_LOADS: usize = 32;
/// The loads take at most one part in this many of the budget, and leave the rest to what is shared.
const BUDGET_PARTS: usize = 2;
/// On cards of compute capability 12, cuBLAS reads this far past the end of a small input that the members share.
const OVER_READ_BYTES: usize = 1 << 20;
/// The first-use check is one product, cut into so many members.
const CHECKED_MEMBERS: usize = 4;

/// One side of a load in flight.
#[derive(Clone, Copy)]
struct Berth {
    staging: HostAddress,
    buffer: Buffer,
}

/// Where one load in flight has its input and its output.
#[derive(Clone, Copy)]
struct Slot {
    input: Berth,
    output: Berth,
}

/// A load whose output is on its way down.
struct Flight<'a> {
    load: &'a Load,
    slot: Slot,
    download: Event,
}

/// A batch, and what its caller has lent with it.
#[derive(Clone, Copy)]
struct Lent<'a> {
    batch: &'a Batch,
    progress: &'a Progress,
    crew: &'a Arc<Crew>,
}

impl<'a> Lent<'a> {
    fn loan(self) -> Loan<'a> {
        Loan { ledger: &self.progress.ledger, crew: self.crew }
    }

    fn staged(self, load: &'a Load, berth: Berth) -> Staged<'a> {
        Staged { batch: self.batch, load, staging: berth.staging, crew: self.crew }
    }
}

impl Engine<'_> {
    /// Computes those groups of a batch that suit the batched kernel, and notes them in `progress`.
    ///
    /// # Safety
    /// The batch is valid until `progress` is withdrawn, and its outputs overlap nothing.
    pub unsafe fn run_batch(&mut self, batch: &Batch, progress: &Progress, crew: &Arc<Crew>) -> Result<Effort, Stop> {
        let entry = batch.shape.entry;
        self.prepare(entry.routine(), &progress.ledger)?;
        if !batch.shape.groups.iter().any(Group::is_batched) || !self.trusts_batches(entry)? {
            return Ok(Effort::default());
        }
        // SAFETY: as this function requires.
        unsafe { self.run_loads(Lent { batch, progress, crew }, self.settings.verify) }
    }

    /// Whether the batched kernel of a type has passed its check, which is run now if it must be.
    fn trusts_batches(&mut self, entry: Entry) -> Result<bool, Stop> {
        let checked = Checked::Batch(entry.elem());
        if self.shared.verdict(checked).is_none() {
            let verdict = match check::passes(entry.routine(), |call| self.run_as_batch(entry, call)) {
                Err(Stop::Fault(Fault::Unsupported(_))) => Verdict::Failed,
                passed => Verdict::from_success(passed?),
            };
            if self.shared.note(checked, verdict) && verdict == Verdict::Failed {
                let gemm = entry.routine();
                log::warn!("the device's batched {gemm} is missing or answers wrongly; sending products one by one.");
            }
        }
        Ok(self.shared.verdict(checked) == Some(Verdict::Passed))
    }

    /// Runs the check's product as a batch of strips that share A.
    fn run_as_batch(&mut self, entry: Entry, call: &Call) -> Result<(), Stop> {
        let (n, size) = (call.n / CHECKED_MEMBERS, call.routine.elem.output().bytes());
        let series = |first: Matrix, cols: usize| Series::Strided { first, stride_bytes: cols * first.ld * size };
        let mut batch = Batch::new(entry);
        batch.push(
            &Call { n, ..*call }.placed([series(call.a, 0), series(call.b, n), series(call.c, n)]),
            CHECKED_MEMBERS,
        );
        let (progress, crew) = (&Progress::new(&batch), &Crew::new(Pace::QUIET, Caller::Absent));
        // SAFETY: the check owns its matrices and waits for the run, and the strips make up B and C.
        unsafe { self.run_loads(Lent { batch: &batch.promised(), progress, crew }, false) }?;
        if progress.settle().members == [CHECKED_MEMBERS] { Ok(()) } else { Err(Stop::NoRoom) }
    }

    /// Leaves the device drained, or lost.
    ///
    /// # Safety
    /// As for [`run_batch`](Self::run_batch).
    unsafe fn run_loads(&mut self, lent: Lent, verifies: bool) -> Result<Effort, Stop> {
        self.memory.pin(&mut *self.device)?;
        let budget_bytes = self.memory.job_limits(&mut *self.device).memory_bytes / BUDGET_PARTS / 2;
        let block_bytes = self.memory.block_bytes();
        // A vendor may choose its kernel by the number of members.
        let hands = match self.memory.sizing {
            Sizing::AsFound => lent.crew.pace().hands,
            Sizing::Fixed { hands } => hands,
        };
        let input_bytes: usize =
            lent.batch.shape.groups.iter().map(|group| group.count * group.own_input_bytes()).sum();
        let wanted_bytes = (hands * BYTES_PER_HAND).max(LEAST_LOAD_BYTES).max(input_bytes / ENOUGH_LOADS);
        let manifest = Manifest::new(lent.batch, wanted_bytes, block_bytes.min(budget_bytes) / IN_FLIGHT);
        // Kernels index a buffer with 32 bits.
        if manifest.shared_bytes / lent.batch.shape.entry.elem().input().bytes() > i32::MAX as usize {
            return Err(Stop::NoRoom);
        }
        let [input_bytes, output_bytes] = manifest.slot_bytes();
        let mut sizes = [input_bytes, output_bytes].repeat(manifest.loads.len().min(IN_FLIGHT));
        sizes.extend((manifest.shared_bytes > 0).then_some(manifest.shared_bytes + OVER_READ_BYTES));
        let buffers = self.memory.buffers(&mut *self.device, &sizes)?;
        let (pairs, shared) = buffers.as_chunks();
        let shared = shared.first().copied().unwrap_or(Buffer::NULL);

        let staging = self.memory.staging().expect("it was pinned above");
        let (mut up, mut down) = (staging.uploads(block_bytes), staging.downloads());
        let slot = |&[input, output]: &[Buffer; 2]| {
            Some(Slot {
                input: Berth { staging: up.take(input_bytes)?, buffer: input },
                output: Berth { staging: down.take(output_bytes)?, buffer: output },
            })
        };
        let slots: Vec<_> =
            pairs.iter().map(slot).collect::<Option<_>>().expect("the staging holds the loads in flight");
        // SAFETY: as this function requires. The buffers were allocated for this manifest, and stay until the drain.
        let ran = unsafe {
            self.send_shared(lent, &manifest, shared).and_then(|()| self.fly(lent, &manifest, &slots, shared, verifies))
        };
        drain(&mut *self.device)?;
        let total = |bytes: fn(&Load) -> usize| manifest.loads.iter().map(bytes).sum::<usize>() as u64;
        ran.map(|()| Effort {
            upload_bytes: manifest.shared_bytes as u64 + total(|load| load.input_bytes),
            download_bytes: total(|load| load.output_bytes),
            ..Effort::default()
        })
    }

    /// Uploads what is shared, and waits for it, since the loads use the same staging.
    ///
    /// # Safety
    /// As for [`run_batch`](Self::run_batch), and `buffer` has room for all of it until the device is drained.
    unsafe fn send_shared(&mut self, lent: Lent, manifest: &Manifest, buffer: Buffer) -> Result<(), Stop> {
        let columns = manifest.shared.iter().map(|input| input.block.packed_column_bytes());
        let Some(longest_column) = columns.max() else { return Ok(()) };
        let (device, loan, staging) = (&mut *self.device, lent.loan(), self.memory.staging().expect("it is pinned"));
        let mut uploads = Uploads::new(staging, lent.crew.pace().hands, longest_column, Packing::Down);
        for input in &manifest.shared {
            for cols in uploads.chunks(&input.block, 0..input.block.cols) {
                let room = uploads.room(device, &loan, cols.len() * input.block.packed_column_bytes())?;
                // SAFETY: as this function requires, and the room is for these columns.
                unsafe {
                    let copy = pack_chunk(&input.block, &cols, room, self.upload_stores, &loan, buffer)?;
                    uploads.queue(device, Transfer { offset: input.offset + copy.offset, ..copy }, &[])?;
                }
                self.heartbeat.fetch_add(1, Relaxed);
            }
        }
        Ok(device.drain()?)
    }

    /// Takes each load through a slot. After a failure, work may still be queued.
    ///
    /// # Safety
    /// As for [`run_batch`](Self::run_batch). Each slot holds any load, and `shared` has what the manifest says.
    unsafe fn fly(
        &mut self,
        lent: Lent,
        manifest: &Manifest,
        slots: &[Slot],
        shared: Buffer,
        verifies: bool,
    ) -> Result<(), Stop> {
        let outputs = (0..lent.batch.shape.groups.len()).filter_map(|group| lent.batch.joined(group, Operand::C));
        lent.progress.ledger.read(|| outputs.for_each(|output| pages::fault_in(&output, lent.crew)))?;
        let mut flights = VecDeque::new();
        // SAFETY: as this function requires, and a slot is taken again only once its last load has landed.
        unsafe {
            for (load, &slot) in manifest.loads.iter().zip(slots.iter().cycle()) {
                if flights.len() == slots.len() {
                    self.land(lent, &flights.pop_front().expect("there is a slot"), verifies)?;
                }
                flights.push_back(Flight { load, slot, download: self.launch(lent, load, slot, shared)? });
            }
            flights.iter().try_for_each(|flight| self.land(lent, flight, verifies))
        }
    }

    /// Packs a load and queues its work. Gives its download.
    ///
    /// # Safety
    /// As for [`fly`](Self::fly), and the slot is free.
    unsafe fn launch(&mut self, lent: Lent, load: &Load, slot: Slot, shared: Buffer) -> Result<Event, Stop> {
        let copy = |direction, Berth { staging, buffer }, bytes| {
            Work::Staged(Transfer { direction, staging, device: buffer, offset: 0, bytes })
        };
        let mut last = None;
        // SAFETY: as this function requires. The ledger keeps the batch valid while it is packed.
        unsafe {
            if load.input_bytes > 0 {
                lent.progress.ledger.read(|| lent.staged(load, slot.input).pack(self.upload_stores))?;
                last = Some(self.device.submit(copy(Direction::Up, slot.input, load.input_bytes), &[])?);
            }
            let uploaded = last;
            for run in &load.runs {
                let kernel = kernel(&lent.batch.shape.groups[run.group], run, slot, shared);
                last = Some(self.device.submit(Work::Batch(&kernel), uploaded.as_slice())?);
            }
            Ok(self.device.submit(copy(Direction::Down, slot.output, load.output_bytes), last.as_slice())?)
        }
    }

    /// Waits for a load's output, and commits all of it or none.
    ///
    /// # Safety
    /// As for [`fly`](Self::fly).
    unsafe fn land(&mut self, lent: Lent, flight: &Flight, verifies: bool) -> Result<(), Stop> {
        lent.loan().wait(&mut *self.device, flight.download)?;
        self.heartbeat.fetch_add(1, Relaxed);
        let staged = lent.staged(flight.load, flight.slot.output);
        lent.progress.ledger.read(|| {
            // SAFETY: the ledger keeps the batch valid, and the output has arrived.
            if verifies && !unsafe { staged.is_plausible() } {
                return Err(Stop::Rejected);
            }
            // SAFETY: the same, and no outputs overlap.
            let specials = unsafe { staged.commit() };
            let mut committed = lock(&lent.progress.committed);
            committed.specials |= specials;
            flight.load.runs.iter().for_each(|run| committed.members[run.group] = run.members.end);
            Ok(())
        })?
    }
}

/// The kernel of one run.
fn kernel(group: &Group, run: &Run, slot: Slot, shared: Buffer) -> device::Batch {
    let size = group.call.routine.elem.output().bytes();
    let view = |operand: Operand| {
        let buffer = match operand {
            Operand::A | Operand::B if group.shared[operand as usize] => shared,
            Operand::A | Operand::B => slot.input.buffer,
            Operand::C => slot.output.buffer,
        };
        View::new(buffer, group.call.block(operand).packed_ld()).plus(run.offsets[operand as usize])
    };
    let [a, b, c] = Operand::ALL.map(|operand| group.own_bytes(operand) / size);
    let first = Call { beta: Scalar::ZERO, ..group.call }.placed(Operand::ALL.map(view));
    device::Batch { first, count: run.members.len(), strides: Strides { a, b, c } }
}
