//! Devices: one trait, and a module for each way to reach one.
//!
//! A back end implements gemm, trmm and trsm on dense blocks. Validation, tiling, the rest of
//! level 3 and recovery all happen above it.

mod allotment;
mod array;
mod backends;
pub mod cache;
pub mod detect;
mod emulation;
mod fault;
mod handles;
mod info;
mod interface;
pub mod locate;
mod open;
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
pub use emulation::NoEmulation;
pub use fault::{Death, Fault, Unusable};
pub use handles::{DeviceAddress, Event, HostAddress, RawBuffer};
pub use info::{Class, Info, Vendor};
pub use interface::{Access, Candidate, Device, Opener, Progress, Resumed, StreamOpener};
pub use open::{Buffer, OpenDevice, Pinned, PinnedSlice, Registration};
pub use solver::{Solved, Solver};
pub use work::{Columns, Direction, EmulatedGemm, KernelKind, Transfer, Work};
