//! The functions of `include/offblas.h`, and the entrances that our own programs use.

use super::{binding, counters, rebind};
use crate::config::Mode;
use crate::host::system;
use crate::routine::Entry;
use crate::runtime::{Counts, rules, tally};
use crate::sys::dl::{Address, Object};
use crate::sys::{self, guest::Guest};
use libc::{c_char, c_int};
use std::ffi::{CStr, CString, OsStr};
use std::os::unix::ffi::OsStrExt;

const FAILED: c_int = -1;

/// Runs `work` as a guest, with the name that C has passed. A panic is a failure.
unsafe fn with_name<T>(name: *const c_char, work: impl FnOnce(Option<&str>) -> Option<T>) -> Option<T> {
    let _guest = Guest::enter();
    // SAFETY: the caller passes null or a C string.
    let name = (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) }.to_string_lossy());
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| work(name.as_deref()))).ok()?
}

/// The same, for a function that takes no name.
fn as_guest<T>(work: impl FnOnce() -> Option<T>) -> Option<T> {
    // SAFETY: the name is null.
    unsafe { with_name(std::ptr::null(), |_| work()) }
}

fn change_rules(change: impl FnOnce()) -> Option<c_int> {
    change();
    binding::all().for_each(binding::Binding::update_gate);
    Some(0)
}

#[unsafe(no_mangle)]
extern "C" fn offblas_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

#[unsafe(no_mangle)]
extern "C" fn offblas_get_mode() -> c_int {
    as_guest(|| Some(rules().mode() as c_int)).unwrap_or(FAILED)
}

#[unsafe(no_mangle)]
extern "C" fn offblas_set_mode(mode: c_int) -> c_int {
    let Some(&mode) = Mode::ALL.get(mode as usize) else { return FAILED };
    as_guest(|| change_rules(|| rules().set_mode(mode))).unwrap_or(FAILED)
}

#[unsafe(no_mangle)]
extern "C" fn offblas_enable(mode: c_int) -> c_int {
    let Some(&mode) = Mode::ALL.get(mode as usize) else { return FAILED };
    let enable = || {
        tally::want();
        rules().set_mode(mode);
        rebind::turn_on();
    };
    as_guest(|| change_rules(enable)).unwrap_or(FAILED)
}

#[unsafe(no_mangle)]
extern "C" fn offblas_disable() -> c_int {
    let disable = || {
        rules().set_mode(Mode::Never);
        rebind::turn_off();
    };
    as_guest(|| change_rules(disable)).unwrap_or(FAILED)
}

#[unsafe(no_mangle)]
extern "C" fn offblas_is_enabled() -> c_int {
    rebind::is_on().into()
}

/// Hands text to C, which gives it back to [`offblas_free`].
fn text_for_c(make: impl FnOnce() -> String) -> *mut c_char {
    as_guest(|| CString::new(make()).ok()).map_or(std::ptr::null_mut(), CString::into_raw)
}

#[unsafe(no_mangle)]
extern "C" fn offblas_report() -> *mut c_char {
    text_for_c(|| counters::record().report.to_json())
}

#[unsafe(no_mangle)]
extern "C" fn offblas_summary() -> *mut c_char {
    text_for_c(|| counters::record().report.to_string())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn offblas_free(text: *mut c_char) {
    if !text.is_null() {
        // SAFETY: the header asks for text that `text_for_c` has given.
        drop(unsafe { CString::from_raw(text) });
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn offblas_get_threshold(routine: *const c_char) -> i64 {
    // SAFETY: the header asks for a C string.
    unsafe { with_name(routine, |name| rules().threshold(name?.parse::<Entry>().ok()?)?.try_into().ok()) }
        .unwrap_or(FAILED.into())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn offblas_set_threshold(routine: *const c_char, threshold: i64) -> c_int {
    let set = |routine: Entry| change_rules(|| rules().set_threshold(routine, threshold.try_into().ok()));
    // SAFETY: the header asks for a C string.
    unsafe { with_name(routine, |name| set(name?.parse().ok()?)) }.unwrap_or(FAILED)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn offblas_get_counters(routine: *const c_char, counters: Option<&mut Counts>) -> c_int {
    let get = |name: Option<&str>| {
        let is_named = |routine: &str| name.is_none_or(|name| name.eq_ignore_ascii_case(routine));
        (0..Entry::COUNT).find(|&index| is_named(&Entry::from_index(index).to_string()))?;
        let mut total = Counts::default();
        counters::by_routine()
            .into_iter()
            .filter(|(routine, _)| is_named(routine))
            .for_each(|(_, counts)| total += counts);
        *counters? = total;
        Some(0)
    };
    // SAFETY: the header asks for null or a C string.
    unsafe { with_name(routine, get) }.unwrap_or(FAILED)
}

/// For our `libblas.so.3`: our function of this name, or else the installed BLAS's. Without one, the process ends.
#[unsafe(no_mangle)]
unsafe extern "C" fn offblas_private_resolve(symbol: *const c_char) -> Address {
    let resolve = |name: Option<&str>| {
        let name = name?;
        let missing = || {
            sys::stderr::fatal(format_args!(
                "the program called {name}, which needs a CPU BLAS behind offblas's libblas.so.3, and none that has it is installed. \
                 Install one (such as libopenblas0), or set OFFBLAS_HOST to its path."
            ))
        };
        Some(Object::own()?.symbol(name).or_else(|| system::function(name)).unwrap_or_else(missing))
    };
    // SAFETY: our library passes a C string.
    unsafe { with_name(symbol, resolve) }.unwrap_or_else(|| sys::process::exit_now(1))
}

/// For our `libblas.so.3`, at its load: loads the installed BLAS, as a program's or as a plug-in's.
#[unsafe(no_mangle)]
extern "C" fn offblas_private_load_host(is_the_programs: bool) {
    let _guest = Guest::enter();
    // A panic has printed its message, and the program can go on without those symbols.
    let _ = std::panic::catch_unwind(|| system::load(is_the_programs));
}

/// Where the loader begins when it runs this library as a program: see `device::remote`.
#[unsafe(no_mangle)]
#[unsafe(naked)]
extern "C" fn offblas_private_main() -> ! {
    // No constructor has run, so the standard library does not know the arguments.
    unsafe extern "C" fn main(stack: *const usize) -> ! {
        // SAFETY: a program begins with their count on its stack, and then a C string for each.
        let arguments: Vec<_> = unsafe {
            (1..*stack)
                .map(|index| OsStr::from_bytes(CStr::from_ptr(*stack.add(1 + index) as _).to_bytes()).into())
                .collect()
        };
        crate::device::remote::serve_if_asked(&arguments);
        sys::stderr::fatal("this is a library: preload it, or use the offblas command.")
    }
    #[cfg(target_arch = "x86_64")]
    std::arch::naked_asm!("xor ebp, ebp", "mov rdi, rsp", "and rsp, -16", "call {}", sym main);
    #[cfg(target_arch = "aarch64")]
    std::arch::naked_asm!("mov x29, 0", "mov x0, sp", "bl {}", sym main);
}
