//! Validated operations: what a program has asked for, and the smaller calls that it comes to.

mod block;
mod call;
mod layout;
mod operation;
mod owned;
mod problem;
mod solver_call;
mod terms;
mod valid;

pub use block::{Block, Diagonal, Fill, Matrix, Origin, Place};
pub use call::Call;
pub use layout::Layout;
pub use operation::Operation;
pub use owned::{OwnedCall, OwnedOutput};
pub use problem::{Factoring, Problem, Stage, Swaps};
pub use solver_call::{Primitive, SolverCall, Vectors};
pub use terms::{Tile, cuts};
pub use valid::{Matrices, Valid, ValidBlock, ValidCall};
