//! The CPU that the GPUs are compared with, and what a better one would do.

use offblas::facade::{Workload, seconds};
use std::path::Path;

/// A run that had fewer cores is also priced with so many, which any workstation or cluster can give.
const USUAL_CORES: usize = 8;
/// A better CPU is named first if it saves more than this part of the time that the GPU would.
const MOST_OF_THE_GAIN: f64 = 0.5;

/// The run's CPU.
pub struct Cpu {
    /// Its libraries and threads, as the run had them, in words.
    measured: String,
    /// Those that `--cores` has put in their place.
    assumed_cores: Option<usize>,
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// A library's file and the folder above it, which in Debian is what tells one BLAS from another.
fn short_name(path: &str) -> String {
    let parts: Vec<_> = Path::new(path).iter().map(|part| part.to_string_lossy()).collect();
    parts[parts.len().saturating_sub(2)..].join("/")
}

impl Cpu {
    pub fn of(measured: &Workload, assumed_cores: Option<usize>) -> Self {
        let names: Vec<_> = measured.report.host_blas.iter().map(|path| short_name(path)).collect();
        let libraries = if names.is_empty() { "its BLAS".into() } else { names.join(" and ") };
        let libraries = libraries.replace(char::is_control, " ");
        let tuning = if measured.host_is_tuned { "" } else { ", which is not a tuned BLAS," };
        let threads = counted(measured.host_threads, "thread");
        Self { measured: format!("{libraries}{tuning} on {threads}"), assumed_cores }
    }

    /// A sentence that says what the speed-ups are against.
    pub fn comparison(&self) -> String {
        match self.assumed_cores {
            None => format!("The comparison is with the CPU as the run had it: {}.", self.measured),
            Some(cores) => format!(
                "The comparison is with a tuned BLAS on {}, as predicted from the run, which had {}.",
                counted(cores, "core"),
                self.measured
            ),
        }
    }

    /// A sentence on the CPU that would give most of the gain of a GPU, with which the run takes `gpu_seconds`.
    pub fn alternative(&self, workload: &Workload, gpu_seconds: f64) -> Option<String> {
        if self.assumed_cores.is_some() || workload.report.total().device > 0 {
            return None;
        }
        let own_cores = (workload.report.cores / workload.on_one_node).max(workload.host_threads);
        let cores = match (workload.host_is_tuned, workload.on_one_node) {
            (true, 1) => own_cores.max(USUAL_CORES),
            (false, _) | (true, _) => own_cores,
        };
        let (before, after) = (workload.elapsed_seconds, workload.on_cores(cores).elapsed_seconds);
        let what = if workload.host_is_tuned { "More cores" } else { "A tuned BLAS, such as OpenBLAS," };
        (before - after > MOST_OF_THE_GAIN * (before - gpu_seconds)).then(|| {
            format!(
                "{what} would give most of a GPU's gain: on {}, this run of {} is predicted to take {}.",
                counted(cores, "core"),
                seconds(before),
                seconds(after)
            )
        })
    }
}
