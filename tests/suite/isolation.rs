//! The device process: the program sees nothing of it, survives all that befalls it, and leaves none behind.

use crate::faults::{CRASH, KILL};
use crate::support::build::{self, shell, system};
use crate::support::run::{Run, Target, eventually, on_each};
use std::time::Duration;

/// A case of `unseen.c`, linked with `flags` too.
fn linked_case(name: &str, flags: &str) -> Run {
    let program = build::program("unseen.c", &format!("{} -rdynamic {flags}", system("blas/libblas.so.3")));
    Run::new(&program, name).path(&system("blas"))
}

fn case(name: &str) -> Run {
    linked_case(name, "")
}

fn signal_group(leader: &std::process::Child, signal: i32) {
    // SAFETY: the group is the child's own.
    unsafe { libc::kill(-(leader.id() as i32), signal) };
}

on_each!(the_program_gets_no_library_child_descriptor_or_exit_handler: Cuda Rocm6 Oneapi Opencl);
fn the_program_gets_no_library_child_descriptor_or_exit_handler(target: Target) {
    assert_eq!(case("traces").on(target).ok().offloaded("dgemm").stdout, "/memfd:offblas (deleted)\n");
}

#[test]
#[ignore = "needs tests/setup"]
fn a_program_that_adopts_orphans_sees_no_child_either() {
    case("adopting").on(Target::Cuda).ok().offloaded("dgemm");
}

