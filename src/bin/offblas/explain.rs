//! `offblas explain`.

use crate::{Outcome, Output, measure};
use offblas::call::{Call, Routine};
use offblas::config::{Mode, settings, values};
use offblas::device::{Info, select};
use offblas::model::gpus;
use offblas::model::profile::{self, Profile};
use offblas::policy::{self, Route, Rules};
use offblas::report::seconds;
use offblas::{engine, sys};
use std::fmt::Write;

#[derive(clap::Args)]
pub struct Options {
    /// Such as dgemm or zherk
    routine: Routine,
    /// Rows of the output
    #[arg(value_parser = size)]
    m: usize,
    /// Columns of the output
    #[arg(value_parser = size)]
    n: usize,
    /// The inner dimension; for symm, trmm and trsm, the order of A
    #[arg(value_parser = size)]
    k: usize,
    /// A GPU that is not here, by the name that its driver gives
    #[arg(long, value_name = "NAME")]
    gpu: Option<String>,
    /// The GPU's rate in this routine's type
    #[arg(long, value_name = "X", value_parser = rate)]
    gpu_gflops: Option<f64>,
    /// The link's rate, one way
    #[arg(long, value_name = "X", value_parser = rate)]
    link_gbs: Option<f64>,
    /// The CPU's rate in this routine's type
    #[arg(long, value_name = "X", value_parser = rate)]
    host_gflops: Option<f64>,
    /// The rate at which the CPU copies into staging [default on a described machine: three times the link's]
    #[arg(long, value_name = "X", value_parser = rate)]
    copy_gbs: Option<f64>,
    /// Price C = AB + beta C; unless this is 0, C is uploaded too
    #[arg(long, default_value_t = 0.0, allow_negative_numbers = true)]
    beta: f64,
    #[command(flatten)]
    output: Output,
}

fn size(text: &str) -> Result<usize, &'static str> {
    values::threshold(text)
        .ok()
        .filter(|&size| size < 1 << 31)
        .map(|size| size as usize)
        .ok_or("expected a whole number below 2^31")
}

fn rate(text: &str) -> Result<f64, &'static str> {
    text.trim()
        .parse::<f64>()
        .ok()
        .filter(|rate| (1e-6..1e9).contains(rate))
        .map(|rate| rate * 1e9)
        .ok_or("expected a number above 0")
}

pub fn main(options: Options) -> Outcome {
    let call = Call { beta: options.beta.into(), ..Call::shaped(options.routine, options.m, options.n, options.k) };
    let (elem, blas) = (call.routine.elem as usize, measure::host());
    let profile = Profile::load(settings()).inspect_err(|problem| eprintln!("offblas: {problem}")).ok().flatten();
    let mut host = profile::host_speed(profile.as_ref(), (blas.is_tuned(), blas.threads()));
    if let Some(flops) = options.host_gflops {
        // A CPU of another size has memory to match.
        host.memory_rate *= (flops / host.flops[elem]).sqrt().max(1.0);
        host.flops[elem] = flops;
    }

    let elsewhere = options.gpu.is_some() || options.gpu_gflops.is_some();
    let here = || Some(select::open(settings(), |_| true).ok()?.into_iter().next()?.info);
    let info = if elsewhere { Some(gpus::described(options.gpu.as_deref().unwrap_or(""))) } else { here() };
    let device = info.as_ref().map(|info| {
        let mut speed = profile::device_speed(profile.as_ref().filter(|_| !elsewhere), info, sys::threads::count());
        speed.flops[elem] = options.gpu_gflops.unwrap_or(speed.flops[elem]);
        speed.link_rate = options.link_gbs.unwrap_or(speed.link_rate);
        speed.copy_rate = options.copy_gbs.unwrap_or(if elsewhere { 3.0 * speed.link_rate } else { speed.copy_rate });
        (speed, engine::limits(info, settings(), info.memory_bytes, 1))
    });
    let rules = Rules::new(settings());
    if rules.mode() == Mode::Never {
        rules.set_mode(Mode::Auto);
    }
    let decision = policy::decide(&rules, &call, &host, device.as_ref().map(|(speed, limits)| (speed, limits)));

    let known = info.as_ref().and_then(|info| gpus::find(&info.name, &info.architecture));
    let route = if decision.route.is_ok() { Route::Device } else { Route::Host };
    let reason = decision.route.map_or_else(
        |reason| reason.to_string(),
        |()| if rules.mode() == Mode::Auto { "the device is faster" } else { "the mode sends it there" }.into(),
    );
    let mut text =
        format!("{call} in mode {}: {}, since {reason}\n\n", rules.mode(), format!("{route:?}").to_lowercase());
    writeln!(
        text,
        "  host      {:>10}  at {:.0} GFLOPS and {:.0} GB/s",
        seconds(decision.host_seconds),
        host.flops[elem] / 1e9,
        host.memory_rate / 1e9
    )?;
    if let Some(((info, (speed, limits)), price)) = info.as_ref().zip(device).zip(decision.price) {
        let source = known.map_or("not in the table of GPUs".into(), |gpu| format!("known as {}", gpu.name));
        writeln!(
            text,
            "  device    {:>10}  on {} ({source}), of which{}:",
            seconds(price.total_seconds),
            info.label(),
            if limits.overlaps { ", overlapping" } else { "" }
        )?;
        writeln!(text, "    packing {:>10}  at {:.1} GB/s", seconds(price.copy_seconds), speed.copy_rate / 1e9)?;
        writeln!(text, "    upload  {:>10}  at {:.1} GB/s", seconds(price.upload_seconds), speed.link_rate / 1e9)?;
        writeln!(text, "    kernels {:>10}  at {:.0} GFLOPS", seconds(price.kernel_seconds), speed.flops[elem] / 1e9)?;
        writeln!(text, "    download{:>10}", seconds(price.download_seconds))?;
    }
    writeln!(text, "\nThese are predictions, for a device that is already running.")?;
    let json = serde_json::json!({
        "route": route,
        "reason": reason,
        "mode": rules.mode(),
        "host_seconds": decision.host_seconds,
        "device_seconds": decision.price.map(|price| price.total_seconds),
        "terms": decision.price,
        "gpu": { "known": known.is_some(), "name": known.map(|gpu| gpu.name).or(info.as_ref().map(Info::label)) },
    });
    options.output.print(&json, text)
}
