//! The memory that an engine keeps between calls, and fitting a plan into it.

use super::budget::{Budget, Share};
use super::buffer_pool::BufferPool;
use super::download;
use super::sizing::{self, LEAST_USEFUL_BYTES, Sizing};
use super::staging::Staging;
use super::stop::Stop;
use crate::cache::Copies;
use crate::config::Settings;
use crate::device::{Buffer, Fault, Info, OpenDevice, Pinned, PinnedSlice};
use crate::op::{Block, Operation};
use crate::plan::{Kernel, Limits, Location, Plan, Planner, Variant};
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
/// No more than this is pinned for results. Larger ones wait in ordinary memory, at the price of one more copy.
const MOST_HOLDING_BYTES: usize = 1 << 30;
/// That grows in steps of this size, so that a run of slightly different calls pins once.
const HOLDING_STEP_BYTES: usize = 16 << 20;

/// How much of an engine's memory to give back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Release {
    /// What it holds on the device, which is quick to get again.
    DeviceMemory,
    /// Its staging too, which the next call must pin again.
    Everything,
}

/// A plan, and the device memory that it runs in.
pub struct Provision {
    pub plan: Arc<Plan>,
    /// One for each of the plan's slots, and then a workspace if it has a solver's routine or an emulated kernel.
    pub buffers: Vec<Arc<Buffer>>,
}

/// One engine's buffers and staging.
pub struct Memory<'s> {
    device: OpenDevice,
    info: Info,
    settings: &'s Settings,
    sharers: usize,
    share: Share,
    budget: Arc<Budget>,
    /// That of the current job.
    pub sizing: Sizing,
    fixed_limits: Limits,
    pool: BufferPool,
    /// They take what the budget has left, and make way for any plan.
    pub copies: Copies,
    staging: Option<Staging>,
    /// Where results wait that are too large for the staging. It is kept, since pinning takes five times as long as a
    /// copy.
    holding: Option<Pinned>,
    /// The whole device's, and when the free memory was read for them.
    limits: Option<(Limits, Instant)>,
}

/// `None` in place of running out of memory.
fn if_room<T>(allocated: Result<T, Fault>) -> Result<Option<T>, Fault> {
    match allocated {
        Err(Fault::OutOfMemory(_)) => Ok(None),
        allocated => allocated.map(Some),
    }
}

/// The plan that was priced, if it fits `limits`.
fn priced_plan(planner: &Planner, operation: &Operation, variant: Variant, limits: &Limits) -> Option<Arc<Plan>> {
    let room = Limits { memory_bytes: limits.room_bytes.unwrap_or(usize::MAX).min(limits.memory_bytes), ..*limits };
    planner.plan(operation, variant).filter(|plan| plan.fits(&room))
}

impl<'s> Memory<'s> {
    pub fn new(
        device: OpenDevice,
        info: Info,
        settings: &'s Settings,
        sharers: usize,
        share: Share,
        budget: Arc<Budget>,
    ) -> Self {
        let (pool, copies, staging, holding, limits) = Default::default();
        let (sizing, fixed_limits) = (Sizing::AsFound, sizing::fixed_limits(&info, settings));
        Self {
            device,
            info,
            settings,
            sharers,
            share,
            budget,
            sizing,
            fixed_limits,
            pool,
            copies,
            staging,
            holding,
            limits,
        }
    }

    /// What it holds on the device.
    fn bytes(&self) -> usize {
        self.pool.bytes() + self.copies.bytes()
    }

    /// The limits of the whole device, as they are now.
    pub fn limits(&mut self) -> &mut Limits {
        self.limits.take_if(|(_, read_at)| read_at.elapsed() >= LIMITS_LIFETIME);
        let held_bytes = self.bytes();
        let read = || {
            let free = self.device.free_bytes().map_or(self.info.memory_bytes, |free| free + held_bytes);
            (sizing::limits(&self.info, self.settings, free, self.sharers), Instant::now())
        };
        &mut self.limits.get_or_insert_with(read).0
    }

    /// The limits of the whole device that the current job is cut for.
    pub fn job_limits(&mut self) -> Limits {
        match self.sizing {
            Sizing::AsFound | Sizing::AsFoundUnlessShort => *self.limits(),
            Sizing::Fixed => self.fixed_limits,
        }
    }

    /// Whether the device is nearly full while we hold a good part of it.
    pub fn is_crowding(&self) -> bool {
        let little = self.info.memory_bytes / CROWDED_PARTS;
        self.bytes() > little && self.device.free_bytes().is_some_and(|free| free < little)
    }

    /// The staging, which is pinned now if it must be.
    pub fn pin(&mut self) -> Result<&mut Staging, Fault> {
        let staging = match self.staging.take() {
            Some(staging) => staging,
            None => {
                let [found, fixed] =
                    [*self.limits(), self.fixed_limits].map(|limits| sizing::block_bytes(&limits, self.share));
                near_node(self.info.numa_node, || Staging::pin(&self.device, found.max(fixed)))?
            }
        };
        Ok(self.staging.insert(staging))
    }

