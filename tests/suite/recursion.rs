//! solve, LU and Cholesky.

use crate::programs::python;
use crate::support::build::{self, system};
use crate::support::run::{Ended, Run, Target, on_each};

/// LAPACK's linear-equation tester, on the paths named or on all.
pub fn tester(elem: &str, paths: Option<&[&str]>) -> Run {
    let input = std::fs::read_to_string(system(&format!("lapack/{elem}test.in"))).unwrap();
    let wanted = |line: &&str| {
        !line.starts_with(&elem.to_uppercase())
            || line.starts_with("Data")
            || paths.is_none_or(|paths| paths.contains(&&line[1..3]))
    };
    // The stock input's seven sizes are too many for CI. Paths are named where we replace their routines,
    // so the host's further block sizes would only repeat each call.
    let is_stock = std::env::var_os("STOCK_TESTERS").is_some();
    let line = |line: &str| match line.trim_start_matches(|c: char| c.is_ascii_digit() || c == ' ') {
        _ if is_stock => format!("{line}\n"),
        "Number of values of M" | "Number of values of N" => "4\n".into(),
        "Values of M (row dimension)" | "Values of N (column dimension)" => "0 1 5 50\n".into(),
        "Number of values of NB" if paths.is_some() => "1\n".into(),
        _ => format!("{line}\n"),
    };
    let input: String = input.lines().filter(wanted).map(line).collect();
    Run::new(&system(&format!("lapack/xlintst{elem}")), "").path(&system("lapack")).file("stdin", input)
}

/// How many groups of tests passed, none having failed.
pub fn passes(ended: &Ended) -> usize {
    assert!(
        !ended.stdout.contains("failed") && !ended.stdout.contains("***") && ended.stdout.contains("End of tests"),
        "{}",
        ended.stdout
    );
    ended.stdout.matches("passed the threshold").count()
}

#[test]
#[ignore = "needs tests/setup"]
fn lapacks_testers_pass_with_the_recursion_forced_down_to_tiny_blocks() {
    for (elem, target, panel) in
        [("s", Target::Cuda, 1), ("d", Target::Oneapi, 2), ("c", Target::Cuda, 3), ("z", Target::Cuda, 1)]
    {
        let run = tester(elem, Some(&["GE", "PO"])).path(&system("blas")).on(target).env("OFFBLAS_PANEL", panel);
        // The device process would only slow its many tiny updates down.
        let ended = run.in_process().exits(0).offloaded(
            &["getrf", "getrs", "gesv", "potrf", "potrs", "posv"].map(|name| format!("{elem}{name} ")).concat(),
        );
        assert_eq!(passes(&ended), 4);
    }
}

on_each!(the_wheels_factor_with_residuals_as_small_as_the_hosts: Oneapi Opencl);
fn the_wheels_factor_with_residuals_as_small_as_the_hosts(target: Target) {
    let residuals = |ended: Ended| ended.stdout.lines().map(|line| line.parse().unwrap()).collect::<Vec<f64>>();
    let on_host = residuals(python("python", "factor").ok());
    let offloaded = residuals(python("python", "factor").on(target).ok().offloaded("dgesv dgetrf dgetrs dpotrf"));
    assert!(
        on_host.len() == 6
            && offloaded.len() == 6
            && on_host.iter().zip(&offloaded).all(|(host, device)| *device < 4.0 * host),
        "{on_host:?} {offloaded:?}"
    );
}

#[test]
#[ignore = "needs tests/setup"]
fn at_8192_nine_tenths_of_the_flops_are_offloaded() {
    let ended = python("python", "large_solve")
        .on(Target::Oneapi)
        .envs("OFFBLAS_MODE=threshold OFFBLAS_SGEMM_THRESH=1000000")
        .ok();
    let offloaded = ended.report()["routines"]["sgetrf"]["device_flops"].as_f64().unwrap();
    assert!(offloaded >= 0.9 * 2.0 / 3.0 * 8192_f64.powi(3), "{}", ended.report());
    assert_eq!([ended.counts("sgetrf"), ended.counts("sgetrs")], [[0, 1, 0], [1, 0, 0]]);
    assert!(!ended.routines().contains(&"sgemm".into()), "{}", ended.report());
}

#[test]
#[ignore = "needs tests/setup"]
fn the_contract_holds_with_any_lapack_or_none() {
    let narrow = build::program("lapack.c", &system("lapack/liblapack.so.3"));
    let flags = format!("-DINT=long -Wl,--no-as-needed {} {}", build::library(), system("blas64/libblas64.so.3"));
    let (wide, none) = (build::program("lapack.c", &flags), build::no_blas());
    for (program, folder) in
        [(&narrow, system("lapack")), (&narrow, system("openblas-pthread")), (&narrow, none.clone()), (&wide, none)]
    {
        let run = || Run::new(program, "").path(&folder).env("OFFBLAS_PANEL", 8);
        assert_eq!(run().ok().counts("dgesv"), [1, 0, 0]);
        let ended = run().on(Target::Cuda).ok();
        assert_eq!(
            ["dgesv", "dposv", "dgetrf", "dpotrf"].map(|routine| ended.counts(routine)),
            [[0, 1, 0], [0, 1, 0], [1, 1, 0], [0, 1, 0]]
        );
    }
}
