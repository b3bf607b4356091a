//! What a GPU would do for one group of calls.

use super::super::shape::CallKind;
use super::super::workload::{Group, Workload};
use crate::engine;
use crate::op::{Call, Operation, Problem};
use crate::pack::MOST_COPY_THREADS;
use crate::plan::Kept;
use crate::policy::{
    self, DeviceModel, DeviceSpeed, HostSpeed, LapackPath, Machine, Price, Readiness, Rules, Start, first_use_seconds,
    gpus, is_worth_starting,
};
use crate::routine::Operand;
use std::collections::BTreeMap;

/// The call at which a start begins is looked for in steps of this factor.
const SEARCH_STEP: f64 = 1.2;
/// Beyond this an update only has more tiles of the same size, and its plan takes long to make.
const LONGEST_PRICED_EDGE: usize = 1 << 15;

/// The GPU, in the run's machine.
pub struct Model {
    rules: Rules,
    pub device: DeviceModel,
    /// The processes that use it at once.
    sharers: f64,
    threads: usize,
    cores: f64,
}

/// A whole group on the GPU.
#[derive(Clone, Copy)]
pub struct Prospect {
    /// With every input uploaded for each call. `None` if it cannot go that way.
    pub plain: Option<Cost>,
    /// With its largest input kept whenever the address of that recurs.
    pub kept: Option<Cost>,
}

/// What some calls take on the GPU's route.
#[derive(Clone, Copy)]
pub struct Cost {
    pub seconds: f64,
    /// The part of that in which kernels run.
    pub kernel_seconds: f64,
    /// The part in which the CPU computes. What is left waits for copies.
    pub host_seconds: f64,
    /// The time for which it holds the card or its link, which no other call can use meanwhile.
    exclusive_seconds: f64,
    pub is_emulated: bool,
}

impl Cost {
    fn new(price: Price, is_emulated: bool) -> Self {
        let Price { total_seconds: seconds, kernel_seconds, .. } = price;
        let exclusive_seconds = kernel_seconds.max(price.upload_seconds).max(price.download_seconds);
        Self { seconds, kernel_seconds, host_seconds: 0.0, exclusive_seconds, is_emulated }
    }

    fn times(self, factor: f64) -> Self {
        let [seconds, kernel_seconds, host_seconds, exclusive_seconds] =
            [self.seconds, self.kernel_seconds, self.host_seconds, self.exclusive_seconds].map(|time| factor * time);
        Self { seconds, kernel_seconds, host_seconds, exclusive_seconds, ..self }
    }
}

/// The updates of a factorisation, as one of each routine and rough width, and how many of it have their flops.
/// Each price takes a plan to find, and a large LU has hundreds of sizes.
fn typical_updates(problem: &Problem, panel: usize) -> impl Iterator<Item = (Call<()>, f64)> {
    let mut typical = BTreeMap::new();
    for update in problem.updates(panel).into_iter().filter(|update| !update.is_degenerate()) {
        let [m, n, k] = [update.m, update.n, update.k].map(|edge| edge.min(LONGEST_PRICED_EDGE));
        let key = (update.routine, m.min(n).min(k).ilog2());
        let (priced, count) = typical.entry(key).or_insert((Call { m, n, k, ..update }, 0.0));
        *count += update.flops() / priced.flops();
    }
    typical.into_values()
}

impl Model {
    pub fn new(workload: &Workload, gpu: &str, sharers: usize) -> Self {
        let (info, threads) = (gpus::described(gpu).under(&workload.settings), workload.threads);
        let limits = engine::limits(&info, &workload.settings, info.memory_bytes, sharers);
        Self {
            rules: Rules::new(&workload.settings),
            device: DeviceModel::new(DeviceSpeed::prior(&info, threads), limits),
            sharers: sharers as f64,
            threads,
            cores: workload.report.cores.max(threads) as f64,
        }
    }

    /// The threads that copy for one of so many callers.
    fn copy_threads(&self, callers: f64) -> usize {
        ((self.cores / callers).round() as usize).clamp(1, self.threads.min(MOST_COPY_THREADS))
    }

