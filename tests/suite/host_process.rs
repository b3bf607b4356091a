//! The program keeps its signal handlers, its children and its end, whatever a vendor's library does.

use crate::support::build::{self, system};
use crate::support::run::{Run, Target, on_each};
use std::os::unix::process::ExitStatusExt;

/// A case of `host_process.c`, linked with `flags` too.
pub fn case(name: &str, flags: &str) -> Run {
    let program = build::program("host_process.c", &format!("{} -pthread {flags}", system("blas/libblas.so.3")));
    Run::new(&program, name).path(&system("blas"))
}

on_each!(every_signal_reaches_the_programs_handler_during_the_start: Cuda Rocm6 Oneapi Opencl);
fn every_signal_reaches_the_programs_handler_during_the_start(target: Target) {
    let plugin = build::program("hangup_plugin.c", "-shared -fPIC");
    case("signals", "").on(target).env("PLUGIN", plugin).env("MOCK_START_MS", 50).ok().offloaded("dgemm");
}

on_each!(children_that_are_forked_during_the_start_end: Cuda Rocm6 Oneapi Opencl);
fn children_that_are_forked_during_the_start_end(target: Target) {
    for name in ["fork_and_vanish", "fork_and_exit"] {
        case(name, "").on(target).ok().offloaded("dgemm");
    }
}

on_each!(the_process_ends_with_the_programs_last_thread: Cuda Rocm6 Oneapi Opencl);
fn the_process_ends_with_the_programs_last_thread(target: Target) {
    let run = |name| case(name, "").on(target).env("MOCK_EVENT_THREAD", 1);
    for (name, stdout, offloaded) in
        [("main_ends_last", "exit handler\n", 1), ("main_ends_early", "last thread\nexit handler\n", 3)]
    {
        let ended = run(name).ok();
        assert_eq!((ended.stdout.as_str(), ended.counts("dgemm")), (stdout, [1, offloaded, 0]), "{name}");
    }
    let late = run("main_ends_before_the_start").ok().offloaded("dgemm");
    assert_eq!(late.stdout, "last thread\nexit handler\n");
    if target == Target::Cuda {
        assert_eq!(run("main_ends_early").in_process().ok().stdout, "last thread\nexit handler\n");
    }
    assert_eq!(run("terminated_at_the_end").end().status.signal(), Some(libc::SIGTERM));
}
