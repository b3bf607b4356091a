//! Executes plans on one device, and says what is left when it cannot.

mod bell;
mod check;
mod clock;
mod crew;
mod direct;
mod gauge;
mod in_place;
mod ledger;
mod pages;
mod pool;
mod run;
mod shared;
mod staging;
mod verify;

pub use bell::Bell;
pub use clock::thread_seconds;
pub use crew::{Caller, Crew, MOST_HANDS, Pace};
pub use gauge::copy_rate;
pub use ledger::Ledger;
pub use shared::{Lane, Shared};
pub use staging::CopyTrial;

use crate::config::{Memory, Settings};
use crate::device::select::Opened;
use crate::device::{Access, Buffer, Class, Device, Fault, Info};
use crate::op::Call;
use crate::pack::Stores;
use crate::plan::{BLOCK_BYTES, Delivery, Fetch, Limits, Plan, Queue, Ways};
use crate::routine::{Elem, Kind, Operand, Routine};
use direct::Regions;
use in_place::Borrowed;
use pool::Pool;
use shared::Checked;
use staging::Staging;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// How long a reading of the free memory, or a shortage of it, is believed.
const LIMITS_LIFETIME: Duration = Duration::from_secs(1);
/// Holding less than this leaves a vendor's library no better off, and makes tiles uselessly small.
const LEAST_SQUEEZE_BYTES: usize = 1 << 20;
/// When allocations fail even at this size, the call is given up.
const LEAST_BUFFER_BYTES: usize = 4096;
/// A further lane's blocks are at most this large, which keeps its staging to 24 MiB.
const FURTHER_BLOCK_BYTES: usize = 8 << 20;
/// A device is nearly full when less than one part in this many is free.
const CROWDED_PARTS: usize = 32;

/// Why the engine did not finish a call. The [`Ledger`] says how far it came.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Stop {
    /// The device failed.
    #[error("{0}")]
    Fault(#[from] Fault),
    /// The device's answers in this type have failed their first check.
    #[error("{0} answers wrongly, or with too little precision")]
    Untrusted(Routine),
    /// A tile failed `OFFBLAS_VERIFY`'s test.
    #[error("a result failed verification")]
    Rejected,
    /// Not even small tiles fit.
    #[error("too little device memory")]
    NoRoom,
    /// The caller has taken its matrices back.
    #[error("the call was withdrawn")]
    Revoked,
}

/// What a finished call sent over the link.
#[derive(Clone, Copy, Debug, Default)]
pub struct Effort {
    /// Bytes sent to the device.
    pub upload_bytes: u64,
    /// Bytes fetched from it.
    pub download_bytes: u64,
}

impl std::ops::AddAssign for Effort {
    fn add_assign(&mut self, other: Self) {
        self.upload_bytes += other.upload_bytes;
        self.download_bytes += other.download_bytes;
    }
}

/// The caller's matrices, and the threads that may copy them.
pub struct Loan<'a> {
    /// Says whether the engine may still touch them, and notes what reaches C.
    pub ledger: &'a Ledger,
    /// Copies them.
    pub crew: &'a Arc<Crew>,
}

/// How much of an engine's memory to give back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Release {
    /// What it holds on the device, which is quick to get again.
    DeviceMemory,
    /// Its staging too, which the next call must pin again.
    Everything,
}

/// The limits of a plan on a device with so much memory free, of which a share goes to each of `sharers`.
pub fn limits(info: &Info, settings: &Settings, free_bytes: usize, sharers: usize) -> Limits {
    let free_bytes = free_bytes as f64 / sharers as f64;
    let memory_bytes = match settings.memory {
        Memory::Share(share) => share * free_bytes,
        Memory::Bytes(bytes) => free_bytes.min(bytes as f64),
    };
    Limits {
        memory_bytes: memory_bytes as usize,
        largest_buffer_bytes: info.largest_buffer_bytes,
        tile: settings.tile,
        overlaps: info.class != Class::Cpu || !settings.in_place,
        in_place: info.reads_in_place && settings.in_place,
    }
}

