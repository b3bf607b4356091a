//! One device, as the policy knows it.

use super::price::Price;
use super::simulate::simulate;
use super::speed::{DeviceSpeed, Registering};
use crate::config::Emulate;
use crate::op::{Block, Call, Fill, Operation};
use crate::plan::emulation::MayEmulate;
use crate::plan::{self, Delivery, Fetch, Kept, Limits, Method, Planner, TransferMode, Unit, Variant};
use crate::routine::{Elem, Family, Operand};
use crate::sys::lock;
use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Mutex;

/// The prices of at most this many shapes are remembered.
const MOST_PRICES: usize = 4096;
/// Registering must take at most this part of the time of a copy, since less of it overlaps the link.
const DIRECT_MARGIN: f64 = 0.85;
/// An int8 sum of fewer terms than this cannot overflow.
const EXACT_INT8_TERMS: usize = 1 << 17;

/// Protecting pages of 4 KiB, and undoing that, each took 8 ms for 512 MiB. Huge pages take next to nothing.
const WATCHING_RATE: f64 = 512e6 / 16e-3;
/// Allocating a copy's buffer, reading `/proc`, and the program's faults when it rewrites the matrix in the end.
const KEEPING_SECONDS: f64 = 3e-3;

/// A device's speeds and limits. It remembers its prices, since each takes a plan to find.
pub struct DeviceModel {
    speed: DeviceSpeed,
    planner: Planner,
    may_emulate: Mutex<MayEmulate>,
    /// By a hash of the operation's shape and the plan's variant.
    prices: Mutex<HashMap<u64, Option<Price>>>,
}

impl DeviceModel {
    /// A device of which this much is known.
    pub fn new(speed: DeviceSpeed, limits: Limits) -> Self {
        // A conversion saturates, and a type that the device lacks has no kernels.
        let most_kernel_flops = speed.flops.map(|rate| (rate * speed.longest_kernel_seconds) as u64);
        Self {
            speed,
            planner: Planner::new(Limits { most_kernel_flops, ..limits }),
            may_emulate: Mutex::new(MayEmulate { products: true, solver: true }),
            prices: Mutex::default(),
        }
    }

    /// Goes by what first uses have shown from now on.
    pub fn restrict_emulation(&self, may_emulate: MayEmulate) {
        *lock(&self.may_emulate) = may_emulate;
    }

    /// Its speeds.
    pub fn speed(&self) -> &DeviceSpeed {
        &self.speed
    }

    /// What makes its plans, and has those that were priced last.
    pub fn planner(&self) -> &Planner {
        &self.planner
    }

    /// The limits of those.
    pub fn limits(&self) -> &Limits {
        self.planner.limits()
    }

    /// Whether it has the call's type, and is sure to get its answer. Vendors scale and saturate
    /// integers each in their own way, so only a plain int8 product that cannot overflow will do.
    pub fn can_run(&self, call: &Call<()>) -> bool {
        let is_sure = match call.routine.elem {
            Elem::S | Elem::D | Elem::C | Elem::Z | Elem::Bf16 => true,
            Elem::I8 => call.alpha == 1.0.into() && !call.reads_c() && call.k < EXACT_INT8_TERMS,
        };
        self.speed.flops[call.routine.elem as usize] > 0.0 && !call.is_degenerate() && is_sure
    }

    /// The quickest plan's variant, with so many threads to copy.
    pub fn variant(&self, operation: &Operation, copy_threads: usize) -> Variant {
        let by = |transfer, emulate| Variant { transfer, method: Method::Plain, emulate, copy_threads };
        let seconds = |variant| self.price_of(operation, variant).map_or(f64::INFINITY, |price| price.total_seconds);
        let quicker = |usual, other| if other != usual && seconds(other) < seconds(usual) { other } else { usual };
        let lightest = operation.call().map_or(TransferMode::STAGED, |call| self.lightest_transfer(call, copy_threads));
        // A matrix is registered before any of it can go up, so in a thin product, where that is all the work, staging
        // may end sooner though it takes more of the host.
        let native = quicker(by(lightest, Emulate::Never), by(lightest.without(Fetch::Direct), Emulate::Never));
        let output = operation.call().map_or(Delivery::Staged, Delivery::by_host);
        let emulating = |emulate| by(TransferMode { output, ..native.transfer }, emulate);
        match self.emulate(operation) {
            Emulate::Never => native,
            Emulate::WhereFaster => quicker(native, emulating(Emulate::WhereFaster)),
            Emulate::Always => Some(emulating(Emulate::Always)).filter(|&it| seconds(it).is_finite()).unwrap_or(native),
        }
    }

    /// Which of an operation's products may be emulated.
    fn emulate(&self, operation: &Operation) -> Emulate {
        let emulate = self.speed.emulated.emulate;
        let shortest_edge = match operation {
            Operation::Blas(call) => call.m.min(call.n).min(call.k),
            Operation::Lapack(problem) => problem.shorter(),
            Operation::Batch(_) => return Emulate::Never,
        };
        let may = emulate.covers(shortest_edge)
            && self.speed.emulated_flops(operation.entry().elem()).is_some()
            && lock(&self.may_emulate).includes(operation);
        if may { emulate } else { Emulate::Never }
    }

