//! What one symbol means to one group of callers, in a form that the entry stub can read.
//!
//! Each symbol has a list of bindings. It changes without a lock: a caller may hold the loader's lock, or fork. A
//! binding leaves its list when a library that it names is unloaded, and is never freed.

pub use crate::report::{CELL_BITS, CELL_MULTIPLIER};

use super::symbol::Symbol;
use crate::host::{Host, Provider, Spelling, Width};
use crate::policy::GateLimits;
use crate::routine::Entry;
use crate::runtime::tally::{self, Counter};
use crate::runtime::{self, Counts};
use crate::sys::dl::{Address, Object};
use crate::sys::{threads, unload};
use std::num::NonZero;
use std::ops::Range;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize};

/// The head of each symbol's list.
pub static BINDINGS: [AtomicPtr<Binding>; Symbol::COUNT] =
    [const { AtomicPtr::new(std::ptr::null_mut()) }; Symbol::COUNT];

/// The last binding that was made, whether or not it is still in a list.
static NEWEST: AtomicPtr<Binding> = AtomicPtr::new(std::ptr::null_mut());

/// A count that one thread writes, on a cache line of its own.
#[derive(Default)]
#[repr(C, align(64))]
pub struct OwnCount(AtomicU64);

#[repr(C)]
pub struct Binding {
    pub next: AtomicPtr<Binding>,
    /// The return addresses that this applies to.
    pub first_caller: Address,
    pub caller_bytes: usize,
    /// The same, or 0 if the binding is transparent: the stub passes its calls on untested and uncounted.
    pub gated_bytes: usize,
    /// The same while no call of any size leaves the CPU, so that the stub only counts. Otherwise 0.
    pub ungated_bytes: AtomicUsize,
    /// The first thread to call, where there is no report. Its ungated calls are counted in
    /// `first_threads_calls`, which spares most programs the search for their cell.
    pub first_thread: AtomicUsize,
    /// The two [`GateLimits`].
    pub area_limit: AtomicU64,
    pub work_limit: AtomicU64,
    /// The function that takes the caller's arguments as they are. Without one, they must be translated for `host`.
    pub target: Option<NonZero<Address>>,
    pub cells: Counter,
    pub first_threads_calls: OwnCount,
    pub entry: Entry,
    pub spelling: Spelling,
    /// Of the caller's integers.
    pub width: Width,
    /// The function that the caller would have reached. Behind LAPACKE, the Fortran routine.
    pub natural: Option<Provider>,
    /// Runs what does not go to `target` whole.
    pub host: Host,
    /// The one that was made before it.
    older: AtomicPtr<Binding>,
}

fn follow(link: &AtomicPtr<Binding>) -> Option<&'static Binding> {
    // SAFETY: bindings are published whole and never freed.
    unsafe { link.load(Acquire).as_ref() }
}

/// The bindings of one symbol. The first that has the caller applies.
pub fn list(symbol: Symbol) -> impl Iterator<Item = &'static Binding> {
    std::iter::successors(follow(&BINDINGS[symbol.index()]), |binding| follow(&binding.next))
}

/// Every binding that the program's calls have had, the oldest last.
pub fn all() -> impl Iterator<Item = &'static Binding> {
    std::iter::successors(follow(&NEWEST), |binding| follow(&binding.older)).filter(|binding| !binding.is_transparent())
}

/// Takes out of the lists each binding that has an address of a library. One that is added behind such a binding just
/// then is lost with it, and is made again at its next call.
fn unbind(library: &Range<Address>) {
    for head in &BINDINGS {
        let mut link = head;
        while let Some(binding) = follow(link) {
            if binding.addresses().any(|address| library.contains(&address)) {
                let _ = link.compare_exchange(binding.as_ptr(), binding.next.load(Acquire), AcqRel, Acquire);
            } else {
                link = &binding.next;
            }
        }
    }
}

