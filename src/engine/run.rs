//! One operation on one device: its first-use tests, its methods in turn, the copies that it may read, and its memory.

use super::access::HostAccess;
use super::budget::{Budget, Share};
use super::direct;
use super::execute::{DeviceInput, DeviceInputs, Setup, execute};
use super::in_place::Borrowed;
use super::memory::{Memory, Provision, Release};
use super::self_test::{self, SelfTestResults, Subject};
use super::sizing::Sizing;
use super::staging::CopyTrial;
use super::stats::TransferStats;
use super::stop::{Declined, Stop};
use crate::cache::{CacheState, CopyInUse, DeviceId, Lookup, Lookups};
use crate::check::{self, Grading};
use crate::config::{Emulate, Settings};
use crate::device::select::Opened;
use crate::device::{Fault, Info, OpenDevice, Resumed};
use crate::op::{Call, Fill, Operation, Origin, ValidOperation};
use crate::pack::{CopyPool, Pace, Stores, pages};
use crate::plan::{Delivery, Fetch, Kept, Kernel, Limits, Method, Plan, Planner, TransferMode, Variant};
use crate::routine::{Elem, Kind, Operand, Routine, Width};
use crate::sys::thread_clock;
use crate::watch;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

/// One operation that a caller has handed to a device.
pub struct DeviceTask {
    /// What is asked for. It is not empty.
    pub operation: Operation,
    /// The plan that it was priced by. The engine departs from that only where it must.
    pub variant: Variant,
    /// The methods that its inputs allow.
    pub grading: Grading,
    /// The inputs that the device is to read from its copies, which it makes if they are due.
    pub lookups: Lookups,
    /// Its arrays.
    pub access: HostAccess,
}

/// What the engines of one device have in common.
pub struct Common {
    /// The device, as the cache knows it.
    pub id: DeviceId,
    /// Its memory.
    pub budget: Arc<Budget>,
    /// What its first uses have shown.
    pub self_tests: SelfTestResults,
}

/// What every attempt at one operation works with.
#[derive(Clone, Copy)]
struct Request<'a> {
    operation: &'a Operation,
    access: &'a HostAccess,
    planner: &'a Planner,
    pool: &'a Arc<CopyPool>,
    verifies: bool,
}

/// One set of a device's queues, with the memory that it keeps between calls.
pub struct Engine<'s> {
    device: OpenDevice,
    info: Info,
    settings: &'s Settings,
    common: Arc<Common>,
    memory: Memory<'s>,
    heartbeat: Arc<AtomicU64>,
    upload_stores: Stores,
    /// The solver's, once that has been loaded.
    pivot_width: Width,
}

/// Its life.
impl<'s> Engine<'s> {
    /// Takes charge of an open device, as its first engine.
    pub fn new(opened: Opened, settings: &'s Settings) -> Self {
        let self_tests = SelfTestResults::new(opened.info.label());
        let common = Common { id: DeviceId::unique(), budget: Arc::default(), self_tests };
        Self::with_share(opened, settings, Share::First, Arc::new(common))
    }

    /// Takes charge of one set of a device's queues.
    pub fn with_share(opened: Opened, settings: &'s Settings, share: Share, common: Arc<Common>) -> Self {
        let Opened { device, info, sharers, .. } = opened;
        let device = OpenDevice::new(device);
        // Opening another device has made that one current. A failure will show again at the first run.
        let _ = device.resume();
        let memory = Memory::new(device.clone(), info.clone(), settings, sharers, share, common.budget.clone());
        let (heartbeat, upload_stores, pivot_width) = (Arc::default(), Stores::Cached, Width::Lp64);
        Self { device, info, settings, common, memory, heartbeat, upload_stores, pivot_width }
    }

    /// What it has in common with the device's other engines.
    pub fn common(&self) -> Arc<Common> {
        self.common.clone()
    }

    /// A count that goes up at every sign of progress.
    pub fn heartbeat(&self) -> Arc<AtomicU64> {
        self.heartbeat.clone()
    }

