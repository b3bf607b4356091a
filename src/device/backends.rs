//! The list of back ends. A new one is a module and a row here.

use super::fault::Unusable;
use super::interface::Candidate;
use super::{cuda, oneapi, opencl, rocm};
use crate::config::{Backend, Settings};

/// Loads a back end and lists its devices, in the order that `OFFBLAS_DEVICE` counts them.
pub type Lister = fn(&Settings) -> Result<Vec<Candidate>, Unusable>;

/// Every back end.
pub const BACKENDS: [(Backend, Lister); 4] = [
    (Backend::Cuda, cuda::list),
    (Backend::Rocm, rocm::list),
    (Backend::Oneapi, oneapi::list),
    (Backend::Opencl, opencl::list),
];
