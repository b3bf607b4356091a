//! One plan, from its first upload to its last commit.
//!
//! The host is what an offloaded call waits for, so it never idles while there is work: blocks go
//! up in chunks while the next are packed, and a wait for the device is spent committing the tiles
//! that have come back.

use super::direct::{self, Regions};
use super::in_place::Borrowed;
use super::keep::Reading;
use super::ledger::Loan;
use super::staging::{Ring, Staging};
use super::stop::Stop;
use super::uploads::{self, Packing, Room, Uploads};
use super::{pages, verify};
use crate::device::{Access, Buffer, Device, Direction, Event, HostAddress, Progress, Transfer, Work};
use crate::op::{Block, Call, Origin, Place, Valid};
use crate::pack::{self, Merge, Specials, Stores};
use crate::plan::{Action, Delivery, Fetch, Plan, Slot, Source, Step, View};
use crate::routine::{Elem, Kind, Operand, Routine, Trans};
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// What a run works with.
pub struct Setup<'a> {
    pub device: &'a mut dyn Device,
    pub call: &'a Call,
    pub plan: &'a Plan,
    /// A buffer for each of the plan's slots.
    pub slots: &'a [Buffer],
    pub staging: &'a Staging,
    pub borrowed: Option<&'a Borrowed>,
    /// The copies that the plan's kept inputs are read from, by operand.
    pub kept: &'a [Option<Reading>; 2],
    /// Whoever runs this releases them, once the device is drained.
    pub regions: &'a mut Regions,
    pub loan: &'a Loan<'a>,
    pub upload_stores: Stores,
    pub verifies: bool,
    pub heartbeat: &'a AtomicU64,
}

/// A finished tile whose download has not been queued.
struct Finished {
    step: usize,
    block: Block,
    buffer: Buffer,
    /// The events after which the tile is final.
    after: Vec<Event>,
}

/// Columns of a tile that come through staging.
struct StagedColumns {
    cols: Range<usize>,
    /// Where the first of them is.
    start: HostAddress,
}

/// A tile whose download has been queued.
struct Download {
    block: Block,
    event: Event,
    staged: Vec<StagedColumns>,
    /// Where the device's findings on the other columns are.
    findings: Option<HostAddress>,
}

struct Run<'a> {
    setup: Setup<'a>,
    /// For each step so far, its event once it has one.
    events: Vec<Option<Event>>,
    uploads: Uploads,
    /// The last upload that has been queued, and how many of the plan's are still to come.
    last_upload: Option<Event>,
    uploads_left: usize,
    download_ring: Ring,
    finished: VecDeque<Finished>,
    downloads: VecDeque<Download>,
    committed: usize,
}

/// How a run ended, on a device that works.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ran {
    /// C holds the result.
    ToTheEnd,
    /// A kept input has changed, and C is as it was.
    OnAStaleCopy,
}

/// Runs the plan. Whatever the result, work may still be queued.
///
/// # Safety
/// The call's matrices are as BLAS requires while they are on loan, and the plan is of this call.
/// Its blocks fit the slots and the staging, which stay as they are until the device is drained.
pub unsafe fn execute(setup: Setup) -> Result<Ran, Stop> {
    let (plan, hands) = (setup.plan, setup.loan.crew.pace().hands);
    let uploaded = plan.steps.iter().filter_map(|step| match &step.action {
        Action::Upload(block, _) => Some(block),
        Action::Kernel(_) | Action::Download(..) | Action::Commit(_) => None,
    });
    let longest_column = uploaded.clone().map(Block::packed_column_bytes).max().unwrap_or(0);
    let mut run = Run {
        events: Vec::with_capacity(plan.steps.len()),
        uploads: Uploads::new(setup.staging, hands, longest_column, Packing::Down),
        last_upload: None,
        uploads_left: uploaded.count(),
        download_ring: setup.staging.downloads(),
        finished: VecDeque::new(),
        downloads: VecDeque::new(),
        committed: 0,
        setup,
    };
    let mut due = 0;
    let mut unproved = run.setup.kept.iter().flatten();
    for step in &plan.steps {
        run.setup.heartbeat.fetch_add(1, Relaxed);
        let event = match &step.action {
            Action::Upload(block, slot) => Some(run.upload(step, block, run.buffer(*slot))?),
            Action::Kernel(kernel) => Some(run.launch(step, kernel)?),
            Action::Download(block, slot) => run.finish_tile(step, block, run.buffer(*slot))?,
            // No later step reads a direct tile, and C is best registered once the device has plenty to do.
            Action::Commit(_) if plan.ways.output == Delivery::Direct => None,
            Action::Commit(_) => {
                due += 1;
                run.commit_until(due)?;
                None
            }
        };
        run.events.push(event);
        // The copies are proved while the device computes the first tile, and before any of it can reach C.
        if let Action::Download(..) = step.action {
            for reading in &mut unproved {
                // SAFETY: it is of one of the call's inputs.
                if !unsafe { reading.is_current(run.setup.loan) }? {
                    return Ok(Ran::OnAStaleCopy);
                }
            }
        }
    }
    run.download_until(plan.steps.len())?;
    run.commit_until(plan.commit_count())?;
    Ok(Ran::ToTheEnd)
}

