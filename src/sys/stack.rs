//! What the calling thread is in the middle of.

use super::dl::{Address, Library, Object};
use libc::{c_int, c_void};
use once_cell::race::OnceBox;
use std::ops::Range;

/// Whether this thread is inside the dynamic loader or `exit`: in a constructor, destructor or exit handler.
///
/// There it must not wait for another thread. The loader's lock may be ours, and threads need it
/// to start; and a vendor library's static objects may be gone.
pub fn in_loader_or_exit() -> bool {
    unsafe extern "C" {
        fn _Unwind_Backtrace(
            visit: unsafe extern "C" fn(*mut c_void, *mut c_void) -> c_int,
            data: *mut c_void,
        ) -> c_int;
        fn _Unwind_GetRegionStart(frame: *mut c_void) -> Address;
    }
    struct Walk<'a> {
        spans: &'a [Range<Address>; 2],
        frames_left: u32,
        found: bool,
    }
    unsafe extern "C" fn visit(frame: *mut c_void, walk: *mut c_void) -> c_int {
        // SAFETY: `walk` is the structure below, and `frame` is the unwinder's own.
        let (walk, function) = unsafe { (&mut *walk.cast::<Walk>(), _Unwind_GetRegionStart(frame)) };
        walk.found = walk.spans.iter().any(|span| span.contains(&function));
        walk.frames_left -= 1;
        c_int::from(walk.found || walk.frames_left == 0)
    }
    static SPANS: OnceBox<[Range<Address>; 2]> = OnceBox::new();
    let spans = SPANS.get_or_init(|| {
        let exit = Library::loaded("libc.so.6").and_then(|libc| libc.symbol("exit"));
        Box::new([Object::loader().map_or(0..0, |loader| loader.span), exit.map_or(0..0, |exit| exit..exit + 1)])
    });
    let mut walk = Walk { spans, frames_left: 512, found: false };
    // SAFETY: the callback matches the data.
    unsafe { _Unwind_Backtrace(visit, (&raw mut walk).cast()) };
    walk.found
}
