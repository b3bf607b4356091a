//! The limits that a call is cut for. Its last bits depend on the cuts.

use super::shared::{Lane, Shared};
use super::staging::Staging;
use crate::config::{self, Settings};
use crate::device::{Allotment, Class, Info};
use crate::plan::{BLOCK_BYTES, Limits};
use crate::routine::Format;

/// Holding less than this leaves a vendor's library no better off, and makes tiles uselessly small.
pub(super) const LEAST_USEFUL_BYTES: usize = 1 << 20;
/// A further lane's blocks are at most this large, which keeps its staging to 24 MiB.
const FURTHER_BLOCK_BYTES: usize = 8 << 20;
/// The most rows that aligning a column adds.
const PADDING_ROWS: usize = 32;

/// What a job's cuts go by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sizing {
    /// The memory that is free just then, and the threads that copy.
    AsFound,
    /// The [`fixed_limits`]. Only the first lane has those.
    Fixed {
        /// The threads that are taken to copy.
        hands: usize,
    },
}

/// The limits of a plan on a device with so much memory free, of which a share goes to each of `sharers`.
pub fn limits(info: &Info, settings: &Settings, free_bytes: usize, sharers: usize) -> Limits {
    let free_bytes = free_bytes as f64 / sharers as f64;
    let memory_bytes = match settings.memory {
        config::Memory::Share(share) => share * free_bytes,
        config::Memory::Bytes(bytes) => free_bytes.min(bytes as f64),
    };
    Limits {
        memory_bytes: memory_bytes as usize,
        room_bytes: None,
        largest_buffer_bytes: info.largest_buffer_bytes,
        tile: settings.tile,
        overlaps: info.class != Class::Cpu || !settings.in_place,
        in_place: info.reads_in_place && settings.in_place,
    }
}

/// Limits that depend on the settings and the hardware alone: those of a device on which nothing else runs.
pub fn fixed_limits(info: &Info, settings: &Settings) -> Limits {
    let idle = limits(info, settings, info.memory_bytes, Allotment::new(settings).sharers(info, settings));
    // A limit in bytes holds for all lanes together, whichever have been opened by then.
    let has_lanes_to_count =
        matches!(settings.memory, config::Memory::Bytes(_)) && settings.fixing.is_none() && idle.overlaps;
    let further_bytes = if has_lanes_to_count { Shared::most_for_further_lanes(idle.memory_bytes) } else { 0 };
    // A kernel's last bits may depend on where a matrix lies.
    Limits { memory_bytes: idle.memory_bytes - further_bytes, in_place: false, ..idle }
}

/// The size of the staging's blocks that suits these limits.
pub(super) fn block_bytes(limits: &Limits, lane: Lane) -> usize {
    let by_lane = match lane {
        Lane::First => BLOCK_BYTES,
        Lane::Further { .. } => FURTHER_BLOCK_BYTES,
    };
    // A plan holds at least three blocks on the device.
    let by_memory = (limits.memory_bytes / 3).max(LEAST_USEFUL_BYTES);
    // In the widest format, and with a direct tile's extra column.
    let by_tile = limits.tile.map_or(usize::MAX, |edge| (edge + PADDING_ROWS) * (edge + 1) * Format::C64.bytes());
    let by_buffer = limits.largest_buffer_bytes / Staging::BLOCKS;
    Staging::aligned(by_lane.min(by_memory).min(by_tile).min(by_buffer))
}
