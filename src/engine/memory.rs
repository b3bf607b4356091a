//! The memory that an engine keeps between calls, and fitting a plan into it.

use super::holding::Holding;
use super::keep::{Copies, Watched};
use super::pool::Pool;
use super::shared::{Lane, Shared};
use super::sizing::{self, LEAST_USEFUL_BYTES, Sizing};
use super::staging::Staging;
use super::stop::Stop;
use crate::config::Settings;
use crate::device::{Buffer, Device, Fault, HostAddress, Info};
use crate::op::{Block, Call};
use crate::plan::{Limits, Plan, Ways};
use crate::sys::numa::near_node;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How long a reading of the free memory, or a shortage of it, is believed.
const LIMITS_LIFETIME: Duration = Duration::from_secs(1);
/// When allocations fail even at this size, the call is given up.
const LEAST_BUFFER_BYTES: usize = 4096;
/// A device is nearly full when less than one part in this many is free.
const CROWDED_PARTS: usize = 32;
/// If buffers of this many times the largest were granted before one was refused, there are too
/// many of them; if not, they are too large.
const SEVERAL_BUFFERS: usize = 4;

/// So many plans are remembered: an iterative method goes round a few shapes.
const MOST_PLANS: usize = 8;
const MOST_REMEMBERED_STEPS: usize = 1000;

/// How much of an engine's memory to give back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Release {
    /// What it holds on the device, which is quick to get again.
    DeviceMemory,
    /// Its staging too, which the next call must pin again.
    Everything,
}

/// Limits, and when the free memory was read for them.
struct Reading {
    limits: Limits,
    at: Instant,
}

/// A plan, and what it was made from. Programs repeat their calls.
struct Planned {
    call: Call<()>,
    limits: Limits,
    plan: Arc<Plan>,
}

/// A plan, and a buffer for each of its slots.
pub struct Provision {
    pub plan: Arc<Plan>,
    pub slots: Vec<Buffer>,
}

/// One engine's buffers and staging. Every method that takes a device is given the same one, with no work queued.
pub struct Memory<'s> {
    info: Info,
    settings: &'s Settings,
    sharers: usize,
    lane: Lane,
    shared: Arc<Shared>,
    /// That of the job in hand.
    pub sizing: Sizing,
    fixed_limits: Limits,
    pool: Pool,
    /// They take what the budget has left, and make way for any plan.
    pub copies: Copies,
    staging: Option<Staging>,
    holding: Holding,
    reading: Option<Reading>,
    /// The one that was used last comes last.
    plans: Vec<Planned>,
}

impl<'s> Memory<'s> {
    pub fn new(info: Info, settings: &'s Settings, sharers: usize, lane: Lane, shared: Arc<Shared>) -> Self {
        let (pool, copies, holding, plans) = Default::default();
        let (sizing, fixed_limits) = (Sizing::AsFound, sizing::fixed_limits(&info, settings));
        Self {
            info,
            settings,
            sharers,
            lane,
            shared,
            sizing,
            fixed_limits,
            pool,
            copies,
            staging: None,
            holding,
            reading: None,
            plans,
        }
    }

    /// What it holds on the device.
    fn bytes(&self) -> usize {
        self.pool.bytes() + self.copies.bytes()
    }

    /// The limits of the whole device, as they are now.
    pub fn limits(&mut self, device: &mut dyn Device) -> &mut Limits {
        self.reading.take_if(|reading| reading.at.elapsed() >= LIMITS_LIFETIME);
        let held_bytes = self.bytes();
        let read = || {
            let free = device.free_bytes().map_or(self.info.memory_bytes, |free| free + held_bytes);
            Reading { limits: sizing::limits(&self.info, self.settings, free, self.sharers), at: Instant::now() }
        };
        &mut self.reading.get_or_insert_with(read).limits
    }

    /// The limits that the job in hand is cut for.
    pub fn job_limits(&mut self, device: &mut dyn Device) -> Limits {
        match self.sizing {
            Sizing::AsFound => *self.limits(device),
            Sizing::Fixed { .. } => self.fixed_limits,
        }
    }

