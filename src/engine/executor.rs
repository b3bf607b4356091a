//! One call on one device: the checks that come first, its memory, its run, and clearing up after it.

use super::crew::{Caller, Crew, Pace};
use super::direct::{self, Regions};
use super::drain::drain;
use super::in_place::Borrowed;
use super::keep::{Copies, Reading, Sighting, Sightings, Standing};
use super::ledger::{Ledger, Loan};
use super::memory::{Memory, Provision, Release};
use super::run::Ran;
use super::shared::{Checked, Lane, Shared, Verdict};
use super::sizing::Sizing;
use super::staging::CopyTrial;
use super::stop::Stop;
use super::{check, direct_check, pages, run, uploads};
use crate::config::Settings;
use crate::device::select::Opened;
use crate::device::{Device, Fault, Info, Resumed};
use crate::op::{Block, Call};
use crate::pack::Stores;
use crate::plan::{Delivery, Fetch, Kept, Limits, Queue, Ways};
use crate::routine::{Elem, Family, Operand, Routine};
use crate::watch;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// What a finished call sent over the link.
#[derive(Clone, Copy, Debug, Default)]
pub struct Effort {
    /// Bytes sent to the device.
    pub upload_bytes: u64,
    /// Bytes fetched from it.
    pub download_bytes: u64,
    /// Bytes that were not sent, since the device had kept them.
    pub kept_bytes: u64,
}

impl std::ops::AddAssign for Effort {
    fn add_assign(&mut self, other: Self) {
        self.upload_bytes += other.upload_bytes;
        self.download_bytes += other.download_bytes;
        self.kept_bytes += other.kept_bytes;
    }
}

/// The inputs of a call that its plan does not upload.
#[derive(Default)]
struct AtHand {
    borrowed: Option<Borrowed>,
    /// By operand.
    kept: [Option<Reading>; 2],
}

/// The kernels that `routine` runs on.
pub fn kernels_of(routine: Routine) -> impl Iterator<Item = Routine> {
    let besides_gemm = match routine.kind.family() {
        Family::General | Family::Symmetric | Family::RankK => None,
        Family::Triangular => Some(routine),
    };
    std::iter::once(routine.gemm()).chain(besides_gemm)
}

/// One set of a device's queues, with the memory that it keeps between calls.
pub struct Engine<'s> {
    pub(super) device: Box<dyn Device>,
    info: Info,
    pub(super) settings: &'s Settings,
    pub(super) shared: Arc<Shared>,
    pub(super) memory: Memory<'s>,
    pub(super) heartbeat: Arc<AtomicU64>,
    pub(super) upload_stores: Stores,
}

impl<'s> Engine<'s> {
    /// Takes charge of an open device, as its first lane.
    pub fn new(opened: Opened, settings: &'s Settings) -> Self {
        Self::in_lane(opened, settings, Lane::First, Arc::default())
    }

    /// Takes charge of one lane of a device.
    pub fn in_lane(opened: Opened, settings: &'s Settings, lane: Lane, shared: Arc<Shared>) -> Self {
        let Opened { mut device, info, sharers, .. } = opened;
        // Opening another device has made that one current. A failure will show again at the first run.
        let _ = device.resume();
        let memory = Memory::new(info.clone(), settings, sharers, lane, shared.clone());
        Self { device, info, settings, shared, memory, heartbeat: Arc::default(), upload_stores: Stores::Cached }
    }

    /// What it has in common with the device's other lanes.
    pub fn shared(&self) -> Arc<Shared> {
        self.shared.clone()
    }

    /// A count that goes up at every sign of progress.
    pub fn heartbeat(&self) -> Arc<AtomicU64> {
        self.heartbeat.clone()
    }

    /// Says what the cuts of the next calls go by, and what they may take of the host.
    pub fn begin_job(&mut self, sizing: Sizing, pace: Pace) {
        self.device.set_patience(pace.patience());
        self.memory.sizing = sizing;
    }

    /// Does what no call should wait for: pins the staging, and finds how best to copy into it,
    /// unless that is `known`. A failure will show again at the first run.
    pub fn warm_up(&mut self, known: Option<CopyTrial>) -> Option<CopyTrial> {
        let _ = self.memory.pin(&mut *self.device);
        let overlaps = self.limits().overlaps;
        let trial = match known {
            Some(trial) => trial,
            None if overlaps => self.memory.staging()?.try_copying()?,
            None => return None,
        };
        self.upload_stores = trial.stores;
        Some(trial)
    }

