//! Real programs, unchanged.

use crate::support::build::{self, source, system};
use crate::support::run::{Run, Target, on_each};

pub fn python(environment: &str, steps: &str) -> Run {
    let script = source("tests/programs/wheels.py");
    Run::new(&build::dependency(&format!("{environment}/bin/python")), &format!("{script} {steps}"))
        .env("PYTHONHASHSEED", 0)
}

fn bad_call() -> String {
    build::once("bad-call", |folder| {
        _ = build::shell(folder, "gcc -shared -fPIC $T/programs/bad_call.c -o bad_call.so; cp bad_call.so bad_call.mex")
    })
}

pub fn r() -> Run {
    Run::new("Rscript", &source("tests/programs/session.R")).env("BAD_CALL", bad_call() + "/bad_call.so")
}

pub fn octave() -> Run {
    Run::new(
        "octave-cli",
        &format!("--norc --no-history --quiet --path {} {}", bad_call(), source("tests/programs/session.m")),
    )
}

on_each!(numpy_and_scipy_offload_their_large_products: Oneapi Opencl);
fn numpy_and_scipy_offload_their_large_products(target: Target) {
    for environment in ["python", "python-old"] {
        let run = python(environment, "products").on(target).unset("OFFBLAS_MODE").env("BLIS_OFFLOAD", "thresh");
        let run = "SDCZ".chars().fold(run, |run, elem| run.env(&format!("BLIS_OFFLOAD_{elem}GEMM_THRESH"), 10000));
        let ended = run.ok();
        assert_eq!(
            ["sgemm", "dgemm", "cgemm", "zgemm", "dsyrk"].map(|routine| ended.counts(routine)[1]),
            [1, 2, 1, 1, 1]
        );
        assert_eq!(ended.counts("zgemm")[0], 1);
        // NumPy and SciPy each keep their own OpenBLAS.
        let hosts = ended.report()["host_blas"].clone();
        assert_eq!(
            hosts.as_array().unwrap().iter().filter(|path| path.as_str().unwrap().contains(".libs/")).count(),
            2,
            "{hosts}"
        );
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn what_stays_on_the_cpu_is_the_same_bit_for_bit() {
    let alone = python("python", "digest").unset("LD_PRELOAD").ok().stdout;
    for mode in ["never", "auto"] {
        let run = || python("python", "digest").env("OFFBLAS_MODE", mode);
        // With a report the call is timed; without one it is a jump.
        assert_eq!([&run().ok().stdout, &run().unset("OFFBLAS_REPORT").ok().stdout], [&alone; 2]);
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn kmeans_offloads_from_openmp_threads() {
    python("python", "kmeans").on(Target::Opencl).env("OMP_NUM_THREADS", 3).ok().offloaded("dgemm");
    let forwarded = python("python", "kmeans").ok().report();
    let hosts = forwarded["host_blas"].as_array().unwrap();
    assert!(!hosts.is_empty() && hosts.iter().all(|host| !host.as_str().unwrap().contains("builtin")), "{forwarded}");
}

on_each!(python_forks_after_offloading: Cuda Oneapi Opencl);
fn python_forks_after_offloading(target: Target) {
    assert_eq!(python("python", "pool").on(target).ok().counts("dgemm")[1], 2);
}

on_each!(r_offloads_after_its_error_handler_has_jumped: Oneapi Opencl);
fn r_offloads_after_its_error_handler_has_jumped(target: Target) {
    assert_eq!(r().on(target).ok().offloaded("dsyrk dgesv dpotrf").counts("dgemm"), [1, 2, 0]);
}

on_each!(octave_offloads_after_its_error_handler_has_thrown: Oneapi Opencl);
fn octave_offloads_after_its_error_handler_has_thrown(target: Target) {
    let run = octave().on(target).envs("OFFBLAS_MODE=threshold OFFBLAS_DGEMM_THRESH=100x100");
    assert_eq!(
        run.exits(0).offloaded("dgemm dsyrk dgetrf dgetrs").report()["routines"]["dgemm"]["reasons"]["invalid"],
        1
    );
}

#[test]
#[ignore = "needs tests/setup"]
fn error_handlers_may_leave_through_the_builtin_route_too() {
    for run in [r(), octave()] {
        assert_eq!(run.env("OFFBLAS_HOST", "builtin").exits(0).report()["routines"]["dgemm"]["reasons"]["invalid"], 1);
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn fortran_offloads_with_either_width_of_integer() {
    for flags in [system("blas/libblas.so.3"), format!("-fdefault-integer-8 {}", system("blas64/libblas64.so.3"))] {
        let run = || Run::new(&build::program("product.f90", &flags), "");
        assert_eq!([run().on(Target::Opencl).ok().counts("dgemm"), run().ok().counts("dgemm")], [[0, 1, 0], [1, 0, 0]]);
    }
}
