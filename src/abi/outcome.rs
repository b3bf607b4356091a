//! How a call ends.

use super::binding::Binding;
use crate::config::settings;
use crate::report::Tally;
use crate::runtime::Counts;
use crate::runtime::tally::{self, Subject};
use crate::sys::dl::Address;

/// The position of an argument in the routine's Fortran list, counted from 1; 0 is the layout.
pub type Position = usize;

/// What is left to do once nothing of ours is held.
pub enum Then {
    Return,
    /// Return this value.
    Give(i64),
    Jump(Address),
    /// Tell the error handler of a bad argument.
    Reject(&'static Binding, Position),
}

/// Counts a call, and adds the rest of its tally to the report. Only that needs the `subject`, which is slow to name.
pub fn account(binding: &Binding, subject: impl FnOnce() -> Subject, tally: Tally) {
    binding.count(Counts { host: tally.host, device: tally.device, recovered: tally.recovered });
    if settings().reports() {
        tally::add(subject(), tally);
    }
}
