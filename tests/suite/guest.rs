//! The process is as it would be without us.

use crate::support::build;
use crate::support::run::{Run, Target, on_each};

#[test]
#[ignore = "needs tests/setup"]
fn nothing_happens_at_load() {
    let inventory = |run: Run| {
        let stdout = run.ok().stdout;
        let files = stdout.lines().filter_map(|line| {
            if line.contains(' ') { line.rsplit_once('/').map(|(_, name)| name) } else { Some(line) }
        });
        files.map(String::from).collect::<std::collections::BTreeSet<_>>()
    };
    let run = || Run::scenario("inventory").path(&build::no_blas()).on(Target::Cuda).env("OFFBLAS_LOG", "debug");
    let added: Vec<_> = inventory(run())
        .difference(&inventory(run().env("LD_PRELOAD", "libgcc_s.so.1").env("LD_BIND_NOW", "")))
        .cloned()
        .collect();
    assert_eq!(added, ["liboffblas.so"]);

    let shell = Run::new("sh", "-c true").on(Target::Cuda).env("OFFBLAS_MODE", "nonsense").ok();
    assert_eq!((shell.stdout.as_str(), shell.run.read("report.json"), shell.run.read("mock.log")), ("", None, None));
}

#[test]
#[ignore = "needs tests/setup"]
fn an_empty_environment_is_right_and_silent() {
    let run = || Run::scenario("product:5 product:300").unset("OFFBLAS_REPORT").unset("HOME").unset("PATH");
    assert_eq!([run().ok().stdout, run().env("OFFBLAS_MODE", "auto").ok().stdout], ["", ""]);
}

#[test]
#[ignore = "needs tests/setup"]
fn the_library_may_be_opened_and_closed() {
    let library = build::library();
    Run::bare(&build::program("loader.c", ""), &format!("{library} - {library} -")).on(Target::Cuda).ok();
    let linked = build::program("plugin.c", &format!("-shared -fPIC {library}"));
    let run = Run::new(&build::program("loader.c", ""), &format!("{linked} - {linked} -")).unset("LD_PRELOAD");
    assert_eq!(run.path(library.trim_end_matches("liboffblas.so")).on(Target::Cuda).ok().counts("dgemm"), [0, 4, 0]);
}

on_each!(constructors_and_destructors_may_multiply: Cuda Rocm6 Oneapi Opencl);
fn constructors_and_destructors_may_multiply(target: Target) {
    let run = |steps| Run::scenario(steps).on(target).env("PLUGIN", build::plugin(false)).env("MULTIPLY_ON_LOAD", 1);
    assert_eq!(run("plugin product:99 plugin").ok().counts("dgemm"), [4, 1, 0]);
    let before_main = run("product:99").env("LD_PRELOAD", format!("{}:{}", build::library(), build::plugin(false)));
    assert_eq!(before_main.env("OFFBLAS_HOST", "builtin").ok().counts("dgemm"), [2, 1, 0]);
}