    /// The time on the host's cores that its work has taken so far, on this thread and in the device process.
    pub fn core_seconds(&self) -> f64 {
        thread_clock::seconds() + self.device.remote_core_seconds()
    }

    /// Says what the cuts of the next calls go by, and what they may take of the host.
    pub fn begin_job(&mut self, sizing: Sizing, pace: Pace) {
        self.device.set_patience(pace.patience());
        self.memory.sizing = sizing;
    }

    /// Does what no call should wait for: pins the staging, and finds how best to copy into it,
    /// unless that is `known`. A failure will show again at the first run.
    pub fn warm_up(&mut self, known: Option<CopyTrial>) -> Option<CopyTrial> {
        let overlaps = self.limits().overlaps;
        let staging = self.memory.pin().ok();
        let trial = known.or_else(|| staging.filter(|_| overlaps)?.try_copying())?;
        self.upload_stores = trial.stores;
        Some(trial)
    }

    /// The limits of the whole device, as they are now.
    pub fn limits(&mut self) -> &Limits {
        self.memory.limits()
    }

    /// Whether the device is nearly full while we hold a good part of it.
    pub fn is_crowding(&self) -> bool {
        self.memory.is_crowding()
    }

    /// For a device that no longer works: forgets its memory, and stops watching what it has kept.
    pub fn abandon(&mut self) {
        self.device.abandon();
        self.memory.forget();
    }

    /// Gives back memory.
    pub fn release(&mut self, what: Release) -> Result<(), Fault> {
        self.resume()?;
        self.memory.release(what);
        Ok(())
    }

    fn resume(&mut self) -> Result<(), Fault> {
        self.heartbeat.fetch_add(1, Relaxed);
        if self.device.resume()? == Resumed::AfterReset {
            log::info!("{} has been reset, or has a new process", self.info.label());
            self.memory.forget();
        }
        self.memory.copies.sweep();
        Ok(())
    }
}

