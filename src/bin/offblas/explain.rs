//! `offblas explain`.

use crate::table::{Align, Table};
use crate::{Outcome, Output};
use offblas::facade::{self, Assumptions, Breakdown, Entry, Explanation, GIGA, Packing, Question, Route, TimeUnit};
use serde_json::{Value, json};

/// The rates that a flag takes, in billions a second. Their times neither overflow nor vanish.
const SANE_RATES: std::ops::Range<f64> = 1e-6..1e9;

#[derive(clap::Args)]
pub struct Options {
    /// Such as dgemm, zherk or dgetrf
    routine: Entry,
    /// Rows of the output, or of the matrix to factor
    #[arg(value_parser = size)]
    m: usize,
    /// Its columns; for gemv, 1
    #[arg(value_parser = size)]
    n: usize,
    /// The inner dimension; for symm, trmm and trsm, the order of A; for LAPACK, the right-hand sides or else 0
    #[arg(value_parser = size)]
    k: usize,
    /// A GPU that is not here, such as rtx4070; "offblas gpus" lists the known ones
    #[arg(long, value_name = "NAME")]
    gpu: Option<String>,
    /// The GPU's native rate in this routine's type; nothing is then emulated
    #[arg(long, value_name = "X", value_parser = rate)]
    gpu_gflops: Option<f64>,
    /// The link's rate, one way
    #[arg(long, value_name = "X", value_parser = rate)]
    link_gbs: Option<f64>,
    /// The CPU's rate in this routine's type
    #[arg(long, value_name = "X", value_parser = rate)]
    host_gflops: Option<f64>,
    /// The rate at which the CPU copies into staging [default on a described machine: an H200's host's, 42]
    #[arg(long, value_name = "X", value_parser = rate)]
    copy_gbs: Option<f64>,
    /// Price C = AB + beta C; unless this is 0, C is uploaded too
    #[arg(long, default_value_t = 0.0, allow_negative_numbers = true)]
    beta: f64,
    #[command(flatten)]
    output: Output,
}

fn size(text: &str) -> Result<usize, &'static str> {
    match facade::parse_number(text) {
        Ok(size) if i32::try_from(size).is_ok() => Ok(size as usize),
        Ok(_) | Err(_) => Err("expected a whole number below 2^31"),
    }
}

/// A rate per second, from one in billions.
fn rate(text: &str) -> Result<f64, &'static str> {
    match text.trim().parse::<f64>() {
        Ok(rate) if SANE_RATES.contains(&rate) => Ok(rate * GIGA),
        Ok(_) | Err(_) => Err("expected a number above 0"),
    }
}

fn breakdown_table(breakdown: &Breakdown, unit: TimeUnit) -> Table {
    let Breakdown { price, link_rate, flops, .. } = breakdown;
    let packing = match breakdown.packing {
        Packing::Copied { rate } => format!("at {:.1} GB/s", rate / GIGA),
        Packing::Registered => "or registering in its place".into(),
    };
    let kernels = match breakdown.is_emulated {
        true => format!("at {:.0} GFLOPS, with emulated doubles", flops / GIGA),
        false => format!("at {:.0} GFLOPS", flops / GIGA),
    };
    let mut table = Table::new([Align::Left, Align::Right, Align::Left]).nested();
    table.push(["packing".into(), unit.show(price.copy_seconds), packing]);
    table.push(["upload".into(), unit.show(price.upload_seconds), format!("at {:.1} GB/s", link_rate / GIGA)]);
    table.push(["kernels".into(), unit.show(price.kernel_seconds), kernels]);
    table.push(["download".into(), unit.show(price.download_seconds), String::new()]);
    table
}