    fn machine(&self, host: HostSpeed, callers: f64) -> Machine<'_> {
        Machine::at_rest(&self.rules, host, Some(&self.device), self.copy_threads(callers))
    }

    /// Whether `auto` would offload a lone call, once the GPU is running.
    pub fn offloads(&self, call: &Call<()>, host: HostSpeed) -> bool {
        policy::decide(&Operation::Blas(*call), &self.machine(host, 1.0)).verdict.goes()
    }

    /// The wall time that each of a group's calls adds. Ranks are taken to call at the same moments, as
    /// they do between two exchanges.
    fn in_company(&self, group: &Group, cost: Cost) -> Cost {
        let overlapping = group.callers.min(self.cores).min(engine::MOST_STREAM_WORKERS as f64);
        let seconds = (cost.seconds / overlapping).max(self.sharers * cost.exclusive_seconds);
        // Kernels do not overlap each other, and a rank waits for the others' too.
        Cost { kernel_seconds: self.sharers * cost.kernel_seconds, ..cost.times(seconds / cost.seconds) }
    }

    fn cost(&self, operation: &Operation, machine: &Machine) -> Option<Cost> {
        let price = machine.price(operation).ok()?;
        Some(Cost::new(price, self.device.emulates(operation, machine.device.ok()?.copy_threads)))
    }

    /// A factorisation by the recursion, with each update that gains on the card offloaded.
    fn by_updates(&self, problem: &Problem, machine: &Machine) -> Option<Cost> {
        let on_host = machine.host.seconds(&Operation::Lapack(*problem));
        let mut total = Cost { seconds: on_host, host_seconds: on_host, ..Cost::new(Price::default(), false) };
        for (update, count) in typical_updates(problem, self.rules.panel) {
            let cost = self.cost(&Operation::Blas(update), machine)?.times(count);
            let spared_seconds = count * update.flops() / machine.host.flops[problem.elem as usize];
            if spared_seconds > cost.seconds {
                total.seconds += cost.seconds - spared_seconds;
                total.host_seconds -= spared_seconds;
                total.kernel_seconds += cost.kernel_seconds;
                total.exclusive_seconds += cost.exclusive_seconds;
                total.is_emulated |= cost.is_emulated;
            }
        }
        (total.exclusive_seconds > 0.0).then_some(total)
    }

    fn plain_each(&self, group: &Group, machine: &Machine) -> Option<Cost> {
        let operation = &group.work.operation();
        let machine = &machine.for_operation(operation);
        policy::screen(operation, &self.rules, || machine.host).ok()?;
        if machine.fixes(operation) && !policy::decide(operation, machine).verdict.goes() {
            return None;
        }
        let cost = match (&group.work, machine.lapack_path) {
            (CallKind::Vector(_), _) => return None,
            (CallKind::Lapack(problem), LapackPath::Updates) => self.by_updates(problem, machine)?,
            (CallKind::Product(_) | CallKind::Batch(..) | CallKind::Lapack(_), _) => self.cost(operation, machine)?,
        };
        Some(self.in_company(group, cost))
    }

    fn kept_each(&self, group: &Group, plain_each: Option<Cost>) -> Option<Cost> {
        let (CallKind::Product(call) | CallKind::Vector(call)) = &group.work else { return None };
        let largest = if call.block(Operand::A).packed_bytes() >= call.block(Operand::B).packed_bytes() {
            Operand::A
        } else {
            Operand::B
        };
        let (matrix, copy_threads, repeats) =
            (call.block(largest), self.copy_threads(group.callers), group.repeat_share());
        if repeats == 0.0 || self.rules.fix_all_routes || !self.device.limits().can_keep(&matrix) {
            return None;
        }
        let operation = &group.work.operation();
        let price = self.device.price_keeping(operation, copy_threads, Kept::of(|operand| operand == largest))?;
        let hits =
            self.in_company(group, Cost::new(price, self.device.emulates(operation, copy_threads))).times(repeats);
        let unkept = plain_each.map_or(f64::INFINITY, |cost| cost.seconds).min(group.host_seconds / group.count);
        let miss = unkept + self.device.keeping_seconds(operation, copy_threads, &matrix);
        Some(Cost { seconds: hits.seconds + (1.0 - repeats) * miss, ..hits })
    }

    pub fn prospect(&self, group: &Group) -> Prospect {
        let plain_each = self.plain_each(group, &self.machine(group.host_speed(self.threads), group.callers));
        let whole = |each: Cost| each.times(group.count);
        Prospect { plain: plain_each.map(whole), kept: self.kept_each(group, plain_each).map(whole) }
    }

    /// What a process loses before its GPU runs, if its calls are like those of `group`, which gains
    /// `group_gain` in all. `None` if `auto` would not start one before it could have gained `own_gain`.
    pub fn start_loss(&self, group: &Group, group_gain: f64, own_gain: f64) -> Option<f64> {
        let (host_each, gain_each) = (group.host_seconds / group.count, group_gain / group.count);
        let (operation, speed) = (&group.work.operation(), self.device.speed());
        let mut machine = self.machine(group.host_speed(self.threads), group.callers).for_operation(operation);
        machine.callers = group.callers.round() as usize;
        let start_after = |calls: f64| {
            let readiness = Readiness::Stopped { saved_seconds: calls * gain_each };
            let device = machine.device.map(|it| policy::DeviceState { readiness, ..it });
            let by_price = policy::decide(operation, &Machine { device, ..machine }).start;
            // `decide` does not know here of what is kept.
            Some((calls, by_price.or(is_worth_starting(calls * gain_each, speed).then_some(Start::InBackground))?))
        };
        let counts = std::iter::successors(Some(0.0_f64), |calls| Some((calls * SEARCH_STEP).floor().max(calls + 1.0)));
        let (calls_before, start) = counts.take_while(|calls| calls * gain_each < own_gain).find_map(start_after)?;

        let (start_seconds, offloaded) = (speed.start_seconds, machine.offloaded(operation));
        let with_solver = start_seconds + first_use_seconds(&offloaded, speed);
        let meanwhile = match (offloaded.problem(), start) {
            (Some(_), Start::AndWait) => with_solver,
            // A LAPACK call that would go whole ends on the CPU if it has begun there.
            (Some(_), Start::InBackground) => (with_solver / host_each).ceil() * gain_each,
            (None, Start::AndWait) => start_seconds,
            (None, Start::InBackground) => start_seconds / host_each * gain_each,
        };
        Some(calls_before * gain_each + meanwhile)
    }
}
