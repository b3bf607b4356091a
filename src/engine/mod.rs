//! Executes plans on one device, and says how far it has come when it cannot finish one.
//!
//! `run` takes an operation through its first-use tests, its memory and its fallbacks, and `execute` is the one loop
//! over a plan's steps.

mod access;
mod budget;
mod buffer_pool;
mod commit;
mod direct;
mod download;
mod emulation_test;
mod execute;
mod in_place;
mod linpack;
mod members;
mod memory;
mod requirement;
mod results;
mod run;
mod schur;
mod self_test;
pub mod signs;
mod sizing;
mod staging;
mod stats;
mod stop;
mod underflow;
mod upload;

pub use access::{CommitLog, HostAccess};
pub use budget::{Budget, MOST_STREAM_WORKERS, Share};
pub use memory::Release;
pub use run::{Common, DeviceTask, Engine};
pub use self_test::{SelfTestResults, kernels_of};
pub use sizing::{Sizing, fixed_limits, limits};
pub use staging::CopyTrial;
pub use stats::TransferStats;
pub use stop::{Declined, Stop};
