//! What one commit writes. A unit reaches the caller's arrays whole, or not at all.

use super::step::{DownloadId, SchurForm};
use crate::op::{Block, Origin};
use crate::routine::{Operand, Role};
use std::ops::Range;

/// One part of an operation's result.
#[derive(Clone, Debug, PartialEq)]
pub enum Unit {
    /// A tile of a level-3 call, or a strip of one that is too large for the staging.
    Tile {
        /// Its part of C.
        block: Block<Origin>,
        /// Its inner sums are cut into pieces of this length.
        inner: usize,
        /// Which of its columns.
        strip: Strip,
    },
    /// Some members of a batch.
    Load(Load),
    /// All results of a LAPACK call. They overwrite the input that the CPU would need, so none can go first.
    Results(Vec<Output>),
}

/// Some whole columns of a tile.
#[derive(Clone, Debug, PartialEq)]
pub struct Strip {
    /// Counted from the tile's first.
    pub cols: Range<usize>,
    /// That of each of the tile's strips but the last.
    pub width: usize,
}

/// Members of a batch that have one upload and one download, and a kernel for each group among them.
#[derive(Clone, Debug, Default, PartialEq)]
#[expect(missing_docs, reason = "the names are the documentation")]
pub struct Load {
    pub runs: Vec<Run>,
    pub input_bytes: usize,
    pub output_bytes: usize,
}

impl Load {
    /// How many members it has.
    pub fn members(&self) -> usize {
        self.runs.iter().map(|run| run.members.len()).sum()
    }
}

/// Consecutive members of one group, side by side in a load.
#[derive(Clone, Debug, PartialEq)]
pub struct Run {
    /// Its place in the batch.
    pub group: usize,
    /// Their places in that group.
    pub members: Range<usize>,
    /// By operand, in bytes: in the load's input, its output, or the buffer of what is shared.
    pub offsets: [usize; Operand::ALL.len()],
}

/// One result of a LAPACK call.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Output {
    /// The stored elements of a part of one of the caller's matrices.
    Matrix(DownloadId, Block<Origin>, Arrangement),
    /// A list, from the entries that begin at this row.
    List(DownloadId, Role, usize),
    /// The eigenvalues that the problem selects, how many they are, and what LAPACK says of their vectors.
    Eigenvalues(Spectrum),
    /// The rank that these singular values give.
    Rank(DownloadId),
    /// R's form of the QR factors that have just been written, whose `tau` this is.
    LinpackForm(DownloadId),
    /// geevx's A.
    SchurForm(SchurForm),
}

/// How a downloaded matrix lies against the caller's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arrangement {
    /// Element for element.
    Plain,
    /// As its adjoint.
    Adjoint,
    /// With the column swaps that the caller's pivots stand for still to be undone.
    Pivoted,
    /// Of its columns, only those of the eigenvalues that the problem selects among these.
    Selected(Spectrum),
}

/// The eigenvalues of a matrix that was scaled before the solver saw it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Spectrum {
    /// As the solver has found them.
    pub scaled: DownloadId,
    /// The probe whose [`normalizer`](super::normalizer) the matrix was multiplied by.
    pub probe: DownloadId,
}
