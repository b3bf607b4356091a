//! The state of a process that routes: the rules in force, the devices, and what they have done.

mod activity;
mod advisor;
pub mod batch;
mod census;
mod devices;
mod drivers;
mod fixed;
mod flags;
mod inner;
mod job;
mod keeper;
mod lanes;
mod router;
mod rules;
mod screen;
mod serve;
pub mod tally;
mod team;
mod worker;

pub use advisor::{fixed_kind_of, kind_of};
pub use census::pace;
pub use drivers::{Driven, Lesson, Signs, drive};
pub use fixed::FixedDevice;
pub use inner::{Inner, called_from};
pub use router::{first_call, foresee};
pub use rules::{Grounds, rules};
pub use serve::{Served, serve};
pub use tally::Counts;
