//! The host's side of a load of a batch: packing its members' inputs, and testing and committing their outputs.

use crate::check;
use crate::device::PinnedSlice;
use crate::op::{Batch, Block, Call, Group, Matrix, Valid, ValidBatch, ValidBlock, cuts};
use crate::pack::{self, CHUNK_BYTES, CopyPool, Merge, Specials, Stores};
use crate::plan::{Load, Run};
use crate::routine::{Operand, Scalar};
use crate::sys::lock;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

/// Each copy with non-temporal stores ends in a fence, which a smaller matrix does not repay.
const LEAST_STREAMED_BYTES: usize = 8 << 10;

/// Some columns of one operand of some members: several small matrices, or a part of a large one.
struct Chunk<'a> {
    run: &'a Run,
    operand: Operand,
    members: Range<usize>,
    cols: Range<usize>,
}

/// One member's share of a chunk.
struct Part<'a> {
    group: &'a Group,
    call: Call,
    block: Block,
    cols: Range<usize>,
    /// The block's image in staging.
    packed: Matrix,
}

/// One side of a load in staging.
struct Side<'a> {
    operands: &'a [Operand],
    start: Matrix,
    bytes: usize,
}

impl<'a> Side<'a> {
    fn output(image: ValidBlock<'a>) -> Self {
        Self { operands: &[Operand::C], start: image.place, bytes: image.rows }
    }

    /// Calls `copy` with each part of the operands that members do not share. A part has at most `chunk_bytes`, and
    /// both its member and its image are there for as long as `copy` runs.
    fn for_each_part(
        &self,
        batch: &ValidBatch,
        load: &Load,
        pool: &Arc<CopyPool>,
        chunk_bytes: usize,
        copy: impl Fn(Part) + Sync,
    ) {
        let (batch, mut chunks): (&Batch, _) = (batch, Vec::new());
        for (run, &operand) in load.runs.iter().flat_map(|run| self.operands.iter().map(move |operand| (run, operand)))
        {
            let group = &batch.shape.groups[run.group];
            let Some(at_once) = CHUNK_BYTES.checked_div(group.own_bytes(operand)) else { continue };
            assert!(run.offsets[operand as usize] + run.members.len() * group.own_bytes(operand) <= self.bytes);
            let block = group.call.block(operand);
            for members in cuts(run.members.len(), at_once.max(1)) {
                let chunk = |cols| Chunk { run, operand, members: members.clone(), cols };
                chunks.extend(cuts(block.cols, block.columns_in(chunk_bytes).min(block.cols)).map(chunk));
            }
        }
        pool.run(chunks.len(), |index| {
            let Chunk { run, operand, ref members, ref cols } = chunks[index];
            let group = &batch.shape.groups[run.group];
            let (shape, bytes, start) = (group.call.block(operand), group.own_bytes(operand), &self.start);
            for member in members.clone() {
                // SAFETY: the batch is valid, so its lists are there, and it is borrowed until every chunk is done.
                let call = unsafe { batch.member_at(run.group, run.members.start + member) };
                let block = shape.placed([call.a, call.b, call.c][operand as usize]);
                let packed =
                    shape.packed_with(0, start.ptr.wrapping_add(run.offsets[operand as usize] + member * bytes));
                copy(Part { group, call, block, cols: cols.clone(), packed });
            }
        });
    }
}

/// Packs the inputs into `room`, which is free.
pub fn pack(batch: &ValidBatch, load: &Load, room: PinnedSlice, stores: Stores, pool: &Arc<CopyPool>) {
    let side = Side {
        operands: &[Operand::A, Operand::B],
        start: Matrix { ptr: room.start().as_ptr(), ld: 1 },
        bytes: room.bytes(),
    };
    side.for_each_part(batch, load, pool, CHUNK_BYTES, |Part { block, cols, packed, .. }| {
        let stores = if block.packed_bytes() < LEAST_STREAMED_BYTES { Stores::Cached } else { stores };
        // SAFETY: the block is an input of a valid member, its image lies in the room, and each thread has its own
        // parts.
        unsafe { pack::pack_columns(&block, cols, packed, stores) }
    });
}

/// `OFFBLAS_VERIFY`: whether each product in the load's `output` can be what its member's inputs make.
pub fn are_plausible(batch: &ValidBatch, load: &Load, output: ValidBlock, pool: &Arc<CopyPool>) -> bool {
    let all_pass = AtomicBool::new(true);
    Side::output(output).for_each_part(batch, load, pool, usize::MAX, |Part { call, block, packed, .. }| {
        // The host adds C later, so the device's product is without it.
        let call = Call { beta: Scalar::ZERO, ..call };
        // SAFETY: the call is a valid member, and its product lies in the output. Both are only read.
        let (call, product) = unsafe { (Valid::new(call), Valid::new(block.placed(packed))) };
        all_pass.fetch_and(check::is_tile_of(&[call], product), Relaxed);
    });
    all_pass.into_inner()
}

/// Puts each product into its member's C.
pub fn commit(batch: &ValidBatch, load: &Load, output: ValidBlock, pool: &Arc<CopyPool>) -> Specials {
    let found = Mutex::new(Specials::default());
    Side::output(output).for_each_part(batch, load, pool, CHUNK_BYTES, |Part { group, call, block, cols, packed }| {
        let merge = if call.reads_c() {
            Merge::Add(call.beta)
        } else if block.packed_bytes() < LEAST_STREAMED_BYTES {
            Merge::Replace(Stores::Cached)
        } else {
            Merge::replacing(&Block { cols: group.count * block.cols, ..block })
        };
        // SAFETY: the block is the output of a valid member, and its product lies in the load's. Each thread has its
        // own parts, and a batch whose outputs overlap never reaches a device.
        let specials = unsafe { pack::commit_columns(&block, cols, packed, merge) };
        if specials != Specials::default() {
            *lock(&found) |= specials;
        }
    });
    *lock(&found)
}
