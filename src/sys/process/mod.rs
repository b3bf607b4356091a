//! Fork and exit.

mod exit;
mod fork;
mod per_process;

pub(super) use exit::{begin_exit, hook_main_threads_exit};
pub use exit::{exit_now, is_exiting, note_exit, when_exit_begins, when_exit_ends};
pub use fork::in_forked_child;
pub use per_process::PerProcess;
