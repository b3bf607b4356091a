//! `offblas run`.

mod child;
mod unseen;

use crate::Outcome;
use crate::preload::Preload;
use offblas::facade::{self, Backend, Devices, Memory, Mode, REPORT_TO_STDERR, Settings};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

/// The statuses that a shell gives for a program that it cannot run, and for one that it cannot find.
const CANNOT_RUN: u8 = 126;
const NOT_FOUND: u8 = 127;

#[derive(clap::Args)]
pub struct Options {
    /// never, always, threshold or auto [default: OFFBLAS_MODE or BLIS_OFFLOAD, else auto]
    #[arg(long)]
    mode: Option<Mode>,
    /// auto, cuda, rocm, oneapi, opencl or cpu
    #[arg(long)]
    backend: Option<Backend>,
    /// An index, a list such as 0,2, or all
    #[arg(long, value_parser = checked::<Devices>)]
    device: Option<String>,
    /// The most device memory to hold: 512M, 8G, 50%
    #[arg(long, value_parser = checked::<Memory>)]
    memory: Option<String>,
    /// Also write a JSON report here (%p is the process, %r the MPI rank)
    #[arg(long, value_name = "PATH")]
    report: Option<PathBuf>,
    /// Print no summary
    #[arg(long, short)]
    quiet: bool,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    command: Vec<OsString>,
}

/// `text` as it is, if it is a valid `T`. The library parses it again.
fn checked<T: std::str::FromStr>(text: &str) -> Result<String, T::Err> {
    text.parse::<T>().map(|_| text.to_owned())
}

fn is_set(variable: &str) -> bool {
    std::env::var(variable).is_ok_and(|value| !facade::unwrapped(&value).is_empty())
}

impl Options {
    /// Passes the flags that are settings on as variables.
    fn set_variables(&self, command: &mut Command) {
        if let Some(mode) = self.mode {
            command.env("OFFBLAS_MODE", mode.to_string());
        } else if !is_set("OFFBLAS_MODE") && !is_set("BLIS_OFFLOAD") {
            command.env("OFFBLAS_MODE", Mode::Auto.to_string());
        }
        if let Some(backend) = self.backend {
            command.env("OFFBLAS_BACKEND", backend.to_string());
        }
        if let Some(device) = &self.device {
            command.env("OFFBLAS_DEVICE", device);
        }
        if let Some(memory) = &self.memory {
            command.env("OFFBLAS_MEMORY", memory);
        }
    }
}

pub fn main(options: Options) -> Outcome {
    let preload = Preload::new()?;
    let (program, arguments) = options.command.split_first().ok_or("no program was named")?;
    let mut command = preload.command(program);
    command.args(arguments);
    options.set_variables(&mut command);
    let settings = Settings::from_environment();
    let report = match options.report {
        Some(path) if path == Path::new(REPORT_TO_STDERR) => Some(path),
        // The program may change its folder.
        Some(path) => Some(std::path::absolute(path)?),
        None => settings.report,
    };
    if let Some(report) = &report {
        command.env("OFFBLAS_REPORT", report);
    }
    // A report's times and shapes cost a little, so they are not gathered for nobody.
    if !options.quiet || report.is_some() {
        command.env("OFFBLAS_RUN_DIR", preload.folder());
    }

    let status = match child::supervise(&mut command) {
        Ok(status) => status,
        Err(error) => {
            eprintln!("offblas: cannot run {}: {error}", program.display());
            let is_missing = error.kind() == std::io::ErrorKind::NotFound;
            return Ok(ExitCode::from(if is_missing { NOT_FOUND } else { CANNOT_RUN }));
        }
    };
    let sum = facade::sum_reports(preload.folder(), report.as_deref(), settings.rank.world);
    if !options.quiet {
        facade::write_stderr(&match sum {
            Some(sum) => sum.to_string(),
            None => {
                let cause = unseen::likely_cause(Path::new(program), status);
                format!("offblas: no level-3 BLAS call was seen. {cause}\n")
            }
        });
    }
    // Ending by a signal would leave its folder behind.
    drop(preload);
    Ok(child::end_as(status))
}
