//! Ending the process with the program's last thread.
//!
//! A process whose main thread has left by `pthread_exit` ends with its last thread. Ours, and those
//! that vendors' libraries start, never end and take no signal. So one thread of the program carries
//! a hook, the main one where possible, and from its end on a watcher looks for the others.

use super::signals::Mask;
use super::{deferral, paths, process, thread_start};
use libc::c_void;
use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

/// Nothing tells of another thread's end. The watcher looks soon, and then ever less often.
const FIRST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);
/// How the names of our threads begin, which vendors' threads inherit; and how those begin that
/// the CUDA driver gives to its own.
const NOT_THE_PROGRAMS: [&str; 3] = ["offblas-", "cuda-EvtHandlr", "cuda0"];
/// No process has this id.
const NO_PROCESS: u32 = 0;

// Each holds the id of the process of which it is true, so that in a forked child none is.
/// A living thread carries the hook.
static HOOKED: AtomicU32 = AtomicU32::new(NO_PROCESS);
/// A thread of ours has been started.
static SPAWNED: AtomicU32 = AtomicU32::new(NO_PROCESS);
/// The watcher has been started.
static WATCHED: AtomicU32 = AtomicU32::new(NO_PROCESS);

/// Puts the hook on the calling thread, unless another has it.
pub(super) fn hook_this_thread() {
    let process = std::process::id();
    if WATCHED.load(SeqCst) == process || HOOKED.swap(process, SeqCst) == process {
        return;
    }
    let mut key = 0;
    // A key's destructor, unlike a thread-local's, runs at the main thread's `pthread_exit` and not at `exit`.
    // SAFETY: the destructor stays mapped, as the library is never unloaded. It ignores the value.
    unsafe {
        if libc::pthread_key_create(&mut key, Some(thread_ends)) == 0 {
            libc::pthread_setspecific(key, (&raw const HOOKED).cast());
        }
    }
}

/// Comes before a thread of ours is started.
pub(super) fn note_spawn() {
    // The first is always started by a thread of the program; a later one may be started by ours.
    if SPAWNED.swap(std::process::id(), SeqCst) != std::process::id() {
        hook_this_thread();
    }
}

extern "C" fn thread_ends(_: *mut c_void) {
    let process = std::process::id();
    HOOKED.store(NO_PROCESS, SeqCst);
    // A handler may have jumped out of its last call.
    deferral::set_in_a_call(false);
    if SPAWNED.load(SeqCst) != process || WATCHED.swap(process, SeqCst) == process {
        return;
    }
    let mask = Mask::of_this_thread();
    if let Err(error) = thread_start::start("offblas-end", move || watch(mask)) {
        log::warn!("cannot start a thread ({error}); this process will end only by exit, not with its last thread.");
    }
}

fn watch(programs_mask: Mask) {
    let mut pause = FIRST_PAUSE;
    loop {
        match program_has_ended() {
            Ok(true) => break,
            Ok(false) => {}
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
                return log::warn!("/proc is missing; this process will end only by exit, not with its last thread.");
            }
            // The program may have used up its descriptors for now.
            Err(_) => {}
        }
        std::thread::sleep(pause);
        pause = LONGEST_PAUSE.min(2 * pause);
    }
    // This thread now does what the program's last one would have, and takes signals as that did.
    programs_mask.apply();
    process::begin_exit();
    // SAFETY: no thread of the program is left to call it too.
    unsafe { libc::exit(0) }
}

/// One value of a `status` file of `/proc`.
fn field<'a>(status: &'a str, key: &str) -> &'a str {
    status.lines().find_map(|line| line.strip_prefix(key)).unwrap_or_default().trim()
}

fn status(task: &Path) -> std::io::Result<String> {
    std::fs::read(task.join("status")).map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}

fn program_has_ended() -> std::io::Result<bool> {
    let process = Path::new("/proc/self");
    // The main thread stays as a zombie for as long as any other lives.
    let main = status(process)?;
    let main_is_zombie = field(&main, "State:").starts_with('Z');
    if !main_is_zombie {
        return Ok(false);
    }
    let is_guest = |task: &Path| {
        status(task).is_ok_and(|status| {
            let name = field(&status, "Name:");
            name != field(&main, "Name:") && NOT_THE_PROGRAMS.iter().any(|prefix| name.starts_with(prefix))
        })
    };
    let mut guests = paths::list(process.join("task"));
    guests.retain(|task| is_guest(task));
    // A listing may miss threads that come and go, but the kernel's count does not. Guests that were
    // there before it and after it are in it.
    let counted = field(&status(process)?, "Threads:").parse();
    Ok(counted == Ok(guests.len() + 1) && guests.iter().all(|task| is_guest(task)))
}
