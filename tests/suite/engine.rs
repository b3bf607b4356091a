//! The engine's ways to copy, its staging, and several callers at once.

use crate::auto::tuned;
use crate::faults::{HANG, LATE, LOST, OUT_OF_MEMORY};
use crate::support::build;
use crate::support::machine::Machine;
use crate::support::run::{Ended, Run, Target, on_each};
use serde_json::json;

/// On the CUDA mock, with a host whose copies are so slow that registering always pays.
pub fn direct(run: Run) -> Run {
    let mut profile = tuned();
    profile["device"] = json!({ "backend": "cuda", "name": "Mock GPU", "gflops": {}, "link_gbs": 50, "copy_gbs": 1e-4, "call_seconds": 1e-4, "start_seconds": 1 });
    run.on(Target::Cuda)
        .in_process()
        .file("p.json", profile.to_string())
        .envs("OFFBLAS_PROFILE=p.json MOCK_REGISTERS=1000000000")
}

fn client(arguments: &str) -> Run {
    Run::new(&build::client(), arguments)
}

/// Asserts that each product of the client ran on the device.
fn all_offloaded(ended: Ended) -> Ended {
    assert_eq!(ended.counts("")[1..], [ended.stdout.trim().parse().unwrap(), 0], "{ended}");
    ended
}

#[test]
#[ignore = "needs tests/setup"]
fn random_calls_with_direct_copies_agree_with_the_reference() {
    for (seed, limits) in ["", "OFFBLAS_TILE=33", "OFFBLAS_MEMORY=200K", "OFFBLAS_VERIFY=1"].into_iter().enumerate() {
        let ended = all_offloaded(direct(client(&format!("properties 500 {seed} 130"))).envs(limits).ok());
        assert!(ended.stat("direct_up") > 1 << 20 && ended.stat("registered") == 0, "{limits}");
        // Only the check of direct copies bypasses verification.
        assert_eq!(ended.stat("direct_down") > 100_000, !limits.contains("VERIFY"), "{limits}");
    }
}

on_each!(large_thin_products_agree_with_the_reference: Cuda Oneapi Opencl);
fn large_thin_products_agree_with_the_reference(target: Target) {
    all_offloaded(client("thin").on(target).ok());
}

#[test]
#[ignore = "needs tests/setup"]
fn large_thin_products_with_direct_copies_agree_with_the_reference() {
    assert!(all_offloaded(direct(client("thin")).ok()).stat("direct_up") > 100 << 20);
}

