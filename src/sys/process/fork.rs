//! Running code after `fork`.

/// Has `hook` run in the child after every fork. Another thread may have held any lock, so it must take none.
pub fn in_forked_child(hook: extern "C" fn()) {
    // SAFETY: the hook stays mapped, as the library is never unloaded.
    unsafe { libc::pthread_atfork(None, None, Some(hook)) };
}
