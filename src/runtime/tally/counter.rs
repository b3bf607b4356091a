//! The count of one routine's calls from one group of callers.

use super::stats;
use crate::report::{CountPage, Counts};
use std::fmt::Display;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

/// No thread has a cell here, so the stub passes every call on to [`Counter::add`].
static UNUSED: CountPage = CountPage::unused();

fn unused() -> *mut CountPage {
    (&raw const UNUSED).cast_mut()
}

/// To the entry stub, a pointer to the threads' cells. It gets a page of its own at its first call.
#[repr(transparent)]
pub struct Counter(AtomicPtr<CountPage>);

impl Default for Counter {
    fn default() -> Self {
        Self(AtomicPtr::new(unused()))
    }
}

impl Counter {
    fn page(&self) -> &CountPage {
        // SAFETY: pages are published whole and never freed, and from then on only their atomics change.
        unsafe { &*self.0.load(Acquire) }
    }

    /// Counts calls of `routine`. `host_blas` names the library that serves it.
    #[inline]
    pub fn add(&self, counts: Counts, routine: impl Display, host_blas: impl FnOnce() -> String) {
        if self.0.load(Acquire) == unused() {
            self.open(&routine, &host_blas());
        }
        self.page().add(counts);
    }

    #[cold]
    fn open(&self, routine: &dyn Display, host_blas: &str) {
        let page = stats::count_page();
        page.label(routine, host_blas);
        // If another thread has been quicker, ours stays empty.
        let _ = self.0.compare_exchange(unused(), page, AcqRel, Acquire);
    }

    /// The calls so far.
    pub fn counts(&self) -> Counts {
        self.page().counts()
    }

    /// Starts a forked child's count from nothing, and leaves the page to the parent.
    pub fn forget(&self) {
        self.0.store(unused(), Release);
    }
}