    /// The pinned room for the uploads and for the downloads of a plan that has been provided for.
    pub fn staging_for(&self, plan: &Plan) -> (PinnedSlice<'_>, PinnedSlice<'_>) {
        let staging = self.staging.as_ref().expect("a provision pins it");
        let is_too_small = download::waiting_bytes(plan) > staging.downloads().bytes();
        let holding = self.holding.as_ref().filter(|_| is_too_small).map(Pinned::all);
        (staging.uploads(), holding.unwrap_or(staging.downloads()))
    }

    /// Gives back memory.
    pub fn release(&mut self, what: Release) {
        self.pool.clear();
        self.copies.shrink(0);
        self.holding = None;
        self.budget.settle(self.share, 0);
        self.staging.take_if(|_| what == Release::Everything);
    }

    /// Forgets what a reset of the device has destroyed.
    pub fn forget(&mut self) {
        self.release(Release::Everything);
        self.limits = None;
    }

    /// Holds at most half of what `plan` took for a while, since the vendor's library wants memory too.
    pub fn squeeze(&mut self, plan: &Plan) {
        self.pool.clear();
        let limits = self.limits();
        limits.memory_bytes = limits.memory_bytes.min((plan.memory_bytes() / 2).max(LEAST_USEFUL_BYTES));
    }

    /// Gets the plan of an operation, and all the memory that it runs in.
    pub fn provision(&mut self, planner: &Planner, operation: &Operation, variant: Variant) -> Result<Provision, Stop> {
        let pinned_bytes = self.pin()?.block_bytes();
        let provision = match self.sizing {
            Sizing::AsFound | Sizing::AsFoundUnlessShort => self.fit(planner, operation, variant, pinned_bytes),
            Sizing::Fixed => self.fit_fixed(planner, operation, variant, pinned_bytes),
        };
        self.budget.settle(self.share, self.bytes());
        let provision = provision?;
        self.hold(download::waiting_bytes(&provision.plan), 2 * pinned_bytes)?;
        Ok(provision)
    }

    /// Pins room for so many bytes of results, if they exceed the staging's and can be pinned.
    fn hold(&mut self, bytes: usize, staging_bytes: usize) -> Result<(), Fault> {
        let held_bytes = self.holding.as_ref().map_or(0, |holding| holding.all().bytes());
        if bytes > staging_bytes.max(held_bytes) && bytes <= MOST_HOLDING_BYTES {
            self.holding = None;
            let bytes = bytes.next_multiple_of(HOLDING_STEP_BYTES);
            self.holding = if_room(near_node(self.info.numa_node, || self.device.pin(bytes)))?;
        }
        Ok(())
    }

    /// Plans and allocates, with tighter limits for as long as memory runs out.
    fn fit(
        &mut self,
        planner: &Planner,
        operation: &Operation,
        variant: Variant,
        block_bytes: usize,
    ) -> Result<Provision, Stop> {
        let mut whole = *self.limits();
        loop {
            let limits = Limits { memory_bytes: self.claim(whole.memory_bytes), block_bytes, ..whole };
            if self.sizing == Sizing::AsFoundUnlessShort
                && sizing::is_short(&whole)
                && priced_plan(planner, operation, variant, &limits).is_none()
            {
                return Err(Stop::NoRoom);
            }
            let (plan, sizes) = self.plan(planner, operation, variant, &limits)?;
            if let Some(buffers) = if_room(self.provide(&sizes, limits.memory_bytes))? {
                return Ok(Provision { plan, buffers });
            }
            let (granted, largest) = (self.pool.bytes(), sizes.iter().copied().max().unwrap_or(0));
            self.pool.clear();
            // A call does better without its copies than on what they leave, and only level 3 can be cut smaller.
            if self.copies.bytes() > 0 || operation.call().is_none() {
                return Err(Stop::NoRoom);
            }
            if granted >= SEVERAL_BUFFERS * largest {
                whole.memory_bytes = granted.min(limits.memory_bytes) / 4 * 3;
            } else {
                whole.largest_buffer_bytes = largest / 2;
            }
            if whole.largest_buffer_bytes < LEAST_BUFFER_BYTES {
                return Err(Stop::NoRoom);
            }
            *self.limits() = whole;
        }
    }

    /// Plans with the fixed cuts, in the budget or else in the least room that they need, and allocates. No other way
    /// of computing the operation will do, so a second refusal is a fault.
    fn fit_fixed(
        &mut self,
        planner: &Planner,
        operation: &Operation,
        variant: Variant,
        pinned_bytes: usize,
    ) -> Result<Provision, Stop> {
        let block_bytes = self.fixed_limits.block_bytes.min(pinned_bytes);
        let budget_bytes = self.claim_now();
        let mut within = |room_bytes| {
            let limits = Limits { room_bytes: Some(room_bytes), block_bytes, ..self.fixed_limits };
            let (plan, sizes) = self.plan(planner, operation, variant, &limits)?;
            Ok(Provision { plan, buffers: self.provide(&sizes, room_bytes).inspect_err(|_| self.pool.clear())? })
        };
        match within(budget_bytes) {
            Err(Stop::Fault(Fault::OutOfMemory(_))) => within(0),
            ended => ended,
        }
    }

