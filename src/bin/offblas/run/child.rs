//! Standing between the program and whoever started us, without either noticing.

use super::witness::Witness;
use libc::{SIGCHLD, SIGTSTP, SIGTTIN, SIGTTOU, c_int};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitCode, ExitStatus};

/// These stop this process, so that the shell sees its job stop. Every other signal is the program's.
const STOPS: [c_int; 3] = [SIGTSTP, SIGTTIN, SIGTTOU];
/// A shell gives this plus the signal as the status of a program that was killed.
const KILLED_STATUS: c_int = 128;

/// How long the child runs between two calls of `meanwhile`.
const TICK: libc::timespec = libc::timespec { tv_sec: 1, tv_nsec: 0 };

/// A child that has ended.
pub struct Ended {
    pub pid: u32,
    pub status: ExitStatus,
}

/// Runs the child, passing on the signals that are sent to us and have not reached it too.
pub fn supervise(command: &mut Command, mut meanwhile: impl FnMut()) -> std::io::Result<Ended> {
    // SAFETY: plain system calls on initialised sets; those between fork and exec are async-signal-safe.
    unsafe {
        let (mut watched, mut before, mut info) = std::mem::zeroed();
        libc::sigfillset(&mut watched);
        STOPS.into_iter().for_each(|signal| _ = libc::sigdelset(&mut watched, signal));
        libc::sigprocmask(libc::SIG_BLOCK, &watched, &mut before);
        // Were this ignored, we could not wait.
        libc::signal(SIGCHLD, libc::SIG_DFL);
        command.pre_exec(move || {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            libc::sigprocmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
            Ok(())
        });
        let mut child = command.spawn()?;
        let (pid, mut witness) = (child.id() as libc::pid_t, Witness::start(command, watched).ok());
        loop {
            if let Some(status) = child.try_wait()? {
                return Ok(Ended { pid: child.id(), status });
            }
            let signal = libc::sigtimedwait(&watched, &mut info, &TICK);
            if signal < 0 {
                meanwhile();
            } else if signal != SIGCHLD {
                let was_for_the_job = witness.as_mut().is_some_and(|witness| witness.has_had(signal));
                let has_reached_it = was_for_the_job && libc::getpgid(pid) == libc::getpgrp();
                let is_from_another_process = info.si_code <= libc::SI_USER && info.si_pid() != libc::getpid();
                match (is_from_another_process && !has_reached_it, info.si_code) {
                    (true, libc::SI_QUEUE) => _ = libc::sigqueue(pid, signal, info.si_value()),
                    (true, _) => _ = libc::kill(pid, signal),
                    (false, _) => {}
                }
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
