//! Doubles that cuBLAS builds from integers. The mock really computes them so.

use crate::auto::tuned;
use crate::faults::{LATE, LOST, OUT_OF_MEMORY};
use crate::netlib::{passes, tester};
use crate::support::build;
use crate::support::machine::Machine;
use crate::support::run::{Ended, Run, Target};
use serde_json::{Value, json};

const GAMING_CARD: &str = "NVIDIA GeForce RTX 5080";
const MIB: u64 = 1 << 20;
/// The products of one type's first use that the dynamic control emulates.
const FIRST_USE_PRODUCTS: u64 = 1;

/// On a card and a cuBLAS that may emulate, with default settings.
fn capable(run: Run) -> Run {
    let run = run.on_solver(Target::Cuda).envs("MOCK_CUBLAS_MINOR=7 MOCK_CAPABILITY=12");
    run.env("MOCK_NAME", GAMING_CARD).env("MOCK_MEMORY", 8192 * MIB)
}

fn eager(run: Run) -> Run {
    capable(run).env("OFFBLAS_EMULATE", "always")
}

/// With a profile that gives the card these rates, and a core 10 GFLOPS.
fn measured_at(run: Run, native_gflops: u32, emulated_gflops: u32) -> Run {
    let mut profile = tuned();
    for (field, value) in [("tuned", json!(true)), ("threads", json!(1)), ("gflops", json!({ "d": 10 }))] {
        profile["host"][field] = value;
    }
    profile["device"] = json!({
        "backend": "cuda", "name": GAMING_CARD, "gflops": { "d": native_gflops }, "link_gbs": 50, "copy_gbs": 20,
        "call_seconds": 1e-4, "start_seconds": 1, "emulated": [{ "type": "d", "order": 4096, "gflops": emulated_gflops }],
    });
    run.file("p.json", profile.to_string()).env("OFFBLAS_PROFILE", "p.json")
}

/// The calls of a routine that the report says were emulated.
fn emulated(ended: &Ended, routine: &str) -> u64 {
    ended.report()["routines"][routine]["emulated"].as_u64().unwrap_or(0)
}

