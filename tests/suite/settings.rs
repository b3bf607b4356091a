//! Settings as people type them, and files that they may have damaged.

use crate::support::build::source;
use crate::support::machine::Machine;
use crate::support::run::{Run, Target};
use offblas::config::{Backend, Devices, Memory, Mode, Settings, values};
use offblas::policy::Rules;
use offblas::policy::profile::Profile;
use offblas::report::Report;
use offblas::routine::Routine;
use offblas::sys::simd::Simd;
use proptest::prelude::*;
use serde_json::Value;

pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

fn threshold(variables: &[(&str, &str)], routine: &str) -> Option<u64> {
    Rules::new(&Settings::parse(variables.iter().copied())).threshold(routine.parse::<Routine>().unwrap())
}

#[test]
fn thresholds_are_taken_as_typed() {
    let typed = [
        "4000000",
        "4e6",
        "4E+06",
        "4.0e6",
        "4_000_000",
        "4,000,000",
        "4 000 000",
        "4'000'000",
        "2000x2000",
        "2000 X 2000",
        "2000*2000",
        "2,000×2e3",
        " 4000000\r",
        "\"4000000\"",
        "'4e6' ",
        "4000000.0",
        "+4000000",
    ];
    for text in typed {
        assert_eq!(threshold(&[("BLIS_OFFLOAD_DGEMM_THRESH", text)], "dgemm"), Some(4_000_000), "{text:?}");
    }
    assert_eq!(values::threshold("0"), Ok(0));
}

#[test]
fn a_doubtful_threshold_offloads_nothing() {
    for text in [
        "4,5",
        "-1",
        "big",
        "4.000",
        "4M",
        "1.5",
        "0x10",
        "nan",
        "inf",
        "1e999",
        "2000x",
        "1,00,000",
        "0,500",
        "4e6 # tuned",
        "2x2x2",
    ] {
        let variables =
            [("OFFBLAS_DSYRK_THRESH", text), ("BLIS_OFFLOAD_DSYRK_THRESH", "1"), ("OFFBLAS_DGEMM_THRESH", "1")];
        assert_eq!(threshold(&variables, "dsyrk"), Some(u64::MAX), "{text:?}");
        let problems = Settings::parse(variables).problems;
        assert!(
            problems.len() == 1
                && ["OFFBLAS_DSYRK_THRESH", text, "2000x2000"].iter().all(|part| problems[0].contains(part)),
            "{problems:?}"
        );
    }
}

#[test]
fn ours_wins_over_blis_and_empty_is_unset() {
    let mode = |ours| Settings::parse([("OFFBLAS_MODE", ours), ("BLIS_OFFLOAD", "Always")]).mode;
    assert_eq!(
        ["THRESH\r", "", " \"\" ", "alwys", "1"].map(mode),
        [Mode::Threshold, Mode::Always, Mode::Always, Mode::Never, Mode::Never]
    );
    let variables = [("OFFBLAS_DGEMM_THRESH", "5"), ("BLIS_OFFLOAD_DGEMM_THRESH", "6"), ("OFFBLAS_DSYRK_THRESH", "7")];
    assert_eq!(
        ["dgemm", "dsyrk", "dtrsm", "sgemm"].map(|routine| threshold(&variables, routine)),
        [Some(5), Some(7), Some(5), None]
    );
}

#[test]
fn other_values_are_taken_as_typed() {
    let sizes = ["512M", "512 mb", "0.5GiB", "536870912", "524,288K"];
    assert_eq!(sizes.map(str::parse), [Ok(Memory::Bytes(512 << 20)); 5]);
    assert_eq!("50 %".parse(), Ok(Memory::Share(0.5)));
    assert!(["512", "0", "150%", "-1G", "1,5G", "G"].iter().all(|text| text.parse::<Memory>().is_err()));
    assert_eq!(["2, 0", "ALL"].map(str::parse), [Ok(Devices::Listed(vec![0, 2])), Ok(Devices::All)]);
    assert_eq!(["GPU", "Hip", "xpu"].map(str::parse), [Ok(Backend::Auto), Ok(Backend::Rocm), Ok(Backend::Oneapi)]);
    assert_eq!(["On", "TRUE", "yes", "0"].map(values::switch), [Ok(true), Ok(true), Ok(true), Ok(false)]);
}

