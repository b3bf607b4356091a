//! Fixed routes: what they cost against learning ones, and the programs that they are for.

use crate::h200;
use crate::support::{self, COMMAND, median, output, seconds, system};
use offblas::report::Report;
use std::process::Command;

const ROUNDS: usize = 5;
/// The columns: learning, fixed, and fixed with no least saving.
const SETTINGS: [&[(&str, &str)]; 3] =
    [&[], &[("OFFBLAS_LEARN", "0")], &[("OFFBLAS_LEARN", "0"), ("OFFBLAS_LEAST_SAVING", "0")]];
const REPORT: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/fixed.json");
const MAIN_ORDER: &str = "2000";
const LEAST_MAIN_SPEEDUP: f64 = 3.0;

fn reference_path() -> String {
    [system("lapack"), system("blas")].join(":")
}

/// Prints each column's time over that of `never`, and how many calls it has offloaded.
fn compare(label: &str, command: impl Fn(&str) -> Command) {
    let time = |mode, settings: &[(&str, &str)]| seconds(|| _ = output(command(mode).envs(settings.iter().copied())));
    let rounds: Vec<_> = (0..ROUNDS).map(|_| (time("never", &[]), SETTINGS.map(|set| time("auto", set)))).collect();
    print!("{label:<52}{:>8.2}", median(rounds.iter().map(|(never, _)| *never)));
    for (column, settings) in SETTINGS.into_iter().enumerate() {
        output(command("auto").envs(settings.iter().copied()).env("OFFBLAS_REPORT", REPORT));
        let offloaded = Report::load(REPORT.as_ref()).unwrap().total().device;
        print!("{:>9.2} ({offloaded:>4})", median(rounds.iter().map(|(never, auto)| auto[column] / never)));
    }
    println!();
}

/// Whole processes of `calls`, the start included.
pub fn against_learning() {
    println!(
        "time over never's (calls offloaded)                 never s        learning           fixed   any saving goes"
    );
    let real = [
        (
            "reference, oneMKL",
            reference_path(),
            "oneapi",
            ["1:8:1200:1200:1200:0", "1:150:400:400:400:0", "syevd:3:800"],
        ),
        (
            "OpenBLAS, PoCL",
            system("openblas-pthread"),
            "opencl",
            ["1:4:3000:3000:3000:0", "1:600:400:400:400:0", "gesv:3:2500"],
        ),
    ];
    for (name, path, backend, programs) in real {
        for program in programs {
            compare(&format!("measured:  {name} {program}"), |mode| {
                let mut command = Command::new(h200::calls_program());
                command.arg(program).env("LD_PRELOAD", support::library()).env("LD_LIBRARY_PATH", &path);
                support::on_backend(command.env("OFFBLAS_MODE", mode), backend);
                command
            });
        }
    }
    let simulated = [
        "1:1:2048:2048:2048:0",
        "1:8:2048:2048:2048:0",
        "1:60:1024:1024:1024:0",
        "4:4:2048:2048:2048:0",
        "1:1:512:512:512:0",
    ];
    for program in simulated {
        compare(&format!("simulated: OpenBLAS, H200 {program}"), |mode| {
            h200::calls(&support::library(), mode, program)
        });
    }
}

/// Unchanged programs over the reference LAPACK, alone and under `offblas run` with oneMKL's CPU device.
pub fn main_job() {
    let source = |extension| format!("{}/tests/programs/main_job.{extension}", env!("CARGO_MANIFEST_DIR"));
    let on_ranks = concat!(env!("CARGO_TARGET_TMPDIR"), "/main_job");
    output(Command::new("mpicc").args(["-O2", &source("c"), "-o", on_ranks, "-llapack", "-lblas", "-lm"]));
    let mpirun = "mpirun --allow-run-as-root --oversubscribe -np 2 --mca btl self,vader --mca pml ob1 --mca oob_tcp_if_include lo";
    let programs = [
        ("NumPy", format!("/usr/bin/python3 {} {MAIN_ORDER}", source("py"))),
        ("R", format!("Rscript {} {MAIN_ORDER}", source("R"))),
        ("MPI, two ranks", format!("{mpirun} {on_ranks} {MAIN_ORDER} 0")),
    ];
    println!("measured; seconds at n = {MAIN_ORDER}     alone   offblas  speed-up  different outputs of three runs");
    for (name, line) in programs {
        let run = |launcher: &[&str]| {
            let mut command = Command::new("env");
            command.args(launcher).args(line.split(' ')).env("LD_LIBRARY_PATH", reference_path());
            command.env("R_LD_LIBRARY_PATH", reference_path() + ":/usr/lib/R/lib");
            support::on_backend(&mut command, "oneapi");
            let mut printed = String::new();
            (seconds(|| printed = output(&mut command)), printed)
        };
        let (alone, runs) = (run(&[]).0, [(); 3].map(|()| run(&[COMMAND, "run", "--"])));
        let outputs: std::collections::BTreeSet<_> = runs.iter().flat_map(|(_, printed)| printed.lines()).collect();
        let with = median(runs.iter().map(|(seconds, _)| *seconds));
        let verdict = if alone / with >= LEAST_MAIN_SPEEDUP && outputs.len() == 1 { "" } else { "  MISSED" };
        println!("{name:<29}{alone:>10.2}{with:>10.2}{:>10.1}{:>4}{verdict}", alone / with, outputs.len());
    }
}
