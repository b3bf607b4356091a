//! Finding out what a symbol means to a caller, at its first call.

use super::binding::{self, Binding};
use super::symbol::Symbol;
use super::{counters, inner};
use crate::config::{HostChoice, Mode, settings};
use crate::host::find::Found;
use crate::host::{Definition, Host, Provider, Spelling, Width, find, system};
use crate::op::Problem;
use crate::routine::Entry;
use crate::runtime;
use crate::sys::dl::{Address, Object};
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
    /// The function that the caller would have reached. Behind LAPACKE, the Fortran routine.
    natural: Option<Provider>,
}

/// The binding of `symbol` for the code at `caller`, made now if this is its first call.
#[inline]
pub fn get(symbol: Symbol, caller: Address) -> &'static Binding {
    binding::list(symbol).find(|binding| binding.serves(caller)).unwrap_or_else(|| bind(symbol, caller))
}

#[cold]
fn bind(symbol: Symbol, caller: Address) -> &'static Binding {
    sys::deferral::hold();
    if let Some(binding) = inner::catch_probe(symbol, caller) {
        return binding;
    }
    let (called, spelling) = (symbol.entry(), symbol.spelling());
    counters::watch();
    let is_optional = called.is_extension() || spelling.convention.is_lapacke();
    let (entry, found) = match is_optional {
        true => find_optional(called, spelling, caller),
        false => (called, find::callers_blas(&called.to_string(), spelling, caller)),
    };
    let name = entry.to_string();
    if let Some(definition) = &found.definition {
        let is_blas = definition.is_routine(&name);
        // On a CPU device oneMKL does our work by calling BLAS, and may reach the program's MKL by way of us.
        let vendor = threads::is_ours().then(|| Object::containing(caller)).flatten().map(|vendor| vendor.span);
        let namesake = || is_optional.then(|| inner::namesake_around(called, caller)).flatten();
        if let Some(callers) = vendor.or((!is_blas).then(|| found.callers.clone())).or_else(namesake) {
            return Binding::transparent(symbol, callers, definition.address).publish(symbol);
        }
    }
    let natural = found.definition.clone().and_then(Definition::measured);
    if let (Some(definition), None) = (&found.definition, &natural) {
        warn_of_unknown_width(definition);
        return Binding::transparent(symbol, found.callers, definition.address).publish(symbol);
    }

    let Service { width, target, host, natural } = match entry {
        Entry::Blas(_) | Entry::Adapted(..) if is_optional => extension_service(entry, spelling, natural, caller),
        Entry::Blas(_) | Entry::Adapted(..) => blas_service(entry, spelling, natural, found.guessed),
        Entry::Lapack(..) if is_optional => lapacke_service(entry, spelling, natural, caller),
        Entry::Lapack(..) | Entry::Timed(..) => lapack_service(entry, spelling, natural, caller),
    };
    if let Some(target) = &target {
        inner::pass_calls_of(entry, target);
        if is_optional && inner::jumps_back(entry, target) {
            return Binding::transparent(symbol, found.callers, target.address).publish(symbol);
        }
    }
    let mut binding = Binding::new(symbol, found.callers, target.as_ref().map(|target| target.address));
    (binding.entry, binding.width) = (called.counted_as(), width);
    (binding.host, binding.natural) = (Host::new(host), natural);
    let server = || target.map_or(binding.host.name(), |target| target.path.display().to_string());
    log::info!("{} is served by {}", spelling.name(called), server());
    runtime::first_call(binding.entry);
    let binding = binding.publish(symbol);
    binding.update_gate();
    binding
}

/// Finds a name that the caller's library may lack, or else its substitute, and says which of them that is.
/// A program that has only probed for the name must not get some other library of the process for it.
fn find_optional(called: Entry, spelling: Spelling, caller: Address) -> (Entry, Found) {
    let basis = if spelling.convention.is_lapacke() { called } else { called.routine().gemm().into() };
    let has_own_library = !find::callers_blas(&basis.to_string(), spelling.fortran(), caller).guessed;
    let look_for = |entry: Entry| {
        let mut found = find::callers_blas(&entry.to_string(), spelling, caller);
        // NumPy's OpenBLAS has some plain names with 64-bit integers, and nothing that would tell us so.
        found.definition.take_if(|it| found.guessed && (has_own_library || it.clone().measured().is_none()));
        // Each object is bound by itself, so that a library's calls to itself can be told apart.
        found.callers = Object::containing(caller).map_or(found.callers, |object| object.span);
        (entry, found)
    };
    let mut candidates = [called].into_iter().chain(called.substitute()).map(look_for);
    candidates.find(|(_, found)| found.definition.is_some()).unwrap_or_else(|| look_for(called))
}

/// Where the caller's BLAS lacks an extension, its gemm computes that.
fn extension_service(entry: Entry, spelling: Spelling, natural: Option<Provider>, caller: Address) -> Service {
    let gemm = entry.routine().gemm();
    let (basis, guessed) = match &natural {
        Some(natural) => (Some(natural.clone()), false),
        None => {
            let found =
                [spelling, spelling.fortran()].map(|spelling| find::callers_blas(&gemm.to_string(), spelling, caller));
            let found = found
                .into_iter()
                .min_by_key(|found| (found.definition.is_none(), found.guessed))
                .expect("there are two");
            (found.definition.and_then(Definition::measured), found.guessed)
        }
    };
    let by_gemm = blas_service(gemm.into(), spelling, basis, guessed);
    let own = chosen(&entry.to_string(), spelling, &natural);
    Service { target: own.filter(|own| own.spelling() == spelling && own.width == by_gemm.width), natural, ..by_gemm }
}

/// Where the caller has no LAPACKE, the Fortran routine computes a call.
fn lapacke_service(entry: Entry, spelling: Spelling, lapacke: Option<Provider>, caller: Address) -> Service {
    let caller = lapacke.as_ref().map_or(caller, |lapacke| lapacke.address);
    let fortran = find::callers_blas(&entry.to_string(), spelling.fortran(), caller).definition;
    let service = lapack_service(entry, spelling.fortran(), fortran.and_then(Definition::measured), caller);
    let width = lapacke.as_ref().map_or(service.width, |lapacke| lapacke.width);
    Service {
        width,
        natural: service.target.filter(|fortran| fortran.width == width),
        target: lapacke,
        host: service.host,
    }
}

/// `natural` is the function that the caller would have reached, or a guess at that.
fn blas_service(entry: Entry, spelling: Spelling, natural: Option<Provider>, guessed: bool) -> Service {
    let certain = natural.as_ref().filter(|_| !guessed);
    // Reading the low half of each integer is right for a caller of either width.
    let width = certain.map(|provider| provider.width).or(spelling.width()).unwrap_or(Width::Lp64);
    let host = chosen(&entry.to_string(), spelling, &natural);
    let target = host.clone().filter(|provider| provider.spelling() == spelling && provider.width == width);
    Service { width, target, host, natural }
}

/// The updates go to the BLAS that the caller's LAPACK would have used.
fn lapack_service(entry: Entry, spelling: Spelling, natural: Option<Provider>, caller: Address) -> Service {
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
        matches!(entry, Entry::Lapack(elem, kind) if Problem::shaped(elem, kind, [0; 3]).can_recurse());
    let installed = || (!has_own_method && width == Width::Lp64).then(|| system::lapack(&entry.to_string())).flatten();
    Service { width, target: natural.clone().or_else(installed), host: chosen(&gemm, fortran, &measured), natural }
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
