//! `offblas advise`, and the times in the report that it goes by.

use crate::programs::{python, r};
use crate::support::build::{self, source, system};
use crate::support::run::{Run, Target};
use offblas::op::{Jobs, Problem};
use offblas::policy::gpus;
use offblas::routine::{Elem, LapackKind};
use serde_json::{Value, json};

/// A run of `wall_seconds` on 16 threads that spent `seconds` in so many calls of one shape.
pub fn report(routine: &str, [m, n, k]: [u64; 3], calls: u64, seconds: f64, wall_seconds: f64) -> Value {
    let flops = 2.0 * (m * n * k * calls) as f64;
    json!({
        "format": 1, "mode": "never", "devices": [], "processes": 1, "threads": 16, "wall_seconds": wall_seconds,
        "routines": { routine: { "host": calls, "host_seconds": seconds, "host_flops": flops } },
        "shapes": [{ "routine": routine, "m": m, "n": n, "k": k, "calls": calls, "flops": flops, "seconds": seconds }],
    })
}

pub fn advise(report: &Value, options: &str) -> Run {
    Run::command(&format!("advise r.json {options}")).file("r.json", report.to_string())
}

pub fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}

#[test]
fn a_report_of_very_many_shapes_is_priced_by_its_heaviest_groups_and_loses_no_time() {
    let mut run = report("dgemm", [100; 3], 20_000, 200.0, 300.0);
    let shape = |index: u64| {
        let [m, n, k] = [index % 29, index / 29 % 29, index / 29 / 29].map(|step| 100 + 12 * step * step);
        json!({ "routine": "dgemm", "m": m, "n": n, "k": k, "calls": 1, "flops": 2 * m * n * k, "seconds": 0.01 })
    };
    run["shapes"] = (0..20_000).map(shape).collect();
    let ended = advise(&run, "--json --html page.html --gpu H100").exits(0).says(&["too many shapes"]);
    let unpriced = number(&ended.json()["unpriced_seconds"]["dgemm"]);
    assert!((100.0..200.0 - 2.56).contains(&unpriced), "{unpriced}");
    assert!(ended.run.read("page.html").unwrap().matches("<circle").count() < 300);
}

#[test]
fn the_prediction_is_the_models_price_plus_the_start_and_the_rest_of_the_run() {
    // 100 products at 100 GFLOPS, in a run that does something else for 100 s.
    let run = report("dgemm", [8192; 3], 100, 1099.5, 1199.5);
    let advice = advise(&run, "--json").ok().json();
    let gpus = advice["gpus"].as_array().unwrap();
    assert!(
        (number(&advice["blas_share"]) - 1099.5 / 1199.5).abs() < 1e-9 && gpus.len() == gpus::all().len(),
        "{advice}"
    );
    assert!(gpus.is_sorted_by_key(|gpu| number(&gpu["predicted_seconds"])), "{advice}");

    let named = |name: &str| gpus.iter().find(|gpu| gpu["name"] == name).unwrap();
    let explain = Run::command("explain dgemm 8192 8192 8192 --gpu H100 --json");
    let expected = 100.0 + 0.5 + 100.0 * number(&explain.ok().json()["device_seconds"]);
    assert!((number(&named("H100")["predicted_seconds"]) - expected).abs() < 0.01, "{expected} {advice}");
    assert!((number(&named("H100")["predicted_speedup"]) - 1199.5 / expected).abs() < 0.01, "{advice}");
    // This card has no doubles.
    assert_eq!((&named("Arc A770")["predicted_speedup"], &named("Arc A770")["thresholds"]), (&json!(1.0), &json!({})));
}

#[test]
fn a_short_or_thin_run_is_told_that_no_gpu_helps() {
    for run in [report("dgemm", [2000; 3], 1, 0.2, 0.3), report("dgemm", [4096, 4096, 4], 100_000, 100.0, 100.0)] {
        let ended = advise(&run, "--gpu h100 --gpu rtx4090").ok();
        assert!(ended.stdout.contains("No GPU above") && ended.stdout.matches("1.00x").count() == 2, "{ended}");
    }
}

