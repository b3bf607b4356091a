//! The dynamic loader.

use libc::{c_int, c_void};
use std::ffi::{CStr, CString, OsStr};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// The address of a function. Never null.
pub type Address = usize;

/// What a callback of `dl_iterate_phdr` returns to be shown the next object.
const KEEP_ITERATING: c_int = 0;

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

fn take_error() -> String {
    // SAFETY: this takes no argument, and touches only this thread's state.
    let text = unsafe { libc::dlerror() };
    if text.is_null() {
        return "not loaded".into();
    }
    // SAFETY: it is a C string that lives until this thread's next loader call.
    unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned()
}

/// The program, or a library mapped into it.
#[derive(Clone, Debug)]
pub struct Object {
    /// As the loader knows it: empty for the program.
    pub path: PathBuf,
    /// The addresses that it covers.
    pub span: Range<Address>,
    /// Its place in the order of loading.
    pub position: usize,
    /// What is added to the addresses in its file.
    pub(super) base: Address,
    /// Where its dynamic section is.
    pub(super) dynamic_section: Option<Address>,
    /// What the loader has made read-only after relocating it.
    pub(super) relro: Range<Address>,
}

impl Object {
    /// All of them, in the order of loading.
    pub fn all() -> Vec<Self> {
        unsafe extern "C" fn add(info: *mut libc::dl_phdr_info, _: usize, objects: *mut c_void) -> c_int {
            // SAFETY: `objects` is the vector below, which nothing else refers to meanwhile.
            let objects = unsafe { &mut *objects.cast::<Vec<Object>>() };
            // SAFETY: the loader's description, headers and name are valid for the length of this call.
            let object = unsafe {
                let info = &*info;
                let headers = std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
                Object::new(CStr::from_ptr(info.dlpi_name), info.dlpi_addr as Address, headers, objects.len())
            };
            objects.push(object);
            KEEP_ITERATING
        }
        let mut objects: Vec<Self> = Vec::new();
        // SAFETY: the callback takes its data for the vector that it is.
        unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut objects).cast()) };
        objects
    }

    fn new(name: &CStr, base: Address, headers: &[libc::Elf64_Phdr], position: usize) -> Self {
        let address = |offset: u64| base.wrapping_add(offset as usize);
        let of_type = |kind| headers.iter().filter(move |header| header.p_type == kind);
        let segment = |kind| {
            let header = of_type(kind).next()?;
            Some(address(header.p_vaddr)..address(header.p_vaddr + header.p_memsz))
        };
        let start = of_type(libc::PT_LOAD).map(|load| load.p_vaddr).min().unwrap_or(0);
        let end = of_type(libc::PT_LOAD).map(|load| load.p_vaddr + load.p_memsz).max().unwrap_or(0);
        Self {
            path: OsStr::from_bytes(name.to_bytes()).into(),
            span: address(start)..address(end),
            position,
            base,
            dynamic_section: segment(libc::PT_DYNAMIC).map(|section| section.start),
            relro: segment(libc::PT_GNU_RELRO).unwrap_or(0..0),
        }
    }

    /// How many there are. This allocates nothing.
    pub fn count() -> usize {
        unsafe extern "C" fn add(_: *mut libc::dl_phdr_info, _: usize, count: *mut c_void) -> c_int {
            // SAFETY: `count` is the integer below.
            unsafe { *count.cast::<usize>() += 1 };
            KEEP_ITERATING
        }
        let mut count = 0_usize;
        // SAFETY: the callback takes its data for the integer that it is.
        unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut count).cast()) };
        count
    }

    /// The one that `address` lies in.
    pub fn containing(address: Address) -> Option<Self> {
        Self::all().into_iter().find(|object| object.span.contains(&address))
    }

    /// The file that this code was loaded from: `liboffblas.so`, or the `offblas` program.
    pub fn own_path() -> Option<PathBuf> {
        let path = Self::containing(take_error as fn() -> String as Address)?.path;
        if path == Path::new("") { std::env::current_exe().ok() } else { path.canonicalize().ok() }
    }

    /// The dynamic loader itself.
    pub fn loader() -> Option<Self> {
        Self::containing(Library::GLOBAL.symbol("__tls_get_addr")?)
    }

    /// Keeps the object loaded for good, and gives its scope.
    pub fn pin(&self) -> Option<Library> {
        Library::loaded(&self.path)
    }

    /// Looks a symbol up in the object and its dependencies, without keeping them loaded.
    pub fn peek(&self, name: &str) -> Option<Address> {
        let library = self.pin()?;
        let address = library.symbol(name);
        // SAFETY: this gives back only the reference that `pin` took.
        unsafe { libc::dlclose(library.0 as *mut c_void) };
        address
    }

    /// A symbol that the object itself, rather than a dependency, exports.
    pub fn own_symbol(&self, name: &str) -> Option<Address> {
        self.peek(name).filter(|address| self.span.contains(address))
    }

    /// Whether it has such a symbol.
    pub fn defines(&self, name: &str) -> bool {
        self.own_symbol(name).is_some()
    }
}

/// The addresses of the exported function that begins at `start`.
pub fn function_span(start: Address) -> Option<Range<Address>> {
    const RTLD_DL_SYMENT: c_int = 1;
    let mut info = std::mem::MaybeUninit::<libc::Dl_info>::uninit();
    let mut symbol: *const libc::Elf64_Sym = std::ptr::null();
    // SAFETY: both outputs are writable; the entry that comes back is null or in the object's symbol table.
    let symbol = unsafe {
        libc::dladdr1(start as *const c_void, info.as_mut_ptr(), (&raw mut symbol).cast(), RTLD_DL_SYMENT);
        symbol.as_ref()?
    };
    Some(start..start + symbol.st_size as usize)
}
