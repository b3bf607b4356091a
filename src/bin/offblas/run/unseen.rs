//! Why a run may have shown no BLAS call.

use libc::Elf64_Ehdr;
use offblas::facade;
use std::io::Read;
use std::mem::offset_of;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

const ELF64_MAGIC: &[u8] = b"\x7fELF\x02";
/// Linkers put the program headers straight after the file's header, within the first page.
const HEAD_BYTES: u64 = 4096;

/// The likeliest cause, and its cure if there is one.
pub fn likely_cause(program: &Path) -> &'static str {
    let path = resolved(program);
    if path.metadata().is_ok_and(|file| file.permissions().mode() & (libc::S_ISUID | libc::S_ISGID) != 0) {
        "The program is set-uid or set-gid, so the loader ignores a preload."
    } else if head(&path).is_ok_and(|head| is_static(&head)) {
        "The program is statically linked, so nothing can be preloaded; link it with \"pkg-config --libs offblas\"."
    } else if facade::is_named(&path, "julia") {
        "Julia looks its BLAS up by handle; the Julia recipe in docs/recipes.md sends it here, \
         with BLAS.lbt_set_forward."
    } else {
        "The program may make none, have its BLAS statically linked, or look it up by handle."
    }
}

/// The program's file. A bare name is looked up in `PATH`.
fn resolved(program: &Path) -> PathBuf {
    if program.components().count() != 1 {
        return program.into();
    }
    let folders = std::env::var_os("PATH").unwrap_or_default();
    let found = std::env::split_paths(&folders).map(|folder| folder.join(program)).find(|path| path.is_file());
    found.unwrap_or_else(|| program.into())
}

fn head(path: &Path) -> std::io::Result<Vec<u8>> {
    let mut head = Vec::new();
    std::fs::File::open(path)?.take(HEAD_BYTES).read_to_end(&mut head)?;
    Ok(head)
}

/// Whether `head` begins a 64-bit ELF program that names no dynamic loader.
fn is_static(head: &[u8]) -> bool {
    // Within the head, every field that is needed fits in its low 16 bits.
    let number = |offset: usize| Some(usize::from(u16::from_le_bytes(*head.get(offset..)?.first_chunk()?)));
    let fields =
        [offset_of!(Elf64_Ehdr, e_phoff), offset_of!(Elf64_Ehdr, e_phentsize), offset_of!(Elf64_Ehdr, e_phnum)];
    let [Some(first), Some(header_bytes), Some(headers)] = fields.map(number) else { return false };
    let names_a_loader = |index| number(first + index * header_bytes) == Some(libc::PT_INTERP as usize);
    head.starts_with(ELF64_MAGIC) && !(0..headers).any(names_a_loader)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The head of a program that has segments of these types.
    fn program(segments: &[u32]) -> Vec<u8> {
        let mut head = ELF64_MAGIC.to_vec();
        head.resize(64, 0);
        (head[0x20], head[0x36], head[0x38]) = (64, 56, segments.len() as u8);
        for segment in segments {
            head.extend(segment.to_le_bytes());
            head.extend([0; 52]);
        }
        head
    }

    #[test]
    fn a_program_is_static_if_it_names_no_loader() {
        assert!(is_static(&program(&[libc::PT_LOAD, libc::PT_LOAD])));
        assert!(!is_static(&program(&[libc::PT_PHDR, libc::PT_INTERP, libc::PT_LOAD])));
    }

    #[test]
    fn a_script_or_a_cut_file_is_not_static() {
        assert!(!is_static(format!("#!/bin/sh\n{:100}", "").as_bytes()));
        assert!(!is_static(ELF64_MAGIC));
    }
}
