//! `offblas advise`.

mod advice;
mod headline;
mod page;

use crate::Outcome;
use crate::output::{FileKind, Output, write_file};
use advice::Advice;
use offblas::facade::{self, Forecast, Report, Workload};
use std::num::NonZero;
use std::path::{Path, PathBuf};

/// The cards that are shown unless others are asked for: three generations for double precision, one
/// whose doubles are slow, and one of AMD's.
const REPRESENTATIVE: [&str; 5] = ["B200", "H200", "A100", "L40S", "MI300X"];

#[derive(clap::Args)]
pub struct Options {
    /// From "offblas run --report"; those of several ranks are added up; - is standard input
    #[arg(required = true, value_name = "REPORT")]
    reports: Vec<PathBuf>,
    /// Only this GPU; may be given more than once
    #[arg(long, value_name = "NAME", value_parser = known_gpu)]
    gpu: Vec<&'static str>,
    /// Show every known GPU, and not only a few. The JSON always has them all
    #[arg(long, conflicts_with = "gpu")]
    all: bool,
    /// The GPUs in each node, which its processes share
    #[arg(long, value_name = "N", default_value = "1")]
    gpus_per_node: NonZero<usize>,
    /// Also write a self-contained page, with a plot of the calls against the crossover
    #[arg(long, value_name = "PATH")]
    html: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
}

fn known_gpu(name: &str) -> Result<&'static str, String> {
    facade::known_gpu(name).map(|gpu| gpu.name)
}

fn load(path: &Path) -> Result<Report, String> {
    Report::receive(if path == Path::new("-") { Path::new("/dev/stdin") } else { path })
}

fn is_same_file(one: &Path, other: &Path) -> bool {
    one.canonicalize().is_ok_and(|one| other.canonicalize().is_ok_and(|other| one == other))
}

pub fn main(options: Options) -> Outcome {
    let workload = Workload::of(options.reports.iter().map(|path| load(path)).collect::<Result<_, _>>()?);
    for routine in workload.unpriced.keys() {
        eprintln!(
            "offblas: calls of {routine:?} are batches, have an unknown routine or an impossible size, \
             or are the lightest of too many shapes; they are taken to stay on the CPU."
        );
    }
    let sharers = workload.on_one_node.div_ceil(options.gpus_per_node.get());
    let is_brief = options.gpu.is_empty() && !options.all;
    let wanted = facade::known_gpus()
        .iter()
        .map(|gpu| gpu.name)
        .filter(|name| options.gpu.is_empty() || options.gpu.contains(name));
    let wanted = wanted.filter(|name| !is_brief || options.output.is_json() || REPRESENTATIVE.contains(name));
    let forecasts = Forecast::each(&workload, &wanted.collect::<Vec<_>>(), sharers);

    let advice = Advice { workload, sharers, forecasts };
    let printed = options.output.print(&advice.json(), advice.text());
    if let Some(path) = &options.html {
        if options.reports.iter().any(|report| is_same_file(report, path)) {
            return Err(format!("--html {} would overwrite that report", path.display()).into());
        }
        write_file(path, page::html(&advice, &options.reports), FileKind::Data)?;
    }
    printed
}