    /// The largest block that it may pass through the staging.
    pub fn block_bytes(&self) -> usize {
        let pinned_bytes = self.staging.as_ref().map_or(0, Staging::block_bytes);
        match self.sizing {
            Sizing::AsFound => pinned_bytes,
            Sizing::Fixed { .. } => pinned_bytes.min(sizing::block_bytes(&self.fixed_limits, self.lane)),
        }
    }

    /// Whether the device is nearly full while we hold a good part of it.
    pub fn is_crowding(&self, device: &mut dyn Device) -> bool {
        let little = self.info.memory_bytes / CROWDED_PARTS;
        self.bytes() > little && device.free_bytes().is_some_and(|free| free < little)
    }

    /// The staging, if it has been pinned.
    pub fn staging(&mut self) -> Option<&mut Staging> {
        self.staging.as_mut()
    }

    /// Pins the staging, unless that has been done.
    pub fn pin(&mut self, device: &mut dyn Device) -> Result<(), Fault> {
        if self.staging.is_some() {
            return Ok(());
        }
        let either = [*self.limits(device), self.fixed_limits];
        let block_bytes = either.iter().map(|limits| sizing::block_bytes(limits, self.lane)).fold(0, usize::max);
        self.staging = Some(near_node(self.info.numa_node, || Staging::pin(device, block_bytes))?);
        Ok(())
    }

    /// Forgets what a reset of the device has destroyed.
    pub fn forget(&mut self) {
        self.pool = Pool::default();
        self.copies = Copies::default();
        self.staging = None;
        self.holding = Holding::default();
        self.reading = None;
    }

    /// Gives back memory.
    pub fn release(&mut self, device: &mut dyn Device, what: Release) {
        self.pool.clear(device);
        self.copies.shrink(device, 0);
        self.holding.release(device);
        self.shared.settle(self.lane, 0);
        let staging = match what {
            Release::DeviceMemory => None,
            Release::Everything => self.staging.take(),
        };
        if let Some(staging) = staging {
            // SAFETY: this device pinned it, and every run ends with a drain.
            unsafe { staging.release(device) };
        }
    }

    /// Holds at most half of what `plan` took for a while, since the vendor's library wants memory too.
    pub fn squeeze(&mut self, device: &mut dyn Device, plan: &Plan) {
        self.pool.clear(device);
        let half_bytes = (plan.slot_bytes.iter().sum::<usize>() / 2).max(LEAST_USEFUL_BYTES);
        let limits = self.limits(device);
        limits.memory_bytes = limits.memory_bytes.min(half_bytes);
    }

    /// Plans the call and gets its staging and its buffers.
    pub fn provision(&mut self, device: &mut dyn Device, call: &Call<()>, ways: Ways) -> Result<Provision, Stop> {
        self.pin(device)?;
        let provision = match self.sizing {
            Sizing::AsFound => self.fit(device, call, ways),
            Sizing::Fixed { .. } => self.fit_fixed(device, call, ways),
        };
        self.shared.settle(self.lane, self.bytes());
        provision
    }

    /// Buffers of these sizes, for work that cannot be cut to fit.
    pub fn buffers(&mut self, device: &mut dyn Device, sizes: &[usize]) -> Result<Vec<Buffer>, Stop> {
        let (limits, budget) = (self.job_limits(device), self.budget_now(device));
        let most_bytes = if self.sizing == Sizing::AsFound { budget } else { limits.memory_bytes };
        let fits =
            sizes.iter().sum::<usize>() <= most_bytes && sizes.iter().all(|&size| size <= limits.largest_buffer_bytes);
        let buffers = match (fits.then(|| self.provide_or_nothing(device, sizes, budget)), self.sizing) {
            (Some(Ok(buffers)), _) => Ok(buffers),
            (Some(Err(Fault::OutOfMemory(_))), Sizing::AsFound) => Err(Stop::NoRoom),
            // No other way of computing it will do, so a second refusal is a fault.
            (Some(Err(Fault::OutOfMemory(_))), Sizing::Fixed { .. }) => {
                self.provide_or_nothing(device, sizes, 0).map_err(Stop::from)
            }
            (Some(Err(fault @ (Fault::Unsupported(_) | Fault::Lost(_) | Fault::Died(_)))), _) => Err(fault.into()),
            (None, _) => Err(Stop::NoRoom),
        };
        self.shared.settle(self.lane, self.bytes());
        buffers
    }

