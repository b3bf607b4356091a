//! The path of every call that the entry stub does not pass on by itself.

use super::binding::{self, Binding};
use super::decode::{Frame, Invalid, Reader};
use super::entry::Entry;
use super::{lapack, xerbla};
use crate::call::Routine;
use crate::config::{Mode, settings};
use crate::policy::{self, Reason};
use crate::report::Tally;
use crate::runtime::{self, Served};
use crate::sys::dl::Address;
use crate::sys::{self, guest::Guest};

/// Ends the process if a panic drops it. Unlike `catch_unwind`, it lets a foreign exception pass:
/// the caller's BLAS runs within it, and its error handler may throw.
struct PanicBarrier;

impl Drop for PanicBarrier {
    fn drop(&mut self) {
        if std::thread::panicking() {
            // C may be half written, so the call can be neither repeated nor passed over.
            sys::stderr::fatal("stopping at a bug in offblas, rather than give a wrong result.");
        }
    }
}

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
    let then = {
        let (_barrier, mut guest) = (PanicBarrier, Guest::enter());
        let binding = binding::get(symbol, frame.caller);
        let mut reader = Reader::new(frame, binding.spelling.convention, binding.width);
        // SAFETY: the caller vouches for the frame, and the program for its matrices.
        unsafe {
            match binding.entry {
                _ if binding.is_transparent() => Then::Jump(binding.target),
                Entry::Blas(routine) => blas(binding, routine, &mut reader, &mut guest),
                Entry::Lapack(elem, driver) => lapack::handle(binding, elem, driver, &mut reader, &mut guest),
            }
        }
    };
    match then {
        Then::Return => 0,
        Then::Jump(function) => function,
        Then::Reject(binding, position) => {
            xerbla::call(binding, position);
            0
        }
    }
}

/// Counts a call, and adds the rest of its tally to the report.
pub fn account(binding: &Binding, sizes: [usize; 3], reads_c: bool, tally: Tally) {
    binding.count([tally.host, tally.device, tally.recovered]);
    if settings().reports() {
        runtime::tally::add(binding.entry.to_string(), sizes, reads_c, tally);
    }
}

/// A bad call goes to the BLAS that would have had it, so that its handler sees it.
pub fn invalid(binding: &'static Binding, position: Invalid) -> Then {
    log::debug!("{}: host, since argument {position} is invalid", binding.entry);
    account(binding, [0; 3], false, runtime::tally::stayed(Reason::Invalid));
    let natural =
        binding.natural.as_ref().filter(|natural| natural.width == binding.width).map(|natural| natural.address);
    Some(binding.target).filter(|&target| target != 0).or(natural).map_or(Then::Reject(binding, position), Then::Jump)
}

unsafe fn blas(binding: &'static Binding, routine: Routine, reader: &mut Reader, guest: &mut Guest) -> Then {
    // SAFETY: the caller vouches for the frame.
    let call = match unsafe { reader.blas(routine) } {
        Ok(call) => call,
        Err(position) => return invalid(binding, position),
    };
    let record = |tally| account(binding, [call.m, call.n, call.k], call.reads_c(), tally);
    // SAFETY: the call is valid, the program vouches for its matrices, and the arguments are its own.
    let on_host = || unsafe {
        if binding.target == 0 { binding.host.run(&call) } else { _ = reader.arguments.call(binding.target) }
    };
    // SAFETY: as above.
    let reason = match unsafe { runtime::serve(&call, &binding.host, guest, on_host) } {
        Served::Done(tally) => {
            record(tally);
            return Then::Return;
        }
        Served::Stays(reason) => reason,
    };
    // A small call takes no lock, and is reported as the stub's are; but in `always` its size is not why it stays.
    if policy::is_small(&call.shape()) && runtime::rules().mode() != Mode::Always {
        binding.count([1, 0, 0])
    } else {
        record(runtime::tally::stayed(reason))
    }
    if binding.target != 0 {
        return Then::Jump(binding.target);
    }
    guest.outside(on_host);
    Then::Return
}
