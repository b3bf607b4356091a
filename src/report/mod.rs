//! The report: what was called, and where it ran.

mod counts;
mod format;
pub mod journal;
mod moment;
mod rows;
mod shape;
mod shares;
pub mod store;
mod table;
mod tally;
mod units;
mod versioned;
mod word;
mod workers;

pub use counts::{CELL_BITS, CELL_MULTIPLIER, CountPage, Counts};
pub use format::{DeviceEntry, FORMAT, Report};
pub use moment::Moment;
pub use rows::{Kind, Row, Rows};
pub use shape::{MOST_SHAPES, Shape};
pub use shares::Shares;
pub use tally::Tally;
pub use units::{TimeUnit, percent, seconds};
pub use versioned::parse_versioned;
