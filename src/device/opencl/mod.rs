//! CLBlast on OpenCL: integrated GPUs, and cards that their vendor's library rejects.

mod api;
mod context;
mod device;
mod gemm;
mod list;
mod region;
mod triangle;

pub use api::{CONSTANTS, Gemm, OpenCl};
pub use list::list;
