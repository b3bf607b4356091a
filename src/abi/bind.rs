//! Finding out what a symbol means to a caller, at its first call.

use super::binding::{self, Binding};
use super::counters;
use super::symbol::Symbol;
use crate::config::{HostChoice, Mode, settings};
use crate::host::{Definition, Host, Provider, Spelling, Width, find, system};
use crate::op::Problem;
use crate::routine::Entry;
use crate::runtime;
use crate::sys::dl::{self, Address, Library, Object};
use crate::sys::{self, threads};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Who computes a symbol's calls on the CPU.
struct Service {
    /// Of the caller's integers.
    width: Width,
    /// The function that takes them as they are.
    target: Option<Provider>,
    /// The library for all else. Without one, the built-in BLAS.
    host: Option<Provider>,
}

/// The binding of `symbol` for the code at `caller`, made now if this is its first call.
#[inline]
pub fn get(symbol: Symbol, caller: Address) -> &'static Binding {
    binding::list(symbol).find(|binding| binding.serves(caller)).unwrap_or_else(|| bind(symbol, caller))
}

#[cold]
fn bind(symbol: Symbol, caller: Address) -> &'static Binding {
    let (entry, spelling) = (symbol.entry(), symbol.spelling());
    let name = entry.to_string();
    counters::watch();
    let found = find::callers_blas(&name, spelling, caller);
    if let Some(definition) = &found.definition {
        // A program may have a `dgemm` of its own, with any arguments. A BLAS also has `dgemm_`.
        let is_blas = !(spelling.prefix.is_empty() && spelling.suffix.is_empty())
            || definition.has_sibling(&Spelling::FORTRAN.name(&name));
        // On a CPU device oneMKL does our work by calling BLAS, and may reach the program's MKL by way of us.
        let vendor = threads::is_ours().then(|| Object::containing(caller)).flatten().map(|vendor| vendor.span);
        if let Some(callers) = vendor.or((!is_blas).then(|| found.callers.clone())) {
            return Binding::transparent(symbol, callers, definition.address).publish(symbol);
        }
    }
    let natural = found.definition.clone().and_then(Definition::measured);
    if let (Some(definition), None) = (&found.definition, &natural) {
        warn_of_unknown_width(definition);
        return Binding::transparent(symbol, found.callers, definition.address).publish(symbol);
    }

    let Service { width, target, host } = match entry {
        Entry::Blas(_) | Entry::Adapted(..) => {
            blas_service(symbol, &natural, natural.as_ref().filter(|_| !found.guessed))
        }
        Entry::Lapack(..) | Entry::Timed(..) => lapack_service(symbol, &natural, caller),
    };
    target.iter().for_each(|target| pass_inner_calls(entry, target));
    let mut binding = Binding::new(symbol, found.callers, target.as_ref().map(|target| target.address));
    (binding.width, binding.host, binding.natural) = (width, Host::new(host), natural);
    let server = || target.map_or(binding.host.name(), |target| target.path.display().to_string());
    log::info!("{} is served by {}", spelling.name(&name), server());
    runtime::first_call(entry);
    let binding = binding.publish(symbol);
    binding.update_gate();
    binding
}

/// `natural` is the function that the caller would have reached, and `certain` the same unless it was a guess.
fn blas_service(symbol: Symbol, natural: &Option<Provider>, certain: Option<&Provider>) -> Service {
    let spelling = symbol.spelling();
    // Reading the low half of each integer is right for a caller of either width.
    let width = certain.map(|provider| provider.width).or(spelling.width()).unwrap_or(Width::Lp64);
    let host = chosen(&symbol.entry().to_string(), spelling, natural);
    let target = host.clone().filter(|provider| provider.spelling() == spelling && provider.width == width);
    Service { width, target, host }
}

/// The updates go to the BLAS that the caller's LAPACK would have used.
fn lapack_service(symbol: Symbol, natural: &Option<Provider>, caller: Address) -> Service {
    let (entry, spelling) = (symbol.entry(), symbol.spelling());
    let (gemm, fortran) = (entry.routine().to_string(), spelling.fortran());
    let blas = find::callers_blas(&gemm, fortran, natural.as_ref().map_or(caller, |lapack| lapack.address));
    let measured = blas.definition.clone().and_then(Definition::measured);
    let natural_width = natural.as_ref().map(|provider| provider.width).or(spelling.width());
    let blas_width = measured.as_ref().filter(|_| !blas.guessed).map(|provider| provider.width);
    let width = match (natural_width.or(blas_width), blas.definition) {
        (Some(width), _) => width,
        // There is no LAPACK to forward to, and `ipiv` would be written in a width that we guessed.
        (None, Some(unknown)) if measured.is_none() && !blas.guessed => sys::stderr::fatal(format_args!(
            "the program called {entry} and has no LAPACK, and the width of the integers of {} cannot be told. Link it with a LAPACK.",
            unknown.path.display()
        )),
        // With no library to probe, a plain name has the standard's integers.
        (None, _) => Width::Lp64,
    };
    // Only LU and Cholesky can do without a LAPACK.
    let has_own_method =
        matches!(entry, Entry::Lapack(elem, driver) if Problem::shaped(elem, driver, [0; 3]).can_recurse());
    let installed = || (!has_own_method && width == Width::Lp64).then(|| system::lapack(&entry.to_string())).flatten();
    Service { width, target: natural.clone().or_else(installed), host: chosen(&gemm, fortran, &measured) }
}

/// What `OFFBLAS_HOST` puts in the place of `natural`, the caller's own `routine`.
fn chosen(routine: &str, spelling: Spelling, natural: &Option<Provider>) -> Option<Provider> {
    match find::chosen_library() {
        Some(library) => Provider::in_library(library, routine, spelling),
        None => natural.clone().filter(|_| settings().host != HostChoice::Builtin),
    }
}

fn warn_of_unknown_width(definition: &Definition) {
    static WARNED: AtomicBool = AtomicBool::new(false);
    if runtime::rules().mode() != Mode::Never && !WARNED.swap(true, Relaxed) {
        log::warn!(
            "the width of the integers of {} cannot be told (it has no working isamax or ilaver); its calls stay on the CPU, uncounted.",
            definition.path.display()
        );
    }
}

/// The reference `cblas_dgemm` calls `dgemm_`, which is us again. That is no new call, while one
/// from the same library's LAPACK is, so only the body of the function itself is let through.
fn pass_inner_calls(entry: Entry, outer: &Provider) {
    let Some(body) = dl::function_span(outer.address).filter(|body| !body.is_empty()) else { return };
    for (position, spelling) in Spelling::all().into_iter().enumerate() {
        let (symbol, name) = (Symbol::new(entry, position), spelling.name(entry));
        let exists = outer.sibling(&name).or(Library::NEXT.symbol(&name)).is_some();
        let known = binding::list(symbol).any(|binding| binding.first_caller == body.start);
        if spelling != outer.spelling()
            && exists
            && !known
            && let Some(inner) = find::callers_blas(&entry.to_string(), spelling, body.start).definition
        {
            // A call that ends the function returns to just after it.
            Binding::transparent(symbol, body.start..body.end + 1, inner.address).publish(symbol);
        }
    }
}
