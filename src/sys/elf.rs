//! Reading a loaded object's symbols and relocations, without the loader or its lock.

use super::object::{Address, Object};
use libc::{Elf64_Rela, Elf64_Sym};
use std::ffi::{CStr, OsStr};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;

/// Tags of the dynamic section, from `elf.h`.
const DT_NULL: usize = 0;
const DT_NEEDED: usize = 1;
const DT_PLTRELSZ: usize = 2;
const DT_HASH: usize = 4;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_RELA: usize = 7;
const DT_RELASZ: usize = 8;
const DT_SONAME: usize = 14;
const DT_RPATH: usize = 15;
const DT_JMPREL: usize = 23;
const DT_GNU_HASH: usize = 0x6fff_fef5;
const DT_VERSYM: usize = 0x6fff_fff0;
const DT_AUXILIARY: usize = 0x7fff_fffd;
const DT_FILTER: usize = 0x7fff_ffff;
/// The bit of a symbol's version that says that it is not the default one.
const VERSION_HIDDEN: u16 = 0x8000;
/// The low half of a symbol's `st_info` is its type. This type's address is that of a function that gives the real one.
const TYPE_MASK: u8 = 0xf;
const STT_GNU_IFUNC: u8 = 10;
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
    /// Its addresses, if so.
    pub span: Range<Address>,
    /// Whether those are of a function that gives the real address.
    pub is_indirect: bool,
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
    pub(super) unsafe fn of(object: &'a Object) -> Option<Self> {
        let bare = Self { object, entries: object.dynamic_section? as _, symbols: std::ptr::null(), names: 0 };
        Some(Self { symbols: bare.address(DT_SYMTAB)? as _, names: bare.address(DT_STRTAB)?, ..bare })
    }

    fn values(&self, tag: usize) -> impl Iterator<Item = usize> {
        // SAFETY: the section is a list of entries that `DT_NULL` ends, and none after that is read.
        let entries = (0..).map(|index| unsafe { *self.entries.add(index) });
        entries.take_while(|entry| entry.tag != DT_NULL).filter(move |entry| entry.tag == tag).map(|entry| entry.value)
    }

    fn value(&self, tag: usize) -> Option<usize> {
        self.values(tag).next()
    }

    fn texts(&self, tag: usize) -> impl Iterator<Item = &OsStr> {
        // SAFETY: the value of each tag that comes here is the offset of a C string among the names.
        self.values(tag)
            .map(|offset| OsStr::from_bytes(unsafe { CStr::from_ptr((self.names + offset) as _) }.to_bytes()))
    }

    /// The name by which other objects ask for it.
    pub fn soname(&self) -> Option<&OsStr> {
        self.texts(DT_SONAME).next()
    }

    /// The libraries that it depends on.
    pub fn needed(&self) -> impl Iterator<Item = &OsStr> {
        self.texts(DT_NEEDED)
    }

    /// The libraries whose symbols come before its own, if it is a filter.
    pub fn filtees(&self) -> impl Iterator<Item = &OsStr> {
        self.texts(DT_FILTER).chain(self.texts(DT_AUXILIARY))
    }

    /// The list of folders in which it has the loader look for every library.
    pub fn rpath(&self) -> Option<&OsStr> {
        self.texts(DT_RPATH).next()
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
        // SAFETY: the table has this entry, and each entry's name is a C string of the object.
        let (entry, name) = unsafe {
            let entry = &*self.symbols.add(index);
            (entry, CStr::from_ptr((self.names + entry.st_name as usize) as *const _))
        };
        let start = self.object.base.wrapping_add(entry.st_value as usize);
        Symbol {
            name: name.to_str().unwrap_or_default(),
            is_defined: entry.st_shndx != SHN_UNDEF,
            span: start..start + entry.st_size as usize,
            is_indirect: entry.st_info & TYPE_MASK == STT_GNU_IFUNC,
        }
    }

    /// What the object itself exports as `name`, in its default version.
    pub fn export(&self, name: &str) -> Option<Symbol<'a>> {
        let versions = self.address(DT_VERSYM).map(|table| table as *const u16);
        // SAFETY: a hash table names only entries of the symbol table, and each of those has a version if any has.
        let entry = |index| unsafe { (self.symbol(index), versions.map_or(0, |versions| *versions.add(index))) };
        let is_it = |(symbol, version): &(Symbol, u16)| {
            symbol.is_defined && symbol.name == name && version & VERSION_HIDDEN == 0
        };
        self.candidates(name).map(entry).find(is_it).map(|(symbol, _)| symbol)
    }

    /// The exported function that begins at `start`.
    pub fn export_at(&self, start: Address) -> Option<Symbol<'a>> {
        let hashed = self.gnu_hash_table().map(|table| table.all()).unwrap_or_else(|| self.counted_symbols());
        // SAFETY: a hash table names only entries of the symbol table.
        unsafe {
            let begins_there =
                |&index: &usize| (*self.symbols.add(index)).st_value as usize == start - self.object.base;
            hashed.filter(begins_there).map(|index| self.symbol(index)).find(|symbol| symbol.is_defined)
        }
    }

    /// The entries of the symbol table that may have this name.
    fn candidates(&self, name: &str) -> Range<usize> {
        self.gnu_hash_table().map(|table| table.chain_for(name)).unwrap_or_else(|| self.counted_symbols())
    }

    /// All entries, by the older hash table.
    fn counted_symbols(&self) -> Range<usize> {
        // SAFETY: the second word of that table counts the symbols.
        0..self.address(DT_HASH).map_or(0, |table| unsafe { *(table as *const u32).add(1) } as usize)
    }

    fn gnu_hash_table(&self) -> Option<GnuHashTable<'a>> {
        let table = self.address(DT_GNU_HASH)?;
        // SAFETY: the table begins with this header, which gives the lengths of what follows.
        unsafe {
            let header = *(table as *const GnuHashHeader);
            let buckets = table + size_of::<GnuHashHeader>() + header.bloom_words as usize * size_of::<u64>();
            let buckets = std::slice::from_raw_parts(buckets as *const u32, header.buckets as usize);
            Some(GnuHashTable { buckets, first_hashed_symbol: header.first_hashed_symbol as usize })
        }
    }
}

