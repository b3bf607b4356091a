//! Matrices that stay on the device, on the stand-in for an H200: every figure is simulated.

use crate::h200::calls;
use crate::support::{self, median, output, race, seconds};

/// How much faster than the better of `never` and `always` a loop on one matrix is to be.
const LEAST_GAIN: f64 = 5.0;
/// What a matrix that keeps changing may cost, over not keeping it.
const MOST_LOSS: f64 = 1.05;
const ROUNDS: usize = 3;

const PRODUCTS: &str = "1:200:12000:32:3000:0";
const VECTORS: &str = "gemv:500:12000:12000";

/// The seconds of one run.
#[derive(Clone, Copy)]
struct Time {
    /// Of all its BLAS calls, and so of the device's start too.
    calls: f64,
    /// Of the whole process, which also fills and rewrites the matrix.
    process: f64,
}

fn time(program: &str, mode: &str, keep: &str) -> Time {
    let mut printed = String::new();
    let process = seconds(|| printed = output(calls(&support::library(), mode, program).env("OFFBLAS_KEEP", keep)));
    Time { calls: printed.split('\t').nth(1).unwrap().parse().unwrap(), process }
}

fn verdict(is_met: bool) -> &'static str {
    if is_met { "" } else { "  MISSED" }
}

fn gain(program: &str) {
    // Without the setting, gemv stays on the CPU in every mode.
    let modes: &[_] = if program.starts_with("gemv") { &["never"] } else { &["never", "always"] };
    let peers: Vec<_> = modes.iter().map(|mode| time(program, mode, "0")).collect();
    let peer = *peers.iter().min_by(|a, b| a.calls.total_cmp(&b.calls)).unwrap();
    modes.iter().zip(&peers).for_each(|(mode, time)| println!("{program:<28}{mode:<16}{:>8.3}", time.calls));
    for mode in ["auto", "always"] {
        let rounds = [(); ROUNDS].map(|()| time(program, mode, "1"));
        let [calls, process] = [median(rounds.map(|time| time.calls)), median(rounds.map(|time| time.process))];
        let (gain, label) = (peer.calls / calls, format!("{mode}, keeping"));
        let whole = peer.process / process;
        println!(
            "{program:<28}{label:<16}{calls:>8.3}{gain:>7.2} x, whole process {whole:.2} x{}",
            verdict(gain >= LEAST_GAIN)
        );
    }
}

/// Whole processes, since watching slows the program's own writes.
fn loss(program: &str, mode: &str) {
    /// Filling a large matrix varies by more than the target allows, so each side gets its best run.
    const RACES: usize = 5;
    let run = |keep| time(program, mode, keep).process;
    let [without, with] = race(RACES, [&mut || run("0"), &mut || run("1")]);
    let ratio = with / without;
    println!("{program:<28}{mode:<16}{with:>8.3}{ratio:>7.2} of {without:.3} s{}", verdict(ratio <= MOST_LOSS));
}

/// `ONLY` in the environment picks the rows that contain it.
pub fn run() {
    let is_wanted =
        |row: &str| std::env::var("ONLY").map_or(true, |only| only.split('|').any(|part| row.contains(part)));
    println!("simulated; seconds, start included");
    [PRODUCTS, VECTORS].into_iter().filter(|program| is_wanted(&format!("{program} unchanged"))).for_each(gain);
    let restless = [("1:25:12000:32:3000:0/1", "auto"), ("1:25:12000:32:3000:0/1", "always")];
    let tenth = [("1:100:12000:32:3000:0/10", "auto"), ("1:100:12000:32:3000:0/10", "always")];
    let small = [("1:3000:600:32:600:0/10", "auto"), ("1:3000:600:32:600:0/10", "always")];
    let vectors = [("gemv:8:12000:12000/1", "auto"), ("gemv:50:12000:12000/10", "auto")];
    for (program, mode) in [restless, tenth, small, vectors].concat() {
        if is_wanted(&format!("{program} {mode}")) {
            loss(program, mode);
        }
    }
}
