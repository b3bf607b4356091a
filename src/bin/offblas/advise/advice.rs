//! The forecasts for a run, in words and as JSON.

use super::headline::{self, helps, keeping_helps, range};
use crate::table::{Align, Table};
use offblas::facade::{Forecast, RunEstimate, Shares, Workload, percent, seconds};
use serde_json::{Value, json};
use std::collections::BTreeMap;

pub struct Advice {
    pub workload: Workload,
    /// The processes that use one GPU at once.
    pub sharers: usize,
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

    pub fn headline(&self) -> String {
        headline::headline(&self.workload, &self.forecasts)
    }

    /// Where the run's time went.
    pub fn summary(&self) -> String {
        let Workload { report, groups, unpriced, .. } = &self.workload;
        let (total, not_routed) = (report.total(), Shares::of(report).not_routed);
        let share = |seconds| percent(seconds, report.wall_seconds);
        let mut text = if groups.is_empty() && unpriced.is_empty() && not_routed.seconds() <= 0.0 {
            format!("None of the run's {} calls was large enough for a GPU.", total.host.saturating_add(total.device))
        } else {
            let movable = share(report.blas_seconds() - not_routed.seconds());
            format!("Calls that offblas can move took {movable} of the run.")
        };
        if not_routed.seconds() > 0.0 {
            let routines = not_routed.routines();
            text +=
                &format!(" Those that it cannot ({}) took {}.", routines.escape_debug(), share(not_routed.seconds()));
        }
        if report.processes > 1 {
            text += &format!(" It had {} processes, {:.0} at a time.", report.processes, self.workload.at_once);
        }
        if total.device > 0 {
            text += " The run used a device already, and speed-ups are against that run.";
        }
        text
    }

    pub fn assumptions(&self) -> String {
        let whose = match self.sharers {
            1 => "a GPU for each process".into(),
            sharers => format!("{sharers} processes sharing each GPU (see --gpus-per-node)"),
        };
        let mut text = format!(
            "These are predictions: the run's measured CPU times against each GPU's published rates, with {whose}, \
             and copies and start-up included. The range is for a GPU from twice to half as fast."
        );
        if self.forecasts.iter().any(keeping_helps) {
            text += " The time with OFFBLAS_KEEP=1 holds only if the matrices whose addresses recur stay unchanged.";
        }
        text
    }

    /// A row for each GPU.
    pub fn table(&self) -> Table {
        let shows_keeping = self.forecasts.iter().any(keeping_helps);
        let figures = ["predicted speed-up", "time", "range"].into_iter().chain(shows_keeping.then_some("with KEEP"));
        let figures = figures.map(|heading| (heading, Align::Right));
        let mut table = Table::with_headings([("GPU", Align::Left)].into_iter().chain(figures));
        for Forecast { gpu, plain, keeping, .. } in &self.forecasts {
            let cells = [gpu.to_string(), format!("{:.2}x", plain.speedup), seconds(plain.seconds), range(plain)];
            table.push(cells.into_iter().chain(shows_keeping.then(|| seconds(keeping.seconds))));
        }
        table
    }

    pub fn recommendation(&self) -> Recommendation {
        let best = self.best();
        let recommend = |sentence, exports: &str| Recommendation { sentence, exports: exports.into() };
        if self.forecasts.iter().any(keeping_helps) && (keeping_helps(best) || !helps(&best.plain)) {
            recommend("On a node with a GPU, try:".into(), "export OFFBLAS_MODE=auto\nexport OFFBLAS_KEEP=1\n")
        } else if !helps(&best.plain) {
            recommend("No GPU above is predicted to help this run.".into(), "")
        } else if best.thresholds.is_empty() {
            let sentence = format!("On {}, no M*N threshold parts the calls that gain from those that lose:", best.gpu);
            recommend(sentence, "export OFFBLAS_MODE=auto\n")
        } else {
            let lines: String = variables(best).iter().map(|(name, area)| format!("export {name}={area}\n")).collect();
            let sentence = format!("auto needs no thresholds. To set them for {}:", best.gpu);
            recommend(sentence, &format!("export OFFBLAS_MODE=threshold\n{lines}"))
        }
    }

    pub fn text(&self) -> String {
        let Recommendation { sentence, exports } = self.recommendation();
        let (headline, table, summary, assumptions) =
            (self.headline(), self.table(), self.summary(), self.assumptions());
        format!("{headline}\n\n{table}\n{summary}\n{assumptions}\n\n{sentence}\n\n{exports}")
    }

    pub fn json(&self) -> Value {
        let report = &self.workload.report;
        let prediction = |it: &RunEstimate| {
            json!({
                "predicted_speedup": it.speedup,
                "predicted_seconds": report.wall_seconds / it.speedup,
                "predicted_elapsed_seconds": it.seconds,
                "elapsed_range_seconds": [it.least_seconds, it.most_seconds],
            })
        };
        let gpu = |forecast: &Forecast| {
            let mut gpu = prediction(&forecast.plain);
            gpu["name"] = forecast.gpu.into();
            gpu["thresholds"] = json!(variables(forecast));
            gpu["with_keep"] = prediction(&forecast.keeping);
            gpu
        };
        json!({
            "headline": self.headline(),
            "helps": helps(&self.best().plain),
            "processes": report.processes,
            "processes_per_gpu": self.sharers,
            "wall_seconds": report.wall_seconds,
            "elapsed_seconds": self.workload.elapsed_seconds,
            "blas_seconds": report.blas_seconds(),
            "blas_share": report.blas_share(),
            "unpriced_seconds": self.workload.unpriced,
            "gpus": self.forecasts.iter().map(gpu).collect::<Vec<_>>(),
        })
    }
}
