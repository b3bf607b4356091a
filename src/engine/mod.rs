//! Executes plans on one device, and says what is left when it cannot.

mod check;
mod in_place;
mod ledger;
mod pool;
mod verify;

pub use ledger::Ledger;

use crate::call::{Call, Elem, Kind, Matrix, Routine};
use crate::config::{Memory, Settings};
use crate::device::select::Opened;
use crate::device::{Buffer, Class, Device, Fault, Info, Space, Work};
use crate::pack;
use crate::plan::{Action, Limits, Plan, Queue, Source, View};
use in_place::Borrowed;
use pool::Pool;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How long a reading of the free memory, or a shortage of it, is believed.
const LIMITS_LIFETIME: Duration = Duration::from_secs(1);

/// Holding less than this leaves a vendor's library no better off, and makes tiles uselessly small.
const LEAST_SQUEEZE_BYTES: usize = 1 << 20;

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

/// What a finished call took.
#[derive(Clone, Copy, Debug, Default)]
pub struct Effort {
    /// From the first pack to the last commit: no start-up, checks or allocation.
    pub seconds: f64,
    /// Bytes sent to the device.
    pub upload_bytes: u64,
    /// Bytes fetched from it.
    pub download_bytes: u64,
}

impl std::ops::AddAssign for Effort {
    fn add_assign(&mut self, other: Self) {
        self.seconds += other.seconds;
        self.upload_bytes += other.upload_bytes;
        self.download_bytes += other.download_bytes;
    }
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

/// Whether any device may be given `call`. Vendors scale and saturate integers each in their own
/// way, so only a plain int8 product that cannot overflow is sure to be exact.
pub fn is_portable<P: Copy>(call: &Call<P>) -> bool {
    call.routine.elem != Elem::I8 || (call.alpha == 1.0.into() && !call.reads_c() && call.k < 1 << 17)
}

/// A device with the buffers that it keeps between calls.
pub struct Engine<'s> {
    device: Box<dyn Device>,
    info: Info,
    sharers: usize,
    settings: &'s Settings,
    pool: Pool,
    limits: Option<(Limits, Instant)>,
    trusted: HashMap<Routine, bool>,
}

/// The memory of one run: a buffer for each slot, and the two rings of staging.
struct Buffers {
    slots: Vec<Buffer>,
    uploads: Vec<Buffer>,
    downloads: Vec<Buffer>,
}

impl<'s> Engine<'s> {
    /// Takes charge of an open device.
    pub fn new(Opened { mut device, info, sharers, .. }: Opened, settings: &'s Settings) -> Self {
        // Opening another device has made that one current. A failure will show again at the first run.
        let _ = device.resume();
        Self { device, info, sharers, settings, pool: Pool::default(), limits: None, trusted: HashMap::new() }
    }

    /// Runs a valid call that is not degenerate, noting in `ledger` what reaches C.
    ///
    /// # Safety
    /// The call's matrices are as BLAS requires until the ledger is revoked.
    pub unsafe fn run(&mut self, call: &Call, ledger: &Ledger) -> Result<Effort, Stop> {
        self.prepare(call.routine, ledger)?;
        // SAFETY: the caller vouches for the matrices.
        unsafe { self.run_unchecked(call, ledger) }
    }

    /// Makes sure that the device is still ours, and that the kernels of `routine` have passed their check.
    pub fn prepare(&mut self, routine: Routine, ledger: &Ledger) -> Result<(), Stop> {
        self.resume()?;
        for kernel in kernels_of(routine) {
            if !self.trusted.contains_key(&kernel) {
                ledger.touch(|| ())?;
                // SAFETY: the check owns its matrices, and waits for the run.
                let passed =
                    check::passes(kernel, |call| unsafe { self.run_unchecked(call, &Ledger::default()) }.map(drop))?;
                self.trusted.insert(kernel, passed);
            }
            if !self.trusted[&kernel] {
                return Err(Stop::Untrusted(kernel));
            }
        }
        Ok(())
    }

    fn resume(&mut self) -> Result<(), Fault> {
        if !self.device.resume()? {
            log::info!("the program has reset {}; starting it again", self.info.label());
            (self.pool, self.limits) = Default::default();
        }
        Ok(())
    }

