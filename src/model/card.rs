//! One device, as the model knows it.

use super::price::Price;
use super::speed::{DeviceSpeed, Registering};
use crate::op::{Block, Call, Fill};
use crate::plan::{self, Delivery, Fetch, Kept, Limits, Plan, Ways};
use crate::routine::{Elem, Family, Operand, Routine, Trans};
use crate::sys::lock;
use std::collections::HashMap;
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

#[derive(PartialEq, Eq, Hash)]
struct PriceKey {
    routine: Routine,
    sizes: [usize; 3],
    transposes: [Trans; 2],
    reads_c: bool,
    hands: usize,
    ways: Ways,
}

/// A device's speeds and limits. It remembers its prices, since each takes a plan to find.
pub struct Card {
    speed: DeviceSpeed,
    limits: Limits,
    prices: Mutex<HashMap<PriceKey, Option<Price>>>,
}

impl Card {
    /// A device of which this much is known.
    pub fn new(speed: DeviceSpeed, limits: Limits) -> Self {
        Self { speed, limits, prices: Mutex::default() }
    }

    /// Its speeds.
    pub fn speed(&self) -> &DeviceSpeed {
        &self.speed
    }

    /// The limits of its plans.
    pub fn limits(&self) -> &Limits {
        &self.limits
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

    /// The quickest ways, with so many threads to copy. A matrix is registered before any of it can
    /// go up, so in a thin product, where that is all the work, staging may end sooner though it takes more of the host.
    pub fn ways(&self, call: &Call<()>, hands: usize) -> Ways {
        let lightest = self.lightest_ways(call, hands);
        let staged = lightest.without(Fetch::Direct);
        let seconds = |ways| self.price_by(call, hands, ways).map(|price| price.total_seconds);
        if staged != lightest && seconds(staged) < seconds(lightest) { staged } else { lightest }
    }

    /// The ways that take least of the host's time.
    fn lightest_ways(&self, call: &Call<()>, hands: usize) -> Ways {
        let copy_rate = self.speed.copy.rate_for(call, hands);
        let is_cheaper_direct = |operand| {
            let block = call.block(operand);
            let bytes = block.packed_bytes();
            let pays = |Registering { register, unregister }| {
                register.seconds_for(bytes) + unregister.seconds_for(bytes) < DIRECT_MARGIN * bytes as f64 / copy_rate
            };
            call.operands().contains(&operand) && block.fill == Fill::Full && self.speed.registering.is_some_and(pays)
        };
        let in_place = match call.family() {
            Family::General | Family::RankK => self.limits.in_place,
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
        Ways {
            inputs: [Operand::A, Operand::B].map(fetch),
            output: if is_direct { Delivery::Direct } else { Delivery::by_host(call) },
        }
    }

    /// The price of what the engine would run. `None` if the call cannot run there.
    pub fn price(&self, call: &Call<()>, hands: usize) -> Option<Price> {
        self.price_keeping(call, hands, Kept::NONE)
    }

    /// What it takes, once, to keep `matrix`, which is an input of `call`.
    pub fn keeping_seconds(&self, call: &Call<()>, hands: usize, matrix: &Block<()>) -> f64 {
        let (bytes, rate) =
            (matrix.packed_bytes() as f64, self.speed.copy.rate_for(call, hands).min(self.speed.link_rate));
        KEEPING_SECONDS + bytes / WATCHING_RATE + bytes / rate
    }

    /// The price once the device has `kept` some of the inputs.
    pub fn price_keeping(&self, call: &Call<()>, hands: usize, kept: Kept) -> Option<Price> {
        self.price_by(call, hands, self.ways(call, hands).keeping(kept))
    }

    fn price_by(&self, call: &Call<()>, hands: usize, ways: Ways) -> Option<Price> {
        if !self.can_run(call) {
            return None;
        }
        let (sizes, transposes) = ([call.m, call.n, call.k], [call.transa, call.transb]);
        let key = PriceKey { routine: call.routine, sizes, transposes, reads_c: call.reads_c(), hands, ways };
        if let Some(&price) = lock(&self.prices).get(&key) {
            return price;
        }
        let price = self.compute_price(call, hands, ways);
        let mut prices = lock(&self.prices);
        if prices.len() >= MOST_PRICES {
            prices.clear();
        }
        *prices.entry(key).or_insert(price)
    }

    fn compute_price(&self, call: &Call<()>, hands: usize, ways: Ways) -> Option<Price> {
        // A call that is planned in parts goes by its largest.
        if let Some(halves) = plan::halved(call, &self.limits) {
            let part = halves.into_iter().max_by(|a, b| a.flops().total_cmp(&b.flops()))?;
            return Some(self.compute_price(&part, hands, ways)?.times(call.flops() / part.flops()));
        }
        let plan = Plan::new(call, &self.limits, ways)?;
        Some(self.speed.play(call, &plan, self.speed.copy.rate_for(call, hands), self.limits.overlaps))
    }
}
