//! A library's calls to itself. The reference `cblas_dgemm` calls `dgemm_`, and `LAPACKE_dpotrf` calls
//! `LAPACKE_dpotrf_work`, each of which is us again. The program's one call must count once.

use super::binding::{self, Binding};
use super::symbol::Symbol;
use crate::host::{Arguments, COLUMN_MAJOR, Convention, Provider, Spelling, find, invoke};
use crate::op::{Call, Layout, Matrix};
use crate::routine::{Arg, Encoded, Entry, Kind, LapackKind, Space};
use crate::sys::dl::{Address, Object};
use crate::sys::{elf, global};
use std::cell::Cell;
use std::ops::Range;

/// How far this thread is with an empty call of its own.
#[derive(Clone, Copy, PartialEq)]
enum Probe {
    None,
    Sent,
    CameBack,
}

thread_local!(static PROBE: Cell<Probe> = const { Cell::new(Probe::None) });

/// The return addresses of the calls that a function makes. One that ends it returns to just after it.
fn body(function: Address) -> Option<Range<Address>> {
    elf::function_span(function).filter(|span| !span.is_empty()).map(|span| span.start..span.end + 1)
}

/// Lets through the calls that `outer` makes to other spellings of `entry`, or to the routine that it wraps. One from
/// the same library's LAPACK is a new call, so only the body of the function itself is let through.
pub fn pass_calls_of(entry: Entry, outer: &Provider) {
    let work = Spelling::all().into_iter().filter(|spelling| spelling.convention == Convention::LapackeWork);
    let second = work.filter(|_| outer.spelling().convention == Convention::Lapacke);
    let functions = second.filter_map(|spelling| outer.sibling(&spelling.name(entry))).chain([outer.address]);
    let inner = if let Entry::Lapack(..) = entry { entry.counted_as() } else { entry };
    for body in functions.filter_map(body) {
        for (position, spelling) in Spelling::all().into_iter().enumerate() {
            let (symbol, name) = (Symbol::new(inner, position), spelling.name(inner));
            if (inner, spelling) != (entry, outer.spelling())
                && spelling.suits(inner)
                && outer.sibling(&name).or_else(|| global::next_symbol(&name, |_| true)).is_some()
                && !binding::list(symbol).any(|binding| binding.first_caller == body.start)
                && let Some(inner) = find::callers_blas(&inner.to_string(), spelling, body.start).definition
            {
                Binding::transparent(symbol, body.clone(), inner.address).publish(symbol);
            }
        }
    }
}

/// The function that `caller` is in, if that is `entry` by some name. MKL's dispatcher loads the library
/// that has those functions only at its first call, too late for [`pass_calls_of`].
pub fn namesake_around(entry: Entry, caller: Address) -> Option<Range<Address>> {
    let object = Object::containing(caller)?;
    let names = |entry: Entry| Spelling::all().into_iter().map(move |spelling| spelling.name(entry));
    let functions =
        [entry].into_iter().chain(entry.substitute()).flat_map(names).filter_map(|name| object.symbol(&name));
    functions.filter_map(body).find(|body| body.contains(&caller))
}

/// Whether `outer` ends with a jump to another of our names, where the call then looks like the program's
/// own. Only a function with the same arguments as that can, and an empty call shows whether it does.
pub fn jumps_back(entry: Entry, outer: &Provider) -> bool {
    // gesv and posv would call two routines in turn, which would count. Their second halves stand in for them.
    let second_half = match entry {
        Entry::Lapack(elem, LapackKind::Gesv) => Some(Entry::Lapack(elem, LapackKind::Getrs)),
        Entry::Lapack(elem, LapackKind::Posv) => Some(Entry::Lapack(elem, LapackKind::Potrs)),
        Entry::Blas(_) | Entry::Lapack(..) | Entry::Adapted(..) | Entry::Timed(..) => None,
    };
    if let Some(half) = second_half {
        let sibling = outer.sibling(&outer.spelling().name(half)).and_then(|at| Provider::new(at, outer.spelling()));
        return sibling
            .inspect(|sibling| pass_calls_of(half, sibling))
            .is_some_and(|sibling| jumps_back(half, &sibling));
    }
    let (convention, mut nothing) = (outer.spelling().convention, Encoded::default());
    let nothing = &raw mut nothing;
    PROBE.set(Probe::Sent);
    match entry.counted_as() {
        Entry::Blas(routine) if routine.kind == Kind::Gemmtr => {
            let empty = Call::shaped(routine, 0, 0, 0).placed([Matrix { ptr: nothing.cast(), ld: 1 }; 3]);
            // SAFETY: the function is this routine's, and the call touches no element.
            unsafe { invoke(outer.address, convention, &empty) };
        }
        Entry::Lapack(..) if convention == Convention::Lapacke && !entry.row().has(Arg::Workspace(Space::Main)) => {
            let plain = Layout::plain([0; 3]);
            let word = |arg| match arg {
                Arg::Uplo => plain.uplo.letter().into(),
                Arg::TransA => plain.transa.letter().into(),
                Arg::Diag => plain.diag.letter().into(),
                Arg::M | Arg::N | Arg::K => 0,
                Arg::Lda | Arg::Ldb => 1,
                _ => nothing as usize,
            };
            let words = [COLUMN_MAJOR as usize].into_iter().chain(entry.row().arguments_in(entry.elem()).map(word));
            // SAFETY: these are the arguments of the routine's row, in either width, and no element is touched.
            unsafe { Arguments::of(words).call(outer.address) };
        }
        Entry::Blas(_) | Entry::Lapack(..) | Entry::Adapted(..) | Entry::Timed(..) => {}
    }
    PROBE.replace(Probe::None) == Probe::CameBack
}

/// If this call is that empty one on its way back: a binding that ends it, and serves nobody else.
pub fn catch_probe(symbol: Symbol, caller: Address) -> Option<&'static Binding> {
    extern "C" fn succeed() -> usize {
        0
    }
    let succeed = succeed as extern "C" fn() -> usize as Address;
    let came_back = PROBE.get() == Probe::Sent && Object::containing(succeed)?.span.contains(&caller);
    came_back.then(|| {
        PROBE.set(Probe::CameBack);
        &*Box::leak(Box::new(Binding::transparent(symbol, 0..0, succeed)))
    })
}
