//! How a call's matrices get to the device and back, and the other choices that a plan is made with.

use crate::config::Emulate;
use crate::op::{Block, Call, Fill, Origin};
use crate::routine::{Family, Operand};

/// How an input reaches the kernels. Blocks that are only half stored are staged, unless they are kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fetch {
    /// The host packs it into staging.
    Staged,
    /// Its pages are registered for the call, and the device copies from them.
    Direct,
    /// The kernels read it where it is.
    InPlace,
    /// They read the copy that the device has kept, in which a half-stored matrix is written out.
    Kept,
}

/// Which of a call's inputs the device has kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Kept([bool; 2]);

impl Kept {
    /// Neither.
    pub const NONE: Self = Self([false; 2]);

    /// Those of A and B that `is_kept`.
    pub fn of(is_kept: impl Fn(Operand) -> bool) -> Self {
        Self([Operand::A, Operand::B].map(is_kept))
    }

    /// Whether this is one of them.
    pub fn has(self, operand: Operand) -> bool {
        self.0.get(operand as usize) == Some(&true)
    }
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

/// How the matrices of one call travel. This does not change what the kernels compute.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TransferMode {
    /// Of A and of B.
    pub inputs: [Fetch; 2],
    /// Of C.
    pub output: Delivery,
}

impl TransferMode {
    /// What every device and every call allows.
    pub const STAGED: Self = Self { inputs: [Fetch::Staged; 2], output: Delivery::Staged };

    /// The inputs that it reads from the device's copies.
    pub fn kept(&self) -> Kept {
        Kept::of(|operand| self.fetch(operand) == Fetch::Kept)
    }

    /// The way up of an operand. C is being written meanwhile, so it is always staged.
    pub fn fetch(&self, operand: Operand) -> Fetch {
        match operand {
            Operand::A => self.inputs[0],
            Operand::B => self.inputs[1],
            Operand::C => Fetch::Staged,
        }
    }

    /// Whether the kernels read `block` from a slot, rather than where it is already.
    pub(super) fn needs_slot(&self, block: &Block<Origin>) -> bool {
        match self.fetch(block.place.operand) {
            Fetch::Staged | Fetch::Direct => true,
            Fetch::InPlace => block.fill != Fill::Full,
            Fetch::Kept => false,
        }
    }

    /// The size of that buffer.
    pub(super) fn slot_bytes(&self, block: &Block<Origin>) -> usize {
        match block.place.operand {
            Operand::A | Operand::B => block.packed_bytes(),
            Operand::C => self.output.tile_bytes(block),
        }
    }

    /// The same, but for the inputs that are `kept`.
    pub fn keeping(self, kept: Kept) -> Self {
        let fetch = |operand| if kept.has(operand) { Fetch::Kept } else { self.fetch(operand) };
        Self { inputs: [Operand::A, Operand::B].map(fetch), ..self }
    }

    /// The same, with staging in the place of `refused`.
    pub fn without(self, refused: Fetch) -> Self {
        let refuses_output = refused == Fetch::Direct && self.output == Delivery::Direct;
        let output = if refuses_output { Delivery::Staged } else { self.output };
        Self { inputs: self.inputs.map(|fetch| if fetch == refused { Fetch::Staged } else { fetch }), output }
    }
}

/// One way to compute a LAPACK call. They differ only where singular values are needed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Method {
    /// By a polar decomposition, which is five times as fast on an H200, if the matrix is well conditioned.
    Polar,
    /// By the routines that every solver has. Least squares must have full rank.
    Plain,
    /// Least squares of any rank, by way of the singular vectors.
    Truncated,
}

/// Which of an operation's plans is wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Variant {
    /// How its matrices travel. A batch and a LAPACK call stage whatever is not kept.
    pub transfer: TransferMode,
    /// Only LAPACK calls have several.
    pub method: Method,
    /// Which of its products are emulated. If any may be, its tiles are larger and its output is not direct.
    pub emulate: Emulate,
    /// The threads that copy, which a batch's loads are sized for.
    pub copy_threads: usize,
}

impl Variant {
    /// Everything native and staged, by one thread.
    pub const PLAIN: Self =
        Self { transfer: TransferMode::STAGED, method: Method::Plain, emulate: Emulate::Never, copy_threads: 1 };
}