#[test]
fn the_reports_of_many_ranks_add_up_and_the_threshold_parts_gains_from_losses() {
    let (large, thin) =
        (report("dgemm", [4000; 3], 100, 128.0, 200.0), report("dgemm", [300, 300, 4], 1_000_000, 20.0, 200.0));
    let names: Vec<_> = (0..64).map(|rank| format!("r{rank}.json")).collect();
    let run = Run::command(&format!("advise --json --gpu H100 {}", names.join(" ")));
    let run =
        names.iter().zip([&large, &thin].iter().cycle()).fold(run, |run, (name, of)| run.file(name, of.to_string()));
    let advice = run.ok().json();
    assert_eq!(["processes", "wall_seconds", "blas_seconds"].map(|key| number(&advice[key])), [64.0, 12800.0, 4736.0]);
    let threshold = number(&advice["gpus"][0]["thresholds"]["OFFBLAS_DGEMM_THRESH"]);
    assert!(300.0 * 300.0 < threshold && threshold <= 4000.0 * 4000.0, "{advice}");
}

#[test]
#[ignore = "needs tests/setup"]
fn thresholds_advised_on_a_machine_with_no_gpu_offload_the_same_job() {
    let job = || Run::scenario("repeat:1100:4 repeat:70:50");
    let mut measured = job().ok().report();
    // However fast this machine is, the job is long enough to pay for a start.
    let slower = |value: &mut Value| *value = (100.0 * number(value)).into();
    slower(&mut measured["wall_seconds"]);
    slower(&mut measured["routines"]["dgemm"]["host_seconds"]);
    slower(&mut measured["shapes"][0]["seconds"]);
    let ended = advise(&measured, "--gpu H100 --thresholds").ok();
    assert!(ended.stdout.contains("These are predictions"), "{ended}");
    let exports = ended.stdout.lines().filter_map(|line| line.strip_prefix("export "));
    let [host, device, _] = exports.fold(job().on(Target::Cuda), Run::envs).ok().counts("dgemm");
    assert!(host + device == 54 && device == 4 && ended.stdout.contains("=threshold"), "{ended}");
}

#[test]
#[ignore = "needs tests/setup"]
fn a_solve_that_stays_with_its_lapack_is_timed_once_and_advised_on() {
    let wheels = python("python", "factor").ok().report();
    let reference =
        r().env("R_LD_LIBRARY_PATH", format!("{}:{}:/usr/lib/R/lib", system("blas"), system("lapack"))).ok().report();
    // The reference LAPACK calls level 3 by name: those calls count, but their time is the routine's.
    assert!(number(&reference["routines"]["dtrsm"]["host"]) > 0.0, "{reference}");
    assert_eq!(reference["routines"]["dtrsm"]["host_seconds"], 0.0);
    for run in [wheels, reference] {
        assert!(number(&run["routines"]["dgesv"]["host_seconds"]) > 0.0, "{run}");
        let advice = advise(&run, "--json").ok().json();
        assert!((1e-6..=number(&advice["wall_seconds"])).contains(&number(&advice["blas_seconds"])), "{advice}");
    }

    // An LU at 100 GFLOPS gains, but less than a product of the same time: its panels stay.
    let mut lu = report("dgetrf", [20000; 3], 1, 53.3, 54.0);
    lu["shapes"][0]["flops"] = 5.33e12.into();
    let [lu, gemm] = [lu, report("dgemm", [13860; 3], 1, 53.3, 54.0)]
        .map(|run| number(&advise(&run, "--json --gpu H100").ok().json()["gpus"][0]["predicted_speedup"]));
    assert!(2.0 < lu && lu < gemm, "{lu} {gemm}");
}

