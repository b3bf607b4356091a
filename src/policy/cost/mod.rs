//! What an operation costs on each route. Everything here is pure, but for reading the [`profile`] and asking the
//! processor for its SIMD width.

pub mod gpus;
mod lapack;
mod model;
mod price;
mod priors;
pub mod profile;
mod simulate;
mod speed;
#[cfg(test)]
mod tests;

pub use model::DeviceModel;
pub use price::Price;
pub use simulate::simulate;
pub use speed::{ByElem, CopySpeed, DeviceSpeed, HostKind, HostSpeed, Overhead, Registering, SolverKind};
