//! Measuring a profile, and the crossovers that it implies.

use super::matrices::Matrices;
use super::testbed::Testbed;
use super::{GIGA, cpu};
use crate::config::{Mode, settings};
use crate::device::Info;
use crate::engine;
use crate::op::{Call, Operation};
use crate::pack;
use crate::plan::TransferMode;
use crate::policy::profile::{self, DeviceProfile, EmulatedRate, Gflops, HostProfile, Profile};
use crate::policy::{self, DeviceModel, Machine, Rules};
use crate::routine::{Elem, Kind, Routine};
use crate::runtime;
use crate::sys;
use crate::sys::simd::Simd;
use std::time::Instant;

/// Orders grow until a call takes this long, which is long enough to be at its full rate.
const ENOUGH_SECONDS: f64 = 0.04;
/// Below 800, libraries use other kernels; above 4096, even the fastest GPU gains nothing.
const ORDERS: [usize; 5] = [512, 1024, 1536, 2560, 4096];
/// A product of this order has no work to speak of, so its time is that of handing a call over.
const TINY_ORDER: usize = 8;
/// The orders at which copies are timed: three such matrices fit in a cache, and three of the other do not.
const CACHED_ORDER: usize = 512;
const UNCACHED_ORDER: usize = 4096;
/// A call tells of the copy rate only if copies are at least this part of its price.
const LEAST_COPY_SHARE: f64 = 0.5;
/// If the engine seems slower than the bare copies by more than this, something else has held it up.
const MOST_ENGINE_SLOWNESS: f64 = 3.0;
/// The crossover is looked for between these orders, from the top down, each a percentage of the last.
const CROSSOVER_ORDERS: std::ops::RangeInclusive<usize> = 32..=16384;
const CROSSOVER_STEP_PERCENT: usize = 95;

fn square(elem: Elem, order: usize) -> Call<()> {
    Call::shaped(Routine::new(elem, Kind::Gemm), order, order, order)
}

/// The order and the rate of the last of some growing squares, which stop once `time` gives one that is long enough, or
/// none.
fn full_gflops(elem: Elem, mut time: impl FnMut(&mut Matrices) -> Option<f64>) -> Option<(usize, f64)> {
    let mut last = None;
    for order in ORDERS {
        let shape = square(elem, order);
        let Some(seconds) = time(&mut Matrices::random(&shape)) else { break };
        last = Some((order, shape.flops() / seconds / GIGA));
        if seconds > ENOUGH_SECONDS {
            break;
        }
    }
    last
}

/// That of the largest emulated product that was timed, if the device has such a kernel.
fn emulated_rate(testbed: &Testbed, elem: Elem) -> Option<EmulatedRate> {
    let (order, gflops) = full_gflops(elem, |matrices| testbed.emulated_kernel_seconds(matrices))?;
    Some(EmulatedRate { prefix: elem.prefix().into(), order: u16::try_from(order).ok()?.try_into().ok()?, gflops })
}

/// The CPU's rates in one type. They drift on a shared machine, so they are taken at several moments.
struct HostRates {
    elem: Elem,
    order: usize,
    gflops: Vec<f64>,
}

impl HostRates {
    fn first(testbed: &Testbed, elem: Elem) -> Option<Self> {
        let (order, gflops) = full_gflops(elem, |matrices| Some(testbed.host_seconds(matrices)))?;
        Some(Self { elem, order, gflops: vec![gflops] })
    }

    fn add(&mut self, testbed: &Testbed) {
        let shape = square(self.elem, self.order);
        self.gflops.push(shape.flops() / testbed.host_seconds(&mut Matrices::random(&shape)) / GIGA);
    }

    fn median(mut self) -> f64 {
        self.gflops.sort_by(f64::total_cmp);
        self.gflops[self.gflops.len() / 2]
    }
}