    /// The plan that was priced if that fits `limits`, or else one that does, and the sizes of its buffers.
    fn plan(
        &self,
        planner: &Planner,
        operation: &Operation,
        variant: Variant,
        limits: &Limits,
    ) -> Result<(Arc<Plan>, Vec<usize>), Stop> {
        // How long a kernel may be goes by speeds, which only the planner's owner knows.
        let limits = &Limits { most_kernel_flops: planner.limits().most_kernel_flops, ..*limits };
        let priced = priced_plan(planner, operation, variant, limits);
        let plan = priced.or_else(|| Plan::new(operation, limits, variant).map(Arc::new)).ok_or(Stop::NoRoom)?;
        let mut sizes = plan.slot_bytes.clone();
        sizes.extend(self.workspace_bytes(&plan)?);
        let fits = sizes.iter().sum::<usize>() <= limits.memory_bytes || operation.call().is_some();
        if fits { Ok((plan, sizes)) } else { Err(Stop::NoRoom) }
    }

    /// The most that any of a plan's kernels needs, if any needs a workspace.
    fn workspace_bytes(&self, plan: &Plan) -> Result<Option<usize>, Fault> {
        let ld = |location| match location {
            Location::Slot(view) => view.ld,
            Location::InPlace(origin) => plan.operation.input(origin.operand).packed_ld(),
        };
        let mut most_bytes = Some(plan.workspace_bytes).filter(|&bytes| bytes > 0);
        for kernel in plan.kernels() {
            if let Kernel::Solver(call) = kernel {
                most_bytes = most_bytes.max(Some(self.device.workspace_bytes(&call.placed(ld))?.max(1)));
            }
        }
        Ok(most_bytes)
    }

    /// Claims this engine's part of `whole_bytes`, and gives what the copies that are being read leave of it.
    fn claim(&self, whole_bytes: usize) -> usize {
        self.budget.claim(self.share, whole_bytes).saturating_sub(self.copies.bytes_being_read())
    }

    fn claim_now(&mut self) -> usize {
        let whole_bytes = self.limits().memory_bytes;
        self.claim(whole_bytes)
    }

    /// Buffers from the pool. The copies that are not being read make way: as far as `budget_bytes` needs,
    /// and altogether if the device runs out. Nothing is held besides if the buffers alone exceed it.
    fn provide(&mut self, sizes: &[usize], budget_bytes: usize) -> Result<Vec<Arc<Buffer>>, Fault> {
        let (read_bytes, needed_bytes) = (self.copies.bytes_being_read(), sizes.iter().sum());
        let budget_bytes = budget_bytes.max(needed_bytes);
        self.copies.shrink(read_bytes + budget_bytes - needed_bytes);
        let idle_bytes = self.copies.bytes() - read_bytes;
        match self.pool.provide(&self.device, sizes, budget_bytes - idle_bytes) {
            Err(Fault::OutOfMemory(_)) if idle_bytes > 0 => {
                self.copies.shrink(0);
                self.pool.provide(&self.device, sizes, budget_bytes)
            }
            provided => provided,
        }
    }

    /// Whether `matrix` may be kept here, beside the copies that are being read.
    pub fn may_keep(&mut self, matrix: &Block<()>) -> bool {
        let limits = Limits { memory_bytes: self.claim_now(), ..*self.limits() };
        self.budget.settle(self.share, self.bytes());
        // Another engine could not be sure that a reset has spared a copy, so only one has any.
        self.share == Share::First && limits.can_keep(matrix)
    }

    /// Gives up one of a provision's buffers, so that it can be kept.
    pub fn surrender(&mut self, buffer: &Arc<Buffer>) {
        self.pool.surrender(buffer);
    }

    /// A buffer of its own for a plan that [copies](Plan::copy_of) `matrix`, unless there is no room to keep that.
    pub fn room_to_keep(&mut self, plan: Plan, matrix: &Block<()>) -> Result<Option<Provision>, Fault> {
        let limits = Limits { block_bytes: self.pin()?.block_bytes(), ..*self.limits() };
        if !plan.fits(&limits) || !self.may_keep(matrix) {
            return Ok(None);
        }
        let bytes = plan.memory_bytes();
        let others_bytes = (self.copies.bytes_being_read() + self.claim_now()).saturating_sub(bytes);
        if self.bytes() > others_bytes {
            self.pool.clear();
            self.copies.shrink(others_bytes);
        }
        self.budget.settle(self.share, self.bytes() + bytes);
        let buffer = if_room(self.device.allocate(bytes))?;
        Ok(buffer.map(|buffer| Provision { plan: Arc::new(plan), buffers: vec![Arc::new(buffer)] }))
    }
}
