//! A reported run, replayed through the cost model with a GPU that it did not have. Pure.

use super::workload::{Group, Workload};
use crate::engine;
use crate::model::{Card, DeviceSpeed, HostSpeed, gpus};
use crate::op::{Call, Operation};
use crate::route::{self, Machine, Route, Rules};
use crate::routine::{Elem, Kind, Routine};
use std::collections::BTreeMap;

/// The smallest output in a group of calls may be this part of the one that the report names.
const GROUP_SPREAD: f64 = 0.7;

/// The names in the table of GPUs.
pub fn known_gpus() -> impl Iterator<Item = &'static str> {
    gpus::GPUS.iter().map(|gpu| gpu.name)
}

/// The one of those that `name` means.
pub fn known_gpu(name: &str) -> Option<&'static str> {
    gpus::find(name, "").map(|gpu| gpu.name)
}

/// The run as it is predicted with one GPU for each process.
pub struct Forecast {
    /// The GPU's name.
    pub gpu: &'static str,
    /// The whole run's time.
    pub seconds: f64,
    /// How many times faster that is than the run as it was.
    pub speedup: f64,
    /// For each of the workload's groups, its time on the GPU if it would go there.
    pub offloaded: Vec<Option<f64>>,
    /// For each type's gemm, the M*N threshold that saves most, if any saves.
    pub thresholds: BTreeMap<Routine, u64>,
    model: Model,
}

/// The GPU, running and idle, in the run's machine.
struct Model {
    rules: Rules,
    card: Card,
    copy_threads: usize,
}

impl Model {
    fn new(workload: &Workload, gpu: &str) -> Self {
        let info = gpus::described(gpu);
        let limits = engine::limits(&info, &workload.settings, info.memory_bytes, 1);
        Self {
            rules: Rules::new(&workload.settings),
            card: Card::new(DeviceSpeed::prior(&info, workload.threads), limits),
            copy_threads: workload.threads.min(engine::MOST_HANDS),
        }
    }

    fn machine(&self, host: HostSpeed) -> Machine<'_> {
        Machine::at_rest(&self.rules, host, Some(&self.card), self.copy_threads)
    }

    fn offloads(&self, call: &Call<()>, host: HostSpeed) -> bool {
        route::decide(Operation::Blas(call), &self.machine(host)).verdict.goes()
    }

    fn prospect(&self, group: &Group) -> Prospect {
        // The measured time includes the memory traffic.
        let flops = group.flops() / group.host_seconds;
        let host = HostSpeed { flops: [flops; Elem::ALL.len()], memory_rate: f64::INFINITY };
        let seconds = self.machine(host).predicted(&group.call, Route::Device).map(|each| group.count * each);
        Prospect {
            elem: group.call.routine.elem,
            area: group.call.area(),
            gain_seconds: seconds.map_or(0.0, |seconds| group.host_seconds - seconds),
            offloaded_seconds: seconds.filter(|_| self.offloads(&group.call, host)),
        }
    }
}

/// What the GPU would do for one group.
struct Prospect {
    elem: Elem,
    area: u64,
    /// What it would gain if it were sent; a loss is negative.
    gain_seconds: f64,
    /// Its time on the GPU, if `auto` would send it.
    offloaded_seconds: Option<f64>,
}

impl Forecast {
    /// The forecast for one of the [`known_gpus`].
    pub fn new(workload: &Workload, gpu: &'static str) -> Self {
        let model = Model::new(workload, gpu);
        let prospects: Vec<_> = workload.groups.iter().map(|group| model.prospect(group)).collect();
        let sent = prospects.iter().filter(|prospect| prospect.offloaded_seconds.is_some());
        let gain_seconds: f64 = sent.map(|prospect| prospect.gain_seconds).sum();
        let saved_seconds = gain_seconds - workload.starts * model.card.speed().start_seconds;

        let mut offloaded = vec![None; prospects.len()];
        let mut thresholds = BTreeMap::new();
        // Otherwise `auto` would not start the device.
        if saved_seconds > 0.0 {
            offloaded = prospects.iter().map(|prospect| prospect.offloaded_seconds).collect();
            for elem in workload.elems() {
                if let Some(threshold) = best_threshold(&prospects, elem) {
                    thresholds.insert(Routine::new(elem, Kind::Gemm), threshold);
                }
            }
        }
        let seconds = workload.host_wall_seconds - saved_seconds.max(0.0);
        let speedup = if seconds > 0.0 { workload.wall_seconds / seconds } else { 1.0 };
        Self { gpu, seconds, speedup, offloaded, thresholds, model }
    }

