//! Telling our threads from the program's by their names, which the threads that they start inherit.

/// The name of the thread that opens the devices.
pub const START: &str = "offblas-start";
/// The name of each device's thread.
pub const DEVICE: &str = "offblas-device";

/// The kernel's room for a thread's name, with its final zero.
const NAME_BYTES: usize = 16;

/// Whether this thread is one of ours, or one that a vendor's library has started from one, and
/// so has inherited its name.
pub fn is_ours() -> bool {
    let mut name = [0_u8; NAME_BYTES];
    // SAFETY: the buffer has the size that `PR_GET_NAME` asks for.
    unsafe { libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr()) };
    [START, DEVICE].iter().any(|ours| name.strip_prefix(ours.as_bytes()).is_some_and(|rest| rest[0] == 0))
}

/// Whether this is the thread that the process began with.
pub fn is_main() -> bool {
    // SAFETY: these two system calls take no argument and cannot fail.
    unsafe { libc::syscall(libc::SYS_gettid) == libc::c_long::from(libc::getpid()) }
}

/// Gives this thread a name, of which the kernel keeps 15 bytes.
pub fn set(name: &str) {
    let mut bytes = [0_u8; NAME_BYTES];
    bytes[..NAME_BYTES - 1].iter_mut().zip(name.bytes()).for_each(|(to, byte)| *to = byte);
    // SAFETY: the buffer is a C string.
    unsafe { libc::prctl(libc::PR_SET_NAME, bytes.as_ptr()) };
}
