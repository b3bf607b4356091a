//! What a batch of products costs.

use super::card::Card;
use super::price::Price;
use super::speed::{DeviceSpeed, HostSpeed};
use crate::op::{BatchShape, Call, Group};
use crate::routine::Operand;

/// Finding a member, testing it for overlap, and beginning its three copies.
const MEMBER_SECONDS: f64 = 150e-9;
/// The part of gemm's rate that the batched kernel reaches: on an H200, 26 of 59 TFLOP/s at order 128.
const BATCHED_EFFICIENCY: f64 = 0.44;
/// The batched kernel computes whole tiles of this edge for each member.
const TILE_EDGE: usize = 32;
/// What the engine packs at a time, at least. The last such load is on its way while the host waits.
const LOAD_BYTES: f64 = (2 << 20) as f64;
/// A large batch has this many loads, or more if they would exceed the next.
const ENOUGH_LOADS: f64 = 32.0;
const LARGEST_LOAD_BYTES: f64 = (8 << 20) as f64;
/// A load's upload, kernel and download.
const STEPS_PER_LOAD: f64 = 3.0;

impl HostSpeed {
    /// The time of a batch on the CPU.
    pub fn batch_seconds(&self, batch: &BatchShape) -> f64 {
        batch.groups.iter().map(|group| group.count as f64 * self.seconds(&group.call)).sum()
    }
}

impl DeviceSpeed {
    /// How long each part of the machine is busy with a group that goes in loads.
    fn batched(&self, group: &Group, hands: usize) -> Price {
        let (call, count) = (group.call, group.count as f64);
        let shared_bytes: usize = group.shared_inputs().map(|operand| call.block(operand).packed_bytes()).sum();
        let up = count * group.own_input_bytes() as f64 + shared_bytes as f64;
        let down = count * group.own_bytes(Operand::C) as f64;
        let side_by_side = |call: Call<()>| Call { n: call.n.saturating_mul(group.count), ..call };
        let copied = up + down * if call.reads_c() { 2.0 } else { 1.0 };
        let loads = (up.max(down) / LOAD_BYTES).min(ENOUGH_LOADS).max(up.max(down) / LARGEST_LOAD_BYTES);
        let steps = STEPS_PER_LOAD * loads + 1.0;
        let [m, n] = [call.m, call.n].map(|edge| edge.next_multiple_of(TILE_EDGE));
        Price {
            total_seconds: 0.0,
            copy_seconds: copied / self.copy.rate_for(&side_by_side(call), hands)
                + count * MEMBER_SECONDS
                + steps * self.step_seconds,
            upload_seconds: up / self.link_rate,
            kernel_seconds: self.kernel_seconds(&side_by_side(Call { m, n, ..call })) / BATCHED_EFFICIENCY,
            download_seconds: down / self.link_rate,
        }
    }
}

impl Card {
    /// The price of a batch, if it can run there. Members that are too large for the batched kernel go one by one.
    pub fn batch_price(&self, batch: &BatchShape, hands: usize) -> Option<Price> {
        if !self.can_run(&batch.heaviest()) {
            return None;
        }
        let (mut loads, mut alone) = (Price::default(), Price::default());
        for group in batch.groups.iter().filter(|group| !group.call.is_degenerate()) {
            match group.is_batched() {
                true => loads = sum(loads, self.speed().batched(group, hands)),
                false => alone = sum(alone, self.price(&group.call, hands)?.times(group.count as f64)),
            }
        }
        let Price { copy_seconds, upload_seconds, kernel_seconds, download_seconds, .. } = loads;
        let on_device = upload_seconds + kernel_seconds + download_seconds;
        let busiest = copy_seconds.max(upload_seconds).max(kernel_seconds).max(download_seconds);
        let load_count = (upload_seconds.max(download_seconds) * self.speed().link_rate / LOAD_BYTES).max(1.0);
        let one_after_another = copy_seconds + on_device;
        loads.total_seconds = self.speed().call_seconds
            + if self.limits().overlaps {
                busiest + (one_after_another - busiest) / load_count
            } else {
                one_after_another
            };
        Some(sum(loads, alone))
    }
}

fn sum(a: Price, b: Price) -> Price {
    Price {
        total_seconds: a.total_seconds + b.total_seconds,
        copy_seconds: a.copy_seconds + b.copy_seconds,
        upload_seconds: a.upload_seconds + b.upload_seconds,
        kernel_seconds: a.kernel_seconds + b.kernel_seconds,
        download_seconds: a.download_seconds + b.download_seconds,
    }
}