    /// The limits that the next plan will have.
    pub fn limits(&mut self) -> &mut Limits {
        self.limits = self.limits.filter(|(_, since)| since.elapsed() < LIMITS_LIFETIME);
        let measure = || {
            let free =
                self.device.free_bytes().map_or(self.info.memory_bytes, |free| free + self.pool.bytes(Space::Device));
            (limits(&self.info, self.settings, free, self.sharers), Instant::now())
        };
        &mut self.limits.get_or_insert_with(measure).0
    }

    /// Whether the device is nearly full while we hold a good part of it.
    pub fn is_crowding(&mut self) -> bool {
        let (held, little) = (self.pool.bytes(Space::Device), self.info.memory_bytes / 32);
        held > little && self.device.free_bytes().is_some_and(|free| free < little)
    }

    /// Gives back all buffers.
    pub fn release(&mut self) -> Result<(), Fault> {
        self.resume()?;
        self.pool.clear(&mut *self.device);
        Ok(())
    }

    unsafe fn run_unchecked(&mut self, call: &Call, ledger: &Ledger) -> Result<Effort, Stop> {
        ledger.touch(|| ())?;
        let largest = self.info.largest_buffer_bytes;
        let borrowed = self.limits().in_place.then(|| Borrowed::new(&mut *self.device, call, largest)).flatten();
        // SAFETY: the caller vouches for the matrices.
        let result = unsafe { self.run_planned(call, borrowed.as_ref(), ledger) };
        borrowed.into_iter().for_each(|borrowed| borrowed.give_back(&mut *self.device));
        result
    }

    unsafe fn run_planned(
        &mut self,
        call: &Call,
        borrowed: Option<&Borrowed>,
        ledger: &Ledger,
    ) -> Result<Effort, Stop> {
        let (plan, buffers) = self.provision(&call.shape(), borrowed.is_some())?;
        log::trace!("{call}: {} tiles of {:?}", plan.tiles.len(), plan.tiling);
        ledger.begin(plan.clone());
        let began = Instant::now();
        // SAFETY: the caller vouches for the matrices, and the buffers are those of the plan.
        let result = unsafe { self.execute(call, &plan, &buffers, borrowed, ledger) };
        let seconds = began.elapsed().as_secs_f64();
        // Queued work must be gone before its buffers are used again.
        self.drain()?;
        if let Err(Stop::Fault(Fault::OutOfMemory(_))) = result {
            // The vendor's library wants memory too.
            self.pool.clear(&mut *self.device);
            let budget = &mut self.limits().memory_bytes;
            *budget = (plan.slot_bytes.iter().sum::<usize>() / 2).max(LEAST_SQUEEZE_BYTES).min(*budget);
        }
        let [upload_bytes, download_bytes] =
            [Queue::Upload, Queue::Download].map(|queue| plan.copies(queue).sum::<usize>() as u64);
        result.map(|()| Effort { seconds, upload_bytes, download_bytes })
    }

    /// Waits until nothing is queued. A device on which that cannot be known is lost.
    fn drain(&mut self) -> Result<(), Fault> {
        const TRIES: usize = 8;
        let mut tries = std::iter::repeat_with(|| self.device.drain()).take(TRIES);
        let verdict = tries.find(|result| !matches!(result, Err(Fault::OutOfMemory(_))));
        verdict.unwrap_or(Err(Fault::OutOfMemory("every wait".into()))).map_err(|fault| Fault::Lost(fault.to_string()))
    }

