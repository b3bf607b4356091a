//! The path of every call that the entry stub does not pass on by itself.

use super::binding::{self, Binding};
use super::decode::{Frame, Invalid, Reader};
use super::entry::Entry;
use crate::call::{Call, Elem, Routine};
use crate::config::{Mode, settings};
use crate::host::{Arguments, Convention, Spelling};
use crate::lapack::{self, Backing, Driver};
use crate::policy::{self, Reason};
use crate::report::Tally;
use crate::runtime::{self, Outcome};
use crate::sys::dl::{Address, Library};
use crate::sys::{self, guest::Guest};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Instant;

/// What is left to do once nothing of ours is held.
enum Then {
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
                Entry::Lapack(elem, driver) => factor(binding, elem, driver, &mut reader, guest),
            }
        }
    };
    match catch_unwind(AssertUnwindSafe(handle)) {
        Ok(Then::Return) => 0,
        Ok(Then::Jump(function)) => function,
        Ok(Then::Reject(binding, position)) => {
            call_error_handler(binding, position);
            0
        }
        // C may be half written, so the call can be neither repeated nor passed over.
        Err(_) => sys::stderr::fatal("stopping at a bug in offblas, rather than give a wrong result."),
    }
}

/// Counts a call, and adds the rest of its tally to the report.
fn account(binding: &Binding, sizes: [usize; 3], tally: &Tally) {
    binding.count([tally.host, tally.device, tally.recovered]);
    if settings().reports() {
        runtime::tally::add(binding.entry.to_string(), sizes, tally);
    }
}

fn stayed(reason: Reason) -> Tally {
    Tally {
        host: 1,
        reasons: settings().reports().then(|| (reason.key().into(), 1)).into_iter().collect(),
        ..Tally::default()
    }
}

/// A bad call goes to the BLAS that would have had it, so that its handler sees it.
fn invalid(binding: &'static Binding, position: Invalid) -> Then {
    log::debug!("{}: host, since argument {position} is invalid", binding.entry);
    account(binding, [0; 3], &stayed(Reason::Invalid));
    let natural =
        binding.natural.as_ref().filter(|natural| natural.width == binding.width).map(|natural| natural.address);
    Some(binding.target).filter(|&target| target != 0).or(natural).map_or(Then::Reject(binding, position), Then::Jump)
}

/// Runs `work`, a call on the CPU, in the caller's own floating-point state, and gives its time.
fn timed(guest: Guest, work: impl FnOnce()) -> (Guest, f64) {
    let began = Instant::now();
    drop(guest);
    work();
    (Guest::enter(), began.elapsed().as_secs_f64())
}

/// Offloads a call if it should go. Otherwise gives the tally that it will have once the CPU has
/// run it, and whether to time that.
unsafe fn try_device(call: &Call, binding: &Binding, guest: &Guest) -> Result<Tally, (Tally, bool)> {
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
    let sizes = [call.m, call.n, call.k];
    // SAFETY: the call is valid, and the program vouches for its matrices.
    let (mut tally, is_timed) = match unsafe { try_device(&call, binding, &guest) } {
        Ok(tally) => {
            account(binding, sizes, &tally);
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
        account(binding, sizes, &tally);
        return Then::Return;
    }
    // A small call takes no lock, and is reported as the stub's are; but in `always` its size is not why it stays.
    if tally.host > 0 && policy::is_small(&call.shape()) && runtime::rules().mode() != Mode::Always {
        binding.count([1, 0, 0])
    } else {
        account(binding, sizes, &tally)
    }
    if binding.target != 0 {
        return Then::Jump(binding.target);
    }
    on_host();
    Then::Return
}

/// The level-3 calls of one factorisation, on their way through the routing.
struct Updates<'a> {
    binding: &'a Binding,
    guest: &'a Guest,
    panel_routine: Option<Address>,
    total: Tally,
}

impl Backing for Updates<'_> {
    fn panel_routine(&self) -> Option<Address> {
        self.panel_routine
    }

    fn should_split(&self, width: usize, update: &Call<()>) -> bool {
        width > settings().panel && runtime::foresee(update, &self.binding.host).is_ok()
    }

    unsafe fn update(&mut self, call: &Call) {
        // SAFETY: the caller vouches for the matrices.
        let tally = unsafe { try_device(call, self.binding, self.guest) }.unwrap_or_else(|(tally, is_timed)| {
            let began = is_timed.then(Instant::now);
            // SAFETY: as above.
            unsafe { self.binding.host.run(call) };
            began.inspect(|began| runtime::ran_on_host(call, &self.binding.host, began.elapsed().as_secs_f64()));
            tally
        });
        self.total.add(&tally);
    }
}

