//! Changing which function a loaded library calls, for that library alone.
//!
//! A library reaches each function of another through a slot of its global offset table, or through a pointer in its
//! data, as SciPy's wrappers do.

use super::dl::{Address, Object};
use super::elf::DynamicSection;
use super::process::PerProcess;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Release};

/// The three relocations that fill a slot with a symbol's address, from `elf.h`.
const R_ABSOLUTE: u32 = if cfg!(target_arch = "x86_64") { 1 } else { 257 };
const R_GLOB_DAT: u32 = if cfg!(target_arch = "x86_64") { 6 } else { 1025 };
const R_JUMP_SLOT: u32 = if cfg!(target_arch = "x86_64") { 7 } else { 1026 };

/// One symbol that an object refers to.
pub struct Import<'a> {
    /// The symbol.
    pub name: &'a str,
    /// The word that holds its address.
    pub slot: Address,
    /// Where it leads now. One that is bound lazily leads into the object itself until its first call.
    pub target: Address,
}

/// Sends each import of `object` where `choose` says, or leaves it.
///
/// # Safety
/// The object has been relocated, and stays loaded until this returns. What `choose` gives can stand in for that
/// symbol, and stays loaded.
pub unsafe fn redirect(object: &Object, choose: impl Fn(&Import) -> Option<Address>) -> std::io::Result<()> {
    // SAFETY: the object stays loaded.
    let Some(section) = (unsafe { DynamicSection::of(object) }) else { return Ok(()) };

    for relocation in section.relocations() {
        let kind = relocation.r_info as u32;
        let symbol_index = (relocation.r_info >> u32::BITS) as usize;
        let slot = object.base + relocation.r_offset as usize;
        let is_pointer = kind == R_ABSOLUTE
            && relocation.r_addend == 0
            && slot.is_multiple_of(align_of::<Address>())
            && object.data.iter().any(|segment| segment.contains(&slot));
        if kind != R_GLOB_DAT && kind != R_JUMP_SLOT && !is_pointer {
            continue;
        }
        // SAFETY: the relocation names an entry of the symbol table, and an aligned word of the object.
        let import = unsafe {
            Import { name: section.symbol(symbol_index).name, slot, target: (slot as *const Address).read_volatile() }
        };
        if let Some(target) = choose(&import).filter(|&target| target != import.target) {
            // SAFETY: it is the object's slot for this import, and what `choose` gives can stand in for that.
            unsafe { store(object, slot, target) }?;
        }
    }
    Ok(())
}

/// # Safety
/// `slot` is in the data of `object`, and `target` may stand there.
unsafe fn store(object: &Object, slot: Address, target: Address) -> std::io::Result<()> {
    // Another thread must not make the page read-only again before our store.
    static PROTECTION: PerProcess<Mutex<()>> = PerProcess::new(Mutex::default);
    let _guard = super::lock(PROTECTION.get());
    // SAFETY: this only asks for a constant.
    let page_bytes = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    let page_of = |address: Address| address & !(page_bytes - 1);
    // The loader rounds both ends down.
    let is_read_only = (page_of(object.relro.start)..page_of(object.relro.end)).contains(&slot);
    let protect = |access| {
        // SAFETY: the page holds the object's data, and ends up as the loader left it.
        let failed = is_read_only && unsafe { libc::mprotect(page_of(slot) as *mut _, page_bytes, access) } != 0;
        if failed { Err(std::io::Error::last_os_error()) } else { Ok(()) }
    };
    protect(libc::PROT_READ | libc::PROT_WRITE)?;
    // SAFETY: the slot is an aligned word, and writable now. A thread that calls through it sees either target.
    unsafe { AtomicUsize::from_ptr(slot as *mut usize) }.store(target, Release);
    protect(libc::PROT_READ)
}
