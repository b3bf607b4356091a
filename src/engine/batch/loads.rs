//! Cutting a batch into loads. A load has one upload, a kernel for each group in it, and one download.

use crate::op::{Batch, Block, Group};
use crate::routine::Operand;
use std::collections::HashMap;
use std::ops::Range;

/// Each operand of a run begins on this boundary, which vendors' fastest kernels want.
const ALIGNMENT: usize = 128;

/// Consecutive members of one group, side by side in a load.
pub struct Run {
    pub group: usize,
    pub members: Range<usize>,
    /// By operand, in bytes: in the load's input, its output, or the buffer of what is shared.
    pub offsets: [usize; Operand::ALL.len()],
}

#[derive(Default)]
pub struct Load {
    pub runs: Vec<Run>,
    pub input_bytes: usize,
    pub output_bytes: usize,
}

/// A matrix that goes up once, before the loads.
pub struct SharedInput {
    pub block: Block,
    pub offset: usize,
}

/// All that a device does for a batch. A group that is not in it is left to the caller.
#[derive(Default)]
pub struct Manifest {
    pub shared: Vec<SharedInput>,
    pub shared_bytes: usize,
    pub loads: Vec<Load>,
}

/// Takes room at the end of a buffer, and gives its offset.
fn append(end: &mut usize, bytes: usize) -> usize {
    std::mem::replace(end, (*end + bytes).next_multiple_of(ALIGNMENT))
}

impl Manifest {
    /// Loads of about `wanted_bytes` each way. Only one of a single member is larger, up to `most_bytes`.
    pub fn new(batch: &Batch, wanted_bytes: usize, most_bytes: usize) -> Self {
        let (mut manifest, mut load, mut known) = (Self::default(), Load::default(), HashMap::new());
        let wanted_bytes = wanted_bytes.min(most_bytes);
        let fits = |group: &Group| {
            group.is_batched()
                && room(group, &Load::default(), most_bytes) > 0
                && group.shared_inputs().all(|operand| group.call.block(operand).packed_column_bytes() <= most_bytes)
        };
        for (index, group) in batch.shape.groups.iter().enumerate().filter(|(_, group)| fits(group)) {
            let mut offsets = [0; Operand::ALL.len()];
            for operand in group.shared_inputs() {
                let block = batch.joined(index, operand).expect("a shared input is one matrix");
                let key = (block.place.ptr, block.place.ld, block.rows, block.cols);
                offsets[operand as usize] = *known.entry(key).or_insert_with(|| {
                    let offset = append(&mut manifest.shared_bytes, block.packed_bytes());
                    manifest.shared.push(SharedInput { block, offset });
                    offset
                });
            }
            let mut start = 0;
            while start < group.count {
                if room(group, &load, wanted_bytes) == 0 && !load.runs.is_empty() {
                    manifest.loads.push(std::mem::take(&mut load));
                }
                let count = room(group, &load, wanted_bytes).clamp(1, group.count - start);
                for operand in Operand::ALL.into_iter().filter(|&operand| !group.shared[operand as usize]) {
                    let end = if operand == Operand::C { &mut load.output_bytes } else { &mut load.input_bytes };
                    offsets[operand as usize] = append(end, count * group.own_bytes(operand));
                }
                load.runs.push(Run { group: index, members: start..start + count, offsets });
                start += count;
            }
        }
        manifest.loads.extend(Some(load).filter(|load| !load.runs.is_empty()));
        manifest
    }

    /// The largest input and the largest output of any load.
    pub fn slot_bytes(&self) -> [usize; 2] {
        let largest = |bytes: fn(&Load) -> usize| self.loads.iter().map(bytes).fold(ALIGNMENT, usize::max);
        [largest(|load| load.input_bytes), largest(|load| load.output_bytes)]
    }
}

/// How many members of `group` can join `load`, if that may carry so much each way.
fn room(group: &Group, load: &Load, limit_bytes: usize) -> usize {
    // Aligning may add to each of the two inputs.
    let members = |used: usize, each: usize| limit_bytes.saturating_sub(used + 2 * ALIGNMENT) / each.max(1);
    members(load.input_bytes, group.own_input_bytes()).min(members(load.output_bytes, group.own_bytes(Operand::C)))
}
