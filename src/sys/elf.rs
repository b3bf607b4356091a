//! Reading a loaded object's symbols and relocations, without the loader or its lock.

use super::dl::{Address, Object};
use libc::{Elf64_Rela, Elf64_Sym};
use std::ffi::CStr;

/// Tags of the dynamic section, from `elf.h`.
const DT_NULL: usize = 0;
const DT_PLTRELSZ: usize = 2;
const DT_HASH: usize = 4;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_RELA: usize = 7;
const DT_RELASZ: usize = 8;
const DT_JMPREL: usize = 23;
const DT_GNU_HASH: usize = 0x6fff_fef5;
/// The section of a symbol that is only referred to.
const SHN_UNDEF: u16 = 0;

/// One entry of a dynamic section: `Elf64_Dyn`.
#[derive(Clone, Copy)]
#[repr(C)]
struct DynamicEntry {
    tag: usize,
    value: usize,
}

/// The words that begin GNU's hash table. A Bloom filter follows, then the buckets, then the chains.
#[derive(Clone, Copy)]
#[repr(C)]
struct GnuHashHeader {
    buckets: u32,
    first_hashed_symbol: u32,
    bloom_words: u32,
    bloom_shift: u32,
}

/// An entry of the symbol table.
pub struct Symbol<'a> {
    /// Without its version.
    pub name: &'a str,
    /// Whether the object has it, rather than refers to it.
    pub is_defined: bool,
}

/// The dynamic section of an object.
pub struct DynamicSection<'a> {
    object: &'a Object,
    entries: *const DynamicEntry,
    symbols: *const Elf64_Sym,
    names: Address,
}

impl<'a> DynamicSection<'a> {
    /// That of an object that has one, with symbols.
    ///
    /// # Safety
    /// The object stays loaded while the result is used.
    pub unsafe fn of(object: &'a Object) -> Option<Self> {
        let bare = Self { object, entries: object.dynamic_section? as _, symbols: std::ptr::null(), names: 0 };
        Some(Self { symbols: bare.address(DT_SYMTAB)? as _, names: bare.address(DT_STRTAB)?, ..bare })
    }

    fn value(&self, tag: usize) -> Option<usize> {
        // SAFETY: the section is a list of entries that `DT_NULL` ends, and none after that is read.
        let entries = (0..).map(|index| unsafe { *self.entries.add(index) });
        entries.take_while(|entry| entry.tag != DT_NULL).find(|entry| entry.tag == tag).map(|entry| entry.value)
    }

    fn address(&self, tag: usize) -> Option<Address> {
        let value = self.value(tag)?;
        // The loader makes these absolute, unless the section is read-only.
        Some(if self.object.span.contains(&value) { value } else { self.object.base + value })
    }

    /// The relocations of data, and then those of the procedure linkage table.
    pub fn relocations(&self) -> impl Iterator<Item = &Elf64_Rela> {
        let table = |table_tag, size_tag| {
            let (Some(table), Some(bytes)) = (self.address(table_tag), self.value(size_tag)) else { return &[][..] };
            // SAFETY: the loader has read this same table, and it stays mapped.
            unsafe { std::slice::from_raw_parts(table as *const Elf64_Rela, bytes / size_of::<Elf64_Rela>()) }
        };
        table(DT_RELA, DT_RELASZ).iter().chain(table(DT_JMPREL, DT_PLTRELSZ))
    }

    /// # Safety
    /// The symbol table has an entry at `index`.
    pub unsafe fn symbol(&self, index: usize) -> Symbol<'a> {
        // SAFETY: as this function requires, and each entry's name is a C string of the object.
        let (entry, name) = unsafe {
            let entry = &*self.symbols.add(index);
            (entry, CStr::from_ptr((self.names + entry.st_name as usize) as *const _))
        };
        Symbol { name: name.to_str().unwrap_or_default(), is_defined: entry.st_shndx != SHN_UNDEF }
    }

    /// Whether the object itself exports `name`.
    pub fn exports(&self, name: &str) -> bool {
        // SAFETY: a hash table names only entries of the symbol table.
        let mut symbols = self.candidates(name).map(|index| unsafe { self.symbol(index) });
        symbols.any(|symbol| symbol.is_defined && symbol.name == name)
    }

    /// The entries of the symbol table that may have this name.
    fn candidates(&self, name: &str) -> std::ops::Range<usize> {
        let Some(table) = self.address(DT_GNU_HASH) else {
            // SAFETY: the second word of the older table counts the symbols.
            return 0..self.address(DT_HASH).map_or(0, |table| unsafe { *(table as *const u32).add(1) } as usize);
        };
        let hash = name.bytes().fold(5381_u32, |hash, byte| hash.wrapping_mul(33).wrapping_add(byte.into()));
        // SAFETY: the loader reads the table in this same way. A word whose lowest bit is set ends each chain.
        unsafe {
            let header = *(table as *const GnuHashHeader);
            let buckets =
                (table + size_of::<GnuHashHeader>() + header.bloom_words as usize * size_of::<u64>()) as *const u32;
            let first = hash.checked_rem(header.buckets).map_or(0, |bucket| *buckets.add(bucket as usize)) as usize;
            if first == 0 {
                return 0..0;
            }
            let chain = buckets.add(header.buckets as usize + first - header.first_hashed_symbol as usize);
            first..first + 1 + (0..).take_while(|&link| *chain.add(link) & 1 == 0).count()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_object_exports_what_it_defines_and_not_what_it_calls() {
        let exported = |function: Address| {
            let object = Object::containing(function).unwrap();
            // SAFETY: neither the C library nor the program is ever unloaded.
            let section = unsafe { DynamicSection::of(&object) }.unwrap();
            ["malloc", "strtod", "dl_iterate_phdr", "mallod"].map(|name| section.exports(name))
        };
        let in_libc = super::super::dl::Library::NEXT.symbol("strtod").unwrap();
        assert_eq!(exported(in_libc), [true, true, true, false]);
        assert_eq!(exported(Object::count as fn() -> usize as Address), [false; 4]);
    }
}
