//! The state of the process, and a watch as its owner holds it.

use super::kernel::{Kernel, page_bytes};
use super::mappings::common;
use super::poller::{self, DirtyPagePoller};
use super::refusal::{Declined, Refusal};
use super::register::{Register, Watched};
use super::{hazards, self_check};
use crate::sys::dl::Object;
use crate::sys::process::PerProcess;
use crate::sys::{lock, threads};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

/// A look for hazards is believed for this long, or for so many times its own length if that is more.
const LOOK_LIFETIME: Duration = Duration::from_secs(1);
const LIFETIME_PER_LOOK: u32 = 200;
/// What one thread scans at a time: 10 us of work.
const SCAN_BYTES: usize = 32 << 20;

static WATCHING: PerProcess<Watching> = PerProcess::new(Watching::default);

#[derive(Default)]
struct Watching {
    state: Mutex<State>,
    /// Wakes the poller.
    has_watches: Condvar,
}

/// The last look for hazards.
struct Look {
    found: Result<(), Refusal>,
    expires: Instant,
    /// A library that is loaded later outdates it.
    objects: usize,
}

#[derive(Default)]
struct State {
    /// `None` until the first use. A refusal here is for good.
    kernel: Option<Result<Kernel, Refusal>>,
    look: Option<Look>,
    register: Register,
    has_poller: bool,
}

impl State {
    /// The kernel, with both descriptors open.
    fn kernel(&mut self) -> Result<Kernel, Refusal> {
        let first = || hazards::not_forked().and_then(|()| Kernel::open()).and_then(self_check::passed);
        let kernel = self.kernel.get_or_insert_with(first).clone()?;
        if kernel.is_open() {
            return Ok(kernel);
        }
        log::info!("the program has closed a descriptor of ours; what was kept is dropped");
        let reopened = kernel.reopened();
        match reopened {
            Ok(kernel) => self.register.end(kernel, |_| true),
            Err(_) => _ = self.register.remove(|_| true),
        }
        self.kernel.insert(reopened).clone()
    }

    /// The same, if there is no hazard. One ends every watch.
    fn cleared_kernel(&mut self) -> Result<Kernel, Refusal> {
        let kernel = self.kernel()?;
        let (now, objects) = (Instant::now(), Object::count());
        self.look.take_if(|look| look.expires <= now || look.objects != objects);
        let look = self.look.get_or_insert_with(|| {
            let found = hazards::none(kernel.faults.number());
            Look { found, expires: now + LOOK_LIFETIME.max(LIFETIME_PER_LOOK * now.elapsed()), objects }
        });
        look.found.clone().map(|()| kernel).inspect_err(|_| self.register.end(kernel, |_| true))
    }

    fn end(&mut self, is_over: impl Fn(&Watched) -> bool) {
        if self.register.all().iter().any(|watched| is_over(watched))
            && let Ok(kernel) = self.kernel()
        {
            self.register.end(kernel, is_over);
        }
    }
}

impl Watching {
    /// The life of the poller's thread.
    fn stand_guard(&self) {
        let (mut poller, mut state) = (DirtyPagePoller::default(), lock(&self.state));
        loop {
            state = match poller::pause(&state.register) {
                Some(pause) => self.has_watches.wait_timeout(state, pause).unwrap_or_else(PoisonError::into_inner).0,
                None => self.has_watches.wait(state).unwrap_or_else(PoisonError::into_inner),
            };
            poller.look(&mut state.register);
        }
    }
}

/// Whether this process can watch its memory now. The first call opens and checks the mechanism.
pub fn availability() -> Result<(), Refusal> {
    lock(&WATCHING.get().state).cleared_kernel().map(drop)
}

/// Why nothing is watched, as far as this process has found out. This opens nothing.
pub fn refusal() -> Option<Refusal> {
    let state = lock(&WATCHING.get().state);
    match &state.kernel {
        None => hazards::not_forked().err(),
        Some(Err(refusal)) => Some(refusal.clone()),
        Some(Ok(_)) => state.look.as_ref()?.found.clone().err(),
    }
}

/// Ends every watch for good, since a write has gone unseen.
pub fn give_up() {
    let mut state = lock(&WATCHING.get().state);
    state.end(|_| true);
    if !matches!(state.kernel.replace(Err(Refusal::Bypassed)), Some(Err(_))) {
        log::warn!("{}; keeping nothing on the device from now on.", Refusal::Bypassed);
    }
}

/// Ends the watches that reach into `bytes`, which we are about to write. A device's copy would
/// not be seen, and the host's would be slow.
pub fn before_writing(bytes: &Range<usize>) {
    if let Some(watching) = WATCHING.existing() {
        lock(&watching.state).end(|watched| common(&watched.pages, bytes).is_some());
    }
}

/// Whole pages that are being watched, until this is dropped.
pub struct Watch {
    watched: Arc<Watched>,
    /// A child's copies of the descriptors still tell of the parent's memory.
    process: u32,
}

impl Watch {
    /// Begins to watch. Whatever is read from the pages after this is current for as long as they are unwritten.
    pub fn start(pages: Range<usize>) -> Result<Self, Declined> {
        let watching = WATCHING.get();
        let mut state = lock(&watching.state);
        let kernel = state.cleared_kernel()?;
        let watched = state.register.add(kernel, pages)?;
        // What was pinned until this moment can be written unseen.
        state.look = None;
        state.cleared_kernel()?;
        if !std::mem::replace(&mut state.has_poller, true)
            && let Err(error) = threads::spawn("offblas-poller", || watching.stand_guard())
        {
            log::info!("cannot start a thread ({error}); rewriting a kept matrix will be slow");
        }
        watching.has_watches.notify_one();
        Ok(Self { watched, process: std::process::id() })
    }

    /// Its pages.
    pub fn pages(&self) -> &Range<usize> {
        &self.watched.pages
    }

    pub(super) fn kernel(&self) -> Kernel {
        self.watched.kernel
    }

    /// Whether it is known to be over. This asks nothing of the kernel.
    pub fn has_ended(&self) -> bool {
        !self.watched.is_live()
    }

    /// Whether those of its pages that reach into `bytes` are as they were at the start.
    /// `for_each` calls its second argument with each number below its first, on any threads.
    pub fn is_unwritten(&self, bytes: &Range<usize>, for_each: impl FnOnce(usize, &(dyn Fn(usize) + Sync))) -> bool {
        if self.process != std::process::id() || availability().is_err() || self.has_ended() {
            return false;
        }
        let (kernel, page) = (self.kernel(), page_bytes());
        let outer_pages = bytes.start / page * page..bytes.end.next_multiple_of(page);
        let Some(pages) = common(self.pages(), &outer_pages) else { return true };
        let is_written = AtomicBool::new(false);
        for_each(pages.len().div_ceil(SCAN_BYTES), &|index| {
            let start = pages.start + index * SCAN_BYTES;
            if !is_written.load(Relaxed) && !kernel.is_unwritten(&(start..pages.end.min(start + SCAN_BYTES))) {
                is_written.store(true, Relaxed);
            }
        });
        // A new mapping in this place may have been protected by the program's own userfaultfd.
        !is_written.into_inner() && kernel.register(&pages).is_ok() && !self.has_ended()
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        if self.process == std::process::id() && !self.has_ended() {
            lock(&WATCHING.get().state).end(|watched| std::ptr::eq(watched, &*self.watched));
        }
    }
}
