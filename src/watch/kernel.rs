//! userfaultfd's asynchronous write protection, and the `PAGEMAP_SCAN` that reads it back.
//!
//! The declarations are those of `linux/userfaultfd.h` and `linux/fs.h` in Linux 6.7.

use super::descriptor::{Descriptor, succeeded};
use super::refusal::Refusal;
use super::sandbox;
use libc::{_IOR, _IOWR, Ioctl, c_int};
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

/// This needs no privilege. The kernel's own writes are still recorded, since no handler is involved.
const UFFD_USER_MODE_ONLY: c_int = 1;
const UFFD_API: u64 = 0xAA;
const UFFD_FEATURE_WP_UNPOPULATED: u64 = 1 << 13;
const UFFD_FEATURE_WP_ASYNC: u64 = 1 << 15;
const UFFDIO_REGISTER_MODE_WP: u64 = 2;
const UFFDIO_WRITEPROTECT_MODE_WP: u64 = 1;
/// The scan fails where a mapping is not registered, as a new one is not.
const PM_SCAN_CHECK_WPASYNC: u64 = 2;
const PAGE_IS_WRITTEN: u64 = 1 << 1;
const PAGE_IS_PRESENT: u64 = 1 << 3;
const PAGE_IS_SWAPPED: u64 = 1 << 4;

const UFFDIO: u32 = 0xAA;
const UFFDIO_REGISTER: Ioctl = _IOWR::<UffdioRegister>(UFFDIO, 0);
const UFFDIO_UNREGISTER: Ioctl = _IOR::<UffdioRange>(UFFDIO, 1);
const UFFDIO_WRITEPROTECT: Ioctl = _IOWR::<UffdioWriteprotect>(UFFDIO, 6);
const UFFDIO_API: Ioctl = _IOWR::<UffdioApi>(UFFDIO, 0x3F);
const PAGEMAP_SCAN: Ioctl = _IOWR::<PmScanArg>(b'f' as u32, 16);

#[repr(C)]
struct UffdioApi {
    api: u64,
    features: u64,
    ioctls: u64,
}

#[repr(C)]
struct UffdioRange {
    start: usize,
    len: usize,
}

impl UffdioRange {
    fn of(pages: &Range<usize>) -> Self {
        Self { start: pages.start, len: pages.len() }
    }
}

#[repr(C)]
struct UffdioRegister {
    range: UffdioRange,
    mode: u64,
    ioctls: u64,
}

#[repr(C)]
struct UffdioWriteprotect {
    range: UffdioRange,
    mode: u64,
}

#[derive(Default)]
#[repr(C)]
struct PmScanArg {
    size: usize,
    flags: u64,
    start: usize,
    end: usize,
    walk_end: usize,
    vec: usize,
    vec_len: usize,
    max_pages: usize,
    category_inverted: u64,
    category_mask: u64,
    category_anyof_mask: u64,
    return_mask: u64,
}

#[derive(Default)]
#[repr(C)]
struct PageRegion {
    start: usize,
    end: usize,
    categories: u64,
}

/// The size of a page.
pub fn page_bytes() -> usize {
    // SAFETY: this only reads a constant.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// `request` is one of the constants above, which was declared with the type `T`.
fn ioctl<T>(descriptor: c_int, request: Ioctl, mut argument: T) -> io::Result<c_int> {
    // SAFETY: a request holds the size of its argument, and none of ours changes the contents of any memory.
    succeeded(unsafe { libc::ioctl(descriptor, request, &raw mut argument) })
}

/// The first run of pages that `query` matches, if there is one.
fn scan(pagemap: c_int, pages: &Range<usize>, query: PmScanArg) -> io::Result<Option<Range<usize>>> {
    let mut found = PageRegion::default();
    let argument = PmScanArg {
        size: size_of::<PmScanArg>(),
        flags: PM_SCAN_CHECK_WPASYNC,
        start: pages.start,
        end: pages.end,
        vec: (&raw mut found).expose_provenance(),
        vec_len: 1,
        return_mask: PAGE_IS_WRITTEN,
        ..query
    };
    let count = ioctl(pagemap, PAGEMAP_SCAN, argument)?;
    Ok((count > 0).then_some(found.start..found.end))
}

fn open_pagemap() -> Result<Descriptor, Refusal> {
    let denied = |error| Refusal::denied("/proc/self/pagemap", error);
    let file = File::open("/proc/self/pagemap").map_err(denied)?;
    match scan(file.as_raw_fd(), &(0..0), PmScanArg::default()) {
        Ok(_) => Descriptor::adopt(file.into()).map_err(denied),
        Err(error) if error.raw_os_error() == Some(libc::ENOTTY) => Err(Refusal::OldKernel),
        Err(error) => Err(denied(error)),
    }
}

fn userfaultfd() -> c_int {
    // SAFETY: the one argument is flags.
    unsafe { libc::syscall(libc::SYS_userfaultfd, libc::O_CLOEXEC | UFFD_USER_MODE_ONLY) as c_int }
}

fn open_faults() -> Result<Descriptor, Refusal> {
    let denied = |error| Refusal::denied("userfaultfd", error);
    sandbox::survives(|| _ = userfaultfd()).map_err(denied)?;
    let number = succeeded(userfaultfd()).map_err(denied)?;
    // SAFETY: it has just been opened.
    let file = unsafe { OwnedFd::from_raw_fd(number) };
    let features = UFFD_FEATURE_WP_ASYNC | UFFD_FEATURE_WP_UNPOPULATED;
    match ioctl(number, UFFDIO_API, UffdioApi { api: UFFD_API, features, ioctls: 0 }) {
        Ok(_) => Descriptor::adopt(file).map_err(denied),
        Err(error) if error.raw_os_error() == Some(libc::EINVAL) => Err(Refusal::OldKernel),
        Err(error) => Err(denied(error)),
    }
}

/// How to ask whether a range is as it was.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Question {
    /// Is any page written? Some kernels then pass over pages that have lost their whole page
    /// table, as `MADV_DONTNEED` can make them.
    AnyWritten,
    /// Is every page still there, and protected? This takes five times as long.
    AllProtected,
}

