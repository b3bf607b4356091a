//! Fixed routes: a result depends on the arguments, the settings and the hardware alone.

use crate::auto::tuned;
use crate::settings::seeded;
use crate::support::build::{source, system};
use crate::support::main_job::{self, Program};
use crate::support::run::{Ended, Run, Target, on_each};
use proptest::prelude::*;
use proptest::test_runner::TestRunner;
use serde_json::json;

const MIB: usize = 1 << 20;
/// The routines of `histories.py` whose results are not unique.
const AMBIGUOUS: [&str; 5] = ["dgeqrf", "dgesdd", "dsyevd", "dsygvd", "zheevr"];

/// What a profile says of a card, where it gives the CPU 1 GFLOPS.
const FAST_GFLOPS: u32 = 900;
const SLOW_GFLOPS: u32 = 4;

/// `auto` on a card with little memory.
fn after_history(seed: u32, target: Target, rate: u32) -> Run {
    let mut profile = tuned();
    profile["host"]["gflops"] = json!({ "s": 2, "d": 1, "c": 2, "z": 1 });
    let name = if target == Target::Cuda { "Mock GPU".into() } else { oneapi_device() };
    let gflops = json!({ "s": rate, "d": rate, "c": rate, "z": rate });
    profile["device"] = json!({ "backend": target.backend(), "name": name, "gflops": gflops, "link_gbs": 10, "copy_gbs": 10, "call_seconds": 1e-5, "start_seconds": 0.05 });
    let run = Run::python(&format!("histories.py {seed}")).on_solver(target).file("p.json", profile.to_string());
    run.envs("OFFBLAS_MODE=auto OFFBLAS_PROFILE=p.json OPENBLAS_NUM_THREADS=2").env("MOCK_MEMORY", 24 * MIB)
}

fn oneapi_device() -> serde_json::Value {
    Run::command("doctor --json").with(Target::Oneapi).ok().json()["backends"][2]["devices"][0]["name"].clone()
}

/// Holds the lines of the routines that are `judged` against those of a run without a history, which it gives.
/// All must have been offloaded.
fn histories_change_no_bit(run: impl Fn(u32) -> Run, judged: impl Fn(&str) -> bool, cases: u32) -> Ended {
    let lines = |ended: &Ended| -> Vec<String> {
        ended.stdout.lines().filter(|line| judged(line.split(' ').next().unwrap())).map(String::from).collect()
    };
    let first = run(0).ok();
    let expected = lines(&first);
    assert!(!expected.is_empty() && expected.iter().all(|line| line.contains("True")), "{expected:#?}");
    let check = |(seed, occupied_bytes, start_ms)| {
        let run = run(seed).env("MOCK_OCCUPIED", occupied_bytes).env("MOCK_START_MS", start_ms);
        prop_assert_eq!(&lines(&run.ok()), &expected);
        Ok(())
    };
    let mut runner = TestRunner::new(ProptestConfig { max_shrink_iters: 0, ..seeded(cases) });
    runner.run(&(1..u32::MAX, 0..11 * MIB, 0..400), check).unwrap();
    first
}

#[test]
#[ignore = "needs tests/setup"]
fn vectors_have_the_same_bits_after_any_history() {
    let run = |seed| after_history(seed, Target::Cuda, FAST_GFLOPS);
    histories_change_no_bit(run, |routine| AMBIGUOUS.contains(&routine), 5);
}

on_each!(without_learning_every_result_has_the_same_bits_after_any_history: Cuda Oneapi);
fn without_learning_every_result_has_the_same_bits_after_any_history(target: Target) {
    let run = |seed| after_history(seed, target, FAST_GFLOPS).env("OFFBLAS_LEARN", 0);
    histories_change_no_bit(run, |_| true, if target == Target::Cuda { 6 } else { 3 });
}

#[test]
#[ignore = "needs tests/setup"]
fn so_has_a_product_that_two_cards_and_the_cpu_share() {
    let settings = "OFFBLAS_LEARN=0 OFFBLAS_DEVICE=all MOCK_DEVICES=2";
    let run = |seed| after_history(seed, Target::Cuda, SLOW_GFLOPS).envs(settings);
    let first = histories_change_no_bit(run, |routine| ["dgemm", "dsyrk", "dtrsm"].contains(&routine), 4);
    let host_flops = first.report()["routines"]["dgemm"]["host_flops"].as_f64().unwrap();
    assert!(host_flops > 0.0 && first.stat("device1") > 0, "{}", first.report());
}

