//! `offblas tune`.

use crate::Outcome;
use crate::matrices::Matrices;
use crate::measure::{self, Machine, Options};
use offblas::config::{Mode, settings};
use offblas::device::Info;
use offblas::model::profile::{self, DeviceProfile, Gflops, HostProfile, Profile};
use offblas::model::{Card, HostKind};
use offblas::op::{Call, Operation};
use offblas::route::{self, Machine as Modelled, Rules};
use offblas::routine::{Elem, Kind, Routine};
use offblas::{engine, sys};
use std::collections::BTreeMap;
use std::fmt::Write;

/// Sizes grow until a call takes this long, which is long enough to be at its full rate.
const ENOUGH_SECONDS: f64 = 0.04;
/// Below 800, libraries use other kernels; above 4096, even the fastest GPU gains nothing.
const SIZES: [usize; 5] = [512, 1024, 1536, 2560, 4096];
/// The orders at which copies are timed: three such matrices fit in a cache, and three of the other do not.
const CACHED_ORDER: usize = 512;
const UNCACHED_ORDER: usize = 4096;

fn square(elem: Elem, n: usize) -> Call<()> {
    Call::shaped(Routine::new(elem, Kind::Gemm), n, n, n)
}

/// Measures growing squares until `measure` gives a time that is long enough, and keeps the last.
fn largest<T>(elem: Elem, mut measure: impl FnMut(&Call) -> Option<(f64, T)>) -> Option<(f64, T)> {
    let mut last = None;
    for n in SIZES {
        let matrices = Matrices::random(&square(elem, n), 0);
        let Some((seconds, rest)) = measure(&matrices.call()) else { break };
        last = Some((matrices.call().flops() / seconds / 1e9, rest));
        if seconds > ENOUGH_SECONDS {
            break;
        }
    }
    last
}

fn measure_machine(machine: &mut Machine) -> Profile {
    let bar = measure::progress_bar(Elem::STANDARD.len());
    let (tiny, began) = (Matrices::random(&square(Elem::S, 8), 0), std::time::Instant::now());
    // SAFETY: `tiny` owns the operands.
    let call_seconds = unsafe { machine.offloaded_seconds(&tiny.call()) };
    // The first of those calls pinned the staging and loaded a kernel.
    let start_seconds = machine.start_seconds + began.elapsed().as_secs_f64();
    let (mut on_host, mut on_device, mut link_rate) = (Gflops::new(), Gflops::new(), None);
    for elem in bar.wrap_iter(Elem::STANDARD.into_iter()) {
        bar.set_message(format!("{}gemm", elem.prefix()));
        // SAFETY: `largest` owns the operands.
        let host = largest(elem, |call| Some((unsafe { machine.host_seconds(call) }, ())));
        on_host.extend(host.map(|(gflops, ())| (elem.prefix().into(), gflops)));
        // SAFETY: as above.
        let kernel = |call: &Call| unsafe { machine.plain(call) }.map(|plain| (plain.kernel_seconds, plain));
        if let Some((gflops, plain)) = largest(elem, kernel) {
            on_device.insert(elem.prefix().into(), gflops);
            link_rate = Some(plain.link_rate);
        }
    }
    let hands = measure::hands(&machine.host);
    let device =
        machine.info().zip(link_rate).zip(call_seconds).map(|((info, link_rate), call_seconds)| DeviceProfile {
            backend: info.backend,
            name: info.name.clone(),
            gflops: on_device,
            link_gbs: link_rate / 1e9,
            copy_gbs: engine::copy_rate(UNCACHED_ORDER, hands) / 1e9,
            copy_threads: hands.try_into().ok(),
            cached_copy_gbs: Some(engine::copy_rate(CACHED_ORDER, hands) / 1e9),
            call_seconds,
            start_seconds,
        });
    let host = HostProfile {
        blas: machine.host.name(),
        tuned: machine.host.is_tuned(),
        threads: machine.host.threads(),
        gflops: on_host,
    };
    Profile { format: profile::FORMAT, hardware: profile::hardware(settings()), host, device }
}

/// The order from which every square product is faster on the device.
fn crossover(profile: &Profile, info: &Info, hands: usize, elem: Elem) -> Option<usize> {
    let rules = Rules::new(settings());
    rules.set_mode(Mode::Auto);
    let host =
        profile::host_speed(Some(profile), HostKind { tuned: profile.host.tuned, threads: profile.host.threads });
    let card = Card::new(
        profile::device_speed(Some(profile), info, sys::threads::count(), None),
        engine::limits(info, settings(), info.memory_bytes, 1),
    );
    let machine = Modelled::at_rest(&rules, host, Some(&card), hands);
    let orders = std::iter::successors(Some(16384), |n| Some(n * 19 / 20)).take_while(|&n| n >= 32);
    orders.take_while(|&n| route::decide(Operation::Blas(&square(elem, n)), &machine).verdict.goes()).last()
}

pub fn main(options: Options) -> Outcome {
    let mut machine = Machine::open(&options)?;
    let path = settings()
        .profile
        .as_ref()
        .ok_or("there is nowhere to store a profile: set OFFBLAS_PROFILE, XDG_CACHE_HOME or HOME")?;
    let profile = measure_machine(&mut machine);
    let json = serde_json::to_string_pretty(&profile)? + "\n";
    let stored = crate::write_file(path, json, 0o666);

    let mut text = format!("CPU:    {}, {} threads\n", profile.host.blas, profile.host.threads);
    match &profile.device {
        Some(device) => writeln!(
            text,
            "Device: {} ({}), link {:.1} GB/s, start {:.1} s",
            device.name, device.backend, device.link_gbs, device.start_seconds
        )?,
        None => writeln!(text, "Device: none (\"offblas doctor\" says why)")?,
    }
    writeln!(text, "\n  routine  CPU GFLOPS  device GFLOPS  the device wins from")?;
    let (mut crossovers, mut thresholds) = (BTreeMap::new(), BTreeMap::new());
    for elem in Elem::STANDARD {
        let (name, order) = (
            format!("{}gemm", elem.prefix()),
            machine.info().and_then(|info| crossover(&profile, info, measure::hands(&machine.host), elem)),
        );
        let rate = |gflops: Option<&Gflops>| {
            gflops.and_then(|gflops| gflops.get(elem.prefix())).map_or("-".into(), |gflops| format!("{gflops:.1}"))
        };
        let [host, device] =
            [Some(&profile.host.gflops), profile.device.as_ref().map(|device| &device.gflops)].map(rate);
        writeln!(
            text,
            "  {name:<7} {host:>11} {device:>14}  {}",
            order.map_or("never".into(), |n| format!("n = {n}"))
        )?;
        thresholds.extend(order.map(|n| (format!("BLIS_OFFLOAD_{}_THRESH", name.to_ascii_uppercase()), n * n)));
        crossovers.insert(name, order);
    }
    writeln!(text, "\nauto needs no thresholds. For square products, these are equivalent:\n")?;
    writeln!(text, "export BLIS_OFFLOAD={}", if thresholds.is_empty() { "never" } else { "threshold" })?;
    thresholds.iter().try_for_each(|(name, area)| writeln!(text, "export {name}={area}"))?;
    if stored.is_ok() {
        writeln!(text, "\nStored in {}", path.display())?;
    }
    let printed = options.output.print(
        &serde_json::json!({ "path": path, "profile": profile, "crossovers": crossovers, "thresholds": thresholds }),
        text,
    );
    stored?;
    printed
}
