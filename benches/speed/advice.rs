//! Advice from a CPU-only report, against what `auto` then takes on the stand-in for an H200. Simulated.

use crate::h200::calls;
use crate::support::{self, median, output, seconds};
use serde_json::{Value, json};
use std::process::Command;

const REPORT: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/advice.json");
/// The part of the wall time by which a prediction may be off.
const TARGET: f64 = 0.25;
const ROUNDS: usize = 3;
const LU_TARGET_SECONDS: f64 = 2.0;

/// Large products, many middling ones, threads and an idle time, thin updates that stay, LAPACK, and gemv.
const PROGRAMS: [&str; 7] = [
    "1:2:4096:4096:4096:0",
    "1:80:1024:1024:1024:0",
    "4:4:2048:2048:2048:0 sleep:3",
    "1:30:4096:4096:16:1",
    "syevd:2:2048",
    "getrf:3:4096 1:6:2048:2048:2048:1",
    "gemv:200:6000:6000",
];

fn advise(options: &str) -> Value {
    let mut command = Command::new(support::COMMAND);
    serde_json::from_str(&output(command.args(["advise", REPORT, "--json"]).args(options.split_whitespace()))).unwrap()
}

/// The wall seconds of one program, as they were and as they were advised.
struct Round {
    never: f64,
    advised: f64,
    auto: f64,
}

fn round(program: &str) -> Round {
    let run = |mode| calls(&support::library(), mode, program);
    let never = seconds(|| _ = output(run("never").env("OFFBLAS_REPORT", REPORT).env("OFFBLAS_JOB", unique_job())));
    // A gemv goes only with OFFBLAS_KEEP, whose forecast is a separate one.
    let (keeps, gpu) = (program.starts_with("gemv"), advise("--gpu H200")["gpus"][0].take());
    let advised = if keeps { &gpu["with_keep"] } else { &gpu }["predicted_elapsed_seconds"].as_f64().unwrap();
    let auto = seconds(|| _ = output(run("auto").env("OFFBLAS_KEEP", keeps.to_string())));
    Round { never, advised, auto }
}

fn against_auto(program: &str) {
    // The machine's speed drifts, so each run of `auto` is compared with advice from the run before it.
    let rounds: Vec<_> = (0..ROUNDS).map(|_| round(program)).collect();
    let typical = |figure: fn(&Round) -> f64| median(rounds.iter().map(figure));
    let (never, advised, auto) = (typical(|it| it.never), typical(|it| it.advised), typical(|it| it.auto));
    let ratio = typical(|it| it.advised / it.auto);
    let verdict = if (ratio - 1.0).abs() <= TARGET { "" } else { "  MISSED" };
    println!("{program:<36}{never:>7.2}{advised:>9.2}{auto:>7.2}{ratio:>7.2}{verdict}");
}

/// Within a batch job, each report would be added to the last.
fn unique_job() -> String {
    format!("{:?}", std::time::SystemTime::now())
}

/// How long advice takes, for every known GPU, on an LU that none of them holds.
fn on_a_huge_lu() {
    let (order, lu_seconds) = (300_000, 18_000.0);
    let flops = 2.0 / 3.0 * f64::from(order).powi(3);
    let report = json!({
        "format": 1, "mode": "never", "devices": [], "processes": 1, "threads": 64, "wall_seconds": lu_seconds,
        "routines": { "dgetrf": { "host": 1, "host_seconds": lu_seconds } },
        "shapes": [{ "routine": "dgetrf", "m": order, "n": order, "calls": 1, "flops": flops, "seconds": lu_seconds }],
    });
    std::fs::write(REPORT, report.to_string()).unwrap();
    let took = seconds(|| assert_eq!(advise("--all")["helps"], true));
    let verdict = if took <= LU_TARGET_SECONDS { "" } else { "  MISSED" };
    println!("measured; advice on an LU at n = {order}, for every GPU: {took:.2} s{verdict}");
}

/// `ONLY` in the environment picks the programs that contain it.
pub fn run() {
    println!("{:<36}  never  advised   auto  ratio", "simulated; wall seconds");
    let only = std::env::var("ONLY").unwrap_or_default();
    PROGRAMS.into_iter().filter(|program| only.split('|').any(|part| program.contains(part))).for_each(against_auto);
    on_a_huge_lu();
}
