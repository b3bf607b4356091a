//! Which block lives in which buffer, and what must wait for what.
//!
//! The whole future is known, so a full device gives up the block that is needed last.

use super::order::SOLO_STEPS;
use super::{Action, Fetch, Origin, PENDING_TILES, Plan, Queue, Slot, Source, Step, Tiling, View, Ways};
use crate::op::{Block, Call, Fill};
use crate::routine::Operand;
use std::collections::{HashMap, VecDeque};

/// A buffer that one of this many last kernels used is better left alone: an upload to it would wait.
const RECENT_KERNELS: usize = 3;
/// How far uploads may run ahead into buffers of their own before those of dead blocks are reused.
const SPARE_SLOTS: usize = 6;

/// A kernel of the plan, before it has buffers.
struct Term {
    call: Call<Origin>,
    /// For each of the call's operands, the next term that uses the block.
    next_use: Vec<Option<usize>>,
    finishes_tile: bool,
}

#[derive(Default)]
struct SlotState {
    holds: Option<Origin>,
    is_output_slot: bool,
    /// The block is a tile that has begun to accumulate, and exists nowhere else.
    unfinished: bool,
    last_term: usize,
    next_term: Option<usize>,
    /// The last step on each queue that touched the buffer.
    last_step: [Option<usize>; 3],
}

struct Scheduler {
    plan: Plan,
    slots: Vec<SlotState>,
    resident: HashMap<Origin, Slot>,
    /// For input and for output slots: how many there are, and those whose block is not needed again.
    pools: [(usize, VecDeque<Slot>); 2],
    uncommitted: VecDeque<(usize, Block<Origin>)>,
    /// For each queue, the last step of each other queue that it has waited for.
    waited: [[Option<usize>; 3]; 3],
}

pub(super) fn schedule(call: &Call<Origin>, tiling: Tiling, ways: Ways) -> Plan {
    let (mut tiles, mut terms) = (Vec::new(), Vec::new());
    for group in tiling.groups(&call.shape()) {
        let lists: Vec<_> = group.iter().map(|tile| call.terms(tile, tiling.k)).collect();
        let term = |call: &Call<Origin>, finishes_tile| Term { call: *call, next_use: Vec::new(), finishes_tile };
        let parts: Vec<_> = lists.iter().map(|list| list.split_at(list.len().saturating_sub(SOLO_STEPS))).collect();
        for turn in 0..parts.iter().map(|(together, _)| together.len()).max().unwrap_or(0) {
            terms.extend(parts.iter().filter_map(|(together, _)| together.get(turn)).map(|call| term(call, false)));
        }
        for (_, solo) in parts {
            terms.extend(solo.iter().zip(1..).map(|(call, count)| term(call, count == solo.len())));
        }
        tiles.extend(group);
    }
    let mut next_use = HashMap::new();
    for (index, term) in terms.iter_mut().enumerate().rev() {
        let places = term.call.operands().iter().map(|&operand| term.call.block(operand).place);
        term.next_use = places.map(|place| next_use.insert(place, index)).collect();
    }

    let mut scheduler = Scheduler {
        plan: Plan { ways, tiling, tiles, steps: Vec::new(), slot_bytes: Vec::new() },
        slots: Vec::new(),
        resident: HashMap::new(),
        pools: Default::default(),
        uncommitted: VecDeque::new(),
        waited: Default::default(),
    };
    terms.iter().enumerate().for_each(|(index, term)| scheduler.add(index + 1, term));
    scheduler.commit_until(0);
    scheduler.plan
}

