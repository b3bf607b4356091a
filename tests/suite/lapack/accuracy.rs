//! Each routine's error against the host's own, and the weak spots of the vendors' libraries.

use crate::support::run::{Ended, Run, Target, on_each};

/// Runs families of `accuracy.py`, which must compare at least so many errors.
#[track_caller]
fn holds(target: Target, arguments: &str, errors: usize) -> Ended {
    let ended = Run::python(&format!("accuracy.py {arguments}")).on_solver(target).env("OFFBLAS_PANEL", 8).ok();
    assert!(ended.stdout.trim().parse::<usize>().unwrap() >= errors && ended.counts("")[2] == 0, "{ended}");
    ended
}

on_each!(equations_and_inverses_are_as_accurate_as_the_hosts: Cuda Rocm6 Oneapi);
fn equations_and_inverses_are_as_accurate_as_the_hosts(target: Target) {
    holds(target, "96 sdcz equations least_squares", 1100);
}

on_each!(indefinite_systems_are_as_accurate_as_the_hosts: Cuda Rocm6 Oneapi);
fn indefinite_systems_are_as_accurate_as_the_hosts(target: Target) {
    // rocSOLVER has no hetrf.
    let types = if target == Target::Rocm6 { "sd" } else { "sdcz" };
    holds(target, &format!("96 {types} indefinite"), 72 * types.len());
}

on_each!(eigenvalues_are_as_accurate_as_the_hosts_and_only_graded_ones_stay: Cuda Rocm6 Oneapi);
fn eigenvalues_are_as_accurate_as_the_hosts_and_only_graded_ones_stay(target: Target) {
    let report = holds(target, "96 sdcz eigenvalues pencils", 1200).report();
    for routine in ["dsyev", "ssyevr", "zheevx", "cheevd", "dsygvd"] {
        assert!(report["routines"][routine]["reasons"]["graded"].as_u64() >= Some(4), "{routine}: {report}");
    }
}

on_each!(singular_values_are_as_accurate_as_the_hosts: Cuda Oneapi);
fn singular_values_are_as_accurate_as_the_hosts(target: Target) {
    holds(target, "96 sdcz singular_values", 350);
}

#[test]
#[ignore = "needs tests/setup"]
fn general_eigenvalues_are_as_accurate_as_the_hosts() {
    holds(Target::Cuda, "96 sdcz general_eigenvalues", 20);
}

on_each!(products_are_as_accurate_as_the_hosts: Rocm6 Oneapi);
fn products_are_as_accurate_as_the_hosts(target: Target) {
    holds(target, "96 sdcz products", 360);
}

/// The order is beyond both of rocSOLVER's limits in single precision.
#[test]
#[ignore = "needs tests/setup"]
fn large_factors_on_rocm_are_as_accurate_as_by_substitution() {
    let ended = holds(Target::Rocm6, "2100 s factors", 3);
    // With each routine's first use, three panels for each of three calls.
    assert!(ended.stat("solver_potrf") > 6 && ended.stat("solver_getrf") > 3);
}

fn weak_spot(name: &str, target: Target) -> Run {
    Run::python(&format!("weak_spots.py {name}")).on_solver(target)
}

#[test]
#[ignore = "needs tests/setup"]
fn factors_by_panels_on_rocm_hold_in_every_type_and_shape() {
    weak_spot("panels", Target::Rocm6).ok().offloaded("sgetrf zgetrf dgetrf cpotrf dpotrf");
}

#[test]
#[ignore = "needs tests/setup"]
fn one_row_times_a_triangle_is_never_left_to_cublas() {
    let ended = weak_spot("one_row", Target::Cuda).env("OFFBLAS_TILE", 2).ok();
    assert_eq!(ended.counts("ztrmm"), [72, 72, 0]);
}

#[test]
#[ignore = "needs tests/setup"]
fn a_failure_that_the_vendor_keeps_quiet_has_the_cpus_info() {
    let silent = |target, fault| weak_spot("failures", target).env("MOCK_SOLVER_SILENT", fault);
    let runs = [silent(Target::Cuda, "zero"), silent(Target::Cuda, "nan"), silent(Target::Rocm6, "nan")];
    for run in runs.into_iter().chain([weak_spot("failures", Target::Oneapi)]) {
        let report = run.ok().report();
        for routine in ["spotrf", "zposv", "dsygvd", "dgetrf", "cgesv", "sgels", "dsytrf", "ssysv"] {
            assert!(report["routines"][routine]["reasons"]["unsolved"].as_u64() > Some(0), "{routine}: {report}");
        }
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn a_block_of_a_kept_factor_is_read_where_it_is() {
    for target in [Target::Cuda, Target::Rocm6, Target::Oneapi] {
        let run = weak_spot("blocks_of_factors", target).envs("OFFBLAS_KEEP=1 OFFBLAS_IN_PLACE=0");
        let report = run.ok().offloaded("dgetrs dpotrs dtrtrs").report();
        assert!(report["routines"]["dgetrs"]["kept_bytes"].as_u64() > Some(0), "{report}");
    }
}

on_each!(small_eigenvalues_pencils_and_inverses_keep_their_digits: Cuda Oneapi);
fn small_eigenvalues_pencils_and_inverses_keep_their_digits(target: Target) {
    weak_spot("known_answers", target).ok().offloaded("dsygvd dpotri dtrtri");
}