/// Its work.
impl Engine<'_> {
    /// Computes a task, by the plans of `planner` where they fit.
    pub fn run(&mut self, task: &DeviceTask, planner: &Planner, pool: &Arc<CopyPool>) -> Result<TransferStats, Stop> {
        let DeviceTask { operation, access, .. } = task;
        let request = Request { operation, access, planner, pool, verifies: self.settings.verify };
        if request.verifies && operation.problem().is_some_and(|problem| !check::can_be_checked(problem)) {
            return Err(Declined::Unverifiable.into());
        }
        access
            .with(|arrays| arrays.own.matrices().outputs().for_each(|it| watch::before_writing(&pages::span(&it))))?;
        self.by_each_method(operation, task.grading, |engine, method| {
            let emulate = engine.allowed_emulation(operation, method, task.variant.emulate)?;
            let variant = Variant { transfer: engine.allowed(task)?, method, emulate, ..task.variant };
            match engine.run_from_copies(request, variant, &task.lookups) {
                // Native kernels need far less room.
                Err(Stop::NoRoom) if emulate != Emulate::Never => {
                    engine.run_from_copies(request, Variant { emulate: Emulate::Never, ..variant }, &task.lookups)
                }
                ended => ended,
            }
        })
    }

    /// Loads and tests what `operation` would begin with, and says how much of what is to `emulate` it would.
    pub fn prepare(&mut self, operation: &Operation, emulate: Emulate) -> Result<Emulate, Stop> {
        self.by_each_method(operation, Grading::Harmless, |engine, method| {
            engine.allowed_emulation(operation, method, emulate)
        })
    }

    /// What is `wanted`, if that has passed its first-use tests, and otherwise native doubles.
    fn allowed_emulation(&mut self, operation: &Operation, method: Method, wanted: Emulate) -> Result<Emulate, Stop> {
        if wanted == Emulate::Never || !self.common.self_tests.emulation().includes(operation) {
            return Ok(Emulate::Never);
        }
        let products = Subject::Emulated(Routine::new(operation.entry().elem(), Kind::Gemm));
        let solver = operation.problem().map(|problem| Subject::EmulatedSolver(check::miniature(problem), method));
        match [products].into_iter().chain(solver).try_for_each(|subject| self.pass(subject)) {
            Err(Stop::Declined(_) | Stop::NoRoom) => Ok(Emulate::Never),
            passed => passed.map(|()| wanted),
        }
    }

    /// Calls `attempt` with each method of the operation that has passed its first-use test, until one succeeds.
    fn by_each_method<T>(
        &mut self,
        operation: &Operation,
        grading: Grading,
        mut attempt: impl FnMut(&mut Self, Method) -> Result<T, Stop>,
    ) -> Result<T, Stop> {
        self.resume()?;
        let Some(problem) = operation.problem() else {
            Subject::all_for(operation).try_for_each(|subject| self.pass(subject))?;
            return attempt(self, Method::Plain);
        };
        self.pivot_width = match self.device.pivot_width() {
            Err(Fault::Unsupported(cause)) => return Err(self.common.self_tests.note_no_solver(&cause).into()),
            width => width?,
        };
        let mut stop = Declined::Lacking.into();
        for &method in Method::all_for(problem).iter().filter(|&&method| grading.allows(method)) {
            match self.pass(Subject::Solver(check::miniature(problem), method)).and_then(|()| attempt(self, method)) {
                Err(Stop::Declined(Declined::Lacking) | Stop::Lacking(..) | Stop::Fault(Fault::Unsupported(_))) => {}
                Err(cause @ (Stop::Declined(Declined::Failed) | Stop::NoRoom)) => stop = cause,
                ended => return ended,
            }
        }
        Err(stop)
    }

    /// Fails unless `subject` has passed its first-use test, which is run now if it must be.
    fn pass(&mut self, subject: Subject) -> Result<(), Stop> {
        let common = self.common.clone();
        common.self_tests.require(subject, || {
            let mut limits = self.memory.job_limits();
            // Short inner sums would hide a fixed count of bits.
            limits.tile.take_if(|_| matches!(subject, Subject::Emulated(_)));
            let (planner, pool) = (Planner::new(limits), CopyPool::alone());
            let (in_place, verifies) = (planner.limits().in_place, self.settings.verify && subject.is_kernel());
            self_test::passes(subject, in_place, |arrays, variant| {
                let operation = &arrays.operation();
                let (stats, committed) = HostAccess::during(arrays, |access| {
                    let request = Request { operation, access, planner: &planner, pool: &pool, verifies };
                    self.attempt(request, variant, Default::default())
                });
                stats.and_then(|stats| if committed > 0 { Ok(stats) } else { Err(Stop::NoRoom) })
            })
        })
    }

    /// The task's transfer mode, with staging wherever its matrices, the settings or the device rule another way out.
    fn allowed(&mut self, task: &DeviceTask) -> Result<TransferMode, Stop> {
        let Some(call) = placed_call(&task.access)? else { return Ok(TransferMode::STAGED) };
        let (mut transfer, elem) = (task.variant.transfer, call.routine.elem);
        let suits = |operand| call.operands().contains(&operand) && direct::suits(&call.block(operand));
        for (fetch, operand) in transfer.inputs.iter_mut().zip([Operand::A, Operand::B]) {
            if *fetch == Fetch::Direct && !suits(operand) {
                *fetch = Fetch::Staged;
            }
        }
        let is_standard = Elem::STANDARD.contains(&elem);
        transfer.output = match transfer.output {
            // Verification judges a whole tile before C changes.
            _ if self.settings.verify => Delivery::Staged,
            Delivery::Direct if Delivery::may_be_direct(&call) && is_standard && suits(Operand::C) => Delivery::Direct,
            Delivery::Direct | Delivery::Added => Delivery::by_host(&call),
            Delivery::Staged => Delivery::Staged,
        };
        let staged = transfer.without(Fetch::Direct);
        if transfer == staged {
            return Ok(staged);
        }
        let gemm = Routine::new(if is_standard { elem } else { Elem::S }, Kind::Gemm);
        match self.pass(Subject::Kernel(gemm)).and_then(|()| self.pass(Subject::DirectCopies(gemm))) {
            Err(Stop::Declined(_) | Stop::NoRoom | Stop::Fault(Fault::OutOfMemory(_))) => Ok(staged),
            passed => passed.map(|()| transfer),
        }
    }

    /// Runs an operation on the device's copies of the inputs in `lookups`, or else without any.
    fn run_from_copies(
        &mut self,
        request: Request,
        variant: Variant,
        lookups: &Lookups,
    ) -> Result<TransferStats, Stop> {
        let (mut stats, mut on_device) = (TransferStats::default(), DeviceInputs::default());
        for (operand, lookup) in lookups.iter() {
            on_device[operand as usize] = self.copy_of(request, operand, lookup, &mut stats)?.map(DeviceInput::Kept);
        }
        let kept = Kept::of(|operand| on_device[operand as usize].is_some());
        if kept != Kept::NONE {
            match self.attempt(request, Variant { transfer: variant.transfer.keeping(kept), ..variant }, on_device) {
                Err(Stop::Declined(Declined::StaleCopy)) => self.memory.copies.sweep(),
                Err(Stop::NoRoom) => self.memory.copies.shrink(0),
                ended => {
                    stats += ended?;
                    return Ok(stats);
                }
            }
        }
        stats += self.attempt(request, variant, Default::default())?;
        Ok(stats)
    }

    /// The copy that one input can be read from. One that is due is made now.
    fn copy_of(
        &mut self,
        request: Request,
        operand: Operand,
        lookup: &Lookup,
        stats: &mut TransferStats,
    ) -> Result<Option<CopyInUse>, Stop> {
        let input = request.access.with(|arrays| *arrays.own.matrices().whole(operand))?;
        match lookup.state(Some(self.common.id)) {
            CacheState::Passing => return Ok(None),
            CacheState::Kept => return Ok(self.memory.copies.find(lookup, &input)),
            CacheState::Returning { .. } => {}
        }
        let plan = Plan::copy_of(lookup.matrix().placed(Origin::of(lookup.operand)), request.operation);
        let Some(provision) = self.memory.room_to_keep(plan, &lookup.matrix())? else {
            lookup.turn_away(Stop::NoRoom);
            return Ok(None);
        };
        let Some(watched) = request.access.with(|arrays| lookup.watch(arrays.enclosing.whole(lookup.operand)))? else {
            return Ok(None);
        };
        *stats += self.execute(request, &provision, &Default::default()).inspect_err(|stop| lookup.turn_away(stop))?;
        self.memory.copies.add(watched, self.common.id, provision.buffers[0].clone());
        Ok(self.memory.copies.find(lookup, &input).map(CopyInUse::fresh))
    }

    /// Runs one plan of an operation. `on_device` has the inputs that are kept.
    fn attempt(
        &mut self,
        request: Request,
        mut variant: Variant,
        mut on_device: DeviceInputs,
    ) -> Result<TransferStats, Stop> {
        if variant.transfer.inputs.contains(&Fetch::InPlace) {
            // SAFETY: the caller is waiting, and once it withdraws its arrays nothing that kernels have read is
            // committed.
            let borrow = |call| unsafe { Borrowed::inputs_of(&call, &self.device, &self.info) };
            match placed_call(request.access)?.and_then(borrow) {
                Some(inputs) => {
                    on_device.iter_mut().zip(inputs).for_each(|(place, it)| *place = Some(DeviceInput::Borrowed(it)))
                }
                None => variant.transfer = variant.transfer.without(Fetch::InPlace),
            }
        }
        if request.operation.problem().is_some() {
            // Which kernels it has does not depend on the memory.
            let limits = Limits::of_memory(usize::MAX);
            let (planner, operation) = (request.planner, request.operation);
            let plan =
                planner.plan(operation, variant).or_else(|| Plan::new(operation, &limits, variant).map(Arc::new));
            blas_kernels(&*plan.ok_or(Stop::NoRoom)?)
                .into_iter()
                .try_for_each(|kernel| self.pass(Subject::Kernel(kernel)))?;
        }
        let began = Instant::now();
        let provision = self.memory.provision(request.planner, request.operation, variant)?;
        let allocating_seconds = began.elapsed().as_secs_f64();
        log::trace!(
            "{}: {} units, {variant:?}, {:?}",
            request.operation,
            provision.plan.units.len(),
            request.pool.pace()
        );
        let ran = self.execute(request, &provision, &on_device);
        drop(on_device);
        match ran {
            Ok(_) => self.keep_factors(request, &provision),
            // The vendor's library wants the room.
            Err(Stop::Fault(Fault::OutOfMemory(_))) => {
                self.memory.squeeze(&provision.plan);
                self.memory.copies.shrink(0);
            }
            // The fault may lie in a copy.
            Err(Stop::Rejected) => self.memory.copies.shrink(0),
            Err(_) => {}
        }
        ran.map(|stats| TransferStats { allocating_seconds, ..stats })
    }

    fn execute(
        &self,
        request: Request,
        provision: &Provision,
        on_device: &DeviceInputs,
    ) -> Result<TransferStats, Stop> {
        let Self { device, memory, heartbeat, upload_stores, pivot_width, .. } = self;
        let (Request { operation, access, pool, verifies, .. }, upload_stores, pivot_width) =
            (request, *upload_stores, *pivot_width);
        let registered = execute(Setup {
            device,
            memory,
            provision,
            on_device,
            access,
            pool,
            upload_stores,
            pivot_width,
            verifies,
            heartbeat,
        })?;
        let spared_bytes = |input: &DeviceInput| match input {
            DeviceInput::Borrowed(_) => None,
            // Tiles would have left out the half that is not stored.
            DeviceInput::Kept(copy) => copy.spared().map(|matrix| {
                matrix.packed_bytes() / if matrix.fill != Fill::Full && operation.call().is_some() { 2 } else { 1 }
            }),
        };
        Ok(TransferStats {
            upload_bytes: provision.plan.upload_bytes() as u64,
            download_bytes: provision.plan.download_bytes() as u64,
            kept_bytes: on_device.iter().flatten().filter_map(spared_bytes).sum::<usize>() as u64,
            registered,
            is_emulated: provision.plan.is_emulated(),
            allocating_seconds: 0.0,
        })
    }

    /// Keeps the factors that a plan has left on the device, if that is likely to pay. The caller is still waiting, so
    /// it cannot have changed its own.
    fn keep_factors(&mut self, request: Request, provision: &Provision) {
        let Some(slot) = provision.plan.factors.filter(|_| self.settings.keeps()) else { return };
        if !self.memory.may_keep(&request.operation.input(Operand::A)) {
            return;
        }
        let watched = request.access.with(|arrays| {
            let factors = arrays.own.matrices().whole(Operand::A);
            Lookup::of_factor(factors)?.watch(factors)
        });
        if let Ok(Some(watched)) = watched {
            self.memory.surrender(&provision.buffers[slot.0]);
            self.memory.copies.add(watched, self.common.id, provision.buffers[slot.0].clone());
        }
    }
}

/// The level-3 call with its addresses, if that is what the operation is.
fn placed_call(access: &HostAccess) -> Result<Option<Call>, Stop> {
    access.with(|arrays| match arrays.own {
        ValidOperation::Blas(call) => Some(*call),
        ValidOperation::Lapack(_) | ValidOperation::Batch(_) => None,
    })
}

/// The BLAS routines that a plan launches.
fn blas_kernels(plan: &Plan) -> BTreeSet<Routine> {
    let routine = |kernel: &Kernel| match kernel {
        Kernel::Blas(call) | Kernel::Emulated(call) | Kernel::Scale(call, _) => Some(call.routine),
        Kernel::Batched(_) | Kernel::Solver(_) => None,
    };
    plan.kernels().filter_map(routine).collect()
}
