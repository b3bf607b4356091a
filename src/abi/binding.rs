//! What one symbol means to one group of callers, in a form that the entry stub can read.
//!
//! Each symbol has a list of bindings. It only grows, and without a lock: a caller may hold the
//! loader's lock, or fork.

use super::symbol::Symbol;
use crate::config::settings;
use crate::host::{Host, Provider, Spelling, Width};
use crate::route::{GateLimits, SMALL_WORK};
use crate::routine::Entry;
use crate::runtime::{self, Counts};
use crate::sys::dl::Address;
use std::num::NonZero;
use std::ops::Range;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicPtr, AtomicU8, AtomicU64, AtomicUsize};

/// The head of each symbol's list.
pub static BINDINGS: [AtomicPtr<Binding>; Symbol::COUNT] =
    [const { AtomicPtr::new(std::ptr::null_mut()) }; Symbol::COUNT];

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
    /// The two [`GateLimits`].
    pub area_limit: AtomicU64,
    pub work_limit: AtomicU64,
    /// The function that takes the caller's arguments as they are. Without one, they must be translated for `host`.
    pub target: Option<NonZero<Address>>,
    pub cells: &'static [Cell; 1 << CELL_BITS],
    /// The calls on the host that are in no cell.
    host_calls: AtomicU64,
    device_calls: AtomicU64,
    recovered_calls: AtomicU64,
    pub entry: Entry,
    pub spelling: Spelling,
    /// Of the caller's integers.
    pub width: Width,
    /// The function that the caller would have reached.
    pub natural: Option<Provider>,
    /// Runs what does not go to `target` whole.
    pub host: Host,
}

/// The bindings of one symbol. The first that has the caller applies.
pub fn list(symbol: Symbol) -> impl Iterator<Item = &'static Binding> {
    // SAFETY: bindings are published whole and never freed.
    let load = |link: &AtomicPtr<Binding>| unsafe { link.load(Acquire).as_ref() };
    std::iter::successors(load(&BINDINGS[symbol.index()]), move |binding| load(&binding.next))
}

/// Every binding of the program's calls.
pub fn all() -> impl Iterator<Item = &'static Binding> {
    Symbol::all().flat_map(list).filter(|binding| !binding.is_transparent())
}

impl Binding {
    /// A binding that sends every call the slow way, and has the built-in BLAS for its host.
    pub fn new(symbol: Symbol, callers: Range<Address>, target: Option<Address>) -> Self {
        // Built on the heap, since the caller's stack may be small.
        let cells = (0..1 << CELL_BITS).map(|_| Cell::default()).collect::<Vec<_>>().leak();
        Self {
            next: AtomicPtr::default(),
            first_caller: callers.start,
            caller_bytes: callers.len(),
            passage: (Passage::Gated as u8).into(),
            area_limit: AtomicU64::new(0),
            work_limit: AtomicU64::new(0),
            target: target.and_then(NonZero::new),
            cells: cells.first_chunk().expect("there are that many"),
            host_calls: AtomicU64::new(0),
            device_calls: AtomicU64::new(0),
            recovered_calls: AtomicU64::new(0),
            entry: symbol.entry(),
            spelling: symbol.spelling(),
            width: Width::Lp64,
            natural: None,
            host: Host::new(None),
        }
    }

    /// One that passes every call straight to `target`.
    pub fn transparent(symbol: Symbol, callers: Range<Address>, target: Address) -> Self {
        Self { passage: (Passage::Transparent as u8).into(), ..Self::new(symbol, callers, Some(target)) }
    }

    pub fn is_transparent(&self) -> bool {
        self.passage.load(Relaxed) == Passage::Transparent as u8
    }

    pub fn target(&self) -> Option<Address> {
        self.target.map(NonZero::get)
    }

    /// Whether it applies to the code at this address.
    pub fn serves(&self, caller: Address) -> bool {
        caller.wrapping_sub(self.first_caller) < self.caller_bytes
    }

    /// Links the binding in: before the others if it is an exception to them, else after.
    pub fn publish(self, symbol: Symbol) -> &'static Self {
        let binding: &'static Self = Box::leak(Box::new(self));
        loop {
            let last = list(symbol).last().filter(|_| !binding.is_transparent());
            let link = last.map_or(&BINDINGS[symbol.index()], |last| &last.next);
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
        let mut limits = runtime::rules().gate(self.entry.routine());
        if self.target.is_none() || log::log_enabled!(log::Level::Debug) {
            limits.work = 0;
        } else if settings().reports() {
            limits.work = limits.work.min(SMALL_WORK);
        }
        self.area_limit.store(limits.area, Relaxed);
        self.work_limit.store(limits.work, Relaxed);
        let passage = if limits == GateLimits::OPEN { Passage::Counted } else { Passage::Gated };
        self.passage.store(passage as u8, Relaxed);
    }

    /// Counts calls, and claims this thread's cell, so that the stub can count the next.
    pub fn count(&self, counts: Counts) {
        let thread = thread_pointer();
        let cell = &self.cells[((thread as u32).wrapping_mul(CELL_MULTIPLIER) >> (u32::BITS - CELL_BITS)) as usize];
        if cell.owner.load(Relaxed) == 0 {
            let _ = cell.owner.compare_exchange(0, thread, Relaxed, Relaxed);
        }
        let additions = [
            (&self.host_calls, counts.host),
            (&self.device_calls, counts.device),
            (&self.recovered_calls, counts.recovered),
        ];
        for (total, count) in additions {
            if count > 0 {
                total.fetch_add(count, Relaxed);
            }
        }
    }

    /// The calls so far.
    pub fn counts(&self) -> Counts {
        let in_cells: u64 = self.cells.iter().map(|cell| cell.calls.load(Relaxed)).sum();
        Counts {
            host: self.host_calls.load(Relaxed) + in_cells,
            device: self.device_calls.load(Relaxed),
            recovered: self.recovered_calls.load(Relaxed),
        }
    }

    /// Starts a forked child's counts from nothing.
    pub fn forget_counts(&self) {
        let totals = [&self.host_calls, &self.device_calls, &self.recovered_calls];
        self.cells.iter().map(|cell| &cell.calls).chain(totals).for_each(|count| count.store(0, Relaxed));
    }
}

/// What tells this thread from all others that are alive, as the stub reads it.
#[inline]
fn thread_pointer() -> usize {
    let pointer;
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the first word of the thread's control block is its own address.
    unsafe {
        std::arch::asm!("mov {}, fs:0", out(reg) pointer, options(nostack, pure, readonly));
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: this only reads a register.
    unsafe {
        std::arch::asm!("mrs {}, tpidr_el0", out(reg) pointer, options(nostack, pure, nomem));
    }
    pointer
}
