//! Turning offblas on in a program that has not preloaded it, by sending its libraries' imports to our stubs.
//!
//! From the stub on, a call is bound as a preloaded one is. So an import is changed only if that binding leads to the
//! function that it leads to now. No lock of ours is held across a call of the loader: a constructor may open a library.

use crate::host::{Definition, Spelling, find};
use crate::routine::Entry;
use crate::sys::dl::{Address, Object};
use crate::sys::guest::Guest;
use crate::sys::imports::{self, Import};
use crate::sys::lock;
use crate::sys::process::PerProcess;
use libc::{c_char, c_int, c_void};
use once_cell::race::OnceBox;
use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::CStr;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

static IS_ON: AtomicBool = AtomicBool::new(false);
/// What each slot that we have changed held before.
static ORIGINALS: PerProcess<Mutex<HashMap<Address, Address>>> = PerProcess::new(Mutex::default);

/// Whether the last of [`turn_on`] and [`turn_off`] was the first.
pub fn is_on() -> bool {
    IS_ON.load(SeqCst)
}

/// Rebinds every library, and from now on each that is opened by its path.
pub fn turn_on() {
    IS_ON.store(true, SeqCst);
    rebind(Object::all());
}

/// Gives every import back.
pub fn turn_off() {
    IS_ON.store(false, SeqCst);
    let (Some(own), originals) = (late_own(), lock(ORIGINALS.get()).clone()) else { return };
    let original = |import: &Import| own.span.contains(&import.target).then(|| originals.get(&import.slot).copied())?;
    // SAFETY: the slot leads to us, so it has held this since its library was last loaded.
    Object::all().iter().for_each(|object| unsafe { redirect(object, original) });
}

/// This library, unless it was loaded with the program. Then the loader has bound to it all that should be.
fn late_own() -> Option<Object> {
    Object::own().filter(|own| !own.is_initial())
}

/// # Safety
/// As for [`imports::redirect`], but for what that asks of the object.
unsafe fn redirect(object: &Object, choose: impl Fn(&Import) -> Option<Address>) {
    // SAFETY: the object is relocated and stays loaded meanwhile.
    if let Some(Err(error)) = object.while_loaded(|| unsafe { imports::redirect(object, choose) }) {
        log::warn!("cannot change the imports of {} ({error}); its calls go where they did.", object.path.display());
    }
}

fn rebind(objects: Vec<Object>) {
    let Some(own) = late_own() else { return };
    for object in objects.iter().filter(|object| !find::is_ours(object)) {
        let importer = Importer { object, own: &own, verdicts: RefCell::default() };
        let choose = |import: &Import| {
            let ours = importer.replacement(import)?;
            lock(ORIGINALS.get()).insert(import.slot, import.target);
            Some(ours)
        };
        // SAFETY: a replacement takes the arguments of the import's name, and this library is never unloaded.
        unsafe { redirect(object, choose) };
    }
}

/// The routine that has this name among ours.
fn routine_named(name: &str) -> Option<(Entry, Spelling)> {
    static NAMES: OnceBox<HashMap<String, (Entry, Spelling)>> = OnceBox::new();
    let spelt = |entry| {
        let spellings = Spelling::all().into_iter().filter(move |spelling| spelling.suits(entry));
        spellings.map(move |spelling| (spelling.name(entry), (entry, spelling)))
    };
    NAMES.get_or_init(|| Box::new(Entry::exported().flat_map(spelt).collect())).get(name).copied()
}

/// One library whose imports are being looked at.
struct Importer<'a> {
    object: &'a Object,
    own: &'a Object,
    /// For each library that it is bound to, by its first address: whether our binding finds that too.
    verdicts: RefCell<HashMap<Address, bool>>,
}

impl Importer<'_> {
    fn replacement(&self, import: &Import) -> Option<Address> {
        let is_unbound =
            || self.object.span.contains(&import.target) && self.object.symbol(import.name) != Some(import.target);
        if import.name == "dlopen" {
            return (import.target == libc::dlopen as *const () as Address || is_unbound())
                .then_some(dlopen as *const () as Address);
        }
        let (entry, spelling) = routine_named(import.name)?;
        let found = || {
            let found = find::callers_blas(&entry.to_string(), spelling, self.object.span.start);
            found.definition.filter(|_| !found.guessed)
        };
        let is_same = if is_unbound() {
            self.has_width_of_own_scope(import.name, spelling, found()?)
        } else {
            // A pointer in the data may have been given another value since it was loaded.
            let provider = Object::containing(import.target)
                .filter(|it| !find::is_ours(it) && it.symbol(import.name) == Some(import.target))?;
            let verdict = || found().is_some_and(|found| found.address == import.target);
            *self.verdicts.borrow_mut().entry(provider.span.start).or_insert_with(verdict)
        };
        is_same.then(|| self.own.symbol(import.name))?
    }

    /// Nothing tells whether a library was opened with `RTLD_DEEPBIND`, and would prefer its own BLAS to `found`. So the
    /// two must at least agree on their integers.
    fn has_width_of_own_scope(&self, name: &str, spelling: Spelling, found: Definition) -> bool {
        let width = |definition: Definition| definition.measured().map(|provider| provider.width);
        let own = self.object.scope().symbol(name).filter(|&address| address != found.address);
        own.is_none_or(|address| Definition::new(address, spelling).and_then(width) == width(found))
    }
}

/// Stands in for `dlopen`. That searches for a bare name, and expands `$ORIGIN`, by who has called it. So this asks
/// [`opener_of`] where to go, and jumps there.
#[unsafe(naked)]
extern "C" fn dlopen() {
    #[cfg(target_arch = "x86_64")]
    std::arch::naked_asm!(
        "push rdi", "push rsi", "push rax", "call {}", "pop rsi", "pop rsi", "pop rdi", "jmp rax",
        sym opener_of,
    );
    #[cfg(target_arch = "aarch64")]
    std::arch::naked_asm!(
        "stp x0, x1, [sp, -32]!", "str x30, [sp, 16]", "bl {}", "mov x16, x0", "ldr x30, [sp, 16]", "ldp x0, x1, [sp], 32", "br x16",
        sym opener_of,
    );
}

/// # Safety
/// `name` is null or a C string.
unsafe extern "C" fn opener_of(name: *const c_char) -> Address {
    // SAFETY: it is not null here.
    let name = if name.is_null() { &[] } else { unsafe { CStr::from_ptr(name) }.to_bytes() };
    let means_the_same_to_us = name.contains(&b'/') && !name.contains(&b'$');
    if means_the_same_to_us { open_and_rebind as *const () as Address } else { libc::dlopen as *const () as Address }
}

/// # Safety
/// As for `dlopen`.
unsafe extern "C-unwind" fn open_and_rebind(path: *const c_char, flags: c_int) -> *mut c_void {
    let starts_before: Vec<_> = {
        let _guest = Guest::enter();
        Object::all().iter().map(|object| object.span.start).collect()
    };
    // SAFETY: the arguments are the program's own.
    let handle = unsafe { libc::dlopen(path, flags) };
    if !handle.is_null() && is_on() {
        let _guest = Guest::enter();
        let is_new = |object: &Object| !starts_before.contains(&object.span.start);
        // A panic has printed its message, and the library works without us.
        let _ = std::panic::catch_unwind(|| rebind(Object::all().into_iter().filter(is_new).collect()));
    }
    handle
}