on_each!(exit_handlers_may_multiply: Cuda Rocm6 Oneapi Opencl);
fn exit_handlers_may_multiply(target: Target) {
    for (steps, device) in [
        ("atexit product:99 atexit exit:3", 1),
        ("atexit product:99 atexit exit_on_thread:3", 1),
        ("atexit atexit exit:3", 0),
    ] {
        let ended = Run::scenario(steps).on(target).exits(3);
        assert_eq!((ended.counts("dgemm"), ended.stdout.as_str()), ([2, device, 0], "handler ran\nhandler ran\n"));
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn the_builtin_blas_works_in_an_exit_handler() {
    assert_eq!(Run::scenario("atexit product:300").path(&build::no_blas()).ok().stdout, "handler ran\n");
}

on_each!(the_program_may_exit_while_a_thread_multiplies: Cuda Rocm6 Oneapi Opencl);
fn the_program_may_exit_while_a_thread_multiplies(target: Target) {
    // During the start, and during a later call.
    for steps in
        ["0:1 exit:4", "0:30 exit:4", "0:150 exit:4", "1:0 exit:4", "3:1 exit:4", "3:2 exit:4", "3:1 exit_on_thread:4"]
    {
        let ended = Run::scenario(&format!("background:{steps}")).on(target).exits(4);
        assert_eq!(ended.stderr, "");
        assert!(steps.starts_with('0') || ended.counts("dgemm")[1] > 0, "{ended}");
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn fifty_runs_of_one_opencl_sgemm_all_end_well() {
    for _ in 0..50 {
        assert_eq!(Run::scenario("single:64").on(Target::Opencl).ok().counts("sgemm"), [0, 1, 0]);
    }
}

on_each!(a_child_may_be_forked_at_any_moment: Cuda Rocm6 Oneapi Opencl);
fn a_child_may_be_forked_at_any_moment(target: Target) {
    assert_eq!(Run::scenario("product:99 fork product:99").on(target).ok().counts("dgemm"), [0, 2, 0]);
    Run::scenario("background:1 fork:3").on(target).env("OFFBLAS_HOST", "builtin").ok().offloaded("dgemm");
    Run::scenario("background:0:20 fork:3").on(target).ok();
}

#[test]
#[ignore = "needs tests/setup"]
fn a_child_leaves_alone_a_device_that_is_in_its_parent() {
    let ended = Run::scenario("product:99 fork product:99").on(Target::Cuda).in_process().ok();
    assert_eq!((ended.counts("dgemm"), ended.stat("starts")), ([0, 2, 0], 1));
}

#[test]
#[ignore = "needs tests/setup"]
fn exit_stops_a_device_that_is_in_the_program_before_its_destructors_run() {
    for steps in ["0:1 exit:4", "0:30 exit:4", "3:1 exit:4", "3:1 exit_on_thread:4"] {
        assert_eq!(Run::scenario(&format!("background:{steps}")).on(Target::Cuda).in_process().exits(4).stderr, "");
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn a_child_counts_only_its_own_calls_and_may_start_its_own_device() {
    let folder = tempfile::tempdir().unwrap();
    let run = Run::scenario("product:3 fork").on(Target::Cuda).envs("OFFBLAS_MODE=thresh OFFBLAS_DGEMM_THRESH=100");
    run.env("OFFBLAS_REPORT", folder.path().join("%p.json").display()).ok();
    let reports =
        offblas::sys::list(folder.path()).into_iter().map(|path| offblas::report::Report::load(&path).unwrap());
    let mut counts: Vec<_> =
        reports.map(|report| (report.routines["dgemm"].host, report.routines["dgemm"].device)).collect();
    counts.sort_unstable();
    assert_eq!(counts, [(0, 1), (1, 0)]);
}

on_each!(traps_errno_and_signals_are_as_they_were: Cuda Rocm6 Oneapi Opencl);
fn traps_errno_and_signals_are_as_they_were(target: Target) {
    assert_eq!(Run::scenario("guest").on(target).ok().offloaded("dgemm").counts("dgemm")[0], 0);
    Run::scenario("guest").on(target).env("OFFBLAS_MODE", "auto").ok();
}

on_each!(many_threads_with_small_stacks_offload_at_once: Cuda Rocm6 Oneapi Opencl);
fn many_threads_with_small_stacks_offload_at_once(target: Target) {
    assert_eq!(Run::scenario("threads:12:4:32768").on(target).ok().counts("dgemm"), [0, 48, 0]);
}

#[test]
#[ignore = "needs tests/setup"]
fn the_other_routes_fit_a_small_stack_too() {
    for settings in ["OFFBLAS_HOST=builtin", "OFFBLAS_MODE=auto OFFBLAS_LEARN=0"] {
        let ended =
            Run::scenario("threads:4:2:32768").on(Target::Cuda).env("OFFBLAS_MODE", "never").envs(settings).ok();
        assert_eq!(ended.counts("dgemm"), [8, 0, 0]);
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn directed_rounding_stays_on_the_cpu() {
    let ended = Run::scenario("product:99 round_up product:99").on(Target::Cuda).ok();
    assert_eq!(
        (ended.counts("dgemm"), &ended.report()["routines"]["dgemm"]["reasons"]["rounding"]),
        ([1, 1, 0], &1.into())
    );
}

#[test]
#[ignore = "needs tests/setup"]
fn an_unusable_stderr_is_harmless() {
    for way in 0..3 {
        Run::scenario(&format!("break_stderr:{way} repeat:20:5"))
            .on(Target::Cuda)
            .envs("OFFBLAS_LOG=debug OFFBLAS_REPORT=stderr")
            .ok();
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn a_report_that_cannot_be_written_goes_to_stderr() {
    for path in ["/no/such/folder/report.json", "/dev/full", "/tmp"] {
        Run::scenario("product:5").env("OFFBLAS_REPORT", path).exits(0).says(&[
            "cannot write the report",
            path,
            "dgemm",
        ]);
    }
    assert_eq!(Run::scenario("product:5 chdir").ok().counts("dgemm"), [1, 0, 0]);
}
