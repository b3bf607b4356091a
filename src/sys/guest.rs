//! Leaving the caller's thread as we found it.

use super::dl::{Address, Library, Object};
use libc::{c_int, c_void};
use once_cell::race::OnceBox;
use std::ops::Range;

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

    /// Whether the caller rounds to nearest, as devices do. Interval arithmetic does not.
    pub fn rounds_to_nearest(&self) -> bool {
        float::rounds_to_nearest(self.float)
    }
}

impl Drop for Guest {
    #[inline]
    fn drop(&mut self) {
        float::set(self.float);
        // SAFETY: as in `enter`.
        unsafe {
            pthread_setcancelstate(self.cancel_state, &mut 0);
            *libc::__errno_location() = self.errno;
        }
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

/// Runs `work` with `signals` blocked on this thread. `work` is told which were blocked before.
fn blocking<T>(signals: impl IntoIterator<Item = c_int>, work: impl FnOnce(&libc::sigset_t) -> T) -> T {
    let (blocked, mut before) = (signal_set(signals), signal_set([]));
    // SAFETY: both sets are initialised.
    unsafe { libc::pthread_sigmask(libc::SIG_BLOCK, &blocked, &mut before) };
    let result = work(&before);
    // SAFETY: as above.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut()) };
    result
}

fn signal_set(signals: impl IntoIterator<Item = c_int>) -> libc::sigset_t {
    // SAFETY: all zeros is the empty set, and `sigaddset` refuses a number that is out of range.
    unsafe {
        let mut set = std::mem::zeroed();
        signals.into_iter().for_each(|signal| _ = libc::sigaddset(&mut set, signal));
        set
    }
}

/// Runs `spawn` so that the threads it makes never receive the program's signals. Faults stay
/// deliverable: some programs map their matrices in from a `SIGSEGV` handler.
pub fn without_signals<T>(spawn: impl FnOnce() -> T) -> T {
    let faults = [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGTRAP, libc::SIGSYS];
    blocking((1..=libc::SIGRTMAX()).filter(|signal| !faults.contains(signal)), |_| spawn())
}

/// Runs `write` so that a closed pipe or a limit on file size is an error and not a signal.
pub fn without_write_signals<T>(write: impl FnOnce() -> T) -> T {
    let signals = [libc::SIGPIPE, libc::SIGXFSZ];
    blocking(signals, |before| {
        let result = write();
        // SAFETY: the sets are initialised. A signal that was not blocked before can be pending only through us.
        unsafe {
            let ours = signal_set(signals.into_iter().filter(|&signal| libc::sigismember(before, signal) == 0));
            while libc::sigtimedwait(&ours, std::ptr::null_mut(), &libc::timespec { tv_sec: 0, tv_nsec: 0 }) > 0 {}
        }
        result
    })
}

/// Runs `work`, then undoes any change that it made to the program's signal handlers. LLVM, inside
/// OpenCL and SYCL runtimes, takes over a dozen of them.
pub fn keeping_signal_handlers<T>(work: impl FnOnce() -> T) -> T {
    let current = |signal| {
        // SAFETY: this only reads the action, into a valid structure.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, std::ptr::null(), &mut action);
            action
        }
    };
    let known = Object::count();
    let before: Vec<_> = (1..32).map(|signal| (signal, current(signal))).collect();
    let result = work();
    for (signal, action) in before {
        let handler = current(signal).sa_sigaction;
        // The program may have set a handler of its own meanwhile; that one stays.
        let foreign = |object: Object| {
            object.position >= known
                || super::is_named(&object.path, "libLLVM")
                || super::is_named(&object.path, "libpocl")
        };
        if handler != action.sa_sigaction && Object::containing(handler).is_some_and(foreign) {
            // SAFETY: this is the action that the program had.
            unsafe { libc::sigaction(signal, &action, std::ptr::null_mut()) };
        }
    }
    result
}

/// Whether this thread is inside the dynamic loader or `exit`: in a constructor, destructor or exit handler.
///
/// There it must not wait for another thread. The loader's lock may be ours, and threads need it
/// to start; and a vendor library's static objects may be gone.
pub fn in_loader_or_exit() -> bool {
    unsafe extern "C" {
        fn _Unwind_Backtrace(
            visit: unsafe extern "C" fn(*mut c_void, *mut c_void) -> c_int,
            data: *mut c_void,
        ) -> c_int;
        fn _Unwind_GetRegionStart(frame: *mut c_void) -> Address;
    }
    struct Walk<'a> {
        spans: &'a [Range<Address>; 2],
        frames_left: u32,
        found: bool,
    }
    unsafe extern "C" fn visit(frame: *mut c_void, walk: *mut c_void) -> c_int {
        // SAFETY: `walk` is the structure below, and `frame` is the unwinder's own.
        let (walk, function) = unsafe { (&mut *walk.cast::<Walk>(), _Unwind_GetRegionStart(frame)) };
        walk.found = walk.spans.iter().any(|span| span.contains(&function));
        walk.frames_left -= 1;
        c_int::from(walk.found || walk.frames_left == 0)
    }
    static SPANS: OnceBox<[Range<Address>; 2]> = OnceBox::new();
    let spans = SPANS.get_or_init(|| {
        let exit = Library::loaded("libc.so.6").and_then(|libc| libc.symbol("exit"));
        Box::new([Object::loader().map_or(0..0, |loader| loader.span), exit.map_or(0..0, |exit| exit..exit + 1)])
    });
    let mut walk = Walk { spans, frames_left: 512, found: false };
    // SAFETY: the callback matches the data.
    unsafe { _Unwind_Backtrace(visit, (&raw mut walk).cast()) };
    walk.found
}
