//! The price of a plan: the engine's run of it, on the host's clock and on one for each queue.

use super::lapack::workspace_bytes;
use super::price::Price;
use super::speed::DeviceSpeed;
use crate::op::Fill;
use crate::plan::{
    Action, Delivery, Fetch, Kernel, Limits, PerQueue, Plan, Queue, Requirement, Source, Step, Unit, Upload,
    upload_chunk_bytes,
};
use crate::routine::Operand;

/// The part of a download's time that it takes from the uploads: links are not fully duplex.
const DUPLEX_LOSS: f64 = 0.3;
/// Adding a result to C reads C as well, and takes this many times as long as overwriting it.
const ADDING_SLOWNESS: f64 = 1.2;
/// Finding a member of a batch, testing it for overlap, and beginning its three copies.
const MEMBER_SECONDS: f64 = 150e-9;
/// Asking whether pages of 4 KiB were written took 0.17 ms for 512 MiB, and the other proofs take this long.
const SCANNING_RATE: f64 = 512e6 / 0.17e-3;
const PROOF_SECONDS: f64 = 15e-6;
/// Looking for tiny numbers reads two of a product's three matrices, at about twice the rate of a copy.
const SCANNED_SHARE: f64 = 1.0 / 3.0;

/// What one step takes.
#[derive(Default)]
struct Cost {
    /// Of the host.
    host_seconds: f64,
    /// Of its queue.
    queued_seconds: f64,
    /// The part of the queue's time that passes while the host is still at this step.
    overlapped_seconds: f64,
}

/// The host's time for one matrix's direct copies. Both are 0 for a matrix that is not registered.
#[derive(Clone, Copy, Default)]
struct Registration {
    register_seconds: f64,
    unregister_seconds: f64,
}

/// A run so far. Times are in seconds since the call began.
struct Simulation<'a> {
    plan: &'a Plan,
    speed: &'a DeviceSpeed,
    copy_rate: f64,
    /// By operand.
    registrations: [Registration; Operand::ALL.len()],
    host: f64,
    queues: PerQueue<f64>,
    /// When each step so far ends, and each download.
    ends: Vec<f64>,
    arrivals: Vec<f64>,
    last_upload_end: f64,
    /// How long the host, and each queue, has been at work.
    host_busy: f64,
    busy: PerQueue<f64>,
}

/// The price of a plan on a device. `None` if that lacks one of its routines, or the room for its solver's workspace.
pub fn simulate(plan: &Plan, speed: &DeviceSpeed, limits: &Limits) -> Option<Price> {
    let workspace =
        |kernel: &Kernel| if let Kernel::Solver(call) = kernel { Some(workspace_bytes(call)) } else { None };
    if plan.kernels().filter_map(workspace).any(|bytes| plan.memory_bytes() as f64 + bytes > limits.memory_bytes as f64)
    {
        return None;
    }
    let (queues, ends, arrivals, last_upload_end, host_busy, busy) = Default::default();
    let mut run = Simulation {
        plan,
        speed,
        copy_rate: speed.copy.rate_for(&plan.operation, plan.variant.copy_threads),
        registrations: Operand::ALL.map(|operand| registration(plan, speed, operand).unwrap_or_default()),
        host: speed.call_seconds,
        queues,
        ends,
        arrivals,
        last_upload_end,
        host_busy,
        busy,
    };
    for step in &plan.steps {
        let cost = run.cost(&step.action)?;
        run.advance(step, &cost);
    }
    Some(run.price(limits.overlaps))
}

fn registration(plan: &Plan, speed: &DeviceSpeed, operand: Operand) -> Option<Registration> {
    let is_direct = match operand {
        Operand::A | Operand::B => plan.variant.transfer.fetch(operand) == Fetch::Direct,
        Operand::C => plan.variant.transfer.output == Delivery::Direct,
    };
    let (registering, bytes) =
        (speed.registering.filter(|_| is_direct)?, plan.operation.call()?.block(operand).packed_bytes());
    Some(Registration {
        register_seconds: registering.register.seconds_for(bytes),
        unregister_seconds: registering.unregister.seconds_for(bytes),
    })
}

