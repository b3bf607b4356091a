//! The room that a device gives a plan.

use crate::op::Block;
use crate::routine::Elem;

/// A kept matrix leaves one part in so many of the memory to the plans that read it.
const PLAN_PARTS: usize = 8;
/// Emulation's workspace may take one part in so many of the memory. The largest tiles need about as much as it does.
const WORKSPACE_PARTS: usize = 2;
/// The largest block. Tiles of this size run at a GPU's full native rate.
pub const BLOCK_BYTES: usize = 32 << 20;
/// Kernels index a buffer with 32-bit integers, so it must hold fewer elements than this.
pub const ELEMENT_LIMIT: usize = 1 << 31;

/// Uploads on their way at once: one being packed, one on the link, and two between them.
pub const UPLOADS_IN_FLIGHT: usize = 4;

/// What one upload should carry when so many threads pack it.
pub fn upload_chunk_bytes(copy_threads: usize) -> usize {
    const BYTES_PER_THREAD: usize = 512 << 10;
    /// A link nears its rate at this size.
    const LEAST_BYTES: usize = 2 << 20;
    (copy_threads * BYTES_PER_THREAD).max(LEAST_BYTES)
}

/// What a plan must fit in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// All buffers together.
    pub memory_bytes: usize,
    /// If set, the call is cut for `memory_bytes`, but its plan holds no more than this, or than the least that
    /// those cuts need. That changes how often blocks go up, and no bit of the result.
    pub room_bytes: Option<usize>,
    /// One buffer.
    pub largest_buffer_bytes: usize,
    /// One block of the staging, through which a load, a tile or a strip of one comes back.
    pub block_bytes: usize,
    /// The longest edge of a block, if the user has set one.
    pub tile: Option<usize>,
    /// Whether copies and kernels run on different hardware, so that smaller tiles can pay.
    pub overlaps: bool,
    /// Whether kernels can read A and B where the caller keeps them.
    pub in_place: bool,
    /// Whether single precision takes subnormal numbers for zero.
    pub flushes_subnormals: bool,
    /// By [`Elem`], the most flops of one native kernel. They keep the GPU of a desktop free for its display.
    pub most_kernel_flops: [u64; Elem::ALL.len()],
}

impl Limits {
    /// A discrete GPU with so much memory to spare.
    pub const fn of_memory(memory_bytes: usize) -> Self {
        Self {
            memory_bytes,
            room_bytes: None,
            largest_buffer_bytes: usize::MAX,
            block_bytes: BLOCK_BYTES,
            tile: None,
            overlaps: true,
            in_place: false,
            flushes_subnormals: false,
            most_kernel_flops: [u64::MAX; Elem::ALL.len()],
        }
    }

    pub(super) fn kernel_flops(&self, elem: Elem) -> f64 {
        self.most_kernel_flops[elem as usize] as f64
    }

    /// The most that emulation's workspace may take.
    pub(super) fn workspace_bytes(&self) -> usize {
        (self.memory_bytes / WORKSPACE_PARTS).min(self.largest_buffer_bytes)
    }

    /// Whether a copy of `matrix` fits, and would spare anything.
    pub fn can_keep(&self, matrix: &Block<()>) -> bool {
        let most_bytes = self.largest_buffer_bytes.min(self.memory_bytes - self.memory_bytes / PLAN_PARTS);
        !self.in_place && matrix.packed_bytes() <= most_bytes && matrix.packed_ld() * matrix.cols < ELEMENT_LIMIT
    }
}
