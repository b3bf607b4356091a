//! Device buffers that are kept between calls: allocating them costs more than a mid-sized product.

use crate::device::{Buffer, Device, Fault};
use std::cmp::Reverse;

/// Larger buffers than this are few enough to be allocated at their exact size.
const LARGEST_ROUNDED_BYTES: usize = 16 << 20;

struct Held {
    buffer: Buffer,
    bytes: usize,
}

/// The buffers of one engine.
#[derive(Default)]
pub struct Pool(Vec<Held>);

/// One of eight sizes in each doubling, so that a run of slightly different calls shares buffers.
fn rounded(bytes: usize) -> usize {
    const SIZES_PER_DOUBLING: usize = 8;
    let doubling_bytes = bytes.next_power_of_two() / 2;
    bytes.next_multiple_of((doubling_bytes / SIZES_PER_DOUBLING).max(1))
}

fn total_bytes(buffers: &[Held]) -> usize {
    buffers.iter().map(|held| held.bytes).sum()
}

impl Pool {
    /// How much is held.
    pub fn bytes(&self) -> usize {
        total_bytes(&self.0)
    }

    /// Distinct buffers of at least these sizes, with no more than `budget` held if they allow it.
    /// No work may be queued.
    pub fn provide(&mut self, device: &mut dyn Device, sizes: &[usize], budget: usize) -> Result<Vec<Buffer>, Fault> {
        let mut slots: Vec<_> = (0..sizes.len()).collect();
        slots.sort_by_key(|&slot| Reverse(sizes[slot]));
        self.0.sort_unstable_by_key(|held| Reverse(held.bytes));

        // Both lists are in falling order, so each slot is offered the largest buffer that is left.
        let mut buffers = vec![Buffer::NULL; sizes.len()];
        let mut missing = Vec::new();
        let mut reused = 0;
        for &slot in &slots {
            match self.0.get(reused).filter(|held| held.bytes >= sizes[slot]) {
                Some(held) => {
                    buffers[slot] = held.buffer;
                    reused += 1;
                }
                None => missing.push(slot),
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
        self.truncate(device, kept);
        for slot in missing {
            let bytes =
                if is_roomy && sizes[slot] <= LARGEST_ROUNDED_BYTES { rounded(sizes[slot]) } else { sizes[slot] };
            buffers[slot] = device.allocate(bytes)?;
            self.0.push(Held { buffer: buffers[slot], bytes });
        }
        Ok(buffers)
    }

    /// Gives up a buffer that it has provided, and says how large that is.
    pub fn surrender(&mut self, buffer: Buffer) -> Option<usize> {
        let index = self.0.iter().position(|held| held.buffer == buffer)?;
        Some(self.0.swap_remove(index).bytes)
    }

    /// Frees everything. No work may be queued.
    pub fn clear(&mut self, device: &mut dyn Device) {
        self.truncate(device, 0);
    }

    fn truncate(&mut self, device: &mut dyn Device, kept: usize) {
        for held in self.0.drain(kept..) {
            // SAFETY: the pool allocated it, and no work is queued.
            unsafe { device.release(held.buffer) };
        }
    }
}
