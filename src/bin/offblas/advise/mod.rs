//! `offblas advise`.

mod advice;
mod page;

use crate::Outcome;
use crate::output::{FileKind, Output, write_file};
use advice::Advice;
use offblas::facade::{self, Forecast, Report, Workload};
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Options {
    /// From "offblas run --report"; those of several ranks are added up
    #[arg(required = true, value_name = "REPORT")]
    reports: Vec<PathBuf>,
    /// Only this GPU; may be given more than once
    #[arg(long, value_name = "NAME", value_parser = known_gpu)]
    gpu: Vec<&'static str>,
    /// Also write a self-contained page, with a plot of the calls against the crossover
    #[arg(long, value_name = "PATH")]
    html: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
}

fn known_gpu(name: &str) -> Result<&'static str, String> {
    let names = || facade::known_gpus().collect::<Vec<_>>().join(", ");
    facade::known_gpu(name).ok_or_else(|| format!("the known GPUs are {}", names()))
}

fn load_and_add(paths: &[PathBuf]) -> Result<Report, String> {
    let (first, others) = paths.split_first().ok_or("no report was named")?;
    let mut sum = Report::receive(first)?;
    for path in others {
        sum = sum.merged(Report::receive(path)?);
    }
    Ok(sum)
}

fn is_same_file(one: &Path, other: &Path) -> bool {
    one.canonicalize().is_ok_and(|one| other.canonicalize().is_ok_and(|other| one == other))
}

pub fn main(options: Options) -> Outcome {
    let report = load_and_add(&options.reports)?;
    let workload = Workload::of(&report);
    for routine in &workload.unpriced {
        eprintln!(
            "offblas: calls of {routine:?} have an unknown routine or an impossible size; \
             they are taken to stay on the CPU."
        );
    }
    let wanted = facade::known_gpus().filter(|name| options.gpu.is_empty() || options.gpu.contains(name));
    let mut forecasts: Vec<_> = wanted.map(|gpu| Forecast::new(&workload, gpu)).collect();
    forecasts.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));

    let advice = Advice { report, workload, forecasts };
    let printed = options.output.print(&advice.json(), advice.text());
    if let Some(path) = &options.html {
        if options.reports.iter().any(|report| is_same_file(report, path)) {
            return Err(format!("--html {} would overwrite that report", path.display()).into());
        }
        write_file(path, page::html(&advice, &options.reports), FileKind::Data)?;
    }
    printed
}
