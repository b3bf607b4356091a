//! The largest routines, and several at once.

use crate::support::build;
use crate::support::machine::Machine;
use crate::support::run::{Run, Target, eventually};

fn python(script: &str) -> Run {
    let prelude = "import numpy as np; from concurrent.futures import ThreadPoolExecutor as Pool";
    let run = Run::new(&build::dependency("python/bin/python"), "-c").arg(&format!("{prelude}\n{script}"));
    run.on_solver(Target::Cuda).envs("OFFBLAS_SKIP=gemm,symm,syrk,syr2k,trmm,trsm OPENBLAS_NUM_THREADS=1")
}

#[test]
#[ignore = "needs tests/setup"]
fn a_first_call_that_needs_many_gibibytes_starts_the_card() {
    let machine = Machine::new().nvidia("NVIDIA H200");
    let run = python("np.linalg.eigvalsh(np.eye(14000))").env("OFFBLAS_SYSROOT", machine.root());
    let run = run.envs("OFFBLAS_MODE=auto MOCK_START_MS=1000000");
    let mut program = run.spawn();
    let started = std::panic::catch_unwind(|| eventually("the start", || run.number("starts") == Some(1)));
    program.kill().and_then(|()| program.wait()).unwrap();
    started.unwrap();
}

#[test]
#[ignore = "needs tests/setup"]
fn a_routine_that_is_too_large_for_a_further_stream_worker_takes_the_first() {
    // A further stream worker has 16 MiB.
    let script = "list(Pool(4).map(lambda n: np.linalg.cholesky(np.eye(n)), [300] * 40 + [1500] * 6))";
    let ended = python(script).env("OFFBLAS_MEMORY", "256M").ok();
    assert!(ended.stat("handles") > 2 && ended.stat("solver_potrf") > 46, "{}", ended.report());
}

#[test]
#[ignore = "needs tests/setup"]
fn geev_runs_on_one_thread_at_a_time() {
    let script = "a = np.random.default_rng(0).random((40, 40)); list(Pool(4).map(np.linalg.eigvals, [a] * 60))";
    // The mock refuses a geev while another runs.
    assert_eq!(python(script).env("OFFBLAS_PANEL", 8).ok().counts("dgeev")[1..], [60, 0]);
}
