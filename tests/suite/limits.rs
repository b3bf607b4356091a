//! The job's cores, threads, memory and disk.

use crate::host_process::case;
use crate::support::build::{self, system};
use crate::support::run::{Ended, Run, Target, on_each};
use offblas::config::{Rank, Settings};

/// The cores that the tests may run on.
fn own_cores() -> usize {
    let cores = build::shell(".", "env -u OMP_NUM_THREADS -u OMP_THREAD_LIMIT nproc").trim().parse().unwrap();
    assert!(cores > 1, "this test needs two cores");
    cores
}

/// The number of cores of the program's main thread, and those of our threads.
fn bindings(ended: &Ended) -> (usize, Vec<usize>) {
    let mut counts = ended.stdout.lines().map(|line| line.parse().unwrap());
    let (main, mut ours) = (counts.next().unwrap(), counts.collect::<Vec<_>>());
    ours.dedup();
    (main, ours)
}

#[test]
#[ignore = "needs tests/setup"]
fn our_threads_have_the_jobs_cores_though_openmp_binds_the_main_thread() {
    let available = std::thread::available_parallelism().unwrap().get();
    for binding in ["OMP_PROC_BIND=true", "OMP_PLACES=threads"] {
        let ended = case("cores", "-Wl,--no-as-needed -lgomp").on(Target::Cuda).envs(binding).ok().offloaded("dgemm");
        assert_eq!((bindings(&ended), &ended.report()["threads"]), ((1, vec![own_cores()]), &available.into()));
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn a_program_that_narrows_its_own_cores_narrows_ours_unless_openmp_did_it() {
    let run = || case("cores_after_narrowing", "").on(Target::Cuda);
    let ended = run().ok().offloaded("dgemm");
    assert_eq!((bindings(&ended), &ended.report()["threads"]), ((1, vec![1]), &1.into()));
    // Intel's OpenMP binds at its first use.
    assert_eq!(bindings(&run().env("KMP_AFFINITY", "compact").ok()), (1, vec![own_cores()]));
}

#[test]
#[ignore = "needs tests/setup"]
fn the_rank_and_the_count_come_from_one_launcher() {
    let rank = |list: &str| Settings::parse(list.split_whitespace().map(|pair| pair.split_once('=').unwrap())).rank;
    let script = "SLURM_NTASKS_PER_NODE=64 SLURM_PROCID=0 SLURM_LOCALID=0";
    for (variables, sharers) in [
        ("SLURM_NTASKS_PER_NODE=64".into(), 1),
        (script.into(), 1),
        (format!("{script} SLURM_STEP_TASKS_PER_NODE=8(x2),7"), 8),
        (format!("{script} SLURM_STEP_TASKS_PER_NODE=1 OMPI_COMM_WORLD_LOCAL_RANK=2 OMPI_COMM_WORLD_LOCAL_SIZE=4"), 4),
        (format!("{script} SLURM_STEP_TASKS_PER_NODE=64 PALS_LOCAL_RANKID=1"), 2),
        ("OMPI_COMM_WORLD_LOCAL_SIZE=8".into(), 1),
    ] {
        assert_eq!(rank(&variables).sharers(1), sharers, "{variables}");
    }
    assert_eq!(rank("PMIX_RANK=3"), Rank { world: Some(3), ..Rank::default() });

    let serial = Run::scenario("product:700").on(Target::Cuda).envs("MOCK_MEMORY=16000000 SLURM_NTASKS_PER_NODE=64");
    assert!(serial.ok().offloaded("dgemm").stat("peak") > 4_000_000);
}

fn limited(limit: &str, mib: usize, command: &str) -> Run {
    Run::new("sh", "-c").arg(&format!("ulimit {limit} {}; exec {command}", mib << 10)).path(&system("blas"))
}

on_each!(a_runtime_that_does_not_fit_ends_only_its_own_process: Oneapi Opencl);
fn a_runtime_that_does_not_fit_ends_only_its_own_process(target: Target) {
    let run = |limit, mib| limited(limit, mib, &format!("{} repeat:99:2", build::scenarios())).on(target);
    let named = run("-v", 200).warns(&["ulimit -v", "using the CPU"]);
    assert_eq!(named.counts("dgemm"), [2, 0, 0]);
    run("-v", 200).env("OFFBLAS_STRICT", 1).exits(1).says(&["ulimit -v"]);
    // Whether it fits, fails or crashes under these depends on the machine.
    for (limit, mib) in [("-v", 450), ("-v", 600), ("-v", 750), ("-d", 60), ("-d", 100)] {
        assert_eq!(run(limit, mib).env("OFFBLAS_TIMEOUT", 30).exits(0).counts("dgemm").iter().sum::<u64>(), 2);
    }
    let doctor = limited("-v", 200, &format!("{} doctor", build::COMMAND)).on(target).unset("LD_PRELOAD");
    assert!(doctor.ok().stdout.contains("raise or remove \"ulimit -v\""));
}

#[test]
#[ignore = "needs tests/setup"]
fn the_program_keeps_its_address_space() {
    let steps = format!("{} product:99 allocate:1200", build::scenarios());
    limited("-v", 2048, &steps).on(Target::Oneapi).exits(0);
    limited("-v", 2048, &steps).on(Target::Cuda).ok().offloaded("dgemm");
}

#[test]
#[ignore = "needs tests/setup"]
fn a_driver_that_fails_under_a_limit_is_said_to_be_under_it() {
    let run = || limited("-v", 1000, &format!("{} product:99", build::scenarios())).on(Target::Cuda);
    run().ok().offloaded("dgemm");
    run().env("MOCK_DEVICES", 0).warns(&["cuda is unusable", "ulimit -v"]);
}

/// Nobody can write under this home, not even root.
fn with_read_only_home(run: Run, temporary: &tempfile::TempDir) -> Run {
    run.unset("XDG_CACHE_HOME").env("HOME", "/proc/self").env("TMPDIR", temporary.path().display())
}

#[test]
#[ignore = "needs tests/setup"]
fn doctors_cure_for_onemkl_works_with_a_read_only_home() {
    let temporary = tempfile::tempdir().unwrap();
    let run = |run: Run| with_read_only_home(run.on(Target::Oneapi), &temporary);
    let oneapi = || run(Run::command("doctor --json")).ok().json()["backends"][2].take();
    assert!(oneapi()["cure"].as_str().unwrap().contains("offblas setup oneapi"));
    // This compiler hands over the bridge that the other tests have built.
    let compiler = format!("while [ $1 != -o ]; do shift; done; cp {}/offblas/*.so $2", build::bridge(None));
    let setup = Run::command("setup oneapi --root").arg(&build::dependency("oneapi")).file("cxx", compiler);
    assert!(run(setup).env("CXX", "sh cxx").ok().stdout.contains("XDG_CACHE_HOME"));
    assert_eq!(oneapi()["usable"], true);
    run(Run::scenario("product:99")).ok().offloaded("dgemm");

    // A folder that others can write to is not trusted with code.
    build::shell(temporary.path().to_str().unwrap(), "chmod a+w offblas-*");
    run(Run::scenario("product:99")).warns(&["is not built"]);
}
