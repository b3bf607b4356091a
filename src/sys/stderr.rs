//! Messages, on a stderr that may be closed, full or locked by a thread that a fork left behind.

use super::{process, signals};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// How long a full stderr may hold up the program, once.
const TIMEOUT_MILLISECONDS: libc::c_int = 1000;

static UNUSABLE: AtomicBool = AtomicBool::new(false);

/// If the program starts without a stderr, descriptor 2 will be one of its data files.
pub(super) fn note_if_closed() {
    // SAFETY: this only asks about a descriptor; `errno` is put back.
    unsafe {
        let errno = *libc::__errno_location();
        UNUSABLE.store(libc::fcntl(libc::STDERR_FILENO, libc::F_GETFD) < 0, Relaxed);
        *libc::__errno_location() = errno;
    }
}

/// Writes `text`, or drops it. A stderr that takes nothing for a second is not tried again.
pub fn write(text: &str) {
    signals::without_write_signals(|| {
        // A pipe that polls as writable has room for this much.
        for chunk in text.as_bytes().chunks(libc::PIPE_BUF) {
            if UNUSABLE.load(Relaxed) {
                return;
            }
            let mut stderr = libc::pollfd { fd: libc::STDERR_FILENO, events: libc::POLLOUT, revents: 0 };
            // SAFETY: the list is this one valid `pollfd`.
            let timed_out = unsafe { libc::poll(&mut stderr, 1, TIMEOUT_MILLISECONDS) } == 0;
            if timed_out {
                UNUSABLE.store(true, Relaxed);
                return;
            }
            // SAFETY: the pointer and the length are those of one slice.
            unsafe { libc::write(libc::STDERR_FILENO, chunk.as_ptr().cast(), chunk.len()) };
        }
    });
}

/// Says why the process cannot go on, and ends it with status 1.
pub fn fatal(message: impl std::fmt::Display) -> ! {
    write(&format!("offblas: {message}\n"));
    process::exit_now(1)
}

struct Logger(env_filter::Filter);

impl log::Log for Logger {
    fn enabled(&self, metadata: &log::Metadata) -> bool {
        self.0.enabled(metadata)
    }

    fn log(&self, record: &log::Record) {
        if self.0.matches(record) {
            write(&format!("offblas: {}\n", record.args()));
        }
    }

    fn flush(&self) {}
}

/// Sends `log`'s records to stderr: warnings, and what an `env_logger` filter adds or takes away.
pub fn start_logging(filter: Option<&str>) {
    let mut builder = env_filter::Builder::new();
    let _ = builder.filter_level(log::LevelFilter::Warn).try_parse(filter.unwrap_or(""));
    let logger = Box::leak(Box::new(Logger(builder.build())));
    if log::set_logger(logger).is_ok() {
        log::set_max_level(logger.0.filter());
    }
}
