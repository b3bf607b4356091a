//! rocBLAS, of ROCm 5 to 7.

mod api;
mod blocked;
mod child;
mod dialect;
mod list;
mod load;
mod rocsolver;
pub mod rocsolver_api;
mod trial;

pub use api::{CONSTANTS, Extras, Properties};
pub use child::serve_trial;
pub use list::list;
