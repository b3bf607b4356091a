//! Which program this process is, where it runs and since when.

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

/// The process's start, among the fields of `/proc/self/stat` after its name.
const START_TIME_FIELD: usize = 19;
/// The kernel adds this to the path of an executable that has been replaced.
const DELETED: &str = " (deleted)";

fn file_name(path: &Path) -> Option<String> {
    Some(path.file_name()?.to_string_lossy().trim_end_matches(DELETED).into())
}

/// The file name by which the program was started, which may be a link's or a script's.
fn invoked_name() -> Option<String> {
    // SAFETY: this only reads the auxiliary vector.
    let path = unsafe { libc::getauxval(libc::AT_EXECFN) } as *const libc::c_char;
    // SAFETY: it is a C string at the top of the first stack, which lasts as long as the process.
    let path = (!path.is_null()).then(|| unsafe { CStr::from_ptr(path) })?;
    file_name(OsStr::from_bytes(path.to_bytes()).as_ref())
}

/// The file name by which the program was started, and then that of its executable if it is another.
pub fn program_names() -> Vec<String> {
    let executable = std::env::current_exe().ok().and_then(|path| file_name(&path));
    let mut names: Vec<_> = invoked_name().into_iter().chain(executable).collect();
    names.dedup();
    names
}

/// Whether the program runs with other rights than whoever started it, as a set-uid one does.
pub fn is_privileged() -> bool {
    // SAFETY: this only reads the auxiliary vector.
    unsafe { libc::getauxval(libc::AT_SECURE) != 0 }
}

/// The name of this machine.
pub fn hostname() -> String {
    // SAFETY: all zeros is a valid structure of empty strings, and `uname` ends each that it writes.
    unsafe {
        let mut names: libc::utsname = std::mem::zeroed();
        libc::uname(&mut names);
        CStr::from_ptr(names.nodename.as_ptr()).to_string_lossy().into_owned()
    }
}

/// How long this process has run, to a clock tick.
pub fn age() -> Option<Duration> {
    let stat = std::fs::read("/proc/self/stat").ok()?;
    let stat = String::from_utf8_lossy(&stat);
    let start_ticks: f64 = stat.rsplit_once(')')?.1.split_whitespace().nth(START_TIME_FIELD)?.parse().ok()?;
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the output is a local.
    let ticks_per_second = unsafe {
        libc::clock_gettime(libc::CLOCK_BOOTTIME, &mut now);
        libc::sysconf(libc::_SC_CLK_TCK)
    };
    let now_seconds = now.tv_sec as f64 + now.tv_nsec as f64 * 1e-9;
    Duration::try_from_secs_f64(now_seconds - start_ticks / ticks_per_second as f64).ok()
}

/// When this process began. Without `/proc`, it is taken to be now.
pub fn started() -> SystemTime {
    SystemTime::now() - age().unwrap_or_default()
}
