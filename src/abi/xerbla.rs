//! Reporting a bad argument where no BLAS is there to do it.

use super::binding::Binding;
use super::decode::Invalid;
use crate::host::{Arguments, Convention, Spelling};
use crate::sys::{self, dl::Library};

/// Does what a BLAS does with a bad argument, in a process that has none. The handler may never
/// return, so nothing here has a destructor by then.
pub fn call(binding: &Binding, position: Invalid) {
    let mut name = [0_u8; 32];
    let by_value = binding.spelling.convention == Convention::Cblas;
    let (handler, arguments) = {
        let text = if by_value {
            Spelling::CBLAS.name(binding.entry)
        } else {
            format!("{:6}", binding.entry.to_string().to_ascii_uppercase())
        };
        name[..text.len()].copy_from_slice(text.as_bytes());
        let (symbol, words) = match by_value {
            true => ("cblas_xerbla", [position + 1, name.as_ptr() as usize, c"".as_ptr() as usize]),
            false => ("xerbla_", [name.as_ptr() as usize, &raw const position as usize, text.len()]),
        };

        let handler = Library::GLOBAL.symbol(symbol).or_else(|| binding.host.provider()?.sibling(symbol));
        if handler.is_none() {
            let number = position + usize::from(by_value);
            sys::stderr::write(&format!(
                "offblas: on entry to {}, parameter number {number} had an illegal value.\n",
                text.trim()
            ));
        }
        (handler, Arguments::of(words))
    };
    // SAFETY: these are the handlers' documented arguments.
    handler.inspect(|&handler| _ = unsafe { arguments.call(handler) });
}