/// The two descriptors.
#[derive(Clone, Copy, Debug)]
pub struct Kernel {
    pub faults: Descriptor,
    pub pagemap: Descriptor,
    pub question: Question,
}

impl Kernel {
    pub fn open() -> Result<Self, Refusal> {
        let pagemap = open_pagemap()?;
        Ok(Self { faults: open_faults()?, pagemap, question: Question::AllProtected })
    }

    /// Whether both descriptors are still ours. No other method may be used unless they are.
    pub fn is_open(&self) -> bool {
        self.faults.is_ours() && self.pagemap.is_ours()
    }

    /// Opens again whichever the program has closed.
    pub fn reopened(self) -> Result<Self, Refusal> {
        Ok(Self {
            pagemap: if self.pagemap.is_ours() { self.pagemap } else { open_pagemap()? },
            faults: if self.faults.is_ours() { self.faults } else { open_faults()? },
            ..self
        })
    }

    /// Lets these pages be protected. It changes nothing where they are ours already, and fails
    /// where they belong to another userfaultfd.
    pub fn register(&self, pages: &Range<usize>) -> io::Result<()> {
        let argument = UffdioRegister { range: UffdioRange::of(pages), mode: UFFDIO_REGISTER_MODE_WP, ioctls: 0 };
        ioctl(self.faults.number(), UFFDIO_REGISTER, argument).map(drop)
    }

    /// Undoes that, and their protection.
    pub fn unregister(&self, pages: &Range<usize>) -> io::Result<()> {
        ioctl(self.faults.number(), UFFDIO_UNREGISTER, UffdioRange::of(pages)).map(drop)
    }

    /// Marks them as unwritten.
    pub fn protect(&self, pages: &Range<usize>) -> io::Result<()> {
        self.write_protect(pages, UFFDIO_WRITEPROTECT_MODE_WP)
    }

    /// Marks them as written, so that a write costs no fault.
    pub fn unprotect(&self, pages: &Range<usize>) -> io::Result<()> {
        self.write_protect(pages, 0)
    }

    fn write_protect(&self, pages: &Range<usize>, mode: u64) -> io::Result<()> {
        let argument = UffdioWriteprotect { range: UffdioRange::of(pages), mode };
        ioctl(self.faults.number(), UFFDIO_WRITEPROTECT, argument).map(drop)
    }

    /// Whether each of these pages has kept its mark.
    pub fn is_unwritten(&self, pages: &Range<usize>) -> bool {
        let written = PmScanArg { category_mask: PAGE_IS_WRITTEN, ..PmScanArg::default() };
        let first_match = |query| scan(self.pagemap.number(), pages, query);
        match self.question {
            Question::AnyWritten => first_match(PmScanArg { max_pages: 1, ..written }).is_ok_and(|run| run.is_none()),
            Question::AllProtected => {
                // The mark of a page that was never touched counts as swapped.
                let category_anyof_mask = PAGE_IS_PRESENT | PAGE_IS_SWAPPED;
                let protected = PmScanArg { category_inverted: PAGE_IS_WRITTEN, category_anyof_mask, ..written };
                first_match(protected).is_ok_and(|run| run.as_ref() == Some(pages))
            }
        }
    }
}
