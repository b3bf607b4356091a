//! What a routine promises whatever the device does.

use crate::faults::{HANG, LATE, LOST, OUT_OF_MEMORY};
use crate::support::build::{self, system};
use crate::support::run::{Ended, Run, Target, on_each};
use offblas::routine::Entry;

const EVERY_FAMILY: &str = "eigh values subset svd solve invert";

/// Steps of `routines.c`, over the reference LAPACK, whose own products stay on the CPU.
fn steps(steps: &str) -> Run {
    let program = build::program("routines.c", &format!("{} -lm -pthread", system("lapack/liblapack.so.3")));
    Run::new(&program, steps).path(&system("lapack")).envs("OFFBLAS_PANEL=8 OFFBLAS_SKIP=gemm,syrk,syr2k,trmm,trsm")
}

fn reason(ended: &Ended, routine: &str, reason: &str) -> u64 {
    ended.report()["routines"][routine]["reasons"][reason].as_u64().unwrap_or(0)
}

fn on_device<const N: usize>(ended: &Ended, routines: [&str; N]) -> [u64; N] {
    routines.map(|routine| ended.counts(routine)[1])
}

/// Those that a target's solver can compute.
fn lapack_routines(target: Target) -> impl Iterator<Item = Entry> {
    let lacking: &[&str] = match target {
        Target::Cuda => &[],
        Target::Rocm5 | Target::Rocm6 => &["geev", "geevx", "hetrf", "hesv"],
        Target::Oneapi | Target::Opencl | Target::Rusticl => &["geev", "geevx"],
    };
    Entry::all().filter(|entry| matches!(entry, Entry::Lapack(..)) && !lacking.contains(&entry.row().name))
}

const ROUTINES: [&str; 5] = ["dsyevd", "dsyevr", "dgesdd", "dgesv", "dpotri"];

on_each!(only_what_lapack_writes_is_written: Cuda Rocm6 Oneapi);
fn only_what_lapack_writes_is_written(target: Target) {
    let ended = steps(&format!("{EVERY_FAMILY} indefinite")).on_solver(target).ok();
    assert_eq!((on_device(&ended, ROUTINES), reason(&ended, "dpotrf", "unsolved")), ([2, 1, 1, 1, 1], 1));
}

