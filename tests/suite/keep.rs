//! Matrices that stay on the device. These tests need Linux 6.7 or later, with userfaultfd and io_uring allowed.

use crate::auto::tuned;
use crate::engine::direct;
use crate::faults::{HANG, LATE, LOST, OUT_OF_MEMORY};
use crate::support::build::{self, source, system};
use crate::support::run::{Ended, Run, Target, on_each};
use serde_json::json;

/// Some of the forms of product in `keep.c`.
const PLAIN: u32 = 0;
const TRANSPOSED: u32 = 1;
const BLOCK: u32 = 3;
const GEMV: u32 = 7;
const SYMV: u32 = 8;

fn program(steps: &str) -> Run {
    let program = build::program("keep.c", &format!("{} -O3 -pthread", system("blas/libblas.so.3")));
    Run::new(&program, steps).path(&system("blas")).envs("OFFBLAS_KEEP=1 OFFBLAS_IN_PLACE=0")
}

fn on_card(steps: &str) -> Run {
    program(steps).on(Target::Cuda)
}

fn jobs(names: &str, target: Target) -> Run {
    let arguments = format!("{} {names}", source("tests/programs/iterative.py"));
    Run::new(&build::dependency("python/bin/python"), &arguments).on(target).envs("OFFBLAS_KEEP=1 OFFBLAS_IN_PLACE=0")
}

/// A number of the report, for one routine or summed over all.
fn total(ended: &Ended, routine: &str, field: &str) -> u64 {
    let report = ended.report();
    let tallies = report["routines"].as_object().unwrap().iter();
    let named = tallies.filter(|(name, _)| routine.is_empty() || *name == routine);
    named.map(|(_, tally)| tally[field].as_u64().unwrap_or(0)).sum()
}

/// The part of the uploads that were spared.
fn spared(ended: &Ended) -> f64 {
    let [kept, uploaded] = ["kept_bytes", "upload_bytes"].map(|field| total(ended, "", field) as f64);
    kept / (kept + uploaded)
}

/// What the steps print: for each product, `k` if its matrix was kept and `u` if it was uploaded.
fn letters(run: Run) -> String {
    run.ok().offloaded("dgemm").stdout.trim().into()
}

#[test]
#[ignore = "needs tests/setup"]
fn a_matrix_that_comes_back_is_kept_until_it_changes() {
    let steps = format!("use:0:4 use:0:1:{TRANSPOSED} use:0:1:{BLOCK} neighbours:0 use:0:1 store:0 use:0:4");
    let ended = on_card(&steps).ok();
    assert_eq!((ended.stdout.trim(), ended.counts("dgemm")), ("uukk k k k uukk", [0, 11, 0]));
    // Columns of 740 rows are padded to 752, and those of the block's 640 are not.
    assert_eq!(total(&ended, "dgemm", "kept_bytes"), 8 * (6 * 752 * 740 + 640 * 680));
    assert_eq!(letters(on_card("use:0:4").unset("OFFBLAS_KEEP")), "uuuu");
}

