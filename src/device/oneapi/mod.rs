//! oneMKL on SYCL, through the C++ bridge beside this file.

mod api;
mod device;
mod list;
mod load;

pub use api::Bridge;
pub use list::list;
pub use load::bridge_path;

/// The bridge's source, which `offblas setup oneapi` compiles.
pub const BRIDGE_SOURCE: &str = include_str!("bridge.cpp");
