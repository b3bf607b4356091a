//! What a batch of products costs.

use super::card::Card;
use super::price::Price;
use super::speed::HostSpeed;
use crate::op::BatchShape;

impl HostSpeed {
    /// The time of a batch on the CPU.
    pub fn batch_seconds(&self, batch: &BatchShape) -> f64 {
        batch.groups.iter().map(|group| group.count as f64 * self.seconds(&group.call)).sum()
    }
}

impl Card {
    /// The price of a batch, if it can run there.
    pub fn batch_price(&self, batch: &BatchShape, hands: usize) -> Option<Price> {
        let heaviest = batch.heaviest();
        let flops: f64 = batch.groups.iter().map(|group| group.count as f64 * group.call.flops()).sum();
        Some(self.price(&heaviest, hands)?.times(flops / heaviest.flops()))
    }
}
