//! The program's global symbols, for a thread that a constructor may be waiting for.
//!
//! Only the loader knows which libraries were opened with `RTLD_GLOBAL`. It answers under its lock, so it is asked
//! only where that could matter, and not waited for long.

use super::dl::{Address, Library, Object, Scope};
use super::event_count::EventCount;
use super::process::PerProcess;
use super::{stack, thread_names, thread_start};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

/// A loader that has not answered by then is taken to be running a constructor.
const PATIENCE: Duration = Duration::from_secs(1);

/// Whether a question has been given up, and is still unanswered.
static IS_BUSY: PerProcess<AtomicBool> = PerProcess::new(AtomicBool::default);

/// What `RTLD_NEXT` would find, or `RTLD_DEFAULT` if offblas was opened later than the program. Of the libraries that
/// the program has opened since it began, the caller cares only about those that `matter`.
pub fn next_symbol(name: &str, matter: impl Fn(&Object) -> bool) -> Option<Address> {
    let own = Object::own()?;
    let (first, library) = if own.is_initial() { (own.position + 1, Library::NEXT) } else { (0, Library::GLOBAL) };
    let initial = Scope::initial().objects()[first..].iter().find_map(|object| object.symbol(name));
    initial.or_else(|| {
        let may_have_it =
            |object: &Object| !object.is_initial() && object.span != own.span && matter(object) && object.defines(name);
        Object::all().iter().any(may_have_it).then(|| ask(library, name))?
    })
}

/// Looks a symbol up by the loader, unless that stays busy.
pub fn ask(library: Library, name: &str) -> Option<Address> {
    // The thread that runs a constructor has the lock already. Nor does a constructor wait for the main thread.
    if thread_names::is_main() || stack::in_loader_or_exit() {
        return library.symbol(name);
    }
    if IS_BUSY.get().load(SeqCst) {
        return None;
    }
    let reply = Arc::new((OnceLock::new(), EventCount::default()));
    let (question, shared) = (name.to_owned(), reply.clone());
    let look_up = move || {
        let _ = shared.0.set(library.symbol(&question));
        IS_BUSY.get().store(false, SeqCst);
        shared.1.notify();
    };
    if thread_start::start("offblas-lookup", look_up).is_err() {
        return library.symbol(name);
    }
    let ((answer, answered), began) = (&*reply, Instant::now());
    while answer.get().is_none() && began.elapsed() < PATIENCE {
        answered.wait(0, Duration::ZERO, PATIENCE);
    }
    IS_BUSY.get().store(answer.get().is_none(), SeqCst);
    // An answer that came just then has found the flag clear.
    *answer.get().inspect(|_| IS_BUSY.get().store(false, SeqCst))?
}
