//! Devices: one trait, and a module for each way to reach one.
//!
//! A back end implements gemm, trmm and trsm on dense blocks. Validation, tiling, the rest of
//! level 3 and recovery all happen above it.

mod allotment;
mod array;
mod backends;
pub mod cache;
pub mod detect;
mod fault;
mod handles;
mod info;
mod interface;
pub mod locate;
pub mod select;
mod solver;
pub mod table;
mod work;

pub mod cuda;
pub mod oneapi;
pub mod opencl;
pub mod remote;
pub mod rocm;
pub mod streams;

pub use allotment::Allotment;
pub use backends::{BACKENDS, Lister, solver_status};
pub use fault::{Death, Fault, Unusable};
pub use handles::{Buffer, DeviceAddress, Event, HostAddress};
pub use info::{Class, Info, Vendor};
pub use interface::{Access, Candidate, Device, LaneOpener, Opener, Progress, Resumed};
pub use solver::{Solved, Solver};
pub use work::{Batch, Columns, Direction, KernelKind, Strides, Transfer, Work};
