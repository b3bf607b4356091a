//! Real programs, whose errors must be like those on the CPU.

use crate::support::build::{self, source};
use crate::support::run::{Ended, Run, Target, on_each};
use std::collections::BTreeMap;

/// Each case's error may be this many times the host's, or this many roundings if that is more.
const FACTOR: f64 = 8.0;
const ROUNDINGS: f64 = 8.0;

fn python(steps: &str) -> Run {
    Run::python(&format!("routines.py {steps}"))
}

/// Runs a program on the CPU and on a solver. Its products stay on the CPU, to measure the errors with.
#[track_caller]
fn compared(run: impl Fn() -> Run, target: Target) -> Ended {
    let errors = |ended: &Ended| -> BTreeMap<String, f64> {
        let case = |line: &str| line.trim().rsplit_once(' ').map(|(name, error)| (name.into(), error.parse().unwrap()));
        ended.stdout.lines().map(|line| case(line).unwrap()).collect()
    };
    let on_host = errors(&run().exits(0));
    let ended = run().on_solver(target).env("OFFBLAS_SKIP", "gemm,syrk,herk,trmm,trsm").exits(0);
    let offloaded = errors(&ended);
    assert!(!on_host.is_empty() && on_host.keys().eq(offloaded.keys()) && !ended.stderr.contains("offblas"), "{ended}");
    for (case, error) in offloaded {
        assert!(
            error <= FACTOR * on_host[&case].max(ROUNDINGS * f64::EPSILON),
            "{case}: {error} against {}",
            on_host[&case]
        );
    }
    ended
}

/// Asserts that each routine ran on the device, and on the CPU only to answer queries.
#[track_caller]
fn assert_all_offloaded(ended: Ended, routines: &str) {
    let ended = ended.offloaded(routines);
    for routine in routines.split(' ') {
        let tally = &ended.report()["routines"][routine];
        assert_eq!(ended.counts(routine)[0], tally["reasons"]["query"].as_u64().unwrap_or(0), "{routine}: {tally}");
    }
}

on_each!(the_wheels_are_as_exact_as_on_the_cpu_for_hard_matrices_too: Cuda Oneapi);
fn the_wheels_are_as_exact_as_on_the_cpu_for_hard_matrices_too(target: Target) {
    assert_all_offloaded(
        compared(|| python("eigh svd qr lstsq solve"), target),
        "dsyevd dsyevr zheevr zhegvd dgesdd dgesvd dgeqrf dorgqr dgelsd dgesv dgetrf dgetri dtrtrs",
    );
}

#[test]
#[ignore = "needs tests/setup"]
fn scikit_learns_pca_offloads() {
    assert_all_offloaded(compared(|| python("pca"), Target::Oneapi), "dgesdd dsyevd");
}

#[test]
#[ignore = "needs tests/setup"]
fn r_offloads_eigen_svd_and_chol2inv() {
    let r = || Run::new("Rscript", &source("tests/programs/routines.R"));
    assert_all_offloaded(compared(r, Target::Oneapi), "dsyevr dgesdd dpotrf dpotri");
}

#[test]
#[ignore = "needs tests/setup"]
fn octave_offloads_eig_svd_and_qr() {
    let octave =
        || Run::new("octave-cli", &format!("--norc --no-history --quiet {}", source("tests/programs/routines.m")));
    assert_all_offloaded(compared(octave, Target::Oneapi), "dsyev dgesvd dgeqrf dorgqr");
}

#[test]
#[ignore = "needs tests/setup"]
fn octaves_general_eig_offloads_where_the_solver_has_geev() {
    let script =
        "randn('seed', 1); A = randn(260); [V, D] = eig(A); printf('eig %g\\n', norm(A * V - V * D, 1) / norm(A, 1))";
    let octave = || Run::new("octave-cli", "--norc --no-history --quiet --eval").arg(script);
    assert_all_offloaded(compared(octave, Target::Cuda), "dgeevx");
}

#[test]
#[ignore = "needs tests/setup"]
fn nan_extreme_scales_and_failures_reach_the_cpu() {
    let ended = compared(|| python("refused"), Target::Cuda);
    let reasons = |routine: &str, reason: &str| ended.report()["routines"][routine]["reasons"][reason].as_u64();
    let seen = [reasons("dgesdd", "extreme_input"), reasons("dpotrf", "unsolved"), reasons("dgesv", "unsolved")];
    assert_eq!((seen, ended.counts("")[1..].to_vec()), ([Some(3), Some(1), Some(1)], vec![0, 0]), "{}", ended.report());
}

#[test]
#[ignore = "needs tests/setup"]
fn auto_takes_eigh_from_a_slow_lapack_and_leaves_it_with_a_fast_one() {
    let program = build::program("../../benches/h200/calls.c", "-Wl,--no-as-needed -llapack -lblas -pthread");
    let run = |lapack: &str| {
        let run = Run::new(&program, "syevd:1:900").path(&build::system("blas")).path(&build::system(lapack));
        run.on_solver(Target::Oneapi).env("OFFBLAS_MODE", "auto").ok().counts("dsyevd")[1]
    };
    assert_eq!(["lapack", "openblas-pthread"].map(run), [1, 0]);
}
