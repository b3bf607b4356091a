//! The steps of a level-3 call: which block lives in which buffer, and what must wait for what.
//!
//! The whole future is known, so a full device gives up the block that is needed last.

use super::limits::Limits;
use super::order::{PENDING_TILES, SOLO_STEPS, Slots};
use super::parts::MOST_SMALL_KERNELS;
use super::step::{Action, Download, Location, PerQueue, Requirement, Slot, Source, Upload};
use super::tiling::Tiling;
use super::unit::{Strip, Unit};
use super::variant::{Delivery, Fetch, Kept, TransferMode};
use super::view::View;
use super::whole::Plan;
use crate::config::Emulate;
use crate::op::{Block, Call, Fill, Origin, Tile, cuts};
use crate::routine::{Operand, Scalar};
use std::collections::{HashMap, VecDeque};

/// A call is thin if what it copies is at most one part in so many of what is kept.
const THIN_PARTS: usize = 4;
/// A buffer that one of this many last kernels used is better left alone: an upload to it would wait.
const RECENT_KERNELS: usize = 3;
/// How far uploads may run ahead into buffers of their own before those of dead blocks are reused.
const SPARE_SLOTS: usize = 6;

/// The staging has two blocks for downloads, and so room for all that may be pending if a strip has this part of one.
const STRIPS_IN_A_BLOCK: usize = PENDING_TILES / 2;

/// A kernel of the plan, before it has buffers.
struct Term {
    call: Call<Origin>,
    /// For each of the call's operands, the next term that uses the block.
    next_use: Vec<Option<usize>>,
    finishes_tile: bool,
}

/// The terms of all tiles, in the order that they run.
fn terms(call: &Call<Origin>, inner: usize, groups: &[Vec<Tile>]) -> Vec<Term> {
    let mut terms = Vec::new();
    for group in groups {
        let sums: Vec<_> = group.iter().map(|tile| call.terms(tile, inner)).collect();
        // The tiles of a group take turns, but for the last steps of each.
        let turns_of = |sum: &[Call<Origin>]| sum.len().saturating_sub(SOLO_STEPS);
        for turn in 0..sums.iter().map(|sum| turns_of(sum)).max().unwrap_or(0) {
            for sum in sums.iter().filter(|sum| turn < turns_of(sum)) {
                terms.push(Term { call: sum[turn], next_use: Vec::new(), finishes_tile: false });
            }
        }
        for sum in &sums {
            for index in turns_of(sum)..sum.len() {
                terms.push(Term { call: sum[index], next_use: Vec::new(), finishes_tile: index + 1 == sum.len() });
            }
        }
    }
    let mut next_use = HashMap::new();
    for (index, term) in terms.iter_mut().enumerate().rev() {
        let places = term.call.operands().iter().map(|&operand| term.call.block(operand).place);
        term.next_use = places.map(|place| next_use.insert(place, index)).collect();
    }
    terms
}

/// What a slot is for. Blocks of input and tiles of output differ in size, so they do not share.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    Input,
    Output,
}

struct SlotState {
    purpose: Purpose,
    holds: Option<Origin>,
    /// The block is a tile that has begun to accumulate, and exists nowhere else.
    unfinished: bool,
    last_term: usize,
    next_term: Option<usize>,
    /// The last step on each queue that used the buffer.
    last_step: PerQueue<Option<usize>>,
}

/// The slots of one purpose.
struct SlotPool {
    capacity: usize,
    count: usize,
    /// Those whose block is not needed again, the longest dead first.
    dead: VecDeque<Slot>,
}

impl SlotPool {
    fn new(capacity: usize) -> Self {
        Self { capacity, count: 0, dead: VecDeque::new() }
    }
}

/// A tile whose last kernel has been queued.
struct Finished {
    tile: Block<Origin>,
    slot: Slot,
    after: PerQueue<Option<usize>>,
}

struct Scheduler<'a> {
    plan: &'a mut Plan,
    limits: &'a Limits,
    runs_backward: bool,
    transfer: TransferMode,
    inner: usize,
    slots: Vec<SlotState>,
    on_device: HashMap<Origin, Slot>,
    inputs: SlotPool,
    outputs: SlotPool,
    /// A tile that comes back in strips. The host waits for those, so it first gives the device the next term.
    leaving: Option<Finished>,
    /// For each unit that has been downloaded and is not yet in C, where its tile begins.
    uncommitted: VecDeque<Origin>,
}

/// Whether so little of a call crosses the link that one kernel beats tiles, however large its kept inputs are.
fn is_thin_beside_what_is_kept(call: &Call<Origin>, limits: &Limits, transfer: TransferMode) -> bool {
    let blocks = call.operands().iter().map(|&operand| call.block(operand));
    let (kept, moved): (Vec<_>, Vec<_>) = blocks.partition(|block| transfer.fetch(block.place.operand) == Fetch::Kept);
    let kept_bytes: usize = kept.iter().map(Block::packed_bytes).sum();
    let mut slots = moved.iter().map(|block| transfer.slot_bytes(block));
    limits.tile.is_none()
        && slots.clone().sum::<usize>() <= limits.memory_bytes.min(kept_bytes / THIN_PARTS)
        && slots.all(|bytes| bytes <= limits.largest_buffer_bytes.min(limits.block_bytes))
}

