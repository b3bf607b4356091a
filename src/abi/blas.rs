//! The path of a valid level-3 call, and of a batch of them.

use super::binding::Binding;
use super::outcome::{Then, account};
use crate::config::{Mode, settings};
use crate::op::{Operation, ValidBatch, ValidCall};
use crate::report::Tally;
use crate::route::{self, Reason, SMALL_WORK};
use crate::routine::{Entry, Operand};
use crate::runtime::batch::serve_batch;
use crate::runtime::tally::{Subject, stayed};
use crate::runtime::{self, Counts, Grounds, Served};
use crate::sys::guest::Guest;
use std::time::Instant;

/// A call of the program, as far as its end depends on it.
struct Ending<'a, S, H> {
    binding: &'a Binding,
    is_small: bool,
    subject: S,
    /// Runs all of it on the CPU.
    on_host: H,
}

impl<S: Fn() -> Subject, H: Fn()> Ending<'_, S, H> {
    /// For a call that stays, and that the runtime has not timed: runs it here if a report wants its time.
    fn stay(&self, reason: Reason, flops: f64, guest: &mut Guest) -> Served {
        log::debug!("{}: host, since {reason}", self.binding.entry);
        if self.is_small || !settings().reports() {
            return Served::Stays(reason);
        }
        let began = Instant::now();
        guest.outside(&self.on_host);
        Served::Done(Tally { host_seconds: began.elapsed().as_secs_f64(), host_flops: flops, ..stayed(reason) })
    }

    fn conclude(&self, served: Served, guest: &mut Guest) -> Then {
        let binding = self.binding;
        match served {
            Served::Done(tally) => {
                account(binding, &self.subject, tally);
                return Then::Return;
            }
            // A small call takes no lock, and is reported as the stub's are; but in `always` its size is not why it stays.
            Served::Stays(_) if self.is_small && runtime::rules().mode() != Mode::Always => {
                binding.count(Counts { host: 1, ..Counts::default() })
            }
            Served::Stays(reason) => account(binding, &self.subject, stayed(reason)),
        }
        binding.target().map(Then::Jump).unwrap_or_else(|| {
            guest.outside(&self.on_host);
            Then::Return
        })
    }
}

/// Handles one call. `forward` runs it on the binding's target, if there is one.
pub fn handle(binding: &Binding, call: &ValidCall, forward: Option<impl Fn()>, guest: &mut Guest) -> Then {
    let shape = call.shape();
    let is_adapted = matches!(binding.entry, Entry::Adapted(..));
    let subject = || {
        let inputs = [Operand::A, Operand::B].map(|operand| call.block(operand));
        let larger = std::cmp::max_by_key(inputs[0], inputs[1], |block| block.rows.saturating_mul(block.cols));
        let subject = match is_adapted {
            true => Subject::named(binding.entry, [shape.m, shape.n, shape.k]),
            false => Subject::of(Operation::Blas(&shape)),
        };
        subject.reading(larger.place.ptr as usize)
    };
    let on_host = || match &forward {
        Some(forward) => forward(),
        None => binding.host.run(call),
    };
    let ending = Ending { binding, is_small: route::is_small(&shape), subject, on_host };
    // gemm3m is computed as gemm, but may have a threshold of its own.
    let grounds = match is_adapted {
        true => runtime::rules().screen_area(binding.entry, shape.area()).map(|_| Grounds::Chosen),
        false => Ok(Grounds::Rules),
    };
    let served = match grounds {
        Ok(grounds) => runtime::serve(call, grounds, &binding.host, guest, on_host),
        Err(reason) => ending.stay(reason, shape.flops(), guest),
    };
    ending.conclude(served, guest)
}

/// The same for a batch.
pub fn handle_batch(binding: &Binding, batch: &ValidBatch, forward: Option<impl Fn()>, guest: &mut Guest) -> Then {
    let on_host = || match &forward {
        Some(forward) => forward(),
        None => batch.all_members().for_each(|member| binding.host.run(&member)),
    };
    let subject = || Subject::of(Operation::Batch(&batch.shape));
    let (work, groups) = (batch.shape.work(), batch.shape.groups.len().max(1) as u64);
    let ending = Ending { binding, is_small: work < SMALL_WORK, subject, on_host };
    let served = match runtime::rules().mode() {
        // Each group costs a kernel on the device, and its price takes time to find.
        Mode::Auto if work / groups < SMALL_WORK => Served::Stays(Reason::Small),
        Mode::Never | Mode::Always | Mode::Threshold | Mode::Auto => serve_batch(batch, &binding.host, guest, on_host),
    };
    let served = match served {
        Served::Stays(reason) => ending.stay(reason, batch.shape.flops(), guest),
        done @ Served::Done(_) => done,
    };
    ending.conclude(served, guest)
}
