//! Where a call goes; `docs/contributing/model.md` explains it. [`decide`] is pure, and real calls, `explain`, `tune`, `advise` and
//! the benchmarks all ask it.

mod cost;
mod decide;
mod keeping;
pub mod learn;
mod machine;
mod prediction;
mod rules;
mod start;
mod verdict;

pub use cost::*;
pub use decide::{decide, screen};
pub use keeping::Candidate;
pub use machine::{DeviceState, Keeping, LapackPath, Learning, Machine, Readiness};
pub use prediction::{ByRoute, Prediction};
pub use rules::{GateLimits, Reason, Route, Rules, SMALL_WORK, is_small};
pub use start::{PRIOR_ERROR, Start, first_use_seconds, is_worth_starting};
pub use verdict::{Decision, Verdict};
