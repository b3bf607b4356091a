//! A plan, and its two forms.

use super::limits::Limits;
use super::parts::MOST_SMALL_KERNELS;
use super::step::{Action, Program, Queue, Step};
use super::tiling::{BLOCK_BYTES, Tiling};
use super::ways::{Delivery, Fetch, Ways};
use super::{resident, schedule};
use crate::op::{Block, Call, Origin, Place, Tile};
use crate::routine::Scalar;
use std::fmt;

/// A call is thin if what it copies is at most one part in so many of what is kept.
const THIN_PARTS: usize = 4;

/// Whether a call is on the device all at once, or passes through it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Form {
    /// Every matrix goes up once, a short program of kernels runs, and the result is committed once.
    Resident,
    /// Blocks take turns in the device's buffers, and the result is committed tile by tile.
    Tiled {
        /// How the call is cut.
        tiling: Tiling,
        /// The tiles, in the order that they are committed.
        tiles: Vec<Tile>,
    },
}

impl fmt::Display for Form {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Resident => f.write_str("resident"),
            Self::Tiled { tiling, tiles } => write!(f, "{} tiles of {tiling:?}", tiles.len()),
        }
    }
}

/// How one call runs on one device.
#[derive(Clone, Debug)]
pub struct Plan {
    /// Tiled or resident.
    pub form: Form,
    /// How the matrices get there and back.
    pub ways: Ways,
    /// What the host does, in order.
    pub steps: Vec<Step>,
    /// The size of each device buffer.
    pub slot_bytes: Vec<usize>,
}

/// The part of `call` that the device computes, with each matrix at its own first element.
pub(super) fn on_device(call: &Call<()>, ways: Ways) -> Call<Origin> {
    let beta = match ways.output {
        Delivery::Added => Scalar::ZERO,
        Delivery::Staged | Delivery::Direct => call.beta,
    };
    Call { beta, ..call.at_origins() }
}

/// Whether so little of a call crosses the link that one kernel beats tiles, however large its kept inputs are.
fn is_thin_beside_what_is_kept(call: &Call<()>, limits: &Limits, ways: Ways) -> bool {
    let blocks = call.operands().iter().map(|&operand| call.at_origins().block(operand));
    let (kept, moved): (Vec<_>, Vec<_>) = blocks.partition(|block| ways.fetch(block.place.operand) == Fetch::Kept);
    let kept_bytes: usize = kept.iter().map(Block::packed_bytes).sum();
    let mut slots = moved.iter().map(|block| ways.slot_bytes(block));
    limits.tile.is_none()
        && slots.clone().sum::<usize>() <= limits.memory_bytes.min(kept_bytes / THIN_PARTS)
        && slots.all(|bytes| bytes <= limits.largest_buffer_bytes.min(BLOCK_BYTES))
}

impl Plan {
    /// Plans one of the [`parts`](super::parts()) of a call that is not degenerate.
    /// `None` if the limits are too tight for it.
    pub fn new(call: &Call<()>, limits: &Limits, ways: Ways) -> Option<Self> {
        if is_thin_beside_what_is_kept(call, limits, ways) {
            let Program { steps, slot_bytes } = resident::program(&on_device(call, ways), ways);
            return Some(Self { form: Form::Resident, ways, steps, slot_bytes });
        }
        let tiling = Tiling::choose(call, limits)?;
        let kernels = tiling.kernel_count(call);
        if kernels > MOST_SMALL_KERNELS {
            return None;
        }
        let (form, Program { steps, slot_bytes }) = if kernels == 1 {
            (Form::Resident, resident::program(&on_device(call, ways), ways))
        } else {
            let groups = tiling.groups(call);
            let program = schedule::program(&on_device(call, ways), &tiling, &groups, ways);
            (Form::Tiled { tiling, tiles: groups.into_iter().flatten().collect() }, program)
        };
        Some(Self { form, ways, steps, slot_bytes })
    }

    /// How many commits it has.
    pub fn commit_count(&self) -> usize {
        match &self.form {
            Form::Resident => 1,
            Form::Tiled { tiles, .. } => tiles.len(),
        }
    }

    /// The calls that, run in order, compute what commit number `commit` puts into the C of `call`.
    pub fn terms<P: Place>(&self, call: &Call<P>, commit: usize) -> Vec<Call<P>> {
        match &self.form {
            Form::Resident => vec![*call],
            Form::Tiled { tiling, tiles } => call.terms(&tiles[commit], tiling.k),
        }
    }

    /// The calls that finish `call` after its first `committed` commits.
    pub fn remainder<'a, P: Place>(
        &'a self,
        call: &'a Call<P>,
        committed: usize,
    ) -> impl Iterator<Item = Call<P>> + 'a {
        (committed..self.commit_count()).flat_map(|commit| self.terms(call, commit))
    }

    /// The bytes that pass through the upload or the download queue.
    pub fn copied_bytes(&self, queue: Queue) -> usize {
        let bytes = |step: &Step| match &step.action {
            Action::Upload(block, _) | Action::Download(block, _) => block.packed_bytes(),
            Action::Kernel(_) | Action::Commit(_) => 0,
        };
        self.steps.iter().filter(|step| step.action.queue() == Some(queue)).map(bytes).sum()
    }
}
