//! Executes plans on one device, and says what is left when it cannot.

pub mod batch;
mod check;
mod clock;
mod crew;
mod direct;
mod direct_check;
mod drain;
mod executor;
mod gauge;
mod holding;
mod in_place;
mod keep;
mod ledger;
mod memory;
mod pages;
mod pool;
mod run;
mod shared;
mod sizing;
mod solve;
mod staging;
mod stop;
mod uploads;
mod verify;

pub use clock::thread_seconds;
pub use crew::{Caller, Crew, MOST_HANDS, Pace};
pub use executor::{Effort, Engine, kernels_of};
pub use gauge::copy_rate;
pub use keep::{Sighting, Sightings, Standing};
pub use ledger::{Ledger, Loan};
pub use memory::Release;
pub use shared::{Lane, MOST_LANES, Shared};
pub use sizing::{Sizing, fixed_limits, limits};
pub use solve::{Declined, Receipt, Solution, Trust, Unsolved, signs};
pub use staging::CopyTrial;
pub use stop::Stop;
