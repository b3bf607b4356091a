//! What the calling thread is in the middle of.

use super::dl::{Address, Object, Scope};
use libc::{c_int, c_void};
use once_cell::race::OnceBox;
use std::ops::Range;

unsafe extern "C" {
    fn _Unwind_Backtrace(visit: unsafe extern "C" fn(*mut c_void, *mut c_void) -> c_int, data: *mut c_void) -> c_int;
    fn _Unwind_GetRegionStart(frame: *mut c_void) -> Address;
}

/// This bounds the cost of a walk under a deep recursion.
const MOST_FRAMES: u32 = 512;
/// What a visitor tells the unwinder.
const CONTINUE: c_int = 0;
const STOP: c_int = 1;

/// The code whose frames are looked for.
struct Sought {
    loader: Range<Address>,
    exit: Option<Address>,
}

impl Sought {
    fn find() -> Self {
        let is_libc = |object: &&Object| object.defines("gnu_get_libc_version");
        Self {
            exit: Scope::initial().objects().iter().filter(is_libc).find_map(|libc| libc.symbol("exit")),
            loader: Object::loader().map_or(0..0, |loader| loader.span.clone()),
        }
    }

    fn contains(&self, function: Address) -> bool {
        self.loader.contains(&function) || self.exit == Some(function)
    }
}

struct Walk {
    sought: &'static Sought,
    frames_left: u32,
    found: bool,
}

unsafe extern "C" fn visit(frame: *mut c_void, walk: *mut c_void) -> c_int {
    // SAFETY: the unwinder hands back the `Walk` that it was given, which nothing else refers to meanwhile.
    let walk = unsafe { &mut *walk.cast::<Walk>() };
    // SAFETY: `frame` is the unwinder's own.
    let function = unsafe { _Unwind_GetRegionStart(frame) };
    walk.found = walk.sought.contains(function);
    walk.frames_left -= 1;
    if walk.found || walk.frames_left == 0 { STOP } else { CONTINUE }
}

/// Whether this thread is inside the dynamic loader or `exit`: in a constructor, destructor or exit handler.
///
/// There it must not wait for another thread. The loader's lock may be ours, and threads need it
/// to start; and a vendor library's static objects may be gone.
pub fn in_loader_or_exit() -> bool {
    static SOUGHT: OnceBox<Sought> = OnceBox::new();
    let sought = SOUGHT.get_or_init(|| Box::new(Sought::find()));
    let mut walk = Walk { sought, frames_left: MOST_FRAMES, found: false };
    super::deferral::hold();
    // SAFETY: `visit` takes its data for the `Walk` that it is, which outlives the call.
    unsafe { _Unwind_Backtrace(visit, (&raw mut walk).cast()) };
    walk.found
}