on_each!(every_array_may_have_its_least_length_and_none_where_it_is_not_referenced: Cuda Rocm6 Oneapi);
fn every_array_may_have_its_least_length_and_none_where_it_is_not_referenced(target: Target) {
    let run = Run::python(&format!("guard_pages.py {}", system("lapack/liblapack.so.3"))).path(&system("blas"));
    let ended = run.on_solver(target).envs("OFFBLAS_PANEL=8 OFFBLAS_SKIP=gemm,trmm").end();
    let last_line = ended.stdout.lines().last().unwrap_or_default();
    assert!(ended.status.success(), "in {last_line}: {}\n{}", ended.status, ended.stderr);
    // Each of the script's lines but the last names a call.
    let calls =
        |entry: &Entry| ended.stdout.lines().filter(|line| line.starts_with(&format!("{entry} "))).count() as u64;
    for entry in lapack_routines(target).filter(|entry| entry.row().name != "qrdc2") {
        assert!(ended.counts(&entry.to_string())[1] >= calls(&entry).max(1), "{entry}: {}", ended.report());
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn the_wheels_names_work_in_both_widths() {
    let libraries = |package: &str| {
        let pattern = format!("{}/python*/site-packages/{package}.libs", build::dependency("python/lib"));
        build::shell(".", &format!("ls {pattern}/libscipy_openblas*.so")).trim().to_string()
    };
    for (package, flags) in [("numpy", "-DINT=long '-DNAME(x)=scipy_##x##_64_'"), ("scipy", "'-DNAME(x)=scipy_##x##_'")]
    {
        let library = libraries(package);
        let folder = library.rsplit_once('/').unwrap().0;
        let program = build::once(&format!("lapack_routines-{package}"), |into| {
            build::shell(
                into,
                &format!(
                    "gcc -O1 {flags} $T/programs/routines.c -o program {library} -Wl,-rpath-link,{folder} -lm -pthread"
                ),
            );
        });
        let run = Run::new(&format!("{program}/program"), EVERY_FAMILY).path(folder).env("OFFBLAS_PANEL", 8);
        assert_eq!(on_device(&run.on_solver(Target::Cuda).ok(), ROUTINES), [2, 1, 1, 1, 1]);
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn queries_and_a_short_workspace_go_to_the_callers_lapack() {
    let ended = steps("workspace").on_solver(Target::Cuda).ok();
    assert_eq!(
        [reason(&ended, "dsyevd", "query"), reason(&ended, "dsyevd", "invalid"), ended.counts("")[1]],
        [1, 1, 0]
    );
}

#[test]
#[ignore = "needs tests/setup"]
fn a_fault_at_any_step_leaves_the_cpu_the_untouched_input() {
    for (name, routine) in [("eigh", "dsyevd"), ("svd", "dgesdd"), ("solve", "dgesv")] {
        for fault in [OUT_OF_MEMORY, LOST, LATE] {
            // The first call gets the first use out of the way. Each call checks its own result.
            let run = |step| steps(&format!("{name} arm:{step}:{fault} {name}")).on_solver(Target::Cuda).exits(0);
            let faulted = (1..).map(run).take_while(|ended| ended.stat("faults") > 0);
            let recovered: u64 = faulted.map(|ended| ended.counts(routine)[2]).sum();
            assert!(recovered >= 3, "{name} {fault}");
        }
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn a_device_that_hangs_is_started_again_or_in_the_program_left_behind() {
    let run = || steps(&format!("eigh arm:3:{HANG} eigh eigh")).on_solver(Target::Cuda).env("OFFBLAS_TIMEOUT", 3);
    assert_eq!(run().warns(&["no answer"]).counts("dsyevd"), [0, 2, 1]);
    assert_eq!(run().in_process().warns(&["no answer"]).counts("dsyevd"), [1, 1, 1]);
}

#[test]
#[ignore = "needs tests/setup"]
fn a_solver_that_is_wrong_at_its_first_use_is_not_used() {
    let run = steps("eigh eigh svd").on_solver(Target::Cuda).env("MOCK_SOLVER_CORRUPT", "syevd");
    assert_eq!(on_device(&run.warns(&["dsyevd answers wrongly"]), ["dsyevd", "dgesdd"]), [0, 1]);
}

#[test]
#[ignore = "needs tests/setup"]
fn verification_catches_a_solver_that_goes_wrong_later() {
    for (name, primitive, routine) in [
        ("eigh", "syevd", "dsyevd"),
        ("svd", "gesvdp", "dgesdd"),
        ("solve", "getrf", "dgesv"),
        ("solve", "getrs", "dgesv"),
    ] {
        // One honest call for the first use, and one for the program.
        let run =
            steps(&format!("{name} {name}")).on_solver(Target::Cuda).envs("OFFBLAS_VERIFY=1 MOCK_HONEST_SOLVES=2");
        // The reference's gesv calls the other two.
        let run = run.env("OFFBLAS_SKIP", "gemm,trsm,getrf,getrs");
        let ended = run.env("MOCK_SOLVER_CORRUPT", primitive).warns(&["wrong result", routine]);
        assert_eq!((ended.counts(routine)[1], &ended.report()["routines"][routine]["rejected"]), (1, &1.into()));
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn with_no_solver_or_no_room_only_lu_and_cholesky_are_offloaded() {
    let runs = [
        (steps(EVERY_FAMILY).on(Target::Cuda), "no_solver"),
        (steps(EVERY_FAMILY).on(Target::Opencl), "no_solver"),
        (steps(EVERY_FAMILY).on_solver(Target::Cuda).env("OFFBLAS_MEMORY", "36K"), "unsupported"),
    ];
    for (run, why) in runs {
        let ended = run.unset("OFFBLAS_SKIP").ok();
        assert_eq!((on_device(&ended, ROUTINES), on_device(&ended, ["dpotrf"])), ([0, 0, 0, 1, 0], [1]));
        assert_eq!(reason(&ended, "dsyevd", why), 2, "{}", ended.report());
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn a_routine_that_the_solver_lacks_is_done_without() {
    let ended = steps("svd eigh").on_solver(Target::Cuda).env("MOCK_SOLVER_LACKS", "gesvdp,syevd").ok();
    assert_eq!((on_device(&ended, ["dgesdd", "dsyevd"]), ended.stat("solver_gesvd")), ([1, 0], 2));
    let ended = steps("eigh").on_solver(Target::Cuda).env("MOCK_SOLVER_LARGEST", 65).ok();
    assert_eq!(reason(&ended, "dsyevd", "unsupported"), 1);
}

#[test]
#[ignore = "needs tests/setup"]
fn results_that_cannot_be_pinned_wait_on_the_heap() {
    // Small tiles make the staging smaller than the results.
    let run = steps("svd").on_solver(Target::Cuda).envs("OFFBLAS_TILE=8 MOCK_LARGEST_PINNING=4000000");
    let ended = run.ok().offloaded("dgesdd");
    assert!(ended.stat("pinned") < ended.report()["routines"]["dgesdd"]["download_bytes"].as_u64().unwrap());
}

#[test]
#[ignore = "needs tests/setup"]
fn skip_thresholds_and_the_panel_decide_what_goes() {
    let went = |settings| {
        on_device(&steps("eigh svd solve").on_solver(Target::Cuda).envs(settings).ok(), ["dsyevd", "dgesdd", "dgesv"])
    };
    assert_eq!(went("OFFBLAS_SKIP=DSYEVD,gesv"), [0, 1, 0]);
    assert_eq!(went("OFFBLAS_SKIP=lapack"), [0; 3]);
    assert_eq!(went("OFFBLAS_PANEL=70 OFFBLAS_DGESDD_THRESH=70x70"), [0, 1, 0]);
    assert_eq!(went("OFFBLAS_MODE=threshold OFFBLAS_DGEMM_THRESH=35x35 OFFBLAS_DGESDD_THRESH=71x70"), [1, 0, 1]);
    assert_eq!(went("OFFBLAS_MODE=threshold OFFBLAS_DGEMM_THRESH=36x35"), [0; 3]);
    // A threshold of its own also sends the recursion's updates.
    let run = steps("solve").on(Target::Cuda).unset("OFFBLAS_SKIP");
    assert_eq!(
        run.envs("OFFBLAS_MODE=threshold OFFBLAS_DGEMM_THRESH=1e9 OFFBLAS_DGESV_THRESH=70x70").ok().counts("dgesv"),
        [0, 1, 0]
    );
}

on_each!(threads_may_call_at_once: Cuda Oneapi);
fn threads_may_call_at_once(target: Target) {
    assert_eq!(steps("threads").on_solver(target).ok().counts("dsyevd"), [0, 30, 0]);
}

#[test]
#[ignore = "needs tests/setup"]
fn a_program_with_no_lapack_gets_the_machines_or_a_message() {
    let program = build::program("routines.c", &format!("-Wl,--no-as-needed {} -lm -pthread", build::library()));
    let run = || Run::new(&program, "eigh unrouted");
    assert_eq!(run().env("OFFBLAS_SYSROOT", "/").ok().counts("dpstrf"), [1, 0, 0]);
    run().exits(1).says(&["called dsyevd", "Install one"]);
}

#[test]
#[ignore = "needs tests/setup"]
fn a_heavy_routine_that_is_not_routed_is_timed() {
    let report = steps("unrouted").on_solver(Target::Cuda).ok().report();
    let tally = &report["routines"]["dpstrf"];
    assert!(tally["host_seconds"].as_f64().unwrap() > 0.0 && tally["reasons"]["not_routed"] == 1, "{tally}");
}

on_each!(selftest_checks_every_lapack_routine: Cuda Rocm6 Oneapi);
fn selftest_checks_every_lapack_routine(target: Target) {
    let result =
        Run::command("selftest --json").with_solver(target).env("OFFBLAS_BACKEND", target.backend()).ok().json();
    let rows = result["drivers"].as_array().unwrap();
    assert_eq!(rows.len(), lapack_routines(target).count());
    assert!(rows.iter().all(|row| row["on_device"] == row["cases"]), "{result}");
}

#[test]
#[ignore = "needs tests/setup"]
fn selftest_fails_on_a_solver_that_is_wrong() {
    for honest in [0, 1] {
        let run = Run::command("selftest --backend cuda").with_solver(Target::Cuda).env("MOCK_SOLVER_CORRUPT", "geqrf");
        let stdout = run.env("MOCK_HONEST_SOLVES", honest).exits(1).stdout;
        assert!(stdout.lines().any(|line| line.contains("sgeqrf") && line.contains("FAILED")), "{stdout}");
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn bench_times_every_family() {
    let run = Run::command("bench --json --backend cuda --types d --up-to 256").with_solver(Target::Cuda);
    let result = run.path(&system("openblas-pthread")).ok().json();
    let is_timed = |row: &&serde_json::Value| row["cpu_seconds"].is_f64() && row["offblas_seconds"].is_f64();
    assert_eq!(result["drivers"].as_array().unwrap().iter().filter(is_timed).count(), 10, "{result}");
}

#[test]
fn explain_prices_a_routine_whole() {
    let explained = Run::command("explain dsyevd 8192 8192 0 --gpu H200 --json").ok().json();
    let seconds = explained["device_seconds"].as_f64().unwrap();
    assert!(explained["route"] == "device" && (0.55..0.65).contains(&seconds), "{explained}");
    let route = |call: &str| Run::command(&format!("explain {call} --gpu H200 --json")).ok().json()["route"].clone();
    assert_eq!(["dorgqr 8192 8192 0", "dgels 8192 8192 0", "dgesdd 0 9 0"].map(route), ["device", "host", "host"]);
}
