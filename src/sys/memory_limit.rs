//! What `ulimit -v` and `ulimit -d` leave of the process's memory.

/// A limit that counts what is mapped, whether or not it is used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    /// On every mapping.
    AddressSpace,
    /// On private, writable mappings.
    Data,
}

impl Limit {
    /// Both.
    pub const ALL: [Self; 2] = [Self::AddressSpace, Self::Data];

    /// The shell's command for it.
    pub const fn command(self) -> &'static str {
        match self {
            Self::AddressSpace => "ulimit -v",
            Self::Data => "ulimit -d",
        }
    }

    /// How much more may be mapped; `None` if there is no limit.
    pub fn room_bytes(self) -> Option<usize> {
        let (resource, key) = match self {
            Self::AddressSpace => (libc::RLIMIT_AS, "VmSize:"),
            Self::Data => (libc::RLIMIT_DATA, "VmData:"),
        };
        let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
        // SAFETY: the output is a local.
        unsafe { libc::getrlimit(resource, &mut limit) };
        if limit.rlim_cur == libc::RLIM_INFINITY {
            return None;
        }
        Some((limit.rlim_cur as usize).saturating_sub(used_bytes(key).unwrap_or(0)))
    }
}

/// One of the sizes in this process's `status` file.
fn used_bytes(key: &str) -> Option<usize> {
    let status = std::fs::read("/proc/thread-self/status").ok()?;
    let status = String::from_utf8_lossy(&status);
    let value = status.lines().find_map(|line| line.strip_prefix(key))?;
    let kibibytes: usize = value.split_whitespace().next()?.parse().ok()?;
    Some(kibibytes * 1024)
}
