//! What one symbol means to one group of callers, in a form that the entry stub can read.
//!
//! Each symbol has a list of bindings. It only grows, and without a lock: a caller may hold the
//! loader's lock, or fork.

use super::arch::thread_pointer;
use super::entry::Entry;
use crate::config::{HostChoice, Mode, settings};
use crate::host::{Definition, Host, Provider, Spelling, Width, find};
use crate::policy::SMALL_WORK;
use crate::runtime;
use crate::sys::dl::{self, Address, Library, Object};
use crate::sys::{self, threads};
use std::ops::Range;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8, AtomicU64, AtomicUsize};

const SYMBOLS: usize = Entry::COUNT * Spelling::COUNT;

/// The head of each symbol's list.
pub static BINDINGS: [AtomicPtr<Binding>; SYMBOLS] = [const { AtomicPtr::new(std::ptr::null_mut()) }; SYMBOLS];

/// A thread's cell is the top [`CELL_BITS`] of its pointer's low half times this.
pub const CELL_MULTIPLIER: u32 = 0x61c8_8647;
pub const CELL_BITS: u32 = 8;

/// One thread's count of calls on the CPU. With a cache line and a single writer, counting is free.
#[derive(Default)]
#[repr(C, align(64))]
pub struct Cell {
    owner: AtomicUsize,
    calls: AtomicU64,
}

/// What the stub does with a call before it jumps to the target.
pub enum Passage {
    /// It tests the size against the gate, and counts.
    Gated,
    /// It only counts: no call of any size leaves the CPU.
    Counted,
    /// Nothing: these are not the program's BLAS calls, or we cannot read their integers.
    Transparent,
}

#[repr(C)]
pub struct Binding {
    pub next: AtomicPtr<Binding>,
    /// The return addresses that this applies to.
    pub first_caller: Address,
    pub caller_bytes: usize,
    /// A [`Passage`].
    pub passage: AtomicU8,
    /// See `Rules::gate`.
    pub gate: [AtomicU64; 2],
    /// The function that takes the caller's arguments as they are; 0 if they must be translated for `host`.
    pub target: Address,
    pub cells: &'static [Cell; 1 << CELL_BITS],
    /// Host calls that are in no cell, device calls and recovered calls.
    counts: [AtomicU64; 3],
    pub entry: Entry,
    pub spelling: Spelling,
    /// Of the caller's integers.
    pub width: Width,
    /// The function that the caller would have reached.
    pub natural: Option<Provider>,
    /// Runs what does not go to `target` whole.
    pub host: Host,
}

/// The stub of one symbol, from lines of assembly that name the fields of a [`Binding`].
macro_rules! assemble {
    ($symbol:expr; $($line:expr,)+) => {{
        use $crate::abi::binding::{self, Binding};
        use std::mem::offset_of;
        std::arch::naked_asm!(
            $($line,)+
            symbol = const $symbol,
            bindings = sym binding::BINDINGS,
            trampoline = sym $crate::abi::arch::trampoline,
            next = const offset_of!(Binding, next),
            first_caller = const offset_of!(Binding, first_caller),
            caller_bytes = const offset_of!(Binding, caller_bytes),
            passage = const offset_of!(Binding, passage),
            counted = const binding::Passage::Counted as u8,
            gate = const offset_of!(Binding, gate),
            target = const offset_of!(Binding, target),
            cells = const offset_of!(Binding, cells),
            multiplier = const binding::CELL_MULTIPLIER,
            shift = const 32 - binding::CELL_BITS,
        )
    }};
}
pub(super) use assemble;

fn list(symbol: usize) -> impl Iterator<Item = &'static Binding> {
    // SAFETY: bindings are published whole and never freed.
    let load = |link: &AtomicPtr<Binding>| unsafe { link.load(Acquire).as_ref() };
    std::iter::successors(load(&BINDINGS[symbol]), move |binding| load(&binding.next))
}

/// Every binding of the program's calls.
pub fn all() -> impl Iterator<Item = &'static Binding> {
    (0..SYMBOLS).flat_map(list).filter(|binding| !binding.is_transparent())
}

