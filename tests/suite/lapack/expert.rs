//! Symmetric solves and geevx, of which the caller's own LAPACK does a part.

use crate::support::build::system;
use crate::support::run::{Run, Target, on_each};

fn steps(steps: &str, target: Target) -> Run {
    Run::python(&format!("expert.py {} {steps}", system("lapack/liblapack.so.3")))
        .path(&system("blas"))
        .on_solver(target)
}

on_each!(scipys_solve_and_ldl_offload_in_both_triangles_and_with_a_zero_block: Cuda Oneapi);
fn scipys_solve_and_ldl_offload_in_both_triangles_and_with_a_zero_block(target: Target) {
    let ended = steps("saddle_points", target).ok();
    assert_eq!(["dsytrf", "zhetrf", "zsytrf"].map(|routine| ended.counts(routine)[1]), [6, 6, 6], "{}", ended.report());
}

#[test]
#[ignore = "needs tests/setup"]
fn more_pivots_than_one_copy_holds_are_widened_for_cusolver() {
    steps("many_pivots", Target::Cuda).ok().offloaded("ssytrf");
}

#[test]
#[ignore = "needs tests/setup"]
fn a_rocsolver_whose_sytrf_has_a_race_is_not_asked() {
    let ended = steps("many_pivots", Target::Rocm6).env("MOCK_SOLVER_LACKS", "sytrs").ok();
    assert_eq!((ended.counts("ssytrf")[1], ended.stat("solver_sytrf")), (0, 0));
}

#[test]
#[ignore = "needs tests/setup"]
fn geevx_balances_as_asked_and_leaves_the_schur_form() {
    let ended = steps("balancing", Target::Cuda).env("OFFBLAS_PANEL", 8).ok();
    for routine in ["sgeevx", "dgeevx", "cgeevx", "zgeevx"] {
        assert_eq!(ended.counts(routine)[1], 8, "{}", ended.report());
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn condition_numbers_nan_and_defective_matrices_are_left_to_the_cpus_geevx() {
    let report = steps("refused", Target::Cuda).env("OFFBLAS_PANEL", 8).ok().report();
    let tally = &report["routines"]["dgeevx"];
    assert!(tally["device"] == 0 && tally["reasons"]["unsolved"] == 1, "{tally}");
}

on_each!(a_qr_beyond_the_budget_goes_by_panels: Cuda Rocm6 Oneapi);
fn a_qr_beyond_the_budget_goes_by_panels(target: Target) {
    let ended = steps("large_qr", target).env("OFFBLAS_MEMORY", "1M").ok();
    assert_eq!(["dgeqrf", "cgeqrf"].map(|routine| ended.counts(routine)[1]), [2, 2], "{}", ended.report());
}
