//! `offblas run`.

mod child;
mod unseen;
pub mod witness;

use crate::Outcome;
use crate::preload::Preload;
use offblas::facade::{self, Backend, Collector, Devices, Memory, Mode, Settings};
use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, ExitCode};

/// The statuses that a shell gives for a program that it cannot run, and for one that it cannot find.
const CANNOT_RUN: u8 = 126;
const NOT_FOUND: u8 = 127;

#[derive(clap::Args)]
pub struct Options {
    /// never, always, threshold or auto [default: the variables or the settings file, else auto]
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
    /// Routines that stay on the CPU: dsyevr,gesdd (all types), or lapack
    #[arg(long, value_name = "LIST", value_parser = routines)]
    skip: Option<String>,
    /// Leave matrices that the program has not changed on the device between calls
    #[arg(long)]
    keep: bool,
    /// Also write a JSON report here (%p is the process, %r the MPI rank, %h the host, %j the job)
    #[arg(long, value_name = "PATH", value_parser = report_target)]
    report: Option<OsString>,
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

fn routines(text: &str) -> Result<String, &'static str> {
    facade::parse_routines(text).map(|_| text.to_owned())
}

/// A value of `OFFBLAS_REPORT` that means the same in any folder.
fn report_target(text: &str) -> Result<OsString, &'static str> {
    Ok(facade::report_target(text)?.map_or("off".into(), OsString::from))
}

/// The value of a variable, unless it is empty.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !facade::unwrapped(value).is_empty())
}

/// Whether a settings file sets `key` for any program. Each process then finds its own value there.
fn is_in_a_file(settings: &Settings, key: &str) -> bool {
    settings.files.iter().any(|file| file.sets(key))
}

impl Options {
    /// Passes the flags that are settings on as variables.
    fn set_variables(&self, command: &mut Command, settings: &Settings) {
        let flags = [
            ("OFFBLAS_MODE", self.mode.map(|mode| mode.to_string())),
            ("OFFBLAS_BACKEND", self.backend.map(|backend| backend.to_string())),
            ("OFFBLAS_DEVICE", self.device.clone()),
            ("OFFBLAS_MEMORY", self.memory.clone()),
            ("OFFBLAS_SKIP", self.skip.clone()),
            ("OFFBLAS_KEEP", self.keep.then(|| "1".into())),
        ];
        command.envs(flags.into_iter().filter_map(|(name, value)| Some((name, value?))));
        if self.mode.is_none() && variable("OFFBLAS_MODE").is_none() && variable("BLIS_OFFLOAD").is_none() {
            let name = if is_in_a_file(settings, "mode") { "OFFBLAS_DEFAULT_MODE" } else { "OFFBLAS_MODE" };
            command.env(name, Mode::Auto.to_string());
        }
        // The program may change its folder.
        let report = self.report.clone().or_else(|| report_target(&variable("OFFBLAS_REPORT")?).ok());
        command.envs(report.map(|report| ("OFFBLAS_REPORT", report)));
        let config = variable("OFFBLAS_CONFIG").and(settings.files.first()).map(|file| std::path::absolute(&file.path));
        command.envs(config.and_then(Result::ok).map(|path| ("OFFBLAS_CONFIG", path)));
    }

    /// A report's times and shapes cost a little, so they are not gathered for nobody.
    fn has_a_reader(&self, settings: &Settings) -> bool {
        !self.quiet || self.report.is_some() || settings.report.is_some() || is_in_a_file(settings, "report")
    }
}

pub fn main(options: Options) -> Outcome {
    let (preload, settings) = (Preload::new()?, Settings::from_environment());
    let (program, arguments) = options.command.split_first().ok_or("no program was named")?;
    let mut command = preload.command(program);
    command.args(arguments);
    options.set_variables(&mut command, &settings);
    let collector = options.has_a_reader(&settings).then(Collector::new).transpose();
    let mut collector = collector.map_err(|error| format!("cannot make a temporary folder: {error}"))?;
    command.envs(collector.as_ref().map(|collector| ("OFFBLAS_RUN_DIR", collector.folder())));

    let ended = match child::supervise(&mut command, || collector.iter_mut().for_each(Collector::collect)) {
        Ok(ended) => ended,
        Err(error) => {
            eprintln!("offblas: cannot run {}: {error}", program.display());
            let is_missing = error.kind() == std::io::ErrorKind::NotFound;
            return Ok(ExitCode::from(if is_missing { NOT_FOUND } else { CANNOT_RUN }));
        }
    };
    let sum = collector.and_then(|collector| collector.finish(ended.pid));
    if !options.quiet {
        facade::write_stderr(&match sum {
            Some(sum) => sum.to_string(),
            None => format!("offblas: no level-3 BLAS call was seen. {}\n", unseen::likely_cause(Path::new(program))),
        });
    }
    // Ending by a signal would leave its folder behind.
    drop(preload);
    Ok(child::end_as(ended.status))
}