#[test]
#[ignore = "needs tests/setup"]
fn free_memory_changes_a_products_bits_only_while_routes_are_learnt() {
    let product = |learns: u8, occupied_bytes| {
        let run =
            after_history(0, Target::Cuda, FAST_GFLOPS).env("OFFBLAS_MODE", "always").env("OFFBLAS_LEARN", learns);
        let stdout = run.env("MOCK_OCCUPIED", occupied_bytes).ok().stdout;
        stdout.lines().find(|line| line.starts_with("dgemm True")).unwrap().to_owned()
    };
    assert_eq!([0, 1].map(|learns| product(learns, 0) == product(learns, 11 * MIB)), [true, false]);
}

#[test]
#[ignore = "needs tests/setup"]
fn a_card_too_full_for_the_fixed_cuts_is_named_once() {
    let run = Run::scenario("product:900 product:900").on(Target::Cuda).env("OFFBLAS_LEARN", 0);
    let run = run.env("MOCK_MEMORY", 64 * MIB).env("MOCK_OCCUPIED", 58 * MIB);
    assert_eq!(run.warns(&["too little memory free", "last bits"]).counts("dgemm"), [0, 0, 2]);
}

fn signs(step: &str, target: Target) -> Run {
    Run::python(&format!("signs.py {step}")).on_solver(target).envs("OFFBLAS_PANEL=8 OFFBLAS_SKIP=gemm,trmm,trsm")
}

on_each!(vectors_from_a_device_follow_the_rule_of_signs: Cuda Rocm6 Oneapi);
fn vectors_from_a_device_follow_the_rule_of_signs(target: Target) {
    signs("", target).ok().offloaded("dsyev zheevr dsygvd zgesvd dsyevd zgesdd");
}

#[test]
#[ignore = "needs tests/setup"]
fn so_do_those_of_the_cpu_when_it_stands_in_for_one() {
    let ended = signs("fault", Target::Cuda).ok();
    assert_eq!(
        ["dsyev", "zhegvd", "zgesvd", "zheevd", "dgesdd"].map(|routine| ended.counts(routine)[2]),
        [1, 1, 2, 2, 2]
    );
    assert_eq!(["dgeev", "zgeev"].map(|routine| ended.counts(routine)[1..].to_vec()), [[1, 1]; 2]);
    signs("fork", Target::Cuda).ok();
    let hung = signs("", Target::Cuda).envs("MOCK_START_MS=1000000 OFFBLAS_TIMEOUT=0.3").warns(&["did not start"]);
    assert_eq!(hung.counts("")[1], 0);
}

/// `draws.R`, on one of the machine's LAPACKs.
fn draws(lapack: &str) -> Run {
    Run::new("Rscript", &format!("{} 500", source("tests/programs/draws.R"))).over(lapack)
}

#[test]
#[ignore = "needs tests/setup"]
fn one_seed_gives_one_draw_on_the_device_and_on_the_cpu() {
    let auto = || draws("lapack").on_solver(Target::Oneapi).env("OFFBLAS_MODE", "auto");
    assert_eq!(auto().ok().counts("dsyevr")[1], 5);
    // With no solver, only the products within the routines can go.
    let by_products = || draws("lapack").on(Target::Oneapi).envs("OFFBLAS_MODE=auto OFFBLAS_LEAST_SAVING=0.004");
    assert_eq!(by_products().ok().offloaded("dgemm").stdout, by_products().ok().stdout);
}

