//! Standing between the program and whoever started us, without either noticing.

use libc::{SIGALRM, SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU, c_int};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitCode, ExitStatus};

/// The signals with which a user or a batch system ends or warns a job.
const FORWARDED: [c_int; 8] = [SIGALRM, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU];
/// A shell gives this plus the signal as the status of a program that was killed.
const KILLED_STATUS: c_int = 128;

/// How long the child runs between two calls of `meanwhile`.
const TICK: libc::timespec = libc::timespec { tv_sec: 1, tv_nsec: 0 };

/// A child that has ended.
pub struct Ended {
    pub pid: u32,
    pub status: ExitStatus,
}

/// Runs the child, passing on the signals that are sent to us. Those from the terminal reach it anyway.
pub fn supervise(command: &mut Command, mut meanwhile: impl FnMut()) -> std::io::Result<Ended> {
    // SAFETY: plain system calls on initialised sets; those between fork and exec are async-signal-safe.
    unsafe {
        let (mut watched, mut before, mut info) = std::mem::zeroed();
        for signal in FORWARDED.into_iter().chain([SIGCHLD]) {
            libc::sigaddset(&mut watched, signal);
        }
        libc::sigprocmask(libc::SIG_BLOCK, &watched, &mut before);
        // Were this ignored, we could not wait.
        libc::signal(SIGCHLD, libc::SIG_DFL);
        command.pre_exec(move || {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            libc::sigprocmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
            Ok(())
        });
        let mut child = command.spawn()?;
        loop {
            if let Some(status) = child.try_wait()? {
                return Ok(Ended { pid: child.id(), status });
            }
            let signal = libc::sigtimedwait(&watched, &mut info, &TICK);
            if signal < 0 {
                meanwhile();
            }
            let is_from_a_process = info.si_code <= libc::SI_USER;
            if FORWARDED.contains(&signal) && is_from_a_process {
                libc::kill(child.id() as libc::pid_t, signal);
            }
        }
    }
}

/// Ends as the child did, by its signal if it had one.
pub fn end_as(status: ExitStatus) -> ExitCode {
    if let Some(signal) = status.signal() {
        // SAFETY: plain system calls on an initialised set.
        unsafe {
            libc::prctl(libc::PR_SET_DUMPABLE, 0);
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
            libc::sigprocmask(libc::SIG_SETMASK, &std::mem::zeroed(), std::ptr::null_mut());
        }
    }
    ExitCode::from(status.code().or(status.signal().map(|signal| KILLED_STATUS + signal)).unwrap_or(1) as u8)
}
