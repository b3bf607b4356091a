//! Keeping vendors' libraries from harming the program's signal handlers and exit handlers.
//!
//! LLVM, inside OpenCL, SYCL and ROCm runtimes, sets over a dozen of its own, which swallow some
//! signals and end the process on others. Putting the program's back afterwards would lose the
//! signals in between, and any handler that the program set meanwhile. So those libraries are given
//! a `sigaction` that, on our threads, only reads.
//!
//! A compiler also makes static objects as it runs, and registers their destructors under the lock
//! that `exit` needs. Its `__cxa_atexit` therefore takes turns with the program's forks.

use super::dl::{Address, Object};
use super::{imports, paths, process, thread_names};
use libc::{c_int, c_void, sighandler_t};

unsafe extern "C" {
    fn __cxa_atexit(handler: *const c_void, data: *mut c_void, library: *mut c_void) -> c_int;
}

/// How the files are named that hold an LLVM, or that set handlers around one.
const LLVM_LIBRARIES: [&str; 10] = [
    "libLLVM",
    "libclang-cpp",
    "libpocl",
    "libRusticlOpenCL",
    "libMesaOpenCL",
    "libintelocl",
    "libcommon_clang",
    "libopencl-clang",
    "libigc",
    "libamd_comgr",
];
/// SYCL's runtime holds no LLVM, but it too makes static objects as it runs.
const SYCL_LIBRARY: &str = "libsycl";
/// Those below the real-time signals, which none of them touches.
const STANDARD_SIGNALS: std::ops::Range<c_int> = 1..32;

fn sets_handlers(object: &Object) -> bool {
    LLVM_LIBRARIES.iter().any(|name| paths::is_named(&object.path, name))
}

unsafe extern "C" fn guarded_sigaction(signal: c_int, new: *const libc::sigaction, old: *mut libc::sigaction) -> c_int {
    let new = if thread_names::is_ours() { std::ptr::null() } else { new };
    // SAFETY: the arguments are those of a call of `sigaction`, which takes null for either action.
    unsafe { libc::sigaction(signal, new, old) }
}

unsafe extern "C" fn guarded_signal(signal: c_int, handler: sighandler_t) -> sighandler_t {
    if thread_names::is_ours() {
        return action(signal).sa_sigaction;
    }
    // SAFETY: the arguments are those of a call of `signal`.
    unsafe { libc::signal(signal, handler) }
}

/// AddressSanitizer unmaps a thread's signal stack at its end, and aborts on finding LLVM's there.
unsafe extern "C" fn guarded_sigaltstack(new: *const libc::stack_t, old: *mut libc::stack_t) -> c_int {
    let new = if thread_names::is_ours() { std::ptr::null() } else { new };
    // SAFETY: the arguments are those of a call of `sigaltstack`, which takes null for either stack.
    unsafe { libc::sigaltstack(new, old) }
}

unsafe extern "C" fn guarded_atexit(handler: *const c_void, data: *mut c_void, library: *mut c_void) -> c_int {
    // SAFETY: the arguments are those of a call of `__cxa_atexit`.
    let register = || unsafe { __cxa_atexit(handler, data, library) };
    if thread_names::is_ours() { process::apart_from_forks(register) } else { register() }
}

fn action(signal: c_int) -> libc::sigaction {
    // SAFETY: this only reads the action, into a valid structure.
    unsafe {
        let mut action = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action);
        action
    }
}

/// Comes after a step that may have loaded such a library. The program's own use of it is unchanged.
pub fn guard_loaded_libraries() {
    let guarded = |import: &imports::Import| match import.name {
        "sigaction" => Some(guarded_sigaction as *const () as Address),
        "signal" => Some(guarded_signal as *const () as Address),
        "sigaltstack" => Some(guarded_sigaltstack as *const () as Address),
        "__cxa_atexit" => Some(guarded_atexit as *const () as Address),
        _ => None,
    };
    let needs_guard = |object: &Object| sets_handlers(object) || paths::is_named(&object.path, SYCL_LIBRARY);
    for object in Object::all().into_iter().filter(needs_guard) {
        // SAFETY: each stand-in has the type of the function that it replaces, and we are never unloaded.
        if let Err(error) = unsafe { imports::redirect(&object, guarded) } {
            log::warn!("{} may hold the program's signals while it starts: {error}.", object.path.display());
        }
    }
}

/// Runs `work`, which loads or compiles, so that the program keeps its handlers. A library that is
/// loaded and sets its own within one step cannot be guarded in time, so that is undone afterwards.
pub fn keeping_signal_handlers<T>(work: impl FnOnce() -> T) -> T {
    guard_loaded_libraries();
    let before: Vec<_> = STANDARD_SIGNALS.map(|signal| (signal, action(signal))).collect();
    let result = work();
    for (signal, programs) in before {
        let handler = action(signal).sa_sigaction;
        if handler != programs.sa_sigaction && Object::containing(handler).is_some_and(|object| sets_handlers(&object))
        {
            // SAFETY: this is the action that the program had.
            unsafe { libc::sigaction(signal, &programs, std::ptr::null_mut()) };
        }
    }
    result
}
