//! From an operation and a memory budget to the exact steps that a device runs. Nothing here touches a matrix or a
//! device, so the cost model prices the very plan that the engine executes.
//!
//! There is one kind of [`Plan`]. `schedule` writes it for a level-3 call, `batch` for a batch and `lapack` for a
//! LAPACK call, and they differ only in their steps.
//!
//! The caller's arrays are their own backup. A [`Unit`] reaches them only when it is finished, and units are committed
//! in order. After a fault the rest of that order still applies to what they hold, and the CPU runs it: see
//! [`Plan::for_remainder`].

mod batch;
pub mod emulation;
mod kernels;
mod lapack;
mod limits;
mod order;
mod parts;
mod planner;
mod schedule;
mod step;
#[cfg(test)]
mod tests;
mod tiling;
mod unit;
mod variant;
mod view;
mod whole;

pub use lapack::{normalizer, rank};
pub use limits::{BLOCK_BYTES, ELEMENT_LIMIT, Limits, UPLOADS_IN_FLIGHT, upload_chunk_bytes};
pub use parts::{halved, parts};
pub use planner::Planner;
pub use step::{
    Action, Download, DownloadId, Kernel, Location, PerQueue, Queue, Requirement, SchurForm, Slot, Source, Step, Upload,
};
pub use tiling::Tiling;
pub use unit::{Arrangement, Load, Output, Run, Spectrum, Strip, Unit};
pub use variant::{Delivery, Fetch, Kept, Method, TransferMode, Variant};
pub use view::{Position, View};
pub use whole::Plan;
