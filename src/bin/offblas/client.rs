//! This command run again under the library, as a BLAS client: what `demo` and `selftest` share.

use crate::preload::Preload;
use crate::{Error, Output};
use offblas::facade::{Backend, Report, Settings};
use serde::de::DeserializeOwned;
use std::path::PathBuf;
use std::process::Stdio;

#[derive(clap::Args)]
pub struct Options {
    /// auto, cuda, rocm, oneapi, opencl or cpu
    #[arg(long)]
    backend: Option<Backend>,
    // This process is the client.
    #[arg(long, hide = true)]
    pub client: bool,
    #[command(flatten)]
    pub output: Output,
}

impl Options {
    /// The environment's settings, with the back end that the flag names.
    pub fn settings(&self) -> Settings {
        let settings = Settings::from_environment();
        Settings { backend: self.backend.unwrap_or(settings.backend), ..settings }
    }
}

/// A subcommand's `--client`, ready to be run on one back end.
pub struct Client {
    subcommand: &'static str,
    backend: Backend,
    preload: Preload,
}

impl Client {
    pub fn new(subcommand: &'static str, backend: Backend) -> Result<Self, Error> {
        Ok(Self { subcommand, backend, preload: Preload::new()? })
    }

    /// Runs it with these variables, and reads the JSON that it prints.
    pub fn run<T: DeserializeOwned>(&self, variables: &[(&str, &str)]) -> Result<T, Error> {
        // Within a batch job, this run's report would be added to the last one's.
        let _ = std::fs::remove_file(self.report_path());
        let mut command = self.preload.command(std::env::current_exe()?);
        command.args([self.subcommand, "--client", "--json"]).stderr(Stdio::inherit());
        command.env("OFFBLAS_BACKEND", self.backend.to_string()).env("OFFBLAS_REPORT", self.report_path());
        let output = command.envs(variables.iter().copied()).output()?;
        if !output.status.success() {
            return Err(format!("the BLAS client failed ({})", output.status).into());
        }
        Ok(serde_json::from_slice(&output.stdout)?)
    }

    /// The library's report of the last run.
    pub fn report(&self) -> Result<Report, String> {
        Report::load(&self.report_path())
    }

    fn report_path(&self) -> PathBuf {
        self.preload.folder().join("report.json")
    }
}
