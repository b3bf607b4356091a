//! The settings of this process, and what a wrong one does to it.

use super::Settings;
use crate::sys::{identity, stderr, threads};
use once_cell::race::OnceBox;
use std::ffi::OsString;

// A race, not a lock: a caller may hold the loader's lock, or fork while another thread is reading them.
static SETTINGS: OnceBox<Settings> = OnceBox::new();

/// This process's settings. The first call reads them, starts the log and reports what is wrong.
#[inline]
pub fn settings() -> &'static Settings {
    SETTINGS.get().unwrap_or_else(read)
}

#[cold]
fn read() -> &'static Settings {
    let settings = Box::new(Settings::from_environment());
    stderr::start_logging(settings.log.as_deref());
    threads::limit(settings.threads.unwrap_or(usize::MAX));
    let won_the_race = SETTINGS.set(settings).is_ok();
    let settings = SETTINGS.get().expect("it was set just above");
    if won_the_race {
        for problem in &settings.problems {
            settings.complain(problem);
        }
    }
    settings
}

impl Settings {
    /// Reads this process's settings. A set-uid program takes none, from its invoker or from a file.
    pub fn from_environment() -> Self {
        Self::for_program(identity::program_names)
    }

    /// The settings that a program with these names would have here. They are asked for only if there is a file.
    pub fn for_program(names: impl FnOnce() -> Vec<String>) -> Self {
        if identity::is_privileged() {
            return Self::parse::<&str, &str>([]);
        }
        let text = |value: OsString| value.to_string_lossy().into_owned();
        Self::load(std::env::vars_os().map(|(name, value)| (text(name), text(value))), names)
    }

    /// Warns of a bad setting or an unusable back end, or under `OFFBLAS_STRICT` ends the process.
    pub fn complain(&self, message: impl std::fmt::Display) {
        if self.strict {
            stderr::fatal(format_args!("OFFBLAS_STRICT stops the program at this: {message}"));
        }
        log::warn!("{message}");
    }
}
