//! Running code around `fork`, and telling when a fork would be unsafe.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

static LOADING: AtomicBool = AtomicBool::new(false);

/// Has `hook` run before every fork.
pub fn before_fork(hook: extern "C" fn()) {
    // SAFETY: the hook stays mapped, as the library is never unloaded.
    unsafe { libc::pthread_atfork(Some(hook), None, None) };
}

/// Has `hook` run in the child after every fork. Another thread may have held any lock, so it must take none.
pub fn in_forked_child(hook: extern "C" fn()) {
    // SAFETY: the hook stays mapped, as the library is never unloaded.
    unsafe { libc::pthread_atfork(None, None, Some(hook)) };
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
