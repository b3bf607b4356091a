//! The forecasts for a run, in words and as JSON.

use crate::table::{Align, Table};
use offblas::facade::{Forecast, Report, Workload, seconds};
use serde_json::{Value, json};
use std::collections::BTreeMap;

pub const ASSUMPTIONS: &str = "These are predictions: the run's measured CPU times against each GPU's published \
    rates, with one GPU for each process, and copies and start-up included.";

pub struct Advice {
    pub report: Report,
    pub workload: Workload,
    /// The best first. There is at least one.
    pub forecasts: Vec<Forecast>,
}

/// What to do with the best GPU.
pub struct Recommendation {
    pub sentence: String,
    /// Lines for a shell.
    pub exports: String,
}

/// A forecast's thresholds, as variables.
fn variables(forecast: &Forecast) -> BTreeMap<String, u64> {
    let variable = |gemm| format!("OFFBLAS_{gemm}_THRESH").to_ascii_uppercase();
    forecast.thresholds.iter().map(|(gemm, &area)| (variable(gemm), area)).collect()
}

impl Advice {
    pub fn best(&self) -> &Forecast {
        &self.forecasts[0]
    }

    pub fn summary(&self) -> String {
        let report = &self.report;
        let total = report.total();
        let mut text = if report.wall_seconds <= 0.0 {
            "The report holds no times, so nothing can be predicted from it.".into()
        } else if self.workload.groups.is_empty() && self.workload.unpriced.is_empty() {
            format!("None of the run's {} calls was large enough for a GPU.", total.host.saturating_add(total.device))
        } else {
            let whose = match report.processes {
                0 | 1 => String::new(),
                processes => format!(", summed over {processes} processes"),
            };
            format!(
                "Level-3 BLAS, LU and Cholesky took {:.0} % of the run: {} of {}{whose}.",
                100.0 * report.blas_share(),
                seconds(report.blas_seconds().min(report.wall_seconds)),
                seconds(report.wall_seconds)
            )
        };
        if total.device > 0 {
            text += " The run used a device already, and speed-ups are against that run.";
        }
        text
    }

    /// A row for each GPU.
    pub fn table(&self) -> Table {
        let mut table = Table::with_headings([
            ("GPU", Align::Left),
            ("predicted speed-up", Align::Right),
            ("predicted time", Align::Right),
            ("M*N thresholds", Align::Left),
        ]);
        for forecast in &self.forecasts {
            let thresholds: Vec<_> = forecast.thresholds.iter().map(|(gemm, area)| format!("{gemm} {area}")).collect();
            let thresholds = if thresholds.is_empty() { "-".into() } else { thresholds.join(", ") };
            let speedup = format!("{:.2}x", forecast.speedup);
            table.push([forecast.gpu.into(), speedup, seconds(forecast.seconds), thresholds]);
        }
        table
    }

    pub fn recommendation(&self) -> Recommendation {
        let best = self.best();
        if best.offloaded.iter().all(Option::is_none) {
            Recommendation { sentence: "No GPU above is predicted to help this run.".into(), exports: String::new() }
        } else if best.thresholds.is_empty() {
            Recommendation {
                sentence: format!("On {}, no M*N threshold parts the calls that gain from those that lose:", best.gpu),
                exports: "export OFFBLAS_MODE=auto\n".into(),
            }
        } else {
            let lines: String = variables(best).iter().map(|(name, area)| format!("export {name}={area}\n")).collect();
            Recommendation {
                sentence: format!("auto needs no thresholds. To set them for {}:", best.gpu),
                exports: format!("export OFFBLAS_MODE=threshold\n{lines}"),
            }
        }
    }

    pub fn text(&self) -> String {
        let Recommendation { sentence, exports } = self.recommendation();
        format!("{}\n\n{}\n{ASSUMPTIONS}\n\n{sentence}\n\n{exports}", self.summary(), self.table())
    }

    pub fn json(&self) -> Value {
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