impl Run<'_> {
    fn buffer(&self, slot: Slot) -> Buffer {
        self.setup.slots[slot.0]
    }

    fn submit(&mut self, work: Work, after: &[Event]) -> Result<Event, Stop> {
        // SAFETY: all work is within the slots, the staging and the regions, which outlast the drain.
        Ok(unsafe { self.setup.device.submit(work, after) }?)
    }

    /// The events that the device must wait for before `step`.
    fn prerequisites(&mut self, step: &Step) -> Result<Vec<Event>, Stop> {
        let mut events = Vec::new();
        for earlier in step.prerequisites() {
            if self.events[earlier].is_none() {
                self.download_until(earlier)?;
            }
            events.extend(self.events[earlier]);
        }
        Ok(events)
    }

    fn upload(&mut self, step: &Step, origin: &Block<Origin>, buffer: Buffer) -> Result<Event, Stop> {
        let (block, operand) = (origin.of(self.setup.call), origin.place.operand);
        // The queue runs in order, so only the first copy need wait.
        let mut after = self.prerequisites(step)?;
        let mut direct_cols = block.cols..block.cols;
        if self.setup.plan.ways.fetch(operand) == Fetch::Direct {
            self.setup.loan.ledger.check()?;
            self.setup.regions.try_register(self.setup.device, operand, &self.setup.call.block(operand));
            direct_cols = self.setup.regions.columns(&block, Access::Read);
        }
        if !direct_cols.is_empty() {
            let copy = direct::copy(&block, &direct_cols, buffer, Direction::Up);
            self.last_upload = Some(self.submit(copy, &std::mem::take(&mut after))?);
        }
        for staged in [0..direct_cols.start, direct_cols.end..block.cols] {
            for cols in self.uploads.chunks(&block, staged) {
                self.last_upload = Some(self.upload_staged(&block, &cols, buffer, &std::mem::take(&mut after))?);
            }
        }
        self.uploads_left -= 1;
        Ok(self.last_upload.expect("a block has a column"))
    }

    fn upload_staged(
        &mut self,
        block: &Block,
        cols: &Range<usize>,
        buffer: Buffer,
        after: &[Event],
    ) -> Result<Event, Stop> {
        let staging = loop {
            // SAFETY: each event is waited for.
            match unsafe { self.uploads.try_room(cols.len() * block.packed_column_bytes()) } {
                Room::At(address) => break address,
                Room::After(oldest) => self.commit_while_waiting(oldest)?,
            }
        };
        // SAFETY: the block is of the call, the room is for these columns, and its slot holds all of it.
        unsafe {
            let copy = uploads::pack_chunk(block, cols, staging, self.setup.upload_stores, self.setup.loan, buffer)?;
            Ok(self.uploads.queue(self.setup.device, copy, after)?)
        }
    }

    /// Where the device finds an element of an input that the plan does not upload.
    fn in_place(&self, origin: Origin) -> Option<View<Buffer>> {
        match self.setup.kept.get(origin.operand as usize)? {
            Some(reading) => Some(reading.view().at(origin.row, origin.col, self.setup.call.routine.elem.input())),
            None => self.setup.borrowed?.view(origin),
        }
    }

    fn launch(&mut self, step: &Step, kernel: &Call<Source>) -> Result<Event, Stop> {
        /// For an operand that the routine lacks.
        const NOWHERE: View<Buffer> = View::new(Buffer::NULL, 1);
        let placed = |source| match source {
            Source::Copy(view) => view.moved(|slot| self.buffer(slot)),
            Source::InPlace(origin) => self.in_place(origin).unwrap_or(NOWHERE),
        };
        let kernel = kernel.placed([kernel.a, kernel.b, kernel.c].map(placed));
        let after = self.prerequisites(step)?;
        self.submit(Work::Kernel(&kernel), &after)
    }

    /// Takes a tile whose last kernel has been queued. Gives its download's event, if that is queued at once.
    fn finish_tile(&mut self, step: &Step, origin: &Block<Origin>, buffer: Buffer) -> Result<Option<Event>, Stop> {
        let (block, after) = (origin.of(self.setup.call), self.prerequisites(step)?);
        let mut tile = Finished { step: self.events.len(), block, buffer, after };
        if self.setup.plan.ways.output == Delivery::Direct {
            tile.after = vec![self.inspect(&tile)?];
            self.finished.push_back(tile);
            return Ok(None);
        }
        if self.committed == 0 && self.downloads.is_empty() && !self.setup.call.reads_c() {
            let Loan { ledger, crew } = self.setup.loan;
            ledger.read(|| pages::fault_in(&self.setup.call.block(Operand::C), crew))?;
        }
        self.download(&tile, block.cols..block.cols).map(Some)
    }

    /// Queues the tile times its own first row, into the column after its last. An Inf or NaN
    /// anywhere in the tile leaves one there.
    fn inspect(&mut self, tile: &Finished) -> Result<Event, Stop> {
        let Block { rows, cols, format, .. } = tile.block;
        let elem = Elem::STANDARD.into_iter().find(|elem| elem.output() == format).expect("direct tiles are floats");
        let product = Call { transb: Trans::T, ..Call::shaped(Routine::new(elem, Kind::Gemm), rows, 1, cols) };
        let view = View::new(tile.buffer, tile.block.packed_ld());
        self.submit(Work::Kernel(&product.placed([view, view, view.at(0, cols, format)])), &[])
    }

    /// Queues the downloads of the direct tiles up to that of step `last`.
    fn download_until(&mut self, last: usize) -> Result<(), Stop> {
        while self.finished.front().is_some_and(|tile| tile.step <= last) {
            let tile = self.finished.pop_front().expect("it was there just above");
            self.setup.loan.ledger.check()?;
            self.setup.regions.try_register(self.setup.device, Operand::C, &self.setup.call.block(Operand::C));
            // A copy that waited in the queue behind a hung kernel could reach C long after the call.
            tile.after.iter().try_for_each(|&event| self.commit_while_waiting(event))?;
            let direct_cols = self.setup.regions.columns(&tile.block, Access::Write);
            self.events[tile.step] = Some(self.download(&tile, direct_cols)?);
        }
        Ok(())
    }

    /// Queues a tile's download: `direct_cols` straight into C, and the rest to staging.
    fn download(&mut self, tile: &Finished, direct_cols: Range<usize>) -> Result<Event, Stop> {
        let (block, column_bytes) = (tile.block, tile.block.packed_column_bytes());
        let has_findings = !direct_cols.is_empty();
        let before = 0..direct_cols.start;
        // The column of findings follows the tile's last, and comes with those before it.
        let after = direct_cols.end..if has_findings { block.cols + 1 } else { block.cols };
        let staged_bytes = (before.len() + after.len()) * column_bytes;
        let piece = loop {
            if let Some(address) = self.download_ring.take(staged_bytes) {
                break address;
            }
            self.commit_until(self.committed + 1)?;
        };
        if has_findings {
            self.setup.loan.ledger.check()?;
            self.submit(direct::copy(&block, &direct_cols, tile.buffer, Direction::Down), &tile.after)?;
        }
        let mut staged = Vec::new();
        let mut last_copy = None;
        let mut staging = piece;
        for cols in [before, after].into_iter().filter(|cols| !cols.is_empty()) {
            let (offset, bytes) = (cols.start * column_bytes, cols.len() * column_bytes);
            let copy = Transfer { direction: Direction::Down, staging, device: tile.buffer, offset, bytes };
            last_copy = Some(self.submit(Work::Staged(copy), &tile.after)?);
            staged.push(StagedColumns { cols: cols.start..cols.end.min(block.cols), start: staging });
            staging = staging.plus(bytes);
        }
        let event = last_copy.expect("the tile or its findings are staged");
        let findings = has_findings.then(|| piece.plus(staged_bytes - column_bytes));
        self.downloads.push_back(Download { block, event, staged, findings });
        Ok(event)
    }

    /// Commits tiles, in order, until so many are in C.
    fn commit_until(&mut self, count: usize) -> Result<(), Stop> {
        while self.committed < count {
            let download = self.downloads.pop_front().expect("a tile is downloaded before it is committed");
            self.release_inputs()?;
            self.wait(download.event)?;
            self.commit(&download)?;
            self.download_ring.release_oldest();
            self.committed += 1;
        }
        Ok(())
    }

    fn commit(&self, Download { block, staged, findings, .. }: &Download) -> Result<(), Stop> {
        let Setup { call, plan, loan, .. } = self.setup;
        if self.setup.verifies {
            let tile = block.placed(block.packed_with(0, staged[0].start.as_ptr()));
            let is_plausible = || {
                // SAFETY: the ledger keeps the matrices valid. A verified tile is staged whole, and has arrived.
                let (call, tile) = unsafe { (Valid::new(*call), Valid::new(tile)) };
                verify::is_plausible(&call.cut(|call| plan.terms(call, self.committed)), tile)
            };
            if !loan.ledger.read(is_plausible)? {
                return Err(Stop::Rejected);
            }
        }
        let merge = match plan.ways.output {
            Delivery::Added => Merge::Add(call.beta),
            Delivery::Staged if call.reads_c() => Merge::Update,
            Delivery::Staged | Delivery::Direct => Merge::replacing(&call.block(Operand::C)),
        };
        // SAFETY: that column has arrived in staging.
        let is_suspect =
            |column: HostAddress| unsafe { pack::has_special(&block.placed(block.packed_with(0, column.as_ptr())), 0) };
        let found = Mutex::new(Specials { in_result: findings.is_some_and(is_suspect), in_old_c: false });
        loan.ledger.commit(|| {
            for StagedColumns { cols, start } in staged {
                let packed = block.packed_with(cols.start, start.as_ptr());
                self.setup.loan.crew.by_columns(block, cols, |cols| {
                    // SAFETY: the ledger keeps C valid, these columns have arrived, and each hand has its own.
                    let specials = unsafe { pack::commit_columns(block, cols, packed, merge) };
                    if specials != Specials::default() {
                        *crate::sys::lock(&found) |= specials;
                    }
                });
            }
            *crate::sys::lock(&found)
        })
    }

    /// Unregisters A and B if the device is done with them, which takes time that would be spent waiting.
    fn release_inputs(&mut self) -> Result<(), Stop> {
        let last = self.last_upload.filter(|_| self.uploads_left == 0 && self.setup.regions.holds(Access::Read));
        if let Some(last) = last.filter(|&last| self.setup.device.poll(last) == Progress::Over) {
            self.setup.device.wait(last)?;
            // SAFETY: every upload is complete.
            unsafe { self.setup.regions.release(self.setup.device, Access::Read) };
        }
        Ok(())
    }

    /// Waits for an event, and until it is over commits the tiles that have arrived.
    fn commit_while_waiting(&mut self, event: Event) -> Result<(), Stop> {
        while let Some(arrived) = self.downloads.front().map(|download| download.event)
            && self.setup.device.poll(event) == Progress::Pending
            && self.setup.device.poll(arrived) == Progress::Over
        {
            self.commit_until(self.committed + 1)?;
        }
        self.wait(event)
    }

    fn wait(&mut self, event: Event) -> Result<(), Stop> {
        self.setup.loan.wait(self.setup.device, event)?;
        self.setup.heartbeat.fetch_add(1, Relaxed);
        Ok(())
    }
}
