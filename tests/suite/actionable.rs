//! Advice that can be acted on: what it is compared with, what it assumes, and what it tells the reader to do.

use crate::advise::{advise, number, report};
use crate::support::machine::Machine;
use crate::support::run::Run;
use serde_json::{Value, json};

fn large() -> Value {
    report("dgemm", [4000; 3], 100, 128.0, 200.0)
}

fn with_shape(mut run: Value, mut other: Value) -> Value {
    run["shapes"].as_array_mut().unwrap().push(other["shapes"][0].take());
    run
}

fn first_line(run: Run) -> String {
    run.ok().stdout.lines().next().unwrap().into()
}

#[test]
fn auto_is_advised_and_thresholds_come_only_on_request() {
    let plain = advise(&large(), "--html page.html").ok();
    assert!(plain.stdout.ends_with("export OFFBLAS_MODE=auto\n") && !plain.stdout.contains("THRESH"), "{plain}");
    assert!(!plain.run.read("page.html").unwrap().contains("hreshold"));
    assert!(advise(&large(), "--thresholds").ok().stdout.contains("export OFFBLAS_DGEMM_THRESH=11000000"));
}

#[test]
fn no_threshold_takes_a_call_that_would_be_slower() {
    let threshold = |run: &Value| advise(run, "--json --gpu H200").ok().json()["gpus"][0]["thresholds"].take();
    // A small output with a long K gains, but products that are too small to be listed may have a larger one.
    assert_eq!(threshold(&report("dgemm", [200, 200, 1_000_000], 100, 100.0, 110.0)), json!({}));
    for thin in [report("dgemm", [5000, 5000, 2], 1, 0.001, 0.0), report("dgees", [4000; 3], 1, 1.0, 0.0)] {
        let run = with_shape(large(), thin);
        assert_eq!(threshold(&run), json!({}));
        assert!(advise(&run, "--thresholds").ok().stdout.ends_with("export OFFBLAS_MODE=auto\n"));
    }
}

#[test]
fn the_cpu_is_named_and_more_cores_come_first_where_they_give_most_of_the_gain() {
    let mut run = large();
    (run["threads"], run["cores"], run["host_blas"]) = (1.into(), 32.into(), json!(["/lib/openblas/libblas.so.3"]));
    let text = advise(&run, "").ok().stdout;
    assert!(text.starts_with("More cores would give most of a GPU's gain: on 32 cores"), "{text}");
    assert!(text.contains("as the run had it: openblas/libblas.so.3 on 1 thread.\n"), "{text}");

    let [one, many] =
        ["--cores 1", "--cores 32"].map(|cores| advise(&run, &format!("--json --gpu H200 {cores}")).ok().json());
    // The 72 s outside BLAS stay, and 32 cores are at most 32 times as fast.
    assert!(one["elapsed_seconds"] == 200.0 && (76.0..85.0).contains(&number(&many["elapsed_seconds"])), "{many}");
    assert!(one["helps"] == true && many["helps"] == false && many["host_threads"] == 32, "{many}");
    assert!(advise(&run, "--cores 32").ok().stdout.contains("a tuned BLAS on 32 cores"));
    advise(&run, "--cores 0").exits(2).says(&["--cores"]);
}

#[test]
#[ignore = "needs tests/setup"]
fn a_run_on_the_reference_blas_is_told_of_a_tuned_one_first() {
    let mut run = Run::scenario("repeat:600:2").ok().report();
    assert_eq!((&run["host_threads"], &run["host_is_tuned"]), (&json!(1), &json!(false)));
    for place in
        ["/wall_seconds", "/routines/dgemm/host_seconds", "/shapes/0/seconds", "/shapes/0/flops", "/shapes/0/calls"]
    {
        let value = run.pointer_mut(place).unwrap();
        *value = value.as_u64().map_or_else(|| json!(1000.0 * number(value)), |count| json!(1000 * count));
    }
    let text = advise(&run, "").ok().stdout;
    assert!(text.starts_with("A tuned BLAS, such as OpenBLAS, would give most"), "{text}");
    assert!(text.contains("blas/libblas.so.3, which is not a tuned BLAS, on 1 thread"), "{text}");
}