impl Simulation<'_> {
    fn is_c_direct(&self) -> bool {
        self.plan.variant.transfer.output == Delivery::Direct
    }

    fn cost(&mut self, action: &Action) -> Option<Cost> {
        let (plan, speed) = (self.plan, self.speed);
        let queued = |queued_seconds| Cost { host_seconds: speed.step_seconds, queued_seconds, ..Cost::default() };
        let on_host = |host_seconds| Cost { host_seconds, ..Cost::default() };
        Some(match action {
            Action::Upload(upload) => self.upload_cost(upload),
            Action::Launch(Kernel::Blas(call) | Kernel::Scale(call, _)) => queued(speed.kernel_seconds(&call.shape())),
            Action::Launch(Kernel::Emulated(call)) => queued(speed.emulated.kernel_seconds(&call.shape())),
            Action::Launch(Kernel::Batched(batch)) => queued(speed.batched_seconds(batch)),
            Action::Launch(Kernel::Solver(call)) => queued(speed.solver_seconds(call)?),
            Action::Download(id) => queued(plan.downloads[id.0].image.packed_bytes() as f64 / speed.link_rate),
            Action::Require(Requirement::CopiesCurrent) => {
                let kept = Operand::ALL.into_iter().filter(|&operand| plan.variant.transfer.kept().has(operand));
                let bytes = |operand| plan.operation.input(operand).packed_bytes() as f64;
                on_host(kept.map(|operand| PROOF_SECONDS + bytes(operand) / SCANNING_RATE).sum())
            }
            Action::Require(Requirement::NoUnderflow) => {
                on_host(SCANNED_SHARE * plan.operation.footprint_bytes() / self.copy_rate)
            }
            Action::Require(_) => Cost::default(),
            Action::Commit(unit) => {
                let bytes: usize =
                    plan.downloads[plan.downloads_of(*unit)].iter().map(|it| it.image.packed_bytes()).sum();
                let slowness = match (&plan.units[*unit], plan.variant.transfer.output) {
                    (_, Delivery::Direct) => 0.0,
                    (_, Delivery::Added) => ADDING_SLOWNESS,
                    (Unit::Load(_), Delivery::Staged) if plan.operation.reads_output() => ADDING_SLOWNESS,
                    (_, Delivery::Staged) => 1.0,
                };
                on_host(slowness * bytes as f64 / self.copy_rate)
            }
        })
    }

    fn upload_cost(&mut self, upload: &Upload) -> Cost {
        let bytes = upload.image.packed_bytes();
        let (mut host_seconds, queued_seconds) = (self.speed.step_seconds, bytes as f64 / self.speed.link_rate);
        let mut chunks = bytes.div_ceil(upload_chunk_bytes(1)) as f64;
        match upload.source {
            Source::Matrix(part) if self.plan.variant.transfer.fetch(part.place.operand) == Fetch::Direct => {
                // An input is registered at its first upload.
                host_seconds += std::mem::take(&mut self.registrations[part.place.operand as usize].register_seconds);
                if part.fill == Fill::Full {
                    return Cost { host_seconds, queued_seconds, overlapped_seconds: 0.0 };
                }
            }
            Source::Load(unit) => {
                let Unit::Load(load) = &self.plan.units[unit] else { unreachable!("that unit is a load") };
                (host_seconds, chunks) = (host_seconds + load.members() as f64 * MEMBER_SECONDS, 1.0);
            }
            _ => {}
        }
        host_seconds += bytes as f64 / self.copy_rate;
        // Each chunk is on the link while the next is packed.
        let overlapped_seconds = host_seconds.min(queued_seconds) * (chunks - 1.0) / chunks;
        Cost { host_seconds, queued_seconds, overlapped_seconds }
    }

    fn advance(&mut self, step: &Step, cost: &Cost) {
        let awaited = match step.action {
            // The host has no part in a direct tile's commit, so it does not wait for one.
            Action::Commit(unit) if !self.is_c_direct() => Some(self.plan.downloads_of(unit).end - 1),
            _ => step.action.reads().map(|id| id.0),
        };
        self.host = awaited.map_or(self.host, |id| self.host.max(self.arrivals[id])) + cost.host_seconds;
        self.host_busy += cost.host_seconds;
        let Some(queue) = step.action.queue() else {
            self.ends.push(self.host);
            return;
        };
        let free = self.queues[queue].max(self.host - cost.overlapped_seconds);
        let end = step.prerequisites().fold(free, |start, earlier| start.max(self.ends[earlier])) + cost.queued_seconds;
        self.busy[queue] += cost.queued_seconds;
        self.queues[queue] = end;
        self.ends.push(end);
        match (queue, &step.action) {
            (Queue::Upload, _) => self.last_upload_end = end,
            (Queue::Compute, Action::Launch(Kernel::Solver(_))) => self.host = end,
            (Queue::Compute, _) => {}
            (Queue::Download, _) => {
                self.queues.upload += DUPLEX_LOSS * cost.queued_seconds;
                self.arrivals.push(end);
            }
        }
    }

    /// Where nothing `overlaps`, the times add up.
    fn price(&self, overlaps: bool) -> Price {
        let PerQueue { upload: upload_seconds, compute: kernel_seconds, download: download_seconds } = self.busy;
        let [a, b, c] = self.registrations;
        let release_inputs = a.unregister_seconds + b.unregister_seconds;
        let copy_seconds = self.host_busy + c.register_seconds + release_inputs + c.unregister_seconds;
        let total_seconds = if overlaps {
            // A direct C is registered once all else is queued, and A and B are released while it comes back.
            let coming_back = if self.is_c_direct() { download_seconds } else { 0.0 };
            let host_end = self.host + c.register_seconds + release_inputs.max(coming_back);
            // No input is released before the last upload has ended.
            let inputs_end = self.last_upload_end + release_inputs;
            host_end.max(inputs_end).max(self.queues.download) + c.unregister_seconds
        } else {
            self.speed.call_seconds + copy_seconds + (upload_seconds + kernel_seconds + download_seconds)
        };
        Price { total_seconds, copy_seconds, upload_seconds, kernel_seconds, download_seconds }
    }
}
