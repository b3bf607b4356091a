//! A reported run, replayed through the cost model with a GPU that it did not have. Pure.

use offblas::config::{Mode, Settings};
use offblas::engine;
use offblas::model::{Card, DeviceSpeed, HostSpeed, gpus};
use offblas::op::{Call, Operation, Problem};
use offblas::report::{Report, Shape};
use offblas::route::{self, Machine, PANEL_SLOWNESS, Route, Rules};
use offblas::routine::{Driver, Elem, Kind, Routine};
use std::collections::{BTreeMap, BTreeSet};

/// The smallest output in a group of calls may be this part of the one that the report names.
const GROUP_SPREAD: f64 = 0.7;
/// No program has a matrix with a longer edge, nor factors one with a longer diagonal than the second.
const LONGEST: [usize; 2] = [1 << 31, 1 << 20];

/// Level-3 calls of one size.
pub struct Group {
    /// The routine that the program called, which for an update of a factorisation is LAPACK's.
    pub caller: String,
    pub call: Call<()>,
    /// How many calls of exactly this size have the group's flops.
    pub count: f64,
    /// What they take together on the CPU.
    pub host_seconds: f64,
}

/// What a report says of a run.
pub struct Workload {
    pub groups: Vec<Group>,
    /// The routines of shapes that this release cannot price.
    pub unpriced: BTreeSet<String>,
    /// The run as it was.
    pub wall_seconds: f64,
    /// The run with every call on the CPU.
    host_wall_seconds: f64,
    /// How many processes would each start a GPU, and have not paid for that already.
    starts: f64,
    threads: usize,
    settings: Settings,
}

/// The level-3 calls that one call of this shape comes to, and its own flops.
fn level_3(shape: &Shape, panel: usize) -> Option<(Vec<Call<()>>, f64)> {
    let sizes @ [m, n, k] = [shape.m, shape.n, shape.k];
    if sizes.iter().any(|&size| size > LONGEST[0]) {
        return None;
    }
    if let Some((elem, driver)) = shape.routine.parse().ok().and_then(|entry| match entry {
        offblas::routine::Entry::Lapack(e, d) => Some((e, d)),
        _ => None,
    }) {
        let problem = Problem::shaped(elem, driver, sizes);
        return (m.min(n) <= LONGEST[1]).then(|| (problem.updates(panel), problem.flops()));
    }
    let call = Call { beta: f64::from(shape.reads_c).into(), ..Call::shaped(shape.routine.parse().ok()?, m, n, k) };
    Some((vec![call], call.flops()))
}

impl Workload {
    pub fn of(report: &Report) -> Self {
        // The advice is for a job elsewhere, whatever this shell's variables say.
        let settings = Settings::parse([("OFFBLAS_MODE", Mode::Auto.to_string())]);
        // Where threads called at once, their times add up to more than the run.
        let overlap = (report.wall_seconds / report.blas_seconds()).min(1.0);
        let (mut groups, mut unpriced, mut saved_seconds) = (Vec::new(), BTreeSet::new(), 0.0);
        for shape in report.shapes.iter().filter(|shape| shape.flops > 0.0 && shape.seconds > 0.0) {
            let Some((calls, flops)) = level_3(shape, settings.panel) else {
                unpriced.insert(shape.routine.clone());
                continue;
            };
            let host_seconds = overlap * (shape.seconds + shape.saved_seconds).max(0.0);
            saved_seconds += host_seconds - overlap * shape.seconds;
            let in_calls: f64 = calls.iter().map(Call::flops).sum();
            let weight = in_calls + PANEL_SLOWNESS * (flops - in_calls).max(0.0);
            groups.extend(calls.into_iter().filter(|call| !call.is_degenerate()).map(|call| Group {
                caller: shape.routine.clone(),
                call,
                count: shape.flops / flops,
                host_seconds: host_seconds * call.flops() / weight,
            }));
        }
        Self {
            groups,
            unpriced,
            wall_seconds: report.wall_seconds,
            host_wall_seconds: report.wall_seconds + saved_seconds,
            starts: if report.devices.is_empty() { report.processes.max(1) as f64 } else { 0.0 },
            threads: report.threads.max(1),
            settings,
        }
    }