    /// Runs a valid call that is not degenerate. It goes by `ways` as far as its matrices allow. The
    /// inputs in `sightings` are read from their copies, which are made if they are due.
    ///
    /// # Safety
    /// Until the ledger is withdrawn, the call's matrices are as BLAS requires, and so are those of
    /// the call that was sighted, of which this may be a part.
    pub unsafe fn run(&mut self, call: &Call, ways: Ways, sightings: &Sightings, loan: &Loan) -> Result<Effort, Stop> {
        self.prepare(call.routine, loan.ledger)?;
        let ways = self.allowed(call, ways)?;
        watch::before_writing(&pages::span(&call.block(Operand::C)));
        let (mut effort, mut at_hand) = (Effort::default(), AtHand::default());
        for (operand, sighting) in sightings.within(call).iter() {
            // SAFETY: as this function requires.
            at_hand.kept[operand as usize] = unsafe { self.kept(sighting, &call.block(operand), loan, &mut effort) }?;
        }
        let kept = Kept::of(|operand| at_hand.kept[operand as usize].is_some());
        if kept != Kept::NONE {
            // SAFETY: as this function requires, and each kept input has its reading.
            match unsafe { self.run_planned(call, ways.keeping(kept), at_hand, loan, &mut effort) } {
                Ok(Ran::ToTheEnd) => return Ok(effort),
                Ok(Ran::OnAStaleCopy) => self.memory.copies.sweep(&mut *self.device),
                Err(Stop::NoRoom) => self.memory.copies.shrink(&mut *self.device, 0),
                Err(stop) => return Err(stop),
            }
        }
        // SAFETY: as this function requires.
        effort += unsafe { self.run_unchecked(call, ways, loan) }?;
        Ok(effort)
    }

    /// The reading of `input` from the copy of a sighted matrix that holds it. A copy that is due is made now.
    ///
    /// # Safety
    /// The input that was sighted is readable while it is on loan.
    unsafe fn kept(
        &mut self,
        sighting: &Sighting,
        input: &Block,
        loan: &Loan,
        effort: &mut Effort,
    ) -> Result<Option<Reading>, Stop> {
        match sighting.standing(Some(&self.shared)) {
            Standing::Passing => Ok(None),
            Standing::Kept => Ok(self.memory.copies.find(sighting, input)),
            Standing::Returning { .. } => {
                // SAFETY: an input that is returning is the whole matrix.
                let reading = unsafe { self.copy(sighting, input, loan) }?;
                effort.upload_bytes += reading.as_ref().map_or(0, |_| sighting.matrix().packed_bytes() as u64);
                Ok(reading)
            }
        }
    }

    /// Watches a matrix, and then uploads it to stay. Leaves the device drained, or lost.
    ///
    /// # Safety
    /// All of it is readable while it is on loan.
    unsafe fn copy(&mut self, sighting: &Sighting, input: &Block, loan: &Loan) -> Result<Option<Reading>, Stop> {
        let (device, matrix) = (&mut *self.device, sighting.matrix());
        self.memory.pin(device)?;
        let fits_staging = self.memory.staging().is_some_and(|staging| uploads::can_send_whole(&matrix, staging));
        let room = if fits_staging { self.memory.room_to_keep(device, &matrix)? } else { None };
        let Some(buffer) = room else {
            sighting.turn_away();
            return Ok(None);
        };
        let staging = self.memory.staging().expect("it was pinned above");
        // SAFETY: as this function requires. The buffer has the packed size, and stays until the drain.
        let sent = unsafe {
            sighting.watch(loan).and_then(|watched| {
                let Some(watched) = watched else { return Ok(None) };
                uploads::send_whole(
                    device,
                    staging,
                    self.upload_stores,
                    loan,
                    &self.heartbeat,
                    watched.matrix(),
                    buffer,
                )?;
                Ok(Some(watched))
            })
        };
        drain(device)?;
        let Ok(Some(watched)) = sent else {
            // SAFETY: it was allocated above, and nothing is queued.
            unsafe { device.release(buffer) };
            return sent.map(|_| None).inspect_err(|_| sighting.turn_away());
        };
        self.memory.copies.add(watched, self.shared.id(), buffer, matrix.packed_bytes());
        Ok(self.memory.copies.find(sighting, input).map(Reading::fresh))
    }

