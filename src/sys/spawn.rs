//! Starting a process that the program does not see.
//!
//! Every child that has called `exec` raises `SIGCHLD` and is there for `wait`. So it is started by an intermediate
//! process, which has not, and which ends at once. None of the program's fork handlers runs, and none of its memory is
//! copied.

use libc::{c_char, c_int, c_void, pid_t};
use std::ffi::{CString, OsStr};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;

/// The intermediate process needs no more than `posix_spawn` does, and the loader to bind that.
const STACK_BYTES: usize = 256 << 10;
/// The lowest descriptor after the standard three.
const FIRST_OTHER: c_int = 3;
/// Where descriptors must be closed one by one, there are taken to be none above this.
const MOST_DESCRIPTORS: libc::c_long = 1 << 20;

/// A program to run.
pub struct Command {
    program: CString,
    arguments: Vec<CString>,
    environment: Vec<CString>,
}

impl Command {
    /// The first argument is the name that the program goes by. Each entry of the environment is `NAME=value`.
    pub fn new<A: AsRef<OsStr>, E: AsRef<OsStr>>(
        program: &OsStr,
        arguments: &[A],
        environment: &[E],
    ) -> io::Result<Self> {
        let c_string = |text: &OsStr| CString::new(text.as_bytes());
        Ok(Self {
            program: c_string(program)?,
            arguments: arguments.iter().map(|text| c_string(text.as_ref())).collect::<Result<_, _>>()?,
            environment: environment.iter().map(|text| c_string(text.as_ref())).collect::<Result<_, _>>()?,
        })
    }
}

/// Closes this thread's descriptors from `first` on. It allocates nothing.
///
/// # Safety
/// Nothing that shares them uses any of those again.
pub unsafe fn close_from(first: c_int) {
    // SAFETY: nobody uses these descriptors again. Linux has had the first call since 5.9.
    unsafe {
        if libc::syscall(libc::SYS_close_range, first, c_int::MAX, 0) != 0 {
            (first..libc::sysconf(libc::_SC_OPEN_MAX).min(MOST_DESCRIPTORS) as c_int)
                .for_each(|open| _ = libc::close(open));
        }
    }
}

/// Gives this thread, and those that it starts, an empty table of descriptors. The program then cannot close what they
/// open, nor does a forked child inherit it. A sandbox may refuse this on a kernel before 5.9, and they stay shared.
///
/// # Safety
/// Those threads use no descriptor that they have not opened since, not even stderr.
pub unsafe fn leave_the_programs_descriptors() {
    // SAFETY: each call closes only descriptors of the new table, which no thread uses.
    unsafe {
        if libc::syscall(libc::SYS_close_range, 0, c_int::MAX, libc::CLOSE_RANGE_UNSHARE) != 0
            && libc::unshare(libc::CLONE_FILES) == 0
        {
            close_from(0);
        }
    }
}

/// Whether orphans become this process's children, as they do the first process's in a container.
fn adopts_orphans() -> bool {
    let mut is_subreaper: c_int = 0;
    // SAFETY: the output is a local.
    unsafe { libc::prctl(libc::PR_GET_CHILD_SUBREAPER, &mut is_subreaper) };
    is_subreaper != 0 || std::process::id() == 1
}

/// What the intermediate process is to do.
struct Order<'a> {
    program: *const c_char,
    arguments: Vec<*mut c_char>,
    environment: Vec<*mut c_char>,
    actions: libc::posix_spawn_file_actions_t,
    attributes: libc::posix_spawnattr_t,
    /// Whether it must go on being the parent.
    stays: bool,
    tell: &'a dyn Fn(io::Result<pid_t>),
}

/// Returns once a child has ended. The two processes share an `errno`, so that is not relied on.
fn wait_for(pid: pid_t, flags: c_int) {
    // SAFETY: null asks for no output.
    let wait = |flags: c_int| unsafe { libc::syscall(libc::SYS_wait4, pid, 0_usize, flags, 0_usize) };
    while wait(flags) < 0 && wait(flags | libc::WNOHANG) == 0 {}
}

extern "C" fn intermediate(order: *mut c_void) -> c_int {
    // SAFETY: this is the order below. Its thread waits until this process ends.
    let order = unsafe { &*order.cast::<Order>() };
    let (mut pid, Order { program, arguments, environment, actions, attributes, .. }) = (0, order);
    // SAFETY: both lists are of C strings and end with null, and the two structures have been initialised.
    let error =
        unsafe { libc::posix_spawn(&mut pid, *program, actions, attributes, arguments.as_ptr(), environment.as_ptr()) };
    (order.tell)(if error == 0 { Ok(pid) } else { Err(io::Error::from_raw_os_error(error)) });
    if order.stays && error == 0 {
        // SAFETY: this process has its own copy of the descriptors, and uses none of them again.
        unsafe { close_from(0) };
        wait_for(pid, 0);
    }
    0
}

/// Starts a program in a session of its own, with default signal handlers and this thread's mask. `streams` are its
/// stdin, stdout and stderr, and it must close any other descriptor that it finds.
///
/// `tell` is called once with the outcome. That may be in another process, so it must neither allocate nor lock. This
/// function may not return until the program has ended.
pub fn detached(command: &Command, streams: [BorrowedFd; 3], tell: &dyn Fn(io::Result<pid_t>)) {
    assert!(streams.iter().all(|stream| stream.as_raw_fd() >= FIRST_OTHER), "one would overwrite another");
    let list =
        |texts: &[CString]| texts.iter().map(|text| text.as_ptr().cast_mut()).chain([std::ptr::null_mut()]).collect();
    let mut stack = vec![0_u128; STACK_BYTES / size_of::<u128>()];
    // SAFETY: the structures are initialised before their use. The stack and the order outlive the intermediate
    // process, since this thread waits for that to end.
    unsafe {
        let mut order = Order {
            program: command.program.as_ptr(),
            arguments: list(&command.arguments),
            environment: list(&command.environment),
            actions: std::mem::zeroed(),
            attributes: std::mem::zeroed(),
            stays: adopts_orphans(),
            tell,
        };
        libc::posix_spawn_file_actions_init(&mut order.actions);
        for (number, stream) in (0..).zip(streams) {
            libc::posix_spawn_file_actions_adddup2(&mut order.actions, stream.as_raw_fd(), number);
        }
        let mut all = std::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::posix_spawnattr_init(&mut order.attributes);
        libc::posix_spawnattr_setsigdefault(&mut order.attributes, &all);
        libc::posix_spawnattr_setflags(
            &mut order.attributes,
            libc::POSIX_SPAWN_SETSID | libc::POSIX_SPAWN_SETSIGDEF as i16,
        );

        // The flags name no signal for its end, which also hides it from a plain `wait`. A thread that `CLONE_VFORK`
        // had suspended for long would hold up the program's `setuid`, but valgrind knows no other way.
        let flags = if order.stays { libc::CLONE_VM } else { libc::CLONE_VM | libc::CLONE_VFORK };
        match libc::clone(intermediate, stack.as_mut_ptr_range().end.cast(), flags, (&raw mut order).cast()) {
            ..0 => tell(Err(io::Error::last_os_error())),
            pid => wait_for(pid, libc::__WCLONE),
        }
        libc::posix_spawn_file_actions_destroy(&mut order.actions);
    }
}
