//! A reported run, replayed through the cost model with a GPU that it did not have. Pure.

mod prospect;
mod threshold;

use super::workload::{Group, Workload};
use crate::op::Call;
use crate::policy::{PRIOR_ERROR, first_use_seconds};
use crate::routine::{Kind, Routine};
use crate::sys::threads;
use prospect::{Cost, Model, Prospect};
use std::collections::BTreeMap;
use std::sync::OnceLock;

/// A predicted time of the whole run, from its start to its end.
#[derive(Clone, Copy, Debug)]
pub struct RunEstimate {
    /// By the model.
    pub seconds: f64,
    /// If the GPU's route and its start take half as long as the model says.
    pub least_seconds: f64,
    /// If they take twice as long.
    pub most_seconds: f64,
    /// How many times faster than the run as it was.
    pub speedup: f64,
}

/// What a predicted time consists of.
#[derive(Clone, Copy, Debug, Default, serde::Serialize)]
pub struct Parts {
    /// What is lost before the GPU runs and has loaded each routine: the wait, and the calls that go on without it.
    pub start_seconds: f64,
    /// Copies, as far as they are not hidden behind kernels.
    pub copy_seconds: f64,
    /// The GPU's arithmetic.
    pub kernel_seconds: f64,
    /// All that stays on the CPU.
    pub rest_seconds: f64,
}

/// Why a GPU would be left unused.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Idle {
    /// It has none of the run's types.
    NoDoubles,
    /// No call would be faster there.
    NoGain,
    /// The calls would not repay a start of so many seconds.
    Start(f64),
}

/// The run as it is predicted with one kind of GPU.
pub struct Forecast {
    /// The GPU's name.
    pub gpu: &'static str,
    /// With the settings that the run had.
    pub plain: RunEstimate,
    /// The parts of that time.
    pub parts: Parts,
    /// Why the GPU has no part in it, if it has none.
    pub idle: Option<Idle>,
    /// Whether any call that goes there has its doubles built from integers.
    pub is_emulated: bool,
    /// With `OFFBLAS_KEEP`, if the inputs whose addresses recur are not changed in between.
    pub keeping: RunEstimate,
    /// What the calls would gain on a GPU that is running already, in all processes together.
    pub running_gain_seconds: f64,
    /// For each of the workload's groups, its time on the GPU if it would go there.
    pub offloaded: Vec<Option<f64>>,
    /// For each type's gemm, an M*N threshold that saves time and slows no call, if there is one.
    pub thresholds: BTreeMap<Routine, u64>,
    model: Model,
}

/// Each group's time on a running GPU, if it can go there.
struct Replay<'a> {
    workload: &'a Workload,
    model: &'a Model,
    costs: Vec<Option<Cost>>,
}

