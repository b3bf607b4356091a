//! The state of a process that routes: the rules in force, the devices, and what they have done.

mod activity;
mod advisor;
pub mod batch;
mod census;
mod devices;
mod drivers;
mod flags;
mod job;
mod keeper;
mod lanes;
mod rival;
mod router;
mod rules;
mod serve;
pub mod tally;
mod team;
mod worker;

pub use advisor::kind_of;
pub use census::pace;
pub use drivers::{Driven, Lesson, drive};
pub use router::{first_call, foresee};
pub use rules::{Grounds, rules};
pub use serve::{Served, serve};
pub use tally::Counts;