    /// Whether `matrix` may be kept here, beside the copies that are being read.
    pub fn may_keep(&mut self, device: &mut dyn Device, matrix: &Block<()>) -> bool {
        let whole = *self.limits(device);
        let memory_bytes = self.budget(whole.memory_bytes);
        self.shared.settle(self.lane, self.bytes());
        // Another lane could not be sure that a reset has spared a copy, so only one lane has any.
        self.lane == Lane::First && Limits { memory_bytes, ..whole }.can_keep(matrix)
    }

    /// Keeps one of the last [`buffers`](Self::buffers), which holds the packed matrix.
    pub fn adopt(&mut self, watched: Watched, buffer: Buffer) {
        if let Some(bytes) = self.pool.surrender(buffer) {
            self.copies.add(watched, self.shared.id(), buffer, bytes);
        }
    }

    /// A buffer in which to keep `matrix`, unless there is no room. Whoever gets it adds it to the copies, or frees it.
    pub fn room_to_keep(&mut self, device: &mut dyn Device, matrix: &Block<()>) -> Result<Option<Buffer>, Fault> {
        if !self.may_keep(device, matrix) {
            return Ok(None);
        }
        let (whole_bytes, bytes) = (self.limits(device).memory_bytes, matrix.packed_bytes());
        let others_bytes = (self.copies.bytes_being_read() + self.budget(whole_bytes)).saturating_sub(bytes);
        if self.bytes() > others_bytes {
            self.pool.clear(device);
            self.copies.shrink(device, others_bytes);
        }
        self.shared.settle(self.lane, self.bytes() + bytes);
        match device.allocate(bytes) {
            Ok(buffer) => Ok(Some(buffer)),
            Err(Fault::OutOfMemory(_)) => Ok(None),
            Err(fault @ (Fault::Unsupported(_) | Fault::Lost(_) | Fault::Died(_))) => Err(fault),
        }
    }

    /// Claims this lane's part of `whole_bytes`, and gives what the copies that are being read leave of it.
    fn budget(&self, whole_bytes: usize) -> usize {
        self.shared.claim(self.lane, whole_bytes).saturating_sub(self.copies.bytes_being_read())
    }

    fn budget_now(&mut self, device: &mut dyn Device) -> usize {
        let whole_bytes = self.limits(device).memory_bytes;
        self.budget(whole_bytes)
    }

    /// Buffers from the pool. The copies that are not being read make way: as far as `budget` needs,
    /// and altogether if the device runs out. Nothing is held besides if the buffers alone exceed it.
    fn provide(&mut self, device: &mut dyn Device, sizes: &[usize], budget: usize) -> Result<Vec<Buffer>, Fault> {
        let (read_bytes, needed_bytes) = (self.copies.bytes_being_read(), sizes.iter().sum());
        let budget = budget.max(needed_bytes);
        self.copies.shrink(device, read_bytes + budget - needed_bytes);
        let idle_bytes = self.copies.bytes() - read_bytes;
        match self.pool.provide(device, sizes, budget - idle_bytes) {
            Err(Fault::OutOfMemory(_)) if idle_bytes > 0 => {
                self.copies.shrink(device, 0);
                self.pool.provide(device, sizes, budget)
            }
            provided => provided,
        }
    }