impl Replay<'_> {
    /// The groups that gain, and how much, if the GPU's route takes `slowness` times its price.
    fn gains(&self, slowness: f64) -> impl Iterator<Item = (&Group, f64)> {
        let groups = self.workload.groups.iter().zip(&self.costs);
        let gains =
            groups.filter_map(move |(group, cost)| Some((group, group.host_seconds - slowness * (*cost)?.seconds)));
        gains.filter(|&(_, gain)| gain > 0.0)
    }

    fn running_gain_seconds(&self, slowness: f64) -> f64 {
        self.gains(slowness).fold(0.0, |sum, (_, gain)| sum + gain)
    }

    /// What all processes together save, their starts included.
    fn saved_seconds(&self, slowness: f64) -> f64 {
        let Workload { workers, report, .. } = self.workload;
        let gain = self.running_gain_seconds(slowness);
        // The run has paid for its starts already.
        if !report.devices.is_empty() {
            return gain;
        }
        let heaviest = self.gains(slowness).max_by(|(_, one), (_, other)| one.total_cmp(other));
        let Some((first, its_gain)) = heaviest else { return 0.0 };
        let Some(start_loss) = self.model.start_loss(first, its_gain, gain / workers) else { return 0.0 };
        // Each further routine's kernels are loaded and checked before it gains anything.
        let mut further = BTreeMap::<&str, (f64, f64)>::new();
        for (group, gain) in self.gains(slowness).filter(|(group, _)| group.shape.routine != first.shape.routine) {
            let first_use = workers * slowness * first_use_seconds(&group.work.operation(), self.model.device.speed());
            further.entry(&group.shape.routine).or_insert((0.0, first_use)).0 += gain;
        }
        let first_uses: f64 = further.values().map(|&(gain, first_use)| gain.min(first_use)).sum();
        (gain - workers * slowness * start_loss - first_uses).max(0.0)
    }

    fn prediction(&self) -> RunEstimate {
        let Workload { elapsed_seconds, saved_seconds, at_once, .. } = *self.workload;
        let run = |slowness| (elapsed_seconds + (saved_seconds - self.saved_seconds(slowness)) / at_once).max(0.0);
        let seconds = run(1.0);
        RunEstimate {
            seconds,
            least_seconds: run(PRIOR_ERROR.recip()).min(seconds),
            most_seconds: run(PRIOR_ERROR).max(seconds),
            speedup: if seconds > 0.0 { elapsed_seconds / seconds } else { 1.0 },
        }
    }

    /// Each group's cost, if it gains though the GPU's route takes `slowness` times its price.
    fn gaining(&self, slowness: f64) -> impl Iterator<Item = Option<Cost>> {
        let groups = self.workload.groups.iter().zip(&self.costs);
        groups.map(move |(group, cost)| cost.filter(|cost| slowness * cost.seconds < group.host_seconds))
    }

    fn idle(&self) -> Option<Idle> {
        let (speed, elems) = (self.model.device.speed(), self.workload.elems());
        if self.saved_seconds(1.0) > 0.0 {
            None
        } else if self.running_gain_seconds(1.0) > 0.0 {
            Some(Idle::Start(speed.start_seconds))
        } else if !elems.is_empty() && elems.iter().all(|&elem| elem.is_double() && speed.flops[elem as usize] == 0.0) {
            Some(Idle::NoDoubles)
        } else {
            Some(Idle::NoGain)
        }
    }

    /// Those of a run of so many seconds, in which the groups that gain go.
    fn parts(&self, seconds: f64) -> Parts {
        let sum = |part: fn(Cost) -> f64| self.gaining(1.0).flatten().map(part).sum::<f64>() / self.workload.at_once;
        let start_seconds = (self.running_gain_seconds(1.0) - self.saved_seconds(1.0)) / self.workload.at_once;
        let kernel_seconds = sum(|cost| cost.kernel_seconds);
        let copy_seconds = sum(|cost| (cost.seconds - cost.kernel_seconds - cost.host_seconds).max(0.0));
        let rest_seconds = (seconds - start_seconds - copy_seconds - kernel_seconds).max(0.0);
        Parts { start_seconds, copy_seconds, kernel_seconds, rest_seconds }
    }

    fn thresholds(&self) -> BTreeMap<Routine, u64> {
        let are_sure: Vec<_> = self.gaining(PRIOR_ERROR).map(|cost| cost.is_some()).collect();
        let threshold =
            |elem| Some((Routine::new(elem, Kind::Gemm), threshold::safe_threshold(self.workload, elem, &are_sure)?));
        self.workload.elems().into_iter().filter_map(threshold).collect()
    }
}

