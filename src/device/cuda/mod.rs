//! cuBLAS 11 to 13, on the driver API alone: there is no `libcudart` to find or to clash with the program's.

mod api;
pub mod cublasxt;
mod cusolver;
pub mod cusolver_api;
mod dialect;
pub mod direct;
pub mod emulation;
mod flags;
mod list;

pub use api::{CONSTANTS, Contexts, Extras};
pub use list::list;