fn text(explanation: &Explanation) -> String {
    let Explanation { operation, mode, reason, host, .. } = explanation;
    let route = match explanation.route {
        Route::Host => "host",
        Route::Device => "device",
    };
    let unit = TimeUnit::for_all(host.seconds.into_iter().chain(explanation.device.as_ref().and_then(|it| it.seconds)));
    let mut routes = Table::new([Align::Left, Align::Right, Align::Left]);
    let host_rates = format!("at {:.0} GFLOPS and {:.0} GB/s", host.flops / GIGA, host.memory_rate / GIGA);
    routes.push(["host".into(), unit.show(host.seconds.unwrap_or(0.0)), host_rates]);

    let mut parts = String::new();
    if let Some(device) = &explanation.device
        && let Some(total_seconds) = device.seconds
        && let Some(breakdown) = &device.breakdown
    {
        let known = match device.known_as {
            Some(name) => format!("known as {name}"),
            None => "not in the table of GPUs".into(),
        };
        let whose = match explanation.largest_update {
            Some(update) => format!("with its panels on the CPU; of its largest update, {update}"),
            None => "of which".into(),
        };
        let overlapping = if breakdown.overlaps { ", overlapping" } else { "" };
        let place = format!("on {} ({known}), {whose}{overlapping}:", device.label);
        routes.push(["device".into(), unit.show(total_seconds), place]);
        parts = breakdown_table(breakdown, unit).to_string();
    }
    format!(
        "{operation} in mode {mode}: {route}, since {reason}\n\n{routes}{parts}\n\
         These are predictions, for a device that is already running."
    )
}

fn json(explanation: &Explanation) -> Value {
    let device = explanation.device.as_ref();
    json!({
        "route": explanation.route,
        "reason": explanation.reason,
        "mode": explanation.mode,
        "host_seconds": explanation.host.seconds,
        "device_seconds": device.and_then(|device| device.seconds),
        "emulated": device.and_then(|device| device.breakdown.as_ref()).is_some_and(|breakdown| breakdown.is_emulated),
        "terms": device.and_then(|device| device.breakdown.as_ref()).map(|breakdown| breakdown.price),
        "gpu": {
            "known": device.is_some_and(|device| device.known_as.is_some()),
            "name": device.map(|device| device.known_as.unwrap_or(&device.label)),
        },
    })
}

pub fn main(options: Options) -> Outcome {
    let Options { routine, m, n, k, beta, .. } = options;
    let assumed = Assumptions {
        gpu: options.gpu,
        gpu_flops: options.gpu_gflops,
        link_rate: options.link_gbs,
        host_flops: options.host_gflops,
        copy_rate: options.copy_gbs,
        copy_threads: None,
    };
    facade::check_sizes(routine, [m, n, k]).unwrap_or_else(|why| crate::refuse(format_args!("{why}")));
    // Of a card that is neither here nor in the table, any price would be invented.
    if let Some(name) = assumed.gpu.as_ref().filter(|_| assumed.gpu_flops.is_none())
        && let Err(why) = facade::known_gpu(name)
    {
        crate::refuse(format_args!("--gpu {name:?}: {why}; or give the rates with --gpu-gflops and --link-gbs"));
    }
    let explanation = facade::explain(&Question { routine, m, n, k, beta }, &assumed)?;
    if let Some(problem) = &explanation.profile_problem {
        eprintln!("offblas: {problem}");
    }
    options.output.print(&json(&explanation), text(&explanation))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_is_taken_as_people_type_it_and_fits_a_blas_integer() {
        assert_eq!(["0", "4e3", "4,000", "2147483647"].map(size), [Ok(0), Ok(4000), Ok(4000), Ok(2_147_483_647)]);
        assert_eq!(["2147483648", "-1", "big"].map(|text| size(text).ok()), [None; 3]);
    }

    #[test]
    fn a_rate_is_positive_and_given_in_billions() {
        assert_eq!(rate(" 12.5 "), Ok(12.5e9));
        assert_eq!(["0", "-1", "nan", "inf", "fast"].map(|text| rate(text).ok()), [None; 5]);
    }
}
