//! `offblas explain`.

use crate::{Outcome, Output, measure};
use offblas::config::{Mode, settings, values};
use offblas::device::{Info, select};
use offblas::engine::{self, Engine};
use offblas::model::profile::{self, Profile};
use offblas::model::{Card, CopySpeed, DeviceSpeed, Price, gpus};
use offblas::op::{Call, Operation, Problem};
use offblas::report::seconds;
use offblas::route::{self, Machine, Route, Rules, Verdict};
use offblas::routine::{Driver, Elem, Routine};
use offblas::{runtime, sys};
use std::fmt::Write;

/// Pricing a factorisation lists its updates, and no machine holds a matrix with a longer diagonal.
const LARGEST_FACTORED_ORDER: usize = 1 << 20;

/// Any routine that offblas routes.
#[derive(Clone, Copy)]
enum Named {
    Blas(Routine),
    Lapack(Elem, Driver),
}

fn routine(name: &str) -> Result<Named, String> {
    match name.parse().ok().and_then(|entry| match entry {
        offblas::routine::Entry::Lapack(e, d) => Some((e, d)),
        _ => None,
    }) {
        Some((elem, driver)) => Ok(Named::Lapack(elem, driver)),
        None => name.parse().map(Named::Blas),
    }
}

#[derive(clap::Args)]
pub struct Options {
    /// Such as dgemm, zherk or dgetrf
    #[arg(value_parser = routine)]
    routine: Named,
    /// Rows of the output, or of the matrix to factor
    #[arg(value_parser = size)]
    m: usize,
    /// Its columns
    #[arg(value_parser = size)]
    n: usize,
    /// The inner dimension; for symm, trmm and trsm, the order of A; for LAPACK, the right-hand sides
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

/// The device to price, and the threads that would copy for it.
struct Device {
    info: Info,
    card: Card,
    hands: usize,
}

impl Options {
    /// The device that the flags describe, or else this machine's.
    fn device(&self, elem: Elem, profile: Option<&Profile>, hands_here: usize) -> Option<Device> {
        let (info, mut speed, hands) = if self.gpu.is_some() || self.gpu_gflops.is_some() {
            let info = gpus::described(self.gpu.as_deref().unwrap_or(""));
            let speed = DeviceSpeed::prior(&info, engine::MOST_HANDS);
            (info, speed, engine::MOST_HANDS)
        } else {
            let opened = select::open(settings(), |_| true).ok()?.into_iter().next()?;
            let info = opened.info.clone();
            let trial = Engine::new(opened, settings()).warm_up(None).filter(|_| settings().learn);
            let speed = profile::device_speed(profile, &info, sys::threads::count(), trial.map(|trial| trial.rate));
            (info, speed, hands_here)
        };
        speed.flops[elem as usize] = self.gpu_gflops.unwrap_or(speed.flops[elem as usize]);
        speed.link_rate = self.link_gbs.unwrap_or(speed.link_rate);
        speed.copy = self.copy_gbs.map_or(speed.copy, |rate| CopySpeed::flat(hands, rate));
        let card = Card::new(speed, engine::limits(&info, settings(), info.memory_bytes, 1));
        Some(Device { info, card, hands })
    }
}

impl Device {
    /// How long each part of the machine is busy with `call`.
    fn terms(&self, call: &Call<()>, price: &Price) -> String {
        let speed = self.card.speed();
        let ways = self.card.ways(call, self.hands);
        let copying = match ways == ways.without(offblas::plan::Fetch::Direct) {
            true => format!("at {:.1} GB/s", speed.copy.rate_for(call, self.hands) / 1e9),
            false => "or registering in its place".into(),
        };
        let rows = [
            ("packing", price.copy_seconds, copying),
            ("upload", price.upload_seconds, format!("at {:.1} GB/s", speed.link_rate / 1e9)),
            (
                "kernels",
                price.kernel_seconds,
                format!("at {:.0} GFLOPS", speed.flops[call.routine.elem as usize] / 1e9),
            ),
            ("download", price.download_seconds, String::new()),
        ];
        rows.map(|(part, time, rate)| {
            format!("    {part:<8}{:>10}  {rate}", seconds(time)).trim_end().to_owned() + "\n"
        })
        .concat()
    }
}

pub fn main(options: Options) -> Outcome {
    let Options { m, n, k, .. } = options;
    let (call, problem);
    let (operation, name) = match options.routine {
        Named::Blas(routine) => {
            call = Call { beta: options.beta.into(), ..Call::shaped(routine, m, n, k) };
            (Operation::Blas(&call), call.to_string())
        }
        Named::Lapack(..) if m.min(n) > LARGEST_FACTORED_ORDER => {
            return Err(format!("factorisations are priced up to order {LARGEST_FACTORED_ORDER}").into());
        }
        Named::Lapack(elem, driver) => {
            let rows = if driver == Driver::Getrf { m } else { n };
            problem = Problem::shaped(elem, driver, [rows, n, k]);
            (Operation::Lapack(&problem), format!("{}{} {rows}x{n}x{}", elem.prefix(), driver.row().name, problem.nrhs))
        }
    };
    let (judged, blas) = (operation.judged_call(), measure::host());
    let elem = judged.routine.elem;
    let profile = Profile::load(settings()).inspect_err(|problem| eprintln!("offblas: {problem}")).ok().flatten();
    let mut host = profile::host_speed(profile.as_ref(), runtime::kind_of(&blas));
    if let Some(flops) = options.host_gflops {
        // A CPU of another size has memory to match.
        host.memory_rate *= (flops / host.flops[elem as usize]).sqrt().max(1.0);
        host.flops[elem as usize] = flops;
    }
    let device = options.device(elem, profile.as_ref(), measure::hands(&blas));
    let rules = Rules::new(settings());
    if rules.mode() == Mode::Never {
        rules.set_mode(Mode::Auto);
    }
    let (card, hands) = device.as_ref().map(|device| (&device.card, device.hands)).unzip();
    let machine = Machine::at_rest(&rules, host, card, hands.unwrap_or(1));

    let (route, reason) = match route::decide(operation, &machine).verdict {
        Verdict::Host(reason) | Verdict::HostPiece { reason, .. } => (Route::Host, reason.to_string()),
        Verdict::Device { .. } | Verdict::DevicePiece { .. } if rules.mode() == Mode::Auto => {
            (Route::Device, "the device is faster".into())
        }
        Verdict::Device { .. } | Verdict::DevicePiece { .. } => (Route::Device, "the mode sends it there".into()),
    };
    let [host_seconds, device_seconds] = [Route::Host, Route::Device].map(|route| machine.seconds(operation, route));
    let (price, info) = (machine.price(&judged), device.as_ref().map(|device| &device.info));
    let known = info.and_then(|info| gpus::find(&info.name, &info.architecture));

    let mut text =
        format!("{name} in mode {}: {}, since {reason}\n\n", rules.mode(), format!("{route:?}").to_lowercase());
    writeln!(
        text,
        "  host      {:>10}  at {:.0} GFLOPS and {:.0} GB/s",
        seconds(host_seconds.unwrap_or(0.0)),
        host.flops[elem as usize] / 1e9,
        host.memory_rate / 1e9
    )?;
    if let (Some(device), Some(price), Some(total)) = (&device, &price, device_seconds) {
        let source = known.map_or("not in the table of GPUs".into(), |gpu| format!("known as {}", gpu.name));
        let whose = match operation {
            Operation::Blas(_) => "of which".into(),
            Operation::Lapack(_) => format!("with its panels on the CPU; of its largest update, {judged}"),
        };
        let overlapping = if device.card.limits().overlaps { ", overlapping" } else { "" };
        writeln!(
            text,
            "  device    {:>10}  on {} ({source}), {whose}{overlapping}:",
            seconds(total),
            device.info.label()
        )?;
        text += &device.terms(&judged, price);
    }
    writeln!(text, "\nThese are predictions, for a device that is already running.")?;
    let json = serde_json::json!({
        "route": route,
        "reason": reason,
        "mode": rules.mode(),
        "host_seconds": host_seconds,
        "device_seconds": device_seconds,
        "terms": price,
        "gpu": { "known": known.is_some(), "name": known.map(|gpu| gpu.name).or(info.map(Info::label)) },
    });
    options.output.print(&json, text)
}
