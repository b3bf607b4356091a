//! Our own threads, and a pool of them for loops.

pub use super::thread_names::{DEVICE, START, is_ours, set as set_name};

use super::event_count::EventCount;
use super::process::PerProcess;
use super::{cores, deferral, guest, last_thread, thread_start};
use rayon_core::{ThreadPool, ThreadPoolBuilder};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

static LIMIT: AtomicUsize = AtomicUsize::new(usize::MAX);
static POOL: PerProcess<OnceLock<Option<ThreadPool>>> = PerProcess::new(OnceLock::new);

/// Starts a thread that nobody joins. Its name must begin with `offblas-`, or it keeps the process alive.
pub fn spawn(name: &'static str, work: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    last_thread::note_spawn();
    thread_start::start(name, work)
}

/// How many threads [`for_each`] uses, the caller's included.
pub fn count() -> usize {
    cores::count().min(LIMIT.load(Relaxed))
}

/// Lowers that number, before the first use.
pub fn limit(threads: usize) {
    LIMIT.store(threads, Relaxed);
}

/// This process's pool, started at first use; `None` if the system refuses the threads.
fn pool() -> Option<&'static ThreadPool> {
    let start = || {
        let builder = ThreadPoolBuilder::new().num_threads(count() - 1);
        let pool = builder.spawn_handler(|thread| spawn("offblas-pool", || thread.run())).build();
        pool.inspect_err(|error| log::warn!("cannot start threads ({error}); copying and computing on one.")).ok()
    };
    deferral::hold();
    POOL.get().get_or_init(start).as_ref()
}

/// Has a thread of the pool do `work` once one is free. If there is no pool, it is never done.
pub fn offer(work: impl FnOnce() + Send + 'static) {
    if let Some(pool) = (count() > 1).then(pool).flatten() {
        pool.spawn(work);
    }
}

/// The items of one call of [`for_each`]. A helper may come to it after that has returned, and then finds none left.
struct Loop {
    items: usize,
    next: AtomicUsize,
    /// It may be called only with an item that was taken from `next`, by the caller or by one of the `helpers`.
    work: &'static (dyn Fn(usize) + Sync),
    helpers: AtomicUsize,
    helper_left: EventCount,
}

impl Loop {
    fn drain(&self) {
        let taken = std::iter::repeat_with(|| self.next.fetch_add(1, SeqCst));
        taken.take_while(|&item| item < self.items).for_each(|item| (self.work)(item));
    }

    fn help(&self) {
        self.helpers.fetch_add(1, SeqCst);
        self.drain();
        self.helpers.fetch_sub(1, SeqCst);
        self.helper_left.notify();
    }

    /// Lets no further item begin, and waits for those that have.
    fn close(&self) {
        const SPIN: Duration = Duration::from_micros(50);
        self.next.fetch_max(self.items, SeqCst);
        loop {
            let heard = self.helper_left.count();
            if self.helpers.load(SeqCst) == 0 {
                return;
            }
            self.helper_left.wait(heard, SPIN, Duration::from_secs(1));
        }
    }
}

/// Calls `work` with each of `0..items`, on up to `threads` threads, of which this is one. A signal handler may jump
/// out of it. It waits for no helper that has not begun, since a new thread of the pool needs the loader's lock.
pub fn for_each(items: usize, threads: usize, work: impl Fn(usize) + Sync) {
    let helpers = threads.min(items).min(count()).saturating_sub(1);
    let Some(pool) = (helpers > 0).then(pool).flatten() else { return (0..items).for_each(work) };
    // SAFETY: this only forgets the lifetime. The loop is closed on every way out, and `work` is not called after that.
    let work = unsafe { std::mem::transmute::<&(dyn Fn(usize) + Sync), &'static (dyn Fn(usize) + Sync)>(&work) };
    let shared = Arc::new(Loop { items, next: 0.into(), work, helpers: 0.into(), helper_left: EventCount::default() });
    let share = || {
        for _ in 0..helpers {
            let shared = shared.clone();
            pool.spawn(move || shared.help());
        }
        deferral::release();
        shared.drain();
        deferral::release();
        shared.close();
    };
    guest::finally(share, || shared.close());
}

/// What tells this thread from all others that are alive, as the stub reads it.
#[inline]
pub fn pointer() -> usize {
    let pointer;
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the first word of the thread's control block is its own address.
    unsafe {
        std::arch::asm!("mov {}, fs:0", out(reg) pointer, options(nostack, pure, readonly));
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: this only reads a register.
    unsafe {
        std::arch::asm!("mrs {}, tpidr_el0", out(reg) pointer, options(nostack, pure, nomem));
    }
    pointer
}
