//! Calling a BLAS routine whose signature is known only as a table.

use super::Convention;
use crate::call::{Arg, Call, Encoded, Format, Operand};
use crate::sys::dl::Address;

/// The longest list: gemm's thirteen and two lengths, trsm's eleven and four.
const MOST_WORDS: usize = 16;

/// A list of arguments. Both supported processors hand out integer and floating-point registers
/// independently, and give every argument that overflows them eight bytes of stack, so one
/// function type can call every routine.
#[derive(Clone, Copy, Debug, Default)]
pub struct Arguments {
    words: [usize; MOST_WORDS],
    word_count: usize,
    floats: [u64; 2],
    float_count: usize,
}

impl Arguments {
    /// A list of integers and pointers.
    pub fn of(words: impl IntoIterator<Item = usize>) -> Self {
        let mut arguments = Self::default();
        words.into_iter().for_each(|word| arguments.push_word(word));
        arguments
    }

    /// Appends an integer or a pointer.
    #[inline]
    pub fn push_word(&mut self, word: usize) {
        self.words[self.word_count] = word;
        self.word_count += 1;
    }

    /// Appends the contents of a floating-point register.
    #[inline]
    pub fn push_float(&mut self, bits: u64) {
        self.floats[self.float_count] = bits;
        self.float_count += 1;
    }

    /// Calls `function`. Every word after the last is 1, which serves as Fortran's hidden lengths.
    ///
    /// # Safety
    /// `function` takes these arguments, and they are valid for it.
    pub unsafe fn call(&self, function: Address) -> usize {
        type W = usize;
        type Function = unsafe extern "C-unwind" fn(f64, f64, W, W, W, W, W, W, W, W, W, W, W, W, W, W, W, W) -> W;
        let mut w = self.words;
        w[self.word_count..].fill(1);
        let [x, y] = self.floats.map(f64::from_bits);
        // SAFETY: the caller vouches for the arguments that `function` has; a C function ignores any more.
        unsafe {
            let function = std::mem::transmute::<Address, Function>(function);
            function(
                x, y, w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8], w[9], w[10], w[11], w[12], w[13], w[14],
                w[15],
            )
        }
    }
}

/// CBLAS's number for column-major; row-major is one less.
pub const COLUMN_MAJOR: i32 = 102;

/// Calls `function` with the arguments of `call`.
///
/// Integers are passed 64 bits wide, which a little-endian library of either width reads alike
/// as long as they fit.
///
/// # Safety
/// `function` is the call's routine in that convention, and the call is valid for it.
pub unsafe fn invoke(function: Address, convention: Convention, call: &Call) {
    let by_value = convention == Convention::Cblas;
    let mut arguments = Arguments::default();
    if by_value {
        arguments.push_word(COLUMN_MAJOR as usize);
    }
    let mut integers = [0; MOST_WORDS];
    let mut scalars = [Encoded::default(); MOST_WORDS];
    for ((&arg, integer), scalar) in call.routine.kind.signature().iter().zip(&mut integers).zip(&mut scalars) {
        let flag = |cblas: i32, letter: u8| if by_value { cblas as usize } else { letter.into() };
        let matrix = |operand| call.block(operand).place;
        *integer = match arg {
            Arg::Side => flag(call.side.cblas(), call.side.letter()),
            Arg::Uplo => flag(call.uplo.cblas(), call.uplo.letter()),
            Arg::TransA => flag(call.transa.cblas(), call.transa.letter()),
            Arg::TransB => flag(call.transb.cblas(), call.transb.letter()),
            Arg::Diag => flag(call.diag.cblas(), call.diag.letter()),
            Arg::M => call.m,
            Arg::N => call.n,
            Arg::K => call.k,
            Arg::Lda => matrix(Operand::A).ld,
            Arg::Ldb => matrix(Operand::B).ld,
            Arg::Ldc => matrix(Operand::C).ld,
            Arg::A | Arg::B | Arg::C => {
                arguments.push_word(if arg == Arg::A {
                    call.a.ptr
                } else if arg == Arg::B {
                    call.b.ptr
                } else {
                    call.c.ptr
                } as usize);
                continue;
            }
            Arg::Alpha | Arg::Beta => {
                let (format, value) =
                    (call.routine.scalar_format(arg), if arg == Arg::Alpha { call.alpha } else { call.beta });
                *scalar = format.encode(value);
                match format {
                    Format::F32 if by_value => arguments.push_float((value.re as f32).to_bits().into()),
                    Format::F64 if by_value => arguments.push_float(value.re.to_bits()),
                    Format::I32 if by_value => arguments.push_word(value.re as i32 as usize),
                    _ => arguments.push_word(scalar.as_ptr() as usize),
                }
                continue;
            }
        };
        arguments.push_word(if by_value { *integer } else { std::ptr::from_ref(integer) as usize });
    }
    // SAFETY: the list follows the routine's signature, and what it points to outlives the call.
    unsafe { arguments.call(function) };
}
