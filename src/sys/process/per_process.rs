//! Global state that a forked child makes anew.

use super::fork::in_forked_child;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};

/// How many forks lie between the first process and this one.
static GENERATION: AtomicUsize = AtomicUsize::new(0);

/// Global state that a forked child does not inherit, since the threads that ran it, or held its
/// locks, are gone. Making it takes no lock, so it cannot deadlock with the loader's.
pub struct PerProcess<T> {
    current: AtomicPtr<Entry<T>>,
    make: fn() -> T,
}

struct Entry<T> {
    /// The [`GENERATION`] that made it.
    generation: usize,
    value: T,
}

impl<T: Send + Sync> PerProcess<T> {
    /// `make` runs at first use in each process, and perhaps on several threads at once.
    pub const fn new(make: fn() -> T) -> Self {
        Self { current: AtomicPtr::new(std::ptr::null_mut()), make }
    }

    /// This process's value, if it has been made.
    #[inline]
    pub fn existing(&self) -> Option<&T> {
        self.if_current(self.current.load(Acquire))
    }

    /// The value of `entry`, which was read from `self.current`, unless an ancestor made it.
    #[inline]
    fn if_current(&self, entry: *const Entry<T>) -> Option<&T> {
        // SAFETY: entries are published whole and never freed.
        let entry = unsafe { entry.as_ref() }?;
        (entry.generation == GENERATION.load(Relaxed)).then_some(&entry.value)
    }

    /// This process's value.
    #[inline]
    pub fn get(&self) -> &T {
        self.existing().unwrap_or_else(|| self.create())
    }

    #[cold]
    fn create(&self) -> &T {
        count_forks();
        loop {
            let seen = self.current.load(Acquire);
            if let Some(value) = self.if_current(seen) {
                return value;
            }
            let fresh = Box::into_raw(Box::new(Entry { generation: GENERATION.load(Relaxed), value: (self.make)() }));
            if self.current.compare_exchange(seen, fresh, AcqRel, Acquire).is_err() {
                // SAFETY: it came from a box just above, and no other thread has seen it.
                drop(unsafe { Box::from_raw(fresh) });
            }
        }
    }
}

/// Has every fork from now on advance the child's [`GENERATION`].
fn count_forks() {
    static COUNTING: AtomicBool = AtomicBool::new(false);
    extern "C" fn count_fork() {
        GENERATION.fetch_add(1, Relaxed);
    }
    if !COUNTING.swap(true, Relaxed) {
        in_forked_child(count_fork);
    }
}