/// The kernels that `routine` runs on.
pub fn kernels_of(routine: Routine) -> impl Iterator<Item = Routine> {
    std::iter::once(routine.gemm()).chain(matches!(routine.kind, Kind::Trmm | Kind::Trsm).then_some(routine))
}

/// Waits until nothing is queued. A device on which that cannot be known is lost.
fn drain(device: &mut dyn Device) -> Result<(), Fault> {
    const TRIES: usize = 8;
    let mut tries = std::iter::repeat_with(|| device.drain()).take(TRIES);
    let verdict = tries.find(|result| !matches!(result, Err(Fault::OutOfMemory(_))));
    verdict.unwrap_or(Err(Fault::OutOfMemory("every wait".into()))).map_err(|fault| Fault::Lost(fault.to_string()))
}

/// A plan, and what it was made from. Programs repeat their calls.
struct Planned {
    call: Call<()>,
    limits: Limits,
    plan: Arc<Plan>,
}

/// One set of a device's queues, with the memory that it keeps between calls.
pub struct Engine<'s> {
    device: Box<dyn Device>,
    info: Info,
    sharers: usize,
    settings: &'s Settings,
    lane: Lane,
    shared: Arc<Shared>,
    heartbeat: Arc<AtomicU64>,
    pool: Pool,
    staging: Option<Staging>,
    upload_stores: Stores,
    limits: Option<(Limits, Instant)>,
    last: Option<Planned>,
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
        Self {
            device,
            info,
            sharers,
            settings,
            lane,
            shared,
            heartbeat: Arc::default(),
            pool: Pool::default(),
            staging: None,
            upload_stores: Stores::Cached,
            limits: None,
            last: None,
        }
    }

    /// What it has in common with the device's other lanes.
    pub fn shared(&self) -> Arc<Shared> {
        self.shared.clone()
    }

    /// A count that goes up at every sign of progress.
    pub fn heartbeat(&self) -> Arc<AtomicU64> {
        self.heartbeat.clone()
    }

    /// Does what no call should wait for: pins the staging, and finds how best to copy into it,
    /// unless that is `known`. A failure will show again at the first run.
    pub fn warm_up(&mut self, known: Option<CopyTrial>) -> Option<CopyTrial> {
        let _ = self.pin();
        let copies = self.limits().overlaps;
        let trial = known.or_else(|| self.staging.as_mut().filter(|_| copies)?.try_copying());
        self.upload_stores = trial.map_or(self.upload_stores, |trial| trial.stores);
        trial
    }

    fn pin(&mut self) -> Result<(), Fault> {
        /// The widest element, and the most rows that aligning a column adds.
        const ELEMENT_BYTES: usize = 16;
        const PADDING_ROWS: usize = 32;
        if self.staging.is_some() {
            return Ok(());
        }
        let limits = *self.limits();
        let largest = match self.lane {
            Lane::First => BLOCK_BYTES,
            Lane::Further { .. } => FURTHER_BLOCK_BYTES,
        };
        // A plan holds at least three blocks on the device.
        let by_memory = (limits.memory_bytes / 3).max(LEAST_SQUEEZE_BYTES);
        let by_tile = limits.tile.map_or(usize::MAX, |edge| (edge + PADDING_ROWS) * (edge + 1) * ELEMENT_BYTES);
        let block_bytes = largest.min(by_memory).min(by_tile).min(limits.largest_buffer_bytes / 3);
        self.staging = Some(pages::near_node(self.info.numa_node, || Staging::pin(&mut *self.device, block_bytes))?);
        Ok(())
    }

    /// Runs a valid call that is not degenerate. It goes by `ways` as far as its matrices allow.
    ///
    /// # Safety
    /// The call's matrices are as BLAS requires until the ledger is withdrawn.
    pub unsafe fn run(&mut self, call: &Call, ways: Ways, loan: &Loan) -> Result<Effort, Stop> {
        self.prepare(call.routine, loan.ledger)?;
        let ways = self.allowed(call, ways)?;
        // SAFETY: as this function requires.
        unsafe { self.run_unchecked(call, ways, loan) }
    }

    /// Makes sure that the device is still ours, and that the kernels of `routine` have passed their check.
    pub fn prepare(&mut self, routine: Routine, ledger: &Ledger) -> Result<(), Stop> {
        self.resume()?;
        for kernel in kernels_of(routine) {
            if self.shared.verdict(Checked::Kernel(kernel)).is_none() {
                ledger.check()?;
                let (ledger, crew) = (&Ledger::default(), &Crew::new(Pace::QUIET, Caller::Absent));
                let fetch = if self.limits().in_place { Fetch::InPlace } else { Fetch::Staged };
                let ways = Ways { inputs: [fetch; 2], output: Delivery::Staged };
                // SAFETY: the check owns its matrices, and waits for the run.
                let run = |call: &Call| unsafe { self.run_unchecked(call, ways, &Loan { ledger, crew }) }.map(drop);
                let passed = check::passes(kernel, run)?;
                self.shared.note(Checked::Kernel(kernel), passed);
            }
            if self.shared.verdict(Checked::Kernel(kernel)) == Some(false) {
                return Err(Stop::Untrusted(kernel));
            }
        }
        Ok(())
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
        if let Some(passed) = self.shared.verdict(Checked::DirectCopies) {
            return Ok(passed);
        }
        let passed = match direct::passes_check(&mut *self.device) {
            Ok(Some(passed)) => passed,
            Ok(None) | Err(Fault::OutOfMemory(_)) => return Ok(false),
            Err(fault) => return Err(fault),
        };
        if self.shared.note(Checked::DirectCopies, passed) && !passed {
            log::warn!("on {}, copies without staging fail their check; staging every copy.", self.info.label());
        }
        Ok(passed)
    }

    fn resume(&mut self) -> Result<(), Fault> {
        self.heartbeat.fetch_add(1, Relaxed);
        if !self.device.resume()? {
            log::info!("the program has reset {}; starting it again", self.info.label());
            (self.pool, self.staging, self.limits) = Default::default();
        }
        Ok(())
    }

    /// The limits of the whole device, as they are now.
    pub fn limits(&mut self) -> &mut Limits {
        self.limits = self.limits.filter(|(_, since)| since.elapsed() < LIMITS_LIFETIME);
        let measure = || {
            let free = self.device.free_bytes().map_or(self.info.memory_bytes, |free| free + self.pool.bytes());
            (limits(&self.info, self.settings, free, self.sharers), Instant::now())
        };
        &mut self.limits.get_or_insert_with(measure).0
    }

    /// Whether the device is nearly full while we hold a good part of it.
    pub fn is_crowding(&mut self) -> bool {
        let little = self.info.memory_bytes / CROWDED_PARTS;
        self.pool.bytes() > little && self.device.free_bytes().is_some_and(|free| free < little)
    }

    /// Gives back memory.
    pub fn release(&mut self, what: Release) -> Result<(), Fault> {
        self.resume()?;
        self.pool.clear(&mut *self.device);
        self.shared.settle(self.lane, 0);
        if let Some(staging) = self.staging.take_if(|_| what == Release::Everything) {
            // SAFETY: this device pinned it, and every run ends with a drain.
            unsafe { staging.release(&mut *self.device) };
        }
        Ok(())
    }

    unsafe fn run_unchecked(&mut self, call: &Call, ways: Ways, loan: &Loan) -> Result<Effort, Stop> {
        loan.ledger.check()?;
        let largest = self.info.largest_buffer_bytes;
        let borrowed = ways.inputs.contains(&Fetch::InPlace).then(|| Borrowed::new(&mut *self.device, call, largest));
        let borrowed = borrowed.flatten();
        let ways = if borrowed.is_some() { ways } else { ways.without(Fetch::InPlace) };
        // SAFETY: the matrices are as `run` requires.
        let result = unsafe { self.run_planned(call, ways, borrowed.as_ref(), loan) };
        borrowed.into_iter().for_each(|borrowed| borrowed.give_back(&mut *self.device));
        result
    }

    unsafe fn run_planned(
        &mut self,
        call: &Call,
        ways: Ways,
        borrowed: Option<&Borrowed>,
        loan: &Loan,
    ) -> Result<Effort, Stop> {
        self.pin()?;
        let provided = self.provision(&call.shape(), ways);
        self.shared.settle(self.lane, self.pool.bytes());
        let (plan, slots) = provided?;
        log::trace!("{call}: {} tiles of {:?}, {ways:?}, {:?}", plan.tiles.len(), plan.tiling, loan.crew.pace());
        loan.ledger.begin(plan.clone());
        let mut regions = Regions::default();
        let setup = run::Setup {
            device: &mut *self.device,
            call,
            plan: &plan,
            slots: &slots,
            staging: self.staging.as_ref().expect("it was pinned above"),
            borrowed,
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
        for access in [Access::Read, Access::Write] {
            // SAFETY: nothing is queued, or the device is lost and runs nothing more.
            unsafe { regions.release(&mut *self.device, access) };
        }
        drained?;
        if let Err(Stop::Fault(Fault::OutOfMemory(_))) = result {
            // The vendor's library wants memory too.
            self.pool.clear(&mut *self.device);
            let budget = &mut self.limits().memory_bytes;
            *budget = (plan.slot_bytes.iter().sum::<usize>() / 2).max(LEAST_SQUEEZE_BYTES).min(*budget);
        }
        let [upload_bytes, download_bytes] =
            [Queue::Upload, Queue::Download].map(|queue| plan.copies(queue).sum::<usize>() as u64);
        result.map(|()| Effort { upload_bytes, download_bytes })
    }

    fn plan(&mut self, call: &Call<()>, limits: Limits, ways: Ways) -> Option<Arc<Plan>> {
        self.last.take_if(|last| (last.call, last.limits, last.plan.ways) != (*call, limits, ways));
        if self.last.is_none() {
            self.last = Some(Planned { call: *call, limits, plan: Arc::new(Plan::new(call, &limits, ways)?) });
        }
        self.last.as_ref().map(|last| last.plan.clone())
    }

    /// Plans the call and gets its buffers, with tighter limits for as long as memory runs out.
    fn provision(&mut self, call: &Call<()>, ways: Ways) -> Result<(Arc<Plan>, Vec<Buffer>), Stop> {
        let block_bytes = self.staging.as_ref().map_or(0, Staging::block_bytes);
        let mut whole = *self.limits();
        loop {
            let limits = Limits {
                memory_bytes: self.shared.claim(self.lane, whole.memory_bytes),
                largest_buffer_bytes: whole.largest_buffer_bytes.min(block_bytes),
                ..whole
            };
            let plan = self.plan(call, limits, ways).ok_or(Stop::NoRoom)?;
            match self.pool.provide(&mut *self.device, &plan.slot_bytes, limits.memory_bytes) {
                Ok(slots) => return Ok((plan, slots)),
                Err(Fault::OutOfMemory(_)) => {
                    // If several buffers were granted, there are too many; if not, they are too large.
                    let (granted, largest) = (self.pool.bytes(), plan.slot_bytes.iter().copied().max().unwrap_or(0));
                    if granted >= 4 * largest {
                        whole.memory_bytes = granted.min(limits.memory_bytes) / 4 * 3;
                    } else {
                        whole.largest_buffer_bytes = largest / 2;
                    }
                    self.pool.clear(&mut *self.device);
                    if whole.largest_buffer_bytes < LEAST_BUFFER_BYTES {
                        return Err(Stop::NoRoom);
                    }
                    *self.limits() = whole;
                }
                Err(fault) => return Err(fault.into()),
            }
        }
    }
}
