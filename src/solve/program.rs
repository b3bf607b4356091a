//! What a program is made of.

use crate::op::{Block, Call, Factoring, Jobs, Origin, SolverCall};
use crate::plan::{Slot, View};
use crate::routine::{Elem, Role, Scalar};
use std::ops::Range;

/// One way to compute a problem. They differ only where singular values are needed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// By a polar decomposition, which is five times as fast on an H200, if the matrix is well conditioned.
    Polar,
    /// By the routines that every solver has. Least squares must have full rank.
    Plain,
    /// Least squares of any rank, by way of the singular vectors.
    Truncated,
}

/// One of a program's downloads, counted in their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Held(pub usize);

/// What an upload carries. It fills its slot's first rows and columns.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source {
    /// A part of one of the caller's matrices, with all that its stored elements stand for.
    Matrix(Block<Origin>),
    /// The adjoint of a part that is stored in full.
    Adjoint(Block<Origin>),
    /// One of the caller's lists.
    List(Role),
    /// A column of this value.
    Constant(Scalar),
    /// A column of numbers between -1 and 1 that look random, and are the same each time.
    Random,
    /// The reciprocals of these singular values, with zeros for those beyond the [`rank`].
    Reciprocals(Held),
}

/// What must hold for a program to go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Requirement {
    /// The caller's A has no zero on its diagonal.
    RegularInput,
    /// Every element is finite.
    Finite(Held),
    /// The diagonal of these factors is one with which LAPACK reports success.
    Factored(Held, Factoring),
    /// No element of this R's diagonal is mere rounding beside the largest. Whether such a one is exactly 0, and so
    /// what `info` is, is for the CPU to say.
    RegularR(Held),
    /// These singular values are far above rounding, so that a fast method has found each well.
    WellConditioned(Held),
    /// None of these singular values counts as zero.
    FullRank(Held),
}

/// One step. Each begins when the one before it is over.
#[derive(Clone, Debug, PartialEq)]
#[expect(missing_docs, reason = "the names are the documentation")]
pub enum Step {
    Upload(Source, Slot),
    Kernel(Call<View<Slot>>),
    /// A kernel whose beta is the [`normalizer`] of this probe.
    Scale(Call<View<Slot>>, Held),
    Solver(SolverCall<View<Slot>>),
    Download(Held),
    Require(Requirement),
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
    pub scaled: Held,
    /// The probe whose [`normalizer`] the matrix was multiplied by.
    pub probe: Held,
}

/// One thing that is written once the program has succeeded.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Output {
    /// The stored elements of a part of one of the caller's matrices.
    Matrix(Held, Block<Origin>, Arrangement),
    /// A list, from the entries that begin at this row.
    List(Held, Role, usize),
    /// The eigenvalues that the problem selects, how many they are, and what LAPACK says of their vectors.
    Eigenvalues(Spectrum),
    /// The rank that these singular values give.
    Rank(Held),
}

/// What computes one problem on a device.
#[derive(Clone, Debug, Default)]
pub struct Program {
    /// The array that each device buffer holds. Pivots have the format of a double: no integer is wider.
    pub slots: Vec<Block<()>>,
    /// The columns of a slot that each download fetches.
    pub downloads: Vec<(Slot, Range<usize>)>,
    /// What it does.
    pub steps: Vec<Step>,
    /// What it gives.
    pub outputs: Vec<Output>,
}

impl Program {
    /// The array that a download brings.
    pub fn held(&self, held: Held) -> Block<()> {
        let (slot, cols) = &self.downloads[held.0];
        Block { cols: cols.len(), ..self.slots[slot.0] }
    }

    /// What an upload into `slot` sends.
    pub fn uploaded(&self, source: &Source, slot: Slot) -> Block<()> {
        let cols = match source {
            Source::Matrix(part) => part.cols,
            Source::Adjoint(part) => part.rows,
            Source::List(_) | Source::Constant(_) | Source::Random | Source::Reciprocals(_) => 1,
        };
        Block { cols, ..self.slots[slot.0] }
    }

    /// The bytes of all uploads.
    pub fn upload_bytes(&self) -> usize {
        let bytes = |step: &Step| match step {
            Step::Upload(source, slot) => self.uploaded(source, *slot).packed_bytes(),
            Step::Kernel(_) | Step::Scale(..) | Step::Solver(_) | Step::Download(_) | Step::Require(_) => 0,
        };
        self.steps.iter().map(bytes).sum()
    }

    /// The bytes of all downloads.
    pub fn download_bytes(&self) -> usize {
        (0..self.downloads.len()).map(|index| self.held(Held(index)).packed_bytes()).sum()
    }

    /// Its calls of the solver.
    pub fn solver_calls(&self) -> impl Iterator<Item = &SolverCall<View<Slot>>> {
        self.steps.iter().filter_map(|step| if let Step::Solver(call) = step { Some(call) } else { None })
    }

    /// Its BLAS kernels.
    pub fn kernels(&self) -> impl Iterator<Item = &Call<View<Slot>>> {
        self.steps
            .iter()
            .filter_map(|step| if let Step::Kernel(call) | Step::Scale(call, _) = step { Some(call) } else { None })
    }
}

/// How many of these singular values, which fall, gelsd takes for more than zero.
pub fn rank(values: &[f64], jobs: &Jobs, elem: Elem) -> usize {
    // LAPACK's precision is half of the distance from 1 to the next number.
    let rcond = if jobs.rcond > 0.0 && jobs.rcond < 1.0 { jobs.rcond } else { elem.epsilon() / 2.0 };
    values.iter().take_while(|&&value| value > rcond * values[0]).count()
}

/// The power of two that brings the largest element of a probe to between 1 and 2.
///
/// LAPACK scales a matrix before it divides and conquers. rocSOLVER does not, and takes what is below
/// the rounding of 1 for zero. A power of two changes no digit.
pub fn normalizer(probe: &[Scalar], elem: Elem) -> f64 {
    let largest = probe.iter().map(Scalar::l1_norm).fold(0.0, f64::max);
    // The factor and its reciprocal must be numbers of the type.
    let most_exponent = if elem.is_double() { -f64::MIN_EXP } else { -f32::MIN_EXP };
    if largest.is_normal() {
        2_f64.powi(-(largest.log2().floor() as i32).clamp(-most_exponent, most_exponent))
    } else {
        1.0
    }
}
