//! Finding the BLAS that a caller would have reached without us.

pub use super::system::blas as system_blas;
use super::{Arguments, Definition, Provider, Spelling, Width};
use crate::config::{HostChoice, settings};
use crate::sys::dl::{Address, Library, Object};
use crate::sys::{self, process};
use once_cell::race::OnceBox;
use std::ops::Range;
use std::path::Path;

/// Only `liboffblas.so` exports this, whatever it has been renamed to.
const LIBRARY_MARK: &str = "offblas_version";
/// Only our `libblas.so.3` exports this.
const DROP_IN_MARK: &str = "offblas_drop_in";
/// Only libblastrampoline exports this.
pub(super) const TRAMPOLINE_MARK: &str = "lbt_get_forward";

/// The file of the oneMKL bridge. The number is the version of its interface.
pub const BRIDGE_NAME: &str = "oneapi-bridge-1.so";

/// What a caller's reference to a symbol would have bound to.
pub struct Found {
    /// The definition, if there is one.
    pub definition: Option<Definition>,
    /// The callers for which the same holds.
    pub callers: Range<Address>,
    /// The caller's own scope had no definition, and this one is just some BLAS in the process.
    pub guessed: bool,
}

fn is_ours(object: &Object) -> bool {
    object.defines(LIBRARY_MARK) || object.defines(DROP_IN_MARK)
}

/// Where `object`, if it is a libblastrampoline, sends `routine`.
pub(super) fn trampoline_target(object: &Object, routine: &str, width: Width) -> Option<Address> {
    let (get_forward, name) = (object.own_symbol(TRAMPOLINE_MARK)?, format!("{routine}_\0"));
    let arguments = Arguments::of([name.as_ptr() as usize, 8 * width.bytes(), 0]);
    // SAFETY: it takes a name, the bits of an integer and 0 for the plain calling convention.
    Some(unsafe { arguments.call(get_forward) })
}

/// Whether `object` is a libblastrampoline that has been told to send `routine` here, as Julia's may be.
fn forwards_to_us(object: &Object, routine: &str) -> bool {
    let targets = [Width::Lp64, Width::Ilp64].into_iter().filter_map(|width| trampoline_target(object, routine, width));
    targets.filter_map(Object::containing).any(|target| is_ours(&target))
}

/// The definition of `name` in `library` or its dependencies, unless it is ours.
pub(super) fn foreign_symbol(library: Library, name: &str) -> Option<Address> {
    library.symbol(name).filter(|&address| Object::containing(address).is_some_and(|object| !is_ours(&object)))
}

/// Finds what the code at `caller` means by `routine` in this spelling.
pub fn callers_blas(routine: &str, spelling: Spelling, caller: Address) -> Found {
    let name = spelling.name(routine);
    let objects = Object::all();
    let containing = |address: Address| objects.iter().find(|object| object.span.contains(&address));
    let accept = |address: Option<Address>| {
        let object = containing(address?)?;
        let address = if object.defines(DROP_IN_MARK) {
            system_blas(routine, spelling)?.address
        } else {
            address.filter(|_| !is_ours(object) && !forwards_to_us(object, routine))?
        };
        Some((Definition::new(address, spelling)?, object.position))
    };

    let global = accept(Library::NEXT.symbol(&name));
    // A tail call hides the real caller, so any BLAS in the process may be its own; but not the
    // MKL that our oneMKL bridge has brought in.
    let bridge = objects.iter().find(|object| sys::is_named(&object.path, BRIDGE_NAME));
    let is_the_programs = |&address: &Address| {
        !bridge.is_some_and(|bridge| {
            bridge.peek(&name) == Some(address)
                && containing(address).is_some_and(|blas| blas.position > bridge.position)
        })
    };
    let any = || objects.iter().find_map(|object| accept(object.peek(&name).filter(is_the_programs)));
    if let Some((definition, _)) = global.clone().filter(|(_, position)| *position < process::objects_at_load()) {
        return Found { definition: Some(definition), callers: 0..Address::MAX, guessed: false };
    }
    let Some(caller) = containing(caller).filter(|caller| caller.pin().is_some()) else {
        // Generated code belongs to no object.
        let page = caller & !0xfff;
        let definition = global.or_else(any).map(|(definition, _)| definition);
        return Found { definition, callers: page..page + 0x1000, guessed: true };
    };
    // The caller is now pinned, or another plug-in could take over its addresses and this answer.
    // A BLAS that became global after it was loaded came too late to be its BLAS.
    let earlier_global = global.clone().filter(|(_, position)| *position < caller.position);
    let certain = earlier_global.or_else(|| accept(caller.peek(&name))).or(global);
    let guessed = certain.is_none();
    let definition = certain.or_else(any).map(|(definition, _)| definition);
    Found { definition, callers: caller.span.clone(), guessed }
}

/// The library that `OFFBLAS_HOST` names, if it names a usable one.
pub fn chosen_library() -> Option<Library> {
    static CHOSEN: OnceBox<Option<Library>> = OnceBox::new();
    let HostChoice::Path(path) = &settings().host else { return None };
    if CHOSEN.get().is_none() {
        let opened = open_blas(path);
        if let (Ok(()), Err(cause)) = (CHOSEN.set(Box::new(opened.clone().ok())), opened) {
            settings()
                .complain(format_args!("OFFBLAS_HOST={}: {cause}; using the program's own BLAS.", path.display()));
        }
    }
    *CHOSEN.get()?
}

/// Loads a library, if it is a BLAS that we can call.
pub(super) fn open_blas(path: &Path) -> Result<Library, String> {
    let library = Library::open_lazily(path)?;
    let mut definitions = Spelling::all().into_iter().filter_map(|spelling| library.symbol(&spelling.name("dgemm")));
    match definitions.next().and_then(Object::containing) {
        None => Err("it is not a BLAS library (it has no dgemm)".into()),
        Some(object) if is_ours(&object) => Err("that is offblas itself, and must be a CPU BLAS or builtin".into()),
        Some(_) if Provider::in_library(library, "dgemm", Spelling::FORTRAN).is_none() => {
            Err("the width of its integers cannot be told (it has no working isamax)".into())
        }
        Some(_) => Ok(library),
    }
}
