//! What a GPU would do for one group of calls.

use super::super::workload::{CallKind, Group, Workload};
use crate::engine;
use crate::op::{Call, Operation, Problem};
use crate::pack::MOST_COPY_THREADS;
use crate::plan::Kept;
use crate::policy::{
    self, DeviceModel, DeviceSpeed, HostSpeed, Machine, Price, Readiness, Rules, Start, first_use_seconds, gpus,
    is_worth_starting,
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

/// The wall time of a whole group on the GPU.
#[derive(Clone, Copy)]
pub struct Prospect {
    /// With every input uploaded for each call. `None` if it cannot go that way.
    pub plain_seconds: Option<f64>,
    /// With its largest input kept whenever the address of that recurs.
    pub kept_seconds: Option<f64>,
}

/// What one call takes on the GPU's route.
#[derive(Clone, Copy)]
struct Cost {
    seconds: f64,
    /// The time for which it holds the card or its link, which no other call can use meanwhile.
    exclusive_seconds: f64,
}

impl From<Price> for Cost {
    fn from(price: Price) -> Self {
        let exclusive_seconds = price.kernel_seconds.max(price.upload_seconds).max(price.download_seconds);
        Self { seconds: price.total_seconds, exclusive_seconds }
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
        let (info, threads) = (gpus::described(gpu).under(&workload.settings), workload.threads());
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
    fn in_company(&self, group: &Group, cost: Cost) -> f64 {
        let overlapping = group.callers.min(self.cores).min(engine::MOST_STREAM_WORKERS as f64);
        (cost.seconds / overlapping).max(self.sharers * cost.exclusive_seconds)
    }

    /// A factorisation that does not fit the card, with each update that gains there offloaded.
    fn by_updates(&self, problem: &Problem, machine: &Machine) -> Option<Cost> {
        let on_host = machine.host.seconds(&Operation::Lapack(*problem));
        let mut total = Cost { seconds: on_host, exclusive_seconds: 0.0 };
        for (update, count) in typical_updates(problem, self.rules.panel) {
            let cost = Cost::from(machine.price(&Operation::Blas(update)).ok()?);
            let gain_seconds = update.flops() / machine.host.flops[problem.elem as usize] - cost.seconds;
            if gain_seconds > 0.0 {
                total.seconds -= count * gain_seconds;
                total.exclusive_seconds += count * cost.exclusive_seconds;
            }
        }
        (total.exclusive_seconds > 0.0).then_some(total)
    }

    fn plain_each(&self, group: &Group, machine: &Machine) -> Option<f64> {
        let operation = &group.work.operation();
        let machine = &machine.for_operation(operation);
        policy::screen(operation, &self.rules, || machine.host).ok()?;
        if machine.fixes(operation) && !policy::decide(operation, machine).verdict.goes() {
            return None;
        }
        let cost = match (&group.work, machine.price(operation)) {
            (CallKind::Product(_) | CallKind::Lapack(_), Ok(price)) => price.into(),
            (CallKind::Lapack(problem), Err(_)) if problem.can_recurse() => self.by_updates(problem, machine)?,
            (CallKind::Product(_) | CallKind::Lapack(_), Err(_)) | (CallKind::Vector(_), _) => return None,
        };
        Some(self.in_company(group, cost))
    }

    fn kept_each(&self, group: &Group, plain_each: Option<f64>) -> Option<f64> {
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
        let hit = self.in_company(group, price.into());
        let unkept = plain_each.unwrap_or(f64::INFINITY).min(group.host_seconds / group.count);
        let miss = unkept + self.device.keeping_seconds(operation, copy_threads, &matrix);
        Some(repeats * hit + (1.0 - repeats) * miss)
    }

    pub fn prospect(&self, group: &Group) -> Prospect {
        let plain_each = self.plain_each(group, &self.machine(group.host_speed(self.threads), group.callers));
        let whole = |each: f64| group.count * each;
        Prospect { plain_seconds: plain_each.map(whole), kept_seconds: self.kept_each(group, plain_each).map(whole) }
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
