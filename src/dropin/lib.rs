//! Our `libblas.so.3`: a jump for each BLAS function, bound at its first call.
//!
//! Level 3 goes to `liboffblas.so`, and the rest to the CPU BLAS that it finds. This is a library
//! of its own because a preload must not export `xerbla_`, nor stand in the way of `ddot_`.
//! `build.rs` compiles it, and `offblas install` writes it out.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::io::Write;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;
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

#[repr(C)]
struct Slot {
    target: AtomicPtr<c_void>,
    name: &'static str,
}

macro_rules! forward {
    ($($name:ident)+) => {
        $(forward!(@one stringify!($name));)+
    };
    (@one $name:expr) => {
        const _: () = {
            use crate::{AtomicPtr, Slot, bind_and_jump};
            static SLOT: Slot = Slot { target: AtomicPtr::new(bind_and_jump as *mut _), name: concat!($name, "\0") };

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

/// Where `offblas install` puts `liboffblas.so`. The kernel's name for this file is free of the
/// links that `update-alternatives` makes, which the loader's is not.
fn installed_library() -> Option<CString> {
    let maps = String::from_utf8_lossy(&std::fs::read("/proc/thread-self/maps").ok()?).into_owned();
    let own = maps.lines().find_map(|line| {
        let (start, rest) = line.split_once('-')?;
        let [start, end] = [start, rest.split(' ').next()?].map(|hex| usize::from_str_radix(hex, 16).unwrap_or(0));
        (start..end).contains(&(&raw const MARK as usize)).then(|| line.find('/').map(|path| &line[path..]))?
    })?;
    let path = Path::new(own)
        .ancestors()
        .skip(1)
        .take(2)
        .map(|folder| folder.join("liboffblas.so"))
        .find(|path| path.exists())?;
    CString::new(path.into_os_string().into_vec()).ok()
}

/// `liboffblas.so`, or null.
fn open_library() -> *mut c_void {
    const LIBRARY: &CStr = c"liboffblas.so";
    // SAFETY: every name is a C string.
    unsafe {
        let loaded = dlopen(LIBRARY.as_ptr(), RTLD_LAZY | RTLD_NOLOAD);
        if loaded.is_null() {
            dlopen(installed_library().as_deref().unwrap_or(LIBRARY).as_ptr(), RTLD_LAZY)
        } else {
            loaded
        }
    }
}

#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = expose_host;

/// A program that was linked with a BLAS sees all of its symbols, and may look for
/// `openblas_set_num_threads` before its first call. A plug-in's BLAS is not the program's to see.
extern "C" fn expose_host() {
    // SAFETY: every name is a C string, null opens the program, and the function has this type in `liboffblas.so`.
    unsafe {
        let errno = *__errno_location();
        let is_the_programs = !dlsym(dlopen(std::ptr::null(), RTLD_LAZY), c"offblas_drop_in".as_ptr()).is_null();
        // That the library is missing is said at the first call, if there is one.
        if let Some(library) = is_the_programs.then(open_library).filter(|library| !library.is_null()) {
            let expose = dlsym(library, c"offblas_private_expose_host".as_ptr());
            std::mem::transmute::<*mut c_void, Option<extern "C" fn()>>(expose).inspect(|expose| expose());
        }
        dlerror();
        *__errno_location() = errno;
    }
}

extern "C" fn bind(slot: &Slot) -> *mut c_void {
    // SAFETY: every name is a C string, and the resolver has this type in `liboffblas.so`.
    unsafe {
        let errno = *__errno_location();
        let library = open_library();
        if library.is_null() {
            let message = "offblas: libblas.so.3 needs liboffblas.so in its own folder or the one above. Run \"offblas install\".\n";
            let _ = std::io::stderr().write_all(message.as_bytes());
            std::process::exit(1);
        }
        let name = slot.name.as_ptr().cast();
        let mut target = dlsym(library, name);
        if target.is_null() {
            type Resolve = unsafe extern "C" fn(*const c_char) -> *mut c_void;
            target =
                std::mem::transmute::<*mut c_void, Resolve>(dlsym(library, c"offblas_private_resolve".as_ptr()))(name);
        }
        slot.target.store(target, Ordering::Release);
        *__errno_location() = errno;
        target
    }
}
