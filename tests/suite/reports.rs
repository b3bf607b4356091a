//! Whose a report is, where it goes, and that no call is lost or counted twice.

use crate::support::build::{self, source, system};
use crate::support::run::{Ended, Run, Target};
use offblas::report::{Moment, Report};
use std::os::unix::process::ExitStatusExt;

fn endings() -> String {
    build::program("endings.c", &system("blas/libblas.so.3"))
}

fn under_run(command: &str) -> Run {
    Run::command(&format!("run --report report.json {command}")).path(&system("blas"))
}

/// A script in which `$S` is the scenarios, under the library alone.
fn script(text: &str) -> Run {
    Run::new("bash", "-ec").arg(text).env("S", build::scenarios()).path(&system("blas"))
}

fn report(ended: &Ended, name: &str) -> Report {
    serde_json::from_value(ended.json_file(name)).unwrap()
}

#[test]
#[ignore = "needs tests/setup"]
fn a_report_names_its_program_host_job_and_start_and_so_may_its_path() {
    let (before, host) = (Moment::now(), std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap());
    let ended = Run::scenario("product:5 sleep:300").envs("SLURM_JOB_ID=4711 OFFBLAS_REPORT=%j/%h.json").ok();
    let report = report(&ended, &format!("4711/{}.json", host.trim()));
    let names = [&report.program, &report.hostname, &report.job].map(Option::as_deref);
    assert_eq!(names, [Some("program"), Some(host.trim()), Some("4711")]);
    // The kernel knows a start to a clock tick.
    let started = report.started.unwrap();
    assert!(before.seconds_since(started) < 0.1 && Moment::now().seconds_since(started) >= 0.3, "{report:?}");
    let table = Run::scenario("product:5").envs("PBS_JOBID=12.head OFFBLAS_REPORT=stderr").exits(0);
    table.says(&[&format!("program on {}, job 12.head, started 20", host.trim())]);
}

#[test]
#[ignore = "needs tests/setup"]
fn the_commands_of_one_job_add_up_and_another_job_starts_anew() {
    let commands = format!(
        "SLURM_JOB_ID=1 $S repeat:5:1000
         $S product:5; for _ in {{1..16}}; do $S repeat:5:2 & done; wait; {} run -q $S repeat:5:4 fork; ls",
        build::COMMAND
    );
    let ended = script(&commands).env("SLURM_JOB_ID", 2).ok();
    assert_eq!((ended.counts("dgemm"), report(&ended, "report.json").processes), ([38, 0, 0], 19));
    assert_eq!(ended.stdout, "report.json\nstderr\nstdin\nstdout\n");
    assert_eq!(script("$S repeat:5:2; $S product:5").ok().counts("dgemm"), [1, 0, 0]);
    let outside_a_job = script("$S product:5; $S product:5; ls job-*").env("OFFBLAS_REPORT", "job-%j.json").ok();
    assert_eq!(outside_a_job.stdout.lines().count(), 2);
}