#[test]
#[ignore = "needs tests/setup"]
fn no_change_of_a_kept_matrix_goes_unseen() {
    for form in [PLAIN, BLOCK, SYMV] {
        let ended = on_card(&format!("each:{form}")).ok().offloaded("dgemm");
        assert_eq!(ended.stdout.lines().count(), 28, "{ended}");
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn the_program_would_notice_a_stale_result() {
    let ended = on_card("quietly:0:4 blind store:0 quietly:0:1").exits(99);
    assert!(ended.stdout.contains("not true: sums[i]"), "{ended}");
}

#[test]
#[ignore = "needs tests/setup"]
fn our_own_direct_copies_count_as_changes() {
    let ended = direct(program("each:0")).ok().offloaded("dgemm");
    assert!(ended.stat("direct_down") > 8 * 740, "{ended}");
}

#[test]
#[ignore = "needs tests/setup"]
fn products_among_random_changes_are_never_stale() {
    let machines = [
        (1, on_card("soak:1:1:60")),
        (2, on_card("soak:2:4:25")),
        (3, direct(program("soak:3:3:20"))),
        (4, on_card("soak:4:3:20").envs("MOCK_DEVICES=2 OFFBLAS_DEVICE=all MOCK_NAME=H200")),
        (5, on_card("soak:5:3:20").envs("OFFBLAS_MEMORY=16M OFFBLAS_TILE=300")),
        (6, program("soak:6:2:15").on(Target::Oneapi)),
    ];
    for (seed, run) in machines {
        let ended = run.ok().offloaded("dgemm dgemv dsymv");
        println!("seed {seed}: {:.1} % spared", 100.0 * spared(&ended));
        assert!(spared(&ended) > 0.2, "seed {seed}: {}", spared(&ended));
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn a_matrix_that_changes_before_every_call_is_soon_left_alone() {
    let allocations = |run: Run| run.ok().offloaded("dgemm").stat("allocations");
    let copies = allocations(on_card("restless:0:100")) - allocations(on_card("restless:0:100").unset("OFFBLAS_KEEP"));
    assert!((1..=8).contains(&copies), "{copies}");
}

#[test]
#[ignore = "needs tests/setup"]
fn the_least_recently_used_copy_leaves_first_and_all_stay_within_the_budget() {
    let run = on_card("use:0:5 use:1:5 use:0:1 use:2:2 use:0:1 use:2:1 use:1:1").env("OFFBLAS_MEMORY", "12M");
    let ended = run.ok().offloaded("dgemm");
    assert_eq!(ended.stdout.trim(), "uukkk uukkk k uu k k u");
    assert!(ended.stat("peak") <= (12 << 20) + 1024, "{ended}");
    assert_eq!(letters(on_card("use:0:4").env("OFFBLAS_MEMORY", "4M")), "uuuu");
}

#[test]
#[ignore = "needs tests/setup"]
fn copies_make_way_for_a_call_that_needs_the_room() {
    let steps = "use:0:5 product:200 use:0:1 product:1200 use:0:2";
    let uploads = |run: Run| {
        let ended = run.env("OFFBLAS_MEMORY", "16M").ok().offloaded("dgemm");
        (ended.stdout.trim().to_owned(), ended.stat("peak"))
    };
    let (printed, peak_bytes) = uploads(on_card(steps));
    assert!(printed == "uukkk k uk" && peak_bytes <= (16 << 20) + 1024, "{printed} {peak_bytes}");
}

#[test]
#[ignore = "needs tests/setup"]
fn an_idle_device_gives_its_copies_back() {
    assert_eq!(letters(on_card("use:0:5 sleep:1500 held use:0:2").env("OFFBLAS_IDLE", 1)), "uukkk 0 uk");
}

#[test]
#[ignore = "needs tests/setup"]
fn every_step_of_making_and_using_a_copy_may_fail() {
    for step in 1..=20 {
        let ended = on_card(&format!("quietly:0:1 arm:{step}:{OUT_OF_MEMORY} quietly:0:5 store:0 quietly:0:1")).ok();
        assert!(ended.stat("faults") == 1 && ended.counts("dgemm")[1] >= 6, "{ended}");
    }
    for (fault, step) in [LOST, LATE].into_iter().flat_map(|fault| [2, 3, 5, 7, 9, 12].map(|step| (fault, step))) {
        let ended = on_card(&format!("quietly:0:1 arm:{step}:{fault} quietly:0:4")).warns(&["using the CPU"]);
        assert_eq!(ended.counts("dgemm")[2], 1, "{ended}");
    }
    let ended = on_card(&format!("quietly:0:1 arm:3:{HANG} quietly:0:2 store:0 quietly:0:1")).env("OFFBLAS_TIMEOUT", 2);
    assert_eq!(ended.warns(&["no answer"]).counts("dgemm"), [0, 3, 1]);
}

/// A library that holds nothing, and has this name.
fn named_library(name: &str) -> String {
    let folder = build::once(name, |folder| _ = build::shell(folder, &format!("gcc -shared -x c /dev/null -o {name}")));
    format!("{folder}/{name}")
}

/// Asserts that the report gives this reason for keeping nothing.
#[track_caller]
fn is_off(ended: &Ended, reason: &str) {
    let given = ended.report()["keep_refusal"].to_string();
    assert!(given.contains(reason), "{reason:?} is not in {given}");
}

#[test]
#[ignore = "needs tests/setup"]
fn nothing_is_kept_where_a_write_could_go_unseen() {
    let loading = |library: &str| on_card("load use:0:4").env("LOADED", library);
    let cases = [
        (loading(&named_library("libibverbs.so.1")), "uses libibverbs.so.1"),
        (loading(&named_library("libxpmem.so.0")), "uses libxpmem.so.0"),
        (loading("libcuda.so.1"), "GPU runtime of its own (libcuda.so.1)"),
        (on_card("pin:0 use:0:4"), "pinned pages"),
        (on_card("pinunseen:0 use:0:4"), "pinned pages"),
        (on_card("use:0:4").env("OFFBLAS_LEARN", 0), "routes are fixed, since OFFBLAS_LEARN is 0"),
        (on_card("userfaultfd use:0:4"), "userfaultfd itself"),
        (on_card("fork use:0:4"), "forked child"),
        (on_card("deny use:0:4"), "refuses userfaultfd (Operation not permitted"),
        (on_card("kill use:0:4"), "refuses userfaultfd (it kills"),
        (on_card("old use:0:4"), "Linux 6.7"),
        (on_card("blind use:0:4"), "failed its check"),
    ];
    for (run, reason) in cases {
        let ended = run.ok().offloaded("dgemm");
        assert_eq!(ended.stdout.trim(), "uuuu", "{reason}");
        is_off(&ended, reason);
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn a_hazard_that_comes_later_ends_the_keeping() {
    let ended = on_card("use:0:3 load use:0:3").env("LOADED", named_library("libcudart.so.13")).ok();
    assert_eq!(ended.stdout.trim(), "uuk uuu");
    is_off(&ended, "libcudart.so.13");
    assert_eq!(letters(on_card("use:0:5 protect:0 use:0:3")), "uukkk uuu");
}

#[test]
#[ignore = "needs tests/setup"]
fn a_forked_child_does_not_use_its_parents_copies() {
    let ended = on_card("quietly:0:4 fork store:0 quietly:0:4").ok();
    assert_eq!((ended.counts("dgemm"), total(&ended, "", "kept_bytes")), ([0, 4, 0], 0));
}

#[test]
#[ignore = "needs tests/setup"]
fn the_samples_catch_a_writer_that_the_kernel_does_not_see() {
    is_off(&on_card("bypass").warns(&["without the kernel seeing it"]), "without the kernel seeing it");
}

on_each!(one_copy_serves_every_routine_with_every_flag: Cuda Oneapi);
fn one_copy_serves_every_routine_with_every_flag(target: Target) {
    let ended = jobs("s d c z", target).ok();
    let real = ["gemm", "gemv", "symm", "symv", "syrk", "syr2k", "trmm", "trsm"].map(|kind| format!("s{kind} d{kind}"));
    let complex = ["gemm", "gemv", "symm", "hemm", "hemv", "syrk", "herk", "syr2k", "her2k", "trmm", "trsm"]
        .map(|kind| format!("c{kind} z{kind}"));
    for routine in real.iter().chain(&complex).flat_map(|pair| pair.split(' ')) {
        assert!(total(&ended, routine, "kept_bytes") > 0, "{routine}: {}", ended.report());
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn opencl_reads_only_the_triangle_of_a_copy() {
    let ended = jobs("d", Target::Opencl).ok();
    assert!(["dtrmm", "dtrsm"].iter().all(|routine| total(&ended, routine, "kept_bytes") > 0), "{}", ended.report());
}

#[test]
#[ignore = "needs tests/setup"]
fn a_column_may_be_longer_than_the_staging() {
    let ended = jobs("tall", Target::Cuda).env("OFFBLAS_TILE", 100).ok().offloaded("dgemm");
    assert!(total(&ended, "dgemm", "kept_bytes") >= 2 * 8 * 3 * 70_001, "{}", ended.report());
}

on_each!(factors_that_a_solver_has_computed_serve_later_solves: Cuda Rocm6 Oneapi);
fn factors_that_a_solver_has_computed_serve_later_solves(target: Target) {
    let ended = jobs("solves", target).on_solver(target).ok().offloaded("dgetrf dgetrs dpotrf dpotrs");
    // Of nine solves with each, only the last uploads its factor, which has changed.
    let factor_bytes = 8 * 1008 * 1000;
    for routine in ["dgetrs", "dpotrs"] {
        let factors = ["kept_bytes", "upload_bytes"].map(|field| total(&ended, routine, field) / factor_bytes);
        assert_eq!(factors, [8, 1], "{routine}");
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn without_a_solver_the_triangles_of_a_factor_are_kept() {
    let ended = jobs("solves", Target::Cuda).ok().offloaded("dgetrs dpotrs");
    assert!(["dgetrs", "dpotrs"].iter().all(|routine| total(&ended, routine, "kept_bytes") > 6 * 8 * 1000 * 1000));
}

/// On a GPU whose link is as slow as the reference BLAS, only a kept matrix can gain.
#[test]
#[ignore = "needs tests/setup"]
fn auto_starts_the_device_for_a_matrix_that_comes_back_and_not_for_one_that_does_not() {
    let mut profile = tuned();
    profile["device"] = json!({ "backend": "cuda", "name": "Mock GPU", "gflops": { "d": 1e4 }, "link_gbs": 0.5, "copy_gbs": 10, "call_seconds": 1e-5, "start_seconds": 0.02 });
    let auto = |steps: &str| {
        let run = on_card(steps).file("p.json", profile.to_string());
        run.envs("OFFBLAS_MODE=auto OFFBLAS_PROFILE=p.json").ok()
    };
    let steady = auto(&format!("quietly:0:3000:{GEMV}"));
    // The mock turns out slower than its profile says, so it gets few calls. Only the first of them uploads the matrix.
    let [host, device, _] = steady.counts("dgemv");
    let [kept, uploaded] = ["kept_bytes", "upload_bytes"].map(|field| total(&steady, "dgemv", field) / (8 * 740 * 740));
    assert!(host > 2 && device > 2 && uploaded == 1 && kept >= device - 1, "{}", steady.report());
    let rewritten = auto(&format!("quietly:0:1:{GEMV} rewrite:0 ").repeat(100));
    assert_eq!((rewritten.counts("dgemv"), &rewritten.report()["devices"]), ([100, 0, 0], &json!([])));
}

#[test]
#[ignore = "needs tests/setup"]
fn iterative_methods_get_the_cpus_answers_with_most_uploads_spared() {
    for job in ["nmf", "truncated_svd", "logistic_2", "logistic_6", "cg", "eigsh", "lobpcg"] {
        let ended = jobs(job, Target::Oneapi).env("PYTHONWARNINGS", "ignore").ok();
        println!("{job}: {:.1} % spared", 100.0 * spared(&ended));
        assert!(spared(&ended) >= 0.8 && ended.counts("")[2] == 0, "{job}: {}", ended.report());
    }
}
