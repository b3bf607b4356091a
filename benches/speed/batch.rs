//! Batches on the H200 stand-in, whose figures are simulated, and what a small batch pays on its way to MKL.

use crate::h200::{calls, calls_program};
use crate::support::{self, median, output};
use std::process::Command;

const ROUNDS: usize = 3;

/// The columns of `calls`: the seconds of all calls, and of the median one.
const ALL_CALLS: usize = 1;
const MEDIAN_CALL: usize = 2;
const SMALL_CALLS: usize = 200_000;

/// The median of a column for each command, from rounds in which they take turns.
fn in_turns<const N: usize>(column: usize, mut commands: [Command; N]) -> [f64; N] {
    let figure =
        |command: &mut Command| output(command).split_whitespace().nth(column).unwrap().parse::<f64>().unwrap();
    let rounds = [(); ROUNDS].map(|()| commands.each_mut().map(figure));
    std::array::from_fn(|index| median(rounds.iter().map(|round| round[index])))
}

pub fn run() {
    let library = support::library();
    let (members, order, copy_threads) = (2048, 128, offblas::sys::threads::count());
    let elements = members * order * order;
    let bound =
        (3 * elements * size_of::<f64>()) as f64 / offblas::pack::copy_rate(usize::isqrt(elements), copy_threads);
    let [always] = in_turns(MEDIAN_CALL, [calls(&library, "always", &format!("batch:7:{members}:{order}"))]);
    println!("simulated; {members} products of order {order}, on {copy_threads} threads");
    println!(
        "  {:.1} ms, host-copy bound {:.1} ms, share {:.2} (target 0.7)",
        1e3 * always,
        1e3 * bound,
        bound / always
    );

    println!("simulated; median call in ms  never  always    auto  auto / the better");
    for program in ["batch:60:20000:8", "batch:60:2000:32", "batch:25:256:256"] {
        let [never, always, auto] =
            in_turns(MEDIAN_CALL, ["never", "always", "auto"].map(|mode| calls(&library, mode, program)));
        let ratio = auto / never.min(always);
        println!("  {program:<26}{:7.2} {:7.2} {:7.2}  {ratio:.2}", 1e3 * never, 1e3 * always, 1e3 * auto);
    }

    let mkl = support::dependency("oneapi/lib/libmkl_rt.so.3");
    let small = |preload: String, mode| {
        let mut command = Command::new(calls_program());
        command.arg(format!("batch:{SMALL_CALLS}:8:4")).env("LD_PRELOAD", preload).env("OFFBLAS_MODE", mode);
        command.env("MKL_THREADING_LAYER", "sequential");
        command
    };
    let ours = |mode| small(format!("{library}:{mkl}"), mode);
    let [alone, never, auto] = in_turns(ALL_CALLS, [small(mkl.clone(), "never"), ours("never"), ours("auto")])
        .map(|seconds| 1e9 * seconds / SMALL_CALLS as f64);
    println!("measured; 8 products of order 4 in MKL: {alone:.0} ns alone, {never:.0} in never, {auto:.0} in auto");
}
