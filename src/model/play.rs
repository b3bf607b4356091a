//! The price of a plan: the engine's run of it, on four clocks.

use super::{DeviceSpeed, Price, Registering, Toll};
use crate::op::{Block, Call, Fill, Origin};
use crate::plan::{Action, Delivery, Fetch, Plan, Queue};
use crate::routine::Operand;

/// The part of a download's time that it takes from the uploads: links are not fully duplex.
const DUPLEX_LOSS: f64 = 0.3;
/// A block goes up in chunks of about this size, each while the next is packed.
const CHUNK_BYTES: usize = 2 << 20;
/// Adding a tile to C reads C as well, and takes this many times as long as overwriting it.
const ADDING_SLOWNESS: f64 = 1.2;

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

    /// Plays the plan of `call` through on the host's clock and on one for each queue. Where
    /// nothing `overlaps`, the times add up.
    pub fn play(&self, call: &Call<()>, plan: &Plan, copy_rate: f64, overlaps: bool) -> Price {
        let toll = |operand, pick: fn(Registering) -> Toll| {
            let is_direct = match operand {
                Operand::A | Operand::B => plan.ways.fetch(operand) == Fetch::Direct,
                Operand::C => plan.ways.output == Delivery::Direct,
            };
            let registering = self.registering.filter(|_| is_direct);
            registering.map_or(0.0, |tolls| pick(tolls).of(call.block(operand).packed_bytes()))
        };
        let operands = [Operand::A, Operand::B, Operand::C];
        let mut unpaid = operands.map(|operand| toll(operand, |tolls| tolls.register));
        let [release_a, release_b, release_c] = operands.map(|operand| toll(operand, |tolls| tolls.unregister));

        let (mut host, mut queues, mut busy, mut copying) = (self.call_seconds, [0.0_f64; 3], [0.0; 3], 0.0);
        let mut ends: Vec<f64> = Vec::with_capacity(plan.steps.len());
        for step in &plan.steps {
            let mut cost = self.cost(&step.action, plan, copy_rate);
            if let Action::Upload(block, _) = &step.action
                && block.place.operand != Operand::C
            {
                cost.host_seconds += std::mem::take(&mut unpaid[block.place.operand as usize]);
            }
            copying += cost.host_seconds;
            let awaited = step.host_after.filter(|_| plan.ways.output != Delivery::Direct);
            host = awaited.map_or(host, |earlier| host.max(ends[earlier])) + cost.host_seconds;
            ends.push(step.action.queue().map_or(host, |queue| {
                let free = queues[queue as usize].max(host - cost.overlapped_seconds);
                let start = step.after.iter().flatten().fold(free, |start, &earlier| start.max(ends[earlier]));
                if queue == Queue::Download {
                    queues[Queue::Upload as usize] += DUPLEX_LOSS * cost.queued_seconds;
                }
                busy[queue as usize] += cost.queued_seconds;
                queues[queue as usize] = start + cost.queued_seconds;
                queues[queue as usize]
            }));
        }
        let [upload_seconds, kernel_seconds, download_seconds] = busy;
        // A direct C is registered once all else is queued, and A and B are released while it comes back.
        let (register_c, release_inputs) = (unpaid[Operand::C as usize], release_a + release_b);
        let coming_back = if plan.ways.output == Delivery::Direct { download_seconds } else { 0.0 };
        let host_end = host + register_c + release_inputs.max(coming_back);
        let copy_seconds = copying + register_c + release_inputs + release_c;
        let total_seconds = if overlaps {
            host_end.max(queues[Queue::Download as usize]) + release_c
        } else {
            self.call_seconds + copy_seconds + busy.iter().sum::<f64>()
        };
        Price { total_seconds, copy_seconds, upload_seconds, kernel_seconds, download_seconds }
    }
}