    /// Makes sure that the device is still ours, and that the kernels of `routine` have passed their check.
    pub fn prepare(&mut self, routine: Routine, ledger: &Ledger) -> Result<(), Stop> {
        self.resume()?;
        for kernel in kernels_of(routine) {
            let checked = Checked::Kernel(kernel);
            if self.shared.verdict(checked).is_none() {
                ledger.check()?;
                let verdict = self.check_kernel(kernel)?;
                self.shared.note(checked, verdict);
            }
            if self.shared.verdict(checked) == Some(Verdict::Failed) {
                return Err(Stop::Untrusted(kernel));
            }
        }
        Ok(())
    }

    fn check_kernel(&mut self, kernel: Routine) -> Result<Verdict, Stop> {
        let (ledger, crew) = (&Ledger::default(), &Crew::new(Pace::QUIET, Caller::Absent));
        let fetch = if self.limits().in_place { Fetch::InPlace } else { Fetch::Staged };
        let ways = Ways { inputs: [fetch; 2], output: Delivery::Staged };
        // SAFETY: the check owns its matrices, and waits for the run.
        let run = |call: &Call| unsafe { self.run_unchecked(call, ways, &Loan { ledger, crew }) }.map(drop);
        match check::passes(kernel, run) {
            Err(Stop::Fault(Fault::Unsupported(cause))) => Err(Stop::Lacking(kernel, cause)),
            passed => passed.map(Verdict::from_success),
        }
    }

    /// `ways`, with staging wherever the call's matrices, the settings or the device rule another out.
    fn allowed(&mut self, call: &Call, mut ways: Ways) -> Result<Ways, Fault> {
        for (fetch, operand) in ways.inputs.iter_mut().zip([Operand::A, Operand::B]) {
            if *fetch == Fetch::Direct && !(call.operands().contains(&operand) && direct::suits(&call.block(operand))) {
                *fetch = Fetch::Staged;
            }
        }
        let fits_direct = || {
            Delivery::may_be_direct(call)
                && Elem::STANDARD.contains(&call.routine.elem)
                && direct::suits(&call.block(Operand::C))
        };
        ways.output = match ways.output {
            // Verification judges a whole tile before C changes.
            _ if self.settings.verify => Delivery::Staged,
            Delivery::Direct if fits_direct() => Delivery::Direct,
            Delivery::Direct | Delivery::Added => Delivery::by_host(call),
            Delivery::Staged => Delivery::Staged,
        };
        let staged = ways.without(Fetch::Direct);
        Ok(if ways == staged || self.copies_directly()? { ways } else { staged })
    }

    /// Whether direct copies have passed their check, which is run now if it must be.
    fn copies_directly(&mut self) -> Result<bool, Fault> {
        if let Some(verdict) = self.shared.verdict(Checked::DirectCopies) {
            return Ok(verdict == Verdict::Passed);
        }
        let verdict = match direct_check::run(&mut *self.device) {
            Ok(Some(verdict)) => verdict,
            Ok(None) | Err(Fault::OutOfMemory(_)) => return Ok(false),
            Err(fault @ (Fault::Unsupported(_) | Fault::Lost(_) | Fault::Died(_))) => return Err(fault),
        };
        let is_first = self.shared.note(Checked::DirectCopies, verdict);
        if is_first && verdict == Verdict::Failed {
            log::warn!("on {}, copies without staging fail their check; staging every copy.", self.info.label());
        }
        Ok(verdict == Verdict::Passed)
    }

    pub(super) fn resume(&mut self) -> Result<(), Fault> {
        self.heartbeat.fetch_add(1, Relaxed);
        match self.device.resume()? {
            Resumed::Intact => {}
            Resumed::AfterReset => {
                log::info!("{} has been reset, or has a new process", self.info.label());
                self.memory.forget();
            }
        }
        self.memory.copies.sweep(&mut *self.device);
        Ok(())
    }

    /// The limits of the whole device, as they are now.
    pub fn limits(&mut self) -> &Limits {
        self.memory.limits(&mut *self.device)
    }

    /// Whether the device is nearly full while we hold a good part of it.
    pub fn is_crowding(&mut self) -> bool {
        self.memory.is_crowding(&mut *self.device)
    }

