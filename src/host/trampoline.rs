//! libblastrampoline, Julia's BLAS, which sends each routine on to another library.

use super::{Arguments, Width, foreign};
use crate::sys::dl::{Address, Object};

/// The function that tells where a routine is sent. No other library exports it.
const GET_FORWARD: &str = "lbt_get_forward";
/// Its last argument, for the plain calling convention and not f2c's.
const PLAIN_CONVENTION: usize = 0;

/// Whether `object` is a libblastrampoline.
pub fn is_one(object: &Object) -> bool {
    object.defines(GET_FORWARD)
}

/// Where `object`, if it is one, sends `routine`.
pub fn target(object: &Object, routine: &str, width: Width) -> Option<Address> {
    let get_forward = object.symbol(GET_FORWARD)?;
    let name = format!("{routine}_\0");
    let integer_bits = 8 * width.bytes();
    let arguments = Arguments::of([name.as_ptr() as usize, integer_bits, PLAIN_CONVENTION]);
    // SAFETY: it takes a C string, which outlives the call, and two integers.
    Some(unsafe { arguments.call(get_forward) })
}

/// Whether `object` is one that has been told to send `routine` here.
pub fn forwards_to_us(object: &Object, routine: &str) -> bool {
    let targets = [Width::Lp64, Width::Ilp64].into_iter().filter_map(|width| target(object, routine, width));
    targets.filter_map(Object::containing).any(|target| foreign::is_ours(&target))
}
