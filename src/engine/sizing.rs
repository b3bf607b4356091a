//! The limits that a call is cut for. Its last bits depend on the cuts.

use super::budget::{Budget, Share};
use super::staging::Staging;
use crate::config::{self, Settings};
use crate::device::{Allotment, Class, Info};
use crate::plan::{BLOCK_BYTES, Limits};
use crate::routine::Format;

/// Holding less than this leaves a vendor's library no better off, and makes tiles uselessly small.
pub(super) const LEAST_USEFUL_BYTES: usize = 1 << 20;
/// With less memory, or smaller buffers, tiles of doubles have edges below about 512 and go up many times. A simulated
/// H200 then multiplies at under 800 GFLOPS, which a large CPU reaches too.
const SHORT_MEMORY_BYTES: usize = 16 << 20;
const SHORT_BUFFER_BYTES: usize = 2 << 20;
/// A further stream worker's blocks are at most this large, which keeps its staging to 24 MiB.
const FURTHER_BLOCK_BYTES: usize = 8 << 20;
/// The most rows that aligning a column adds.
const PADDING_ROWS: usize = 32;

/// What a job's cuts go by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sizing {
    /// The memory that is free just then.
    AsFound,
    /// The same, but the job went because of its price. If the plan that was priced does not fit, and the memory is
    /// [short](is_short), it is left to the CPU.
    AsFoundUnlessShort,
    /// The [`fixed_limits`]. Only the first stream worker has those.
    Fixed,
}

/// The limits of a plan on a device with so much memory free, of which a share goes to each of `sharers`.
pub fn limits(info: &Info, settings: &Settings, free_bytes: usize, sharers: usize) -> Limits {
    let free_bytes = free_bytes as f64 / sharers as f64;
    let memory_bytes = match settings.memory {
        config::Memory::Share(share) => share * free_bytes,
        config::Memory::Bytes(bytes) => free_bytes.min(bytes as f64),
    };
    let limits = Limits {
        largest_buffer_bytes: info.largest_buffer_bytes,
        tile: settings.tile,
        overlaps: info.class != Class::Cpu || !settings.in_place,
        in_place: info.reads_in_place && settings.in_place,
        flushes_subnormals: info.flushes_subnormals,
        ..Limits::of_memory(memory_bytes as usize)
    };
    Limits { block_bytes: block_bytes(&limits, Share::First), ..limits }
}

/// Limits that depend on the settings and the hardware alone: those of a device on which nothing else runs.
pub fn fixed_limits(info: &Info, settings: &Settings) -> Limits {
    let idle = limits(info, settings, info.memory_bytes, Allotment::new(settings).sharers(info, settings));
    // A limit in bytes holds for all stream workers together, whichever have been opened by then.
    let counts_further_shares =
        matches!(settings.memory, config::Memory::Bytes(_)) && settings.fixing.is_none() && idle.overlaps;
    let further_bytes = if counts_further_shares { Budget::most_for_further_shares(idle.memory_bytes) } else { 0 };
    // A kernel's last bits may depend on where a matrix lies.
    let limits = Limits { memory_bytes: idle.memory_bytes - further_bytes, in_place: false, ..idle };
    Limits { block_bytes: block_bytes(&limits, Share::First), ..limits }
}

/// Whether a call that is cut for these limits may well be slower than on the CPU.
pub(super) fn is_short(limits: &Limits) -> bool {
    limits.memory_bytes < SHORT_MEMORY_BYTES || limits.largest_buffer_bytes < SHORT_BUFFER_BYTES
}

/// The size of the staging's blocks that suits these limits.
pub(super) fn block_bytes(limits: &Limits, share: Share) -> usize {
    let by_share = match share {
        Share::First => BLOCK_BYTES,
        Share::Further { .. } => FURTHER_BLOCK_BYTES,
    };
    // A plan holds at least three blocks on the device.
    let by_memory = (limits.memory_bytes / 3).max(LEAST_USEFUL_BYTES);
    // In the widest format, and with a direct tile's extra column.
    let by_tile = limits.tile.map_or(usize::MAX, |edge| (edge + PADDING_ROWS) * (edge + 1) * Format::C64.bytes());
    let by_buffer = limits.largest_buffer_bytes / Staging::BLOCKS;
    Staging::aligned(by_share.min(by_memory).min(by_tile).min(by_buffer))
}
