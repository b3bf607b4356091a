//! What a call costs on each route; `docs/model.md` explains it. Everything here is pure, but for
//! reading the [`profile`] and asking the processor for its SIMD width.

mod batch;
mod card;
mod drivers;
pub mod gpus;
mod play;
mod price;
mod priors;
pub mod profile;
mod speed;
#[cfg(test)]
mod tests;

pub use card::Card;
pub use price::Price;
pub use speed::{ByElem, CopySpeed, DeviceSpeed, HostKind, HostSpeed, Overhead, Registering, SolverKind};