#[test]
#[ignore = "needs tests/setup"]
fn a_process_that_runs_no_exit_handler_is_counted_with_its_device_and_its_times() {
    for (how, signal) in [("_exit", None), ("exec", None), ("15", Some(15)), ("9", Some(9))] {
        let run = under_run(&format!("{} 100 7 {how}", endings())).on(Target::Cuda);
        let ended = run.envs("OFFBLAS_MODE=threshold OFFBLAS_DGEMM_THRESH=100").end();
        assert_eq!((ended.status.signal(), ended.counts("dgemm")), (signal, [7, 7, 0]), "{ended}");
        let report = report(&ended, "report.json");
        assert_eq!((report.unfinished, report.devices[0].jobs, report.shapes[0].calls), (1, 7, 7));
        assert!(report.host_blas[0].contains("libblas") && report.wall_seconds > report.blas_seconds(), "{report:?}");
        assert_eq!(report.total().device_flops, 14e6);
        ended.says(&["Mock GPU", "1 of 1 counted without a normal exit"]);
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn forked_workers_and_their_parent_each_count_their_own_calls() {
    let ended = under_run(&format!("{} 70 5 _exit 6", endings())).exits(0);
    let sum = report(&ended, "report.json");
    assert_eq!((ended.counts("dgemm"), sum.processes, sum.unfinished), ([63, 0, 0], 7, 6));

    let each = format!("{} run -q --report %p.json {} 70 5 9 2; cat *.json", build::COMMAND, endings());
    let ended = Run::bare("sh", "-c").arg(&each).path(&system("blas")).ok();
    let reports = serde_json::Deserializer::from_str(&ended.stdout).into_iter::<Report>();
    let mut counts: Vec<_> = reports.map(|report| report.unwrap().total().host).collect();
    counts.sort_unstable();
    assert_eq!(counts, [3, 10, 10]);
}

#[test]
#[ignore = "needs tests/setup"]
fn a_pools_workers_are_counted_and_the_run_lasts_as_long_as_their_parent() {
    let python = build::dependency("python/bin/python");
    let ended = under_run(&format!("{python} {}", source("tests/programs/pool.py"))).exits(0);
    let report = report(&ended, "report.json");
    assert_eq!((ended.counts("dgemm"), report.shapes[0].calls), ([8, 0, 0], 8));
    let elapsed_seconds = report.ended.unwrap().seconds_since(report.started.unwrap());
    assert!(elapsed_seconds >= report.wall_seconds / report.processes as f64 + 0.9, "{report:?}");
}

#[test]
#[ignore = "needs tests/setup"]
fn a_job_that_is_told_to_end_is_counted_and_leaves_nothing_behind() {
    // The first process is collected while the run goes on, and the second is still alive at its end.
    let commands = format!(
        "{} 70 2 _exit; $S repeat:70:3 sleep:60000 & echo $! >pid
         until [ -e report.json ] && [ -e $OFFBLAS_RUN_DIR/$!-*/2.rows ]; do sleep 0.05; done; sleep 0.3
         echo $OFFBLAS_RUN_DIR; kill -TERM $PPID; wait",
        endings()
    );
    let ended = under_run("-q bash -c").arg(&commands).env("S", build::scenarios()).end();
    // SAFETY: this is the process that the script has started.
    unsafe { libc::kill(ended.run.read("pid").unwrap().trim().parse().unwrap(), libc::SIGKILL) };
    assert_eq!((ended.status.signal(), ended.counts("dgemm")), (Some(libc::SIGTERM), [7, 0, 0]), "{ended}");
    assert!(ended.stdout.starts_with('/') && !std::path::Path::new(ended.stdout.trim()).exists(), "{ended}");
}

#[test]
#[ignore = "needs tests/setup"]
fn a_process_that_outlives_the_run_is_not_added_twice() {
    let commands = format!(
        "{} run -q --report report.json bash -c '$S repeat:70:3 sleep:1500 product:70 &
             until [ -e $OFFBLAS_RUN_DIR/$!-*/2.rows ]; do sleep 0.05; done; sleep 0.3'
         until [ -e report.p*.json ]; do sleep 0.05; done; cat report.p*.json",
        build::COMMAND
    );
    let ended = script(&commands).unset("LD_PRELOAD").ok();
    assert_eq!((ended.counts("dgemm"), &ended.json()["routines"]["dgemm"]["host"]), ([3, 0, 0], &4.into()));
}

#[test]
#[ignore = "needs tests/setup"]
fn with_threads_times_and_savings_are_wall_time() {
    for mode in ["never", "always"] {
        let ended = Run::scenario("threads:16:6").on(Target::Cuda).env("OFFBLAS_MODE", mode).ok();
        let report = report(&ended, "report.json");
        let (wall, total, shape) = (report.wall_seconds, report.total(), &report.shapes[0]);
        assert_eq!(total.device, if mode == "never" { 0 } else { 96 });
        assert!(report.blas_seconds() <= wall && -total.saved_seconds <= wall, "{report:?}");
        assert!(shape.thread_seconds > 1.5 * shape.seconds && shape.calls == 96, "{report:?}");
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn a_switch_is_not_taken_for_the_reports_file() {
    let run = |value| script("$S product:5; ls").env("OFFBLAS_REPORT", value);
    let by_flag = Run::command("run -q --report off bash -c").arg("$S product:5; ls").env("S", build::scenarios());
    let endings = [
        run("1").exits(0).says(&["mode never", "dgemm"]),
        run("off").ok(),
        run("stdout").warns(&["OFFBLAS_REPORT", "stdout is the program's"]),
        by_flag.env("OFFBLAS_REPORT", "stderr").ok(),
    ];
    for ended in endings {
        assert!(ended.stdout.lines().filter(|name| !name.starts_with("offblas-")).eq(["stderr", "stdin", "stdout"]));
    }
    Run::command("run --report stdout true").exits(2).says(&["stdout is the program's"]);
}
