//! The steps of a tiled call: which block lives in which buffer, and what must wait for what.
//!
//! The whole future is known, so a full device gives up the block that is needed last.

use super::order::{PENDING_TILES, SOLO_STEPS};
use super::step::{Action, PerQueue, Program, Queue, Slot, Source, Step};
use super::tiling::Tiling;
use super::ways::Ways;
use crate::op::{Block, Call, Origin, Tile};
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

/// The terms of all tiles, in the order that they run.
fn terms(call: &Call<Origin>, tiling: &Tiling, groups: &[Vec<Tile>]) -> Vec<Term> {
    let mut terms = Vec::new();
    for group in groups {
        let sums: Vec<_> = group.iter().map(|tile| call.terms(tile, tiling.k)).collect();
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
enum Role {
    Input,
    Output,
}

struct SlotState {
    role: Role,
    holds: Option<Origin>,
    /// The block is a tile that has begun to accumulate, and exists nowhere else.
    unfinished: bool,
    last_term: usize,
    next_term: Option<usize>,
    /// The last step on each queue that used the buffer.
    last_step: PerQueue<Option<usize>>,
}

/// The slots of one role.
struct Pool {
    capacity: usize,
    count: usize,
    /// Those whose block is not needed again, the longest dead first.
    dead: VecDeque<Slot>,
}

impl Pool {
    fn new(capacity: usize) -> Self {
        Self { capacity, count: 0, dead: VecDeque::new() }
    }
}

/// A tile that has been downloaded, and is not yet in C.
struct Uncommitted {
    tile: Block<Origin>,
    download: usize,
}

struct Scheduler {
    ways: Ways,
    program: Program,
    slots: Vec<SlotState>,
    on_device: HashMap<Origin, Slot>,
    inputs: Pool,
    outputs: Pool,
    uncommitted: VecDeque<Uncommitted>,
    /// For each queue, the last step of each other queue that it has waited for.
    waited: PerQueue<PerQueue<Option<usize>>>,
}

/// The program that computes `groups`, which are those of the tiling.
pub fn program(call: &Call<Origin>, tiling: &Tiling, groups: &[Vec<Tile>], ways: Ways) -> Program {
    let mut scheduler = Scheduler {
        ways,
        program: Program::default(),
        slots: Vec::new(),
        on_device: HashMap::new(),
        inputs: Pool::new(tiling.order.slots.inputs),
        outputs: Pool::new(tiling.order.slots.outputs),
        uncommitted: VecDeque::new(),
        waited: PerQueue::default(),
    };
    for (now, term) in (1..).zip(&terms(call, tiling, groups)) {
        scheduler.add(now, term);
    }
    scheduler.commit_until(0);
    scheduler.program
}

impl Scheduler {
    fn pool(&mut self, role: Role) -> &mut Pool {
        match role {
            Role::Input => &mut self.inputs,
            Role::Output => &mut self.outputs,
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
        let mut kernel = term.call.placed([term.call.a, term.call.b, term.call.c].map(Source::InPlace));
        let (mut used, mut next_uses) = (Vec::new(), Vec::new());
        for (&operand, &next_use) in operands.iter().zip(&term.next_use) {
            let block = term.call.block(operand);
            if !self.ways.needs_slot(&block) {
                continue;
            }
            let slot = match self.on_device.get(&block.place) {
                Some(&slot) => slot,
                None if operand == Operand::C && !term.call.reads_c() => self.reserve(now, &block),
                None => self.upload(now, &block),
            };
            let source = Source::packed(&block, slot);
            match operand {
                Operand::A => kernel.a = source,
                Operand::B => kernel.b = source,
                Operand::C => kernel.c = source,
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
        for kernel in kernel.lowered() {
            self.push(Action::Kernel(kernel), &used, after);
        }
        self.slots[output.0].unfinished = !term.finishes_tile;
        if term.finishes_tile {
            self.download(term.call.block(Operand::C), output);
        }

        for (slot, next_term) in used.into_iter().zip(next_uses) {
            self.slots[slot.0].next_term = next_term;
            if next_term.is_none() {
                self.pool(self.slots[slot.0].role).dead.push_back(slot);
            }
        }
    }

    /// Gives `block` a slot, with arbitrary contents.
    fn reserve(&mut self, now: usize, block: &Block<Origin>) -> Slot {
        let is_output = block.place.operand == Operand::C && self.outputs.capacity > 0;
        let slot = self.make_room(now, if is_output { Role::Output } else { Role::Input });
        let state = &mut self.slots[slot.0];
        if let Some(evicted) = state.holds.replace(block.place) {
            self.on_device.remove(&evicted);
        }
        self.on_device.insert(block.place, slot);
        state.last_term = now;
        let bytes = &mut self.program.slot_bytes[slot.0];
        *bytes = self.ways.slot_bytes(block).max(*bytes);
        slot
    }

    /// Gives `block` a slot, and fills it.
    fn upload(&mut self, now: usize, block: &Block<Origin>) -> Slot {
        let slot = self.reserve(now, block);
        // A solved tile that was evicted comes back by way of C.
        if let Some(position) = self.uncommitted.iter().position(|pending| pending.tile.place == block.place) {
            self.commit_until(self.uncommitted.len() - position - 1);
        }
        self.push(Action::Upload(*block, slot), &[slot], self.slots[slot.0].last_step);
        slot
    }

    fn download(&mut self, tile: Block<Origin>, slot: Slot) {
        self.commit_until(PENDING_TILES - 1);
        let download = self.push(Action::Download(tile, slot), &[slot], self.slots[slot.0].last_step);
        self.uncommitted.push_back(Uncommitted { tile, download });
    }

    /// A new slot while there is room for one and few are dead; else one whose block is given up.
    fn make_room(&mut self, now: usize, role: Role) -> Slot {
        let pool = self.pool(role);
        if pool.count < pool.capacity && pool.dead.len() < SPARE_SLOTS {
            pool.count += 1;
            let last_step = PerQueue::default();
            self.slots.push(SlotState {
                role,
                holds: None,
                unfinished: false,
                last_term: 0,
                next_term: None,
                last_step,
            });
            return self.program.add_slot(0);
        }
        let longest_dead = pool.dead.front().copied();
        let slot = longest_dead.filter(|&slot| self.is_cold(slot, now)).unwrap_or_else(|| self.needed_last(now, role));
        self.pool(role).dead.retain(|&other| other != slot);
        slot
    }

    fn is_cold(&self, slot: Slot, now: usize) -> bool {
        self.slots[slot.0].last_term + RECENT_KERNELS <= now
    }

    /// Of the slots that may be given up, the one whose block is needed last. Any cold one beats the rest.
    fn needed_last(&self, now: usize, role: Role) -> Slot {
        let may_go = |slot: &Slot| {
            let state = &self.slots[slot.0];
            state.role == role && !state.unfinished && state.last_term < now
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
        let due = self.uncommitted.len().saturating_sub(pending);
        for Uncommitted { tile, download } in self.uncommitted.drain(..due) {
            self.program.push(Step::commit(tile, download));
        }
    }

    /// Adds a step that uses `slots`, and gives its position.
    fn push(&mut self, action: Action, slots: &[Slot], needs: PerQueue<Option<usize>>) -> usize {
        let queue = action.queue().expect("commits are added by `commit_until`");
        // A queue runs in order: it need not wait for itself, nor twice for the same step.
        let waited = &mut self.waited[queue];
        let mut after = PerQueue::default();
        for other in Queue::ALL {
            if other != queue && needs[other] > waited[other] {
                after[other] = needs[other];
                waited[other] = needs[other];
            }
        }
        let step = self.program.push(Step::queued(action, after));
        for slot in slots {
            self.slots[slot.0].last_step[queue] = Some(step);
        }
        step
    }
}
