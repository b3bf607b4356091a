//! `offblas advise`.

mod advice;
mod cpu;
mod headline;
mod page;

use crate::Outcome;
use crate::output::{FileKind, Output, write_file};
use advice::Advice;
use cpu::Cpu;
use offblas::facade::{self, Forecast, Report, Workload};
use std::num::NonZero;
use std::path::{Path, PathBuf};

/// The commands that lead here, for others to suggest.
pub const ASK_FOR_ADVICE: &str = "  offblas run --report job.json -- python job.py\n  offblas advise job.json";

/// The cards that are shown unless others are asked for, from those that people own to those that they book.
const SPREAD: [&str; 6] = ["RTX 4070", "RTX 5090", "RX 7900 XTX", "A100", "H200", "MI300X"];
/// No process has more cores.
const MOST_CORES: i64 = 4096;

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
    /// Compare with a tuned BLAS on so many cores of the same kind in each process, and not with the run's threads
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=MOST_CORES))]
    cores: Option<u16>,
    /// Also give M*N thresholds that would slow no call of this run, for those who cannot use auto
    #[arg(long)]
    thresholds: bool,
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
    let measured = Workload::of(options.reports.iter().map(|path| load(path)).collect::<Result<_, _>>()?);
    let cpu = Cpu::of(&measured, options.cores.map(usize::from));
    let workload = options.cores.map(|cores| measured.on_cores(cores.into())).unwrap_or(measured);
    for routine in workload.unpriced.keys() {
        eprintln!(
            "offblas: calls of {routine:?} have an unknown routine or an impossible size, \
             or are the lightest of too many shapes; they are taken to stay on the CPU."
        );
    }
    let sharers = workload.on_one_node.div_ceil(options.gpus_per_node.get());
    let own_gpu = facade::own_gpu().map(|gpu| gpu.name);
    // The answer is about the first of these that helps, or else about the best.
    let mut preferred: Vec<_> =
        own_gpu.into_iter().chain(SPREAD.into_iter().filter(|&it| Some(it) != own_gpu)).collect();
    let wanted = if !options.gpu.is_empty() {
        preferred.retain(|&name| Some(name) == own_gpu);
        facade::known_gpus().iter().map(|gpu| gpu.name).filter(|name| options.gpu.contains(name)).collect()
    } else if options.all || options.output.is_json() {
        facade::known_gpus().iter().map(|gpu| gpu.name).collect()
    } else {
        preferred.clone()
    };
    let mut forecasts = Forecast::each(&workload, &wanted, sharers);
    if wanted == preferred {
        forecasts.sort_by_key(|forecast| preferred.iter().position(|&name| name == forecast.gpu));
    }

    let advice = Advice { workload, cpu, sharers, own_gpu, preferred, forecasts, gives_thresholds: options.thresholds };
    let printed = options.output.print(&advice.json(), advice.text());
    if let Some(path) = &options.html {
        if options.reports.iter().any(|report| is_same_file(report, path)) {
            return Err(format!("--html {} would overwrite that report", path.display()).into());
        }
        write_file(path, page::html(&advice, &options.reports), FileKind::Data)?;
    }
    printed
}
