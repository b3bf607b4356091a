//! All that happens at load: facts are noted that cannot be learnt later, and the main thread gets its hooks.

use super::{cores, last_thread, process, stderr, thread_names};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

static PROCESS_AT_LOAD: AtomicU32 = AtomicU32::new(0);

#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = at_load;

extern "C" fn at_load() {
    PROCESS_AT_LOAD.store(std::process::id(), Relaxed);
    stderr::note_if_closed();
    cores::note_at_load();
    if thread_names::is_main() {
        process::hook_main_threads_exit();
        last_thread::hook_this_thread();
    }
}

/// Whether this process was forked from the one that loaded us.
pub fn is_forked() -> bool {
    PROCESS_AT_LOAD.load(Relaxed) != std::process::id()
}