#[test]
#[ignore = "needs tests/setup"]
fn a_skipped_routine_gives_the_hosts_own_bits() {
    let alone = draws("openblas-pthread").unset("LD_PRELOAD").ok().stdout;
    for skipped in ["lapack", "dsyevr,gesdd,geev"] {
        let run = || draws("openblas-pthread").on_solver(Target::Cuda).env("OFFBLAS_SKIP", skipped);
        let reported = run().ok();
        assert_eq!([&reported.stdout, &run().unset("OFFBLAS_REPORT").ok().stdout], [&alone; 2]);
        assert!(
            reported.report()["routines"]["dgemm"]["reasons"]["skipped"].as_u64() > Some(0)
                && reported.counts("")[1] == 0
        );
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn a_machine_without_the_libraries_keeps_the_hosts_own_signs() {
    let alone = draws("openblas-pthread").unset("LD_PRELOAD").ok().stdout;
    let no_solver = draws("openblas-pthread").on(Target::Cuda).env("OFFBLAS_SKIP", "gemm,syr2k,trmm").ok();
    let no_driver = draws("openblas-pthread").envs("OFFBLAS_MODE=always OFFBLAS_BACKEND=rocm ROCM_PATH=/none");
    assert_eq!([no_solver.stdout, no_driver.warns(&["unusable"]).stdout], [alone.as_str(); 2]);
}

/// dgeqp3 is not routed, so only the address of its products says whose they are.
#[test]
#[ignore = "needs tests/setup"]
fn the_calls_of_a_lapack_routine_that_is_not_routed_are_fixed_or_skipped_too() {
    let reasons = |settings| {
        let script = "a <- matrix(rnorm(25e4), 500); invisible(qr(a, LAPACK = TRUE)); invisible(a %*% a)";
        let run = Run::new("Rscript", "-e").arg(script).over("lapack");
        let ended = run.on(Target::Cuda).envs(settings).ok();
        assert_eq!(ended.counts("dgemm")[1], 1, "{}", ended.report());
        ended.report()["routines"]["dgemm"]["reasons"].as_object().unwrap().keys().cloned().collect::<Vec<_>>()
    };
    assert_eq!(reasons("OFFBLAS_MODE=auto OFFBLAS_STRICT=1"), ["small_saving"]);
    assert_eq!(reasons("OFFBLAS_SKIP=lapack"), ["skipped"]);
}

#[test]
#[ignore = "needs tests/setup"]
fn the_report_and_doctor_say_that_routes_are_fixed_and_why() {
    let cases = [
        ("OFFBLAS_LEARN=0", Some("OFFBLAS_LEARN is 0")),
        ("SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=2", Some("the job has several MPI ranks")),
        ("MKL_CBWR=AVX2", Some("MKL_CBWR is set")),
        ("MKL_CBWR=AVX2 OFFBLAS_LEARN=1", None),
    ];
    for (settings, why) in cases {
        let reported = |target| Run::scenario("product:99").envs(settings).env("OFFBLAS_REPORT", target).exits(0);
        assert_eq!(reported("report.json").report()["fixed_routes"], json!(why));
        let doctor = |flag| Run::command(&format!("doctor {flag}")).envs(settings).ok();
        assert_eq!(doctor("--json").json()["fixed_routes"], json!(why));
        for text in [reported("stderr").stderr, doctor("").stdout] {
            assert_eq!(text.contains("fixed, since"), why.is_some(), "{text}");
            assert!(text.contains(why.unwrap_or("")), "{text}");
        }
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn beside_openblas_fixed_routes_never_start_pocl() {
    let run = Run::scenario("product:300 product:2000").path(&system("openblas-pthread")).on(Target::Opencl);
    let report = run.envs("OFFBLAS_MODE=auto OFFBLAS_LEARN=0 OFFBLAS_LEAST_SAVING=0").ok().report();
    assert_eq!(
        (&report["devices"], &report["routines"]["dgemm"]["reasons"]),
        (&json!([]), &json!({ "host_faster": 2 }))
    );
}

#[test]
#[ignore = "needs tests/setup"]
fn ranks_agree_though_one_has_done_more() {
    for order in [300, 500] {
        let ended = main_job::offloaded(Program::Mpi { root_passes: 3 }, order).exits(0);
        let digests: Vec<_> = ended.stdout.lines().collect();
        assert!(digests.len() == 2 && digests[0] == digests[1], "{ended}");
        assert_eq!(ended.report()["fixed_routes"], "the job has several MPI ranks");
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn the_main_job_reaches_the_device_at_700_and_gives_one_output() {
    let programs = [
        (Program::NumPy, "dgemm dsyrk dsyevd dgesdd"),
        (Program::R, "dgemm dsyrk dsyevr dgesdd"),
        (Program::Mpi { root_passes: 0 }, "dgemm dsyevd dgesdd"),
    ];
    for (program, routines) in programs {
        let [first, second] = [(); 2].map(|()| main_job::offloaded(program, 700).exits(0).offloaded(routines));
        assert_eq!(first.counts("dgemm"), [0, 1, 0], "{first}");
        let mut digests = first.stdout.lines().chain(second.stdout.lines());
        assert!(digests.next().is_some_and(|digest| digests.all(|other| other == digest)), "{first}\n{second}");
    }
}
