//! Noticing that a watched range is being rewritten, before the program has paid a fault for each page.
//!
//! This only saves time: no result depends on it. A scan is made only once the process has had
//! enough faults to be worth one.

use super::kernel::page_bytes;
use super::register::{Register, Watched};
use std::time::Duration;

/// A rewrite is let run for about one part in so many of a range.
const TOLERATED_PARTS: usize = 32;
/// What a write to a protected page costs.
const FAULT: Duration = Duration::from_nanos(1700);
/// Waking more often than the first would itself cost a hundredth of a core.
const SHORTEST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(50);

fn tolerated_faults(watched: &Watched) -> usize {
    (watched.pages.len() / page_bytes()).div_ceil(TOLERATED_PARTS)
}

fn faults_so_far() -> usize {
    // SAFETY: zeros are a valid `rusage`, and it is the one output.
    unsafe {
        let mut usage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &mut usage);
        usage.ru_minflt as usize
    }
}

/// How long to sleep between looks; `None` if nothing is watched.
pub fn pause(register: &Register) -> Option<Duration> {
    let faults = register.all().iter().map(|watched| tolerated_faults(watched)).min()?;
    Some(FAULT.saturating_mul(faults.try_into().unwrap_or(u32::MAX)).clamp(SHORTEST_PAUSE, LONGEST_PAUSE))
}

/// The process's count of faults at the last look.
#[derive(Default)]
pub struct DirtyPagePoller {
    faults: usize,
}

impl DirtyPagePoller {
    /// Ends the watches that are due for a scan, and have been written.
    pub fn look(&mut self, register: &mut Register) {
        let now = faults_so_far();
        let before = std::mem::replace(&mut self.faults, now);
        let is_due = |watched: &Watched| before / tolerated_faults(watched) != now / tolerated_faults(watched);
        if let Some(kernel) = register.all().iter().find(|watched| is_due(watched)).map(|watched| watched.kernel)
            && kernel.is_open()
        {
            register.end(kernel, |watched| is_due(watched) && !kernel.is_unwritten(&watched.pages));
        }
    }
}
