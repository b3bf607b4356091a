//! The state of a process that routes: the rules in force, the devices, and what they have done. [`offload`] takes any
//! operation from its decision to its tally.

mod activity;
mod concurrency;
mod cost_model;
mod device;
mod devices;
mod fixed;
mod flags;
mod group;
mod inner;
mod job;
mod keeper;
mod offload;
mod router;
mod rules;
mod screen;
mod stay;
mod stream_workers;
pub mod tally;

pub use concurrency::pace;
pub use cost_model::{fixed_kind_of, kind_of};
pub use fixed::FixedDevice;
pub use inner::{Inner, called_from};
pub use offload::{Hooks, Outcome, offload};
pub use router::{first_call, foresee};
pub use rules::{Thresholds, rules};
pub use stay::Stay;
pub use tally::Counts;