impl Scheduler {
    /// Adds the steps of the term at time `now`, which counts from 1.
    fn add(&mut self, now: usize, term: &Term) {
        let operands = term.call.operands();
        let blocks: Vec<_> = operands.iter().map(|&operand| term.call.block(operand)).collect();
        // Claim what is here already, so that making room for one operand cannot evict another.
        for slot in blocks.iter().filter_map(|block| self.resident.get(&block.place)) {
            self.slots[*slot].last_term = now;
        }
        let mut sources = [term.call.a, term.call.b, term.call.c].map(Source::InPlace);
        let (mut used, mut next_uses) = (Vec::new(), Vec::new());
        for ((&operand, block), &next_use) in operands.iter().zip(&blocks).zip(&term.next_use) {
            if self.plan.ways.fetch(block.place.operand) != Fetch::InPlace || block.fill != Fill::Full {
                let slot = self.fetch(now, block, operand != Operand::C || term.call.reads_c());
                sources[operand as usize] = Source::Copy(View { buffer: slot, offset: 0, ld: block.packed_ld() });
                used.push(slot);
                next_uses.push(next_use);
            }
        }

        let output = self.resident[&term.call.c];
        let arrived = used.iter().filter_map(|&slot| self.slots[slot].last_step[Queue::Upload as usize]).max();
        let after = [arrived, None, self.slots[output].last_step[Queue::Download as usize]];
        for kernel in term.call.placed(sources).lowered() {
            self.push(Action::Kernel(kernel), &used, after);
        }
        self.slots[output].unfinished = !term.finishes_tile;
        if term.finishes_tile {
            self.commit_until(PENDING_TILES - 1);
            let block = term.call.block(Operand::C);
            self.uncommitted.push_back((self.plan.steps.len(), block));
            self.push(Action::Download(block, output), &[output], self.slots[output].last_step);
        }

        for (slot, next_term) in used.into_iter().zip(next_uses) {
            let state = &mut self.slots[slot];
            state.next_term = next_term;
            if next_term.is_none() {
                self.pools[usize::from(state.is_output_slot)].1.push_back(slot);
            }
        }
    }

    /// The slot that holds `block`, uploaded if it is not there and its contents matter.
    fn fetch(&mut self, now: usize, block: &Block<Origin>, with_contents: bool) -> Slot {
        if let Some(&slot) = self.resident.get(&block.place) {
            return slot;
        }
        let slot = self.make_room(now, block.place.operand == Operand::C && self.plan.tiling.order.output_slots > 0);
        if let Some(evicted) = self.slots[slot].holds.replace(block.place) {
            self.resident.remove(&evicted);
        }
        self.resident.insert(block.place, slot);
        self.slots[slot].last_term = now;
        let bytes = match block.place.operand {
            Operand::A | Operand::B => block.packed_bytes(),
            Operand::C => self.plan.ways.output.tile_bytes(block),
        };
        self.plan.slot_bytes[slot] = self.plan.slot_bytes[slot].max(bytes);
        if with_contents {
            // A solved tile that was evicted comes back by way of C.
            if let Some(position) = self.uncommitted.iter().position(|(_, tile)| tile.place == block.place) {
                self.commit_until(self.uncommitted.len() - position - 1);
            }
            self.push(Action::Upload(*block, slot), &[slot], self.slots[slot].last_step);
        }
        slot
    }

    fn make_room(&mut self, now: usize, is_output_slot: bool) -> Slot {
        let capacity =
            if is_output_slot { self.plan.tiling.order.output_slots } else { self.plan.tiling.order.input_slots };
        let (count, dead) = &mut self.pools[usize::from(is_output_slot)];
        if *count < capacity && dead.len() < SPARE_SLOTS {
            *count += 1;
            self.slots.push(SlotState { is_output_slot, ..SlotState::default() });
            self.plan.slot_bytes.push(0);
            return self.slots.len() - 1;
        }
        let is_cold = |state: &SlotState| state.last_term + RECENT_KERNELS <= now;
        let slot = dead.front().copied().filter(|&slot| is_cold(&self.slots[slot])).unwrap_or_else(|| {
            let candidates = self.slots.iter().enumerate();
            let candidates = candidates.filter(|(_, state)| {
                state.is_output_slot == is_output_slot && !state.unfinished && state.last_term < now
            });
            let best = candidates.max_by_key(|(_, state)| (is_cold(state), state.next_term.unwrap_or(usize::MAX)));
            best.expect("the tiling leaves room for the operands of one kernel").0
        });
        dead.retain(|&other| other != slot);
        slot
    }

    /// Commits the oldest tiles until at most `pending` are left.
    fn commit_until(&mut self, pending: usize) {
        for (download, block) in self.uncommitted.drain(..self.uncommitted.len().saturating_sub(pending)) {
            self.plan.steps.push(Step { action: Action::Commit(block), after: [None; 3], host_after: Some(download) });
        }
    }

    fn push(&mut self, action: Action, slots: &[Slot], mut after: [Option<usize>; 3]) {
        let queue = action.queue().expect("commits are added by `commit_until`") as usize;
        // A queue runs in order: it need not wait for itself, nor twice for the same step.
        after[queue] = None;
        for (step, waited) in after.iter_mut().zip(&mut self.waited[queue]) {
            *step = step.filter(|&step| Some(step) > *waited);
            *waited = step.or(*waited);
        }
        slots.iter().for_each(|&slot| self.slots[slot].last_step[queue] = Some(self.plan.steps.len()));
        self.plan.steps.push(Step { action, after, host_after: None });
    }
}