#[test]
#[ignore = "needs tests/setup"]
fn the_threshold_is_on_m_times_n_and_inclusive() {
    let run = || {
        Run::scenario("product:10:10:1 product:9:11:900 product:9:11:1 product:100:1:1 single:20 single:20")
            .on(Target::Cuda)
    };
    let ended = run()
        .envs("OFFBLAS_MODE=threshold OFFBLAS_DGEMM_THRESH=100")
        .warns(&["SGEMM_THRESH", "sgemm stays on the CPU"]);
    assert_eq!([ended.counts("dgemm"), ended.counts("sgemm")], [[2, 2, 0], [2, 0, 0]]);
    let report = ended.report();
    assert_eq!((&report["format"], &report["mode"]), (&1.into(), &"threshold".into()));
    assert_eq!((&report["devices"][0]["backend"], &report["devices"][0]["name"]), (&"cuda".into(), &"Mock GPU".into()));
    assert_eq!(run().unset("OFFBLAS_MODE").ok().report()["devices"], serde_json::json!([]));
}

#[test]
#[ignore = "needs tests/setup"]
fn a_bad_setting_gets_one_message_and_the_cpu_or_under_strict_an_error() {
    for setting in [
        "OFFBLAS_MODE=allways",
        "OFFBLAS_BACKEND=cude",
        "OFFBLAS_MEMORY=lots",
        "OFFBLAS_DEVICE=first",
        "OFFBLAS_VERIFY=maybe",
    ] {
        let (run, (name, value)) =
            (|| Run::scenario("repeat:50:2").on(Target::Cuda).envs(setting), setting.split_once('=').unwrap());
        assert_eq!(run().warns(&[name, value, "expected"]).counts("dgemm"), [2, 0, 0]);
        run().env("OFFBLAS_STRICT", "on").exits(1).says(&[name, value]);
    }
    Run::scenario("product:5").env("OFFBLAS_DGEMM_TRESH", 5).warns(&["did you mean OFFBLAS_DGEMM_THRESH?"]);
    Run::scenario("product:5").env("offblas_mode", "auto").warns(&["did you mean OFFBLAS_MODE?"]);
}

#[test]
#[ignore = "needs tests/setup"]
fn the_debug_log_gives_each_decision_and_the_table_each_routine() {
    let run = Run::scenario("product:5 product:5 product:50")
        .on(Target::Cuda)
        .envs("OFFBLAS_MODE=thresh OFFBLAS_DGEMM_THRESH=99 OFFBLAS_LOG=debug OFFBLAS_REPORT=stderr");
    let ended = run.exits(0).says(&["dgemm 50x50x50: device", "mode threshold, Mock GPU (cuda)"]);
    assert_eq!(ended.stderr.matches("offblas: dgemm 5x5x5: host, since its output is below the threshold").count(), 2);
    assert!(
        ended.stdout.is_empty()
            && ended.stderr.lines().any(|line| line.split_whitespace().take(4).eq(["dgemm", "2", "1", "0"])),
        "{ended}"
    );
}

const HOST: offblas::policy::HostKind = offblas::policy::HostKind { simd: Simd::Fma, threads: 8 };

fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(source(&format!("tests/fixtures/{name}"))).unwrap()
}

/// Whether `read` has all that `stored` has. A later release may add fields.
fn keeps(read: &Value, stored: &Value) -> bool {
    match (read, stored) {
        (Value::Object(read), Value::Object(stored)) => {
            stored.iter().all(|(key, stored)| read.get(key).is_some_and(|read| keeps(read, stored)))
        }
        (Value::Array(read), Value::Array(stored)) => {
            read.len() == stored.len() && read.iter().zip(stored).all(|(read, stored)| keeps(read, stored))
        }
        _ => read == stored,
    }
}

/// Every later release must pass this with the fixtures unchanged.
#[test]
fn format_1_opens_whole() {
    let report = serde_json::to_value(Report::parse(&fixture("report-1.json")).unwrap()).unwrap();
    let profile = serde_json::to_value(&Profile::parse(&fixture("profile-1.json")).unwrap()[0]).unwrap();
    for (read, name) in [(report, "report-1.json"), (profile, "profile-1.json")] {
        assert!(keeps(&read, &serde_json::from_slice(&fixture(name)).unwrap()), "{name} was read as {read}");
    }
}

