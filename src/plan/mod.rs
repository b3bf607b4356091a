//! From a call and a memory budget to the exact steps that a device runs. Nothing here touches
//! a matrix or a device, so the cost model prices the very plan that the engine executes.
//!
//! C is its own backup. A tile accumulates on the device and reaches C only when it is finished,
//! and tiles are committed in order. After a fault, the rest of that order still applies to what
//! C holds, and the CPU runs it: see [`Plan::remainder`].

mod form;
mod limits;
mod order;
mod parts;
mod resident;
mod schedule;
mod step;
#[cfg(test)]
mod tests;
mod tiling;
mod view;
mod ways;

pub use form::{Form, Plan};
pub use limits::{ELEMENT_LIMIT, Limits};
pub use parts::{halved, parts};
pub use step::{Action, PerQueue, Queue, Slot, Source, Step};
pub use tiling::{BLOCK_BYTES, Tiling};
pub use view::{Position, View};
pub use ways::{Delivery, Fetch, Kept, Ways};
