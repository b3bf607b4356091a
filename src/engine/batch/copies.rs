//! The host's side of a load: packing its inputs, and testing and committing its outputs.

use super::loads::{Load, Run};
use crate::device::HostAddress;
use crate::engine::crew::Crew;
use crate::engine::verify;
use crate::op::{Batch, Block, Call, Group, Matrix, Valid, cuts};
use crate::pack::{self, Merge, Specials, Stores};
use crate::routine::{Operand, Scalar};
use crate::sys::lock;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

/// What one thread copies at a time.
const CHUNK_BYTES: usize = 64 << 10;
/// Each copy with non-temporal stores ends in a fence, which a smaller matrix does not repay.
const LEAST_STREAMED_BYTES: usize = 8 << 10;

/// A load, and one side of it in staging.
pub struct Staged<'a> {
    pub batch: &'a Batch,
    pub load: &'a Load,
    pub staging: HostAddress,
    pub crew: &'a Arc<Crew>,
}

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

impl Staged<'_> {
    /// Calls `copy` with each part of these operands that members do not share. A part has at most `chunk_bytes`.
    ///
    /// # Safety
    /// The batch's lists are there.
    unsafe fn each_part(&self, operands: &[Operand], chunk_bytes: usize, copy: impl Fn(Part) + Sync) {
        let (batch, staging, mut chunks) = (self.batch, self.staging, Vec::new());
        for (run, &operand) in self.load.runs.iter().flat_map(|run| operands.iter().map(move |operand| (run, operand)))
        {
            let group = &batch.shape.groups[run.group];
            let Some(at_once) = CHUNK_BYTES.checked_div(group.own_bytes(operand)) else { continue };
            let block = group.call.block(operand);
            for members in cuts(run.members.len(), at_once.max(1)) {
                let chunk = |cols| Chunk { run, operand, members: members.clone(), cols };
                chunks.extend(cuts(block.cols, block.columns_in(chunk_bytes).min(block.cols)).map(chunk));
            }
        }
        self.crew.run(chunks.len(), |index| {
            let Chunk { run, operand, ref members, ref cols } = chunks[index];
            let group = &batch.shape.groups[run.group];
            let (shape, bytes) = (group.call.block(operand), group.own_bytes(operand));
            for member in members.clone() {
                // SAFETY: as this function requires.
                let call = unsafe { batch.member_at(run.group, run.members.start + member) };
                let block = shape.placed([call.a, call.b, call.c][operand as usize]);
                let packed =
                    shape.packed_with(0, staging.plus(run.offsets[operand as usize] + member * bytes).as_ptr());
                copy(Part { group, call, block, cols: cols.clone(), packed });
            }
        });
    }

    /// Packs the inputs.
    ///
    /// # Safety
    /// The batch is valid, and the staging has room for the load's input and is free.
    pub unsafe fn pack(&self, stores: Stores) {
        let pack = |Part { block, cols, packed, .. }: Part| {
            let stores = if block.packed_bytes() < LEAST_STREAMED_BYTES { Stores::Cached } else { stores };
            // SAFETY: as this function requires, and each hand has its own parts.
            unsafe { pack::pack_columns(&block, cols, packed, stores) }
        };
        // SAFETY: as this function requires.
        unsafe { self.each_part(&[Operand::A, Operand::B], CHUNK_BYTES, pack) }
    }

    /// `OFFBLAS_VERIFY`: whether each product can be what its member's inputs make.
    ///
    /// # Safety
    /// The batch is valid, and the staging holds the load's output.
    pub unsafe fn is_plausible(&self) -> bool {
        let all_pass = AtomicBool::new(true);
        let test = |Part { call, block, packed, .. }: Part| {
            // SAFETY: as this function requires. The host adds C later, so the device's product is without it.
            let (call, product) =
                unsafe { (Valid::new(Call { beta: Scalar::ZERO, ..call }), Valid::new(block.placed(packed))) };
            all_pass.fetch_and(verify::is_plausible(&[call], product), Relaxed);
        };
        // SAFETY: as this function requires.
        unsafe { self.each_part(&[Operand::C], usize::MAX, test) };
        all_pass.into_inner()
    }

    /// Puts each product into its member's C.
    ///
    /// # Safety
    /// As for [`is_plausible`](Self::is_plausible), and no two outputs overlap.
    pub unsafe fn commit(&self) -> Specials {
        let found = Mutex::new(Specials::default());
        let commit = |Part { group, call, block, cols, packed }: Part| {
            let merge = if call.reads_c() {
                Merge::Add(call.beta)
            } else if block.packed_bytes() < LEAST_STREAMED_BYTES {
                Merge::Replace(Stores::Cached)
            } else {
                Merge::replacing(&Block { cols: group.count * block.cols, ..block })
            };
            // SAFETY: as this function requires, and each hand has its own parts.
            let specials = unsafe { pack::commit_columns(&block, cols, packed, merge) };
            if specials.in_result || specials.in_old_c {
                *lock(&found) |= specials;
            }
        };
        // SAFETY: as this function requires.
        unsafe { self.each_part(&[Operand::C], CHUNK_BYTES, commit) };
        *lock(&found)
    }
}
