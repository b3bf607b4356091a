//! Running code at the very beginning and the very end of `exit`.

use libc::{c_int, c_void};
use once_cell::race::OnceBox;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), data: *mut c_void) -> c_int;
    fn __cxa_thread_atexit_impl(
        handler: extern "C" fn(*mut c_void),
        data: *mut c_void,
        library: *const c_void,
    ) -> c_int;
}

static EXITING: AtomicBool = AtomicBool::new(false);
static EXIT_BEGINS: OnceBox<fn()> = OnceBox::new();
static EXIT_ENDS: OnceBox<fn()> = OnceBox::new();

#[used]
#[unsafe(link_section = ".fini_array")]
static AT_UNLOAD: extern "C" fn() = at_unload;

/// A handler that is registered while the libraries are finalised runs after all of them.
extern "C" fn at_unload() {
    if let Some(hook) = EXIT_ENDS.get() {
        at_exit(*hook);
    }
}

/// Makes `exit` on the calling thread, which is the main one, begin with [`begin_exit`].
///
/// `exit` destroys its thread's locals before it runs any handler, so this is the one hook that is
/// sure to come before a vendor library's static destructors.
pub(in crate::sys) fn hook_main_threads_exit() {
    extern "C" fn main_thread_ends(_: *mut c_void) {
        begin_exit();
    }
    let address_in_this_library = (&raw const EXITING).cast();
    // SAFETY: the handler ignores its data, and stays mapped, as the library is never unloaded.
    unsafe { __cxa_thread_atexit_impl(main_thread_ends, std::ptr::null_mut(), address_in_this_library) };
}

fn at_exit(hook: fn()) {
    extern "C" fn call(_: c_int, hook: *mut c_void) {
        // SAFETY: the data is the function pointer below.
        let hook = unsafe { std::mem::transmute::<*mut c_void, fn()>(hook) };
        let _ = std::panic::catch_unwind(hook);
    }
    // SAFETY: the handler takes its data for the `fn()` that it is, and both stay mapped.
    unsafe { on_exit(call, hook as *mut c_void) };
}

/// Has `hook` run, perhaps more than once, as soon as `exit` begins. Where a thread other than the
/// main one exits, it only precedes the handlers that exist now: call this again once there are more.
pub fn when_exit_begins(hook: fn()) {
    let _ = EXIT_BEGINS.set(Box::new(hook));
    at_exit(hook);
}

/// Runs the hook of [`when_exit_begins`].
pub(in crate::sys) fn begin_exit() {
    if let Some(hook) = EXIT_BEGINS.get() {
        hook();
    }
}

/// Notes that `exit` has begun, and says whether that was known already.
pub fn note_exit() -> bool {
    EXITING.swap(true, SeqCst)
}

/// Whether [`note_exit`] has been called. Slow work that nobody will need stops at its next step.
pub fn is_exiting() -> bool {
    EXITING.load(SeqCst)
}

/// Has `hook` run after every other exit handler and destructor.
pub fn when_exit_ends(hook: fn()) {
    let _ = EXIT_ENDS.set(Box::new(hook));
}

/// Flushes C's streams and ends the process.
pub fn exit_now(status: c_int) -> ! {
    // SAFETY: null means every stream.
    unsafe {
        libc::fflush(std::ptr::null_mut());
        libc::_exit(status)
    }
}
