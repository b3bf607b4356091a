//! Leaving the caller's thread as we found it.

use super::{deferral, float};
use libc::{c_int, c_void};
use std::cell::Cell;

unsafe extern "C" {
    fn pthread_setcancelstate(state: c_int, before: *mut c_int) -> c_int;
    fn _pthread_cleanup_push(buffer: *mut CleanupBuffer, handler: extern "C" fn(*mut c_void), data: *mut c_void);
    fn _pthread_cleanup_pop(buffer: *mut CleanupBuffer, execute: c_int);
}

const PTHREAD_CANCEL_DISABLE: c_int = 1;

/// Room for glibc's `struct _pthread_cleanup_buffer`.
type CleanupBuffer = [usize; 4];

/// Holds off floating-point traps and cancellation while it lives, then restores those and `errno`.
///
/// Our own arithmetic is inexact and may meet a NaN, and a program may have asked to trap on either.
/// Signals too are [put off](deferral) where they must be.
pub struct Guest {
    float: float::State,
    errno: c_int,
    cancel_state: c_int,
    was_in_a_call: bool,
}

impl Guest {
    /// Saves the thread's state.
    #[inline]
    pub fn enter() -> Self {
        let float = float::State::of_this_thread();
        float.without_traps().apply();
        let (mut cancel_state, was_in_a_call) = (0, deferral::set_in_a_call(true));
        // SAFETY: the output is a local, and glibc's `errno` is always there.
        unsafe {
            pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &mut cancel_state);
            Self { float, errno: *libc::__errno_location(), cancel_state, was_in_a_call }
        }
    }

    #[inline]
    fn restore(&self) {
        self.float.apply();
        // SAFETY: the state is one that glibc gave, the output is a temporary, and `errno` is always there.
        unsafe {
            pthread_setcancelstate(self.cancel_state, &mut 0);
            *libc::__errno_location() = self.errno;
        }
        deferral::release();
    }

    /// Runs the caller's own arithmetic in the caller's own state, which keeps the flags that it raises.
    pub fn outside<T>(&mut self, work: impl FnOnce() -> T) -> T {
        self.restore();
        let result = work();
        // Dropping the old value would restore the state from before `work`.
        let outdated = std::mem::replace(self, Self::enter());
        self.was_in_a_call = outdated.was_in_a_call;
        std::mem::forget(outdated);
        result
    }

    /// Whether the caller rounds to nearest, as devices do. Interval arithmetic does not.
    pub fn rounds_to_nearest(&self) -> bool {
        self.float.rounds_to_nearest()
    }
}

impl Drop for Guest {
    #[inline]
    fn drop(&mut self) {
        deferral::set_in_a_call(self.was_in_a_call);
        self.restore();
    }
}

/// Runs `work`, and then `cleanup`, also if an exception or a `longjmp` leaves `work`.
///
/// glibc's `longjmp` runs the handlers of this older interface for each frame that it passes. The
/// jump may come from a signal handler, so `cleanup` must take no lock that `work` holds.
pub fn finally<T>(work: impl FnOnce() -> T, cleanup: impl Fn()) -> T {
    /// The cleanup, until it has run.
    type Pending<'a> = Cell<Option<&'a dyn Fn()>>;

    /// Pops the buffer and runs its handler when it is dropped.
    struct Pushed(*mut CleanupBuffer);

    impl Drop for Pushed {
        fn drop(&mut self) {
            const RUN_HANDLER: c_int = 1;
            // SAFETY: this is the buffer that was pushed last, and it is still on the stack.
            unsafe { _pthread_cleanup_pop(self.0, RUN_HANDLER) };
        }
    }

    extern "C" fn handler(pending: *mut c_void) {
        // SAFETY: the data is the `Pending` below, whose frame has not been left yet.
        let pending = unsafe { &*pending.cast::<Pending>() };
        if let Some(cleanup) = pending.take() {
            // After a jump, nothing else would let signals through again.
            let was_holding = deferral::is_holding();
            cleanup();
            if !was_holding {
                deferral::release();
            }
        }
    }

    let pending: Pending = Cell::new(Some(&cleanup));
    let mut buffer = CleanupBuffer::default();
    let pushed = Pushed(&raw mut buffer);
    // SAFETY: both are locals that outlive `pushed`, which pops the buffer.
    unsafe { _pthread_cleanup_push(pushed.0, handler, (&raw const pending).cast_mut().cast()) };
    work()
}
