//! What a call costs on each route. Everything here is pure; `docs/model.md` explains it.

pub mod gpus;
pub mod learn;
mod priors;
pub mod profile;

use crate::call::{Call, Elem, Family};
use crate::plan::{Action, Limits, Plan, Queue};
use serde::Serialize;

/// A number for each [`Elem`].
pub type ByElem = [f64; Elem::ALL.len()];

/// The part of a download's time that it takes from the uploads: links are not fully duplex.
const DUPLEX_LOSS: f64 = 0.3;

/// A kernel computes whole tiles, so a narrower output takes as long as one of this edge.
const NARROWEST: f64 = 32.0;

/// A CPU BLAS. Rates are per second.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct HostSpeed {
    /// On large square products.
    pub flops: ByElem,
    /// Bytes of memory traffic.
    pub memory_rate: f64,
}

impl HostSpeed {
    /// The time of a call: its arithmetic plus its memory traffic, which rules thin shapes.
    pub fn seconds(&self, call: &Call<()>) -> f64 {
        let (read, written) = call.traffic_bytes();
        call.flops() / self.flops[call.routine.elem as usize] + (read + written) / self.memory_rate
    }
}

/// A device and the way to it. Rates are per second.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct DeviceSpeed {
    /// On large square products; 0 for a type that it lacks.
    pub flops: ByElem,
    /// Bytes of its own memory traffic.
    pub memory_rate: f64,
    /// Bytes over the link, one way.
    pub link_rate: f64,
    /// Bytes that the host packs or commits.
    pub copy_rate: f64,
    /// Handing a call to the device's thread, and back.
    pub call_seconds: f64,
    /// Queueing one copy or kernel.
    pub step_seconds: f64,
    /// Loading the libraries and opening the device.
    pub start_seconds: f64,
}

/// The time of an offloaded call, and how long each part of the machine is busy in it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[expect(missing_docs, reason = "the names are the documentation")]
pub struct Price {
    pub total_seconds: f64,
    pub copy_seconds: f64,
    pub upload_seconds: f64,
    pub kernel_seconds: f64,
    pub download_seconds: f64,
}

impl DeviceSpeed {
    /// The time of one kernel.
    pub fn kernel_seconds(&self, kernel: &Call<()>) -> f64 {
        let rate = self.flops[kernel.routine.elem as usize];
        // A faster device needs a larger output to fill it, or inner sums long enough to split.
        let busy_area = kernel.area() as f64 * (kernel.k as f64 / 4096.0).max(1.0);
        let occupancy = (busy_area / (rate / 8e6).clamp(1e4, 2e6)).min(1.0);
        let efficiency = if kernel.family() == Family::Triangular { 0.5 } else { 1.0 };
        let (read, written) = kernel.traffic_bytes();
        let padding: f64 = [kernel.m, kernel.n].iter().map(|&edge| (NARROWEST / edge as f64).max(1.0)).product();
        (padding * kernel.flops() / (rate * occupancy * efficiency)).max((read + written) / self.memory_rate)
    }

    /// Plays a plan through on four clocks: the host's, and one for each queue.
    pub fn play(&self, plan: &Plan, overlaps: bool) -> Price {
        let (mut host, mut queues, mut busy, mut copying) = (self.call_seconds, [0.0_f64; 3], [0.0; 3], 0.0);
        let mut ends: Vec<f64> = Vec::with_capacity(plan.steps.len());
        for step in &plan.steps {
            let (copied_bytes, queued) = match &step.action {
                Action::Upload(block, _) => (block.packed_bytes(), block.packed_bytes() as f64 / self.link_rate),
                Action::Kernel(kernel) => (0, self.kernel_seconds(&kernel.shape())),
                Action::Download(block, _) => (0, block.packed_bytes() as f64 / self.link_rate),
                Action::Commit(block) => (block.packed_bytes(), 0.0),
            };
            let own = copied_bytes as f64 / self.copy_rate + self.step_seconds;
            copying += own;
            host = step.host_after.map_or(host, |earlier| host.max(ends[earlier])) + own;
            ends.push(step.action.queue().map_or(host, |queue| {
                let start = step
                    .after
                    .iter()
                    .flatten()
                    .fold(host.max(queues[queue as usize]), |start, &earlier| start.max(ends[earlier]));
                if queue == Queue::Download {
                    queues[Queue::Upload as usize] += DUPLEX_LOSS * queued;
                }
                busy[queue as usize] += queued;
                queues[queue as usize] = start + queued;
                start + queued
            }));
        }
        let [upload_seconds, kernel_seconds, download_seconds] = busy;
        let total_seconds = if overlaps { host } else { self.call_seconds + copying + busy.iter().sum::<f64>() };
        Price { total_seconds, copy_seconds: copying, upload_seconds, kernel_seconds, download_seconds }
    }

    /// The price of the plan that the engine would run. `None` if the call cannot run there.
    pub fn price(&self, call: &Call<()>, limits: &Limits) -> Option<Price> {
        // The engine copies operands that are only half stored.
        let limits =
            Limits { in_place: limits.in_place && matches!(call.family(), Family::General | Family::RankK), ..*limits };
        let runs = self.flops[call.routine.elem as usize] > 0.0 && !call.is_degenerate();
        Some(self.play(&runs.then(|| Plan::new(call, &limits))??, limits.overlaps))
    }
}
