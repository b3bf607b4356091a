//! The limits of `ulimit` under which a device may not start.

const LIMITS: [(libc::__rlimit_resource_t, &str); 3] =
    [(libc::RLIMIT_AS, "ulimit -v"), (libc::RLIMIT_DATA, "ulimit -d"), (libc::RLIMIT_FSIZE, "ulimit -f")];

/// The shell's commands for those of them that are set. The last counts shared memory as a file.
pub fn on_memory() -> impl Iterator<Item = &'static str> {
    LIMITS.into_iter().filter_map(|(resource, command)| {
        let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
        // SAFETY: the output is a local.
        unsafe { libc::getrlimit(resource, &mut limit) };
        (limit.rlim_cur != libc::RLIM_INFINITY).then_some(command)
    })
}
