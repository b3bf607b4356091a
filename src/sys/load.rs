//! All that happens at load: facts are noted that cannot be learnt later, and the main thread gets its hooks.

use super::{cores, last_thread, process, stderr, thread_names};

#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = at_load;

extern "C" fn at_load() {
    stderr::note_if_closed();
    cores::note_at_load();
    if thread_names::is_main() {
        process::hook_main_threads_exit();
        last_thread::hook_this_thread();
    }
}