    /// The CPU's speed over all the calls in one type.
    pub fn host_speed(&self, elem: Elem) -> HostSpeed {
        let groups = self.groups.iter().filter(|group| group.call.routine.elem == elem);
        let flops: f64 = groups.clone().map(|group| group.count * group.call.flops()).sum();
        let rate = flops / groups.map(|group| group.host_seconds).sum::<f64>();
        HostSpeed { flops: [rate; Elem::ALL.len()], ..HostSpeed::prior(true, self.threads) }
    }

    /// The types that it uses.
    pub fn elems(&self) -> impl Iterator<Item = Elem> {
        Elem::ALL.into_iter().filter(|&elem| self.groups.iter().any(|group| group.call.routine.elem == elem))
    }
}

/// The run as it is predicted with one GPU for each process.
pub struct Forecast {
    pub gpu: &'static str,
    pub seconds: f64,
    pub speedup: f64,
    /// For each of the workload's groups, its time on the GPU if it would go there.
    pub offloaded: Vec<Option<f64>>,
    /// For each type's gemm, the M*N threshold that saves most, if any saves.
    pub thresholds: BTreeMap<Routine, u64>,
    rules: Rules,
    card: Card,
    hands: usize,
}

impl Forecast {
    pub fn new(workload: &Workload, gpu: &'static str) -> Self {
        let info = gpus::described(gpu);
        let speed = DeviceSpeed::prior(&info, workload.threads);
        let mut forecast = Self {
            gpu,
            seconds: 0.0,
            speedup: 1.0,
            offloaded: Vec::new(),
            thresholds: BTreeMap::new(),
            rules: Rules::new(&workload.settings),
            card: Card::new(speed, engine::limits(&info, &workload.settings, info.memory_bytes, 1)),
            hands: workload.threads.min(engine::MOST_HANDS),
        };

        // What each group would gain, or lose, if it were sent.
        let mut gains = Vec::new();
        for group in &workload.groups {
            let rate = group.count * group.call.flops() / group.host_seconds;
            let measured = HostSpeed { flops: [rate; Elem::ALL.len()], memory_rate: f64::INFINITY };
            let seconds =
                forecast.machine(measured).predicted(&group.call, Route::Device).map(|each| group.count * each);
            forecast.offloaded.push(seconds.filter(|_| forecast.offloads(&group.call, measured)));
            gains.push((group.call, seconds.map_or(0.0, |seconds| group.host_seconds - seconds)));
        }
        let sent = gains.iter().zip(&forecast.offloaded).filter(|(_, seconds)| seconds.is_some());
        let saved = sent.map(|((_, gain), _)| gain).sum::<f64>() - workload.starts * speed.start_seconds;
        if saved > 0.0 {
            let best = |elem| Some((Routine::new(elem, Kind::Gemm), best_threshold(&gains, elem)?));
            forecast.thresholds = workload.elems().filter_map(best).collect();
        } else {
            // `auto` would not start the device.
            forecast.offloaded.fill(None);
        }
        forecast.seconds = workload.host_wall_seconds - saved.max(0.0);
        if forecast.seconds > 0.0 {
            forecast.speedup = workload.wall_seconds / forecast.seconds;
        }
        forecast
    }

    fn machine(&self, host: HostSpeed) -> Machine<'_> {
        Machine::at_rest(&self.rules, host, Some(&self.card), self.hands)
    }

    /// Whether `auto` would offload one call, once this GPU is running.
    pub fn offloads(&self, call: &Call<()>, host: HostSpeed) -> bool {
        route::decide(Operation::Blas(call), &self.machine(host)).verdict.goes()
    }
}

/// The threshold whose calls gain most in sum.
fn best_threshold(gains: &[(Call<()>, f64)], elem: Elem) -> Option<u64> {
    let mut by_area = BTreeMap::<u64, f64>::new();
    for (call, gain) in gains.iter().filter(|(call, _)| call.routine.elem == elem) {
        *by_area.entry(call.area()).or_default() += gain;
    }
    let totals = by_area.iter().rev().scan(0.0, |total, (&area, gain)| {
        *total += gain;
        Some((area, *total))
    });
    let (area, _) = totals.filter(|(_, total)| *total > 0.0).max_by(|a, b| a.1.total_cmp(&b.1))?;
    let lowest = (GROUP_SPREAD * area as f64).max(1.0) as u64;
    let unit = 10_u64.pow(lowest.ilog10().saturating_sub(1));
    Some((lowest / unit * unit).max(by_area.range(..area).next_back().map_or(0, |(smaller, _)| smaller + 1)))
}
