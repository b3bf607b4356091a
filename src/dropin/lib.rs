//! Our `libblas.so.3`: a jump for each BLAS function, bound at its first call.
//!
//! Level 3 goes to `liboffblas.so`, and the rest to the CPU BLAS that it finds. This is a library
//! of its own because a preload must not export `xerbla_`, nor stand in the way of `ddot_`.
//! `build.rs` compiles it, and `offblas install` writes it out.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::io::Write;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicI32, AtomicPtr, Ordering};

unsafe extern "C" {
    fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
    fn dlerror() -> *mut c_char;
    fn __errno_location() -> *mut c_int;
}
const RTLD_LAZY: c_int = 1;
const RTLD_NOLOAD: c_int = 4;

/// State that the reference CBLAS shares with its testers.
#[unsafe(export_name = "RowMajorStrg")]
static ROW_MAJOR: AtomicI32 = AtomicI32::new(0);
#[unsafe(export_name = "CBLAS_CallFromC")]
static CALL_FROM_C: AtomicI32 = AtomicI32::new(0);
/// Lets `liboffblas.so` tell this library from a real BLAS.
#[unsafe(export_name = "offblas_drop_in")]
static MARK: u8 = 1;

/// Where one exported function jumps to.
#[repr(C)]
struct JumpTarget {
    /// [`bind_and_jump`], until the first call. The stubs expect it first.
    target: AtomicPtr<c_void>,
    /// The symbol, with a final zero.
    name: &'static str,
}

macro_rules! forward {
    ($($name:ident)+) => {
        $(forward!(@one stringify!($name));)+
    };
    (@one $name:expr) => {
        const _: () = {
            use crate::{AtomicPtr, JumpTarget, bind_and_jump};
            static SLOT: JumpTarget = JumpTarget { target: AtomicPtr::new(bind_and_jump as *mut _), name: concat!($name, "\0") };

            #[unsafe(naked)]
            #[unsafe(export_name = $name)]
            extern "C" fn forwarded() {
                #[cfg(target_arch = "x86_64")]
                std::arch::naked_asm!("lea r11, [rip + {}]", "jmp [r11]", sym SLOT);
                #[cfg(target_arch = "aarch64")]
                std::arch::naked_asm!("adrp x9, {0}", "add x9, x9, :lo12:{0}", "ldr x16, [x9]", "br x16", sym SLOT);
            }
        };
    };
}

mod names;

/// Calls [`bind`] with every argument register kept, and jumps where it says.
#[unsafe(naked)]
extern "C" fn bind_and_jump() {
    #[cfg(target_arch = "x86_64")]
    std::arch::naked_asm!(
        ".cfi_startproc",
        ".irp reg, rax, rdi, rsi, rdx, rcx, r8, r9", "push \\reg", ".cfi_adjust_cfa_offset 8", ".endr",
        "sub rsp, 128", ".cfi_adjust_cfa_offset 128",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7", "movups [rsp + 16 * \\n], xmm\\n", ".endr",
        "mov rdi, r11", "call {}", "mov r11, rax",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7", "movups xmm\\n, [rsp + 16 * \\n]", ".endr",
        "add rsp, 128", ".cfi_adjust_cfa_offset -128",
        ".irp reg, r9, r8, rcx, rdx, rsi, rdi, rax", "pop \\reg", ".cfi_adjust_cfa_offset -8", ".endr",
        "jmp r11",
        ".cfi_endproc",
        sym bind,
    );
    #[cfg(target_arch = "aarch64")]
    std::arch::naked_asm!(
        "stp x29, x30, [sp, -208]!",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7", "str x\\n, [sp, 16 + 8 * \\n]", "str q\\n, [sp, 80 + 16 * \\n]", ".endr",
        "mov x0, x9", "bl {}", "mov x16, x0",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7", "ldr x\\n, [sp, 16 + 8 * \\n]", "ldr q\\n, [sp, 80 + 16 * \\n]", ".endr",
        "ldp x29, x30, [sp], 208",
        "br x16",
        sym bind,
    );
}

/// The file that this code was loaded from. The kernel's name for it is free of the links that
/// `update-alternatives` makes, which the loader's is not.
fn own_path() -> Option<PathBuf> {
    let maps = std::fs::read("/proc/thread-self/maps").ok()?;
    let own_address = &raw const MARK as usize;
    // A line is "start-end permissions offset device inode path".
    String::from_utf8_lossy(&maps).lines().find_map(|line| {
        let (addresses, rest) = line.split_once(' ')?;
        let (start, end) = addresses.split_once('-')?;
        let span = usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?;
        let path = &rest[rest.find('/')?..];
        span.contains(&own_address).then(|| path.into())
    })
}