struct GnuHashTable<'a> {
    /// The first symbol of each chain, or 0. A word for each hashed symbol follows them.
    buckets: &'a [u32],
    first_hashed_symbol: usize,
}

impl GnuHashTable<'_> {
    fn chain_for(&self, name: &str) -> Range<usize> {
        let hash = name.bytes().fold(5381_u32, |hash, byte| hash.wrapping_mul(33).wrapping_add(byte.into()));
        self.chain((hash as usize).checked_rem(self.buckets.len()).map_or(0, |bucket| self.buckets[bucket]))
    }

    fn all(&self) -> Range<usize> {
        self.first_hashed_symbol..self.chain(self.buckets.iter().copied().max().unwrap_or(0)).end
    }

    fn chain(&self, first: u32) -> Range<usize> {
        let (first, words) = (first as usize, self.buckets.as_ptr_range().end);
        if first == 0 {
            return 0..0;
        }
        // SAFETY: a word whose lowest bit is set ends each chain, and none after that is read.
        let goes_on = |&symbol: &usize| unsafe { *words.add(symbol - self.first_hashed_symbol) } & 1 == 0;
        first..first + 1 + (first..).take_while(goes_on).count()
    }
}

impl Object {
    /// Reads its dynamic section. `None` if it has none, or has been unloaded.
    pub fn read<T>(&self, read: impl FnOnce(&DynamicSection) -> Option<T>) -> Option<T> {
        // SAFETY: the section is used only while the object is mapped.
        self.while_mapped(|| read(&unsafe { DynamicSection::of(self) }?))?
    }

    /// A symbol that the object itself, rather than a dependency, exports.
    pub fn symbol(&self, name: &str) -> Option<Address> {
        let (address, is_indirect) =
            self.read(|it| it.export(name).map(|found| (found.span.start, found.is_indirect)))?;
        if !is_indirect {
            return Some(address);
        }
        // SAFETY: a resolver takes the processor's capabilities on aarch64, and ignores them on x86-64.
        unsafe {
            let resolver = std::mem::transmute::<Address, extern "C" fn(libc::c_ulong) -> Address>(address);
            Some(resolver(libc::getauxval(libc::AT_HWCAP)))
        }
    }

    /// Whether it has such a symbol.
    pub fn defines(&self, name: &str) -> bool {
        self.read(|section| section.export(name).map(drop)).is_some()
    }
}

/// The addresses of the exported function that begins at `start`.
pub fn function_span(start: Address) -> Option<Range<Address>> {
    Object::containing(start)?.read(|section| Some(section.export_at(start)?.span))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::dl::Library;

    #[test]
    fn a_lookup_agrees_with_the_loaders() {
        let strtod = Library::NEXT.symbol("strtod").unwrap();
        let libc = Object::containing(strtod).unwrap();
        // The second is indirect, and the third has an older version too.
        for name in ["malloc", "memcpy", "pthread_cond_wait", "dl_iterate_phdr", "mallod"] {
            assert_eq!(libc.symbol(name), Library::NEXT.symbol(name), "{name}");
            assert!(!Object::own().unwrap().defines(name));
        }
        assert!(function_span(strtod).is_some_and(|span| span.start == strtod && !span.is_empty()));
    }
}
