//! The dynamic loader. Each call here takes its lock, which `dlopen` holds while constructors run. A constructor may
//! wait for a thread that calls BLAS, so such a thread looks names up in a [`Scope`].

pub use super::object::{Address, Object};
pub use super::scope::Scope;

use libc::{c_int, c_void};
use std::ffi::{CStr, CString, OsStr};
use std::os::unix::ffi::OsStrExt;

/// A shared library and those it depends on.
///
/// There is no `Drop`: we keep addresses for good, and vendor libraries crash when they are unloaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Library(usize);

impl Library {
    /// Everything that the program's own references can bind to.
    pub const GLOBAL: Self = Self(0);
    /// What follows offblas in the search order.
    pub const NEXT: Self = Self(usize::MAX);

    /// Loads a library without adding its symbols to the program's.
    pub fn open(name: impl AsRef<OsStr>) -> Result<Self, String> {
        Self::open_with(name.as_ref(), libc::RTLD_NOW)
    }

    /// Loads a library and adds its symbols to the program's.
    pub fn open_globally(name: impl AsRef<OsStr>) -> Result<Self, String> {
        Self::open_with(name.as_ref(), libc::RTLD_LAZY | libc::RTLD_GLOBAL)
    }

    /// Loads a library that may refer to functions it never calls.
    pub fn open_lazily(name: impl AsRef<OsStr>) -> Result<Self, String> {
        Self::open_with(name.as_ref(), libc::RTLD_LAZY)
    }

    /// A library that is loaded already, and from now on stays so.
    pub fn loaded(name: impl AsRef<OsStr>) -> Option<Self> {
        Self::open_with(name.as_ref(), libc::RTLD_LAZY | libc::RTLD_NOLOAD).ok()
    }

    fn open_with(name: &OsStr, flags: c_int) -> Result<Self, String> {
        let name = CString::new(name.as_bytes()).map_err(|error| error.to_string())?;
        // SAFETY: the name is a C string. Running the library's constructors is what was asked for.
        let handle = unsafe { libc::dlopen(name.as_ptr(), flags) };
        if handle.is_null() { Err(take_error()) } else { Ok(Self(handle as usize)) }
    }

    /// The library and those it depends on.
    pub fn scope(self) -> Option<Scope> {
        /// The beginning of `struct link_map`.
        #[repr(C)]
        struct LinkMap {
            base: Address,
            name: *const libc::c_char,
            dynamic_section: Address,
        }
        let mut map: *const LinkMap = std::ptr::null();
        // SAFETY: the handle is open, and the output is a local. The map lasts as long as the library.
        let map = unsafe {
            libc::dlinfo(self.0 as *mut c_void, libc::RTLD_DI_LINKMAP, (&raw mut map).cast());
            map.as_ref()?
        };
        Some(Object::containing(map.dynamic_section)?.scope())
    }

    /// Looks a symbol up.
    pub fn symbol(self, name: &str) -> Option<Address> {
        let name = CString::new(name).ok()?;
        // SAFETY: the handle is open, or one of the two pseudo-handles.
        let address = unsafe { libc::dlsym(self.0 as *mut c_void, name.as_ptr()) } as Address;
        if address == 0 {
            // The program must not find our error in its own `dlerror`.
            take_error();
            return None;
        }
        Some(address)
    }
}

impl Object {
    /// Runs `work` while the object is relocated and stays loaded, unless it is gone. One that another thread is
    /// loading is listed before it is relocated, so this waits for that thread.
    pub fn while_loaded<T>(&self, work: impl FnOnce() -> T) -> Option<T> {
        if self.is_initial() {
            return Some(work());
        }
        let Library(handle) = Library::loaded(&self.path)?;
        let result = self.while_mapped(|| ()).map(|()| work());
        // SAFETY: the handle is the one that was just opened, and nothing else has it.
        unsafe { libc::dlclose(handle as *mut c_void) };
        result
    }
}

fn take_error() -> String {
    // SAFETY: this takes no argument, and touches only this thread's state.
    let text = unsafe { libc::dlerror() };
    if text.is_null() {
        return "not loaded".into();
    }
    // SAFETY: it is a C string that lives until this thread's next loader call.
    unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned()
}