#[test]
fn the_page_is_self_contained_and_names_in_it_stay_text() {
    let name = r#"</title><script src="x">&'"#;
    let mut run = report("dgemm", [4000; 3], 100, 128.0, 200.0);
    run["host_blas"] = json!([name]);
    run["devices"] = json!([{ "backend": "cuda", "name": name }]);
    run["shapes"].as_array_mut().unwrap().extend([
        json!({ "routine": name, "m": 1, "n": 1, "k": 1, "calls": 1, "flops": 2.0, "seconds": 1.0 }),
        report("dgemm", [300, 300, 4], 1_000_000, 20.0, 0.0)["shapes"][0].take(),
    ]);
    let ended = Run::command("advise <b>.json --html out/page.html").file("<b>.json", run.to_string()).exits(0);
    let page = ended.run.read("out/page.html").unwrap();
    assert_eq!(page.matches("title&gt;&lt;script").count(), 4, "{page}");
    assert!(
        ["<script", "<b>", "<link", "<img", "href", "url(", "NaN"].iter().all(|part| !page.contains(part)),
        "{page}"
    );
    assert!(["predicted on the GPU", "and stays there", "<polyline"].iter().all(|part| page.contains(part)), "{page}");
}

#[test]
#[ignore = "needs tests/setup"]
fn odd_reports_get_an_answer() {
    let stored = serde_json::from_slice(&std::fs::read(source("tests/fixtures/report-1.json")).unwrap()).unwrap();
    let changed = |key: &str, value: Value| {
        let mut run = report("dgetrf", [4000; 3], 100, 128.0, 200.0);
        run["shapes"][0][key] = value;
        run
    };
    let reports = [
        (stored, "used a device already"),
        (json!({ "format": 1, "mode": "never", "devices": [], "routines": {} }), "holds no times"),
        (Run::scenario("repeat:8:1000 sleep:30").ok().report(), "None of the run's 1000 calls"),
        (changed("m", 0.into()), "No GPU above"),
        (changed("seconds", (-1).into()), "None of"),
        (changed("seconds", 1e300.into()), "of the run"),
        (changed("flops", 1e300.into()), "of the run"),
        (changed("flops", 1e-300.into()), "of the run"),
    ];
    for (run, answer) in reports {
        let ended = advise(&run, "--html page.html").ok();
        assert!(
            ended.stdout.contains(answer) && !ended.run.read("page.html").unwrap().contains("NaN"),
            "{run} {ended}"
        );
    }
    advise(&changed("m", u64::MAX.into()), "").warns(&["dgetrf", "impossible size"]);
    advise(&changed("routine", "dlater".into()), "").warns(&["dlater", "unknown routine"]);
}

#[test]
fn bad_input_is_named_and_nothing_is_lost() {
    let good = report("dgemm", [4000; 3], 100, 128.0, 200.0);
    advise(&good, "missing.json").exits(1).says(&["missing.json", "No such file"]);
    advise(&good, "cut.json").file("cut.json", "{\"format\": 1").exits(1).says(&["cut.json", "corrupt"]);
    advise(&json!({ "format": 2 }), "").exits(1).says(&["r.json", "newer"]);
    advise(&good, "--gpu Abacus").exits(2).says(&["Abacus", "offblas gpus"]);
    advise(&good, "--html /dev/null/page.html").exits(1).says(&["cannot write /dev/null/page.html"]);
    let ended = advise(&good, "--html ./r.json").exits(1).says(&["would overwrite"]);
    assert_eq!(ended.json_file("r.json"), good);
}

fn predicted(advice: &Value) -> f64 {
    number(&advice["gpus"][0]["predicted_seconds"])
}

