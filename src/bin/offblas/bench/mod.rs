//! `offblas bench`.

mod peers;
mod plot;

use crate::Outcome;
use crate::matrices::Matrices;
use crate::measure::{self, Machine};
use offblas::config::Backend;
use offblas::op::Call;
use offblas::routine::{Elem, Kind, Routine};
use peers::Peer;
use serde_json::{Value, json};
use std::fmt::Write;

/// A route leaves a series once a call takes this long: the next would take eight times that.
const LONG_SECONDS: f64 = 0.25;
const SIZES: [usize; 8] = [128, 256, 512, 1024, 2048, 4096, 8192, 16384];
/// No case has more than this in its three matrices.
const MOST_BYTES: f64 = 7e9;

/// Each way to multiply: its JSON field, and its column.
const ROUTES: [(&str, &str); 6] = [
    ("cpu_gflops", "CPU"),
    ("offblas_gflops", "offblas"),
    ("copy_compute_copy_gflops", "plain"),
    ("kernel_gflops", "kernel"),
    ("nvblas_gflops", "NVBLAS"),
    ("cublasxt_gflops", "cuBLASXt"),
];
/// No case begins after this long, so that the whole takes under five minutes.
const BUDGET_SECONDS: f64 = 180.0;

type Sizes = fn(usize) -> [usize; 3];
const SHAPES: [(&str, Sizes); 3] =
    [("square", |n| [n, n, n]), ("panel", |n| [2 * n, 2 * n, n / 4]), ("tall", |n| [n / 4, n / 4, 16 * n])];

#[derive(clap::Args)]
pub struct Options {
    /// The types to measure
    #[arg(long, value_delimiter = ',', default_value = "s,d,c,z", value_parser = |prefix: &str| format!("{prefix}gemm").parse::<Routine>().map(|gemm| gemm.elem))]
    types: Vec<Elem>,
    /// The largest square to measure; other shapes have as many flops
    #[arg(long, default_value_t = 16384, value_name = "N", value_parser = clap::value_parser!(u32).range(128..))]
    up_to: u32,
    /// Also plot the square cases here
    #[arg(long, value_name = "PATH")]
    svg: Option<std::path::PathBuf>,
    #[arg(long, hide = true, requires = "request")]
    peer: Option<Peer>,
    #[arg(long, hide = true)]
    request: Option<String>,
    #[command(flatten)]
    machine: measure::Options,
}

/// One case.
struct Row {
    routine: String,
    shape: &'static str,
    m: usize,
    n: usize,
    k: usize,
    /// For each of the [`ROUTES`]; absent where it cannot run, or would take too long.
    gflops: [Option<f64>; ROUTES.len()],
}

impl Row {
    fn json(&self) -> Value {
        let mut json = json!({ "routine": self.routine, "shape": self.shape, "m": self.m, "n": self.n, "k": self.k });
        ROUTES.iter().zip(self.gflops).for_each(|((field, _), gflops)| json[field] = gflops.into());
        json
    }
}

fn measure_all(machine: &mut Machine, options: &Options) -> Result<Vec<Row>, String> {
    let sizes: Vec<_> = SIZES.into_iter().filter(|&n| n <= options.up_to as usize).collect();
    let (bar, mut rows) = (measure::progress_bar(options.types.len() * SHAPES.len() * sizes.len()), Vec::new());
    // Squares first: they are what is plotted, should time run out.
    for ((shape, sizes_of), &elem) in
        SHAPES.into_iter().flat_map(|shape| options.types.iter().map(move |elem| (shape, elem)))
    {
        let (mut on_host, mut on_device) = (true, machine.info().is_some());
        for [m, n, k] in sizes.iter().map(|&n| sizes_of(n)) {
            let case = Call::shaped(Routine::new(elem, Kind::Gemm), m, n, k);
            let (read, written) = case.traffic_bytes();
            bar.inc(1);
            if !(on_host || on_device)
                || read + 2.0 * written > MOST_BYTES
                || bar.elapsed().as_secs_f64() > BUDGET_SECONDS
            {
                continue;
            }
            bar.set_message(case.to_string());
            let matrices = Matrices::random(&case, 0);
            // SAFETY: `matrices` owns the operands.
            let (cpu, plain, offloaded) = unsafe {
                let (call, on_device) = (matrices.call(), on_device.then_some(()));
                (
                    on_host.then(|| machine.host_seconds(&call)),
                    on_device.and_then(|()| machine.plain(&call)),
                    on_device.and_then(|()| machine.offloaded_seconds(&call)),
                )
            };
            if cpu.or(offloaded).is_some() {
                matrices
                    .check((m * n / 16) | 1, k as f64)
                    .map_err(|error| format!("{case} gave a wrong result: {error}"))?;
            }
            [on_host, on_device] =
                [cpu, offloaded].map(|seconds| seconds.is_some_and(|seconds| seconds < LONG_SECONDS));
            let seconds = [
                cpu,
                offloaded,
                plain.as_ref().map(|plain| plain.serial_seconds),
                plain.map(|plain| plain.kernel_seconds),
                None,
                None,
            ];
            rows.push(Row {
                routine: case.routine.to_string(),
                shape,
                m,
                n,
                k,
                gflops: seconds.map(|seconds| Some(case.flops() / seconds? / 1e9)),
            });
        }
    }
    Ok(rows)
}

