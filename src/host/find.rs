//! Finding the BLAS that a caller would have reached without us.

pub use super::foreign::is_ours;
pub use super::open::chosen_library;
pub use super::system::blas as system_blas;

use super::{Definition, Spelling, foreign, trampoline};
use crate::sys::dl::{Address, Object};
use crate::sys::{self, global};
use std::ops::Range;

/// The smallest page of either processor: code within one belongs to one mapping.
const PAGE_BYTES: usize = 4096;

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

/// Finds what the code at `caller` means by `routine` in this spelling.
pub fn callers_blas(routine: &str, spelling: Spelling, caller: Address) -> Found {
    let search = Search { routine, spelling, name: spelling.name(routine), objects: Object::all() };
    let object = search.containing(caller);
    let own = object.and_then(|object| search.candidate(object.scope().symbol(&search.name)));

    // A BLAS that became global after the caller was loaded came too late to be its BLAS.
    let could_come_first = |other: &Object| match object.zip(own.as_ref()) {
        Some((object, own)) => other.position < object.position && other.position != own.position,
        None => true,
    };
    let global = search.candidate(global::next_symbol(&search.name, could_come_first));

    // A BLAS that was loaded with the program serves every caller.
    if let Some(global) = global.as_ref().filter(|global| search.objects[global.position].is_initial()) {
        return Found { definition: Some(global.definition.clone()), callers: 0..Address::MAX, guessed: false };
    }

    let Some(object) = object else {
        // Generated code belongs to no object.
        let page = caller - caller % PAGE_BYTES;
        let definition = global.or_else(|| search.anywhere()).map(|candidate| candidate.definition);
        return Found { definition, callers: page..page + PAGE_BYTES, guessed: true };
    };

    let earlier_global = global.clone().filter(|global| global.position < object.position);
    let certain = earlier_global.or(own).or(global);
    let guessed = certain.is_none();
    let definition = certain.or_else(|| search.anywhere()).map(|candidate| candidate.definition);
    Found { definition, callers: object.span.clone(), guessed }
}

/// A definition that a call may be sent to.
#[derive(Clone)]
struct Candidate {
    definition: Definition,
    /// The place in the order of loading of the object that exports the symbol.
    position: usize,
}

/// One symbol, and the objects that are loaded.
struct Search<'a> {
    routine: &'a str,
    spelling: Spelling,
    name: String,
    objects: Vec<Object>,
}

impl Search<'_> {
    fn containing(&self, address: Address) -> Option<&Object> {
        self.objects.iter().find(|object| object.span.contains(&address))
    }

    /// What a lookup has found, unless that leads back to us. Our `libblas.so.3` stands for the BLAS behind it.
    fn candidate(&self, address: Option<Address>) -> Option<Candidate> {
        let mut address = address?;
        let object = self.containing(address)?;
        if foreign::is_drop_in(object) {
            address = system_blas(self.routine, self.spelling)?.address;
        } else if foreign::is_ours(object) || trampoline::forwards_to_us(object, self.routine) {
            return None;
        }
        Some(Candidate { definition: Definition::new(address, self.spelling)?, position: object.position })
    }

    /// A tail call hides the real caller, so any BLAS of the program's may be its own.
    fn anywhere(&self) -> Option<Candidate> {
        let programs_own =
            |object: &Object| object.symbol(&self.name).filter(|&address| !self.came_with_bridge(address));
        self.objects.iter().find_map(|object| self.candidate(programs_own(object)))
    }

    /// Whether `address` is in the MKL that our oneMKL bridge has brought in.
    fn came_with_bridge(&self, address: Address) -> bool {
        let Some(bridge) = self.objects.iter().find(|object| sys::is_named(&object.path, BRIDGE_NAME)) else {
            return false;
        };
        bridge.scope().symbol(&self.name) == Some(address)
            && self.containing(address).is_some_and(|blas| blas.position > bridge.position)
    }
}
