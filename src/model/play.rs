//! The price of a plan: the engine's run of it, on four clocks.

use super::price::Price;
use super::speed::DeviceSpeed;
use crate::op::{Block, Call, Fill, Origin};
use crate::plan::{Action, Delivery, Fetch, PerQueue, Plan, Queue, Step};
use crate::routine::Operand;

/// The part of a download's time that it takes from the uploads: links are not fully duplex.
const DUPLEX_LOSS: f64 = 0.3;
/// A block goes up in chunks of about this size, each while the next is packed.
const CHUNK_BYTES: usize = 2 << 20;
/// Adding a tile to C reads C as well, and takes this many times as long as overwriting it.
const ADDING_SLOWNESS: f64 = 1.2;

/// Asking whether pages of 4 KiB were written took 0.17 ms for 512 MiB, and the other proofs take this long.
const SCANNING_RATE: f64 = 512e6 / 0.17e-3;
const PROOF_SECONDS: f64 = 15e-6;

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
#[derive(Default)]
struct Registration {
    register_seconds: f64,
    unregister_seconds: f64,
}

/// The host's clock and the queues', in seconds since the call began.
#[derive(Default)]
struct Clocks {
    host: f64,
    queues: PerQueue<f64>,
    /// When each step so far ends.
    ends: Vec<f64>,
    last_upload_end: f64,
    /// How long the host, and each queue, has been at work.
    host_busy: f64,
    busy: PerQueue<f64>,
}

impl Clocks {
    fn work(&mut self, host_seconds: f64) {
        self.host += host_seconds;
        self.host_busy += host_seconds;
    }

    /// Takes the next step, which the host begins no sooner than the end of step `host_after`.
    fn advance(&mut self, step: &Step, host_after: Option<usize>, cost: &Cost) {
        if let Some(earlier) = host_after {
            self.host = self.host.max(self.ends[earlier]);
        }
        self.work(cost.host_seconds);
        let Some(queue) = step.action.queue() else {
            self.ends.push(self.host);
            return;
        };
        let free = self.queues[queue].max(self.host - cost.overlapped_seconds);
        let start = step.prerequisites().fold(free, |start, earlier| start.max(self.ends[earlier]));
        if queue == Queue::Download {
            self.queues.upload += DUPLEX_LOSS * cost.queued_seconds;
        }
        self.busy[queue] += cost.queued_seconds;
        self.queues[queue] = start + cost.queued_seconds;
        if queue == Queue::Upload {
            self.last_upload_end = self.queues.upload;
        }
        self.ends.push(self.queues[queue]);
    }
}

impl DeviceSpeed {
    fn upload(&self, block: &Block<Origin>, fetch: Fetch, copy_rate: f64) -> Cost {
        let bytes = block.packed_bytes();
        let queued_seconds = bytes as f64 / self.link_rate;
        if fetch == Fetch::Direct && block.fill == Fill::Full {
            return Cost { host_seconds: self.step_seconds, queued_seconds, overlapped_seconds: 0.0 };
        }
        let chunks = bytes.div_ceil(CHUNK_BYTES) as f64;
        let host_seconds = bytes as f64 / copy_rate + self.step_seconds;
        Cost {
            host_seconds,
            queued_seconds,
            overlapped_seconds: host_seconds.min(queued_seconds) * (chunks - 1.0) / chunks,
        }
    }

    fn cost(&self, action: &Action, plan: &Plan, copy_rate: f64) -> Cost {
        let queued = |queued_seconds| Cost { host_seconds: self.step_seconds, queued_seconds, ..Cost::default() };
        match action {
            Action::Upload(block, _) => self.upload(block, plan.ways.fetch(block.place.operand), copy_rate),
            Action::Kernel(kernel) => queued(self.kernel_seconds(&kernel.shape())),
            Action::Download(block, _) => queued(block.packed_bytes() as f64 / self.link_rate),
            Action::Commit(block) => {
                let slowness = match plan.ways.output {
                    Delivery::Staged => 1.0,
                    Delivery::Added => ADDING_SLOWNESS,
                    Delivery::Direct => 0.0,
                };
                Cost { host_seconds: slowness * block.packed_bytes() as f64 / copy_rate, ..Cost::default() }
            }
        }
    }

    fn registration(&self, call: &Call<()>, plan: &Plan, operand: Operand) -> Registration {
        let is_direct = match operand {
            Operand::A | Operand::B => plan.ways.fetch(operand) == Fetch::Direct,
            Operand::C => plan.ways.output == Delivery::Direct,
        };
        let Some(registering) = self.registering.filter(|_| is_direct) else { return Registration::default() };
        let bytes = call.block(operand).packed_bytes();
        Registration {
            register_seconds: registering.register.seconds_for(bytes),
            unregister_seconds: registering.unregister.seconds_for(bytes),
        }
    }

    /// Plays the plan of `call` through on the host's clock and on one for each queue. Where
    /// nothing `overlaps`, the times add up.
    pub fn play(&self, call: &Call<()>, plan: &Plan, copy_rate: f64, overlaps: bool) -> Price {
        let [mut a, mut b, c] = Operand::ALL.map(|operand| self.registration(call, plan, operand));
        let is_c_direct = plan.ways.output == Delivery::Direct;
        let mut clocks =
            Clocks { host: self.call_seconds, ends: Vec::with_capacity(plan.steps.len()), ..Clocks::default() };
        let kept = Operand::ALL.into_iter().filter(|&operand| plan.ways.fetch(operand) == Fetch::Kept);
        let mut proof_seconds: f64 =
            kept.map(|operand| PROOF_SECONDS + call.block(operand).packed_bytes() as f64 / SCANNING_RATE).sum();
        for step in &plan.steps {
            let mut cost = self.cost(&step.action, plan, copy_rate);
            // An input is registered at its first upload.
            if let Action::Upload(block, _) = &step.action {
                cost.host_seconds += match block.place.operand {
                    Operand::A => std::mem::take(&mut a.register_seconds),
                    Operand::B => std::mem::take(&mut b.register_seconds),
                    Operand::C => 0.0,
                };
            }
            // The host has no part in a direct tile's commit, so it does not wait for one.
            let host_after = if is_c_direct { None } else { step.host_after };
            clocks.advance(step, host_after, &cost);
            // Kept inputs are proved once the first tile is on its way.
            if let Action::Download(..) = step.action {
                clocks.work(std::mem::take(&mut proof_seconds));
            }
        }

        let PerQueue { upload: upload_seconds, compute: kernel_seconds, download: download_seconds } = clocks.busy;
        let release_inputs = a.unregister_seconds + b.unregister_seconds;
        let copy_seconds = clocks.host_busy + c.register_seconds + release_inputs + c.unregister_seconds;
        let total_seconds = if overlaps {
            // A direct C is registered once all else is queued, and A and B are released while it comes back.
            let coming_back = if is_c_direct { download_seconds } else { 0.0 };
            let host_end = clocks.host + c.register_seconds + release_inputs.max(coming_back);
            // No input is released before the last upload has ended.
            let inputs_end = clocks.last_upload_end + release_inputs;
            host_end.max(inputs_end).max(clocks.queues.download) + c.unregister_seconds
        } else {
            self.call_seconds + copy_seconds + (upload_seconds + kernel_seconds + download_seconds)
        };
        Price { total_seconds, copy_seconds, upload_seconds, kernel_seconds, download_seconds }
    }
}