    /// For a device that is lost: stops watching what it has kept.
    pub fn abandon_copies(&mut self) {
        self.memory.copies = Copies::default();
    }

    /// Gives back memory.
    pub fn release(&mut self, what: Release) -> Result<(), Fault> {
        self.resume()?;
        self.memory.release(&mut *self.device, what);
        Ok(())
    }

    /// Runs a call without asking whether its kernels and its ways have passed their checks.
    ///
    /// # Safety
    /// As for [`run`](Self::run).
    unsafe fn run_unchecked(&mut self, call: &Call, ways: Ways, loan: &Loan) -> Result<Effort, Stop> {
        loan.ledger.check()?;
        let borrowed = if ways.inputs.contains(&Fetch::InPlace) {
            // SAFETY: the inputs are on loan. Kernels only read them, and once the ledger is withdrawn,
            // nothing that they have read is committed.
            unsafe { Borrowed::new(&mut *self.device, &self.info, call) }
        } else {
            None
        };
        let ways = if borrowed.is_some() { ways } else { ways.without(Fetch::InPlace) };
        let mut effort = Effort::default();
        // SAFETY: the matrices are as `run` requires, and inputs are read in place only if they were borrowed.
        unsafe { self.run_planned(call, ways, AtHand { borrowed, ..AtHand::default() }, loan, &mut effort) }?;
        Ok(effort)
    }

    /// Runs a call, and then lets go of its inputs. Leaves the device drained, or lost.
    ///
    /// # Safety
    /// As for [`run`](Self::run). `at_hand` has each input of this call that `ways` does not upload.
    unsafe fn run_planned(
        &mut self,
        call: &Call,
        ways: Ways,
        at_hand: AtHand,
        loan: &Loan,
        effort: &mut Effort,
    ) -> Result<Ran, Stop> {
        // SAFETY: as this function requires.
        let result = unsafe { self.execute(call, ways, &at_hand, loan, effort) };
        if let Some(borrowed) = at_hand.borrowed {
            // SAFETY: this device lent them. It has been drained, or is lost and runs nothing more.
            unsafe { borrowed.give_back(&mut *self.device) };
        }
        drop(at_hand.kept);
        // The vendor's library wants the room, or the fault may lie in a copy.
        if let Err(Stop::Fault(Fault::OutOfMemory(_)) | Stop::Rejected) = result {
            self.memory.copies.shrink(&mut *self.device, 0);
        }
        result
    }

    /// # Safety
    /// As for [`run_planned`](Self::run_planned).
    unsafe fn execute(
        &mut self,
        call: &Call,
        ways: Ways,
        at_hand: &AtHand,
        loan: &Loan,
        effort: &mut Effort,
    ) -> Result<Ran, Stop> {
        let Provision { plan, slots } = self.memory.provision(&mut *self.device, &call.shape(), ways)?;
        log::trace!("{call}: {}, {ways:?}, {:?}", plan.form, loan.crew.pace());
        loan.ledger.begin(plan.clone());
        let mut regions = Regions::default();
        let setup = run::Setup {
            device: &mut *self.device,
            call,
            plan: &plan,
            slots: &slots,
            staging: self.memory.staging().expect("a provision pins it"),
            borrowed: at_hand.borrowed.as_ref(),
            kept: &at_hand.kept,
            regions: &mut regions,
            loan,
            upload_stores: self.upload_stores,
            verifies: self.settings.verify,
            heartbeat: &self.heartbeat,
        };
        // SAFETY: the matrices are as `run` requires, and the plan was made for these slots and this staging.
        let result = unsafe { run::execute(setup) };
        // Queued work must be gone before its buffers are used again.
        let drained = drain(&mut *self.device);
        // SAFETY: nothing is queued, or the device is lost and runs nothing more.
        unsafe { regions.release_all(&mut *self.device) };
        drained?;
        if let Err(Stop::Fault(Fault::OutOfMemory(_))) = result {
            self.memory.squeeze(&mut *self.device, &plan);
        }
        if result == Ok(Ran::ToTheEnd) {
            *effort += Effort {
                upload_bytes: plan.copied_bytes(Queue::Upload) as u64,
                download_bytes: plan.copied_bytes(Queue::Download) as u64,
                kept_bytes: at_hand.kept.iter().flatten().map(Reading::spared_bytes).sum::<usize>() as u64,
            };
        }
        result
    }
}