/// Writes the plan of a call that is not degenerate, unless the limits are too tight for it.
pub fn write(plan: &mut Plan, call: &Call<()>, limits: &Limits) -> Option<()> {
    let (transfer, is_emulated) = (plan.variant.transfer, plan.variant.emulate != Emulate::Never);
    assert!(!is_emulated || transfer.output != Delivery::Direct, "a direct tile cannot come back in strips");
    let beta = match transfer.output {
        Delivery::Added => Scalar::ZERO,
        Delivery::Staged | Delivery::Direct => call.beta,
    };
    let on_device = Call { beta, ..call.at_origins() };
    let (inner, groups, slots) = if is_thin_beside_what_is_kept(&on_device, limits, transfer) {
        (call.k, vec![vec![Tile { rows: 0..call.m, cols: 0..call.n }]], Slots { inputs: 2, outputs: 1 })
    } else {
        let tiling = if is_emulated { Tiling::choose_emulated(call, limits) } else { Tiling::choose(call, limits) };
        let tiling = tiling.filter(|tiling| tiling.kernel_count(call) <= MOST_SMALL_KERNELS)?;
        (tiling.k, tiling.groups(call), tiling.order.slots)
    };
    let mut scheduler = Scheduler {
        plan,
        limits,
        runs_backward: call.runs_backward(),
        transfer,
        inner,
        slots: Vec::new(),
        on_device: HashMap::new(),
        inputs: SlotPool::new(slots.inputs),
        outputs: SlotPool::new(slots.outputs),
        leaving: None,
        uncommitted: VecDeque::new(),
    };
    for (now, term) in (1..).zip(&terms(&on_device, inner, &groups)) {
        scheduler.add(now, term);
    }
    scheduler.download_leaving();
    scheduler.commit_until(0);
    // Not even one column of a large tile may pass through a small staging.
    (!is_emulated || plan.fits(limits)).then_some(())
}

