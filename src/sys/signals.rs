//! Keeping our work and the program's signals apart.

use super::dl::Object;
use libc::c_int;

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
