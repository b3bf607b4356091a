//! The forecasts for a run, in words and as JSON.

use super::cpu::Cpu;
use super::headline::{self, helps, keeping_helps};
use crate::table::{Align, Table};
use offblas::facade::{Forecast, Idle, Parts, RunEstimate, Shares, TimeUnit, Workload, percent, seconds};
use serde_json::{Value, json};
use std::collections::BTreeMap;

pub struct Advice {
    pub workload: Workload,
    pub cpu: Cpu,
    /// The processes that use one GPU at once.
    pub sharers: usize,
    /// This machine's.
    pub own_gpu: Option<&'static str>,
    /// The GPUs that the answer is rather about than any other, in order.
    pub preferred: Vec<&'static str>,
    /// As they are shown. There is at least one.
    pub forecasts: Vec<Forecast>,
    pub gives_thresholds: bool,
}

/// What to do with the GPU that the answer is about.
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

/// What sets a GPU's row apart.
fn remark(forecast: &Forecast) -> String {
    match forecast.idle {
        Some(Idle::NoDoubles) => "it has no doubles".into(),
        Some(Idle::NoGain) => "no call is faster there".into(),
        Some(Idle::Start(start)) => format!("the calls would not repay its start of {}", seconds(start)),
        None if forecast.is_emulated => "doubles are emulated".into(),
        None => String::new(),
    }
}

impl Advice {
    /// The first preferred GPU that helps by an estimate, or else the best by it.
    fn leading(&self, estimate: fn(&Forecast) -> &RunEstimate) -> &Forecast {
        let preferred = self.preferred.iter().filter_map(|&name| self.forecasts.iter().find(|it| it.gpu == name));
        let by_time = |a: &&Forecast, b: &&Forecast| estimate(a).seconds.total_cmp(&estimate(b).seconds);
        let best = preferred.clone().chain(&self.forecasts).min_by(by_time).expect("there is at least one");
        preferred.into_iter().find(|forecast| helps(estimate(forecast))).unwrap_or(best)
    }

    /// The GPU that the answer is about.
    pub fn lead(&self) -> &Forecast {
        self.leading(|forecast| &forecast.plain)
    }

    /// The answer. It begins with a better CPU, if that would do nearly as well.
    pub fn answer(&self) -> Vec<String> {
        let lead = self.lead();
        let own = self.own_gpu.filter(|&own| self.forecasts.iter().any(|forecast| forecast.gpu == own));
        let on_gpu = headline::headline(&self.workload, lead, self.leading(|forecast| &forecast.keeping), own);
        let on_cpu = self.cpu.alternative(&self.workload, lead.plain.seconds).filter(|_| helps(&lead.plain));
        on_cpu.into_iter().chain([on_gpu]).collect()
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
             and copies and start-up included. The range is for a GPU from twice to half as fast. The start counts \
             the calls that go on without the GPU meanwhile, and the rest is all that stays on the CPU."
        );
        if self.forecasts.iter().any(|forecast| forecast.is_emulated) {
            text += " Emulated doubles are built from integers, are as accurate, and need cuBLAS from CUDA 13.4 on.";
        }
        if self.forecasts.iter().any(keeping_helps) {
            text += " The time with OFFBLAS_KEEP=1 holds only if the matrices whose addresses recur stay unchanged.";
        }
        text
    }

    /// A row for each GPU.
    pub fn table(&self) -> Table {
        let shows_keeping = self.forecasts.iter().any(keeping_helps);
        let figures = ["predicted speed-up", "time", "range", "start", "copies", "kernels", "rest"];
        let figures = figures.into_iter().chain(shows_keeping.then_some("with KEEP")).map(|it| (it, Align::Right));
        let mut table =
            Table::with_headings([("GPU", Align::Left)].into_iter().chain(figures).chain([("", Align::Left)]));
        let unit = TimeUnit::for_all(self.forecasts.iter().map(|forecast| forecast.plain.most_seconds));
        for forecast @ Forecast { gpu, plain, keeping, .. } in &self.forecasts {
            let Parts { start_seconds, copy_seconds, kernel_seconds, rest_seconds } = forecast.parts;
            let name = if Some(*gpu) == self.own_gpu { format!("{gpu} (here)") } else { gpu.to_string() };
            let range = format!("{} to {}", unit.show(plain.least_seconds), unit.show(plain.most_seconds));
            let cells = [name, format!("{:.2}x", plain.speedup), unit.show(plain.seconds), range];
            let times = [start_seconds, copy_seconds, kernel_seconds, rest_seconds];
            let times = times.into_iter().chain(shows_keeping.then_some(keeping.seconds)).map(|time| unit.show(time));
            table.push(cells.into_iter().chain(times).chain([remark(forecast)]));
        }
        table
    }

    pub fn recommendation(&self) -> Recommendation {
        const AUTO: &str = "export OFFBLAS_MODE=auto\n";
        let lead = self.lead();
        let recommend = |sentence, exports: &str| Recommendation { sentence, exports: exports.into() };
        if self.forecasts.iter().any(keeping_helps) && (keeping_helps(lead) || !helps(&lead.plain)) {
            recommend("On a machine with a GPU, try:".into(), &format!("{AUTO}export OFFBLAS_KEEP=1\n"))
        } else if !helps(&lead.plain) {
            recommend("No GPU above is predicted to help this run.".into(), "")
        } else if !self.gives_thresholds {
            recommend(
                "Use the mode auto, which decides call by call. \"offblas run\" does, and a preload does with:".into(),
                AUTO,
            )
        } else if lead.thresholds.is_empty() {
            let sentence = format!("On the {}, every M*N threshold might slow some call of this run. Use:", lead.gpu);
            recommend(sentence, AUTO)
        } else {
            let lines: String = variables(lead).iter().map(|(name, area)| format!("export {name}={area}\n")).collect();
            let sentence = format!(
                "On the {}, these slow no call of this run. They ignore K, so for any other input auto is safer:",
                lead.gpu
            );
            recommend(sentence, &format!("export OFFBLAS_MODE=threshold\n{lines}"))
        }
    }

    pub fn text(&self) -> String {
        let Recommendation { sentence, exports } = self.recommendation();
        let (answer, comparison, table) = (self.answer().join("\n"), self.cpu.comparison(), self.table());
        let (summary, assumptions) = (self.summary(), self.assumptions());
        format!("{answer}\n{comparison}\n\n{table}\n{summary}\n{assumptions}\n\n{sentence}\n\n{exports}")
    }

    pub fn json(&self) -> Value {
        let report = &self.workload.report;
        let prediction = |it: &RunEstimate| {
            json!({
                "predicted_speedup": it.speedup,
                "predicted_seconds": self.workload.wall_seconds / it.speedup,
                "predicted_elapsed_seconds": it.seconds,
                "elapsed_range_seconds": [it.least_seconds, it.most_seconds],
            })
        };
        let gpu = |forecast: &Forecast| {
            let mut gpu = prediction(&forecast.plain);
            gpu["name"] = forecast.gpu.into();
            gpu["thresholds"] = json!(variables(forecast));
            gpu["parts"] = json!(forecast.parts);
            gpu["emulated"] = forecast.is_emulated.into();
            gpu["with_keep"] = prediction(&forecast.keeping);
            gpu
        };
        json!({
            "headline": self.answer().join(" "),
            "helps": helps(&self.lead().plain),
            "own_gpu": self.own_gpu,
            "host_blas": report.host_blas,
            "host_threads": self.workload.host_threads,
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
