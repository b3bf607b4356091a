//! R's `lm`, `glm` and `qr`, against R alone.

use crate::support::build::source;
use crate::support::run::{Ended, Run, Target, on_each};
use serde_json::json;

const OF_FULL_RANK: &str = "tall scaled weighted responses square wide triangular collinear factors glm";

/// Runs designs of `linear_models.R` alone, and then as `offloading` says, which must give the same.
#[track_caller]
fn as_in_r_alone(designs: &str, offloading: impl FnOnce(Run) -> Run) -> Ended {
    let folder = tempfile::tempdir().unwrap();
    let arguments =
        format!("{} {}/alone.rds {designs}", source("tests/programs/linear_models.R"), folder.path().display());
    Run::bare("Rscript", &arguments).env("OPENBLAS_NUM_THREADS", 1).ok();
    offloading(Run::new("Rscript", &arguments).envs("OPENBLAS_NUM_THREADS=1 OFFBLAS_SKIP=gemm,syrk,trsm,potri")).ok()
}

on_each!(designs_of_full_rank_give_rs_own_values_and_signs: Cuda Oneapi);
fn designs_of_full_rank_give_rs_own_values_and_signs(target: Target) {
    let ended = as_in_r_alone(OF_FULL_RANK, |run| run.on_solver(target).env("OFFBLAS_VERIFY", 1));
    // predict factors the small triangle of the weighted fit and of the glm again.
    assert_eq!(ended.report()["routines"]["dqrdc2"]["reasons"], json!({ "small": 2 }));
    assert!(matches!(ended.counts("dqrdc2"), [2, (13..), 0]), "{}", ended.report());
}

on_each!(so_do_those_beyond_the_budget: Rocm6 Oneapi);
fn so_do_those_beyond_the_budget(target: Target) {
    let ended = as_in_r_alone("tall square wide responses", |run| run.on_solver(target).env("OFFBLAS_MEMORY", "600K"));
    assert_eq!(ended.counts("dqrdc2"), [0, 5, 0], "{}", ended.report());
    assert!(ended.report()["routines"]["dqrdc2"]["upload_bytes"].as_u64() > Some(2 * 8 * 520_000));
}

#[test]
#[ignore = "needs tests/setup"]
fn a_column_may_exceed_a_block_of_the_staging() {
    assert_eq!(as_in_r_alone("very_tall", |run| run.on_solver(Target::Oneapi)).counts("dqrdc2"), [0, 1, 0]);
}

#[test]
#[ignore = "needs tests/setup"]
fn the_rank_the_pivots_and_a_doubtful_sign_are_always_rs() {
    let designs = "deficient near_tolerance own_tolerance empty_cells zero_column unclear_sign";
    let ended = as_in_r_alone(designs, |run| run.on_solver(Target::Oneapi));
    // dqrls's own call of dqrdc2 is neither tried again nor counted.
    assert_eq!(ended.counts("dqrdc2"), [7, 0, 0]);
    assert_eq!(ended.report()["routines"]["dqrdc2"]["reasons"]["unsolved"], 7);
}

#[test]
#[ignore = "needs tests/setup"]
fn a_fault_leaves_r_the_call_as_it_came() {
    let lost =
        |run: Run| run.on_solver(Target::Cuda).envs("OFFBLAS_VERIFY=1 MOCK_SOLVER_CORRUPT=geqrf MOCK_HONEST_SOLVES=1");
    let ended = as_in_r_alone("tall", |run| lost(run).env("OFFBLAS_LOG", "off"));
    assert_eq!(ended.counts("dqrdc2"), [0, 0, 1]);
}

#[test]
#[ignore = "needs tests/setup"]
fn auto_takes_a_large_lm_from_r_on_openblas() {
    let script = "x <- matrix(runif(6e6), 6000); stopifnot(lm.fit(x, x[, 7])$rank == 1000)";
    let run = Run::new("Rscript", "-e").arg(script).over("openblas-pthread").on_solver(Target::Oneapi);
    assert_eq!(run.envs("OFFBLAS_MODE=auto OFFBLAS_STRICT=1").ok().counts("dqrdc2"), [0, 1, 0]);
}
