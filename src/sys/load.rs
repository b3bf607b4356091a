//! All that happens at load: facts are noted that cannot be learnt later, and the main thread gets its hooks.

use super::dl::Object;
use super::{cores, last_thread, process, stderr};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

static OBJECTS_AT_LOAD: AtomicUsize = AtomicUsize::new(0);

#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = at_load;

extern "C" fn at_load() {
    OBJECTS_AT_LOAD.store(Object::count(), Relaxed);
    stderr::note_if_closed();
    cores::note_at_load();
    if is_main_thread() {
        process::hook_main_threads_exit();
        last_thread::hook_this_thread();
    }
}

fn is_main_thread() -> bool {
    // SAFETY: these two system calls take no argument and cannot fail.
    unsafe { libc::syscall(libc::SYS_gettid) == libc::c_long::from(libc::getpid()) }
}

/// How many objects were loaded before the program began to open more.
pub fn objects_at_load() -> usize {
    OBJECTS_AT_LOAD.load(Relaxed)
}
