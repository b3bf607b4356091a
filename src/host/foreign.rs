//! Telling other libraries' functions from our own, which have the same names.

use crate::sys::dl::{Address, Object, Scope};

/// Only `liboffblas.so` exports this, whatever it has been renamed to.
const LIBRARY_MARK: &str = "offblas_version";
/// Only our `libblas.so.3` exports this.
const DROP_IN_MARK: &str = "offblas_drop_in";

/// Whether `object` is our `libblas.so.3`.
pub fn is_drop_in(object: &Object) -> bool {
    object.defines(DROP_IN_MARK)
}

/// Whether `object` is either of our libraries.
pub fn is_ours(object: &Object) -> bool {
    object.defines(LIBRARY_MARK) || is_drop_in(object)
}

/// The definition of `name` in a library or its dependencies, unless it is ours.
pub fn symbol(library: &Scope, name: &str) -> Option<Address> {
    let (object, address) = library.objects().iter().find_map(|object| Some((object, object.symbol(name)?)))?;
    (!is_ours(object)).then_some(address)
}