/// The binding of `symbol` for the code at `caller`, made now if this is its first call.
#[inline]
pub fn get(symbol: usize, caller: Address) -> &'static Binding {
    list(symbol)
        .find(|binding| caller.wrapping_sub(binding.first_caller) < binding.caller_bytes)
        .unwrap_or_else(|| bind(symbol, caller))
}

/// What `OFFBLAS_HOST` puts in the place of `natural`, the caller's own `routine`.
fn chosen(routine: &str, spelling: Spelling, natural: &Option<Provider>) -> Option<Provider> {
    match find::chosen_library() {
        Some(library) => Provider::in_library(library, routine, spelling),
        None => natural.clone().filter(|_| settings().host != HostChoice::Builtin),
    }
}

#[cold]
fn bind(symbol: usize, caller: Address) -> &'static Binding {
    let (entry, spelling) = (Entry::from_index(symbol / Spelling::COUNT), Spelling::all()[symbol % Spelling::COUNT]);
    let name = entry.to_string();
    super::counters::watch();
    let found = find::callers_blas(&name, spelling, caller);
    if let Some(definition) = &found.definition {
        // A program may have a `dgemm` of its own, with any arguments. A BLAS also has `dgemm_`.
        let is_blas = !(spelling.prefix.is_empty() && spelling.suffix.is_empty())
            || definition.has_sibling(&Spelling::FORTRAN.name(&name));
        // On a CPU device oneMKL does our work by calling BLAS, and may reach the program's MKL by way of us.
        let vendor = threads::is_ours().then(|| Object::containing(caller)).flatten().map(|vendor| vendor.span);
        if let Some(callers) = vendor.or((!is_blas).then(|| found.callers.clone())) {
            return Binding::transparent(entry, spelling, callers, definition.address).publish(symbol);
        }
    }
    let natural = found.definition.clone().and_then(Definition::measured);
    if let (Some(definition), None) = (&found.definition, &natural) {
        warn_of_unknown_width(definition);
        return Binding::transparent(entry, spelling, found.callers, definition.address).publish(symbol);
    }

    let natural_width = natural.as_ref().map(|provider| provider.width).or(spelling.width());
    let (host, width, target) = match entry {
        Entry::Blas(_) => {
            // Reading the low half of each integer is right for a caller of either width.
            let width = if found.guessed { spelling.width() } else { natural_width }.unwrap_or(Width::Lp64);
            let host = chosen(&name, spelling, &natural);
            let target = host.clone().filter(|provider| provider.spelling() == spelling && provider.width == width);
            (host, width, target)
        }
        Entry::Lapack(..) => {
            let (gemm, fortran) = (entry.routine().to_string(), spelling.fortran());
            let blas = find::callers_blas(&gemm, fortran, natural.as_ref().map_or(caller, |lapack| lapack.address));
            let measured = blas.definition.clone().and_then(Definition::measured);
            let blas_width = measured.as_ref().filter(|_| !blas.guessed).map(|provider| provider.width);
            let width = match (natural_width.or(blas_width), blas.definition) {
                (Some(width), _) => width,
                // There is no LAPACK to forward to, and `ipiv` would be written in a width that we guessed.
                (None, Some(unknown)) if measured.is_none() && !blas.guessed => sys::stderr::fatal(format_args!(
                    "the program called {name} and has no LAPACK, and the width of the integers of {} cannot be told. Link it with a LAPACK.",
                    unknown.path.display()
                )),
                // With no library to probe, a plain name has the standard's integers.
                (None, _) => Width::Lp64,
            };
            (chosen(&gemm, fortran, &measured), width, natural.clone())
        }
    };
    target.iter().for_each(|target| pass_inner_calls(entry, target));
    let binding = Binding {
        width,
        host: Host::new(host),
        natural,
        ..Binding::new(entry, spelling, found.callers, target.as_ref().map_or(0, |target| target.address))
    };
    log::info!(
        "{} is served by {}",
        spelling.name(&name),
        target.map_or(binding.host.name(), |target| target.path.display().to_string())
    );
    runtime::first_call(entry.routine());
    let binding = binding.publish(symbol);
    binding.update_gate();
    binding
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
        let name = spelling.name(entry);
        let exists = outer.sibling(&name).or(Library::NEXT.symbol(&name)).is_some();
        let known = list(entry.symbol(position)).any(|binding| binding.first_caller == body.start);
        if let Some(inner) = (spelling != outer.spelling() && exists && !known)
            .then(|| find::callers_blas(&entry.to_string(), spelling, body.start).definition)
            .flatten()
        {
            Binding::transparent(entry, spelling, body.start..body.end + 1, inner.address)
                .publish(entry.symbol(position));
        }
    }
}

