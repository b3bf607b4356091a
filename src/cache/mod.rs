//! Matrices that stay on a device between calls; `docs/keep.md` explains it.
//!
//! The calling thread notes which inputs come back, which is only a guess and decides only what is
//! worth keeping. The engine holds the copies, and proves at each use that one is still current.

mod copies;
mod entries;
mod factors;
mod history;
mod part;
mod samples;
mod validator;

pub use copies::{Copies, CopyInUse, Watched};
pub use entries::{DeviceId, Lookup, Lookups};
pub use history::CacheState;
