//! What `bench` and `tune` share.

use crate::Output;
use offblas::facade::{Backend, Testbed};

#[derive(clap::Args)]
pub struct Options {
    /// auto, cuda, rocm, oneapi, opencl or cpu
    #[arg(long)]
    backend: Option<Backend>,
    #[command(flatten)]
    pub output: Output,
}

impl Options {
    /// Opens the machine. This must come before anything else that reads the settings or starts a thread.
    pub fn open(&self) -> Result<Testbed, String> {
        if let Some(backend) = self.backend {
            // SAFETY: the command has no other thread yet.
            unsafe { std::env::set_var("OFFBLAS_BACKEND", backend.to_string()) };
        }
        Testbed::open()
    }
}