unsafe fn factor(binding: &'static Binding, elem: Elem, driver: Driver, reader: &mut Reader, guest: Guest) -> Then {
    // SAFETY: the caller vouches for the frame, in which `info` follows the rest.
    let (problem, info) = unsafe { (reader.lapack(elem, driver), reader.word()) };
    // SAFETY: `info` is an integer of the caller's width.
    let set_info = |value| unsafe { binding.width.write(info, value) };
    let problem = match problem {
        Ok(problem) => problem,
        Err(position) => {
            set_info(-(position as i64));
            return invalid(binding, position);
        }
    };
    let (sizes, update) = ([problem.m, problem.n, problem.nrhs], problem.largest_update());
    let verdict = match runtime::rules().mode() {
        Mode::Never => Err(Reason::Never),
        _ if problem.is_empty() => Err(Reason::Degenerate),
        _ if !guest.rounds_to_nearest() => Err(Reason::Rounding),
        _ if problem.m.min(problem.n) <= settings().panel => Err(Reason::Small),
        _ => runtime::foresee(&update, &binding.host),
    };
    if let (Err(reason), target @ 1..) = (verdict, binding.target) {
        // Its time is not taken: the level-3 calls that a LAPACK makes through us have their own.
        log::debug!("{} {}x{}: host, since {reason}", binding.entry, problem.m, problem.n);
        account(binding, sizes, &Tally { host_flops: problem.flops(), ..stayed(reason) });
        return Then::Jump(target);
    }

    let panel_name = driver.factoring().map(|factoring| binding.spelling.name(Entry::Lapack(elem, factoring)));
    let panel_routine = binding.natural.as_ref().zip(panel_name).and_then(|(lapack, name)| lapack.sibling(&name));
    let (began, mut updates) =
        (Instant::now(), Updates { binding, guest: &guest, panel_routine, total: Tally::default() });
    // SAFETY: the problem is valid, and the program vouches for its arrays.
    set_info(if problem.m.min(problem.n) == 0 { 0 } else { unsafe { lapack::run(&problem, &mut updates) } } as i64);
    let total = updates.total;
    let counted = match (total.recovered, total.device) {
        (1.., _) => Tally { recovered: 1, ..Tally::default() },
        (_, 1..) => Tally { device: 1, ..Tally::default() },
        _ => stayed(verdict.err().unwrap_or(Reason::HostFaster)),
    };
    let (host_seconds, host_flops) =
        (began.elapsed().as_secs_f64() - total.device_seconds, (problem.flops() - total.device_flops).max(0.0));
    let Tally { host, device, recovered, reasons, .. } = counted;
    account(binding, sizes, &Tally { host, device, recovered, reasons, host_seconds, host_flops, ..total });
    Then::Return
}

/// Does what a BLAS does with a bad argument, in a process that has none. The handler may never
/// return, so nothing here has a destructor by then.
fn call_error_handler(binding: &Binding, position: Invalid) {
    let (mut name, mut arguments) = ([0_u8; 32], Arguments::default());
    let by_value = binding.spelling.convention == Convention::Cblas;
    let handler = {
        let text = if by_value {
            Spelling::CBLAS.name(binding.entry)
        } else {
            format!("{:6}", binding.entry.to_string().to_ascii_uppercase())
        };
        name[..text.len()].copy_from_slice(text.as_bytes());
        let (symbol, words) = match by_value {
            true => ("cblas_xerbla", [position + 1, name.as_ptr() as usize, c"".as_ptr() as usize]),
            false => ("xerbla_", [name.as_ptr() as usize, &raw const position as usize, text.len()]),
        };
        words.into_iter().for_each(|word| arguments.push_word(word));
        let handler = Library::GLOBAL.symbol(symbol).or_else(|| binding.host.provider()?.sibling(symbol));
        if handler.is_none() {
            let number = position + usize::from(by_value);
            sys::stderr::write(&format!(
                "offblas: on entry to {}, parameter number {number} had an illegal value.\n",
                text.trim()
            ));
        }
        handler
    };
    // SAFETY: these are the handlers' documented arguments.
    handler.inspect(|&handler| _ = unsafe { arguments.call(handler) });
}
