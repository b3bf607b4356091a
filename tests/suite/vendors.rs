//! What single vendors' libraries do that a caller must not suffer from.

use crate::support::build::{self, system};
use crate::support::machine::Machine;
use crate::support::run::{Run, Target};

/// `OVERLAPPED_CALLS=300000` makes the long run that `docs/contributing/testing.md` gives.
#[test]
#[ignore = "needs tests/setup"]
fn overlapped_onemkl_calls_are_never_stale() {
    let calls = std::env::var("OVERLAPPED_CALLS").map_or(20_000, |calls| calls.parse().unwrap());
    let run = Run::new(&build::program("overlap.c", &system("blas/libblas.so.3")), &calls.to_string());
    let ended = run.on(Target::Oneapi).envs("OFFBLAS_IN_PLACE=0 OFFBLAS_TILE=16").ok();
    assert_eq!(ended.counts("dgemm"), [0, calls, 0]);
}

#[test]
#[ignore = "needs tests/setup"]
fn an_integrated_gpu_that_linux_shows_as_a_card_is_opened_as_integrated() {
    let wsl = Machine::new().file("dev/dxg", "").file("opt/rocm/lib/x", "");
    for (machine, target, settings) in [
        (Machine::new().nvidia("NVIDIA GB10"), Target::Cuda, "MOCK_INTEGRATED=1"),
        // An APU that is newer than our list.
        (Machine::new().amd(130005), Target::Rocm6, "MOCK_INTEGRATED=1 MOCK_ARCHITECTURE=gfx1305"),
        // ROCm 6.1 calls nothing integrated, and HSA_OVERRIDE_GFX_VERSION makes an APU pose as a card.
        (Machine::new().amd(110003), Target::Rocm6, "MOCK_ARCHITECTURE=gfx1103"),
        (Machine::new().amd(110003), Target::Rocm6, "MOCK_ARCHITECTURE=gfx1100"),
        (wsl, Target::Rocm6, "MOCK_ARCHITECTURE=gfx1151"),
    ] {
        let on_machine = |run: Run| {
            let run = run.on(target).unset("OFFBLAS_BACKEND").env("OFFBLAS_SYSROOT", machine.root());
            run.env("OCL_ICD_VENDORS", "/no/such/folder").envs(settings)
        };
        on_machine(Run::scenario("product:99")).ok().offloaded("dgemm");
        let found = on_machine(Run::command("doctor --json")).ok().json();
        let backend = found["backends"].as_array().unwrap().iter().find(|backend| backend["name"] == target.backend());
        assert_eq!([&found["selected"], &backend.unwrap()["devices"][0]["class"]], [target.backend(), "integrated"]);
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn a_card_goes_before_a_gpu_that_turns_out_to_be_integrated() {
    let machine = Machine::new().nvidia("NVIDIA GB10").amd(90402);
    let run = Run::scenario("product:99").with(Target::Cuda).on(Target::Rocm6).unset("OFFBLAS_BACKEND");
    // HIP's word on the MI300 family is not taken.
    let ended = run.env("OFFBLAS_SYSROOT", machine.root()).env("MOCK_INTEGRATED", 1).ok().offloaded("dgemm");
    assert_eq!(ended.report()["devices"][0]["backend"], "rocm");
}

#[test]
#[ignore = "needs tests/setup"]
fn an_apu_without_kfd_is_opened_through_opencl() {
    let script = "gcc -shared -fPIC -DVENDOR=0x1002 $T/mocks/opencl_layer.c -o layer.so";
    let layer = build::once("amd-layer", |folder| _ = build::shell(folder, script)) + "/layer.so";
    let machine = Machine::new().render_node("0x1002", "0000:05:00.0");
    let run = Run::scenario("single:99").on(Target::Opencl).unset("OFFBLAS_BACKEND");
    run.env("OFFBLAS_SYSROOT", machine.root()).env("OPENCL_LAYERS", layer).ok().offloaded("sgemm");
}

#[test]
#[ignore = "needs tests/setup"]
fn ill_conditioned_triangles_are_solved_as_accurately_as_by_substitution_on_rocblas() {
    let flags = format!("{} {} -lm", system("lapack/liblapack.so.3"), system("blas/libblas.so.3"));
    let run = Run::new(&build::program("ill_conditioned.c", &flags), "").on(Target::Rocm6);
    let ended = run.envs("OFFBLAS_PANEL=128 OFFBLAS_TILE=512").ok().offloaded("dpotrf dtrsm");
    let errors: Vec<f64> = ended.stdout.lines().map(|line| line.parse().unwrap()).collect();
    assert!(errors.len() == 4 && errors.iter().all(|&error| error < 512.0 * f64::EPSILON / 2.0), "{errors:?}");
}

#[test]
#[ignore = "needs tests/setup"]
fn a_rocblas_that_has_no_kernels_for_the_card_is_named_with_its_last_words() {
    let aborting = |run: Run| run.on(Target::Rocm6).env("MOCK_ABORTS", "aborts");
    let ended =
        aborting(Run::scenario("repeat:99:2")).warns(&["crashed: Aborted", "TensileLibrary.dat", "using the CPU"]);
    assert_eq!((ended.counts("dgemm"), ended.run.read("aborts").unwrap().as_str()), ([2, 0, 0], "abort\n"));
    assert!(aborting(Run::command("doctor")).ok().stdout.contains("HSA_OVERRIDE_GFX_VERSION"));
}

#[test]
#[ignore = "needs tests/setup"]
fn a_type_that_crashes_rocblas_is_turned_off_alone() {
    let crashing = |run: Run| run.on(Target::Rocm6).envs("MOCK_ABORTS=aborts MOCK_ABORTS_IN=zb");
    let ended = crashing(Run::scenario("single:99 complex:99 double:99 complex:99")).warns(&["crashed in zgemm"]);
    assert_eq!(["sgemm", "zgemm", "dgemm"].map(|routine| ended.counts(routine)), [[0, 1, 0], [1, 0, 1], [0, 1, 0]]);
    assert_eq!(ended.run.read("aborts").unwrap(), "abort\n");
    let halves = Run::new(&build::program("bf16.c", &build::library()), "");
    let ended = crashing(halves).warns(&["crashed in sbgemm"]);
    assert_eq!(["sbgemm", "dgemm"].map(|routine| ended.counts(routine)[1]), [0, 1]);
}

#[test]
#[ignore = "needs tests/setup"]
fn auto_leaves_a_card_that_admits_one_process_to_the_program() {
    let run = |settings| Run::scenario("product:700").on(Target::Cuda).env("MOCK_EXCLUSIVE", 1).envs(settings);
    let ended = run("OFFBLAS_MODE=auto OFFBLAS_LEARN=0").warns(&["only one process", "OFFBLAS_ISOLATE=0"]);
    assert_eq!((ended.counts("dgemm"), ended.stat("handles")), ([1, 0, 0], 0));
    run("OFFBLAS_MODE=auto OFFBLAS_LEARN=0 OFFBLAS_ISOLATE=0").ok().offloaded("dgemm");
    run("").ok().offloaded("dgemm");
}
