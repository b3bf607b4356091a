//! The steps of a batch. While the device works on some loads, the host commits an earlier one and packs the next. C
//! never goes up: the host adds each product to it.

use super::limits::{ELEMENT_LIMIT, Limits, UPLOADS_IN_FLIGHT, upload_chunk_bytes};
use super::step::{Action, Download, Kernel, Location, PerQueue, Slot, Source, Upload};
use super::unit::{Load, Run, Unit};
use super::view::View;
use super::whole::Plan;
use crate::op::{BatchShape, BatchedGemm, Block, Call, Fill, Group, Strides, cuts};
use crate::routine::{Format, Operand, Scalar};
use std::collections::HashMap;

/// Each operand of a run begins on this boundary, which vendors' fastest kernels want.
const ALIGNMENT: usize = 128;
/// With so many loads, the first and the last are a small part of the time. More only add to the queueing, during
/// which no thread copies.
const ENOUGH_LOADS: usize = 32;
/// The loads' inputs take at most one part in this many of the budget, and so do their outputs. The rest is for what
/// the members share.
const BUDGET_PARTS: usize = 4;
/// On cards of compute capability 12, cuBLAS reads this far past the end of a small input that the members share.
const OVER_READ_BYTES: usize = 1 << 20;

/// Takes room at the end of a buffer, and gives its offset.
fn append(end: &mut usize, bytes: usize) -> usize {
    std::mem::replace(end, (*end + bytes).next_multiple_of(ALIGNMENT))
}

/// How many members of `group` can join `load`, if that may carry so much each way.
fn room(group: &Group, load: &Load, limit_bytes: usize) -> usize {
    // Aligning may add to each of the two inputs.
    let members = |used: usize, each: usize| limit_bytes.saturating_sub(used + 2 * ALIGNMENT) / each.max(1);
    members(load.input_bytes, group.own_input_bytes()).min(members(load.output_bytes, group.own_bytes(Operand::C)))
}

/// A batch, cut into loads. A group that is in none is left to the caller.
#[derive(Default)]
struct Loading {
    loads: Vec<Load>,
    /// The inputs that go up once, before the loads: a group that reads each, as which operand, and its offset.
    shared: Vec<(usize, Operand, usize)>,
    shared_bytes: usize,
}

impl Loading {
    fn new(batch: &BatchShape, limits: &Limits, copy_threads: usize) -> Self {
        let side_bytes = limits.block_bytes.min(limits.largest_buffer_bytes).min(limits.memory_bytes / BUDGET_PARTS);
        let most_bytes = side_bytes / UPLOADS_IN_FLIGHT;
        let input_bytes: usize = batch.groups.iter().map(|group| group.count * group.own_input_bytes()).sum();
        let wanted_bytes = upload_chunk_bytes(copy_threads).max(input_bytes / ENOUGH_LOADS).min(most_bytes);
        let most_shared_bytes = (limits.memory_bytes - 2 * side_bytes)
            .min(limits.largest_buffer_bytes)
            .min((ELEMENT_LIMIT - 1) * batch.entry.elem().input().bytes())
            .saturating_sub(OVER_READ_BYTES);

        let (mut loading, mut shared_offsets) = (Self::default(), HashMap::new());
        for (index, group) in batch.groups.iter().enumerate() {
            let packed_bytes = |operand| group.call.block(operand).packed_bytes();
            let is_new = |operand: &Operand| !shared_offsets.contains_key(&group.shared[*operand as usize]);
            let new_bytes: usize = group.shared_inputs().filter(is_new).map(packed_bytes).sum();
            let has_room = room(group, &Load::default(), most_bytes) > 0
                && (new_bytes == 0 || loading.shared_bytes + new_bytes + 2 * ALIGNMENT <= most_shared_bytes);
            if !group.is_batched() || !has_room {
                continue;
            }
            let mut offsets = [0; Operand::ALL.len()];
            for operand in group.shared_inputs() {
                offsets[operand as usize] =
                    *shared_offsets.entry(group.shared[operand as usize]).or_insert_with(|| {
                        let offset = append(&mut loading.shared_bytes, packed_bytes(operand));
                        loading.shared.push((index, operand, offset));
                        offset
                    });
            }
            loading.add_members(index, group, offsets, wanted_bytes);
        }
        loading
    }