    /// The same, but if the device runs out, what it has granted goes back.
    fn provide_or_nothing(
        &mut self,
        device: &mut dyn Device,
        sizes: &[usize],
        budget: usize,
    ) -> Result<Vec<Buffer>, Fault> {
        let provided = self.provide(device, sizes, budget);
        if let Err(Fault::OutOfMemory(_)) = provided {
            self.pool.clear(device);
        }
        provided
    }

    /// Pinned room for a driver's results, unless they are too large.
    pub fn holding(&mut self, device: &mut dyn Device, bytes: usize) -> Result<Option<HostAddress>, Fault> {
        near_node(self.info.numa_node, || self.holding.provide(device, bytes))
    }

    /// Plans and allocates, with tighter limits for as long as memory runs out.
    fn fit(&mut self, device: &mut dyn Device, call: &Call<()>, ways: Ways) -> Result<Provision, Stop> {
        let block_bytes = self.block_bytes();
        let mut whole = *self.limits(device);
        loop {
            let limits = Limits {
                memory_bytes: self.budget(whole.memory_bytes),
                largest_buffer_bytes: whole.largest_buffer_bytes.min(block_bytes),
                ..whole
            };
            let plan = self.plan(call, limits, ways).ok_or(Stop::NoRoom)?;
            match self.provide(device, &plan.slot_bytes, limits.memory_bytes) {
                Ok(slots) => return Ok(Provision { plan, slots }),
                // The call does better without its copies than on what they leave.
                Err(Fault::OutOfMemory(_)) if self.copies.bytes() > 0 => return Err(Stop::NoRoom),
                Err(Fault::OutOfMemory(_)) => {
                    let granted = self.pool.bytes();
                    let largest = plan.slot_bytes.iter().copied().max().unwrap_or(0);
                    if granted >= SEVERAL_BUFFERS * largest {
                        whole.memory_bytes = granted.min(limits.memory_bytes) / 4 * 3;
                    } else {
                        whole.largest_buffer_bytes = largest / 2;
                    }
                    self.pool.clear(device);
                    if whole.largest_buffer_bytes < LEAST_BUFFER_BYTES {
                        return Err(Stop::NoRoom);
                    }
                    *self.limits(device) = whole;
                }
                Err(fault @ (Fault::Unsupported(_) | Fault::Lost(_) | Fault::Died(_))) => return Err(fault.into()),
            }
        }
    }

    /// Plans with the fixed cuts, in the budget or else in the least room that they need, and allocates.
    fn fit_fixed(&mut self, device: &mut dyn Device, call: &Call<()>, ways: Ways) -> Result<Provision, Stop> {
        let largest_buffer_bytes = self.fixed_limits.largest_buffer_bytes.min(self.block_bytes());
        let budget = self.budget_now(device);
        let mut within = |room_bytes| {
            let limits = Limits { room_bytes: Some(room_bytes), largest_buffer_bytes, ..self.fixed_limits };
            let plan = self.plan(call, limits, ways).ok_or(Stop::NoRoom)?;
            let slots = self.provide_or_nothing(device, &plan.slot_bytes, room_bytes)?;
            Ok(Provision { plan, slots })
        };
        match within(budget) {
            Err(Stop::Fault(Fault::OutOfMemory(_))) => within(0),
            ended => ended,
        }
    }

    fn plan(&mut self, call: &Call<()>, limits: Limits, ways: Ways) -> Option<Arc<Plan>> {
        let is_it = |planned: &Planned| (planned.call, planned.limits, planned.plan.ways) == (*call, limits, ways);
        let planned = match self.plans.iter().position(is_it) {
            Some(index) => self.plans.remove(index),
            None => Planned { call: *call, limits, plan: Arc::new(Plan::new(call, &limits, ways)?) },
        };
        // A long plan takes much memory, and little time to make against its run.
        self.plans.retain(|older| older.plan.steps.len() <= MOST_REMEMBERED_STEPS);
        self.plans.drain(..self.plans.len().saturating_sub(MOST_PLANS - 1));
        let plan = planned.plan.clone();
        self.plans.push(planned);
        Some(plan)
    }
}
