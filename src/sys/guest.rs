//! Leaving the caller's thread as we found it.

use libc::{c_int, c_void};

/// Holds off floating-point traps and cancellation while it lives, then restores those and `errno`.
///
/// Our own arithmetic is inexact and may meet a NaN, and a program may have asked to trap on either.
pub struct Guest {
    float: float::State,
    errno: c_int,
    cancel_state: c_int,
}

unsafe extern "C" {
    fn pthread_setcancelstate(state: c_int, before: *mut c_int) -> c_int;
    fn _pthread_cleanup_push(buffer: *mut CleanupBuffer, handler: extern "C" fn(*mut c_void), data: *mut c_void);
    fn _pthread_cleanup_pop(buffer: *mut CleanupBuffer, execute: c_int);
}

/// Room for glibc's `struct _pthread_cleanup_buffer`.
type CleanupBuffer = [usize; 4];

/// Runs `work`, and then `cleanup`, also if an exception or a `longjmp` leaves `work`.
///
/// glibc's `longjmp` runs the handlers of this older interface for each frame that it passes. The
/// jump may come from a signal handler, so `cleanup` must take no lock that `work` holds.
pub fn finally<T>(work: impl FnOnce() -> T, cleanup: impl Fn()) -> T {
    struct Once<'a>(std::cell::Cell<Option<&'a dyn Fn()>>);
    struct Pushed(*mut CleanupBuffer);
    impl Drop for Pushed {
        fn drop(&mut self) {
            // SAFETY: this is the buffer that was pushed last, and it is still on the stack.
            unsafe { _pthread_cleanup_pop(self.0, 1) };
        }
    }
    extern "C" fn handler(once: *mut c_void) {
        // SAFETY: the data is the `Once` below, whose frame has not been left yet.
        if let Some(cleanup) = unsafe { &*once.cast::<Once>() }.0.take() {
            cleanup();
        }
    }
    let (once, mut buffer) = (Once(Some(&cleanup as &dyn Fn()).into()), CleanupBuffer::default());
    let pushed = Pushed(&raw mut buffer);
    // SAFETY: both are locals that outlive `pushed`, which pops the buffer.
    unsafe { _pthread_cleanup_push(pushed.0, handler, (&raw const once).cast_mut().cast()) };
    work()
}

impl Guest {
    /// Saves the thread's state.
    #[inline]
    pub fn enter() -> Self {
        let float = float::get();
        float::set(float::untrapped(float));
        const PTHREAD_CANCEL_DISABLE: c_int = 1;
        let mut cancel_state = 0;
        // SAFETY: the output is a local, and glibc's `errno` is always there.
        unsafe {
            pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &mut cancel_state);
            Self { float, errno: *libc::__errno_location(), cancel_state }
        }
    }

    #[inline]
    fn restore(&self) {
        float::set(self.float);
        // SAFETY: as in `enter`.
        unsafe {
            pthread_setcancelstate(self.cancel_state, &mut 0);
            *libc::__errno_location() = self.errno;
        }
    }

    /// Runs the caller's own arithmetic in the caller's own state, which keeps the flags that it raises.
    pub fn outside<T>(&mut self, work: impl FnOnce() -> T) -> T {
        self.restore();
        let result = work();
        std::mem::forget(std::mem::replace(self, Self::enter()));
        result
    }

    /// Whether the caller rounds to nearest, as devices do. Interval arithmetic does not.
    pub fn rounds_to_nearest(&self) -> bool {
        float::rounds_to_nearest(self.float)
    }
}

impl Drop for Guest {
    #[inline]
    fn drop(&mut self) {
        self.restore();
    }
}

/// Gives a new thread of ours the default state, in place of the one it inherited.
pub fn reset_float_state() {
    unsafe extern "C" {
        fn fesetenv(env: *const c_void) -> c_int;
    }
    // SAFETY: -1 is glibc's `FE_DFL_ENV`.
    unsafe { fesetenv(usize::MAX as *const c_void) };
}

#[cfg(target_arch = "x86_64")]
mod float {
    pub type State = u32;

    pub fn get() -> State {
        let mut mxcsr = 0;
        // SAFETY: this stores four bytes into `mxcsr`.
        unsafe { std::arch::asm!("stmxcsr [{}]", in(reg) &raw mut mxcsr, options(nostack)) };
        mxcsr
    }

    pub fn set(mxcsr: State) {
        // Loading the register stalls the pipeline; reading it does not.
        if get() != mxcsr {
            // SAFETY: the value came from `get`, with at most more traps masked.
            unsafe { std::arch::asm!("ldmxcsr [{}]", in(reg) &raw const mxcsr, options(nostack)) };
        }
    }

    pub fn untrapped(mxcsr: State) -> State {
        mxcsr | 0x1f80
    }

    pub fn rounds_to_nearest(mxcsr: State) -> bool {
        mxcsr & 0x6000 == 0
    }
}

#[cfg(target_arch = "aarch64")]
mod float {
    pub type State = (u64, u64);

    pub fn get() -> State {
        let (fpcr, fpsr);
        // SAFETY: this only reads two registers.
        unsafe { std::arch::asm!("mrs {}, fpcr", "mrs {}, fpsr", out(reg) fpcr, out(reg) fpsr, options(nostack)) };
        (fpcr, fpsr)
    }

    pub fn set(state: State) {
        if get() != state {
            // SAFETY: the values came from `get`, with at most fewer traps enabled.
            unsafe {
                std::arch::asm!("msr fpcr, {}", "msr fpsr, {}", in(reg) state.0, in(reg) state.1, options(nostack))
            };
        }
    }

    pub fn untrapped((fpcr, fpsr): State) -> State {
        (fpcr & !0x9f00, fpsr)
    }

    pub fn rounds_to_nearest((fpcr, _): State) -> bool {
        fpcr & 0xc0_0000 == 0
    }
}
