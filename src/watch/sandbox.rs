//! A sandbox may answer a system call by killing the process, so a child tries it first.

use super::descriptor::succeeded;
use libc::{c_int, c_void};
use std::io;

/// The child makes two system calls.
const STACK_WORDS: usize = 1024;

/// Runs `attempt` in a child if this thread has a seccomp filter, and fails if that is killed.
/// The child shares our memory, so `attempt` must do no more than make a system call.
pub fn survives(attempt: fn()) -> io::Result<()> {
    extern "C" fn child(attempt: *mut c_void) -> c_int {
        // SAFETY: the limit is the child's own, and the argument is the `fn()` below, whose thread waits.
        unsafe {
            libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
            (*attempt.cast::<fn()>())();
        }
        0
    }
    // SAFETY: this only reads the thread's mode.
    if unsafe { libc::prctl(libc::PR_GET_SECCOMP) } <= 0 {
        return Ok(());
    }
    let (mut stack, mut status) = (vec![0_u128; STACK_WORDS], 0);
    // With no signal named in the flags, the program gets no SIGCHLD, and its `wait` does not see the child.
    let flags = libc::CLONE_VM | libc::CLONE_VFORK;
    // SAFETY: the child has a stack of its own, and has ended when `clone` returns.
    unsafe {
        let top = stack.as_mut_ptr_range().end.cast();
        let id = succeeded(libc::clone(child, top, flags, (&raw const attempt).cast_mut().cast()))?;
        while libc::waitpid(id, &mut status, libc::__WCLONE) < 0 {
            let error = io::Error::last_os_error();
            if error.kind() != io::ErrorKind::Interrupted {
                return Err(error);
            }
        }
    }
    if libc::WIFEXITED(status) { Ok(()) } else { Err(io::Error::other("it kills a process that asks")) }
}