#[test]
#[ignore = "needs tests/setup"]
fn the_programs_descriptors_and_signals_do_not_reach_it() {
    for name in ["closing", "terminal"] {
        assert_eq!(case(name).on(Target::Cuda).ok().counts("dgemm"), [0, 2, 0], "{name}");
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn it_ends_with_the_program_and_leaves_no_file() {
    for name in ["killed", "killed_while_it_is_stopped", "replaced", "outlived_by_a_child"] {
        let temporary = tempfile::tempdir().unwrap();
        let folders = ["HOME", "TMPDIR"].into_iter();
        let run = folders.fold(case(name).on(Target::Cuda), |run, name| run.env(name, temporary.path().display()));
        let mut program = run.spawn();
        eventually("a product", || run.number("kernels") >= Some(3));
        let stat = format!("/proc/{}/stat", run.number("process").unwrap());
        eventually(name, || std::fs::read_to_string(&stat).ok().is_none_or(|stat| stat.contains(") Z ")));
        signal_group(&program, libc::SIGKILL);
        program.wait().unwrap();
        assert_eq!(offblas::sys::list(temporary.path()), [] as [std::path::PathBuf; 0]);
    }
}

on_each!(it_may_be_stopped_killed_or_crash_at_every_step: Cuda Rocm6 Oneapi Opencl);
fn it_may_be_stopped_killed_or_crash_at_every_step(target: Target) {
    let control = build::mock_control();
    let compile = format!("gcc -shared -fPIC $T/mocks/real_steps.c -Wl,--no-as-needed {control}");
    let flags = format!("{} {} {control} -lm", system("lapack/liblapack.so.3"), system("blas/libblas.so.3"));
    let run = |work| Run::new(&build::program("every_step.c", &flags), work).over("lapack").unset("OFFBLAS_REPORT");
    // The limit holds for the start too.
    let run = match target {
        Target::Cuda | Target::Rocm5 | Target::Rocm6 => {
            run("product solve").on_solver(target).env("OFFBLAS_TIMEOUT", 4)
        }
        Target::Oneapi => {
            let script = format!(
                "mkdir offblas; cd offblas
                 for name in bridge lapack; do
                     cp {}/offblas/oneapi-$name-1.so real-$name.so
                     {compile} -D${{name^^}} $PWD/real-$name.so -o oneapi-$name-1.so
                 done",
                build::solver_bridges()
            );
            let cache = build::once("bridge-steps", |folder| _ = shell(folder, &script));
            run("product solve").on_solver(target).env("XDG_CACHE_HOME", cache).env("OFFBLAS_TIMEOUT", 20)
        }
        Target::Opencl | Target::Rusticl => {
            // This fills PoCL's cache.
            Run::scenario("product:96:48:48").on(target).env("OFFBLAS_TILE", 48).ok();
            let folder =
                build::once("layer-steps", |folder| _ = shell(folder, &format!("{compile} -DOPENCL -o layer.so")));
            run("product").on(target).env("OPENCL_LAYERS", folder + "/layer.so").env("OFFBLAS_TIMEOUT", 20)
        }
    };
    let ended = run.envs("OFFBLAS_TILE=48 OFFBLAS_PANEL=8").exits(0);
    let warnings = ended.stderr.lines().inspect(|line| assert!(line.contains("the device process"), "{ended}")).count();
    // A death after the last tile has arrived may go unnoticed.
    let deaths: usize = ended.stdout.trim().parse().unwrap();
    assert!(warnings <= deaths && 4 * warnings > 3 * deaths, "{warnings} warnings: {ended}");
    for way in ["gave no answer", "was killed", "crashed"] {
        assert!(ended.stderr.contains(way), "{ended}");
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn it_may_be_killed_at_every_step_of_its_start() {
    let run = Run::new(&build::client(), &format!("faults {KILL} 2 gemm")).on(Target::Cuda);
    let ended = run.envs("OFFBLAS_TILE=72 OFFBLAS_LOG=off").ok();
    assert!(ended.stdout.trim().parse::<u32>().unwrap() > 40, "{ended}");
}

#[test]
#[ignore = "needs tests/setup"]
fn it_is_started_again_only_three_times() {
    let ended = case("killed_again_and_again").on(Target::Cuda).exits(0);
    assert_eq!(
        (ended.counts("dgemm"), ended.stat("starts"), ended.stderr.lines().count()),
        ([2, 4, 4], 4, 4),
        "{ended}"
    );
    assert!(ended.stderr.ends_with("using the CPU from now on.\n"), "{ended}");
}

#[test]
#[ignore = "needs tests/setup"]
fn several_callers_get_one_warning_and_one_new_process() {
    let ended =
        Run::scenario(&format!("overlap:4:1 arm:9:{KILL} threads:4:20")).on(Target::Cuda).warns(&["was killed"]);
    assert!(ended.stat("starts") == 2 && ended.counts("dgemm")[2] < 20, "{}", ended.report());
}

#[test]
#[ignore = "needs tests/setup"]
fn auto_does_not_wait_for_the_new_process() {
    let steps = format!("until_offloaded:400:0 arm:1:{KILL} until_started:400:2 repeat:400:3");
    let run = Run::scenario(&steps).on(Target::Cuda);
    let ended = run.envs("OFFBLAS_MODE=auto MOCK_START_MS=3000").warns(&["was killed"]);
    assert_eq!((ended.counts("dgemm")[1], ended.counts("dgemm")[2], ended.stat("starts")), (1, 1, 2));
}

#[test]
#[ignore = "needs tests/setup"]
fn a_kernel_that_has_crashed_it_is_not_tried_again() {
    let run = Run::scenario(&format!("repeat:256:2 single:99 arm:40:{CRASH} repeat:256:3 single:99")).on(Target::Cuda);
    let ended = run.env("OFFBLAS_TILE", 32).warns(&["crashed in dgemm: Segmentation fault", "dgemm from now on"]);
    assert_eq!(["dgemm", "sgemm"].map(|routine| ended.counts(routine)), [[2, 2, 1], [0, 2, 0]]);
}

#[test]
#[ignore = "needs tests/setup"]
fn a_solver_that_has_never_worked_is_not_tried_again_and_blas_goes_on() {
    let flags = format!("{} {} -lm -pthread", system("lapack/liblapack.so.3"), system("blas/libblas.so.3"));
    let run = Run::new(&build::program("routines.c", &flags), "eigh svd solve").over("lapack").on_solver(Target::Rocm6);
    let ended = run.envs("OFFBLAS_PANEL=8 MOCK_SOLVER_ABORTS=aborts").warns(&["crashed in the vendor's LAPACK"]);
    assert_eq!((ended.run.read("aborts").unwrap().as_str(), ended.counts("")[2]), ("abort\n", 1));
    assert!(ended.counts("dgemm")[1] > 0, "{}", ended.report());
}

#[test]
#[ignore = "needs tests/setup"]
fn workers_offload_until_their_contexts_have_a_quarter_of_the_card() {
    let run = |workers| case(workers).on(Target::Cuda).env("MOCK_MEMORY", 16_u64 << 30).env("OFFBLAS_TILE", 99);
    let ended = run("pool 64").ok();
    assert_eq!((ended.stdout.as_str(), ended.stat("handles")), ("7\n", 8));
    assert_eq!(run("pool 3").env("MOCK_OCCUPIED", (16_u64 << 30) - (400 << 20)).ok().stdout, "0\n");
    assert_eq!(case("pool 2").on(Target::Oneapi).ok().stdout, "2\n");
}

#[test]
#[ignore = "needs tests/setup"]
fn a_forked_child_keeps_its_exit_handlers_and_so_its_output() {
    let run = Run::new(&build::program("child_output.f90", &system("blas/libblas.so.3")), "");
    assert_eq!(run.on(Target::Oneapi).ok().offloaded("dgemm").run.read("child.txt").unwrap(), "100\n");
}

#[test]
#[ignore = "needs tests/setup"]
fn exit_waits_for_no_device_and_sends_no_call_into_a_blas_that_is_being_torn_down() {
    for steps in ["background:3:50 exit:0", "background:3:50 exit_on_thread:0"] {
        for _ in 0..5 {
            let ended = Run::scenario(steps).path(&system("openblas-pthread")).on(Target::Cuda).ok();
            assert_eq!(ended.counts("dgemm")[0], 0);
        }
    }
    // A start that never ends would hold `exit` up for good.
    let run = Run::scenario("background:0:300 exit:0").on(Target::Cuda);
    assert_eq!(run.envs("MOCK_START_MS=2000000 OFFBLAS_TIMEOUT=2000").ok().stat("handles"), 0);
}

#[test]
#[ignore = "needs tests/setup"]
fn a_job_that_is_stopped_for_longer_than_the_timeout_keeps_its_device() {
    // The second kernel is that of the first-use check. It takes two seconds, and so does the start.
    for (delay, awaited, count) in [("MOCK_SLOW_KERNEL=2", "kernels", 2), ("MOCK_START_MS=2000", "starts", 1)] {
        let run = Run::scenario("repeat:99:2").on(Target::Cuda).envs(delay).env("OFFBLAS_TIMEOUT", 1);
        let mut program = run.spawn();
        eventually(awaited, || run.number(awaited) >= Some(count));
        for _ in 0..2 {
            signal_group(&program, libc::SIGSTOP);
            std::thread::sleep(Duration::from_millis(1100));
            signal_group(&program, libc::SIGCONT);
            std::thread::sleep(Duration::from_millis(30));
        }
        assert!(program.wait().unwrap().success());
        assert_eq!(run.read("stderr").unwrap(), "");
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn a_solver_that_needs_longer_than_the_timeout_is_waited_for() {
    let script = "import numpy as np; np.linalg.svd(np.random.default_rng(0).random((900, 900)))";
    let run = Run::new(&build::dependency("python/bin/python"), "-c").arg(script).on_solver(Target::Cuda);
    let ended = run.env("OFFBLAS_TIMEOUT", 1).ok().offloaded("dgesdd");
    let seconds = ended.report()["routines"]["dgesdd"]["device_seconds"].as_f64().unwrap();
    assert!(seconds > 1.0, "this proves nothing on a machine that needs only {seconds} s");
}

#[test]
#[ignore = "needs tests/setup"]
fn it_starts_from_a_relative_preload_after_the_program_has_moved() {
    let run = case("moved").on(Target::Cuda).file("copy.so", std::fs::read(build::library()).unwrap());
    run.env("LD_PRELOAD", "./copy.so").unset("MOCK_LOG").envs("OFFBLAS_REPORT=off OFFBLAS_STRICT=1").ok();
}

#[test]
#[ignore = "needs tests/setup"]
fn without_a_process_the_cpu_serves_and_doctor_has_the_cure() {
    let upgraded = |command: &str| {
        let run = case("upgraded").on(Target::Cuda).file("copy.so", std::fs::read(build::library()).unwrap());
        run.env("LD_PRELOAD", "./copy.so").env("UPGRADE", command)
    };
    assert_eq!(
        upgraded("rm copy.so").warns(&["the device process", "copy.so", "using the CPU"]).counts("dgemm"),
        [1, 0, 0]
    );
    upgraded(&format!("rm copy.so; cp {} copy.so", build::COMMAND)).warns(&["has been replaced"]);
    upgraded("cp copy.so new.so; mv new.so copy.so").ok().offloaded("dgemm");

    let sandbox = build::program("no_processes.c", "");
    let run = |command: String| Run::new(&sandbox, &command).path(&system("blas")).on(Target::Cuda);
    let product = || run(format!("{} product:99", build::scenarios()));
    assert_eq!(product().warns(&["cannot be started", "using the CPU"]).counts("dgemm"), [1, 0, 0]);
    product().in_process().ok().offloaded("dgemm");
    assert!(
        run(format!("{} doctor", build::COMMAND)).unset("LD_PRELOAD").ok().stdout.contains("set OFFBLAS_ISOLATE=0")
    );
}

#[test]
#[ignore = "needs tests/setup"]
fn it_finds_the_libraries_that_the_program_would() {
    let cuda = build::cuda_mock();
    // That folder has cuBLAS, and no driver.
    let hidden = |run: Run| run.on(Target::Cuda).env("LD_LIBRARY_PATH", build::cusolver_mock());
    hidden(case("closing")).warns(&["libcuda.so.1 was not found"]);
    hidden(case("closing"))
        .env("LD_PRELOAD", format!("{}:{cuda}/libcuda.so.1", build::library()))
        .ok()
        .offloaded("dgemm");
    let from_origin = "-Wl,--disable-new-dtags,-rpath,'$ORIGIN/../cuda'";
    hidden(linked_case("closing", from_origin)).ok().offloaded("dgemm");
}
