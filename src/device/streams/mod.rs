//! What CUDA and HIP share: one implementation, with a column of symbols for each.

mod api;
mod device;
mod dialect;
mod kernels;
mod lapack;
mod queries;
mod solver;

pub use api::{Batched, Blas, CONSTANTS, Kernels, Runtime};
pub(super) use api::{BlasHandle, NO_DEVICE, SUCCESS, Stream};
pub(super) use device::Streams;
pub(super) use dialect::{Arguments, Dialect, Flags, MixedInput};
pub(super) use lapack::{Lapack, MOST_FETCHED, OnStream, aligned, require_32_bits};
pub(super) use queries::Ordinal;