#[test]
#[ignore = "needs tests/setup"]
fn the_time_that_threads_slept_is_never_advised_away() {
    let threads = Run::new(&build::program("threads_then_sleep.c", &flags_for_blas()), "").path(&system("blas"));
    let run = threads.ok().report();
    assert!(number(&run["shapes"][0]["thread_seconds"]) > number(&run["shapes"][0]["seconds"]), "{run}");
    let advice = advise(&run, "--json").ok().json();
    let least = number(&advice["gpus"][0]["elapsed_range_seconds"][0]);
    assert!(3.0 <= least && least <= predicted(&advice) + 0.01 && predicted(&advice) < number(&run["wall_seconds"]));
}

fn flags_for_blas() -> String {
    format!("{} -pthread", system("blas/libblas.so.3"))
}

#[test]
fn one_sentence_leads_and_says_why_not() {
    let with = |mut run: Value, routine: &str, reason: &str| {
        run["routines"][routine]["reason_seconds"] = json!({ reason: run["routines"][routine]["host_seconds"] });
        run
    };
    let cases = [
        (report("dgemm", [4000; 3], 100, 128.0, 200.0), "A GPU would help: on the "),
        (report("dgemm", [4000; 3], 10, 12.8, 2000.0), "A GPU would not help, because only 1 % of the run"),
        (report("dgemm", [2000; 3], 1, 0.2, 0.3), "repaid the GPU's start."),
        (report("dgemm", [4096, 4096, 4], 100_000, 100.0, 100.0), "copies included"),
        (with(report("dgees", [4000; 3], 1, 80.0, 100.0), "dgees", "not_routed"), "80 % of the run is in routines"),
        (report("dlater", [64; 3], 1000, 80.0, 100.0), "Only a trial can tell"),
    ];
    for (run, expected) in cases {
        let ended = advise(&run, "").exits(0);
        let first = ended.stdout.lines().next().unwrap();
        assert!(first.contains(expected) && first.ends_with('.') && !first.contains(". "), "{ended}");
    }
}

