//! `offblas run`.

mod child;
mod unseen;

use crate::Outcome;
use crate::preload::Preload;
use offblas::config::{Backend, REPORT_TO_STDERR, Settings, values};
use offblas::report::{Report, store};
use offblas::sys;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Options {
    /// never, always, threshold or auto [default: OFFBLAS_MODE or BLIS_OFFLOAD, else auto]
    #[arg(long)]
    mode: Option<offblas::config::Mode>,
    /// auto, cuda, rocm, oneapi, opencl or cpu
    #[arg(long)]
    backend: Option<Backend>,
    /// An index, a list such as 0,2, or all
    #[arg(long, value_parser = |text: &str| text.parse::<values::Devices>().map(|_| text.to_owned()))]
    device: Option<String>,
    /// The most device memory to hold: 512M, 8G, 50%
    #[arg(long, value_parser = |text: &str| text.parse::<values::Memory>().map(|_| text.to_owned()))]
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

pub fn main(options: Options) -> Outcome {
    let preload = Preload::new()?;
    let is_set = |name| std::env::var(name).is_ok_and(|value| !values::unwrapped(&value).is_empty());
    let mode = options
        .mode
        .map(|mode| mode.to_string())
        .or((!is_set("OFFBLAS_MODE") && !is_set("BLIS_OFFLOAD")).then(|| "auto".into()));
    let flags = [
        ("OFFBLAS_MODE", mode),
        ("OFFBLAS_BACKEND", options.backend.map(|backend| backend.to_string())),
        ("OFFBLAS_DEVICE", options.device),
        ("OFFBLAS_MEMORY", options.memory),
    ];
    let mut command = preload.command(&options.command[0]);
    command.args(&options.command[1..]).envs(flags.into_iter().filter_map(|(name, value)| Some((name, value?))));
    let settings = Settings::from_environment();
    let absolute =
        |path: PathBuf| if path == Path::new(REPORT_TO_STDERR) { Ok(path) } else { std::path::absolute(path) };
    let report = options.report.map(absolute).transpose()?.or(settings.report);
    command.envs(report.iter().map(|path| ("OFFBLAS_REPORT", path)));
    // A report's times and shapes cost a little, so they are not gathered for nobody.
    if !options.quiet || report.is_some() {
        command.env("OFFBLAS_RUN_DIR", preload.folder.path());
    }

    let status = match child::supervise(&mut command) {
        Ok(status) => status,
        Err(error) => {
            eprintln!("offblas: cannot run {}: {error}", options.command[0].display());
            return Ok(ExitCode::from(if error.kind() == std::io::ErrorKind::NotFound { 127 } else { 126 }));
        }
    };
    let reports: Vec<_> = sys::list(preload.folder.path())
        .iter()
        .filter(|path| path.extension() == Some("json".as_ref()))
        .filter_map(|path| Report::load(path).ok())
        .collect();
    let shared_one_file = reports.len() > 1 && reports.iter().all(|report| report.rank == settings.rank.world);
    let total = reports.into_iter().reduce(Report::merged);
    if let Some((total, pattern)) = total
        .as_ref()
        .zip(report)
        .filter(|(_, pattern)| shared_one_file && pattern.is_absolute() && !sys::is_stream(pattern))
    {
        // Those processes have overwritten each other's reports.
        if !pattern.to_string_lossy().contains("%p") {
            store::write(total, &store::path(&pattern, 0, settings.rank.world));
        }
    }
    if !options.quiet {
        let unseen = || {
            format!(
                "offblas: no level-3 BLAS call was seen. {}\n",
                unseen::likely_cause(Path::new(&options.command[0]), status)
            )
        };
        sys::stderr::write(&total.map_or_else(unseen, |total| total.to_string()));
    }
    drop(preload);
    Ok(child::end_as(status))
}
