//! Whole processes on the stand-in in `benches/h200`, which takes as long as an H200 did. Our
//! copies, threads, waits and decisions are real, and the card is not: every figure is simulated.

use crate::support::{self, median, output, seconds};
use std::process::Command;
use std::sync::LazyLock;

/// The stand-in's constants, for the bound.
const LINK_RATE: f64 = 55.4e9;
const DGEMM_RATE: f64 = 59e12;
const ROUND_TRIP_SECONDS: f64 = 28e-6;
const REGISTERING_SECONDS: f64 = 75e-6;
const REGISTERING_SECONDS_PER_BYTE: f64 = 1.0 / 33e9 + 1.0 / 68e9;

/// Where the stand-in and `calls` are built.
static FOLDER: LazyLock<String> = LazyLock::new(|| {
    let folder = concat!(env!("CARGO_TARGET_TMPDIR"), "/h200");
    output(
        Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/benches/h200/run")).arg("true").env("CARD_FOLDER", folder),
    );
    folder.into()
});

/// A program on the machine that seems to have the card, with no profile.
pub fn on_card(program: &str, arguments: &str) -> Command {
    let mut command = Command::new(program);
    command.args(arguments.split(' ')).env("OFFBLAS_SYSROOT", &*FOLDER).env("LD_LIBRARY_PATH", &*FOLDER);
    command.env("OFFBLAS_PROFILE", format!("{}/none.json", *FOLDER));
    command
}

pub fn calls(library: &str, mode: &str, arguments: &str) -> Command {
    let mut command = on_card(&calls_program(), arguments);
    command.env("LD_PRELOAD", library).env("OFFBLAS_MODE", mode);
    command
}

/// The file of `calls`, which runs on any machine.
pub fn calls_program() -> String {
    format!("{}/calls", *FOLDER)
}

/// The last number on each line that `calls` prints: for products, the median call's seconds.
fn figures(command: &mut Command) -> Vec<f64> {
    output(command).lines().map(|line| line.rsplit('\t').next().unwrap().parse().unwrap()).collect()
}

/// `auto` may take this part longer than the better of `never` and `always`, or else this many seconds.
const GUARD_SHARE: f64 = 0.15;
const GUARD_SECONDS: f64 = 0.2;
/// Callers that a slow card must not hold up may lose only this part.
const CROWD_SHARE: f64 = 0.03;

