//! `offblas advise`, and the times in the report that it goes by.

use crate::programs::{python, r};
use crate::support::build::{source, system};
use crate::support::run::{Run, Target};
use offblas::model::gpus::GPUS;
use serde_json::{Value, json};

/// A run of `wall_seconds` on 16 threads that spent `seconds` in so many calls of one shape.
fn report(routine: &str, [m, n, k]: [u64; 3], calls: u64, seconds: f64, wall_seconds: f64) -> Value {
    let flops = 2.0 * (m * n * k * calls) as f64;
    json!({
        "format": 1, "mode": "never", "devices": [], "processes": 1, "threads": 16, "wall_seconds": wall_seconds,
        "routines": { routine: { "host": calls, "host_seconds": seconds, "host_flops": flops } },
        "shapes": [{ "routine": routine, "m": m, "n": n, "k": k, "calls": calls, "flops": flops, "seconds": seconds }],
    })
}

fn advise(report: &Value, options: &str) -> Run {
    Run::command(&format!("advise r.json {options}")).file("r.json", report.to_string())
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}

#[test]
fn the_prediction_is_the_models_price_plus_the_start_and_the_rest_of_the_run() {
    // 100 products at 100 GFLOPS, in a run that does something else for 100 s.
    let run = report("dgemm", [8192; 3], 100, 1099.5, 1199.5);
    let advice = advise(&run, "--json").ok().json();
    let gpus = advice["gpus"].as_array().unwrap();
    assert!((number(&advice["blas_share"]) - 1099.5 / 1199.5).abs() < 1e-9 && gpus.len() == GPUS.len(), "{advice}");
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
fn thresholds_advised_on_a_machine_with_no_gpu_offload_the_same_job() {
    let job = || Run::scenario("repeat:1100:4 repeat:70:50");
    let mut measured = job().ok().report();
    // However fast this machine is, the job is long enough to pay for a start.
    let slower = |value: &mut Value| *value = (100.0 * number(value)).into();
    slower(&mut measured["wall_seconds"]);
    slower(&mut measured["routines"]["dgemm"]["host_seconds"]);
    slower(&mut measured["shapes"][0]["seconds"]);
    let ended = advise(&measured, "--gpu H100").ok();
    assert!(ended.stdout.contains("These are predictions"), "{ended}");
    let exports = ended.stdout.lines().filter_map(|line| line.strip_prefix("export "));
    let [host, device, _] = exports.fold(job().on(Target::Cuda), Run::envs).ok().counts("dgemm");
    assert!(host + device == 54 && [4, 54].contains(&device) && ended.stdout.contains("=threshold"), "{ended}");
}

#[test]
fn a_solve_that_stays_with_its_lapack_is_timed_once_and_advised_on() {
    let wheels = python("python", "factor").ok().report();
    let reference =
        r().env("R_LD_LIBRARY_PATH", format!("{}:{}:/usr/lib/R/lib", system("blas"), system("lapack"))).ok().report();
    // The reference LAPACK calls level 3 by name: those calls count, but their time is the driver's.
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
    assert_eq!(page.matches("&lt;/title&gt;&lt;script").count(), 3, "{page}");
    assert!(
        ["<script", "<b>", "<link", "<img", "href", "url(", "NaN"].iter().all(|part| !page.contains(part)),
        "{page}"
    );
    assert!(["predicted on the GPU", "and stays there", "<polyline"].iter().all(|part| page.contains(part)), "{page}");
}

#[test]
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
    advise(&changed("routine", "dgeqrf".into()), "").warns(&["dgeqrf", "unknown routine"]);
}

#[test]
fn bad_input_is_named_and_nothing_is_lost() {
    let good = report("dgemm", [4000; 3], 100, 128.0, 200.0);
    advise(&good, "missing.json").exits(1).says(&["missing.json", "No such file"]);
    advise(&good, "cut.json").file("cut.json", "{\"format\": 1").exits(1).says(&["cut.json", "corrupt"]);
    advise(&json!({ "format": 2 }), "").exits(1).says(&["r.json", "newer"]);
    advise(&good, "--gpu Abacus").exits(2).says(&["Abacus", "H100"]);
    advise(&good, "--html /dev/null/page.html").exits(1).says(&["cannot write /dev/null/page.html"]);
    let ended = advise(&good, "--html ./r.json").exits(1).says(&["would overwrite"]);
    assert_eq!(ended.json_file("r.json"), good);
}
