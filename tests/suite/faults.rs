//! Whatever a device does, the result is right.

use crate::support::build;
use crate::support::run::{Run, Target, on_each};

// `Fault` in control.h.
pub const OUT_OF_MEMORY: u32 = 1;
pub const LOST: u32 = 2;
pub const LATE: u32 = 3;
pub const HANG: u32 = 4;
pub const KILL: u32 = 6;
pub const CRASH: u32 = 7;

on_each!(every_step_of_every_routine_may_fail: Cuda Rocm6);
fn every_step_of_every_routine_may_fail(target: Target) {
    let faults: &[_] = if target == Target::Cuda { &[OUT_OF_MEMORY, LATE] } else { &[LOST] };
    for fault in faults {
        let ended = Run::new(&build::client(), &format!("faults {fault} 2"))
            .on(target)
            .envs("OFFBLAS_TILE=72 OFFBLAS_LOG=off")
            .ok();
        assert!(ended.stdout.trim().parse::<u32>().unwrap() > 300, "{ended}");
    }
}

on_each!(a_lost_device_is_retired_with_one_warning: Cuda Rocm6);
fn a_lost_device_is_retired_with_one_warning(target: Target) {
    // Before the first tile is in C, and after.
    for (fault, step) in [(LOST, 2), (LOST, 200), (LATE, 200)] {
        let run =
            Run::scenario(&format!("product:256 arm:{step}:{fault} repeat:256:3")).on(target).env("OFFBLAS_TILE", 32);
        let ended = run.warns(&["Mock GPU failed", "using the CPU"]);
        assert_eq!(ended.counts("dgemm"), [2, 1, 1]);
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn running_out_of_memory_is_not_permanent() {
    let ended = Run::scenario(&format!("product:256 arm:40:{OUT_OF_MEMORY} repeat:256:3"))
        .on(Target::Cuda)
        .env("OFFBLAS_TILE", 64)
        .ok();
    assert_eq!(ended.counts("dgemm"), [0, 3, 1]);
}

on_each!(a_product_larger_than_the_device_is_tiled: Cuda Rocm6);
fn a_product_larger_than_the_device_is_tiled(target: Target) {
    let limits = [
        "MOCK_MEMORY=1048576",
        "MOCK_MEMORY=1048576 MOCK_STATED_MEMORY=1000000000",
        "MOCK_LARGEST_BUFFER=100000",
        "OFFBLAS_MEMORY=1M",
    ];
    for limit in limits {
        let ended = Run::scenario("product:100 product:600 product:333").on(target).envs(limit).ok();
        assert_eq!(ended.counts("dgemm"), [0, 3, 0], "{limit}");
        // A kilobyte is held besides, to notice a reset.
        assert!((1..=(1 << 20) + 1024).contains(&ended.stat("peak")) || limit.contains("LARGEST"), "{limit}");
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn a_device_that_stops_answering_is_given_up_and_holds_up_no_small_call() {
    // A device process is started again.
    for (isolate, counts) in [(0, [1001, 1, 1]), (1, [1000, 2, 1])] {
        let run = Run::scenario(&format!("product:200 arm:90:{HANG} small_during_hang product:200")).on(Target::Cuda);
        let ended = run
            .envs("OFFBLAS_MODE=threshold OFFBLAS_DGEMM_THRESH=100 OFFBLAS_TILE=32 OFFBLAS_TIMEOUT=2")
            .env("OFFBLAS_ISOLATE", isolate)
            .warns(&["no answer", "OFFBLAS_TIMEOUT"]);
        assert_eq!(ended.counts("dgemm"), counts);
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn a_device_that_never_starts_is_given_up() {
    let ended = Run::scenario("repeat:50:2")
        .on(Target::Cuda)
        .envs("MOCK_START_MS=1000000 OFFBLAS_TIMEOUT=0.3")
        .warns(&["did not start"]);
    assert_eq!(ended.counts("dgemm"), [2, 0, 0]);
}

on_each!(the_program_may_reset_the_device: Cuda Rocm6);
fn the_program_may_reset_the_device(target: Target) {
    let ended = Run::scenario("product:99 reset product:99 reset sleep:600 product:99")
        .on(target)
        .in_process()
        .env("OFFBLAS_IDLE", 0.2)
        .ok();
    assert_eq!((ended.counts("dgemm"), ended.stat("handles")), ([0, 3, 0], 3));
}

#[test]
#[ignore = "needs tests/setup"]
fn memory_is_given_back_when_idle_or_short() {
    assert_eq!(
        Run::scenario("product:300 sleep:1500 held product:300")
            .on(Target::Cuda)
            .env("OFFBLAS_IDLE", 0.1)
            .ok()
            .offloaded("dgemm")
            .stdout,
        "1024\n"
    );
    let crowded = || {
        Run::scenario("product:300 sleep:1000 held").on(Target::Cuda).envs("MOCK_MEMORY=32000000 OFFBLAS_MEMORY=100%")
    };
    assert_ne!(crowded().ok().offloaded("dgemm").stdout, "1024\n");
    assert_eq!(crowded().env("MOCK_STATED_MEMORY", 2_500_000).ok().offloaded("dgemm").stdout, "1024\n");
}

#[test]
#[ignore = "needs tests/setup"]
fn a_kernel_that_refuses_one_shape_goes_on_with_others() {
    let ended = Run::scenario("product:99 product:99:1:99 product:99").on(Target::Cuda).env("MOCK_LACKS_ONE_COLUMN", 1);
    assert_eq!(ended.ok().counts("dgemm"), [0, 2, 1]);
}

#[test]
#[ignore = "needs tests/setup"]
fn a_type_that_the_device_refuses_or_gets_wrong_stays_on_the_cpu() {
    for (defect, cause) in [("MOCK_LACKS=dz", "status 15"), ("MOCK_CORRUPT=dz", "answers wrongly")] {
        let ended = Run::scenario("double:99 complex:99 single:99 double:99 other_triangle")
            .on(Target::Cuda)
            .envs(defect)
            .exits(0)
            .says(&[cause]);
        assert_eq!(
            ["dgemm", "zgemm", "dsyrk", "dtrsm", "sgemm"].map(|routine| ended.counts(routine)[1]),
            [0, 0, 0, 0, 1]
        );
        assert_eq!(ended.stderr.lines().count(), 2, "{ended}");
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn cpp_exceptions_end_at_the_bridge() {
    for (place, phrase) in
        [("submit", "thrown at a submit"), ("wait", "thrown at a wait"), ("async", "thrown in queued work")]
    {
        let run = Run::scenario("repeat:256:3")
            .on(Target::Oneapi)
            .env("XDG_CACHE_HOME", build::bridge(Some("sycl_faults.cpp")));
        // That is within the second product.
        let ended = run.envs("OFFBLAS_TILE=64 THROW_AFTER=100").in_process().env("THROW_AT", place).warns(&[phrase]);
        assert_eq!(ended.counts("dgemm"), [1, 1, 1]);
        let apart = ended.run.env("OFFBLAS_ISOLATE", 1).warns(&[phrase]);
        assert!(matches!(apart.counts("dgemm"), [_, (1..), 1]), "{}", apart.report());
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn verification_catches_a_device_that_goes_wrong_later() {
    let run = |program: Run| program.on(Target::Cuda).envs("MOCK_CORRUPT=sdcz MOCK_HONEST_KERNELS=60");
    run(Run::scenario("repeat:300:3")).env("OFFBLAS_TILE", 100).exits(99);
    let ended = run(Run::scenario("repeat:300:3")).envs("OFFBLAS_TILE=100 OFFBLAS_VERIFY=1").warns(&["wrong result"]);
    assert_eq!((ended.counts("dgemm"), &ended.report()["routines"]["dgemm"]["rejected"]), ([0, 1, 2], &2.into()));

    let every_routine = run(Run::new(&build::client(), "properties 1500 3 50"))
        .envs("OFFBLAS_VERIFY=1 MOCK_HONEST_KERNELS=400")
        .warns(&["wrong result"]);
    assert!(
        every_routine.report()["routines"]
            .as_object()
            .unwrap()
            .values()
            .all(|tally| tally["rejected"].as_u64() > Some(0))
    );
}

on_each!(verification_raises_no_false_alarm: Cuda Oneapi Opencl);
fn verification_raises_no_false_alarm(target: Target) {
    let ended = Run::scenario("wild_values beta_zero").on(target).envs("OFFBLAS_VERIFY=1 OFFBLAS_TILE=50").ok();
    assert_eq!(ended.counts(""), [0, 34, 0]);
}

#[test]
#[ignore = "needs tests/setup"]
fn a_soak_with_random_faults_is_right_and_does_not_grow() {
    // In such small tiles a first-use check has thousands of steps, so the faults begin after those.
    let ended = Run::new(&build::client(), "soak 100000 8")
        .on(Target::Cuda)
        .envs("MOCK_FAULT_RATE=300 MOCK_HONEST_KERNELS=30000 OFFBLAS_TILE=12 OFFBLAS_MEMORY=64K")
        .ok();
    let [host, device, recovered] = ended.counts("");
    assert!(host + device + recovered == 100_000 && device > 50_000 && recovered > 1000, "{host} {device} {recovered}");
    assert!((1..=65 << 10).contains(&ended.stat("peak")));
}

on_each!(valgrind_finds_nothing: Cuda Rocm6);
fn valgrind_finds_nothing(target: Target) {
    // It follows no other process, so the back ends' common code is seen once, and the program's side of a channel
    // once.
    let (isolate, reset) = if target == Target::Cuda { (0, "reset") } else { (1, "") };
    let steps = format!(
        "product:150 threads:2:1 {reset} other_triangle arm:30:{OUT_OF_MEMORY} product:150 arm:50:{LATE} product:150"
    );
    let options = "-q --error-exitcode=9 --leak-check=full --errors-for-leak-kinds=definite --show-leak-kinds=definite";
    let run = Run::new(
        "valgrind",
        &format!(
            "{options} --suppressions={} {} {steps}",
            build::source("tests/suite/valgrind.supp"),
            build::scenarios()
        ),
    )
    .path(&build::system("blas"));
    assert_eq!(
        run.on(target).envs("OFFBLAS_TILE=48 OFFBLAS_VERIFY=1").env("OFFBLAS_ISOLATE", isolate).exits(0).counts(""),
        [0, 5, 2]
    );
}
