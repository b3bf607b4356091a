//! Load, fork and exit.

use libc::{c_int, c_void};
use once_cell::race::OnceBox;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};

unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), data: *mut c_void) -> c_int;
    fn __cxa_thread_atexit_impl(
        handler: extern "C" fn(*mut c_void),
        data: *mut c_void,
        library: *const c_void,
    ) -> c_int;
}

static FORKS: AtomicUsize = AtomicUsize::new(0);
static EXITING: AtomicBool = AtomicBool::new(false);
static LOADING: AtomicBool = AtomicBool::new(false);
static OBJECTS_AT_LOAD: AtomicUsize = AtomicUsize::new(0);
static EXIT_BEGINS: OnceBox<fn()> = OnceBox::new();
static EXIT_ENDS: OnceBox<fn()> = OnceBox::new();

#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = at_load;

#[used]
#[unsafe(link_section = ".fini_array")]
static AT_UNLOAD: extern "C" fn() = at_unload;

/// All that happens at load: facts are noted that cannot be learnt later, and the main thread gets its hooks.
extern "C" fn at_load() {
    extern "C" fn main_thread_ends(_: *mut c_void) {
        begin_exit();
    }
    OBJECTS_AT_LOAD.store(super::dl::Object::count(), Relaxed);
    super::stderr::note_if_closed();
    super::cores::note_at_load();
    // `exit` destroys its thread's locals before it runs any handler, so this is the one hook
    // that is sure to come before a vendor library's static destructors.
    // SAFETY: plain system calls; the handler stays mapped, as the library is never unloaded.
    unsafe {
        if libc::syscall(libc::SYS_gettid) == libc::c_long::from(libc::getpid()) {
            __cxa_thread_atexit_impl(main_thread_ends, std::ptr::null_mut(), (&raw const FORKS).cast());
            super::last_thread::hook_this_thread();
        }
    }
}

/// A handler that is registered while the libraries are finalised runs after all of them.
extern "C" fn at_unload() {
    if let Some(hook) = EXIT_ENDS.get() {
        at_exit(*hook);
    }
}

/// How many objects were loaded before the program began to open more.
pub fn objects_at_load() -> usize {
    OBJECTS_AT_LOAD.load(Relaxed)
}

fn at_exit(hook: fn()) {
    extern "C" fn call(_: c_int, hook: *mut c_void) {
        // SAFETY: the data is the function pointer below.
        let hook = unsafe { std::mem::transmute::<*mut c_void, fn()>(hook) };
        let _ = std::panic::catch_unwind(hook);
    }
    // SAFETY: the handler matches the data.
    unsafe { on_exit(call, hook as *mut c_void) };
}

/// Has `hook` run, perhaps more than once, as soon as `exit` begins. Where a thread other than the
/// main one exits, it only precedes the handlers that exist now: call this again once there are more.
pub fn when_exit_begins(hook: fn()) {
    let _ = EXIT_BEGINS.set(Box::new(hook));
    at_exit(hook);
}

/// Runs the hook of [`when_exit_begins`].
pub(super) fn begin_exit() {
    EXIT_BEGINS.get().inspect(|hook| hook());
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

/// Makes `exit` skip the handlers and destructors that exist now, if `condition` holds by then.
/// C's streams are still flushed, and the hook of [`when_exit_ends`] still runs.
pub fn skip_earlier_exit_handlers_if(condition: &'static AtomicBool) {
    extern "C" fn leave(status: c_int, condition: *mut c_void) {
        // SAFETY: the data is the reference below.
        if unsafe { &*condition.cast::<AtomicBool>() }.load(SeqCst) {
            let _ = std::panic::catch_unwind(|| EXIT_ENDS.get().inspect(|hook| hook()));
            exit_now(status);
        }
    }
    // SAFETY: the handler matches the data.
    unsafe { on_exit(leave, std::ptr::from_ref(condition).cast_mut().cast()) };
}

/// Flushes C's streams and ends the process.
pub fn exit_now(status: c_int) -> ! {
    // SAFETY: null means every stream.
    unsafe {
        libc::fflush(std::ptr::null_mut());
        libc::_exit(status)
    }
}

/// Has `hook` run before every fork.
pub fn before_fork(hook: extern "C" fn()) {
    // SAFETY: the hook stays mapped, as the library is never unloaded.
    unsafe { libc::pthread_atfork(Some(hook), None, None) };
}

/// Runs `load`, which brings in a vendor's libraries, so that [`is_loading`] tells of it.
pub fn loading<T>(load: impl FnOnce() -> T) -> T {
    LOADING.store(true, SeqCst);
    let result = load();
    LOADING.store(false, SeqCst);
    result
}

/// Whether a vendor's libraries are being loaded. Their constructors hold the C library's locks much of that time.
pub fn is_loading() -> bool {
    LOADING.load(SeqCst)
}

/// Has `hook` run in the child after every fork. Another thread may have held any lock, so it must take none.
pub fn in_forked_child(hook: extern "C" fn()) {
    // SAFETY: the hook stays mapped, as the library is never unloaded.
    unsafe { libc::pthread_atfork(None, None, Some(hook)) };
}

/// Global state that a forked child does not inherit, since the threads that ran it, or held its
/// locks, are gone. Making it takes no lock, so it cannot deadlock with the loader's.
pub struct PerProcess<T> {
    current: AtomicPtr<(usize, T)>,
    make: fn() -> T,
}

impl<T: Send + Sync> PerProcess<T> {
    /// `make` runs at first use in each process, and perhaps on several threads at once.
    pub const fn new(make: fn() -> T) -> Self {
        Self { current: AtomicPtr::new(std::ptr::null_mut()), make }
    }

    /// This process's value, if it has been made.
    #[inline]
    pub fn existing(&self) -> Option<&T> {
        Self::if_current(self.current.load(Acquire))
    }

    #[inline]
    fn if_current<'a>(entry: *const (usize, T)) -> Option<&'a T> {
        // SAFETY: entries are published whole and never freed.
        unsafe { entry.as_ref() }.filter(|(forks, _)| *forks == FORKS.load(Relaxed)).map(|(_, value)| value)
    }

    /// This process's value.
    #[inline]
    pub fn get(&self) -> &T {
        self.existing().unwrap_or_else(|| self.create())
    }

    #[cold]
    fn create(&self) -> &T {
        static WATCHING: AtomicBool = AtomicBool::new(false);
        extern "C" fn count_fork() {
            FORKS.fetch_add(1, Relaxed);
        }
        if !WATCHING.swap(true, Relaxed) {
            in_forked_child(count_fork);
        }
        loop {
            let seen = self.current.load(Acquire);
            if let Some(value) = Self::if_current(seen) {
                return value;
            }
            let fresh = Box::into_raw(Box::new((FORKS.load(Relaxed), (self.make)())));
            if self.current.compare_exchange(seen, fresh, AcqRel, Acquire).is_err() {
                // SAFETY: nobody else has seen it.
                drop(unsafe { Box::from_raw(fresh) });
            }
        }
    }
}