impl Forecast {
    /// A forecast for each of some [`known_gpus`], the best first. So many processes use one at once.
    pub fn each(workload: &Workload, gpus: &[&'static str], sharers: usize) -> Vec<Self> {
        let forecasts: Vec<_> = gpus.iter().map(|_| OnceLock::new()).collect();
        threads::for_each(gpus.len(), threads::count(), |index| {
            forecasts[index].get_or_init(|| Self::new(workload, gpus[index], sharers));
        });
        let mut forecasts: Vec<_> = forecasts.into_iter().filter_map(OnceLock::into_inner).collect();
        forecasts.sort_by(|a, b| a.plain.seconds.total_cmp(&b.plain.seconds));
        forecasts
    }

    fn new(workload: &Workload, gpu: &'static str, sharers: usize) -> Self {
        let model = Model::new(workload, gpu, sharers);
        let prospects: Vec<_> = workload.groups.iter().map(|group| model.prospect(group)).collect();
        let replay = |keeps: bool| {
            let best = |&Prospect { plain, kept }| {
                plain.into_iter().chain(kept.filter(|_| keeps)).min_by(|a, b| a.seconds.total_cmp(&b.seconds))
            };
            Replay { workload, model: &model, costs: prospects.iter().map(best).collect() }
        };
        let (plain, keeping) = (replay(workload.report.total().kept_bytes > 0), replay(true));

        let (estimate, idle) = (plain.prediction(), plain.idle());
        let offloaded: Vec<_> = plain.gaining(1.0).map(|cost| cost.filter(|_| idle.is_none())).collect();
        let (parts, thresholds) = match idle {
            None => (plain.parts(estimate.seconds), plain.thresholds()),
            Some(_) => (Parts { rest_seconds: estimate.seconds, ..Parts::default() }, BTreeMap::new()),
        };
        Self {
            gpu,
            plain: estimate,
            parts,
            idle,
            is_emulated: offloaded.iter().flatten().any(|cost| cost.is_emulated),
            keeping: keeping.prediction(),
            running_gain_seconds: plain.running_gain_seconds(1.0),
            offloaded: offloaded.iter().map(|cost| cost.map(|cost| cost.seconds)).collect(),
            thresholds,
            model,
        }
    }

    /// Whether `auto` would offload a call once this GPU is running, at the run's CPU rate in its type.
    pub fn offloads(&self, workload: &Workload, call: &Call<()>) -> bool {
        workload.host_speed(call.routine.elem).is_some_and(|host| self.model.offloads(call, host))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::facade::workload::tests::{during, report};
    use crate::report::Report;

    fn on_h100(report: Report) -> Forecast {
        Forecast::new(&Workload::of(vec![report]), "H100", 1)
    }

    #[test]
    fn a_long_run_pays_for_its_offloaded_calls_one_start_and_the_rest() {
        let forecast = on_h100(report("dgemm", 8192, 100, 1100.0, 1200.0));
        let RunEstimate { seconds, least_seconds, most_seconds, speedup } = forecast.plain;
        let expected = 100.0 + forecast.model.device.speed().start_seconds + forecast.offloaded[0].unwrap();
        // The CPU does a little of the work during the start.
        assert!((expected - 0.01..expected).contains(&seconds), "{seconds} {expected}");
        assert!((10.0..12.0).contains(&speedup) && 100.0 < least_seconds && least_seconds < seconds);
        assert!(((most_seconds - 100.0) / (seconds - 100.0) - PRIOR_ERROR).abs() < 0.01);
        assert_eq!(forecast.thresholds, BTreeMap::from([("dgemm".parse().unwrap(), 46_000_000)]));
    }

    #[test]
    fn a_run_too_short_to_repay_a_start_stays_as_it_was() {
        let workload = Workload::of(vec![report("dgemm", 2000, 1, 0.2, 0.3)]);
        let forecast = Forecast::new(&workload, "H100", 1);
        assert!(forecast.offloads(&workload, &workload.groups[0].work.operation().judged_call()));
        assert_eq!((forecast.plain.seconds, forecast.plain.speedup, &forecast.offloaded[..]), (0.3, 1.0, &[None][..]));
        assert!(forecast.thresholds.is_empty() && forecast.running_gain_seconds > 0.1);
    }

    #[test]
    fn each_of_many_short_processes_pays_for_a_start() {
        let process = |index| during(report("dgemm", 2000, 2, 0.4, 0.0), index, index + 1);
        let script = Forecast::new(&Workload::of((0..100).map(process).collect()), "H100", 1);
        assert!(script.plain.speedup == 1.0 && on_h100(report("dgemm", 2000, 200, 40.0, 100.0)).plain.speedup > 1.5);
    }

    #[test]
    fn threads_overlap_on_the_gpu_but_its_kernels_do_not() {
        let seconds = |gpu, callers: f64| {
            let mut report = report("dgemm", 2000, 1000, 100.0, 100.0);
            report.shapes[0].thread_seconds = 100.0 * callers;
            Forecast::new(&Workload::of(vec![report]), gpu, 1).offloaded[0].unwrap()
        };
        assert!(seconds("H100", 4.0) < 0.7 * seconds("H100", 1.0));
        assert!(seconds("RX 6800", 4.0) > 0.7 * seconds("RX 6800", 1.0));
    }
}
