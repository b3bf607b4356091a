//! Putting off the program's signals while its thread is in our locks or in `malloc`.
//!
//! A handler may `longjmp` out of a BLAS call, as R's and Octave's do on an interrupt, and would leave the lock held
//! for good. Blocking signals takes a system call, which most calls need not pay for. So they are blocked at the first
//! lock or allocation, and let through again before the thread computes, waits or returns.

use libc::{c_int, sigset_t};
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

/// Some programs map their matrices in from a handler of one of these.
pub(super) const FAULTS: [c_int; 6] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGTRAP, libc::SIGSYS];
/// What a write of our own may raise.
pub(super) const WRITE_SIGNALS: [c_int; 2] = [libc::SIGPIPE, libc::SIGXFSZ];

// SAFETY: all zeros is the empty set.
const NO_SIGNALS: sigset_t = unsafe { std::mem::zeroed() };

thread_local! {
    static IS_IN_A_CALL: Cell<bool> = const { Cell::new(false) };
    static IS_HOLDING: Cell<bool> = const { Cell::new(false) };
    /// The program's own mask, meanwhile.
    static MASK: Cell<sigset_t> = const { Cell::new(NO_SIGNALS) };
}

/// Says whether this thread is within a call of the program's, and gives what was said before.
#[inline]
pub(super) fn set_in_a_call(is_in_a_call: bool) -> bool {
    IS_IN_A_CALL.replace(is_in_a_call)
}

/// Within a call, blocks signals until [`release`].
#[inline]
pub fn hold() {
    if IS_IN_A_CALL.get() && !IS_HOLDING.get() {
        block();
    }
}

fn block() {
    let (mut blocked, mut mask) = (NO_SIGNALS, NO_SIGNALS);
    // SAFETY: both sets are locals.
    unsafe {
        libc::sigfillset(&mut blocked);
        FAULTS.into_iter().chain(WRITE_SIGNALS).for_each(|signal| _ = libc::sigdelset(&mut blocked, signal));
        libc::pthread_sigmask(libc::SIG_BLOCK, &blocked, &mut mask);
    }
    MASK.set(mask);
    IS_HOLDING.set(true);
}

/// Whether signals are being put off.
#[inline]
pub(super) fn is_holding() -> bool {
    IS_HOLDING.get()
}

/// Lets signals through again, so a handler may jump from here. The thread must hold no lock.
#[inline]
pub fn release() {
    if IS_HOLDING.replace(false) {
        // SAFETY: the set is a copy of one that the kernel filled.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &MASK.get(), std::ptr::null_mut()) };
    }
}

/// The C library's allocator, out of which no handler jumps.
struct Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

// SAFETY: each function passes its arguments on to the system's, and `hold` allocates nothing.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        hold();
        // SAFETY: the two have the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        hold();
        // SAFETY: the two have the same contract.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, memory: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        hold();
        // SAFETY: the two have the same contract.
        unsafe { System.realloc(memory, layout, bytes) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        hold();
        // SAFETY: the two have the same contract.
        unsafe { System.dealloc(memory, layout) }
    }
}
