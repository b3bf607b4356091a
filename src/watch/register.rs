//! The ranges that are being watched. They may overlap, and two rules keep them apart:
//!
//! - No page of a live range is protected again, which would hide a write from it.
//! - Whole mappings are registered. Registering a part would split one, and the program's `mremap`
//!   of it would then fail.

use super::kernel::Kernel;
use super::mappings::{self, common, uncovered};
use super::refusal::Declined;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

/// One range.
pub struct Watched {
    pub pages: Range<usize>,
    /// The mappings that were registered for it.
    extent: Range<usize>,
    pub kernel: Kernel,
    /// It is cleared before any of the pages can be protected again, so it is read after a scan.
    is_live: AtomicBool,
}

impl Watched {
    pub fn is_live(&self) -> bool {
        self.is_live.load(SeqCst)
    }
}

/// Every method that takes a kernel is given one that [is open](Kernel::is_open).
#[derive(Default)]
pub struct Register(Vec<Arc<Watched>>);

impl Register {
    /// The live ranges.
    pub fn all(&self) -> &[Arc<Watched>] {
        &self.0
    }

    fn pages(&self) -> impl Iterator<Item = &Range<usize>> {
        self.0.iter().map(|watched| &watched.pages)
    }

    /// Begins to watch whole pages.
    pub fn add(&mut self, kernel: Kernel, pages: Range<usize>) -> Result<Arc<Watched>, Declined> {
        let around = mappings::private_around(&pages);
        if pages.is_empty() || !uncovered(&pages, &around).is_empty() {
            return Err(Declined::NotPrivate);
        }
        let extent = around[0].start..around[around.len() - 1].end;
        self.end(kernel, |other| is_written_within(kernel, other, &extent));
        let fresh = uncovered(&pages, self.pages());
        let armed = kernel.register(&extent).and_then(|()| fresh.iter().try_for_each(|part| kernel.protect(part)));
        let watched = Arc::new(Watched { pages, extent, kernel, is_live: AtomicBool::new(true) });
        self.0.push(watched.clone());
        if let Err(error) = armed {
            self.end(kernel, |other| std::ptr::eq(other, &*watched));
            return Err(Declined::Unwatchable(error.to_string()));
        }
        Ok(watched)
    }

    /// Ends the watches that `is_over` picks, and frees their pages of the faults.
    pub fn end(&mut self, kernel: Kernel, is_over: impl Fn(&Watched) -> bool) {
        let mut ended = self.remove(is_over);
        while let Some(watched) = ended.pop() {
            // The program may have changed its mappings since.
            for mapping in mappings::private_around(&watched.extent) {
                ended.extend(self.remove(|other| is_written_within(kernel, other, &mapping)));
                self.release(kernel, &mapping, &watched.pages);
            }
        }
    }

    /// Ends them without a word to the kernel.
    pub fn remove(&mut self, is_over: impl Fn(&Watched) -> bool) -> Vec<Arc<Watched>> {
        let ended: Vec<_> = self.0.extract_if(.., |watched| is_over(watched)).collect();
        ended.iter().for_each(|watched| watched.is_live.store(false, SeqCst));
        ended
    }

    /// Unprotects what `mapping` holds of `pages`. A failure costs only faults.
    fn release(&self, kernel: Kernel, mapping: &Range<usize>, pages: &Range<usize>) {
        // Kernels have let one userfaultfd undo another's work, so first make sure that it is ours.
        if kernel.register(mapping).is_err() {
            return;
        }
        if self.pages().all(|other| common(other, mapping).is_none()) {
            let _ = kernel.unregister(mapping);
        } else if let Some(own) = common(pages, mapping) {
            uncovered(&own, self.pages()).iter().for_each(|part| _ = kernel.unprotect(part));
        }
    }
}

/// This is asked before `range` is registered, which would hide that a mapping in it is a new one.
fn is_written_within(kernel: Kernel, watched: &Watched, range: &Range<usize>) -> bool {
    common(&watched.pages, range).is_some_and(|part| !kernel.is_unwritten(&part))
}