    /// Whether the quickest plan emulates.
    pub fn emulates(&self, operation: &Operation, copy_threads: usize) -> bool {
        self.emulate(operation) != Emulate::Never && self.variant(operation, copy_threads).emulate != Emulate::Never
    }

    /// The transfer mode that takes least of the host's time.
    fn lightest_transfer(&self, call: &Call<()>, copy_threads: usize) -> TransferMode {
        let copy_rate = self.speed.copy.rate_for(&Operation::Blas(*call), copy_threads);
        let is_cheaper_direct = |operand| {
            let block = call.block(operand);
            let bytes = block.packed_bytes();
            let pays = |Registering { register, unregister }| {
                register.seconds_for(bytes) + unregister.seconds_for(bytes) < DIRECT_MARGIN * bytes as f64 / copy_rate
            };
            call.operands().contains(&operand) && block.fill == Fill::Full && self.speed.registering.is_some_and(pays)
        };
        let in_place = match call.family() {
            Family::General | Family::RankK => self.limits().in_place,
            // These have an input that is only half stored.
            Family::Symmetric | Family::Triangular => false,
        };
        let fetch = |operand| {
            if in_place {
                Fetch::InPlace
            } else if is_cheaper_direct(operand) {
                Fetch::Direct
            } else {
                Fetch::Staged
            }
        };
        let is_direct = Delivery::may_be_direct(call) && is_cheaper_direct(Operand::C);
        TransferMode {
            inputs: [Operand::A, Operand::B].map(fetch),
            output: if is_direct { Delivery::Direct } else { Delivery::by_host(call) },
        }
    }

    /// The price of what the engine would run. `None` if the operation cannot run there.
    pub fn price(&self, operation: &Operation, copy_threads: usize) -> Option<Price> {
        self.price_keeping(operation, copy_threads, Kept::NONE)
    }

    /// The price once the device has `kept` some of the inputs. A LAPACK call goes by the first method that has one.
    pub fn price_keeping(&self, operation: &Operation, copy_threads: usize, kept: Kept) -> Option<Price> {
        let variant = self.variant(operation, copy_threads);
        let (transfer, methods) =
            (variant.transfer.keeping(kept), operation.problem().map_or(&[Method::Plain][..], Method::all_for));
        methods.iter().find_map(|&method| self.price_of(operation, Variant { transfer, method, ..variant }))
    }

    /// What it takes, once, to keep `matrix`, which is an input of `operation`.
    pub fn keeping_seconds(&self, operation: &Operation, copy_threads: usize, matrix: &Block<()>) -> f64 {
        let (bytes, rate) =
            (matrix.packed_bytes() as f64, self.speed.copy.rate_for(operation, copy_threads).min(self.speed.link_rate));
        KEEPING_SECONDS + bytes / WATCHING_RATE + bytes / rate
    }

    fn price_of(&self, operation: &Operation, variant: Variant) -> Option<Price> {
        let can_run = match operation {
            Operation::Lapack(problem) => !problem.is_empty() && self.speed.flops[problem.elem as usize] > 0.0,
            Operation::Blas(_) | Operation::Batch(_) => self.can_run(&operation.judged_call()),
        };
        if !can_run {
            return None;
        }
        let mut hasher = DefaultHasher::new();
        operation.hash_shape(&mut hasher);
        variant.hash(&mut hasher);
        if let Some(&price) = lock(&self.prices).get(&hasher.finish()) {
            return price;
        }
        let price = self.compute_price(operation, variant);
        let mut prices = lock(&self.prices);
        if prices.len() >= MOST_PRICES {
            prices.clear();
        }
        *prices.entry(hasher.finish()).or_insert(price)
    }

    fn compute_price(&self, operation: &Operation, variant: Variant) -> Option<Price> {
        // A call that is planned in parts goes by its largest.
        if let Some(halves) = operation.call().and_then(|call| plan::halved(call, self.limits())) {
            let part = halves.into_iter().max_by(|a, b| a.flops().total_cmp(&b.flops()))?;
            let each = self.compute_price(&Operation::Blas(part), variant)?;
            return Some(Price::default().plus(operation.flops() / part.flops(), each));
        }
        let plan = self.planner.plan(operation, variant)?;
        if variant.emulate != Emulate::Never && !plan.is_emulated() {
            return None;
        }
        let planned = simulate(&plan, &self.speed, self.limits())?;
        let Operation::Batch(batch) = operation else { return Some(planned) };
        // The members of a group that is in no load go one by one.
        let mut is_loaded = vec![false; batch.groups.len()];
        for unit in &plan.units {
            if let Unit::Load(load) = unit {
                load.runs.iter().for_each(|run| is_loaded[run.group] = true);
            }
        }
        let mut alone =
            batch.groups.iter().zip(is_loaded).filter(|(group, is_loaded)| !is_loaded && !group.call.is_degenerate());
        alone.try_fold(planned, |sum, (group, _)| {
            Some(sum.plus(group.count as f64, self.price(&Operation::Blas(group.call), variant.copy_threads)?))
        })
    }
}
