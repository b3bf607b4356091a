//! The path of every call that the entry stub does not pass on by itself.

use super::binding::Binding;
use super::decode::{Decoded, Frame, Request, decode};
use super::host_steps::Fit;
use super::lapack::Interface;
use super::outcome::{Position, Then, account};
use super::symbol::Symbol;
use super::{bind, blas, lapack, lapacke, level2, xerbla};
use crate::config::Mode;
use crate::policy::Reason;
use crate::routine::{Elem, Entry, LapackKind};
use crate::runtime::tally::{Subject, among_calls, stayed};
use crate::runtime::{self, Counts};
use crate::sys::dl::Address;
use crate::sys::{self, guest::Guest};

/// What the trampoline does next. It finds the two words in registers.
#[repr(C)]
pub struct Next {
    /// Where it jumps, unless this is 0.
    function: Address,
    /// What it returns otherwise.
    value: i64,
}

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

/// Handles one call.
///
/// # Safety
/// The frame holds the arguments of the routine that `symbol` is, and its arrays are as that requires.
pub unsafe extern "C-unwind" fn dispatch(symbol: Symbol, frame: &Frame) -> Next {
    let then = {
        let (_barrier, mut guest) = (PanicBarrier, Guest::enter());
        let binding = bind::get(symbol, frame.caller);
        match binding.target().filter(|_| binding.is_transparent()) {
            Some(target) => Then::Jump(target),
            None => {
                among_calls(|| {
                    // SAFETY: the frame is that of the call in progress, and the binding is its caller's.
                    runtime::called_from(frame.caller, || unsafe { handle(symbol.entry(), binding, frame, &mut guest) })
                })
            }
        }
    };
    match then {
        Then::Return => Next { function: 0, value: 0 },
        Then::Give(value) => Next { function: 0, value },
        Then::Jump(function) => Next { function, value: 0 },
        Then::Reject(binding, position) => {
            xerbla::call(binding, position);
            // LAPACKE counts its layout too.
            Next { function: 0, value: if binding.spelling.convention.is_lapacke() { -1 - position as i64 } else { 0 } }
        }
    }
}

/// # Safety
/// As for [`dispatch`], where `binding` is the caller's.
unsafe fn handle(called: Entry, binding: &'static Binding, frame: &Frame, guest: &mut Guest) -> Then {
    let passes_small_batches = binding.target().is_some() && runtime::rules().mode() == Mode::Auto;
    // SAFETY: the frame holds this binding's arguments, and the program's arrays outlive the call.
    let Decoded { request, arguments, info } =
        unsafe { decode(frame, called, binding.spelling.convention, binding.width, passes_small_batches) };
    // SAFETY: the target takes the caller's own arguments.
    let forward = binding.target().map(|target| move || _ = unsafe { arguments.call(target) });
    // SAFETY: `info` is an integer of the caller's width.
    let set_info = |value: i64| info.into_iter().for_each(|info| unsafe { binding.width.write(info, value) });
    match request {
        Request::Blas(call) => blas::handle(binding, &call, forward, guest),
        Request::Batch(batch) => blas::handle_batch(binding, &batch, forward, guest),
        Request::SmallBatch => {
            binding.count(Counts { host: 1, ..Counts::default() });
            Then::Jump(binding.target().expect("only a batch that can be passed on is left unread"))
        }
        // SAFETY: `call` and `arguments` were both decoded from this frame.
        Request::Lapacke(call) => unsafe { lapacke::handle(binding, &call, arguments, guest) },
        Request::Level2(product) => level2::handle(binding, &product, forward, guest),
        Request::Lapack(task, workspaces) => {
            // SAFETY: these are this call's, and the target takes its arguments.
            let has_room = || unsafe { workspaces.suffice(&task.problem, binding.width, arguments, binding.target()) };
            // SAFETY: `info` is an integer of the caller's width, which `forward` has written.
            let has_succeeded = || info.is_some_and(|info| unsafe { binding.width.read(info) } == 0);
            let amend = |change: &dyn Fn()| _ = has_succeeded().then(change);
            let forward = forward.as_ref().map(|forward| forward as _);
            let is_a_fit = called == Entry::Lapack(Elem::D, LapackKind::Qrls);
            // SAFETY: these are the arguments of this call of dqrls.
            let fit = is_a_fit.then(|| unsafe { Fit::of(&arguments) });
            let interface = Interface { forward, has_room: &has_room, set_info: &set_info, amend: &amend, fit };
            lapack::handle(binding, &task, interface, guest)
        }
        // The call may yet go to the caller's LAPACK, so that says how much.
        Request::WorkspaceQuery(problem, workspaces) => {
            account(binding, || Subject::without_sizes(binding.entry), stayed(Reason::Query));
            binding.target().map(Then::Jump).unwrap_or_else(|| {
                // SAFETY: these are this call's.
                unsafe {
                    workspaces.give_least(&problem, binding.width);
                    lapacke::give_unstated_lengths(&problem, &workspaces, binding.width);
                }
                set_info(0);
                Then::Return
            })
        }
        Request::Timed(sizes) => lapack::time(binding, sizes, forward, guest),
        Request::Invalid(position) => {
            set_info(-(position as i64));
            reject(binding, position)
        }
    }
}

/// A bad call goes to the BLAS that would have had it, so that its handler sees it.
fn reject(binding: &'static Binding, position: Position) -> Then {
    log::debug!("{}: host, since argument {position} is invalid", binding.entry);
    account(binding, || Subject::without_sizes(binding.entry), stayed(Reason::Invalid));
    let natural = binding
        .natural
        .as_ref()
        .filter(|natural| natural.width == binding.width && natural.spelling() == binding.spelling);
    binding.target().or(natural.map(|natural| natural.address)).map_or(Then::Reject(binding, position), Then::Jump)
}