#[test]
#[ignore = "needs tests/setup"]
fn every_step_of_a_call_with_direct_copies_may_fail() {
    for fault in [OUT_OF_MEMORY, LOST, LATE] {
        let ended = direct(client(&format!("faults {fault} 0"))).envs("OFFBLAS_TILE=72 OFFBLAS_LOG=off").ok();
        assert!(ended.stdout.trim().parse::<u32>().unwrap() > 300, "{ended}");
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn a_device_that_hangs_between_direct_copies_is_given_up() {
    let run = direct(Run::scenario(&format!("overwrite:200 arm:200:{HANG} overwrite:200")));
    let ended = run.envs("OFFBLAS_TILE=40 OFFBLAS_TIMEOUT=2").warns(&["no answer"]);
    assert_eq!(ended.counts("dgemm"), [0, 1, 1]);
}

#[test]
#[ignore = "needs tests/setup"]
fn whatever_cannot_be_registered_is_staged() {
    // A limit on locked memory that admits nothing, only the check, and only A.
    for (limit, direct_matrices) in [(1, 0), (200_000, 0), (800_000, 1)] {
        let ended = direct(Run::scenario("product:300")).env("MOCK_REGISTERS", limit).ok().offloaded("dgemm");
        assert_eq!((ended.stat("refusals") > 0, ended.stat("direct_up") / (8 * 300 * 290)), (true, direct_matrices));
    }
    // One array as both A and B is registered once; a read-only A and an untouched C are no obstacle.
    let ended = direct(Run::scenario("cblas:300 read_only_into_fresh:600")).ok();
    assert_eq!((ended.counts("dgemm"), ended.stat("refusals")), ([0, 2, 0], 0));
    assert!(ended.stat("direct_up") > 2 * 8 * (300 * 290 + 600 * 590));
    assert_eq!(Run::scenario("read_only_into_fresh:600").on(Target::Cuda).ok().counts("dgemm"), [0, 1, 0]);
}

#[test]
#[ignore = "needs tests/setup"]
fn direct_copies_that_fail_their_check_are_not_used() {
    let ended = direct(Run::scenario("overwrite:300 overwrite:300")).env("MOCK_SKEWED", 1).warns(&["without staging"]);
    assert!(ended.counts("dgemm") == [0, 2, 0] && ended.stat("direct_up") < 100_000);
}

#[test]
#[ignore = "needs tests/setup"]
fn one_thread_registers_a_large_matrix_unless_a_slow_link_hides_its_copy() {
    let settings = "OFFBLAS_ISOLATE=0 OFFBLAS_THREADS=1 OFFBLAS_LEARN=0 MOCK_REGISTERS=1000000000";
    let direct_up = |card, steps| {
        let run = Run::scenario(steps).on(Target::Cuda).envs(settings).env("MOCK_NAME", card);
        run.ok().offloaded("dgemm").stat("direct_up")
    };
    let (small, large) = ("overwrite:200", "overwrite:2000:8:2000");
    assert_eq!([direct_up("H200", small) / 8, direct_up("H200", large) / (8 * 2000 * 1990)], [0, 1]);
    assert_eq!(direct_up("V100", large), 0);
}

on_each!(the_calls_of_several_threads_overlap_on_the_device: Cuda Rocm6);
fn the_calls_of_several_threads_overlap_on_the_device(target: Target) {
    let ended = Run::scenario("product:99 overlap:6:20").on(target).env("OFFBLAS_TILE", 64).ok();
    assert!(ended.counts("dgemm")[0] == 0 && ended.offloaded("dgemm").stat("busy_handles") >= 2);
}

#[test]
#[ignore = "needs tests/setup"]
fn a_fault_in_any_stream_worker_is_recovered() {
    for (fault, step) in
        [LOST, LATE, OUT_OF_MEMORY].into_iter().flat_map(|fault| [1, 7, 30, 100, 333].map(|step| (fault, step)))
    {
        let run = direct(Run::scenario(&format!("product:99 overlap:4 arm:{step}:{fault} threads:4:8")));
        let ended = run.env("OFFBLAS_TILE", 100).exits(0);
        assert!(
            ended.stat("faults") == 1
                && ended.stderr.matches("using the CPU").count() == usize::from(fault != OUT_OF_MEMORY),
            "{ended}"
        );
    }
    let run = Run::scenario(&format!("product:99 overlap:4 arm:50:{HANG} threads:4:8")).on(Target::Cuda);
    let ended = run.envs("OFFBLAS_TILE=100 OFFBLAS_TIMEOUT=2").warns(&["no answer"]);
    assert!(ended.counts("dgemm")[2] >= 1);
}

#[test]
#[ignore = "needs tests/setup"]
fn a_soak_of_overlapping_calls_with_random_faults_is_right() {
    let ended = client("soak 30000 8")
        .on(Target::Cuda)
        .envs("MOCK_FAULT_RATE=300 MOCK_HONEST_KERNELS=30000 OFFBLAS_TILE=12")
        .ok();
    let [_, device, recovered] = ended.counts("");
    assert!(device > 15_000 && recovered > 100 && ended.stat("busy_handles") >= 2, "{device} {recovered}");
}

on_each!(a_cpu_device_can_take_the_path_of_a_discrete_card: Oneapi Opencl);
fn a_cpu_device_can_take_the_path_of_a_discrete_card(target: Target) {
    let discrete = |run: Run| run.on(target).envs("OFFBLAS_IN_PLACE=0 OFFBLAS_TILE=40").ok();
    all_offloaded(discrete(client("properties 100 5 90")));
    let ended = discrete(Run::scenario("threads:4:3"));
    assert_eq!(
        (ended.counts("dgemm"), &ended.report()["routines"]["dgemm"]["upload_bytes"]),
        ([0, 12, 0], &json!(12 * 2 * 8 * 200 * 200))
    );
}

#[test]
#[ignore = "needs tests/setup"]
fn staging_is_pinned_once_and_outlasts_a_pause_in_which_no_cpu_is_used() {
    let ended = Run::scenario("product:20 product:900 idle sleep:10000 held product:900").on(Target::Cuda).ok();
    assert_eq!((ended.counts("dgemm"), ended.stat("pinnings")), ([0, 3, 0], 1));
    // All the device memory but the kilobyte that tells of a reset has been freed.
    assert_eq!(ended.stdout.trim().parse(), Ok((96 << 20) + 1024));
}

#[test]
#[ignore = "needs tests/setup"]
fn staging_is_pinned_on_the_devices_numa_node() {
    for (node, near) in [("0\n", 1), ("-1\n", 0)] {
        let machine = Machine::new().file("sys/bus/pci/devices/0000:41:00.0/numa_node", node);
        let ended = Run::scenario("product:99").on(Target::Cuda).env("OFFBLAS_SYSROOT", machine.root()).ok();
        assert_eq!(ended.offloaded("dgemm").stat("near_node"), near);
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn only_the_types_that_a_variable_would_lower_are_pedantic() {
    let cases = [
        ("", [false, false]),
        ("NVIDIA_TF32_OVERRIDE=1", [true, false]),
        ("NVIDIA_TF32_OVERRIDE=0", [false, false]),
        ("CUBLAS_EMULATE_SINGLE_PRECISION=1", [true, false]),
        ("CUBLAS_EMULATE_DOUBLE_PRECISION=1", [false, true]),
    ];
    for (variable, expected) in cases {
        let run = || Run::scenario("single:99 double:99 single:99").on(Target::Cuda).envs(variable);
        let pedantic = |run: Run| {
            let ended = run.ok().offloaded("sgemm dgemm");
            ["pedantic_s", "pedantic_d"].map(|name| ended.stat(name) > 0)
        };
        // The device process does not get the variable.
        assert_eq!([run().in_process(), run()].map(pedantic), [expected, [false; 2]], "{variable}");
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn a_call_whose_plan_would_be_too_large_is_offloaded_in_parts() {
    let ended = Run::scenario("product:280").on(Target::Cuda).envs("OFFBLAS_TILE=8 OFFBLAS_LOG=trace").exits(0);
    assert_eq!((ended.counts("dgemm"), ended.stderr.matches("x280x280: ").count()), ([0, 1, 0], 3), "{ended}");
    for call in ["dgemm 140000 140000 140000", "zgemm 95000 95000 95000"] {
        assert_eq!(Run::command(&format!("explain {call} --gpu H200 --json")).ok().json()["route"], "device");
    }
}