#[test]
fn each_cards_time_has_its_parts_and_a_card_that_stays_idle_says_why() {
    let twelve = report("dgemm", [1500; 3], 12, 1.4, 1.5);
    let text = advise(&twelve, "--gpu H200 --gpu MI300X --gpu rtx5090 --gpu A770").ok().stdout;
    let row = |name: &str| text.lines().find(|line| line.trim_start().starts_with(name)).unwrap();
    assert!(["start", "copies", "kernels", "rest"].iter().all(|part| row("GPU").contains(part)), "{text}");
    assert!(
        row("MI300X").contains("would not repay its start of 3.00 s") && row("Arc A770").contains("no doubles"),
        "{text}"
    );
    assert!(row("RTX 5090").ends_with("doubles are emulated") && row("H200").ends_with(" s"), "{text}");

    for gpu in advise(&large(), "--json").ok().json()["gpus"].as_array().unwrap() {
        let parts = ["start", "copy", "kernel", "rest"].map(|part| number(&gpu["parts"][format!("{part}_seconds")]));
        let is_used = number(&gpu["predicted_speedup"]) > 1.0;
        assert!((parts.iter().sum::<f64>() - number(&gpu["predicted_elapsed_seconds"])).abs() < 1e-6, "{gpu}");
        assert!(parts[..3].iter().all(|&part| (part > 0.0) == is_used) && parts[3] > 71.99, "{gpu}");
    }
}

#[test]
fn the_machines_own_gpu_leads_and_otherwise_a_gaming_card() {
    let on = |name: &str| {
        let machine = Machine::new().nvidia(name);
        first_line(advise(&large(), "").env("OFFBLAS_SYSROOT", machine.root()))
    };
    assert!(on("NVIDIA GeForce RTX 3080").starts_with("This machine's GPU would help: on the RTX 3080 "));
    let fast_cpu = report("dgemm", [4000; 3], 100, 3.0, 3.5);
    let machine = Machine::new().nvidia("NVIDIA GeForce RTX 3050");
    let line = first_line(advise(&fast_cpu, "").env("OFFBLAS_SYSROOT", machine.root()));
    assert!(line.starts_with("This machine's RTX 3050 would not help"), "{line}");
    for options in ["", "--all"] {
        assert!(first_line(advise(&large(), options)).starts_with("A GPU would help: on the RTX 4070 "));
    }
}

#[test]
fn batches_rs_qr_symmetric_solves_and_geevx_are_priced() {
    let mut batches = report("dgemm_batch", [256; 3], 100, 80.0, 100.0);
    batches["shapes"][0]["flops"] = (100.0 * 2000.0 * 2.0 * 256_f64.powi(3)).into();
    let others = [("dqrdc2", [20_000, 800, 0]), ("dsysv", [9000, 9000, 1]), ("dgeevx", [2000, 2000, 0])];
    for run in others.map(|(routine, sizes)| report(routine, sizes, 10, 80.0, 100.0)).into_iter().chain([batches]) {
        let advice = advise(&run, "--json --gpu H200").ok().json();
        assert!(advice["helps"] == true && advice["unpriced_seconds"] == json!({}), "{run} {advice}");
        // 200,000 members are 315 GB, which no link moves in less than 4 s.
        let on_gpu = number(&advice["gpus"][0]["predicted_elapsed_seconds"]) - 20.0;
        assert!(on_gpu > 4.0 || run["shapes"][0]["m"] != 256, "{advice}");
    }
}

#[test]
fn a_shape_means_the_same_in_explain_and_a_size_that_would_be_ignored_is_refused() {
    let explained = Run::command("explain dgemv 6000 1 6000 --gpu H200 --json").ok().json();
    // Its 288 MB cannot cross the link in under 5 ms.
    assert!(number(&explained["device_seconds"]) > 0.005, "{explained}");
    for (call, rule) in [("dgemv 6000 6000 1", "N is 1"), ("dpotrf 90 80 0", "square"), ("dgetrf 90 90 90", "K is 0")] {
        assert!(Run::command(&format!("explain {call}")).exits(2).says(&[rule]).stdout.is_empty());
    }
}

#[test]
fn the_page_says_in_words_which_calls_gain_before_its_plot() {
    let run = with_shape(large(), report("dgemm", [300, 300, 4], 1_000_000, 20.0, 0.0));
    let page = advise(&run, "--html page.html").ok().run.read("page.html").unwrap();
    let parts = ["The 100 calls of dgemm at 4000 x 4000 x 4000 would be ", "which took 20.0 s, would stay", "<svg"];
    let places = parts.map(|part| page.find(part).unwrap_or_else(|| panic!("no {part:?} in {page}")));
    assert!(places.is_sorted(), "{page}");
}
