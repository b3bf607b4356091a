//! The CPU BLAS that the command measures and predicts with.

use crate::config::{HostChoice, settings};
use crate::host::{Host, Provider, Spelling, find};
use crate::runtime;
use crate::sys::dl::Library;

/// A CPU BLAS, as it is shown.
pub struct CpuBlas {
    /// Its path, or `builtin`.
    pub name: String,
    /// The threads that it uses.
    pub threads: usize,
}

impl CpuBlas {
    pub(super) fn of(host: &Host) -> Self {
        Self { name: host.name(), threads: host.threads() }
    }
}

/// The CPU BLAS that a program linked with `-lblas` gets here, unless `OFFBLAS_HOST` names another.
pub fn host() -> Host {
    let dgemm_in = |library| Provider::in_library(library, "dgemm", Spelling::FORTRAN);
    let chosen = find::chosen_library().and_then(dgemm_in);
    if chosen.is_some() || settings().host == HostChoice::Builtin {
        return Host::new(chosen);
    }
    let linked = Library::open_lazily("libblas.so.3").ok().and_then(dgemm_in);
    Host::new(linked.or_else(|| find::system_blas("dgemm", Spelling::FORTRAN)))
}

/// The threads that would copy for a lone caller of `host`.
pub fn copy_threads(host: &Host) -> usize {
    runtime::pace(host, 1).copy_threads
}
