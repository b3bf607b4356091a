//! Reporting a bad argument where no BLAS is there to do it.

use super::binding::Binding;
use super::outcome::Position;
use crate::host::{Arguments, Convention, Spelling};
use crate::sys::{self, dl::Library};

/// Does what a BLAS does with a bad argument, in a process that has none. The handler may never
/// return, so nothing here has a destructor by then.
pub fn call(binding: &Binding, position: Position) {
    /// Room for the longest name, and a C string's end.
    const NAME_BYTES: usize = 32;
    let mut name = [0_u8; NAME_BYTES];
    let convention = binding.spelling.convention;
    let number = position + usize::from(convention != Convention::Fortran);
    let (handler, arguments) = {
        let text = match convention {
            Convention::Fortran => format!("{:6}", binding.entry.to_string().to_ascii_uppercase()),
            Convention::Cblas => Spelling::CBLAS.name(binding.entry),
            Convention::Lapacke | Convention::LapackeWork => binding.spelling.name(binding.entry),
        };
        name[..text.len()].copy_from_slice(text.as_bytes());
        let (symbol, words) = match convention {
            Convention::Lapacke | Convention::LapackeWork => {
                ("LAPACKE_xerbla", [name.as_ptr() as usize, number.wrapping_neg(), 0])
            }
            Convention::Cblas => ("cblas_xerbla", [number, name.as_ptr() as usize, c"".as_ptr() as usize]),
            Convention::Fortran => ("xerbla_", [name.as_ptr() as usize, &raw const position as usize, text.len()]),
        };

        let handler = sys::global::ask(Library::GLOBAL, symbol).or_else(|| binding.host.provider()?.sibling(symbol));
        if handler.is_none() {
            sys::stderr::write(&format!(
                "offblas: on entry to {}, parameter number {number} had an illegal value.\n",
                text.trim()
            ));
        }
        (handler, Arguments::of(words))
    };
    sys::deferral::release();
    // SAFETY: these are the handlers' documented arguments.
    handler.inspect(|&handler| _ = unsafe { arguments.call(handler) });
}
