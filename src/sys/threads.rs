//! Our own threads, and a pool of them for loops.

pub use super::thread_names::{DEVICE, START, is_ours};

use super::process::PerProcess;
use super::{cores, last_thread, thread_start};
use rayon_core::{ThreadPool, ThreadPoolBuilder};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

static LIMIT: AtomicUsize = AtomicUsize::new(usize::MAX);
static POOL: PerProcess<OnceLock<Option<ThreadPool>>> = PerProcess::new(OnceLock::new);

/// Starts a thread that nobody joins. Its name must begin with `offblas-`, or it keeps the process alive.
pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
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
    POOL.get().get_or_init(start).as_ref()
}

/// Calls `work` with each of `0..items`, on up to `threads` threads, of which this is one.
pub fn for_each(items: usize, threads: usize, work: impl Fn(usize) + Sync) {
    let helpers = threads.min(items).min(count()).saturating_sub(1);
    let next = AtomicUsize::new(0);
    let drain = || {
        loop {
            let item = next.fetch_add(1, Relaxed);
            if item >= items {
                break;
            }
            work(item);
        }
    };
    if helpers > 0
        && let Some(pool) = pool()
    {
        pool.in_place_scope(|scope| {
            for _ in 0..helpers {
                scope.spawn(|_| drain());
            }
            drain();
        });
    } else {
        drain();
    }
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
