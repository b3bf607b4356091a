//! `auto`, `tune` and `explain`, in real processes.

use crate::support::build::{self, system};
use crate::support::machine::Machine;
use crate::support::run::{Run, Target};
use offblas::config::Mode;
use offblas::routine::{Arg, Entry};
use serde_json::{Value, json};

fn auto(machine: &Machine, steps: &str) -> Run {
    Run::scenario(steps)
        .with(Target::Cuda)
        .env("OFFBLAS_SYSROOT", machine.root())
        .envs("OFFBLAS_MODE=auto MOCK_NAME=H100")
}

#[test]
#[ignore = "needs tests/setup"]
fn offloads_that_would_lose_never_start_the_device() {
    let (machine, weak) = (Machine::new().nvidia("NVIDIA H100 80GB HBM3"), Machine::new().intel_integrated());
    let runs = [
        auto(&machine, "repeat:8:1000000"),
        auto(&machine, "product:4096:4096:4 product:4096:4096:4"),
        auto(&machine, "product:500"),
        auto(&weak, "repeat:1000:30"),
    ];
    for run in runs {
        // On a busy machine the host would be learnt to be slow.
        let ended = run.path(&system("openblas-pthread")).env("OFFBLAS_LEARN", 0).ok();
        assert_eq!((&ended.report()["devices"], ended.run.read("mock.log")), (&json!([]), None));
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn one_large_call_pays_for_the_start() {
    let machine = Machine::new().nvidia("NVIDIA H100 80GB HBM3");
    assert_eq!(auto(&machine, "product:1600").ok().counts("dgemm"), [0, 1, 0]);
}

#[test]
#[ignore = "needs tests/setup"]
fn a_long_call_goes_on_in_pieces_while_the_device_starts_and_the_device_takes_the_rest() {
    let machine = Machine::new().nvidia("NVIDIA H100 80GB HBM3");
    let ended = auto(&machine, "product:3000").env("MOCK_START_MS", 300).ok();
    let tally = &ended.report()["routines"]["dgemm"];
    let [on_host, on_device] = ["host_flops", "device_flops"].map(|field| tally[field].as_f64().unwrap());
    assert!(ended.counts("dgemm") == [0, 1, 0] && on_host > 0.0 && on_device > on_host, "{tally}");
}

#[test]
#[ignore = "needs tests/setup"]
fn a_long_call_does_not_wait_for_a_start_that_outlasts_it() {
    let machine = Machine::new().nvidia("NVIDIA H100 80GB HBM3");
    let ended = auto(&machine, "product:1000").envs("MOCK_START_MS=1000000 OFFBLAS_TIMEOUT=0.3").ok();
    assert_eq!(ended.report()["routines"]["dgemm"]["reasons"], json!({ "not_started": 1 }));
}

#[test]
#[ignore = "needs tests/setup"]
fn a_wrong_guess_on_a_long_call_costs_only_pieces() {
    let mut profile = flattering_pocl();
    profile["host"]["gflops"]["d"] = 40.into();
    let run = Run::scenario("product:2400").path(&system("openblas-pthread")).on(Target::Opencl);
    let run = run.file("p.json", profile.to_string()).envs("OFFBLAS_PROFILE=p.json OFFBLAS_MODE=auto OFFBLAS_STRICT=1");
    let tally = run.ok().offloaded("dgemm").report()["routines"]["dgemm"].clone();
    assert!(tally["device_flops"].as_f64().unwrap() < 0.2 * 2.0 * 2400_f64.powi(3), "{tally}");
}

#[test]
#[ignore = "needs tests/setup"]
fn the_programs_own_cuda_is_still_unstarted_after_an_offload() {
    let machine = Machine::new().nvidia("NVIDIA H100 80GB HBM3");
    // The mock ends a child that starts CUDA after its parent has.
    for steps in
        ["load_runtime product:1000 start_runtime_in_child", "product:1000 start_runtime_in_child start_runtime"]
    {
        auto(&machine, steps).env("OFFBLAS_LEARN", 0).ok().offloaded("dgemm");
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn the_mode_may_change_during_a_call_whose_routine_is_cold() {
    let machine = Machine::new().nvidia("NVIDIA H100 80GB HBM3");
    let always = Mode::ALL.iter().position(|&mode| mode == Mode::Always).unwrap();
    let run = auto(&machine, &format!("change_mode_soon:{always} product:1200"));
    run.envs("MOCK_START_MS=200 MOCK_SLOW_KERNEL=2").ok().offloaded("dgemm");
}

#[test]
#[ignore = "needs tests/setup"]
fn many_calls_start_it_in_the_background_and_are_not_held_up() {
    let machine = Machine::new().nvidia("NVIDIA H100 80GB HBM3");
    // The mock's second kernel is that of the first-use check.
    let ended = auto(&machine, "until_offloaded:400:2").envs("MOCK_START_MS=2000 MOCK_SLOW_KERNEL=2").ok();
    let [host, device, _] = ended.counts("dgemm");
    assert_eq!((device, &ended.report()["routines"]["dgemm"]["reasons"]["not_started"]), (1, &host.into()));
}

#[test]
#[ignore = "needs tests/setup"]
fn without_learning_a_call_goes_by_its_own_saving_however_long_the_start_takes() {
    let machine = Machine::new().nvidia("NVIDIA H100 80GB HBM3");
    // By the priors these save 0.04 s and 0.14 s, and the start takes 0.5 s.
    for start_ms in [0, 1000] {
        let run = auto(&machine, "repeat:400:20 repeat:600:3 repeat:400:1").env("OFFBLAS_LEARN", 0);
        let ended = run.env("MOCK_START_MS", start_ms).ok();
        assert_eq!(ended.counts("dgemm"), [21, 3, 0]);
        assert_eq!(ended.report()["routines"]["dgemm"]["reasons"], json!({ "small_saving": 21 }));
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn a_slow_first_kernel_is_not_learnt_as_the_devices_speed() {
    let machine = Machine::new().nvidia("NVIDIA H100 80GB HBM3");
    // Under strictness the device starts at once. Its third kernel is the program's first.
    let ended = auto(&machine, "repeat:500:12").envs("OFFBLAS_STRICT=1 MOCK_SLOW_KERNEL=3").ok();
    assert!(ended.counts("dgemm")[1] >= 10, "{}", ended.report());
}

#[test]
#[ignore = "needs tests/setup"]
fn a_call_stays_while_the_card_has_room_only_for_tiny_tiles() {
    let machine = Machine::new().nvidia("NVIDIA H100 80GB HBM3");
    // Under strictness the device starts at the first call, and has 1024 MiB free then.
    let run = |steps| auto(&machine, &format!("product:2 {steps}")).in_process().env("OFFBLAS_STRICT", 1);
    let stays = |run: Run| run.ok().report()["routines"]["dgemm"]["reasons"]["unsupported"].as_u64().unwrap_or(0);
    assert_eq!(stays(run("occupy:1020 product:600")), 1);
    assert_eq!(stays(run("product:600").env("MOCK_LARGEST_BUFFER", 100_000)), 1);

    // The room comes back, a plan still fits, tiles are still large, or the mode does not ask what is faster.
    run("occupy:1020 product:600 occupy:0 product:600").ok().offloaded("dgemm");
    for steps in ["occupy:1010 product:500", "occupy:998 product:1200"] {
        assert_eq!(run(steps).ok().counts("dgemm"), [1, 1, 0], "{steps}");
    }
    assert_eq!(run("occupy:1020 product:600").env("OFFBLAS_MODE", "always").ok().counts("dgemm"), [0, 2, 0]);
}

#[test]
#[ignore = "needs tests/setup"]
fn a_device_that_is_slower_than_its_name_is_left_unless_learning_is_off() {
    let profile = flattering_pocl();
    let run = || {
        Run::scenario("repeat:500:20")
            .path(&system("openblas-pthread"))
            .on(Target::Opencl)
            .file("p.json", profile.to_string())
            .envs("OFFBLAS_PROFILE=p.json OFFBLAS_MODE=auto")
    };
    // Under strictness the device starts at once. Otherwise these calls may be over before it has.
    assert!(matches!(run().env("OFFBLAS_STRICT", 1).ok().counts("dgemm"), [_, 1..=5, 0]));
    assert_eq!(run().env("OFFBLAS_LEARN", 0).ok().counts("dgemm"), [0, 20, 0]);
}

#[test]
#[ignore = "needs tests/setup"]
fn the_host_takes_a_share_beside_a_card_with_slow_doubles() {
    let machine = Machine::new().nvidia("Tesla T4");
    let run = auto(&machine, "product:2000")
        .path(&system("openblas-pthread"))
        .envs("OFFBLAS_STRICT=1 OFFBLAS_LEARN=0 OFFBLAS_LEAST_SAVING=0 MOCK_NAME=T4 OPENBLAS_NUM_THREADS=2");
    let ended = run.ok();
    let tally = &ended.report()["routines"]["dgemm"];
    let share = tally["host_flops"].as_f64().unwrap() / 16e9;
    assert!(ended.counts("dgemm") == [0, 1, 0] && (0.05..0.5).contains(&share), "{tally}");
}

/// PoCL is many times slower than OpenBLAS, and this profile says otherwise.
fn flattering_pocl() -> Value {
    let mut profile = tuned();
    profile["device"] = json!({ "backend": "opencl", "name": pocl(), "gflops": { "d": 9e4 }, "link_gbs": 90, "copy_gbs": 90, "call_seconds": 1e-6, "start_seconds": 1e-6 });
    profile
}

fn pocl() -> Value {
    Run::command("doctor --json").with(Target::Opencl).ok().json()["backends"][3]["devices"][0]["name"].clone()
}

/// This machine's profile without a device.
pub fn tuned() -> Value {
    let folder = build::once("tuned", |folder| {
        _ = Run::command("tune").env("OFFBLAS_PROFILE", format!("{folder}/profile.json")).ok()
    });
    serde_json::from_slice(&std::fs::read(folder + "/profile.json").unwrap()).unwrap()
}

#[test]
#[ignore = "needs tests/setup"]
fn tune_stores_a_profile_that_explain_uses_and_prints_thresholds() {
    let command = |arguments| {
        Run::command(arguments)
            .on(Target::Oneapi)
            .unset("OFFBLAS_MODE")
            .env("OFFBLAS_HOST", system("blas/libblas.so.3"))
            .env("OFFBLAS_PROFILE", "p.json")
    };
    let ended = command("tune").ok();
    let profile = ended.json_file("p.json");
    assert!(
        ended.stdout.contains("export BLIS_OFFLOAD_DGEMM_THRESH=")
            && profile["format"] == 1
            && profile["device"]["backend"] == "oneapi",
        "{ended}"
    );
    let explained = command("explain dgemm 4000 4000 4000 --json").file("p.json", profile.to_string()).ok().json();
    let rate = 128.0 / explained["host_seconds"].as_f64().unwrap() / profile["host"]["gflops"]["d"].as_f64().unwrap();
    assert!(explained["route"] == "device" && (0.98..1.0).contains(&rate), "{explained}");
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs tests/setup"]
fn openblas_is_priced_by_the_kernels_that_it_has_chosen() {
    let with = |core: &str, arguments: &str| {
        Run::command(arguments)
            .env("OFFBLAS_HOST", system("openblas-pthread/libblas.so.3"))
            .env("OPENBLAS_CORETYPE", core)
            .env("OFFBLAS_PROFILE", "p.json")
    };
    let explain = |core| with(core, "explain dgemm 9000 9000 9000 --gpu H100 --json");
    let seconds = |run: Run| run.ok().json()["host_seconds"].as_f64().unwrap();
    let by_prior = seconds(explain("Prescott")) / seconds(explain("Haswell"));

    let profile = with("Prescott", "tune").ok().json_file("p.json");
    assert_eq!(profile["host"]["simd"], "sse");
    let measured = |core| seconds(explain(core).file("p.json", profile.to_string()));
    let by_profile = measured("Prescott") / measured("Haswell");
    assert!([by_prior, by_profile].iter().all(|ratio| (3.1..=3.2).contains(ratio)), "{by_prior}, {by_profile}");
}

#[test]
#[ignore = "needs tests/setup"]
fn a_bad_profile_gets_one_message_and_is_left_alone() {
    let changed = |key: &str, value: Value| {
        let mut profile = tuned();
        profile[key] = value;
        profile.to_string()
    };
    let profiles = [
        (tuned().to_string()[..40].into(), "corrupt"),
        (changed("format", 2.into()), "newer"),
        (changed("hardware", "an abacus".into()), "other hardware (an abacus)"),
        (" ".repeat(1 << 20), "larger than the limit of 64 KiB"),
    ];
    for (profile, cause) in profiles {
        let run = Run::scenario("repeat:200:3")
            .on(Target::Cuda)
            .file("p.json", &profile)
            .envs("OFFBLAS_PROFILE=p.json OFFBLAS_MODE=auto");
        assert_eq!(run.warns(&["p.json", cause, "offblas tune"]).run.read("p.json"), Some(profile));
    }
}

#[test]
fn explain_prices_a_machine_that_is_not_here() {
    let explain =
        |arguments: &str| Run::command(&format!("explain --json {arguments}")).env("OFFBLAS_EMULATE", 0).ok().json();
    let routes = [
        ("dgemm 8192 8192 8192 --gpu H100 --host-gflops 2000", "device"),
        ("dgemm 8 8 8 --gpu H100 --host-gflops 2000", "host"),
        ("dgemm 4096 4096 4 --gpu H100 --host-gflops 2000", "host"),
        ("dgemm 8192 8192 8192 --gpu L4 --host-gflops 2000", "host"),
        ("sgemm 8192 8192 8192 --gpu L4 --host-gflops 4000", "device"),
        ("dsyrk 8192 8192 8192 --gpu-gflops 9000 --link-gbs 0.01 --host-gflops 100", "host"),
    ];
    for (arguments, route) in routes {
        let answer = explain(arguments);
        assert_eq!(answer["route"], route, "{arguments}: {answer}");
    }
    let arc =
        Run::command("explain dgemm 9000 9000 9000 --json --gpu").arg("Intel(R) Arc(TM) A770 Graphics").ok().json();
    assert_eq!(
        (&arc["route"], &arc["device_seconds"], &arc["gpu"]),
        (&"host".into(), &Value::Null, &json!({ "known": true, "name": "Arc A770" }))
    );
    assert_eq!(
        explain("dgemm 900 900 900 --gpu Abacus --gpu-gflops 9000")["gpu"],
        json!({ "known": false, "name": "Abacus" })
    );
    assert_eq!(explain("dgemm 900 900 900").get("device_seconds"), Some(&Value::Null));
}

#[test]
#[ignore = "needs tests/setup"]
fn explain_takes_every_routine_and_agrees_with_the_real_call() {
    let explain = |arguments: &str, mode: &str| {
        Run::command(&format!("explain --json {arguments} --gpu H200 --host-gflops 400"))
            .env("OFFBLAS_MODE", mode)
            .ok()
            .json()
    };
    for name in Entry::all().filter(|entry| !entry.is_level_2()) {
        let k = if name.row().has(Arg::K) { 8192 } else { 0 };
        let answer = explain(&format!("{name} 8192 8192 {k}"), "auto");
        let [host, device] = ["host_seconds", "device_seconds"].map(|field| answer[field].as_f64().unwrap());
        assert!(answer["route"] == "device" && device < host, "{name}: {answer}");
    }
    assert_eq!(explain("DGETRF 8192 8192 0", "auto")["route"], "device");
    Run::command("explain dpotrf 2e6 2e6 0").exits(1).says(&["up to order 1048576"]);

    // lapack.c factors at order 70.
    for (panel, route, counts) in [(8, "device", [0, 1, 0]), (70, "host", [1, 0, 0])] {
        let on_mock = |run: Run| run.on(Target::Cuda).env("OFFBLAS_PANEL", panel).ok();
        let answer = on_mock(Run::command("explain dposv 70 70 1 --json")).json();
        assert!(answer["route"] == route && !answer["reason"].as_str().unwrap().contains("faster"), "{answer}");
        let real = on_mock(
            Run::new(&build::program("lapack.c", &system("lapack/liblapack.so.3")), "").path(&system("lapack")),
        );
        assert!(
            real.counts("dposv") == counts && !real.report().to_string().contains("host_faster"),
            "{}",
            real.report()
        );
    }
}
