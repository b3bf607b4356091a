//! The state in which a thread of ours begins: deaf to the program's signals, on all of the job's
//! cores, and with the default floating-point state.

use super::dl::{Address, Library};
use super::{cores, float, signals, thread_names};

/// Vendors' compilers run on our threads, and recurse deeply.
const STACK_BYTES: usize = 16 << 20;

/// Starts a thread that nobody joins.
pub fn start(name: &str, work: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    let builder = std::thread::Builder::new().name(name.into()).stack_size(STACK_BYTES);
    let unbind = cores::unbinder();
    let body = || {
        unbind();
        if thread_names::is_ours() {
            ignore_leaks();
        }
        float::reset();
        work();
    };
    signals::without_signals(|| builder.spawn(body)).map(drop)
}

/// Vendors' drivers and compilers leak on this thread, and LeakSanitizer would fail the program for it.
fn ignore_leaks() {
    if let Some(address) = Library::GLOBAL.symbol("__lsan_disable") {
        // SAFETY: that function takes and returns nothing.
        let disable = unsafe { std::mem::transmute::<Address, extern "C" fn()>(address) };
        disable();
    }
}
