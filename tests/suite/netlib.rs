//! Netlib's BLAS testers. They exit with 0 whatever happens, so their text is the verdict.

use crate::libraries::newer;
use crate::support::build::system;
use crate::support::run::{Ended, Run, Target, on_each};
use offblas::routine::{Elem, Routine};

/// The files of a tester and of its stock input.
fn files(level: u32, elem: &str, cblas: bool) -> (String, String) {
    match cblas {
        true => (format!("x{elem}cblat{level}"), format!("{elem}in{level}")),
        false => (format!("xblat{level}{elem}"), format!("{elem}blat{level}.in")),
    }
}

/// One tester on its stock input, or with other sizes. The CBLAS testers start only on the reference BLAS.
/// They run with the vendor's code in the program, and Fortran's with a device process.
pub fn tester(level: u32, elem: &str, cblas: bool, sizes: Option<&str>) -> Run {
    let (program, input) = files(level, elem, cblas);
    let input =
        if level == 1 { String::new() } else { std::fs::read_to_string(system(&format!("blas/{input}"))).unwrap() };
    let line = |line: &str| match sizes {
        Some(sizes) if line.ends_with("NUMBER OF VALUES OF N") => format!("{}\n", sizes.split(' ').count()),
        Some(sizes) if line.ends_with("VALUES OF N") => format!("{sizes}\n"),
        _ => format!("{line}\n"),
    };
    Run::new(&system(&format!("blas/{program}")), "")
        .path(&system("blas"))
        .env("OFFBLAS_ISOLATE", !cblas)
        .file("stdin", input.lines().map(line).collect::<String>())
}

/// How many checks passed, none having failed.
pub fn passes(ended: &Ended, level: u32, elem: &str) -> usize {
    let text = ended.run.read(&format!("{elem}blat{level}.out")).unwrap_or_default() + &ended.stdout;
    assert!(!["FAIL", "FATAL", "SUSPECT", "*****"].iter().any(|word| text.contains(word)), "{text}\n{ended}");
    text.matches(if level == 1 { "- PASS -" } else { "PASSED" }).count()
}

fn all_eight(configure: impl Fn(Run) -> Run, sizes: Option<&str>, offloaded: bool) {
    for (elem, cblas) in Elem::STANDARD.into_iter().flat_map(|elem| [(elem, false), (elem, true)]) {
        let ended = configure(tester(3, elem.prefix(), cblas, sizes)).exits(0);
        let routines: Vec<_> =
            Routine::all().filter(|routine| routine.elem == elem).map(|routine| routine.to_string()).collect();
        assert_eq!(passes(&ended, 3, elem.prefix()), routines.len() * if cblas { 3 } else { 2 }, "{ended}");
        for routine in routines.iter().filter(|_| offloaded) {
            let (tally, [host, device, recovered]) = (&ended.report()["routines"][routine], ended.counts(routine));
            let excused: u64 =
                ["invalid", "degenerate"].iter().filter_map(|reason| tally["reasons"][reason].as_u64()).sum();
            assert!(device > 0 && recovered == 0 && host == excused, "{routine}: {tally}");
        }
    }
}

on_each!(level_3_passes: Cuda Oneapi Opencl);
fn level_3_passes(target: Target) {
    all_eight(|run| run.on(target), None, true);
}

on_each!(level_3_passes_at_65_in_smaller_tiles: Rocm6 Oneapi Opencl);
fn level_3_passes_at_65_in_smaller_tiles(target: Target) {
    all_eight(|run| run.on(target).env("OFFBLAS_TILE", 40), Some("7 65"), true);
}

#[test]
#[ignore = "needs tests/setup"]
fn level_2_passes_on_the_device_with_keeping_and_on_the_cpu_without() {
    for (elem, cblas) in Elem::STANDARD.into_iter().flat_map(|elem| [(elem, false), (elem, true)]) {
        let (prefix, symmetric) = (elem.prefix(), if elem.is_complex() { "hemv" } else { "symv" });
        let run = |keep| tester(2, prefix, cblas, Some("0 1 2 9")).on(Target::Cuda).env("OFFBLAS_KEEP", keep).exits(0);
        let [without, with] = [0, 1].map(run);
        assert!(passes(&with, 2, prefix) == passes(&without, 2, prefix) && passes(&with, 2, prefix) >= 32);
        assert_eq!(without.counts("")[1..], [0, 0]);
        with.offloaded(&format!("{prefix}gemv {prefix}{symmetric}"));
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn the_gemmtr_tests_of_lapack_3_12_pass() {
    for (elem, cblas) in Elem::STANDARD.into_iter().flat_map(|elem| [(elem.prefix(), false), (elem.prefix(), true)]) {
        let (program, input) = files(3, elem, cblas);
        let input = std::fs::read_to_string(newer(&format!("blas/{input}"))).unwrap();
        let only_gemmtr = |line: &str| match line.to_lowercase().contains("gemmtr") {
            true => format!("{line}\n"),
            false => line.replace(" T PUT F", " F PUT F") + "\n",
        };
        let run = Run::new(&newer(&format!("blas/{program}")), "").path(&newer("blas")).on(Target::Cuda);
        let ended = run.file("stdin", input.lines().map(only_gemmtr).collect::<String>()).exits(0);
        assert_eq!(passes(&ended, 3, elem), if cblas { 3 } else { 2 }, "{ended}");
        ended.offloaded(&format!("{elem}gemmtr"));
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn level_3_passes_when_forwarded_and_on_the_builtin_blas() {
    all_eight(|run| run, None, false);
    all_eight(|run| run.env("OFFBLAS_HOST", "builtin"), Some("0 1 7 65"), false);
}