#[test]
#[ignore = "needs tests/setup"]
fn netlibs_testers_pass() {
    for (elem, checks) in [("d", 12), ("z", 18)] {
        let ended = eager(tester(3, elem, false, Some("0 1 5 9"))).exits(0);
        assert_eq!(passes(&ended, 3, elem), checks, "{ended}");
        // So small a triangle is one native kernel.
        for routine in ended.routines().iter().filter(|routine| !routine[1..].starts_with("tr")) {
            assert!(emulated(&ended, routine) > 0 && ended.counts(routine)[2] == 0, "{routine}: {}", ended.report());
        }
        assert!(ended.stat("emulated") > 1000);
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn the_accuracy_suite_passes() {
    let families = "products equations least_squares eigenvalues pencils singular_values general_eigenvalues";
    let ended = eager(Run::python(&format!("accuracy.py 96 dz {families}"))).env("OFFBLAS_PANEL", 8).ok();
    assert!(ended.stdout.trim().parse::<usize>().unwrap() >= 1500 && ended.counts("")[2] == 0, "{ended}");
    for routine in ["dgemm", "zherk", "dgetrf", "zposv", "dgels", "dsyevd", "zgesdd"] {
        assert!(emulated(&ended, routine) > 0, "{routine}: {}", ended.report());
    }
    assert!(ended.stat("emulated") > 1000 && ended.stat("fell_back") > 100);
}

#[test]
#[ignore = "needs tests/setup"]
fn random_calls_agree_with_the_reference() {
    let limits = ["", "OFFBLAS_TILE=33", "OFFBLAS_VERIFY=1", "MOCK_LARGEST_PINNING=49152", "OFFBLAS_ISOLATE=0"];
    for (seed, limits) in limits.into_iter().enumerate() {
        let ended = eager(Run::new(&build::client(), &format!("properties 120 {seed} 90"))).envs(limits).ok();
        assert_eq!(ended.counts("")[1..], [ended.stdout.trim().parse().unwrap(), 0], "{ended}");
        assert!(ended.stat("emulated") > 20, "{limits}");
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn a_tile_comes_back_in_strips_and_a_fault_among_them_is_recovered() {
    let small_blocks = |run: Run| eager(run).envs("MOCK_LARGEST_PINNING=196608 OFFBLAS_LOG=off");
    let ended = small_blocks(Run::scenario("product:300")).ok();
    assert_eq!((emulated(&ended, "dgemm"), ended.stat("most_terms")), (1, 300 * 300 * 300));
    let is_reached = |step: &usize| {
        let fault = [OUT_OF_MEMORY, LOST, LATE][step % 3];
        let ended = small_blocks(Run::scenario(&format!("product:99 arm:{step}:{fault} product:200"))).ok();
        ended.stat("faults") == 1
    };
    assert!((1..).step_by(5).take_while(is_reached).count() > 10);
}

#[test]
#[ignore = "needs tests/setup"]
fn a_fixed_count_of_bits_or_a_lost_nan_is_caught_at_first_use() {
    let run = || eager(Run::python("exponents.py spread"));
    let sound = run().ok();
    assert!(emulated(&sound, "zgemm") > 0 && sound.stat("fell_back") > 6);
    for defect in ["MOCK_FIXED_BITS=55", "MOCK_FIXED_BITS=79", "MOCK_DROPS_SPECIALS=1"] {
        let ended = run().envs(defect).warns(&["emulated dgemm", "using native doubles"]).offloaded("dgemm zgemm");
        assert_eq!(["dgemm", "zgemm"].map(|routine| emulated(&ended, routine)), [0, 0], "{defect}");
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn no_variable_of_cublas_lowers_the_precision() {
    let variables = [
        "CUBLAS_FIXEDPOINT_EMULATION_MANTISSA_BIT_COUNT=20",
        "CUBLAS_EMULATION_SPECIAL_VALUES_SUPPORT_MASK=0",
        "CUBLAS_EMULATE_DOUBLE_PRECISION=1 CUBLAS_FIXEDPOINT_EMULATION_MANTISSA_BIT_COUNT=20",
    ];
    for variable in variables {
        let run = || eager(Run::python("exponents.py spread")).envs(variable);
        assert!(emulated(&run().ok(), "dgemm") > 0, "{variable}");
        // The program's own environment is not ours to change.
        assert_eq!(run().in_process().ok().offloaded("dgemm").stat("emulated"), 0, "{variable}");
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn by_default_the_card_the_release_and_the_shape_decide() {
    let cases = [
        ("product:640", "", 1),
        ("product:640", "OFFBLAS_LEARN=0", 1),
        ("product:1500:1500:64", "", 0),
        ("product:640", "MOCK_NAME=H200 MOCK_CAPABILITY=9", 0),
        ("product:640", "OFFBLAS_EMULATE=0", 0),
        ("product:640", "MOCK_CUBLAS_MINOR=6", 0),
        ("product:640", "MOCK_CAPABILITY=10", 0),
        ("product:640", "MOCK_CAPABILITY=7", 0),
        ("product:640", "OFFBLAS_MEMORY=100M", 0),
    ];
    for (steps, settings, expected) in cases {
        let ended = capable(Run::scenario(steps)).envs(settings).ok().offloaded("dgemm");
        let products = expected * (FIRST_USE_PRODUCTS + 1);
        assert_eq!([emulated(&ended, "dgemm"), ended.stat("emulated")], [expected, products], "{steps} {settings}");
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn the_workspace_is_within_the_budget() {
    // The mock ends a process whose product has less than cuBLAS's manual asks for.
    let ended = eager(Run::scenario("product:2100:1100:20")).env("OFFBLAS_MEMORY", "400M").ok();
    assert!(emulated(&ended, "dgemm") == 1 && (128 * MIB..400 * MIB).contains(&ended.stat("peak")));
}

#[test]
#[ignore = "needs tests/setup"]
fn a_solver_without_the_mode_or_wrong_in_it_computes_natively() {
    let run = || eager(Run::python("accuracy.py 96 d factors")).env("OFFBLAS_PANEL", 8);
    let lacking = run().env("MOCK_SOLVER_LACKS", "emulation").ok();
    let wrong = run().env("MOCK_SOLVER_CORRUPT", "emulation").warns(&["native doubles in the solver"]);
    for ended in [lacking, wrong] {
        assert_eq!(emulated(&ended.offloaded("dgetrf dpotrf"), "dgetrf"), 0);
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn in_auto_lu_takes_emulated_updates_where_those_beat_the_solver() {
    // At these rates that begins at an order that the mock can compute.
    let run = capable(Run::python("large_lu.py")).envs("OFFBLAS_MODE=auto OFFBLAS_LEARN=0 OFFBLAS_LEAST_SAVING=0");
    let ended = measured_at(run, 1, 200).ok();
    assert_eq!([emulated(&ended, "dgetrf"), ended.stat("solver_calls")], [1, 0], "{}", ended.report());
}

#[test]
#[ignore = "needs tests/setup"]
fn doctor_says_that_it_is_on_or_what_to_install() {
    let machine = Machine::new().nvidia(GAMING_CARD);
    let doctor = |arguments, settings| {
        capable(Run::command(arguments)).env("OFFBLAS_SYSROOT", machine.root()).envs(settings).exits(0)
    };
    assert!(doctor("doctor", "").stdout.contains("emulated doubles: on"));
    let script = format!("mkdir lib64; cp {}/libcublas.so.13 lib64/libcublas.so.12", build::cusolver_mock());
    let toolkit = build::once("cuda-12", |folder| _ = build::shell(folder, &script));
    let old_driver = format!("MOCK_DRIVER=12080 CUDA_HOME={toolkit}");
    let cases = [
        ("MOCK_CUBLAS_MINOR=1", "cuBLAS 13.1", Some("nvidia-cublas>=13.7")),
        (&old_driver, "driver is too old", Some("driver to 580")),
        ("OFFBLAS_MEMORY=100M", "workspace", Some("OFFBLAS_MEMORY")),
        ("OFFBLAS_EMULATE=0", "OFFBLAS_EMULATE", None),
        ("MOCK_FIXED_BITS=55", "fail their check", None),
        ("MOCK_NAME=H200 MOCK_CAPABILITY=9 MOCK_CUBLAS_MINOR=1", "gain nothing", None),
    ];
    for (settings, cause, cure) in cases {
        let found = &doctor("doctor --json", settings).json()["emulation"];
        let says = |field: &str, phrase: &str| found[field].as_str().is_some_and(|text| text.contains(phrase));
        assert!(found["on"] == false && says("cause", cause), "{settings}: {found}");
        assert!(cure.map_or(found["cure"].is_null(), |cure| says("cure", cure)), "{settings}: {found}");
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn bench_times_both_kernels_and_a_measured_rate_overrules_the_table() {
    let cases = capable(Run::command("bench --json --types d --up-to 256")).ok().json()["cases"].clone();
    let has_both = |case: &Value| case["kernel_gflops"].is_f64() && case["emulated_kernel_gflops"].is_f64();
    assert!(cases.as_array().unwrap().iter().any(has_both), "{cases}");

    let with_rate = |gflops: u32| {
        emulated(&measured_at(capable(Run::scenario("product:640")), 800, gflops).ok().offloaded("dgemm"), "dgemm")
    };
    assert_eq!([9000, 900].map(with_rate), [1, 0]);
}

#[test]
fn an_rtx_5080_is_predicted_to_gain_eightfold_and_no_more_than_its_published_rate_allows() {
    let explain = |setting| {
        Run::command("explain dgemm 8192 8192 8192 --gpu rtx5080 --host-gflops 800 --json").envs(setting).ok().json()
    };
    let gain = |answer: &Value| answer["host_seconds"].as_f64().unwrap() / answer["device_seconds"].as_f64().unwrap();
    let (default, native) = (explain(""), explain("OFFBLAS_EMULATE=0"));
    assert!(default["emulated"] == true && (8.0..13.4 / 0.8).contains(&gain(&default)), "{default}");
    assert!(native["emulated"] == false && gain(&native) < 1.1, "{native}");
}
