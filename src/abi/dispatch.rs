//! The path of every call that the entry stub does not pass on by itself.

use super::binding::{self, Binding};
use super::decode::{Frame, Invalid, Reader};
use super::entry::Entry;
use super::{lapack, xerbla};
use crate::call::{Call, Routine};
use crate::config::{Mode, settings};
use crate::policy::{self, Reason};
use crate::report::Tally;
use crate::runtime::{self, Outcome};
use crate::sys::dl::Address;
use crate::sys::{self, guest::Guest};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Instant;

/// What is left to do once nothing of ours is held.
pub enum Then {
    Return,
    Jump(Address),
    /// Tell the error handler of a bad argument.
    Reject(&'static Binding, Invalid),
}

/// Handles one call. Gives the function that the trampoline jumps to, or 0 if it is to return.
///
/// # Safety
/// The frame holds the arguments of the routine that `symbol` is.
pub unsafe extern "C-unwind" fn dispatch(symbol: usize, frame: &Frame) -> Address {
    let handle = || {
        let guest = Guest::enter();
        let binding = binding::get(symbol, frame.caller);
        let mut reader = Reader::new(frame, binding.spelling.convention, binding.width);
        // SAFETY: the caller vouches for the frame, and the program for its matrices.
        unsafe {
            match binding.entry {
                _ if binding.is_transparent() => Then::Jump(binding.target),
                Entry::Blas(routine) => blas(binding, routine, &mut reader, guest),
                Entry::Lapack(elem, driver) => lapack::handle(binding, elem, driver, &mut reader, guest),
            }
        }
    };
    match catch_unwind(AssertUnwindSafe(handle)) {
        Ok(Then::Return) => 0,
        Ok(Then::Jump(function)) => function,
        Ok(Then::Reject(binding, position)) => {
            xerbla::call(binding, position);
            0
        }
        // C may be half written, so the call can be neither repeated nor passed over.
        Err(_) => sys::stderr::fatal("stopping at a bug in offblas, rather than give a wrong result."),
    }
}

/// Counts a call, and adds the rest of its tally to the report.
pub fn account(binding: &Binding, sizes: [usize; 3], reads_c: bool, tally: Tally) {
    binding.count([tally.host, tally.device, tally.recovered]);
    if settings().reports() {
        runtime::tally::add(binding.entry.to_string(), sizes, reads_c, tally);
    }
}

/// The tally of a call that stayed on the CPU.
pub fn stayed(reason: Reason) -> Tally {
    Tally {
        host: 1,
        reasons: settings().reports().then(|| (reason.key().into(), 1)).into_iter().collect(),
        ..Tally::default()
    }
}

/// A bad call goes to the BLAS that would have had it, so that its handler sees it.
pub fn invalid(binding: &'static Binding, position: Invalid) -> Then {
    log::debug!("{}: host, since argument {position} is invalid", binding.entry);
    account(binding, [0; 3], false, stayed(Reason::Invalid));
    let natural =
        binding.natural.as_ref().filter(|natural| natural.width == binding.width).map(|natural| natural.address);
    Some(binding.target).filter(|&target| target != 0).or(natural).map_or(Then::Reject(binding, position), Then::Jump)
}

/// Runs `work`, a call on the CPU, in the caller's own floating-point state, and gives its time.
pub fn timed(guest: Guest, work: impl FnOnce()) -> (Guest, f64) {
    let began = Instant::now();
    drop(guest);
    work();
    (Guest::enter(), began.elapsed().as_secs_f64())
}

/// Offloads a call if it should go. Otherwise gives the tally that it will have once the CPU has
/// run it, and whether to time that.
///
/// # Safety
/// The call's matrices are as BLAS requires.
pub unsafe fn try_device(call: &Call, binding: &Binding, guest: &Guest) -> Result<Tally, (Tally, bool)> {
    let team =
        if guest.rounds_to_nearest() { runtime::route(&call.shape(), &binding.host) } else { Err(Reason::Rounding) };
    // SAFETY: the caller vouches for the matrices.
    match team.map_or_else(|reason| Outcome::Undone(Ok(reason)), |team| unsafe { team.run(call, &binding.host) }) {
        Outcome::Done(tally) => {
            log::debug!(
                "{call}: {}, in mode {}",
                if tally.device > 0 { "device" } else { "finished on the host" },
                runtime::rules().mode()
            );
            Ok(tally)
        }
        Outcome::Undone(Ok(reason)) => {
            log::debug!("{call}: host, since {reason}");
            Err((stayed(reason), runtime::wants_time(&call.shape(), reason)))
        }
        Outcome::Undone(Err(tally)) => {
            log::debug!("{call}: host, since the device failed");
            Err((tally, settings().reports()))
        }
    }
}

unsafe fn blas(binding: &'static Binding, routine: Routine, reader: &mut Reader, guest: Guest) -> Then {
    // SAFETY: the caller vouches for the frame.
    let call = match unsafe { reader.blas(routine) } {
        Ok(call) => call,
        Err(position) => return invalid(binding, position),
    };
    let record = |tally| account(binding, [call.m, call.n, call.k], call.reads_c(), tally);
    // SAFETY: the call is valid, and the program vouches for its matrices.
    let (mut tally, is_timed) = match unsafe { try_device(&call, binding, &guest) } {
        Ok(tally) => {
            record(tally);
            return Then::Return;
        }
        Err(stays) => stays,
    };
    // SAFETY: as above. The arguments are the caller's own, and valid, so no handler will leave through us.
    let on_host = || unsafe {
        if binding.target == 0 { binding.host.run(&call) } else { _ = reader.arguments.call(binding.target) }
    };
    if is_timed {
        let (_guest, seconds) = timed(guest, on_host);
        runtime::ran_on_host(&call, &binding.host, seconds);
        (tally.host_seconds, tally.host_flops) = (seconds, call.flops());
        record(tally);
        return Then::Return;
    }
    // A small call takes no lock, and is reported as the stub's are; but in `always` its size is not why it stays.
    if tally.host > 0 && policy::is_small(&call.shape()) && runtime::rules().mode() != Mode::Always {
        binding.count([1, 0, 0])
    } else {
        record(tally)
    }
    if binding.target != 0 {
        return Then::Jump(binding.target);
    }
    on_host();
    Then::Return
}
