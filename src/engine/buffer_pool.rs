//! Device buffers that are kept between calls: allocating them costs more than a mid-sized product.

use crate::device::{Buffer, Fault, OpenDevice};
use std::cmp::Reverse;
use std::sync::Arc;

/// Larger buffers than this are few enough to be allocated at their exact size.
const LARGEST_ROUNDED_BYTES: usize = 16 << 20;

/// The buffers of one engine.
#[derive(Default)]
pub struct BufferPool(Vec<Arc<Buffer>>);

/// One of eight sizes in each doubling, so that a run of slightly different calls shares buffers.
fn rounded(bytes: usize) -> usize {
    const SIZES_PER_DOUBLING: usize = 8;
    let doubling_bytes = bytes.next_power_of_two() / 2;
    bytes.next_multiple_of((doubling_bytes / SIZES_PER_DOUBLING).max(1))
}

fn total_bytes(buffers: &[Arc<Buffer>]) -> usize {
    buffers.iter().map(|buffer| buffer.bytes()).sum()
}

impl BufferPool {
    /// How much is held.
    pub fn bytes(&self) -> usize {
        total_bytes(&self.0)
    }

    /// Distinct buffers of at least these sizes, with no more than `budget` held if they allow it.
    pub fn provide(&mut self, device: &OpenDevice, sizes: &[usize], budget: usize) -> Result<Vec<Arc<Buffer>>, Fault> {
        let mut slots: Vec<_> = (0..sizes.len()).collect();
        slots.sort_by_key(|&slot| Reverse(sizes[slot]));
        self.0.sort_unstable_by_key(|buffer| Reverse(buffer.bytes()));

        // Both lists are in falling order, so each slot is offered the largest buffer that is left.
        let (mut places, mut missing, mut reused) = (vec![0; sizes.len()], Vec::new(), 0);
        for &slot in &slots {
            if self.0.get(reused).is_some_and(|buffer| buffer.bytes() >= sizes[slot]) {
                places[slot] = reused;
                reused += 1;
            } else {
                missing.push(slot);
            }
        }
        let missing_bytes: usize = missing.iter().map(|&slot| sizes[slot]).sum();
        let rounded_bytes: usize = missing.iter().map(|&slot| rounded(sizes[slot])).sum();
        // Rounding up wastes memory, so it is done only while half of the budget stays free.
        let is_roomy = total_bytes(&self.0[..reused]) + rounded_bytes <= budget / 2;
        // Buffers that were outgrown go, and all go if they are in the way.
        let mut kept = if missing.is_empty() && self.bytes() <= budget { self.0.len() } else { reused };
        if total_bytes(&self.0[..kept]) + missing_bytes > budget {
            kept = 0;
            missing = slots;
        }
        self.0.truncate(kept);
        for slot in missing {
            let bytes =
                if is_roomy && sizes[slot] <= LARGEST_ROUNDED_BYTES { rounded(sizes[slot]) } else { sizes[slot] };
            places[slot] = self.0.len();
            self.0.push(Arc::new(device.allocate(bytes)?));
        }
        Ok(places.into_iter().map(|place| self.0[place].clone()).collect())
    }

    /// Gives up a buffer that it has provided.
    pub fn surrender(&mut self, buffer: &Arc<Buffer>) {
        self.0.retain(|own| !Arc::ptr_eq(own, buffer));
    }

    /// Gives up all of them.
    pub fn clear(&mut self) {
        self.0.clear();
    }
}
