//! The list of back ends. A new one is a module and a row here.

use super::fault::Unusable;
use super::interface::{Candidate, Device};
use super::{cuda, oneapi, opencl, rocm};
use crate::config::{Backend, Settings};
use std::path::PathBuf;

/// Loads a back end and lists its devices, in the order that `OFFBLAS_DEVICE` counts them.
pub type Lister = fn(&Settings) -> Result<Vec<Candidate>, Unusable>;

/// Every back end.
pub const BACKENDS: [(Backend, Lister); 4] = [
    (Backend::Cuda, cuda::list),
    (Backend::Rocm, rocm::list),
    (Backend::Oneapi, oneapi::list),
    (Backend::Opencl, opencl::list),
];

/// Loads a back end into this process, and lists its devices.
pub(super) fn list(backend: Backend, settings: &Settings) -> Result<Vec<Candidate>, Unusable> {
    BACKENDS.iter().find(|(name, _)| *name == backend).map_or(Ok(Vec::new()), |(_, list)| list(settings))
}

/// For a back end that has loaded, and lists no GPU that will do.
pub(super) fn no_gpu(backend: Backend, settings: &Settings) -> Unusable {
    match backend {
        Backend::Opencl => opencl::no_gpu(settings),
        Backend::Cuda | Backend::Rocm | Backend::Oneapi | Backend::Auto | Backend::Cpu => {
            Unusable::new("it lists no suitable GPU", "install the GPU's driver for this back end")
        }
    }
}

/// Loads the LAPACK of a device of `backend`, and gives its file, or why there is none and the cure.
pub fn solver_status(backend: Backend, device: &mut dyn Device) -> Result<PathBuf, Unusable> {
    let cure = match backend {
        Backend::Cuda => {
            "install cuSOLVER beside cuBLAS (pip install nvidia-cusolver-cu12, or nvidia-cusolver for CUDA 13)"
        }
        Backend::Rocm => "install the rocSOLVER of the same ROCm as rocBLAS",
        Backend::Oneapi => "install oneMKL's LAPACK (pip install onemkl-sycl-lapack), and run \"offblas setup oneapi\"",
        Backend::Opencl | Backend::Auto | Backend::Cpu => "use the GPU through its vendor's own back end",
    };
    device.solver().map(|solver| solver.file().to_owned()).map_err(|fault| Unusable::new(fault, cure))
}