/// What `auto` is held against.
#[derive(Clone, Copy)]
enum Case {
    /// The better of `never` and `always`.
    Gains,
    /// `never`.
    Stays,
    /// `never`, with this variable set so that the card's route takes three times as long as the CPU's.
    Handicapped(&'static str, Blas),
}

/// The threads of the CPU's BLAS.
#[derive(Clone, Copy)]
enum Blas {
    /// One for each core, however many call it.
    Threaded,
    /// One, as scikit-learn sets it within KMeans.
    Serial,
}

const PROGRAMS: [(&str, Case); 26] = [
    ("1:2:4096:4096:4096:0", Case::Gains),
    ("1:1:5000:5000:5000:0", Case::Gains),
    ("1:8:2048:2048:2048:0", Case::Gains),
    ("1:12:1800:1900:2000:1", Case::Gains),
    ("1:60:1024:1024:1024:0", Case::Gains),
    ("1:150:800:800:800:0", Case::Gains),
    ("1:30:8192:32:8192:0", Case::Gains),
    ("1:30:6000:64:6000:0", Case::Gains),
    ("8:1000:256:256:256:0", Case::Gains),
    ("3:1000:320:320:320:0", Case::Gains),
    ("16:400:256:256:256:0", Case::Gains),
    ("4:4:2048:2048:2048:0", Case::Gains),
    ("1:8:2048:2048:2048:0 sleep:15 1:8:2048:2048:2048:0", Case::Gains),
    ("1:30:4096:4096:16:1", Case::Stays),
    ("1:30:5000:5000:8:1", Case::Stays),
    ("1:1:1024:1024:1024:0", Case::Stays),
    ("1:1:1200:1200:1200:0", Case::Stays),
    ("8:3000:96:96:96:0", Case::Stays),
    ("4:6000:80:80:80:0", Case::Stays),
    ("8:2000:256:256:256:0", Case::Handicapped("CARD_KERNEL_US", Blas::Serial)),
    ("8:2000:256:256:256:0", Case::Handicapped("CARD_LAUNCH_US", Blas::Serial)),
    ("16:1000:256:256:256:0", Case::Handicapped("CARD_LAUNCH_US", Blas::Serial)),
    ("8:2000:256:256:256:0", Case::Handicapped("CARD_KERNEL_US", Blas::Threaded)),
    ("8:2000:256:256:256:0", Case::Handicapped("CARD_LAUNCH_US", Blas::Threaded)),
    ("16:1000:256:256:256:0", Case::Handicapped("CARD_LAUNCH_US", Blas::Threaded)),
    ("1:1:2048:2048:2048:0", Case::Gains),
];

/// The two of these `values` between which the true median lies, nineteen times in twenty.
fn median_bounds(mut values: Vec<f64>) -> [f64; 2] {
    values.sort_by(f64::total_cmp);
    // The count of values below the median is binomial, and its root is two standard deviations.
    let count = values.len() as f64;
    let left_out = (count / 2.0 - count.sqrt()) as usize;
    [values[left_out], values[values.len() - 1 - left_out]]
}

/// Whole processes in each mode. In the environment, `ONLY` picks the rows that contain it, and `PAIRS` is how often
/// each runs.
pub fn auto() {
    /// Each program is repeated for about this long, within these counts.
    const BUDGET_SECONDS: f64 = 15.0;
    const ROUNDS: std::ops::RangeInclusive<usize> = 9..=201;
    println!(
        "simulated; wall seconds of whole processes\n{:<68}  never  always    auto  ratio  95 % bounds  target",
        ""
    );
    for (program, case) in PROGRAMS {
        let name = match case {
            Case::Handicapped(variable, Blas::Threaded) => format!("{program}, slowed by {variable}, threaded BLAS"),
            Case::Handicapped(variable, Blas::Serial) => format!("{program}, slowed by {variable}, serial BLAS"),
            Case::Gains | Case::Stays => program.into(),
        };
        if std::env::var("ONLY").is_ok_and(|only| !only.split('|').any(|part| name.contains(part))) {
            continue;
        }
        let command = |mode| {
            let mut command = calls(&support::library(), mode, program);
            command.envs(matches!(case, Case::Handicapped(_, Blas::Serial)).then_some(("OPENBLAS_NUM_THREADS", "1")));
            command
        };
        let never = seconds(|| _ = output(&mut command("never")));
        let handicap = match case {
            Case::Handicapped(variable, _) => {
                let count: f64 = program.split(':').take(2).map(|factor| factor.parse::<f64>().unwrap()).product();
                // Launches run on every core at once, and kernels one at a time.
                let at_once = if variable == "CARD_LAUNCH_US" { offblas::sys::threads::count() } else { 1 };
                Some((variable, (3e6 * never / count * at_once as f64).to_string()))
            }
            Case::Gains | Case::Stays => None,
        };
        let run = |mode| seconds(|| _ = output(command(mode).envs(handicap.clone())));
        let always_once = run("always");
        let peer = match case {
            Case::Gains if always_once < never => "always",
            Case::Gains | Case::Stays | Case::Handicapped(..) => "never",
        };
        let rounds = ((BUDGET_SECONDS / 2.0 / never.min(always_once)) as usize).clamp(*ROUNDS.start(), *ROUNDS.end());
        let rounds = std::env::var("PAIRS").map_or(rounds, |pairs| pairs.parse().expect("PAIRS is a count"));
        // The machine's speed drifts, so each run is compared with its neighbour.
        let pairs: Vec<_> = (0..rounds).map(|_| [run(peer), run("auto")]).collect();
        let [theirs, auto] = [0, 1].map(|side| median(pairs.iter().map(|pair| pair[side])));
        let ratios = pairs.iter().map(|[theirs, auto]| auto / theirs);
        let (ratio, [least, most]) = (median(ratios.clone()), median_bounds(ratios.collect()));
        let (never, always) = if peer == "never" { (theirs, always_once) } else { (never, theirs) };
        let target = match case {
            Case::Gains | Case::Stays => 1.0 + GUARD_SHARE.max(GUARD_SECONDS / theirs),
            Case::Handicapped(..) => 1.0 + CROWD_SHARE,
        };
        let verdict = if ratio <= target { "" } else { "  MISSED" };
        println!(
            "{name:<68}{never:>7.3}{always:>8.3}{auto:>8.3}{ratio:>7.3}{least:>7.2}{most:>6.2}{target:>8.2}{verdict}"
        );
    }
}

/// The median seconds of one call, once the device is running. `count` is what fills a moment.
pub fn call_seconds(library: &str, mode: &str, [m, n, k, beta]: [usize; 4], settings: &[(&str, &str)]) -> f64 {
    let work = if mode == "never" { m * n * k / 300 } else { m * k + k * n + m * n };
    let count = (200_000_000 / work).clamp(if mode == "never" { 1 } else { 5 }, 2000);
    let mut command = calls(library, mode, &format!("1:{count}:{m}:{n}:{k}:{beta}"));
    figures(command.envs(settings.iter().copied()))[0]
}

/// `explain` against what it predicts.
pub fn explain() {
    let profile = format!("{}/profile.json", *FOLDER);
    output(on_card(support::COMMAND, "tune").env("OFFBLAS_PROFILE", &profile));
    let orders = [256, 512, 1024, 2048, 4096, 8192];
    let shapes =
        [|n| [n, n, n, 0], |n| [n, 32, n, 0], |n| [n, n, 64, 1]].into_iter().flat_map(|shape| orders.map(shape));
    println!("simulated; predicted over measured     device: before tune  after     host: before tune  after");
    let mut errors = [const { Vec::new() }; 4];
    for shape @ [m, n, k, beta] in shapes {
        let [on_device, on_host] = ["always", "never"].map(|mode| call_seconds(&support::library(), mode, shape, &[]));
        // A profile may change the way that a call takes.
        let on_tuned_device = call_seconds(&support::library(), "always", shape, &[("OFFBLAS_PROFILE", &profile)]);
        let [before, after] = [None, Some(&profile)].map(|profile| {
            let mut command = on_card(support::COMMAND, &format!("explain dgemm {m} {n} {k} --beta {beta} --json"));
            serde_json::from_str::<serde_json::Value>(&output(
                command.envs(profile.map(|path| ("OFFBLAS_PROFILE", path))),
            ))
            .unwrap()
        });
        let ratio = |answer: &serde_json::Value, field: &str, measured: f64| answer[field].as_f64().unwrap() / measured;
        let ratios = [
            ratio(&before, "device_seconds", on_device),
            ratio(&after, "device_seconds", on_tuned_device),
            ratio(&before, "host_seconds", on_host),
            ratio(&after, "host_seconds", on_host),
        ];
        errors.iter_mut().zip(ratios).for_each(|(errors, ratio)| errors.push(ratio));
        let [a, b, c, d] = ratios;
        println!(
            "{m:>5} x {n:>4} x {k:>4}, beta {beta}, {:>9.3} ms {a:>20.2} {b:>6.2} {c:>21.2} {d:>6.2}",
            on_tuned_device * 1e3
        );
    }
    for (name, ratios) in ["device before", "device after", "host before", "host after"].into_iter().zip(errors) {
        let worst = ratios.iter().map(|ratio| ratio.max(ratio.recip())).fold(1.0, f64::max);
        let error = 100.0 * median(ratios.iter().map(|ratio| (ratio - 1.0).abs()));
        println!("{name} tune: median error {error:.1} %, at worst a factor of {worst:.2}");
    }
}

/// The least that a call could take: one round trip, and then the longest of the link, the kernel
/// and the host. The host copies each matrix or registers it, whichever is cheaper. A C that is
/// read is copied twice, or registered once.
fn bound_seconds([m, n, k, beta]: [usize; 4], copy_threads: usize) -> f64 {
    let [a, b, c] = [m * k, k * n, m * n].map(|elements| 8.0 * elements as f64);
    let copy_rate = offblas::pack::copy_rate(((a + b + c) / 24.0).sqrt() as usize, copy_threads);
    let cheaper = |bytes: f64, copies: usize| {
        (copies as f64 * bytes / copy_rate).min(REGISTERING_SECONDS + bytes * REGISTERING_SECONDS_PER_BYTE)
    };
    let host = cheaper(a, 1) + cheaper(b, 1) + cheaper(c, 1 + beta);
    ROUND_TRIP_SECONDS + host.max((a + b).max(c) / LINK_RATE).max(2.0 * (m * n * k) as f64 / DGEMM_RATE)
}

/// `always` with direct copies against its bound, and against the build of `liboffblas.so` that `BASELINE` names.
pub fn engine() {
    const ROUNDS: usize = 5;
    let (library, baseline) = (support::library(), std::env::var("BASELINE").ok());
    let squares = |threads| [300, 1024, 2048, 4096, 8192].map(|n| ([n, n, n, 0], threads));
    let cases = squares(None).into_iter().chain([([8192, 8192, 256, 1], None)]).chain(squares(Some(1)));
    println!("simulated; median dgemm      threads        ms  baseline  gain     bound  share");
    for (shape @ [m, n, k, beta], threads) in cases {
        let copy_threads = threads.unwrap_or(offblas::sys::threads::count());
        let limit = threads.map(|threads| threads.to_string()).unwrap_or_default();
        let settings = [("OFFBLAS_THREADS", limit.as_str()), ("OFFBLAS_ISOLATE", "0")];
        let time = |library: &str| call_seconds(library, "always", shape, &settings);
        let rounds: Vec<_> = (0..ROUNDS)
            .map(|_| [time(&library), baseline.as_deref().map_or(f64::NAN, time), bound_seconds(shape, copy_threads)])
            .collect();
        let [ours, theirs, bound] = [0, 1, 2].map(|column| 1e3 * median(rounds.iter().map(|round| round[column])));
        let (gain, share) = (theirs / ours, bound / ours);
        println!(
            "{m:>5} x {n:>4} x {k:>4}, beta {beta} {copy_threads:>7} {ours:>9.3} {theirs:>9.3} {gain:>5.2} {bound:>9.3} {share:>6.2}"
        );
    }
    let crowd = |library: &str| {
        median((0..ROUNDS).map(|_| seconds(|| _ = output(&mut calls(library, "always", "8:4000:256:256:256:0")))))
    };
    println!(
        "8 callers, 4000 products of 256 each: {:.2} s, baseline {:.2} s",
        crowd(&library),
        baseline.as_deref().map_or(f64::NAN, crowd)
    );
    for m in [8192, 81920] {
        let peak_kib = |mode, k| *figures(&mut calls(&library, mode, &format!("1:1:{m}:4096:{k}:0"))).last().unwrap();
        // The same matrices but for A and B, with no device.
        let others = peak_kib("never", 1) + 8.0 * ((m + 4096) * 4095) as f64 / 1024.0;
        println!(
            "host memory at {m} x 4096 x 4096: {:.0} MiB beyond the program's own",
            (peak_kib("always", 4096) - others) / 1024.0
        );
    }
    let idle = figures(&mut calls(&library, "always", "4:20:1024:1024:1024:0 sleep:1 sleep:5"))[2];
    println!("CPU time in 5 idle seconds after offloading: {:.1} ms", idle * 1e3);
}

/// What the device process costs a running device's calls, against `OFFBLAS_ISOLATE=0` with staged copies.
pub fn isolation() {
    const ROUNDS: usize = 9;
    println!("simulated; the median call of the median process, in microseconds");
    println!("{:<26} in the program  device process   ratio    added  with direct copies", "");
    let products = [(16, 3000), (128, 2000), (256, 1000), (512, 300), (1024, 100), (2048, 30), (4096, 9)];
    let products = products.map(|(n, count)| format!("1:{count}:{n}:{n}:{n}:0"));
    for program in products.iter().map(String::as_str).chain(["4:1000:256:256:256:0", "potrf:9:2048", "syevd:5:2048"]) {
        let seconds = |settings: &[(&str, &str)]| {
            figures(calls(&support::library(), "always", program).envs(settings.iter().copied()))[0]
        };
        let staged = [("OFFBLAS_ISOLATE", "0"), ("CARD_STAGED", "1")];
        let rounds: Vec<_> = (0..ROUNDS).map(|_| [seconds(&staged), seconds(&[]), seconds(&staged[..1])]).collect();
        let [inside, apart, direct] = [0, 1, 2].map(|way| 1e6 * median(rounds.iter().map(|round| round[way])));
        println!(
            "{program:<26} {inside:14.1} {apart:15.1} {:7.3} {:8.1} {direct:19.1}",
            apart / inside,
            apart - inside
        );
    }
}
