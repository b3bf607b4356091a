//! Whether inputs suit a device, and whether results can be right. Nothing here touches a device.

mod equations;
mod factors;
mod grading;
mod probe;
mod sample;
mod tile;

pub use equations::{can_be_checked, is_solution};
pub use grading::{Grading, grading};
pub use probe::{length, noise};
pub use sample::{miniature, sample};
pub use tile::is_tile_of;