    /// Whether `auto` would offload a call once this GPU is running, at the run's average CPU rate in its type.
    pub fn offloads(&self, workload: &Workload, call: &Call<()>) -> bool {
        workload.host_speed(call.routine.elem).is_some_and(|host| self.model.offloads(call, host))
    }
}

/// The threshold whose calls gain most in sum, if any gain.
fn best_threshold(prospects: &[Prospect], elem: Elem) -> Option<u64> {
    let mut gain_by_area = BTreeMap::<u64, f64>::new();
    for prospect in prospects.iter().filter(|prospect| prospect.elem == elem) {
        *gain_by_area.entry(prospect.area).or_default() += prospect.gain_seconds;
    }
    let mut best_area = None;
    let (mut total, mut best_total) = (0.0, 0.0);
    for (&area, gain) in gain_by_area.iter().rev() {
        total += gain;
        if total > 0.0 && total >= best_total {
            (best_area, best_total) = (Some(area), total);
        }
    }
    let area = best_area?;
    let below_its_group = two_digits((GROUP_SPREAD * area as f64).max(1.0) as u64);
    let above_the_next = gain_by_area.range(..area).next_back().map_or(0, |(smaller, _)| smaller + 1);
    Some(below_its_group.max(above_the_next))
}

/// A positive number, rounded down to two significant digits.
fn two_digits(number: u64) -> u64 {
    let unit = 10_u64.pow(number.ilog10().saturating_sub(1));
    number / unit * unit
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::facade::workload::tests::report;

    fn threshold(gains: &[(u64, f64)]) -> Option<u64> {
        let prospect = |&(area, gain_seconds)| Prospect { elem: Elem::D, area, gain_seconds, offloaded_seconds: None };
        best_threshold(&gains.iter().map(prospect).collect::<Vec<_>>(), Elem::D)
    }

    #[test]
    fn the_threshold_is_a_round_number_below_the_smallest_group_that_gains() {
        assert_eq!(threshold(&[(10_000, -1.0), (1_234_567, 2.0), (9_000_000, 5.0)]), Some(860_000));
        assert_eq!(threshold(&[(1, 1.0)]), Some(1));
    }

    #[test]
    fn the_threshold_stays_above_a_group_that_loses() {
        assert_eq!(threshold(&[(900_000, -1.0), (1_000_000, 2.0)]), Some(900_001));
    }

    #[test]
    fn a_loss_is_taken_only_for_a_greater_gain_below_it() {
        let with_small_gain = |gain| threshold(&[(1050, gain), (20_050, -2.0), (300_050, 1.0)]);
        assert_eq!([3.0, 1.5].map(with_small_gain), [Some(730), Some(210_000)]);
        assert_eq!(threshold(&[(1000, 1.0), (20_000, -2.0)]), None);
    }

    #[test]
    fn a_long_run_pays_for_its_offloaded_calls_one_start_and_the_rest() {
        let forecast = Forecast::new(&Workload::of(&report("dgemm", 8192, 100, 1100.0, 1200.0)), "H100");
        let expected = 100.0 + forecast.model.card.speed().start_seconds + forecast.offloaded[0].unwrap();
        assert!((forecast.seconds - expected).abs() < 1e-9, "{} {expected}", forecast.seconds);
        assert!((10.0..12.0).contains(&forecast.speedup), "{}", forecast.speedup);
        assert_eq!(forecast.thresholds, BTreeMap::from([("dgemm".parse().unwrap(), 46_000_000)]));
    }

    #[test]
    fn a_run_too_short_to_repay_a_start_stays_as_it_was() {
        let workload = Workload::of(&report("dgemm", 2000, 1, 0.2, 0.3));
        let forecast = Forecast::new(&workload, "H100");
        assert!(forecast.offloads(&workload, &workload.groups[0].call));
        assert_eq!((forecast.seconds, forecast.speedup, &forecast.offloaded[..]), (0.3, 1.0, &[None][..]));
        assert!(forecast.thresholds.is_empty());
    }
}
