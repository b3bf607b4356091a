//! LAPACK's own testers, with every routine forced onto a solver.

use crate::recursion::tester;
use crate::support::build::system;
use crate::support::run::{Ended, Run, Target, on_each};
use offblas::routine::{Elem, Entry};

/// Gives each routine a threshold that any matrix reaches, and level 3 one that none does. Of the two mocks, one runs
/// in the program.
pub fn forced(run: Run, target: Target) -> Run {
    let run = if target == Target::Rocm6 { run.in_process() } else { run };
    Entry::all().fold(run.on_solver(target).env("OFFBLAS_MODE", "threshold"), |run, entry| {
        let threshold = if matches!(entry, Entry::Lapack(..)) { "1" } else { "1e12" };
        run.env(&format!("OFFBLAS_{entry}_THRESH").to_uppercase(), threshold)
    })
}

/// Asserts that so many groups of tests passed and none failed, and that the device ran each of the
/// routines, which are named in their real forms, in most of its calls that it could take.
#[track_caller]
fn assert_passed(ended: Ended, elem: Elem, groups: usize, routines: &str) {
    let text = &ended.stdout;
    assert!(!text.contains("failed") && !text.contains("***") && text.contains("End of tests"), "{text:.6000}");
    assert_eq!((text.matches("passed the threshold").count(), ended.stderr.as_str()), (groups, ""), "{text}");
    for name in routines.split(' ') {
        let has_twin = elem.is_complex() && !["sytrf", "sysv"].contains(&name);
        let name = if has_twin { name.replace("sy", "he").replace("or", "un") } else { name.into() };
        let routine = format!("{}{name}", elem.prefix());
        let (tally, [host, device, recovered]) = (&ended.report()["routines"][&routine], ended.counts(&routine));
        let excuses = ["invalid", "degenerate", "query", "extreme_input", "graded", "unsolved"];
        let excused: u64 = excuses.iter().filter_map(|reason| tally["reasons"][reason].as_u64()).sum();
        let failed = tally["reasons"]["unsolved"].as_u64().unwrap_or(0);
        assert!(device > failed && recovered == 0 && host == excused, "{routine}: {tally}");
    }
}

/// A real and a complex one, or all under `STOCK_TESTERS`. `selftest` has every type on every target.
fn types_for(target: Target) -> &'static [Elem] {
    match target {
        _ if std::env::var_os("STOCK_TESTERS").is_some() => &Elem::STANDARD,
        Target::Cuda => &[Elem::D, Elem::C],
        Target::Rocm5 | Target::Rocm6 => &[Elem::S, Elem::Z],
        Target::Oneapi | Target::Opencl => &[Elem::D, Elem::Z],
        Target::Rusticl => &[Elem::S, Elem::C],
    }
}

on_each!(linear_equations_pass: Cuda Rocm6 Oneapi);
fn linear_equations_pass(target: Target) {
    for &elem in types_for(target) {
        let run = tester(elem.prefix(), Some(&["GE", "PO", "TR", "QR", "LS"])).path(&system("blas"));
        let routines = "getrf getrs gesv getri potrf potrs posv potri trtrs trtri geqrf orgqr ormqr gels gelsd";
        assert_passed(forced(run, target).exits(0), elem, 7, routines);
    }
}

on_each!(indefinite_equations_pass: Cuda Rocm6 Oneapi);
fn indefinite_equations_pass(target: Target) {
    for &elem in types_for(target) {
        let (paths, routines): (&[&str], _) = match elem.is_complex() && target != Target::Rocm6 {
            true => (&["SY", "HE"], "sytrf sysv hetrf hesv"),
            false => (&["SY"], "sytrf sysv"),
        };
        let run = tester(elem.prefix(), Some(paths)).path(&system("blas"));
        assert_passed(forced(run, target).exits(0), elem, 2 * paths.len(), routines);
    }
}

/// The eigenvalue tester on one of its stock inputs, with only the first of its block sizes: the device has none.
fn eigenvalue_tester(elem: Elem, input: &str) -> Run {
    let text = std::fs::read_to_string(system(&format!("lapack/{input}.in"))).unwrap();
    let line = |line: &str| match line.contains("Number of values of NB") || line.contains("Number of parameter values")
    {
        true => "1\n".to_string(),
        false => format!("{line}\n"),
    };
    Run::new(&system(&format!("lapack/xeigtst{}", elem.prefix())), "")
        .path(&system("lapack"))
        .path(&system("blas"))
        .file("stdin", text.lines().map(line).collect::<String>())
}

on_each!(symmetric_eigenvalues_pass: Cuda Rocm6 Oneapi);
fn symmetric_eigenvalues_pass(target: Target) {
    for &elem in types_for(target) {
        assert_passed(forced(eigenvalue_tester(elem, "sep"), target).exits(0), elem, 2, "syev syevd syevr syevx");
        let generalized = eigenvalue_tester(elem, &format!("{}sg", elem.prefix()));
        assert_passed(forced(generalized, target).exits(0), elem, 1, "sygv sygvd sygvx");
    }
}

on_each!(singular_values_pass: Cuda Rocm6 Oneapi);
fn singular_values_pass(target: Target) {
    for &elem in types_for(target) {
        assert_passed(forced(eigenvalue_tester(elem, "svd"), target).exits(0), elem, 2, "gesvd gesdd");
    }
}

/// No solver has left eigenvectors, so the CPU gets the calls that ask for them. The tester's checks 5
/// and 6 want those and the device's to agree bit for bit, which two libraries do not promise.
#[test]
#[ignore = "needs tests/setup"]
fn general_eigenvalues_pass_but_for_the_bitwise_comparisons_with_the_cpu() {
    for elem in Elem::STANDARD {
        let routine = format!("{0}geev {0}geevx", elem.prefix());
        let ended =
            forced(eigenvalue_tester(elem, &format!("{}ed", elem.prefix())), Target::Cuda).ok().offloaded(&routine);
        let is_bitwise = |line: &&str| line.contains("test( 5)") || line.contains("test( 6)");
        let complaints = ended.stdout.lines().filter(|line| line.contains("test(") || line.contains("returned INFO"));
        assert_eq!(complaints.filter(|line| !is_bitwise(line)).collect::<Vec<_>>(), [""; 0]);
        // The Schur routines, whose inner calls are offloaded, pass whole.
        let passed =
            |path| ended.stdout.contains(&format!("{}{path} passed the threshold", elem.prefix().to_uppercase()));
        assert!(["ES", "SX"].into_iter().all(passed), "{}", ended.stdout);
    }
}