    /// Plans the call and gets its buffers, with tighter limits for as long as memory runs out.
    fn provision(&mut self, call: &Call<()>, in_place: bool) -> Result<(Arc<Plan>, Buffers), Stop> {
        let mut limits = *self.limits();
        loop {
            let plan = Plan::new(call, &Limits { in_place, ..limits }).ok_or(Stop::NoRoom)?;
            let staging = [Queue::Upload, Queue::Download].map(|queue| plan.staging_bytes(queue));
            let buffers = self
                .pool
                .provide(&mut *self.device, Space::Device, &plan.slot_bytes, limits.memory_bytes)
                .and_then(|slots| {
                    let mut uploads =
                        self.pool.provide(&mut *self.device, Space::Staging, &staging.concat(), pool::STAGING_BYTES)?;
                    Ok(Buffers { slots, downloads: uploads.split_off(staging[0].len()), uploads })
                });
            match buffers {
                Ok(buffers) => return Ok((Arc::new(plan), buffers)),
                Err(Fault::OutOfMemory(_)) => {
                    // If several buffers were granted, there are too many; if not, or if staging failed, they are too large.
                    let (granted, largest) =
                        (self.pool.bytes(Space::Device), plan.slot_bytes.iter().max().map_or(0, |bytes| *bytes));
                    if granted >= 4 * largest && granted < plan.slot_bytes.iter().sum() {
                        limits.memory_bytes = granted.min(limits.memory_bytes) / 4 * 3;
                    } else {
                        limits.largest_buffer_bytes = largest / 2;
                    }
                    self.pool.clear(&mut *self.device);
                    if limits.largest_buffer_bytes < 4096 {
                        return Err(Stop::NoRoom);
                    }
                    *self.limits() = limits;
                }
                Err(fault) => return Err(fault.into()),
            }
        }
    }

    unsafe fn execute(
        &mut self,
        call: &Call,
        plan: &Plan,
        buffers: &Buffers,
        borrowed: Option<&Borrowed>,
        ledger: &Ledger,
    ) -> Result<(), Stop> {
        let mut events = Vec::with_capacity(plan.steps.len());
        let (mut uploads, mut downloads) = (buffers.uploads.iter().cycle(), buffers.downloads.iter().cycle());
        let mut commits = buffers.downloads.iter().cycle().zip(&plan.tiles);
        const RING: &str = "a plan has staging for each of its copies";
        for step in &plan.steps {
            if let Some(earlier) = step.host_after {
                self.device.wait(events[earlier])?;
            }
            let kernel;
            let work = match &step.action {
                Action::Upload(block, slot) => {
                    let staging = *uploads.next().expect(RING);
                    // SAFETY: the ledger keeps the matrix valid; the staging is large enough, and its last copy is done.
                    ledger.touch(|| unsafe { pack::pack(&block.of(call), staging as *mut u8, true) })?;
                    Work::Staged(crate::device::Transfer {
                        direction: crate::device::Direction::Up,
                        staging,
                        device: buffers.slots[*slot],
                        offset: 0,
                        bytes: block.packed_bytes(),
                    })
                }
                Action::Kernel(on_slots) => {
                    let placed = |source| match source {
                        Source::Copy(view) => View { buffer: buffers.slots[view.buffer], ..view },
                        Source::InPlace(origin) => borrowed
                            .and_then(|borrowed| borrowed.view(origin))
                            .unwrap_or(View { buffer: 0, offset: 0, ld: 1 }),
                    };
                    kernel = on_slots.placed([on_slots.a, on_slots.b, on_slots.c].map(placed));
                    Work::Kernel(&kernel)
                }
                Action::Download(block, slot) => Work::Staged(crate::device::Transfer {
                    direction: crate::device::Direction::Down,
                    staging: *downloads.next().expect(RING),
                    device: buffers.slots[*slot],
                    offset: 0,
                    bytes: block.packed_bytes(),
                }),
                Action::Commit(block) => {
                    let (&staging, tile) = commits.next().expect(RING);
                    let result = Matrix { ptr: staging as *mut u8, ld: block.packed_ld() };
                    // SAFETY: the ledger keeps the matrices valid, and the download into this staging is complete.
                    unsafe {
                        if self.settings.verify
                            && !ledger.touch(|| verify::is_plausible(&call.terms(tile, plan.tiling.k), result))?
                        {
                            return Err(Stop::Rejected);
                        }
                        ledger.commit(|| pack::commit(&block.of(call), result.ptr, true))?;
                    }
                    events.push(0);
                    continue;
                }
            };
            let after: Vec<_> = step.after.iter().flatten().map(|&earlier| events[earlier]).collect();
            // SAFETY: the buffers have the sizes that the plan asked for, and are kept until the drain.
            events.push(unsafe { self.device.submit(work, &after) }?);
        }
        Ok(())
    }
}