impl Scheduler<'_> {
    fn pool(&mut self, purpose: Purpose) -> &mut SlotPool {
        match purpose {
            Purpose::Input => &mut self.inputs,
            Purpose::Output => &mut self.outputs,
        }
    }

    /// Adds the steps of the term at time `now`, which counts from 1.
    fn add(&mut self, now: usize, term: &Term) {
        let operands = term.call.operands();
        // Claim what is here already, so that making room for one operand cannot evict another.
        for &operand in operands {
            if let Some(slot) = self.on_device.get(&term.call.block(operand).place) {
                self.slots[slot.0].last_term = now;
            }
        }
        let mut kernel = term.call.placed([term.call.a, term.call.b, term.call.c].map(Location::InPlace));
        let (mut used, mut next_uses) = (Vec::new(), Vec::new());
        for (&operand, &next_use) in operands.iter().zip(&term.next_use) {
            let block = term.call.block(operand);
            if !self.transfer.needs_slot(&block) {
                continue;
            }
            let slot = match self.on_device.get(&block.place) {
                Some(&slot) => slot,
                None if operand == Operand::C && !term.call.reads_c() => self.reserve(now, &block),
                None => self.upload(now, &block),
            };
            let location = Location::Slot(View::new(slot, self.transfer.slot_bytes(&block), block.packed_ld()));
            match operand {
                Operand::A => kernel.a = location,
                Operand::B => kernel.b = location,
                Operand::C => kernel.c = location,
            }
            used.push(slot);
            next_uses.push(next_use);
        }

        let output = self.on_device[&term.call.c];
        let after = PerQueue {
            upload: used.iter().filter_map(|slot| self.slots[slot.0].last_step.upload).max(),
            compute: None,
            download: self.slots[output.0].last_step.download,
        };
        for call in kernel.lowered() {
            for kernel in self.plan.kernels_for(call, self.limits) {
                self.push(Action::Launch(kernel), &used, after);
            }
        }
        self.download_leaving();
        self.slots[output.0].unfinished = true;
        if term.finishes_tile {
            let tile = term.call.block(Operand::C);
            self.leaving = Some(Finished { tile, slot: output, after: self.slots[output.0].last_step });
            if tile.packed_bytes() <= self.limits.block_bytes {
                self.download_leaving();
            }
        }

        for (slot, next_term) in used.into_iter().zip(next_uses) {
            self.slots[slot.0].next_term = next_term;
            if next_term.is_none() {
                self.pool(self.slots[slot.0].purpose).dead.push_back(slot);
            }
        }
    }

    /// Gives `block` a slot, with arbitrary contents.
    fn reserve(&mut self, now: usize, block: &Block<Origin>) -> Slot {
        let is_output = block.place.operand == Operand::C && self.outputs.capacity > 0;
        let slot = self.make_room(now, if is_output { Purpose::Output } else { Purpose::Input });
        let state = &mut self.slots[slot.0];
        if let Some(evicted) = state.holds.replace(block.place) {
            self.on_device.remove(&evicted);
        }
        self.on_device.insert(block.place, slot);
        state.last_term = now;
        let bytes = &mut self.plan.slot_bytes[slot.0];
        *bytes = self.transfer.slot_bytes(block).max(*bytes);
        slot
    }

    /// Gives `block` a slot, and fills it.
    fn upload(&mut self, now: usize, block: &Block<Origin>) -> Slot {
        let slot = self.reserve(now, block);
        // A solved tile that was evicted comes back by way of C.
        if let Some(position) = self.uncommitted.iter().rposition(|&pending| pending == block.place) {
            self.commit_until(self.uncommitted.len() - position - 1);
        }
        let upload = Upload { source: Source::Matrix(*block), image: block.placed(()), slot, offset_bytes: 0 };
        self.push(Action::Upload(upload), &[slot], self.slots[slot.0].last_step);
        slot
    }

    fn download_leaving(&mut self) {
        let Some(Finished { tile, slot, after }) = self.leaving.take() else { return };
        let (column_bytes, block_bytes) = (tile.packed_column_bytes(), self.limits.block_bytes);
        let is_whole = tile.packed_bytes() <= block_bytes;
        let width = if is_whole { tile.cols } else { tile.columns_in(block_bytes / STRIPS_IN_A_BLOCK) };
        let mut strips: Vec<_> = cuts(tile.cols, width).collect();
        if self.runs_backward {
            strips.reverse();
        }
        for cols in strips {
            self.commit_until(PENDING_TILES - 1);
            let image = Block { cols: cols.len(), fill: Fill::Full, ..tile.placed(()) };
            let id = self.plan.add_download(Download { image, slot, offset_bytes: cols.start * column_bytes });
            self.push(Action::Download(id), &[slot], after);
            // The copies are proved while the device computes the first tile, and before any of it can reach C.
            if self.plan.units.is_empty() && self.transfer.kept() != Kept::NONE {
                self.plan.require(Requirement::CopiesCurrent);
            }
            self.plan.units.push(Unit::Tile { block: tile, inner: self.inner, strip: Strip { cols, width } });
            self.uncommitted.push_back(tile.place);
        }
        self.slots[slot.0].unfinished = false;
    }

    /// A new slot while there is room for one and few are dead; else one whose block is given up.
    fn make_room(&mut self, now: usize, purpose: Purpose) -> Slot {
        let pool = self.pool(purpose);
        if pool.count < pool.capacity && pool.dead.len() < SPARE_SLOTS {
            pool.count += 1;
            let last_step = PerQueue::default();
            self.slots.push(SlotState {
                purpose,
                holds: None,
                unfinished: false,
                last_term: 0,
                next_term: None,
                last_step,
            });
            return self.plan.add_slot(0);
        }
        let longest_dead = pool.dead.front().copied();
        let slot =
            longest_dead.filter(|&slot| self.is_cold(slot, now)).unwrap_or_else(|| self.needed_last(now, purpose));
        self.pool(purpose).dead.retain(|&other| other != slot);
        slot
    }

    fn is_cold(&self, slot: Slot, now: usize) -> bool {
        self.slots[slot.0].last_term + RECENT_KERNELS <= now
    }

    /// Of the slots that may be given up, the one whose block is needed last. Any cold one beats the rest.
    fn needed_last(&self, now: usize, purpose: Purpose) -> Slot {
        let may_go = |slot: &Slot| {
            let state = &self.slots[slot.0];
            state.purpose == purpose && !state.unfinished && state.last_term < now
        };
        let next_term = |slot: Slot| self.slots[slot.0].next_term.unwrap_or(usize::MAX);
        (0..self.slots.len())
            .map(Slot)
            .filter(may_go)
            .max_by_key(|&slot| (self.is_cold(slot, now), next_term(slot)))
            .expect("the tiling leaves room for the operands of one kernel")
    }

    /// Commits the oldest tiles until at most `pending` are left.
    fn commit_until(&mut self, pending: usize) {
        while self.uncommitted.len() > pending {
            self.plan.commit(self.plan.units.len() - self.uncommitted.len());
            self.uncommitted.pop_front();
        }
    }

    /// Adds a step that uses `slots`.
    fn push(&mut self, action: Action, slots: &[Slot], needs: PerQueue<Option<usize>>) {
        let queue = action.queue().expect("only what is queued uses a slot");
        let step = self.plan.push(action, needs);
        for slot in slots {
            self.slots[slot.0].last_step[queue] = Some(step);
        }
    }
}
