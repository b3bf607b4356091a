//! Changing which function a loaded library calls, for that library alone.
//!
//! A library reaches each function of another through a slot of its global offset table.

use super::dl::{Address, Object};
use libc::{Elf64_Rela, Elf64_Sym};
use std::ffi::CStr;
use std::sync::atomic::{AtomicUsize, Ordering::Release};

/// The two relocations that fill a slot with a symbol's address: `GLOB_DAT` and `JUMP_SLOT`.
const SLOT_RELOCATIONS: [u32; 2] = if cfg!(target_arch = "x86_64") { [6, 7] } else { [1025, 1026] };

/// The tags of the dynamic section that lead to the slots, from `elf.h`.
const DT_NULL: usize = 0;
const DT_PLTRELSZ: usize = 2;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_RELA: usize = 7;
const DT_RELASZ: usize = 8;
const DT_JMPREL: usize = 23;

/// One symbol that an object refers to.
pub struct Import<'a> {
    /// The symbol.
    pub name: &'a str,
    /// Where it leads now.
    pub target: Address,
}

/// Sends each import of `object` where `choose` says, or leaves it. The object stays loaded for good.
///
/// # Safety
/// What `choose` gives can stand in for that symbol, and stays loaded.
pub unsafe fn redirect(object: &Object, choose: impl Fn(&Import) -> Option<Address>) -> std::io::Result<()> {
    // This also waits for a `dlopen` that is still relocating the object.
    let Some(dynamic) = object.pin().and(object.dynamic_section) else { return Ok(()) };
    let value = |wanted| {
        // SAFETY: the section of a loaded object is a list of tags and values, which `DT_NULL` ends.
        let entries = (0..).map(|index| unsafe { *(dynamic as *const [usize; 2]).add(index) });
        entries.take_while(|&[tag, _]| tag != DT_NULL).find(|&[tag, _]| tag == wanted).map(|[_, value]| value)
    };
    // The loader makes these absolute, unless the section is read-only.
    let address = |tag| value(tag).map(|value| if object.span.contains(&value) { value } else { object.base + value });
    let (Some(symbols), Some(names)) = (address(DT_SYMTAB), address(DT_STRTAB)) else { return Ok(()) };

    for (table, size) in [(DT_RELA, DT_RELASZ), (DT_JMPREL, DT_PLTRELSZ)] {
        let (Some(table), Some(bytes)) = (address(table), value(size)) else { continue };
        // SAFETY: the loader has read this same table, and it stays mapped.
        let table = unsafe { std::slice::from_raw_parts(table as *const Elf64_Rela, bytes / size_of::<Elf64_Rela>()) };
        for relocation in table.iter().filter(|relocation| SLOT_RELOCATIONS.contains(&(relocation.r_info as u32))) {
            let slot = object.base + relocation.r_offset as usize;
            // SAFETY: the relocation names an entry of the symbol table, and an aligned word of the object.
            let import = unsafe {
                let symbol = &*(symbols as *const Elf64_Sym).add((relocation.r_info >> 32) as usize);
                let name = CStr::from_ptr((names + symbol.st_name as usize) as *const _);
                Import { name: name.to_str().unwrap_or_default(), target: (slot as *const Address).read_volatile() }
            };
            if let Some(target) = choose(&import).filter(|&target| target != import.target) {
                // SAFETY: it is a slot of the object, and this function's caller has promised the target.
                unsafe { store(object, slot, target) }?;
            }
        }
    }
    Ok(())
}

/// # Safety
/// `slot` is in the global offset table of `object`, and `target` may stand there.
unsafe fn store(object: &Object, slot: Address, target: Address) -> std::io::Result<()> {
    // Another thread must not seal the page between our unsealing and our store. Only threads that
    // load vendors' libraries come here, and a child forked meanwhile loads none.
    static UNSEALING: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _alone = super::lock(&UNSEALING);
    // SAFETY: this only asks for a constant.
    let page_bytes = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    let page_of = |address: Address| address & !(page_bytes - 1);
    // The loader rounds both ends down.
    let is_sealed = (page_of(object.sealed.start)..page_of(object.sealed.end)).contains(&slot);
    let protect = |access| {
        // SAFETY: the page holds the object's data, and ends up as the loader left it.
        let failed = is_sealed && unsafe { libc::mprotect(page_of(slot) as *mut _, page_bytes, access) } != 0;
        if failed { Err(std::io::Error::last_os_error()) } else { Ok(()) }
    };
    protect(libc::PROT_READ | libc::PROT_WRITE)?;
    // SAFETY: the slot is an aligned word, and writable now. A thread that calls through it sees either target.
    unsafe { AtomicUsize::from_ptr(slot as *mut usize) }.store(target, Release);
    protect(libc::PROT_READ)
}
