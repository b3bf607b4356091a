//! The calling thread: its flags, its jumps and exceptions, and its limits.

use crate::engine::direct;
use crate::programs::python;
use crate::support::build::{self, system};
use crate::support::machine::Machine;
use crate::support::run::{Run, Target, on_each};

on_each!(overflow_and_invalid_are_raised_as_on_the_cpu: Cuda Oneapi Opencl);
fn overflow_and_invalid_are_raised_as_on_the_cpu(target: Target) {
    Run::scenario("flags").unset("LD_PRELOAD").ok();
    for settings in ["", "OFFBLAS_TILE=64", "OFFBLAS_VERIFY=1"] {
        // Verification takes a solve that overflows for a fault.
        let ended = Run::scenario("flags").on(target).envs(settings).exits(0);
        assert_eq!(ended.counts("dgemm"), [0, 13, 0], "{settings}");
        assert!(settings.contains("VERIFY") || ended.counts("dtrsm") == [0, 2, 0]);
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn they_are_raised_for_a_result_that_no_host_thread_has_read() {
    let ended = direct(Run::scenario("flags")).ok();
    assert!(ended.counts("") == [0, 15, 0] && ended.stat("direct_down") > 6 * 8 * 200 * 190);
}

#[test]
#[ignore = "needs tests/setup"]
fn numpy_sees_those_flags() {
    assert_eq!(python("python", "errors").on(Target::Cuda).ok().counts("dgemm"), [0, 3, 0]);
}

#[test]
#[ignore = "needs tests/setup"]
fn nothing_touches_the_matrices_after_a_handler_has_jumped_out_of_a_call() {
    for (kernels, beta) in [(1, 0), (40, 1), (300, 0)] {
        let steps = format!("product:99 jump:{kernels}:{beta} product:300");
        for run in [Run::scenario(&steps).on(Target::Cuda), direct(Run::scenario(&steps))] {
            assert_eq!(run.env("OFFBLAS_TILE", 60).ok().counts("dgemm"), [0, 2, 0]);
        }
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn an_exception_passes_through_a_call_that_is_timed() {
    let script = format!(
        "g++ -shared -fPIC -DLIBRARY $T/programs/throwing.cpp -o libthrowing.so -Wl,--no-as-needed {}
         g++ $T/programs/throwing.cpp -L. -lthrowing -Wl,-rpath,$PWD -o program",
        system("blas/libblas.so.3")
    );
    let program = build::once("throwing", |folder| _ = build::shell(folder, &script)) + "/program";
    let machine = Machine::new().nvidia("NVIDIA H200");
    for mode in ["never", "auto"] {
        let run =
            Run::new(&program, "").path(&system("blas")).with(Target::Cuda).env("OFFBLAS_SYSROOT", machine.root());
        let report = run.env("OFFBLAS_MODE", mode).ok().report();
        assert!(report["routines"]["dgemm"]["host_seconds"].as_f64() > Some(0.0), "{report}");
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn a_thread_that_cannot_start_gets_one_warning_or_under_strict_an_error() {
    let preload = format!("{}:{}", build::library(), build::program("few_threads.c", "-shared -fPIC"));
    let limited = |steps, isolate, allowed: usize| {
        let run = Run::scenario(steps).on(Target::Cuda).env("LD_PRELOAD", &preload);
        run.env("OFFBLAS_ISOLATE", isolate).env("THREADS_ALLOWED", allowed)
    };
    // The start and the first stream worker, and two more that start a device process and listen to it.
    for (isolate, needed) in [(0, 2), (1, 4)] {
        for allowed in 0..needed {
            let run = || limited("repeat:99:2", isolate, allowed);
            let cause = "Resource temporarily unavailable";
            assert_eq!(run().warns(&[cause, "using the CPU"]).counts("dgemm"), [2, 0, 0]);
            run().env("OFFBLAS_STRICT", 1).exits(1).says(&[cause]);
        }
        // Four more are callers.
        let ended = limited("product:99 threads:4:30", isolate, needed + 4).exits(0);
        assert!(
            ended.counts("dgemm") == [0, 121, 0] && ended.stderr.lines().all(|line| line.contains("cannot")),
            "{ended}"
        );
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn packing_follows_a_thread_limit_that_is_set_at_run_time() {
    let cores = std::thread::available_parallelism().unwrap().get().min(offblas::pack::MOST_COPY_THREADS);
    assert!(cores > 1, "this test needs two cores");
    let copy_threads = |settings| {
        let log = python("python", "limited")
            .on(Target::Cuda)
            .envs(settings)
            .env("OFFBLAS_LOG", "trace")
            .exits(0)
            .offloaded("dgemm")
            .stderr;
        let of = |n: usize| {
            let pace =
                log.split(&format!("dgemm {n}x{n}x{n}: 1 units")).nth(1)?.split("Pace { copy_threads: ").nth(1)?;
            pace.split(',').next()?.parse().ok()
        };
        [200, 201, 202].map(of)
    };
    assert_eq!(copy_threads(""), [cores, 1, cores].map(Some));
    assert_eq!(copy_threads("OFFBLAS_THREADS=2"), [Some(2); 3]);
}
