//! One plan, from its first upload to its last commit.
//!
//! The host is what an offloaded call waits for, so it never idles while there is work: blocks go up in chunks while
//! the next are packed, and a wait for the device is spent committing the units that have come back.

use super::access::HostAccess;
use super::commit::{self, Arrived};
use super::direct::Regions;
use super::download::{Downloads, Queued, Room};
use super::in_place::Borrowed;
use super::memory::{Memory, Provision};
use super::requirement;
use super::stop::{Declined, Stop};
use super::underflow::{self, LeastResult};
use super::upload::{Packer, UploadRing};
use crate::cache::CopyInUse;
use crate::device::{Access, Buffer, Direction, Event, HostAddress, OpenDevice, PinnedSlice, Progress, Solved};
use crate::op::{Block, Call, Origin, Place, cuts};
use crate::pack::{CopyPool, Scale, Stores};
use crate::plan::{
    Action, Delivery, Download, DownloadId, Fetch, Kernel, Location, Plan, Requirement, Source, Step, Unit, Upload,
    View,
};
use crate::routine::{Intent, Kind, Operand, Routine, Scalar, Trans, Width};
use crate::sys::event_count::spin_until;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// What one thread moves from staging to the heap at a time: a huge page.
const SPILL_CHUNK_BYTES: usize = 2 << 20;

/// An input that the plan does not upload.
pub enum DeviceInput {
    Borrowed(Borrowed),
    Kept(CopyInUse),
}

/// By operand.
pub type DeviceInputs = [Option<DeviceInput>; 2];

/// What a run works with.
#[derive(Clone, Copy)]
pub struct Setup<'a> {
    pub device: &'a OpenDevice,
    pub memory: &'a Memory<'a>,
    pub provision: &'a Provision,
    pub on_device: &'a DeviceInputs,
    pub access: &'a HostAccess,
    pub pool: &'a Arc<CopyPool>,
    pub upload_stores: Stores,
    pub pivot_width: Width,
    pub verifies: bool,
    pub heartbeat: &'a AtomicU64,
}

/// A tile that is final once these events are complete, and whose download straight into C has not been queued.
struct Deferred {
    step: usize,
    id: DownloadId,
    after: Vec<Event>,
}

struct Execution<'a> {
    setup: Setup<'a>,
    plan: &'a Plan,
    /// For each step so far, its event once it has one.
    events: Vec<Option<Event>>,
    uploads: UploadRing<'a>,
    /// The last upload that has been queued, and how many of the plan's are still to come.
    last_upload: Option<Event>,
    uploads_left: usize,
    downloads: Downloads<'a>,
    deferred: VecDeque<Deferred>,
    regions: &'a mut Regions,
    /// While there are any, no unit is committed ahead of its step.
    requirements_left: usize,
    least_result: Option<LeastResult>,
    committed: usize,
}

/// Runs the plan, and leaves the device drained or lost. Gives how many matrices it could register for direct copies.
pub fn execute(setup: Setup) -> Result<usize, Stop> {
    let (plan, mut regions) = (&*setup.provision.plan, Regions::default());
    let (upload_staging, download_staging) = setup.memory.staging_for(plan);
    setup.access.begin(&setup.provision.plan)?;
    let mut execution = Execution {
        setup,
        plan,
        events: Vec::with_capacity(plan.steps.len()),
        uploads: UploadRing::new(upload_staging, plan, setup.pool.pace().copy_threads),
        last_upload: None,
        uploads_left: plan.uploads().count(),
        downloads: Downloads::new(plan, download_staging, setup.pivot_width)?,
        deferred: VecDeque::new(),
        regions: &mut regions,
        requirements_left: plan.steps.iter().filter(|step| matches!(step.action, Action::Require(_))).count(),
        least_result: None,
        committed: 0,
    };
    let ran = execution.run();
    // Queued work must be gone before its buffers are used again.
    setup.device.drain()?;
    ran.map(|()| regions.granted())
}