/// Measures the machine. `begins` is told of each standard type's gemm as its turn comes.
pub fn measure_profile(testbed: &mut Testbed, mut begins: impl FnMut(Routine)) -> Profile {
    let mut tiny = Matrices::random(&square(Elem::S, TINY_ORDER));
    let began = Instant::now();
    let call_seconds = testbed.offloaded_seconds(&mut tiny);
    // The first of those calls pinned the staging and loaded a kernel.
    let start_seconds = testbed.open_seconds + began.elapsed().as_secs_f64();

    let mut host_rates: Vec<_> =
        Elem::STANDARD.into_iter().filter_map(|elem| HostRates::first(testbed, elem)).collect();
    let mut device_gflops = Gflops::new();
    let mut link_rate = None;
    for elem in Elem::STANDARD {
        begins(Routine::new(elem, Kind::Gemm));
        let kernel_seconds = |matrices: &mut Matrices| {
            let plain = testbed.plain(matrices)?;
            link_rate = Some(plain.link_rate);
            Some(plain.kernel_seconds)
        };
        if let Some((_, gflops)) = full_gflops(elem, kernel_seconds) {
            device_gflops.insert(elem.prefix().into(), gflops);
        }
        for rates in &mut host_rates {
            rates.add(testbed);
        }
    }
    let host_gflops = host_rates.into_iter().map(|rates| (rates.elem.prefix().into(), rates.median())).collect();

    let host = &testbed.host;
    let copy_threads = cpu::copy_threads(host);
    let device = match (testbed.device(), link_rate, call_seconds) {
        (Some(info), Some(link_rate), Some(call_seconds)) => Some(DeviceProfile {
            backend: info.backend,
            name: info.name.clone(),
            gflops: device_gflops,
            emulated: [Elem::D, Elem::Z].into_iter().filter_map(|elem| emulated_rate(testbed, elem)).collect(),
            link_gbs: link_rate / GIGA,
            copy_gbs: pack::copy_rate(UNCACHED_ORDER, copy_threads) / GIGA,
            copy_threads: copy_threads.try_into().ok(),
            cached_copy_gbs: Some(pack::copy_rate(CACHED_ORDER, copy_threads) / GIGA),
            call_seconds,
            start_seconds,
        }),
        _ => None,
    };
    let host = HostProfile {
        blas: host.name(),
        tuned: host.simd() != Simd::None,
        simd: Some(host.simd()),
        threads: host.threads(),
        gflops: host_gflops,
    };
    let mut profile = Profile { format: profile::FORMAT, hardware: profile::hardware(settings()), host, device };
    let [cached, uncached] = [CACHED_ORDER, UNCACHED_ORDER].map(|order| engine_slowness(testbed, &profile, order));
    if let Some(device) = &mut profile.device {
        device.copy_gbs /= uncached.unwrap_or(1.0);
        device.cached_copy_gbs = device.cached_copy_gbs.map(|gbs| gbs / cached.unwrap_or(1.0));
    }
    profile
}

fn model(info: &Info, profile: &Profile) -> DeviceModel {
    let speed = profile::device_speed(Some(profile), info, sys::threads::count(), None);
    DeviceModel::new(speed, engine::limits(info, settings(), info.memory_bytes, 1))
}

/// How many times longer copies take within a dgemm of this order than alone: there the blocks are
/// strided, and the threads wait for each other after every upload. `None` if that call cannot tell.
fn engine_slowness(testbed: &Testbed, profile: &Profile, order: usize) -> Option<f64> {
    let (model, copy_threads) = (model(testbed.device()?, profile), cpu::copy_threads(&testbed.host));
    // Single precision is fast on every card, and this has the bytes of that dgemm.
    let shape = square(Elem::S, (2 * order * order).isqrt());
    let operation = &Operation::Blas(shape);
    let price = model.price(operation, copy_threads)?;
    if model.variant(operation, copy_threads).transfer != TransferMode::STAGED
        || price.copy_seconds < LEAST_COPY_SHARE * price.total_seconds
    {
        return None;
    }
    let unexplained = testbed.typical_offloaded_seconds(&mut Matrices::random(&shape))? - price.total_seconds;
    Some((1.0 + unexplained / price.copy_seconds).clamp(1.0, MOST_ENGINE_SLOWNESS))
}

/// The order from which every square product is faster on the device, by this profile.
pub fn crossover(testbed: &Testbed, profile: &Profile, elem: Elem) -> Option<usize> {
    let info = testbed.device()?;
    let rules = Rules::new(settings());
    rules.set_mode(Mode::Auto);
    let host = profile::host_speed(Some(profile), runtime::kind_of(&testbed.host));
    let model = model(info, profile);
    let machine = Machine::at_rest(&rules, host, Some(&model), cpu::copy_threads(&testbed.host));

    let goes = |&order: &usize| policy::decide(&Operation::Blas(square(elem, order)), &machine).verdict.goes();
    let smaller = |order: &usize| Some(order * CROSSOVER_STEP_PERCENT / 100);
    let orders = std::iter::successors(Some(*CROSSOVER_ORDERS.end()), smaller);
    orders.take_while(|order| CROSSOVER_ORDERS.contains(order)).take_while(goes).last()
}
