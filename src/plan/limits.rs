//! The room that a device gives a plan.

/// What a plan must fit in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// All buffers together.
    pub memory_bytes: usize,
    /// One buffer.
    pub largest_buffer_bytes: usize,
    /// The longest edge of a block, if the user has set one.
    pub tile: Option<usize>,
    /// Whether copies and kernels run on different hardware, so that smaller tiles can pay.
    pub overlaps: bool,
    /// Whether kernels can read A and B where the caller keeps them.
    pub in_place: bool,
}

impl Limits {
    /// A discrete GPU with so much memory to spare.
    pub const fn of_memory(memory_bytes: usize) -> Self {
        Self { memory_bytes, largest_buffer_bytes: usize::MAX, tile: None, overlaps: true, in_place: false }
    }
}
