//! CLBlast on OpenCL: integrated GPUs, and cards that their vendor's library rejects.

mod api;
mod context;
mod cure;
mod device;
mod gemm;
mod list;
mod region;
mod triangle;

pub use api::{CONSTANTS, Gemm, OpenCl};
pub use cure::{MESA_ON_AMD, no_gpu};
pub use list::list;
