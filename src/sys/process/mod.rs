//! Fork and exit.

mod exit;
mod fork;
mod per_process;

pub(super) use exit::{begin_exit, hook_main_threads_exit};
pub use exit::{exit_now, is_exiting, note_exit, skip_earlier_exit_handlers_if, when_exit_begins, when_exit_ends};
pub use fork::{apart_from_forks, before_fork, in_forked_child, take_turns_with_forks};
pub use per_process::PerProcess;