/// Where `offblas install` puts `liboffblas.so`: in this file's folder, or the one above.
fn installed_library() -> Option<CString> {
    let own = own_path()?;
    let folders = own.parent()?.ancestors().take(2);
    let path = folders.map(|folder| folder.join("liboffblas.so")).find(|path| path.exists())?;
    CString::new(path.into_os_string().into_vec()).ok()
}

/// `liboffblas.so`, loaded now if need be.
fn open_library() -> Option<Library> {
    const NAME: &CStr = c"liboffblas.so";
    Library::open(Some(NAME), RTLD_LAZY | RTLD_NOLOAD)
        .or_else(|| Library::open(Some(installed_library().as_deref().unwrap_or(NAME)), RTLD_LAZY))
}

/// A handle from `dlopen`, which is never closed.
#[derive(Clone, Copy)]
struct Library(NonNull<c_void>);

impl Library {
    /// Without a name, the program.
    fn open(name: Option<&CStr>, flags: c_int) -> Option<Self> {
        // SAFETY: the name is a C string or null.
        NonNull::new(unsafe { dlopen(name.map_or(std::ptr::null(), CStr::as_ptr), flags) }).map(Self)
    }

    fn symbol(self, name: &CStr) -> Option<*mut c_void> {
        // SAFETY: the handle is open, and the name is a C string.
        let address = unsafe { dlsym(self.0.as_ptr(), name.as_ptr()) };
        (!address.is_null()).then_some(address)
    }
}

fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: glibc's `errno` is always there.
    let errno = unsafe { *__errno_location() };
    let result = work();
    // SAFETY: as above.
    unsafe { *__errno_location() = errno };
    result
}

#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = load_host;

/// A program that was linked with a BLAS sees all of its symbols, and may look for
/// `openblas_set_num_threads` before its first call. A plug-in's BLAS is not the program's to see.
///
/// Both are loaded now, since a first call may come from a thread that cannot have the loader's lock.
extern "C" fn load_host() {
    keeping_errno(|| {
        let program = Library::open(None, RTLD_LAZY);
        let is_the_programs = program.and_then(|program| program.symbol(c"offblas_drop_in")).is_some();
        // That the library is missing is said at the first call, if there is one.
        if resolver().is_some()
            && let Some(address) = open_library().and_then(|library| library.symbol(c"offblas_private_load_host"))
        {
            // SAFETY: the function has this type in `liboffblas.so`.
            let load = unsafe { std::mem::transmute::<*mut c_void, extern "C" fn(bool)>(address) };
            load(is_the_programs);
        }
        // SAFETY: this only clears this thread's last error, which the program must not take for its own.
        unsafe { dlerror() };
    })
}

/// Finds the function behind a slot, and stores it there.
extern "C" fn bind(slot: &JumpTarget) -> *mut c_void {
    let name = CStr::from_bytes_until_nul(slot.name.as_bytes()).expect("`forward!` has added the zero");
    // SAFETY: the resolver takes a C string.
    let Some(target) = keeping_errno(|| resolver().map(|resolve| unsafe { resolve(name.as_ptr()) })) else {
        let message =
            "offblas: libblas.so.3 needs liboffblas.so in its own folder or the one above. Run \"offblas install\".\n";
        let _ = std::io::stderr().write_all(message.as_bytes());
        std::process::exit(1);
    };
    slot.target.store(target, Ordering::Release);
    target
}

/// It gives the function of a name: that of `liboffblas.so`, or else the CPU BLAS's.
type Resolver = unsafe extern "C" fn(*const c_char) -> *mut c_void;

/// `None` without `liboffblas.so`.
fn resolver() -> Option<Resolver> {
    static FOUND: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());
    if FOUND.load(Ordering::Acquire).is_null() {
        FOUND.store(open_library()?.symbol(c"offblas_private_resolve")?, Ordering::Release);
    }
    // SAFETY: the function has this type in `liboffblas.so`.
    Some(unsafe { std::mem::transmute::<*mut c_void, Resolver>(FOUND.load(Ordering::Acquire)) })
}
