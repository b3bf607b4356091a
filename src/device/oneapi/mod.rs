//! oneMKL on SYCL, through the two C++ bridges beside this file.

mod api;
mod device;
mod list;
mod load;
mod solver;

pub use api::Bridge;
pub use list::list;
pub use load::{LAPACK_BRIDGE_NAME, PREFIX_FOLDER, bridge_path};

/// The names and contents of the files that `offblas setup oneapi` compiles.
pub const BRIDGE_SOURCES: [(&str, &str); 3] = [
    ("bridge.hpp", include_str!("bridge.hpp")),
    ("bridge.cpp", include_str!("bridge.cpp")),
    ("lapack.cpp", include_str!("lapack.cpp")),
];
