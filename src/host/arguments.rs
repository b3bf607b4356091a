//! Calling a BLAS routine whose signature is known only as a table.

use super::spelling::Convention;
use crate::op::Call;
use crate::routine::{Arg, Encoded, Format, MOST_WORDS, Scalar};
use crate::sys::dl::Address;

/// gemm's.
const MOST_BLAS_ARGUMENTS: usize = 13;
/// The length of a flag, which Fortran takes as a hidden argument after all the others.
const FLAG_LENGTH: usize = 1;

/// A list of arguments. Both supported processors hand out integer and floating-point registers
/// independently, and give every argument that overflows them eight bytes of stack, so one
/// function type can call every routine.
#[derive(Clone, Copy, Debug)]
pub struct Arguments {
    words: [usize; MOST_WORDS],
    word_count: usize,
    /// syevx has three: `vl`, `vu` and `abstol`.
    floats: [u64; 3],
    float_count: usize,
}

impl Default for Arguments {
    fn default() -> Self {
        Self { words: [FLAG_LENGTH; MOST_WORDS], word_count: 0, floats: [0; 3], float_count: 0 }
    }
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

    /// The words that have been appended.
    pub fn words(&self) -> &[usize] {
        &self.words[..self.word_count]
    }

    /// Replaces a word that has been appended.
    pub fn set_word(&mut self, index: usize, word: usize) {
        self.words[..self.word_count][index] = word;
    }

    /// Appends the contents of a floating-point register.
    #[inline]
    pub fn push_float(&mut self, bits: u64) {
        self.floats[self.float_count] = bits;
        self.float_count += 1;
    }

    /// Appends the address of `place`, after putting `value` there.
    fn push_stored(&mut self, place: &mut Encoded, value: Encoded) {
        *place = value;
        self.push_word(place.as_ptr() as usize);
    }

    /// Calls `function`. Every word after the last is 1, which serves as Fortran's hidden lengths.
    ///
    /// # Safety
    /// `function` takes these arguments, and they are valid for it.
    pub unsafe fn call(&self, function: Address) -> usize {
        /// Names each word once, so that the list cannot be shorter than [`MOST_WORDS`].
        macro_rules! call_with {
            ($($word:ident)+) => {{
                type Function = unsafe extern "C-unwind" fn(f64, f64, f64, $($word: usize),+) -> usize;
                let ([x, y, z], [$($word),+]) = (self.floats.map(f64::from_bits), self.words);
                // SAFETY: the arguments that `function` has are as it requires, and a C function ignores any more.
                unsafe { std::mem::transmute::<Address, Function>(function)(x, y, z, $($word),+) }
            }};
        }
        call_with!(w0 w1 w2 w3 w4 w5 w6 w7 w8 w9 w10 w11 w12 w13 w14 w15 w16 w17
            w18 w19 w20 w21 w22 w23 w24 w25 w26 w27 w28 w29 w30 w31 w32 w33 w34 w35)
    }
}

/// The word by which Fortran takes a scalar that it only reads.
pub fn at(value: &Encoded) -> Address {
    value.as_ptr() as Address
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
    assert!(!convention.is_lapacke(), "LAPACKE has no level 3");
    let mut stored = [Encoded::default(); MOST_BLAS_ARGUMENTS];
    let mut arguments = Arguments::of((convention == Convention::Cblas).then_some(COLUMN_MAJOR as usize));
    for (position, &arg) in call.routine.kind.row().arguments.iter().enumerate() {
        let stored = &mut stored[position];
        match (Value::of(arg, call), convention) {
            (Value::Address(word), _) | (Value::Integer(word), Convention::Cblas) => arguments.push_word(word),
            (Value::Flag { number, .. }, Convention::Cblas) => arguments.push_word(number as usize),
            (Value::Number(Format::F32, value), Convention::Cblas) => {
                arguments.push_float((value.re as f32).to_bits().into())
            }
            (Value::Number(Format::F64, value), Convention::Cblas) => arguments.push_float(value.re.to_bits()),
            (Value::Number(Format::I32, value), Convention::Cblas) => arguments.push_word(value.re as i32 as usize),
            (Value::Number(format, value), _) => arguments.push_stored(stored, format.encode(value)),
            (Value::Integer(integer), _) => arguments.push_stored(stored, Encoded::integer(integer)),
            (Value::Flag { letter, .. }, _) => arguments.push_stored(stored, Encoded::integer(letter.into())),
        }
    }
    // SAFETY: the list follows the routine's row, and what it points to outlives the call.
    unsafe { arguments.call(function) };
}

/// What one argument of a level-3 call holds.
enum Value {
    Flag { letter: u8, number: i32 },
    Integer(usize),
    Number(Format, Scalar),
    Address(usize),
}

impl Value {
    fn of(arg: Arg, call: &Call) -> Self {
        let (flag, format) = (|letter, number| Self::Flag { letter, number }, call.routine.elem.output());
        match arg {
            Arg::Side => flag(call.side.letter(), call.side.cblas()),
            Arg::Uplo => flag(call.uplo.letter(), call.uplo.cblas()),
            Arg::TransA => flag(call.transa.letter(), call.transa.cblas()),
            Arg::TransB => flag(call.transb.letter(), call.transb.cblas()),
            Arg::Diag => flag(call.diag.letter(), call.diag.cblas()),
            Arg::M => Self::Integer(call.m),
            Arg::N => Self::Integer(call.n),
            Arg::K => Self::Integer(call.k),
            Arg::Alpha => Self::Number(format, call.alpha),
            Arg::Beta => Self::Number(format, call.beta),
            Arg::RealAlpha => Self::Number(format.real(), call.alpha),
            Arg::RealBeta => Self::Number(format.real(), call.beta),
            Arg::Matrix(array) => Self::Address(call.block(array.operand).place.ptr as usize),
            Arg::Lda => Self::Integer(call.a.ld),
            Arg::Ldb => Self::Integer(call.b.ld),
            Arg::Ldc => Self::Integer(call.c.ld),
            _ => unreachable!("level 3 has no {arg:?}"),
        }
    }
}
