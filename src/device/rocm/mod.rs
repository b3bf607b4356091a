//! rocBLAS, of ROCm 5 to 7.

mod api;
mod blocked;
mod dialect;
mod list;
mod load;
mod rocsolver;
pub mod rocsolver_api;

pub use api::{CONSTANTS, Extras, Properties};
pub use list::{cure_for_no_kernels, list};
