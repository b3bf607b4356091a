//! Whether a range of the program's memory has been written; `docs/contributing/decisions.md` explains it.
//!
//! The kernel marks each page as protected, and takes the mark off at the first write, with no
//! signal and no handler. Whatever is in doubt counts as written.

mod descriptor;
mod hazards;
mod kernel;
mod mappings;
mod poller;
mod refusal;
mod register;
mod sandbox;
mod self_check;
#[cfg(test)]
mod tests;
mod watching;

pub use hazards::before_loading_a_runtime;
pub use kernel::page_bytes;
pub use mappings::is_private;
pub use refusal::{Declined, Refusal};
pub use watching::{Watch, availability, before_writing, give_up, refusal};