#[test]
fn a_few_cards_are_shown_with_a_range_and_all_gives_the_rest() {
    let run = report("dgemm", [4000; 3], 100, 128.0, 200.0);
    let rows = |options| {
        advise(&run, options).ok().stdout.lines().filter(|line| line.contains("x  ") && line.contains(" to ")).count()
    };
    assert_eq!(["", "--all"].map(rows), [6, gpus::all().len()]);
    for (driver_says, name) in [
        ("NVIDIA B200", "B200"),
        ("NVIDIA GB200", "GB200"),
        ("NVIDIA RTX PRO 6000 Blackwell Server Edition", "RTX PRO 6000"),
        ("NVIDIA RTX A6000", "A6000"),
    ] {
        assert_eq!(advise(&run, "--json --gpu").arg(driver_says).ok().json()["gpus"][0]["name"], name);
    }
    for unknown in ["RTX 6000 Ti", "Quadro RTX 6000", "B900"] {
        assert!(advise(&run, "--gpu").arg(unknown).exits(2).says(&["rates are not known"]).stdout.is_empty());
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn ranks_that_share_a_card_gain_less() {
    let job = Run::scenario("repeat:70:2").envs("OMPI_COMM_WORLD_LOCAL_RANK=0 OMPI_COMM_WORLD_LOCAL_SIZE=16");
    let mut rank = report("dgemm", [8192; 3], 100, 1099.5, 1099.5);
    rank["local_ranks"] = job.ok().report()["local_ranks"].take();
    let [shared, own] =
        ["1", "16"].map(|gpus| advise(&rank, "--json --gpu A100 --gpus-per-node").arg(gpus).ok().json());
    assert_eq!([&shared["processes_per_gpu"], &own["processes_per_gpu"]], [16, 1]);
    // The card's peak is 19.5 TFLOPS, for all 16 together.
    assert!(predicted(&shared) > 16.0 * 110.0 / 19.5 && predicted(&own) < 10.0, "{shared} {own}");
}

#[test]
fn a_routine_is_priced_whole_with_its_job() {
    let device_seconds =
        Run::command("explain dsyevd 8192 8192 0 --gpu H200 --json").ok().json()["device_seconds"].take();
    let mut run = report("dsyevd", [8192, 8192, 0], 10, 243.0, 243.0);
    let problem = Problem::shaped(Elem::D, LapackKind::Syevd, [8192, 8192, 0]);
    run["shapes"][0]["flops"] = (10.0 * problem.flops()).into();
    let with_vectors = predicted(&advise(&run, "--json --gpu H200").ok().json());
    assert!((0.5..1.0).contains(&(with_vectors - 10.0 * number(&device_seconds))), "{with_vectors} {device_seconds}");
    let values_alone = problem.with_jobs(Jobs::NONE);
    run["shapes"][0]["job"] = values_alone.job().into();
    run["shapes"][0]["flops"] = (10.0 * values_alone.flops()).into();
    // Those fewer flops are still ten calls.
    let without = predicted(&advise(&run, "--json --gpu H200").ok().json());
    assert!((0.75..1.01).contains(&(without / with_vectors)), "{without} {with_vectors}");

    let mut lu = report("dgetrf", [300_000, 300_000, 0], 1, 18_000.0, 18_000.0);
    lu["shapes"][0]["flops"] = 1.8e16.into();
    // No card holds it, and its updates take an H200 at least 269 s.
    assert!((269.0..9000.0).contains(&predicted(&advise(&lu, "--json --gpu H200").ok().json())));
}

#[test]
#[ignore = "needs tests/setup"]
fn keeping_is_advised_only_for_a_matrix_that_comes_back_and_on_a_condition() {
    let script = "import numpy as np, scipy.linalg as la
a, x, b = np.ones((2000, 2000)), np.ones(2000), np.ones((2000, 8))
for _ in range(10): a @ x, a @ b
la.eigh(np.eye(300), eigvals_only=True, driver='evd'); la.schur(np.eye(300))";
    let mut run = Run::new(&build::dependency("python/bin/python"), "-c").arg(script).ok().report();
    let shape = |run: &Value, routine: &str| {
        let found = run["shapes"].as_array().unwrap().iter().find(|shape| shape["routine"] == routine);
        found.unwrap_or_else(|| panic!("no {routine} in {run}")).clone()
    };
    assert_eq!([&shape(&run, "dgemv")["repeats"], &shape(&run, "dgemm")["repeats"]], [9, 9]);
    assert!(
        shape(&run, "dsyevd")["job"].is_string() && run["routines"]["dgees"]["reason_seconds"]["not_routed"].is_f64()
    );

    run = report("dgemv", [20_000, 1, 20_000], 5000, 200.0, 210.0);
    assert!(advise(&run, "").ok().stdout.starts_with("A GPU would not help"));
    run["shapes"][0]["repeats"] = 4999.into();
    let text = advise(&run, "").ok().stdout;
    assert!(
        text.starts_with("A GPU would help only with OFFBLAS_KEEP=1, and if") && text.contains("export OFFBLAS_KEEP=1")
    );
    let advice = advise(&run, "--json --gpu H200").ok().json();
    // The card reads those 3.2 GB in no less than 0.67 ms.
    let kept = number(&advice["gpus"][0]["with_keep"]["predicted_seconds"]);
    assert!(predicted(&advice) == 210.0 && (13.3..20.0).contains(&kept), "{advice}");
}

#[test]
fn a_report_may_come_through_a_slow_pipe() {
    let script = format!(
        "gzip r.json; {0} advise <(sleep 0.2; zcat r.json.gz); (sleep 0.2; zcat r.json.gz) | {0} advise -",
        build::COMMAND
    );
    let run = Run::bare("bash", "-ec").arg(&script);
    let ended = run.file("r.json", report("dgemm", [4000; 3], 100, 128.0, 200.0).to_string()).ok();
    assert_eq!(ended.stdout.matches("A GPU would help").count(), 2, "{ended}");
}
