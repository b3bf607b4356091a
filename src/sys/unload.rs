//! Hearing that a library is being unloaded, so that what was known of its addresses can be forgotten.
//!
//! The last destructor of a library calls `__cxa_finalize`, before anything else can be loaded in its place.
//! So that call is sent here. Keeping the library loaded would have a rebuilt plug-in run its old code.

use super::dl::{Address, Library, Object};
use super::guest::Guest;
use super::imports::{self, Import};
use libc::c_void;
use once_cell::race::OnceBox;
use std::cell::Cell;
use std::ops::Range;

unsafe extern "C" {
    fn __cxa_finalize(library: *mut c_void);
}

/// It is given the library's addresses.
pub type Hook = fn(&Range<Address>);

static HOOK: OnceBox<Hook> = OnceBox::new();

unsafe extern "C" fn finalize(library: *mut c_void) {
    // SAFETY: the argument is that of a call of this function.
    unsafe { __cxa_finalize(library) };
    let _guest = Guest::enter();
    if let Some((hook, object)) = HOOK.get().zip(Object::containing(library as Address)) {
        hook(&object.span);
    }
}

/// Has the process's one hook run when `object` is unloaded. An object that would not say so is kept loaded.
///
/// # Safety
/// The object has been relocated, and stays loaded until this returns.
pub unsafe fn watch(object: &Object, hook: Hook) {
    if object.is_initial() {
        return;
    }
    HOOK.get_or_init(|| Box::new(hook));
    let is_imported = Cell::new(false);
    let choose = |import: &Import| {
        (import.name == "__cxa_finalize").then_some(finalize as *const () as Address).inspect(|_| is_imported.set(true))
    };
    // SAFETY: the object is relocated and stays loaded. `finalize` has that function's type, and is never unloaded.
    if unsafe { imports::redirect(object, choose) }.is_err() || !is_imported.get() {
        Library::loaded(&object.path);
    }
}
