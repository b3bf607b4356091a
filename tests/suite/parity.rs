//! Every back end gives the reference BLAS's answers.

use crate::support::build;
use crate::support::run::{Run, Target, on_each};

on_each!(selftest_passes: Cuda Rocm5 Rocm6 Oneapi Opencl);
fn selftest_passes(target: Target) {
    let result = Run::command("selftest --json").with(target).env("OFFBLAS_BACKEND", target.backend()).ok().json();
    assert_eq!((&result["passed"], &result["devices"][0]["backend"]), (&true.into(), &target.backend().into()));
    assert_eq!(result["batches"].as_array().unwrap().len(), 4);
    for row in ["routines", "batches"].into_iter().flat_map(|rows| result[rows].as_array().unwrap()) {
        let lacking = target == Target::Opencl && ["sbgemm", "i8gemm"].contains(&row["routine"].as_str().unwrap());
        assert_eq!(row["on_device"], if lacking { 0 } else { row["cases"].as_u64().unwrap() }, "{row}");
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn selftest_fails_on_a_device_that_goes_wrong_later() {
    let run = Run::command("selftest --backend cuda").with(Target::Cuda).envs("MOCK_CORRUPT=z MOCK_HONEST_KERNELS=200");
    assert!(run.exits(1).stdout.contains("FAILED: zsyrk"));
}

#[test]
#[ignore = "needs tests/setup"]
fn selftest_fails_on_a_device_that_offers_no_type() {
    let script = "gcc -shared -fPIC -DNO_INF_OR_NAN $T/mocks/opencl_layer.c -o layer.so";
    let layer = build::once("no-specials", |folder| _ = build::shell(folder, script)) + "/layer.so";
    let run = Run::command("selftest --json --backend opencl").with(Target::Opencl).env("OPENCL_LAYERS", layer);
    assert_eq!(run.exits(1).says(&["offers no type"]).json()["passed"], false);
}

on_each!(random_calls_agree_with_the_reference: Cuda Rocm5 Oneapi Opencl);
fn random_calls_agree_with_the_reference(target: Target) {
    let cases = if target == Target::Cuda { 1500 } else { 150 };
    let limits = [
        "",
        "OFFBLAS_TILE=7",
        "OFFBLAS_TILE=33 OFFBLAS_VERIFY=1",
        "OFFBLAS_MEMORY=24K",
        "OFFBLAS_TILE=9 OFFBLAS_MEMORY=16K OFFBLAS_VERIFY=1",
    ];
    for (seed, limits) in limits.into_iter().enumerate() {
        let largest = if target != Target::Cuda && !limits.is_empty() { 40 } else { 70 };
        let ended =
            Run::new(&build::client(), &format!("properties {cases} {seed} {largest}")).on(target).envs(limits).ok();
        let products: u64 = ended.stdout.trim().parse().unwrap();
        assert_eq!(ended.counts(""), [cases - products, products, 0], "{limits}");
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn large_random_calls_agree_with_the_reference() {
    for limits in ["", "OFFBLAS_MEMORY=2M OFFBLAS_VERIFY=1", "MOCK_DEVICES=3 OFFBLAS_DEVICE=all"] {
        let ended = Run::new(&build::client(), "properties 60 9 520").on(Target::Cuda).envs(limits).ok();
        assert_eq!(ended.counts("")[1], ended.stdout.trim().parse::<u64>().unwrap());
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn the_builtin_blas_agrees_with_the_reference() {
    for arguments in ["properties 4000 1 40", "properties 150 2 330"] {
        let ended = Run::new(&build::client(), arguments).env("OFFBLAS_HOST", "builtin").ok();
        assert_eq!(ended.report()["host_blas"], serde_json::json!(["builtin"]));
    }
}

on_each!(beta_zero_ignores_nan_in_c: Cuda Rocm6 Oneapi Opencl);
fn beta_zero_ignores_nan_in_c(target: Target) {
    assert_eq!(Run::scenario("beta_zero").on(target).ok().counts(""), [0, 16, 0]);
}

on_each!(corner_cases_are_exact: Cuda Rocm6 Oneapi Opencl);
fn corner_cases_are_exact(target: Target) {
    // alpha = 0 goes to the host.
    let ended = Run::scenario("alpha_zero huge_lda hidden_lengths").on(target).ok();
    assert_eq!(ended.counts("dgemm"), [1, 3, 0]);
}

on_each!(the_other_triangle_is_never_touched: Cuda Rocm6 Oneapi Opencl);
fn the_other_triangle_is_never_touched(target: Target) {
    for tile in ["", "OFFBLAS_TILE=32"] {
        assert_eq!(Run::scenario("other_triangle").on(target).envs(tile).ok().counts(""), [0, 2, 0]);
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn the_builtin_blas_is_exact_in_the_same_corners() {
    let run = Run::scenario("beta_zero alpha_zero huge_lda hidden_lengths other_triangle").path(&build::no_blas());
    assert_eq!(run.ok().counts(""), [22, 0, 0]);
}

on_each!(precision_survives_the_vendors_variables: Cuda Rocm6 Oneapi Opencl);
fn precision_survives_the_vendors_variables(target: Target) {
    let run = Run::scenario("single:1024 double:1024")
        .on(target)
        .envs("NVIDIA_TF32_OVERRIDE=1 MKL_BLAS_COMPUTE_MODE=FLOAT_TO_BF16");
    assert_eq!(run.ok().counts(""), [0, 2, 0]);
}

#[test]
#[ignore = "needs tests/setup"]
fn a_device_that_rounds_to_tf32_anyway_loses_single_precision() {
    let run = || {
        let run = Run::scenario("single:200 single:200 double:200").on(Target::Cuda);
        run.envs("NVIDIA_TF32_OVERRIDE=1 MOCK_IGNORES_PEDANTIC=1")
    };
    // The device process does not get the variable.
    assert_eq!(run().ok().counts("sgemm"), [0, 2, 0]);
    let ended = run().in_process().warns(&["sgemm", "precision"]);
    assert_eq!([ended.counts("sgemm"), ended.counts("dgemm")], [[2, 0, 0], [0, 1, 0]]);
}

#[test]
#[ignore = "needs tests/setup"]
fn operands_go_up_once_and_buffers_are_kept() {
    let ended =
        Run::scenario("product:512 allocations product:512 allocations").on(Target::Cuda).env("OFFBLAS_TILE", 128).ok();
    assert_eq!(ended.counts("dgemm"), [0, 2, 0]);
    let allocations: Vec<_> = ended.stdout.lines().collect();
    assert_eq!(allocations[0], allocations[1]);
    // A and B of two calls, since the host adds their C; and all three of the first-use check.
    assert_eq!([ended.stat("uploaded"), ended.stat("handles")], [8 * (2 * 2 * 512 * 512 + 3 * 128 * 128), 1]);
}

on_each!(shared_memory_devices_read_a_and_b_in_place: Oneapi Opencl);
fn shared_memory_devices_read_a_and_b_in_place(target: Target) {
    let uploaded = |steps| {
        let ended = Run::scenario(steps).on(target).in_process().env("OFFBLAS_TILE", 64).ok().offloaded("dgemm");
        ended.report()["routines"]["dgemm"]["upload_bytes"].clone()
    };
    // Nothing goes up, whatever beta is. One array that is both A and B is copied.
    assert_eq!([uploaded("product:256"), uploaded("double:256"), uploaded("cblas:256")], [0, 0, 2 * 8 * 256 * 256]);
}