impl Binding {
    /// A binding that sends every call the slow way, and has the built-in BLAS for its host.
    pub fn new(symbol: Symbol, callers: Range<Address>, target: Option<Address>) -> Self {
        Self {
            next: AtomicPtr::default(),
            first_caller: callers.start,
            caller_bytes: callers.len(),
            gated_bytes: callers.len(),
            ungated_bytes: AtomicUsize::new(0),
            first_thread: AtomicUsize::new(0),
            area_limit: AtomicU64::new(0),
            work_limit: AtomicU64::new(0),
            target: target.and_then(NonZero::new),
            cells: Counter::default(),
            first_threads_calls: OwnCount::default(),
            entry: symbol.entry(),
            spelling: symbol.spelling(),
            width: Width::Lp64,
            natural: None,
            host: Host::new(None),
            older: AtomicPtr::default(),
        }
    }

    /// One that passes every call straight to `target`: these are not the program's BLAS calls, or we
    /// cannot read their integers.
    pub fn transparent(symbol: Symbol, callers: Range<Address>, target: Address) -> Self {
        Self { gated_bytes: 0, ..Self::new(symbol, callers, Some(target)) }
    }

    pub fn is_transparent(&self) -> bool {
        self.gated_bytes == 0
    }

    pub fn target(&self) -> Option<Address> {
        self.target.map(NonZero::get)
    }

    /// Whether it applies to the code at this address.
    pub fn serves(&self, caller: Address) -> bool {
        caller.wrapping_sub(self.first_caller) < self.caller_bytes
    }

    /// An address in each object that it depends on.
    fn addresses(&self) -> impl Iterator<Item = Address> {
        let providers = self.natural.iter().chain(self.host.provider()).map(|provider| provider.address);
        [self.first_caller].into_iter().chain(self.target()).chain(providers)
    }

    fn as_ptr(&self) -> *mut Self {
        std::ptr::from_ref(self).cast_mut()
    }

    /// Links the binding in: before the others if it is an exception to them, else after.
    pub fn publish(self, symbol: Symbol) -> &'static Self {
        let binding: &'static Self = Box::leak(Box::new(self));
        let mut objects: Vec<_> = binding.addresses().filter_map(Object::containing).collect();
        objects.dedup();
        // SAFETY: each is the caller, or a library that its call is about to reach.
        objects.iter().for_each(|object| unsafe { unload::watch(object, unbind) });
        let _ = NEWEST.fetch_update(AcqRel, Acquire, |older| {
            binding.older.store(older, Relaxed);
            Some(binding.as_ptr())
        });
        loop {
            let last = list(symbol).last().filter(|_| !binding.is_transparent());
            let link = last.map_or(&BINDINGS[symbol.index()], |last| &last.next);
            let next = link.load(Acquire);
            binding.next.store(next, Relaxed);
            if (binding.is_transparent() || next.is_null())
                && link.compare_exchange(next, binding.as_ptr(), AcqRel, Acquire).is_ok()
            {
                return binding;
            }
        }
    }

    /// Tells the stub which calls it may pass on by itself, under the rules now in force.
    pub fn update_gate(&self) {
        let mut limits = runtime::rules().gate(self.entry);
        if self.target.is_none() || log::log_enabled!(log::Level::Debug) {
            limits.work = 0;
        } else if tally::is_wanted() {
            limits = limits.and(GateLimits::small(self.entry));
        }
        // A stub cannot tell the size of a batch.
        if self.entry.is_batch() && limits != GateLimits::OPEN {
            limits = GateLimits::CLOSED;
        }
        self.area_limit.store(limits.area, Relaxed);
        self.work_limit.store(limits.work, Relaxed);
        self.ungated_bytes.store(if limits == GateLimits::OPEN { self.caller_bytes } else { 0 }, Relaxed);
    }

    /// Counts calls, and claims this thread's cell, so that the stub can count the next.
    pub fn count(&self, counts: Counts) {
        if self.first_thread.load(Relaxed) == 0 && !tally::is_wanted() {
            let _ = self.first_thread.compare_exchange(0, threads::pointer(), Relaxed, Relaxed);
        }
        self.cells.add(counts, self.entry, || self.host.name());
    }

    /// The calls so far.
    pub fn counts(&self) -> Counts {
        let counts = self.cells.counts();
        Counts { host: counts.host + self.first_threads_calls.0.load(Relaxed), ..counts }
    }

    /// Starts a forked child's counts from nothing.
    pub fn forget_counts(&self) {
        self.cells.forget();
        self.first_thread.store(0, Relaxed);
        self.first_threads_calls.0.store(0, Relaxed);
    }
}
