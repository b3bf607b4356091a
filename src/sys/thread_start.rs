//! The state in which a thread of ours begins: deaf to the program's signals, on all of the job's
//! cores, and with the default floating-point state.

use super::dl::{Address, Scope};
use super::{cores, float, signals, thread_names};
use libc::c_void;
use once_cell::race::OnceBox;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Vendors' compilers run on our threads, and recurse deeply.
const STACK_BYTES: usize = 16 << 20;

type Body = Box<dyn FnOnce() + Send>;

/// Starts a thread that nobody joins.
pub fn start(name: &'static str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let (unbind, ignore_leaks) = (cores::unbinder(), leak_switch());
    let body = move || {
        thread_names::set(name);
        unbind();
        if let Some(ignore_leaks) = ignore_leaks.filter(|_| thread_names::is_ours()) {
            ignore_leaks();
        }
        float::reset();
        work();
    };
    signals::without_signals(|| create(Box::new(body)))
}

/// `std::thread` would take the loader's lock, to register the destructor of a thread-local.
fn create(body: Body) -> io::Result<()> {
    extern "C" fn run(body: *mut c_void) -> *mut c_void {
        // SAFETY: this is the box that was given up below, and only this thread has it.
        let body = unsafe { Box::from_raw(body.cast::<Body>()) };
        // A panic has printed its message.
        let _ = catch_unwind(AssertUnwindSafe(body));
        std::ptr::null_mut()
    }
    let body = Box::into_raw(Box::new(body));
    // SAFETY: the attributes are initialised before they are used. The box goes to the thread, or else is freed here.
    unsafe {
        let (mut attributes, mut thread) = std::mem::zeroed();
        libc::pthread_attr_init(&mut attributes);
        libc::pthread_attr_setstacksize(&mut attributes, STACK_BYTES);
        libc::pthread_attr_setdetachstate(&mut attributes, libc::PTHREAD_CREATE_DETACHED);
        let error = libc::pthread_create(&mut thread, &attributes, run, body.cast());
        libc::pthread_attr_destroy(&mut attributes);
        if error != 0 {
            drop(Box::from_raw(body));
            return Err(io::Error::from_raw_os_error(error));
        }
    }
    Ok(())
}

/// What turns LeakSanitizer off for a thread. Vendors' drivers and compilers leak, and it would fail the program.
fn leak_switch() -> Option<extern "C" fn()> {
    static SWITCH: OnceBox<Option<Address>> = OnceBox::new();
    let address = (*SWITCH.get_or_init(|| Box::new(Scope::initial().symbol("__lsan_disable"))))?;
    // SAFETY: that function takes and returns nothing.
    Some(unsafe { std::mem::transmute::<Address, extern "C" fn()>(address) })
}
