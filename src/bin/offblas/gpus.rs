//! `offblas gpus`.

use crate::table::{Align, Table};
use crate::{Outcome, Output};
use offblas::facade::{self, Gpu};
use serde::Serialize;

const TERA: f64 = 1e12;
const LEGEND: &str = "FP64, FP32 and the memory's rate are published peaks. \"emulated\" is the rate that is predicted for a \
                      large dgemm\nwhere offblas builds doubles from integers. Rates of arithmetic are in TFLOPS.";

#[derive(clap::Args)]
pub struct Options {
    /// Only the card that this name means, such as rtx4070
    name: Vec<String>,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Row {
    #[serde(flatten)]
    gpu: &'static Gpu,
    emulated_tflops: Option<f64>,
}

fn table(rows: &[Row]) -> Table {
    let words = ["name", "vendor", "kind"].map(|heading| (heading, Align::Left));
    let numbers = ["FP64", "emulated", "FP32", "memory GiB", "memory GB/s", "link GB/s"].map(|it| (it, Align::Right));
    let mut table = Table::with_headings(words.into_iter().chain(numbers));
    let rate = |tflops: Option<f64>| tflops.filter(|&it| it > 0.0).map_or("-".into(), |it| format!("{it:.2}"));
    for &Row { gpu, emulated_tflops } in rows {
        table.push([
            gpu.name.into(),
            format!("{:?}", gpu.vendor).to_lowercase(),
            format!("{:?}", gpu.kind).to_lowercase(),
            rate(Some(gpu.fp64_tflops)),
            rate(emulated_tflops),
            rate(Some(gpu.fp32_tflops)),
            gpu.memory_gib.to_string(),
            format!("{:.0}", gpu.memory_gbs),
            format!("{:.0}", gpu.link_gbs),
        ]);
    }
    table
}

pub fn main(options: Options) -> Outcome {
    let name = options.name.join(" ");
    let gpus = match name.is_empty() {
        true => facade::known_gpus(),
        false => std::slice::from_ref(
            facade::known_gpu(&name).unwrap_or_else(|why| crate::refuse(format_args!("{name:?}: {why}"))),
        ),
    };
    let row = |gpu| Row { gpu, emulated_tflops: facade::emulated_flops(gpu).map(|flops| flops / TERA) };
    let rows: Vec<_> = gpus.iter().map(row).collect();
    options.output.print(&serde_json::json!({ "gpus": rows }), format_args!("{}\n{LEGEND}", table(&rows)))
}
