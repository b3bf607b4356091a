//! Buffers that are kept between calls: allocating and pinning cost more than a mid-sized product.

use crate::device::{Buffer, Device, Fault, Space};
use std::cmp::Reverse;

/// Staging beyond what a plan needs is let go above this much.
pub const STAGING_BYTES: usize = 256 << 20;

/// The buffers of one device, with their sizes, by [`Space`].
#[derive(Default)]
pub struct Pool([Vec<(usize, Buffer)>; 2]);

/// One of eight sizes in each doubling, so that a run of slightly different calls shares buffers.
fn rounded(bytes: usize) -> usize {
    bytes.next_multiple_of((bytes.next_power_of_two() / 16).max(1))
}

impl Pool {
    /// How much is held.
    pub fn bytes(&self, space: Space) -> usize {
        self.0[space as usize].iter().map(|(bytes, _)| bytes).sum()
    }

    /// Distinct buffers of at least these sizes, with no more than `budget` held if they allow it.
    /// No work may be queued.
    pub fn provide(
        &mut self,
        device: &mut dyn Device,
        space: Space,
        sizes: &[usize],
        budget: usize,
    ) -> Result<Vec<Buffer>, Fault> {
        let held = &mut self.0[space as usize];
        let mut wanted: Vec<_> = sizes.iter().copied().enumerate().collect();
        wanted.sort_by_key(|&(_, bytes)| Reverse(bytes));
        held.sort_unstable_by_key(|&(bytes, _)| Reverse(bytes));

        // The largest wish takes the largest buffer, if that is enough.
        let (mut buffers, mut missing, mut matched) = (vec![0; sizes.len()], Vec::new(), 0);
        for &(index, bytes) in &wanted {
            match held.get(matched).filter(|(size, _)| *size >= bytes) {
                Some(&(_, buffer)) => (buffers[index], matched) = (buffer, matched + 1),
                None => missing.push((index, bytes)),
            }
        }
        let sum = |buffers: &[(usize, Buffer)]| buffers.iter().map(|(bytes, _)| bytes).sum::<usize>();
        let with = |size: fn(usize) -> usize| missing.iter().map(|&(_, bytes)| size(bytes)).sum::<usize>();
        let roomy = sum(&held[..matched]) + with(rounded) <= budget / 2;
        // Buffers that were outgrown go, and all go if they are in the way.
        let mut kept = if missing.is_empty() && sum(held) <= budget { held.len() } else { matched };
        if sum(&held[..kept]) + with(|bytes| bytes) > budget {
            (kept, missing) = (0, wanted);
        }
        for (_, buffer) in held.drain(kept..) {
            // SAFETY: the pool allocated it, and no work is queued.
            unsafe { device.release(space, buffer) };
        }
        for (index, bytes) in missing {
            let bytes = if roomy && bytes <= 1 << 24 { rounded(bytes) } else { bytes };
            buffers[index] = device.allocate(space, bytes)?;
            held.push((bytes, buffers[index]));
        }
        Ok(buffers)
    }

    /// Frees everything. No work may be queued.
    pub fn clear(&mut self, device: &mut dyn Device) {
        for space in [Space::Device, Space::Staging] {
            for (_, buffer) in self.0[space as usize].drain(..) {
                // SAFETY: the pool allocated it, and no work is queued.
                unsafe { device.release(space, buffer) };
            }
        }
    }
}
