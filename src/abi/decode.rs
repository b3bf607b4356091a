//! From saved registers to a validated call.

use super::arch::WORD_REGISTERS;
use crate::call::{Arg, Call, Diag, Elem, Family, Format, Matrix, Operand, Routine, Scalar, Side, Trans, Uplo};
use crate::host::{Arguments, COLUMN_MAJOR, Convention, Width};
use crate::lapack::{Driver, Param, Problem};
use crate::sys::dl::Address;

/// A call's arguments, as the trampoline lays them out.
#[repr(C)]
pub struct Frame {
    words: [usize; WORD_REGISTERS],
    floats: [[u64; 2]; 8],
    stack: *const usize,
    /// The return address.
    pub caller: Address,
}

/// The position of the first bad argument in the routine's Fortran list, counted from 1; 0 is CBLAS's layout.
pub type Invalid = usize;

const NO_MATRIX: Matrix = Matrix { ptr: std::ptr::null_mut(), ld: 1 };

/// Reads arguments in order, and keeps them to be passed on. Fortran's hidden lengths are never
/// read: C callers leave them out.
pub struct Reader<'f> {
    frame: &'f Frame,
    by_value: bool,
    width: Width,
    words: usize,
    floats: usize,
    invalid: Option<Invalid>,
    /// The arguments so far.
    pub arguments: Arguments,
}

impl<'f> Reader<'f> {
    pub fn new(frame: &'f Frame, convention: Convention, width: Width) -> Self {
        Self {
            frame,
            by_value: convention == Convention::Cblas,
            width,
            words: 0,
            floats: 0,
            invalid: None,
            arguments: Arguments::default(),
        }
    }

    /// # Safety
    /// The routine has another integer or pointer argument.
    pub unsafe fn word(&mut self) -> usize {
        // SAFETY: what does not fit in registers is on the caller's stack.
        let word = self
            .frame
            .words
            .get(self.words)
            .copied()
            .unwrap_or_else(|| unsafe { *self.frame.stack.add(self.words - WORD_REGISTERS) });
        self.words += 1;
        self.arguments.push_word(word);
        word
    }

    fn require(&mut self, valid: bool, position: Invalid) {
        if !valid {
            self.invalid = Some(self.invalid.map_or(position, |earlier| earlier.min(position)));
        }
    }

    unsafe fn size(&mut self, position: Invalid) -> usize {
        // SAFETY: the caller says that an integer comes next.
        let size = unsafe {
            let word = self.word();
            if self.by_value { self.width.narrow(word) } else { self.width.read(word) }
        };
        self.require(size >= 0, position);
        size.max(0) as usize
    }

    /// Only the first character of a Fortran flag counts, in either case.
    unsafe fn flag<T: Copy>(&mut self, position: Invalid, all: &[T], cblas: fn(T) -> i32, letter: fn(T) -> u8) -> T {
        // SAFETY: the caller says that a flag comes next.
        let word = unsafe { self.word() };
        // SAFETY: in Fortran it is the address of a character.
        let character = || unsafe { *(word as *const u8) };
        let given = if self.by_value { word as i32 } else { character().to_ascii_uppercase().into() };
        let is_given = |&flag: &T| given == if self.by_value { cblas(flag) } else { letter(flag).into() };
        let flag = all.iter().copied().find(is_given);
        self.require(flag.is_some(), position);
        flag.unwrap_or(all[0])
    }

