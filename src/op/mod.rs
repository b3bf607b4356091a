//! Validated operations: what a program has asked for, and the smaller calls that it comes to.

mod arithmetic;
mod batch;
mod block;
mod call;
mod jobs;
mod layout;
mod operation;
mod owned;
mod owned_task;
mod pivots;
mod problem;
mod solver_call;
mod stages;
mod task;
mod terms;
mod valid;
mod workspace;

pub use arithmetic::Arithmetic;
pub use batch::{Batch, BatchShape, BatchedGemm, Group, Series, Strides, ValidBatch};
pub use block::{Block, Diagonal, Fill, Matrix, Origin, Place};
pub use call::Call;
pub use jobs::{Balance, Conditions, Job, Jobs, Pencil, Subset};
pub use layout::Layout;
pub use operation::{Operation, ValidOperation};
pub use owned::{OwnedCall, OwnedOutput};
pub use owned_task::OwnedTask;
pub use pivots::{DiagonalBlock, diagonal_blocks};
pub use problem::{Decomposition, Factoring, Goal, Problem};
pub use solver_call::{Primitive, SolverArray, SolverCall, Vectors};
pub use stages::{Stage, Swaps};
pub use task::{Item, List, Task};
pub use terms::{Tile, cuts};
pub use valid::{Factor, Matrices, Valid, ValidBlock, ValidCall};