#[test]
#[ignore = "needs tests/setup"]
fn tuning_erases_no_other_machines_rates_nor_those_of_a_device_that_is_hidden() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("profile.json");
    let other =
        Profile { hardware: "Another machine".into(), ..Profile::parse(&fixture("profile-1.json")).unwrap().remove(0) };
    std::fs::write(&path, serde_json::to_vec(&other).unwrap()).unwrap();
    let (node, login) = (Machine::new().nvidia("NVIDIA H100 80GB HBM3"), Machine::new());
    let tune = |machine: &Machine, backend: &str| {
        let run = Run::command(&format!("tune --backend {backend}")).with(Target::Cuda).env("OFFBLAS_HOST", "builtin");
        run.env("OFFBLAS_SYSROOT", machine.root()).env("OFFBLAS_PROFILE", path.display()).exits(0);
    };
    let stored = |machine: &Machine| {
        let variables = [("OFFBLAS_SYSROOT", machine.root()), ("OFFBLAS_PROFILE", path.to_str().unwrap())];
        Profile::load(&Settings::parse(variables)).unwrap().unwrap()
    };
    tune(&node, "cuda");
    let measured = stored(&node);
    tune(&login, "cpu");
    assert_eq!((&stored(&node), stored(&login).device), (&measured, None));

    std::fs::write(&path, Profile { device: None, ..measured.clone() }.added_to(&path)).unwrap();
    assert_eq!(stored(&node).device.unwrap().gflops, measured.device.unwrap().gflops);
    let all = Profile::parse(&std::fs::read(&path).unwrap()).unwrap();
    assert_eq!(all[2..], [other]);
}

#[test]
fn a_sum_has_the_refusal_to_keep_only_of_a_process_that_kept_nothing_itself() {
    let report = |kept_bytes: u64, refusal: Option<&str>| {
        let mut report = Report::parse(&fixture("report-1.json")).unwrap();
        report.routines.entry("dgemv".into()).or_default().kept_bytes = kept_bytes;
        Report { keep_refusal: refusal.map(String::from), ..report }
    };
    let (parent, child) = (|| report(800, None), || report(0, Some("it was forked")));
    assert_eq!([parent().merged(child()), child().merged(parent())].map(|sum| sum.keep_refusal), [None, None]);
    assert_eq!(report(0, None).merged(child()).keep_refusal, child().keep_refusal);
}

#[test]
fn a_huge_report_is_refused_by_name() {
    let error = Report::load("/dev/zero".as_ref()).unwrap_err();
    assert!(error.contains("/dev/zero") && error.contains("4096 KiB"), "{error}");
}

/// A fixture with some stretches replaced.
fn damaged(name: &'static str) -> impl Strategy<Value = Vec<u8>> {
    let edit = (any::<prop::sample::Index>(), 0..6_usize, "[-0-9e.]{0,22}|[\"{}\\[\\],:]{0,2}|null|\\PC{0,3}");
    prop::collection::vec(edit, 1..3).prop_map(move |edits| {
        edits.into_iter().fold(fixture(name), |mut bytes, (at, length, text)| {
            let at = at.index(bytes.len());
            bytes.splice(at..bytes.len().min(at + length), text.bytes());
            bytes
        })
    })
}

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn no_value_panics_and_a_refused_one_never_offloads(
        name in "OFFBLAS_(MODE|BACKEND|DEVICE|MEMORY|VERIFY|DGEMM_THRESH|LOG|TILE|TIMEOUT|REPORT|[A-Z]{0,9})|SLURM_LOCALID",
        value in "[-+0-9eEx*,._ %kKmMgG'\"]{0,24}|\\PC{0,12}",
    ) {
        let settings = Settings::parse([("BLIS_OFFLOAD", "threshold"), ("BLIS_OFFLOAD_DGEMM_THRESH", "1"), (&name, &value)]);
        prop_assert!(settings.problems.len() <= 1 && settings.problems.iter().all(|problem| problem.contains(&name)));
        prop_assert!(settings.rank.sharers(4) >= 1);
        if settings.problems.iter().any(|problem| problem.contains("CPU")) {
            let call = offblas::op::Call::shaped("dgemm".parse().unwrap(), 9999, 9999, 9999);
            prop_assert!(settings.backend == Backend::Cpu || Rules::new(&settings).screen(&call).is_err());
        }
    }

    #[test]
    fn a_damaged_report_is_refused_or_usable(bytes in damaged("report-1.json")) {
        match Report::parse(&bytes) {
            Ok(report) => prop_assert!(report.clone().merged(report).to_string().starts_with("offblas")),
            Err(cause) => prop_assert!(cause.contains("corrupt") || cause.contains("newer")),
        }
    }

    #[test]
    fn a_damaged_profile_is_refused_or_gives_sane_speeds(bytes in damaged("profile-1.json")) {
        match Profile::parse(&bytes).map(|mut all| all.remove(0)) {
            Ok(profile) => prop_assert!(offblas::policy::profile::host_speed(Some(&profile), HOST).flops.iter().all(|rate| rate.is_normal() && *rate > 0.0)),
            Err(cause) => prop_assert!(cause.contains("corrupt") || cause.contains("newer")),
        }
    }
}
