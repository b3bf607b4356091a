//! Matrices that stay on a device between calls; `docs/keep.md` explains it.
//!
//! The calling thread notes which inputs come back, which is only a guess and decides only what is
//! worth keeping. The engine holds the copies, and proves at each use that one is still current.

mod copies;
mod evidence;
mod factors;
mod history;
mod part;
mod regulars;
mod samples;

pub use copies::{Copies, Reading, Watched};
pub use history::Standing;
pub use regulars::{Sighting, Sightings};