impl<'a> Execution<'a> {
    fn run(&mut self) -> Result<(), Stop> {
        for step in &self.plan.steps {
            self.setup.heartbeat.fetch_add(1, Relaxed);
            if let Some(id) = step.action.reads() {
                self.await_download(id)?;
            }
            let event = match &step.action {
                Action::Upload(upload) => self.upload(step, upload)?,
                Action::Launch(kernel) => self.launch(step, kernel)?,
                Action::Download(id) => self.download(step, *id)?,
                Action::Require(requirement) => self.require(*requirement).map(|()| None)?,
                // No later step reads a direct tile, and C is best registered once the device has plenty to do.
                Action::Commit(_) if self.is_direct() => None,
                Action::Commit(unit) => self.commit_until(unit + 1).map(|()| None)?,
            };
            self.events.push(event);
        }
        self.download_deferred(self.plan.steps.len())?;
        self.commit_until(self.plan.units.len())
    }

    fn is_direct(&self) -> bool {
        self.plan.variant.transfer.output == Delivery::Direct
    }

    fn buffer(&self, index: usize) -> &'a Buffer {
        &self.setup.provision.buffers[index]
    }

    fn workspace(&self) -> &'a Buffer {
        self.buffer(self.plan.slot_bytes.len())
    }

    fn view(&self, location: Location) -> View<&'a Buffer> {
        match location {
            Location::Slot(view) => view.moved(|slot| (self.buffer(slot.0), self.buffer(slot.0).bytes())),
            Location::InPlace(Origin { operand, row, col }) => {
                let input = match self.setup.on_device[operand as usize].as_ref().expect("the plan does not upload it")
                {
                    DeviceInput::Borrowed(borrowed) => borrowed.view(),
                    DeviceInput::Kept(copy) => copy.view(),
                };
                input.at(row, col, self.plan.operation.entry().elem().input())
            }
        }
    }

    /// The events that the device must wait for before `step`.
    fn prerequisites(&mut self, step: &Step) -> Result<Vec<Event>, Stop> {
        let mut events = Vec::new();
        for earlier in step.prerequisites() {
            if self.events[earlier].is_none() {
                self.download_deferred(earlier)?;
            }
            events.extend(self.events[earlier]);
        }
        Ok(events)
    }

    /// Registers the matrix that `part` is of, unless that has been tried, and says where the part is.
    fn register(&mut self, part: &Block<Origin>, intent: Intent) -> Result<Block, Stop> {
        let operand = part.place.operand;
        let [whole, part] = self.setup.access.with(|arrays| {
            let matrices = arrays.own.matrices();
            [*matrices.whole(operand), *matrices.locate(part, intent)]
        })?;
        self.regions.try_register(self.setup.device, operand, &whole);
        Ok(part)
    }

    fn upload(&mut self, step: &Step, upload: &'a Upload) -> Result<Option<Event>, Stop> {
        let (Setup { device, access, pool, upload_stores: stores, pivot_width, .. }, image) =
            (self.setup, upload.image);
        let buffer = self.buffer(upload.slot.0);
        // The queue runs in order, so only the first copy need wait.
        let mut after = self.prerequisites(step)?;
        let mut direct_cols = image.cols..image.cols;
        if let Source::Matrix(part) = &upload.source
            && self.plan.variant.transfer.fetch(part.place.operand) == Fetch::Direct
            && let block = self.register(part, Intent::In)?
            && let Some((cols, pages)) = self.regions.columns(&block, Access::Read)
        {
            let after = std::mem::take(&mut after);
            // SAFETY: these pages are registered only for reading.
            self.last_upload = Some(unsafe { device.copy_directly(pages, &block, cols.clone(), buffer, &after) }?);
            direct_cols = cols;
        }
        let mut packer = Packer { plan: self.plan, upload, pool, stores, pivot_width, scale: Scale::default() };
        let [before, behind] =
            [0..direct_cols.start, direct_cols.end..image.cols].map(|cols| self.uploads.chunks(image, cols));
        for chunk in before.chain(behind) {
            let room = self.upload_room(chunk.bytes)?;
            access.with(|arrays| packer.pack(arrays, &self.downloads, &chunk, room))??;
            let offset = upload.offset_bytes + chunk.offset_bytes;
            let copy = device.copy(Direction::Up, room, buffer, offset, &std::mem::take(&mut after))?;
            self.uploads.note_queued(copy);
            self.last_upload = Some(copy);
            self.setup.heartbeat.fetch_add(1, Relaxed);
        }
        self.uploads_left -= 1;
        packer.finish().map(|()| self.last_upload)
    }

    fn upload_room(&mut self, bytes: usize) -> Result<PinnedSlice<'a>, Stop> {
        loop {
            match self.uploads.take(bytes) {
                Ok(room) => return Ok(room),
                Err(oldest) => self.commit_while_waiting(oldest)?,
            }
            self.uploads.release_oldest();
        }
    }

    fn launch(&mut self, step: &Step, kernel: &Kernel) -> Result<Option<Event>, Stop> {
        let (device, after) = (self.setup.device, self.prerequisites(step)?);
        let event = match kernel {
            Kernel::Blas(call) => device.launch(&call.moved(|at| self.view(at)), &after)?,
            Kernel::Emulated(call) => {
                device.launch_emulated(&call.moved(|at| self.view(at)), self.workspace(), &after)?
            }
            Kernel::Scale(call, probe) => {
                let beta = self.downloads.normalizer(*probe, call.routine.elem).into();
                device.launch(&Call { beta, ..call.moved(|at| self.view(at)) }, &after)?
            }
            Kernel::Batched(batch) => device.launch_batched(&batch.moved(|at| self.view(at)), &after)?,
            Kernel::Solver(call) => {
                after.into_iter().try_for_each(|event| self.wait(event))?;
                self.setup.access.check()?;
                let (call, workspace) = (call.placed(|at| self.view(at)), self.workspace());
                // SAFETY: a provision's last buffer has the most that the solver has asked for any call of its plan.
                return match unsafe { device.solve(&call, workspace) }? {
                    Solved::Yes => Ok(None),
                    Solved::No => Err(Declined::Failed.into()),
                };
            }
        };
        Ok(Some(event))
    }

    fn require(&mut self, requirement: Requirement) -> Result<(), Stop> {
        let Setup { access, pool, on_device, .. } = self.setup;
        let problem = || self.plan.operation.problem().expect("only a LAPACK call depends on values");
        let unless = |holds: bool, declined| if holds { Ok(()) } else { Err(Stop::Declined(declined)) };
        match requirement {
            Requirement::Uploaded => {
                self.uploads.in_flight().into_iter().try_for_each(|event| self.wait(event))?;
                // A caller that has jumped out of the call may have left its part of the last chunk half packed.
                access.check()?;
            }
            Requirement::CopiesCurrent => {
                for (operand, input) in Operand::ALL.into_iter().zip(on_device) {
                    if let Some(DeviceInput::Kept(copy)) = input {
                        let is_current =
                            access.with(|arrays| copy.is_current(arrays.own.matrices().whole(operand), pool))?;
                        unless(is_current, Declined::StaleCopy)?;
                    }
                }
            }
            Requirement::NoUnderflow => {
                let output = self.plan.variant.transfer.output;
                self.least_result = access.with(|arrays| underflow::check_inputs(&arrays.own, output, pool))??;
            }
            Requirement::NonsingularInput => {
                let diagonal =
                    access.with(|arrays| requirement::diagonal(arrays.own.matrices().whole(Operand::A), problem()))?;
                unless(!diagonal.contains(&Scalar::ZERO), Declined::Failed)?;
            }
            _ => unless(requirement::holds(requirement, &self.downloads, problem()), Declined::Failed)?,
        }
        self.requirements_left -= 1;
        Ok(())
    }

    /// Gives the download's event, if it is queued at once.
    fn download(&mut self, step: &Step, id: DownloadId) -> Result<Option<Event>, Stop> {
        let after = self.prerequisites(step)?;
        if self.is_direct() {
            let after = vec![self.inspect(&self.plan.downloads[id.0])?];
            self.deferred.push_back(Deferred { step: self.events.len(), id, after });
            return Ok(None);
        }
        if id.0 == 0 {
            self.setup.access.with(|arrays| commit::fault_in(&arrays.own, &self.plan.operation, self.setup.pool))?;
        }
        self.queue_download(id, None, &after)
    }

    /// Queues the tile times its own first row, into the column after its last. An Inf or NaN anywhere in the tile
    /// leaves one there.
    fn inspect(&self, Download { image: tile, slot, .. }: &Download) -> Result<Event, Stop> {
        let gemm = Routine::new(self.plan.operation.entry().elem(), Kind::Gemm);
        let product = Call { transb: Trans::T, ..Call::shaped(gemm, tile.rows, 1, tile.cols) };
        let view = self.buffer(slot.0).view(tile.packed_ld());
        Ok(self.setup.device.launch(&product.placed([view, view, view.at(0, tile.cols, tile.format)]), &[])?)
    }

    /// Queues the downloads of the direct tiles up to that of step `last`.
    fn download_deferred(&mut self, last: usize) -> Result<(), Stop> {
        while self.deferred.front().is_some_and(|tile| tile.step <= last) {
            let Deferred { step, id, after } = self.deferred.pop_front().expect("it was there just above");
            let Unit::Tile { block, .. } = &self.plan.units[id.0] else { unreachable!("only tiles are direct") };
            let tile = self.register(block, Intent::Out)?;
            // A copy that waited in the queue behind a hung kernel could reach C long after the call.
            after.iter().try_for_each(|&event| self.commit_while_waiting(event))?;
            self.events[step] = self.queue_download(id, Some(tile), &after)?;
        }
        Ok(())
    }

    /// Queues a download: straight into as much of `tile` as is registered, and the rest to its room.
    fn queue_download(&mut self, id: DownloadId, tile: Option<Block>, after: &[Event]) -> Result<Option<Event>, Stop> {
        let (Download { image, slot, offset_bytes }, device) = (self.plan.downloads[id.0], self.setup.device);
        let (buffer, column_bytes) = (self.buffer(slot.0), image.packed_column_bytes());
        let direct = |regions: &Regions| Some(regions.columns(&tile?, Access::Write)?.0);
        let direct_cols = direct(self.regions).unwrap_or(image.cols..image.cols);
        // The column of findings follows the tile's last, and comes with those before it.
        let staged = [0..direct_cols.start, direct_cols.end..image.cols + usize::from(!direct_cols.is_empty())];
        let room = loop {
            match self.downloads.take((staged[0].len() + staged[1].len()) * column_bytes) {
                Some(room) => break room,
                None => self.commit_until(self.committed + 1)?,
            }
        };
        if let Some(tile) = tile
            && let Some((cols, pages)) = self.regions.columns(&tile, Access::Write)
        {
            self.setup.access.check()?;
            // SAFETY: the tile is a part of the output of a call that does not read C, and whose caller is still
            // waiting.
            unsafe { device.copy_directly(pages, &tile, cols, buffer, after) }?;
        }
        let (mut event, mut filled_bytes) = (None, 0);
        for cols in staged.into_iter().filter(|cols| !cols.is_empty()) {
            let (offset, bytes) = (offset_bytes + cols.start * column_bytes, cols.len() * column_bytes);
            match room {
                Room::Pinned(room) => {
                    event = Some(device.copy(Direction::Down, room.part(filled_bytes, bytes), buffer, offset, after)?)
                }
                Room::Heap { start, staging } => self.spill(buffer, offset..offset + bytes, staging, start, after)?,
            }
            filled_bytes += bytes;
        }
        let start = match room {
            Room::Pinned(room) => room.start(),
            Room::Heap { start, .. } => start,
        };
        self.downloads.note_queued(Queued { event, start, direct_cols });
        Ok(event)
    }

    /// Brings some bytes of a buffer to their room on the heap, a piece at a time.
    fn spill(
        &self,
        buffer: &Buffer,
        bytes: Range<usize>,
        staging: PinnedSlice,
        room: HostAddress,
        after: &[Event],
    ) -> Result<(), Stop> {
        for piece in cuts(bytes.len(), staging.bytes()) {
            let staged = staging.part(0, piece.len());
            self.wait(self.setup.device.copy(Direction::Down, staged, buffer, bytes.start + piece.start, after)?)?;
            let (from, to) = (staged.start(), room.plus(piece.start));
            self.setup.pool.by_ranges(&(0..piece.len()), SPILL_CHUNK_BYTES, |chunk| {
                // SAFETY: the piece has arrived in the staging, and the room was taken for all of the bytes.
                unsafe {
                    from.plus(chunk.start).as_ptr().copy_to_nonoverlapping(to.plus(chunk.start).as_ptr(), chunk.len())
                };
            });
        }
        Ok(())
    }

    fn await_download(&mut self, id: DownloadId) -> Result<(), Stop> {
        let event = self.downloads.get(id).expect("a download is queued before it is read").event;
        event.map_or(Ok(()), |event| self.wait(event))?;
        self.downloads.note_arrival(id);
        Ok(())
    }

    /// Commits units, in order, until so many are in the caller's arrays.
    fn commit_until(&mut self, count: usize) -> Result<(), Stop> {
        let Setup { access, pool, verifies, .. } = self.setup;
        while self.committed < count {
            let ids = self.plan.downloads_of(self.committed);
            self.release_inputs()?;
            ids.clone().try_for_each(|id| self.await_download(DownloadId(id)))?;
            let unit = Arrived { plan: self.plan, unit: self.committed, downloads: &self.downloads, pool };
            if let Some(least_result) = self.least_result {
                least_result.check(&self.downloads.matrix(DownloadId(ids.start)), pool)?;
            }
            if verifies {
                access.with(|arrays| unit.verify(&arrays.own))??;
            }
            access.commit(|arrays| unit.commit(arrays))?;
            self.downloads.release(ids.len());
            self.committed += 1;
        }
        Ok(())
    }

    /// Unregisters A and B if the device is done with them, which takes time that would be spent waiting.
    fn release_inputs(&mut self) -> Result<(), Stop> {
        let last = self.last_upload.filter(|_| self.uploads_left == 0 && self.regions.has_inputs());
        if let Some(last) = last.filter(|&last| self.setup.device.poll(last) == Progress::Over) {
            self.setup.device.wait(last)?;
            // SAFETY: the plan's last upload is complete, and the queue runs in order.
            self.regions.take_inputs().into_iter().for_each(|pages| unsafe { pages.release_now() });
        }
        Ok(())
    }

    /// The last copy of the next unit, if that unit may be committed as soon as it has arrived.
    fn next_arrival(&self) -> Option<Event> {
        let is_due = self.requirements_left == 0 && self.committed < self.plan.units.len();
        self.downloads.get(DownloadId(is_due.then(|| self.plan.downloads_of(self.committed))?.end - 1))?.event
    }

    /// Waits for an event, and until it is over commits the units that have arrived.
    fn commit_while_waiting(&mut self, event: Event) -> Result<(), Stop> {
        while let Some(arrival) = self.next_arrival()
            && self.setup.device.poll(event) == Progress::Pending
            && self.setup.device.poll(arrival) == Progress::Over
        {
            self.commit_until(self.committed + 1)?;
        }
        self.wait(event)
    }

    /// Spins for a while, if there is a core for that, and then sleeps: on an H200 a sleeper wakes up to 0.5 ms late.
    fn wait(&self, event: Event) -> Result<(), Stop> {
        let (device, pace) = (self.setup.device, self.setup.pool.pace());
        if pace.spins {
            spin_until(pace.patience(), || device.poll(event) != Progress::Pending);
        }
        device.wait(event)?;
        self.setup.heartbeat.fetch_add(1, Relaxed);
        Ok(())
    }
}