    /// Adds a group to loads of about `wanted_bytes` each way. Only one of a single member is larger.
    fn add_members(
        &mut self,
        index: usize,
        group: &Group,
        mut offsets: [usize; Operand::ALL.len()],
        wanted_bytes: usize,
    ) {
        let mut start = 0;
        while start < group.count {
            if self.loads.last().is_none_or(|load| room(group, load, wanted_bytes) == 0) {
                self.loads.push(Load::default());
            }
            let load = self.loads.last_mut().expect("there is one now");
            let count = room(group, load, wanted_bytes).clamp(1, group.count - start);
            for operand in Operand::ALL.into_iter().filter(|&operand| !group.shares(operand)) {
                let end = if operand == Operand::C { &mut load.output_bytes } else { &mut load.input_bytes };
                offsets[operand as usize] = append(end, count * group.own_bytes(operand));
            }
            load.runs.push(Run { group: index, members: start..start + count, offsets });
            start += count;
        }
    }
}

/// Where one load in flight has its input and its output.
#[derive(Clone, Copy)]
struct BufferPair {
    input: Slot,
    output: Slot,
}

/// Writes the plan of those groups of a batch that suit the batched kernel.
pub fn write(plan: &mut Plan, batch: &BatchShape, limits: &Limits) {
    let Loading { loads, shared, shared_bytes } = Loading::new(batch, limits, plan.variant.copy_threads);
    let largest = |bytes: fn(&Load) -> usize| loads.iter().map(bytes).fold(ALIGNMENT, usize::max);
    let (input_bytes, output_bytes) = (largest(|load| load.input_bytes), largest(|load| load.output_bytes));
    let new_pair = |_| BufferPair { input: plan.add_slot(input_bytes), output: plan.add_slot(output_bytes) };
    let pairs: Vec<_> = (0..loads.len().min(UPLOADS_IN_FLIGHT)).map(new_pair).collect();
    let shared_slot = (shared_bytes > 0).then(|| plan.add_slot(shared_bytes + OVER_READ_BYTES));

    let mut last = PerQueue::default();
    for (group, operand, offset_bytes) in shared {
        let (image, slot) = (batch.groups[group].call.block(operand), shared_slot.expect("something is shared"));
        let upload = Upload { source: Source::Shared(group, operand), image, slot, offset_bytes };
        last.upload = Some(plan.push(Action::Upload(upload), PerQueue::default()));
    }
    let column_of = |bytes| Block { place: (), rows: bytes, cols: 1, format: Format::I8, fill: Fill::Full };
    for (unit, (load, &pair)) in loads.iter().zip(pairs.iter().cycle()).enumerate() {
        // That frees the pair.
        if let Some(earlier) = unit.checked_sub(pairs.len()) {
            plan.commit(earlier);
        }
        if load.input_bytes > 0 {
            let image = column_of(load.input_bytes);
            let upload = Upload { source: Source::Load(unit), image, slot: pair.input, offset_bytes: 0 };
            last.upload = Some(plan.push(Action::Upload(upload), PerQueue::default()));
        }
        for run in load.runs.iter().flat_map(|run| within_kernel_flops(run, &batch.groups[run.group], limits)) {
            let kernel = kernel(plan, &batch.groups[run.group], &run, pair, shared_slot);
            last.compute = Some(plan.push(Action::Launch(kernel), last));
        }
        let id =
            plan.add_download(Download { image: column_of(load.output_bytes), slot: pair.output, offset_bytes: 0 });
        plan.push(Action::Download(id), PerQueue { upload: None, ..last });
    }
    (loads.len() - pairs.len()..loads.len()).for_each(|unit| plan.commit(unit));
    plan.units = loads.into_iter().map(Unit::Load).collect();
}

/// A run in parts that each make a kernel short enough for a display, or else have one member.
fn within_kernel_flops(run: &Run, group: &Group, limits: &Limits) -> impl Iterator<Item = Run> {
    let most_members = (limits.kernel_flops(group.call.routine.elem) / group.call.flops()) as usize;
    cuts(run.members.len(), most_members.clamp(1, run.members.len())).map(|part| Run {
        group: run.group,
        members: run.members.start + part.start..run.members.start + part.end,
        offsets: Operand::ALL.map(|operand| run.offsets[operand as usize] + part.start * group.own_bytes(operand)),
    })
}

fn kernel(plan: &Plan, group: &Group, run: &Run, pair: BufferPair, shared: Option<Slot>) -> Kernel {
    let location = |operand: Operand| {
        let slot = match operand {
            Operand::A | Operand::B => shared.filter(|_| group.shares(operand)).unwrap_or(pair.input),
            Operand::C => pair.output,
        };
        let view = View::new(slot, plan.slot_bytes[slot.0], group.call.block(operand).packed_ld());
        Location::Slot(view.plus(run.offsets[operand as usize]))
    };
    let [a, b, c] = Operand::ALL.map(|operand| group.own_bytes(operand) / group.call.routine.elem.output().bytes());
    let first = Call { beta: Scalar::ZERO, ..group.call }.placed(Operand::ALL.map(location));
    Kernel::Batched(BatchedGemm { first, count: run.members.len(), strides: Strides { a, b, c } })
}