    unsafe fn scalar(&mut self, format: Format) -> Scalar {
        if self.by_value && matches!(format, Format::F32 | Format::F64) {
            let bits = self.frame.floats[self.floats][0];
            self.floats += 1;
            self.arguments.push_float(bits);
            return if format == Format::F32 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits) }
                .into();
        }
        // SAFETY: the caller says that a scalar comes next; here it is an integer, or an address.
        unsafe {
            match self.word() {
                word if self.by_value && format == Format::I32 => f64::from(word as i32).into(),
                0 => Scalar::ZERO,
                address => format.read(address as *const u8),
            }
        }
    }

    /// Reads a level-3 call, checks it as the reference BLAS does, and makes it column-major.
    ///
    /// # Safety
    /// The frame holds the arguments of `routine`.
    pub unsafe fn blas(&mut self, routine: Routine) -> Result<Call, Invalid> {
        let mut call = Call::shaped(routine, 0, 0, 0).placed([NO_MATRIX; 3]);
        let mut row_major = false;
        // SAFETY: the arguments are read as the signature lists them.
        unsafe {
            if self.by_value {
                let layout = self.word() as i32;
                row_major = layout == COLUMN_MAJOR - 1;
                self.require(row_major || layout == COLUMN_MAJOR, 0);
            }
            for (&arg, position) in routine.kind.signature().iter().zip(1..) {
                match arg {
                    Arg::Side => call.side = self.flag(position, Side::ALL, Side::cblas, Side::letter),
                    Arg::Uplo => call.uplo = self.flag(position, Uplo::ALL, Uplo::cblas, Uplo::letter),
                    Arg::TransA => call.transa = self.flag(position, Trans::ALL, Trans::cblas, Trans::letter),
                    Arg::TransB => call.transb = self.flag(position, Trans::ALL, Trans::cblas, Trans::letter),
                    Arg::Diag => call.diag = self.flag(position, Diag::ALL, Diag::cblas, Diag::letter),
                    Arg::M => call.m = self.size(position),
                    Arg::N => call.n = self.size(position),
                    Arg::K => call.k = self.size(position),
                    Arg::Alpha => call.alpha = self.scalar(routine.scalar_format(arg)),
                    Arg::Beta => call.beta = self.scalar(routine.scalar_format(arg)),
                    Arg::A => call.a.ptr = self.word() as *mut u8,
                    Arg::B => call.b.ptr = self.word() as *mut u8,
                    Arg::C => call.c.ptr = self.word() as *mut u8,
                    Arg::Lda => call.a.ld = self.size(position),
                    Arg::Ldb => call.b.ld = self.size(position),
                    Arg::Ldc => call.c.ld = self.size(position),
                }
            }
        }
        call = call.with_implied_sizes();
        if !routine.elem.is_complex() {
            [call.transa, call.transb] =
                [call.transa, call.transb].map(|trans| if trans == Trans::C { Trans::T } else { trans });
        }
        for (&arg, position) in routine.kind.signature().iter().zip(1..) {
            let fits = |operand| {
                let block = call.block(operand);
                block.place.ld >= if row_major { block.cols } else { block.rows }.max(1)
            };
            let valid = match arg {
                Arg::TransA if call.family() == Family::RankK => {
                    call.transa == Trans::N || call.transa == call.mirror()
                }
                Arg::Lda => fits(Operand::A),
                Arg::Ldb => fits(Operand::B),
                Arg::Ldc => fits(Operand::C),
                _ => true,
            };
            self.require(valid, position);
        }
        self.invalid.map_or(Ok(if row_major { call.folded() } else { call }), Err)
    }

    /// Reads and checks a LAPACK call, up to but not including `info`.
    ///
    /// # Safety
    /// The frame holds the arguments of `driver`.
    pub unsafe fn lapack(&mut self, elem: Elem, driver: Driver) -> Result<Problem, Invalid> {
        let mut problem = Problem::shaped(elem, driver, [0; 3]);
        problem.ipiv.width = self.width;
        for (&param, position) in driver.signature().iter().zip(1..) {
            // SAFETY: the arguments are read as the signature lists them.
            unsafe {
                match param {
                    Param::Trans => problem.trans = self.flag(position, Trans::ALL, Trans::cblas, Trans::letter),
                    Param::Uplo => problem.uplo = self.flag(position, Uplo::ALL, Uplo::cblas, Uplo::letter),
                    Param::M => problem.m = self.size(position),
                    Param::N => {
                        problem.n = self.size(position);
                        problem.m = if driver == Driver::Getrf { problem.m } else { problem.n };
                    }
                    Param::Nrhs => problem.nrhs = self.size(position),
                    Param::A => problem.a.ptr = self.word() as *mut u8,
                    Param::B => problem.b.ptr = self.word() as *mut u8,
                    Param::Ipiv => problem.ipiv.address = self.word(),
                    Param::Lda | Param::Ldb => {
                        let ld = self.size(position);
                        self.require(ld >= problem.m.max(1), position);
                        if param == Param::Lda { &mut problem.a } else { &mut problem.b }.ld = ld;
                    }
                }
            }
        }
        if !elem.is_complex() && problem.trans == Trans::C {
            problem.trans = Trans::T;
        }
        self.invalid.map_or(Ok(problem), Err)
    }
}
