//! Our own threads: deaf to the program's signals, on all of the job's cores, and with the default floating-point state.

use super::dl::Library;
use super::process::PerProcess;
use super::{cores, guest, last_thread, signals};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Vendors' compilers run on our threads, and recurse deeply.
const STACK_BYTES: usize = 16 << 20;

/// The name of the thread that opens the devices.
pub const START: &str = "offblas-start";
/// The name of each device's thread.
pub const DEVICE: &str = "offblas-device";

static LIMIT: AtomicUsize = AtomicUsize::new(usize::MAX);
static POOL: PerProcess<OnceLock<Option<rayon_core::ThreadPool>>> = PerProcess::new(OnceLock::new);

/// Starts a thread that nobody joins. Its name must begin with `offblas-`, or it keeps the process alive.
pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    let builder = std::thread::Builder::new().name(name.into()).stack_size(STACK_BYTES);
    let unbind = cores::unbinder();
    last_thread::note_spawn();
    let work = || {
        unbind();
        if is_ours() {
            excuse_leaks();
        }
        guest::reset_float_state();
        work();
    };
    signals::without_signals(|| builder.spawn(work)).map(drop)
}

/// Vendors' drivers and compilers leak on this thread, and LeakSanitizer would fail the program for it.
fn excuse_leaks() {
    if let Some(disable) = Library::GLOBAL.symbol("__lsan_disable") {
        // SAFETY: that function takes and returns nothing.
        unsafe { std::mem::transmute::<usize, extern "C" fn()>(disable)() };
    }
}

/// Whether this thread is one of ours, or one that a vendor's library has started from one, and
/// so has inherited its name.
pub fn is_ours() -> bool {
    let mut name = [0_u8; 16];
    // SAFETY: a thread's name has at most 16 bytes.
    unsafe { libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr()) };
    [START, DEVICE].iter().any(|ours| name.strip_prefix(ours.as_bytes()).is_some_and(|rest| rest[0] == 0))
}

/// How many threads [`for_each`] uses, the caller's included.
pub fn count() -> usize {
    cores::count().min(LIMIT.load(Relaxed))
}

/// Lowers that number, before the first use.
pub fn limit(threads: usize) {
    LIMIT.store(threads, Relaxed);
}

/// Calls `work` with each of `0..items`, on up to `threads` threads, of which this is one.
pub fn for_each(items: usize, threads: usize, work: impl Fn(usize) + Sync) {
    let helpers = threads.min(items).min(count()).saturating_sub(1);
    let next = AtomicUsize::new(0);
    let drain =
        || std::iter::repeat_with(|| next.fetch_add(1, Relaxed)).take_while(|&item| item < items).for_each(&work);
    let make = || {
        let builder = rayon_core::ThreadPoolBuilder::new().num_threads(count() - 1);
        let pool = builder.spawn_handler(|thread| spawn("offblas-pool", || thread.run())).build();
        pool.inspect_err(|error| log::warn!("cannot start threads ({error}); copying and computing on one.")).ok()
    };
    match (helpers > 0).then(|| POOL.get().get_or_init(make).as_ref()).flatten() {
        Some(pool) => pool.in_place_scope(|scope| {
            (0..helpers).for_each(|_| scope.spawn(|_| drain()));
            drain();
        }),
        None => drain(),
    }
}
