//! How a call's matrices get to the device and back.

use crate::op::{Block, Call, Fill, Origin};
use crate::routine::{Family, Operand};

/// How an input reaches the kernels. Blocks that are only half stored are staged regardless.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fetch {
    /// The host packs it into staging.
    Staged,
    /// Its pages are registered for the call, and the device copies from them.
    Direct,
    /// The kernels read it where it is.
    InPlace,
}

/// How a finished tile reaches C.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Delivery {
    /// The host copies it from staging. If the call reads C, that was uploaded.
    Staged,
    /// C is not uploaded: the host adds the tile in staging to beta times C.
    Added,
    /// The device copies it into C's registered pages. Such a copy can fail halfway, so this is
    /// only for a call that does not read C.
    Direct,
}

impl Delivery {
    /// The way for `call` that copies least without registering C.
    pub fn by_host<P: Copy>(call: &Call<P>) -> Self {
        match call.family() {
            Family::General | Family::Symmetric | Family::RankK if call.reads_c() => Self::Added,
            Family::General | Family::Symmetric | Family::RankK | Family::Triangular => Self::Staged,
        }
    }

    /// Whether `call` may have [`Direct`](Self::Direct), which writes whole columns.
    pub fn may_be_direct<P: Copy>(call: &Call<P>) -> bool {
        match call.family() {
            Family::General | Family::Symmetric => !call.reads_c(),
            Family::RankK | Family::Triangular => false,
        }
    }

    /// The device memory that a tile takes. No host thread reads a direct tile, so the device
    /// looks it over for Inf and NaN, and leaves its findings in one more column.
    pub fn tile_bytes<P>(self, tile: &Block<P>) -> usize {
        let cols = match self {
            Self::Staged | Self::Added => tile.cols,
            Self::Direct => tile.cols + 1,
        };
        tile.packed_column_bytes() * cols
    }
}

/// The ways of one call. None of them changes what the kernels compute.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Ways {
    /// Of A and of B.
    pub inputs: [Fetch; 2],
    /// Of C.
    pub output: Delivery,
}

impl Ways {
    /// What every device and every call allows.
    pub const STAGED: Self = Self { inputs: [Fetch::Staged; 2], output: Delivery::Staged };

    /// The way up of an operand. C is being written meanwhile, so it is always staged.
    pub fn fetch(&self, operand: Operand) -> Fetch {
        match operand {
            Operand::A => self.inputs[0],
            Operand::B => self.inputs[1],
            Operand::C => Fetch::Staged,
        }
    }

    /// Whether the kernels read `block` from a buffer, rather than where the caller keeps it.
    pub(super) fn needs_slot(&self, block: &Block<Origin>) -> bool {
        self.fetch(block.place.operand) != Fetch::InPlace || block.fill != Fill::Full
    }

    /// The size of that buffer.
    pub(super) fn slot_bytes(&self, block: &Block<Origin>) -> usize {
        match block.place.operand {
            Operand::A | Operand::B => block.packed_bytes(),
            Operand::C => self.output.tile_bytes(block),
        }
    }

    /// The same, with staging in the place of `refused`.
    pub fn without(self, refused: Fetch) -> Self {
        let refuses_output = refused == Fetch::Direct && self.output == Delivery::Direct;
        let output = if refuses_output { Delivery::Staged } else { self.output };
        Self { inputs: self.inputs.map(|fetch| if fetch == refused { Fetch::Staged } else { fetch }), output }
    }
}
