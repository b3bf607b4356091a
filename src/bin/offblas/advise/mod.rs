//! `offblas advise`.

mod forecast;
mod page;

use crate::{Outcome, Output};
use forecast::{Forecast, Workload};
use offblas::model::gpus::{self, GPUS};
use offblas::report::{Report, seconds};
use serde_json::json;
use std::collections::BTreeMap;
use std::path::PathBuf;

const ASSUMPTIONS: &str = "These are predictions: the run's measured CPU times against each GPU's published rates, \
    with one GPU for each process, and copies and start-up included.";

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
    let names = || GPUS.iter().map(|gpu| gpu.name).collect::<Vec<_>>().join(", ");
    gpus::find(name, "").map(|gpu| gpu.name).ok_or_else(|| format!("the known GPUs are {}", names()))
}

struct Advice {
    report: Report,
    workload: Workload,
    /// The best first. There is at least one.
    forecasts: Vec<Forecast>,
}

/// A forecast's thresholds, as variables.
fn variables(forecast: &Forecast) -> BTreeMap<String, u64> {
    forecast
        .thresholds
        .iter()
        .map(|(gemm, &area)| (format!("OFFBLAS_{gemm}_THRESH").to_ascii_uppercase(), area))
        .collect()
}

impl Advice {
    fn summary(&self) -> String {
        let (report, total) = (&self.report, self.report.total());
        let whose =
            if report.processes > 1 { format!(", summed over {} processes", report.processes) } else { String::new() };
        let mut text = format!(
            "Level-3 BLAS, LU and Cholesky took {:.0} % of the run: {} of {}{whose}.",
            100.0 * report.blas_share(),
            seconds(report.blas_seconds().min(report.wall_seconds)),
            seconds(report.wall_seconds)
        );
        if report.wall_seconds <= 0.0 {
            text = "The report holds no times, so nothing can be predicted from it.".into();
        } else if self.workload.groups.is_empty() && self.workload.unpriced.is_empty() {
            text = format!(
                "None of the run's {} calls was large enough for a GPU.",
                total.host.saturating_add(total.device)
            );
        }
        if total.device > 0 {
            text += " The run used a device already, and speed-ups are against that run.";
        }
        text
    }

    /// A header, and a row for each GPU.
    fn table(&self) -> Vec<[String; 4]> {
        let row = |forecast: &Forecast| {
            let thresholds: Vec<_> = forecast.thresholds.iter().map(|(gemm, area)| format!("{gemm} {area}")).collect();
            let thresholds = if thresholds.is_empty() { "-".into() } else { thresholds.join(", ") };
            [forecast.gpu.into(), format!("{:.2}x", forecast.speedup), seconds(forecast.seconds), thresholds]
        };
        let header = ["GPU", "predicted speed-up", "predicted time", "M*N thresholds"].map(String::from);
        std::iter::once(header).chain(self.forecasts.iter().map(row)).collect()
    }

    /// What to do with the best GPU: a sentence, and lines for a shell.
    fn recommendation(&self) -> (String, String) {
        let best = &self.forecasts[0];
        if best.offloaded.iter().all(Option::is_none) {
            return ("No GPU above is predicted to help this run.".into(), String::new());
        }
        if best.thresholds.is_empty() {
            return (
                format!("On {}, no M*N threshold parts the calls that gain from those that lose:", best.gpu),
                "export OFFBLAS_MODE=auto\n".into(),
            );
        }
        let lines: String = variables(best).iter().map(|(name, area)| format!("export {name}={area}\n")).collect();
        (
            format!("auto needs no thresholds. To set them for {}:", best.gpu),
            format!("export OFFBLAS_MODE=threshold\n{lines}"),
        )
    }

    fn text(&self) -> String {
        let row = |[gpu, speedup, time, thresholds]: &[String; 4]| {
            format!("  {gpu:<10} {speedup:>18} {time:>15}  {thresholds}\n")
        };
        let (table, (sentence, lines)) = (self.table().iter().map(row).collect::<String>(), self.recommendation());
        format!("{}\n\n{table}\n{ASSUMPTIONS}\n\n{sentence}\n\n{lines}", self.summary())
    }

    fn json(&self) -> serde_json::Value {
        let gpu = |forecast: &Forecast| {
            json!({
                "name": forecast.gpu,
                "predicted_speedup": forecast.speedup,
                "predicted_seconds": forecast.seconds,
                "thresholds": variables(forecast),
            })
        };
        json!({
            "processes": self.report.processes,
            "wall_seconds": self.report.wall_seconds,
            "blas_seconds": self.report.blas_seconds(),
            "blas_share": self.report.blas_share(),
            "gpus": self.forecasts.iter().map(gpu).collect::<Vec<_>>(),
        })
    }
}

pub fn main(options: Options) -> Outcome {
    let mut reports = options.reports.iter().map(|path| Report::load(path));
    let first = reports.next().ok_or("no report was named")??;
    let report = reports.try_fold(first, |sum, next| next.map(|next| sum.merged(next)))?;
    let workload = Workload::of(&report);
    for routine in &workload.unpriced {
        eprintln!(
            "offblas: calls of {routine:?} have an unknown routine or an impossible size; they are taken to stay on the CPU."
        );
    }
    let wanted = GPUS.iter().map(|gpu| gpu.name).filter(|name| options.gpu.is_empty() || options.gpu.contains(name));
    let mut forecasts: Vec<_> = wanted.map(|gpu| Forecast::new(&workload, gpu)).collect();
    forecasts.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));

    let advice = Advice { report, workload, forecasts };
    let printed = options.output.print(&advice.json(), advice.text());
    if let Some(path) = &options.html {
        let same_file = |report: &PathBuf| {
            path.canonicalize().is_ok_and(|path| report.canonicalize().is_ok_and(|report| report == path))
        };
        if options.reports.iter().any(same_file) {
            return Err(format!("--html {} would overwrite that report", path.display()).into());
        }
        crate::write_file(path, page::html(&advice, &options.reports), 0o666)?;
    }
    printed
}