impl Binding {
    fn new(entry: Entry, spelling: Spelling, callers: Range<Address>, target: Address) -> Self {
        // Built on the heap, since the caller's stack may be small.
        let cells = (0..1 << CELL_BITS).map(|_| Cell::default()).collect::<Vec<_>>().leak();
        Self {
            next: AtomicPtr::default(),
            first_caller: callers.start,
            caller_bytes: callers.len(),
            passage: (Passage::Gated as u8).into(),
            gate: Default::default(),
            target,
            cells: cells.first_chunk().expect("there are that many"),
            counts: Default::default(),
            entry,
            spelling,
            width: Width::Lp64,
            natural: None,
            host: Host::new(None),
        }
    }

    fn transparent(entry: Entry, spelling: Spelling, callers: Range<Address>, target: Address) -> Self {
        Self { passage: (Passage::Transparent as u8).into(), ..Self::new(entry, spelling, callers, target) }
    }

    pub fn is_transparent(&self) -> bool {
        self.passage.load(Relaxed) == Passage::Transparent as u8
    }

    /// Links the binding in: before the others if it is an exception to them, else after.
    fn publish(self, symbol: usize) -> &'static Self {
        let binding: &'static Self = Box::leak(Box::new(self));
        loop {
            let link =
                list(symbol).last().filter(|_| !binding.is_transparent()).map_or(&BINDINGS[symbol], |last| &last.next);
            let next = link.load(Acquire);
            binding.next.store(next, Relaxed);
            if (binding.is_transparent() || next.is_null())
                && link.compare_exchange(next, std::ptr::from_ref(binding).cast_mut(), AcqRel, Acquire).is_ok()
            {
                return binding;
            }
        }
    }

    /// Tells the stub which calls it may pass on by itself, under the rules now in force.
    pub fn update_gate(&self) {
        let [area, mut work] = runtime::rules().gate(self.entry.routine());
        if self.target == 0 || log::log_enabled!(log::Level::Debug) {
            work = 0;
        } else if settings().reports() {
            work = work.min(SMALL_WORK);
        }
        self.gate.iter().zip([area, work]).for_each(|(gate, limit)| gate.store(limit, Relaxed));
        self.passage
            .store(if [area, work] == [u64::MAX; 2] { Passage::Counted } else { Passage::Gated } as u8, Relaxed);
    }

    /// Counts calls on the host, on a device and recovered; and claims this thread's cell, so that the stub can count.
    pub fn count(&self, counts: [u64; 3]) {
        let thread = thread_pointer();
        let cell = &self.cells[((thread as u32).wrapping_mul(CELL_MULTIPLIER) >> (32 - CELL_BITS)) as usize];
        if cell.owner.load(Relaxed) == 0 {
            let _ = cell.owner.compare_exchange(0, thread, Relaxed, Relaxed);
        }
        self.counts
            .iter()
            .zip(counts)
            .filter(|(_, count)| *count > 0)
            .for_each(|(total, count)| _ = total.fetch_add(count, Relaxed));
    }

    /// The calls so far: on the host, on a device, and recovered.
    pub fn counts(&self) -> [u64; 3] {
        let [host, device, recovered] = self.counts.each_ref().map(|count| count.load(Relaxed));
        [host + self.cells.iter().map(|cell| cell.calls.load(Relaxed)).sum::<u64>(), device, recovered]
    }

    /// Starts a forked child's counts from nothing.
    pub fn forget_counts(&self) {
        self.counts.iter().chain(self.cells.iter().map(|cell| &cell.calls)).for_each(|count| count.store(0, Relaxed));
    }
}
