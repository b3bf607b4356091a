//! LAPACK's routines, whole on a device.

use crate::h200;
use crate::support::{self, median, output, seconds, system};
use std::process::Command;

const ORDER: usize = 4096;
/// The stand-in's, from pinned memory and from the caller's own.
const LINK_RATE: f64 = 55.4e9;
const PAGEABLE_LINK_RATE: f64 = 14e9;
/// A call may take the vendor's time, and this many times one copy each way.
const COPY_ALLOWANCE: f64 = 1.3;

/// A routine of `calls` at [`ORDER`]: cuSOLVER's seconds on an H200, and the matrices that go up and come down.
struct Routine {
    name: &'static str,
    vendor_seconds: f64,
    up: usize,
    down: usize,
}

const ROUTINES: [Routine; 9] = [
    Routine { name: "getrf", vendor_seconds: 0.0135, up: 1, down: 1 },
    Routine { name: "gesv", vendor_seconds: 0.0228, up: 2, down: 2 },
    Routine { name: "potrf", vendor_seconds: 0.0018, up: 1, down: 1 },
    Routine { name: "potri", vendor_seconds: 0.0129, up: 1, down: 1 },
    Routine { name: "geqrf", vendor_seconds: 0.0245, up: 1, down: 1 },
    Routine { name: "syevd", vendor_seconds: 0.109, up: 1, down: 1 },
    Routine { name: "sygvd", vendor_seconds: 0.1141, up: 2, down: 2 },
    Routine { name: "gesdd", vendor_seconds: 0.2778, up: 1, down: 2 },
    Routine { name: "geev", vendor_seconds: 1.8762, up: 1, down: 1 },
];

/// The median call on the H200's stand-in, against the vendor's time and the copies.
pub fn simulated() {
    let (bytes, copy_threads) = ((ORDER * ORDER * size_of::<f64>()) as f64, offblas::sys::threads::count());
    println!("simulated; ms at n = {ORDER}    call    vendor    copies   over the vendor: in those, in the driver's");
    for Routine { name, vendor_seconds, up, down } in ROUTINES {
        let count = if vendor_seconds > 1.0 { 3 } else { 7 };
        let printed = output(&mut h200::calls(&support::library(), "always", &format!("{name}:{count}:{ORDER}")));
        let call: f64 = printed.lines().next().unwrap().rsplit('\t').next().unwrap().parse().unwrap();
        // A copy is the host's, at the best rate that it has with a ring in its cache, and then the link's.
        let copy_seconds = bytes / offblas::pack::copy_rate(ORDER, copy_threads) + bytes / LINK_RATE;
        let copies = (up + down) as f64 * copy_seconds;
        let ratio = (call - vendor_seconds) / copies;
        let in_drivers = (call - vendor_seconds) / ((up + down) as f64 * bytes / PAGEABLE_LINK_RATE);
        let verdict = if ratio <= COPY_ALLOWANCE { "" } else { "  MISSED" };
        println!(
            "{name:<22}{:>10.1}{:>10.1}{:>10.1}{ratio:>10.2}{in_drivers:>10.2}{verdict}",
            1e3 * call,
            1e3 * vendor_seconds,
            1e3 * copies
        );
    }
}

/// Whole processes of one call over the reference LAPACK, alone and in `auto` with oneMKL's CPU device.
pub fn measured() {
    println!("measured; seconds at n = 2000     alone      auto  speed-up");
    for name in ["syevd", "gesdd"] {
        let run = |mode| {
            let mut command = Command::new(h200::calls_program());
            command.arg(format!("{name}:1:2000")).env("LD_PRELOAD", support::library()).env("OFFBLAS_MODE", mode);
            command.env("LD_LIBRARY_PATH", [system("lapack"), system("blas")].join(":"));
            seconds(|| _ = output(support::on_backend(&mut command, "oneapi")))
        };
        support::on_backend(&mut Command::new("true"), "oneapi");
        let (alone, auto) = (run("never"), median([run("auto"), run("auto"), run("auto")]));
        println!("{name:<29}{alone:>10.2}{auto:>10.2}{:>10.1}", alone / auto);
    }
}

/// R's `lm.fit` over OpenBLAS, alone and in `auto` with oneMKL's CPU device. The first fit starts the device.
pub fn linear_model() {
    let script = "x <- matrix(rnorm(20000 * 800), 20000); y <- rnorm(20000)
        fit <- function() system.time(lm.fit(x, y))[['elapsed']]
        fit()
        cat(replicate(3, fit()))";
    let run = |mode| {
        let mut command = Command::new("Rscript");
        command.args(["-e", &format!("invisible({{ {script} }})")]).env("LD_PRELOAD", support::library());
        command.env("R_LD_LIBRARY_PATH", system("openblas-pthread") + ":/usr/lib/R/lib").env("OFFBLAS_MODE", mode);
        let printed = output(support::on_backend(&mut command, "oneapi"));
        median(printed.split_whitespace().map(|seconds| seconds.parse().unwrap()))
    };
    let (alone, auto) = (run("never"), run("auto"));
    println!(
        "measured; lm.fit of 20000 x 800: {alone:.2} s alone, {auto:.2} s in auto, {:.1} times as fast",
        alone / auto
    );
}

/// The ten ordinary jobs of `benches/card`, over OpenBLAS and with oneMKL's CPU device.
pub fn ordinary_jobs() {
    let (folder, built) = (env!("CARGO_TARGET_TMPDIR"), std::path::Path::new(support::COMMAND).parent().unwrap());
    let pack = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/card/pack");
    output(Command::new(pack).arg("card.tar.gz").arg(built).current_dir(folder));
    output(Command::new("tar").args(["-xf", "card.tar.gz"]).current_dir(folder));
    let mut check = Command::new(support::dependency("python/bin/python"));
    check.args(["card/check", "--only", "ordinary", "--rounds", "3"]).current_dir(folder);
    println!("measured");
    assert!(support::on_backend(&mut check, "oneapi").status().unwrap().success());
}
