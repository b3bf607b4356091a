//! What an operation costs on each route. Everything here is pure, but for reading the [`profile`] and asking the
//! processor for its SIMD width.

mod emulated;
mod gpu_names;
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

pub use emulated::EmulatedSpeed;
pub use model::DeviceModel;
pub use price::Price;
pub use simulate::simulate;
pub use speed::{CopySpeed, DeviceSpeed, HostKind, HostSpeed, Overhead, Registering, SolverKind};
