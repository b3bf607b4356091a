//! How a call ends.

use super::binding::Binding;
use crate::config::Mode;
use crate::report::Tally;
use crate::runtime::tally::{self, Subject};
use crate::runtime::{self, Counts, Outcome};
use crate::sys::dl::Address;
use crate::sys::guest::Guest;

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
    if tally::is_wanted() {
        if tally.host_seconds + tally.device_seconds > 0.0 {
            tally::note_host(&binding.host);
        }
        tally::add(subject(), tally);
    }
}

/// A call of the program, as far as its end depends on it.
pub struct Ending<'a, S, H> {
    pub binding: &'a Binding,
    /// Whether it is too small to be timed for a report.
    pub is_small: bool,
    pub flops: f64,
    pub subject: S,
    /// Runs all of it on the CPU.
    pub on_host: H,
}

impl<S: FnOnce() -> Subject, H: FnOnce()> Ending<'_, S, H> {
    /// Counts the call. If it stays, it is run here only where its time is of use, or there is nothing to jump to.
    pub fn conclude(self, name: impl std::fmt::Display, outcome: Outcome, guest: &mut Guest) -> Then {
        let Self { binding, is_small, flops, subject, on_host } = self;
        let stay = match outcome {
            Outcome::Done(tally) => {
                account(binding, subject, tally);
                return Then::Return;
            }
            Outcome::Stays(stay) => stay,
        };
        stay.log(name);
        if stay.teaches() || tally::is_wanted() && !is_small && flops > 0.0 {
            account(binding, subject, stay.run(flops, guest, on_host));
            return Then::Return;
        }
        // A small call takes no lock, and is reported as the stub's are; but in `always` its size is not why it stays.
        if is_small && !stay.is_after_fault() && runtime::rules().mode() != Mode::Always {
            binding.count(Counts { host: 1, ..Counts::default() });
        } else {
            account(binding, subject, stay.tally());
        }
        binding.target().map(Then::Jump).unwrap_or_else(|| {
            guest.outside(on_host);
            Then::Return
        })
    }
}
