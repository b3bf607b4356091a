//! The objects that are loaded. Listing them does not take the lock that `dlopen` holds while constructors run.

use libc::{c_int, c_void, dl_phdr_info};
use std::ffi::{CStr, OsStr};
use std::ops::{ControlFlow, Range};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// The address of a function. Never null.
pub type Address = usize;

/// The program, or a library mapped into it.
#[derive(Clone, Debug, PartialEq, Eq)]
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
    /// The segments that it was loaded with as writable.
    pub(super) data: Vec<Range<Address>>,
    /// What the loader has made read-only after relocating it.
    pub(super) relro: Range<Address>,
}

/// The loader's description of an object, which cannot be unmapped while this is held.
struct Listed<'a>(&'a dl_phdr_info);

impl Listed<'_> {
    fn path(&self) -> &Path {
        // SAFETY: the loader's name for an object is a C string.
        OsStr::from_bytes(unsafe { CStr::from_ptr(self.0.dlpi_name) }.to_bytes()).as_ref()
    }

    fn segments(&self, kind: u32) -> impl Iterator<Item = Range<Address>> {
        self.segments_with(kind, 0)
    }

    fn segments_with(&self, kind: u32, flags: u32) -> impl Iterator<Item = Range<Address>> {
        // SAFETY: the loader gives the address and the count of the headers.
        let headers = unsafe { std::slice::from_raw_parts(self.0.dlpi_phdr, self.0.dlpi_phnum.into()) };
        headers.iter().filter(move |header| header.p_type == kind && header.p_flags & flags == flags).map(|header| {
            let start = self.0.dlpi_addr.wrapping_add(header.p_vaddr) as Address;
            start..start + header.p_memsz as usize
        })
    }

    fn span(&self) -> Range<Address> {
        let both = |one: Range<Address>, other: Range<Address>| one.start.min(other.start)..one.end.max(other.end);
        self.segments(libc::PT_LOAD).reduce(both).unwrap_or_default()
    }

    fn dynamic_section(&self) -> Option<Address> {
        self.segments(libc::PT_DYNAMIC).next().map(|section| section.start)
    }

    fn to_object(&self, position: usize) -> Object {
        Object {
            path: self.path().into(),
            span: self.span(),
            position,
            base: self.0.dlpi_addr as Address,
            dynamic_section: self.dynamic_section(),
            data: self.segments_with(libc::PT_LOAD, libc::PF_W).collect(),
            relro: self.segments(libc::PT_GNU_RELRO).next().unwrap_or_default(),
        }
    }
}

/// Shows `visit` each object with its position, until it gives an answer.
fn find_map<T>(mut visit: impl FnMut(&Listed, usize) -> Option<T>) -> Option<T> {
    type Visitor<'a> = &'a mut dyn FnMut(&Listed) -> ControlFlow<()>;
    unsafe extern "C" fn call(info: *mut dl_phdr_info, _: usize, visitor: *mut c_void) -> c_int {
        // SAFETY: the description is valid for this call, and the data is the visitor below.
        let (listed, visitor) = unsafe { (Listed(&*info), &mut *visitor.cast::<Visitor>()) };
        visitor(&listed).is_break().into()
    }
    let (mut answer, mut position) = (None, 0);
    let mut visitor: Visitor = &mut |listed| {
        answer = visit(listed, position);
        position += 1;
        if answer.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    super::deferral::hold();
    // SAFETY: the callback takes its data for the visitor that it is.
    unsafe { libc::dl_iterate_phdr(Some(call), (&raw mut visitor).cast()) };
    answer
}

impl Object {
    /// All of them, in the order of loading.
    pub fn all() -> Vec<Self> {
        let mut objects = Vec::new();
        find_map(|listed, position| {
            objects.push(listed.to_object(position));
            None::<()>
        });
        objects
    }

    /// How many there are. This allocates nothing.
    pub fn count() -> usize {
        let mut count = 0;
        find_map(|_, _| {
            count += 1;
            None::<()>
        });
        count
    }

    /// The one that `address` lies in.
    pub fn containing(address: Address) -> Option<Self> {
        find_map(|listed, position| listed.span().contains(&address).then(|| listed.to_object(position)))
    }

    /// The one that this code is in: `liboffblas.so`, or the `offblas` program.
    pub fn own() -> Option<Self> {
        Self::containing(Self::own as fn() -> _ as Address)
    }

    /// Runs `read` while the object cannot be unmapped. `None` if it is gone.
    pub(super) fn while_mapped<T>(&self, read: impl FnOnce() -> T) -> Option<T> {
        let mut read = Some(read);
        find_map(|listed, _| self.is(listed).then(|| read.take().map(|read| read())))?
    }

    fn is(&self, listed: &Listed) -> bool {
        listed.0.dlpi_addr as Address == self.base
            && listed.dynamic_section() == self.dynamic_section
            && listed.path().as_os_str() == self.path.as_os_str()
    }

    /// Its ELF notes, among which is the linker's ID of its build.
    pub fn notes(&self) -> Vec<u8> {
        // SAFETY: notes lie in a readable segment, and the object is mapped while it is listed.
        let bytes = |note: Range<Address>| unsafe { std::slice::from_raw_parts(note.start as *const u8, note.len()) };
        let notes = |listed: &Listed| listed.segments(libc::PT_NOTE).flat_map(bytes).copied().collect();
        find_map(|listed, _| self.is(listed).then(|| notes(listed))).unwrap_or_default()
    }

    /// Its file. The loader's name for that may be relative to a folder that the program has left.
    pub fn file(&self) -> Option<PathBuf> {
        let maps = std::fs::read("/proc/thread-self/maps").unwrap_or_default();
        // A line is "start-end permissions offset device inode path".
        let start = format!("{:08x}-", self.span.start);
        let line = maps.split(|&byte| byte == b'\n').find(|line| line.starts_with(start.as_bytes()));
        let path = line.and_then(|line| Some(&line[line.iter().position(|&byte| byte == b'/')?..]));
        let path = path.map(|path| OsStr::from_bytes(path.strip_suffix(b" (deleted)").unwrap_or(path)).into());
        path.or_else(|| self.path.canonicalize().ok())
    }
}