/// Times NVIDIA's peers on the real squares that offblas ran.
fn add_peers(machine: &Machine, rows: &mut [Row]) {
    let Some(device) = machine.device.as_ref().filter(|device| device.info.backend == Backend::Cuda) else { return };
    let wanted = |row: &&mut Row| {
        row.shape == "square" && ["sgemm", "dgemm"].contains(&row.routine.as_str()) && row.gflops[1].is_some()
    };
    let mut rows: Vec<_> = rows.iter_mut().filter(wanted).collect();
    for (route, peer) in [(4, Peer::Nvblas), (5, Peer::Cublasxt)] {
        let squares = rows.iter().map(|row| (row.routine.clone(), row.n)).collect();
        for (row, seconds) in
            rows.iter_mut().zip(peers::seconds(peer, device.index, &machine.host.name(), squares).unwrap_or_default())
        {
            row.gflops[route] = Some(2.0 * (row.n as f64).powi(3) / seconds / 1e9);
        }
    }
}

fn table(rows: &[Row]) -> Result<String, std::fmt::Error> {
    let routes: Vec<_> =
        (0..ROUTES.len()).filter(|&route| rows.iter().any(|row| row.gflops[route].is_some())).collect();
    let columns =
        |cell: &dyn Fn(usize) -> String| routes.iter().map(|&route| format!("{:>10}", cell(route))).collect::<String>();
    let mut text =
        format!("  routine shape        m      n       k{}  speed-up\n", columns(&|route| ROUTES[route].1.into()));
    for Row { routine, shape, m, n, k, gflops } in rows {
        let rates = columns(&|route| gflops[route].map_or("-".into(), |gflops| format!("{gflops:.1}")));
        let gain = gflops[1].zip(gflops[0]).map_or("-".into(), |(offblas, cpu)| format!("{:.2}x", offblas / cpu));
        writeln!(text, "  {routine:<7} {shape:<7} {m:>6} {n:>6} {k:>7}{rates} {gain:>9}")?;
    }
    Ok(text)
}

pub fn main(options: Options) -> Outcome {
    if let Some((peer, request)) = options.peer.zip(options.request.as_deref()) {
        println!("\n{}", peers::serve(peer, request)?);
        return Ok(std::process::ExitCode::SUCCESS);
    }
    let mut machine = Machine::open(&options.machine)?;
    let mut rows = measure_all(&mut machine, &options)?;
    add_peers(&machine, &mut rows);

    let host = format!("{}, {} threads", machine.host.name(), machine.host.threads());
    let device = machine
        .info()
        .map_or("none (\"offblas doctor\" says why)".into(), |info| format!("{} ({})", info.label(), info.backend));
    let legend = "GFLOPS, measured. \"offblas\" includes every copy; \"plain\" is copy, compute, copy.";
    let text = format!("CPU:    {host}\nDevice: {device}\n\n{legend}\n\n{}", table(&rows)?);
    let described =
        machine.info().map(|info| json!({ "backend": info.backend, "name": info.label(), "class": info.class }));
    let cases: Vec<_> = rows.iter().map(Row::json).collect();
    let printed = options
        .machine
        .output
        .print(&json!({ "host": machine.host.name(), "device": described, "cases": cases }), text);
    if let Some(path) = &options.svg {
        crate::write_file(path, plot::svg(&format!("{device} against {host}"), &rows), 0o666)?;
    }
    printed
}
