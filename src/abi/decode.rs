//! From saved registers to a validated operation, by the routine's row of the table.

use crate::host::{Arguments, COLUMN_MAJOR, Convention, Width};
use crate::lapack::{Pivots, Task};
use crate::op::{Call, Layout, Matrices, Matrix, Problem, Valid, ValidCall};
use crate::routine::{Arg, Diag, Elem, Entry, Family, Format, Intent, Operand, Row, Scalar, Side, Trans, Uplo};
use crate::sys::dl::Address;

/// How many integer arguments are passed in registers.
const WORD_REGISTERS: usize = if cfg!(target_arch = "x86_64") { 6 } else { 8 };
const ROW_MAJOR: i32 = COLUMN_MAJOR - 1;
/// The `lwork` that asks how much workspace is needed.
const WORKSPACE_QUERY: i64 = -1;

/// A call's arguments, as the trampoline lays them out.
#[repr(C)]
pub struct Frame {
    words: [usize; WORD_REGISTERS],
    floats: [[u64; 2]; 8],
    stack: *const usize,
    /// The return address.
    pub caller: Address,
}

/// The position of an argument in the routine's Fortran list, counted from 1; 0 is CBLAS's layout.
pub type Position = usize;

/// What a call asks for.
pub enum Request<'a> {
    /// A level-3 call, made column-major.
    Blas(ValidCall<'a>),
    Lapack(Task<'a>),
    /// Only the size of the workspace, in the first element of `work`.
    WorkspaceQuery {
        work: Address,
    },
    /// Nothing, since this is its first bad argument.
    Invalid(Position),
}

/// A call that has been read.
pub struct Decoded<'a> {
    pub request: Request<'a>,
    /// The caller's own, to be passed on.
    pub arguments: Arguments,
    /// LAPACK's `info`.
    pub info: Option<Address>,
}

/// The values of a call's arguments, whichever of them the routine has.
struct Values {
    layout: Layout,
    row_major: bool,
    alpha: Scalar,
    beta: Scalar,
    places: [Matrix; Operand::ALL.len()],
    pivots: Option<(Address, Intent)>,
    work: Address,
    is_query: bool,
    info: Option<Address>,
}

/// Reads arguments in order, and keeps them to be passed on. Fortran's hidden lengths are never
/// read: C callers leave them out.
struct Reader<'f> {
    frame: &'f Frame,
    convention: Convention,
    width: Width,
    words: usize,
    floats: usize,
    /// Of the argument that is being read.
    position: Position,
    first_invalid: Option<Position>,
    arguments: Arguments,
}

/// Reads a call, and checks it as the reference BLAS and LAPACK do.
///
/// # Safety
/// The frame holds the arguments of `entry` in this convention and width, and its arrays are as the routine requires.
#[inline]
pub unsafe fn decode(frame: &Frame, entry: Entry, convention: Convention, width: Width) -> Decoded<'_> {
    let mut reader = Reader::new(frame, convention, width);
    // SAFETY: the frame holds the arguments of this row.
    let values = unsafe { reader.read(entry.row(), entry.elem()) };
    reader.check(entry, &values);
    let request = match reader.first_invalid {
        Some(position) => Request::Invalid(position),
        None if values.is_query => Request::WorkspaceQuery { work: values.work },
        // SAFETY: the arguments are valid, so the arrays are those that the table describes.
        None => unsafe { values.request(entry, width) },
    };
    Decoded { request, arguments: reader.arguments, info: values.info }
}

impl Values {
    /// # Safety
    /// The values are valid for `entry`, and its arrays are as it requires for `'a`.
    #[inline]
    unsafe fn request<'a>(&self, entry: Entry, width: Width) -> Request<'a> {
        match entry {
            Entry::Blas(routine) => {
                let call = Call { alpha: self.alpha, beta: self.beta, ..Call::laid_out(routine, &self.layout) };
                let call = call.placed(self.places);
                // SAFETY: as this function requires. Folding keeps to the same elements.
                Request::Blas(unsafe { Valid::new(if self.row_major { call.folded() } else { call }) })
            }
            Entry::Lapack(elem, driver) => {
                let (problem, row) = (Problem::laid_out(elem, driver, &self.layout), driver.row());
                let matrix = |operand: Operand| {
                    let array = row.array(operand)?;
                    Some((self.layout.block(&array.extent, elem.output(), self.places[operand as usize]), array.intent))
                };
                let steps = problem.m.min(problem.n);
                // SAFETY: as this function requires. `ipiv` has an entry for each step.
                unsafe {
                    let pivots = self.pivots.map_or(Pivots::NONE, |(at, intent)| Pivots::new(at, steps, intent, width));
                    Request::Lapack(Task { problem, matrices: Matrices::new(Operand::ALL.map(matrix)), pivots })
                }
            }
        }
    }
}

impl<'f> Reader<'f> {
    fn new(frame: &'f Frame, convention: Convention, width: Width) -> Self {
        let arguments = Arguments::default();
        Self { frame, convention, width, words: 0, floats: 0, position: 0, first_invalid: None, arguments }
    }

    fn require(&mut self, is_valid: bool) {
        if !is_valid && self.first_invalid.is_none_or(|first| self.position < first) {
            self.first_invalid = Some(self.position);
        }
    }

    /// # Safety
    /// The frame holds the arguments of `row`.
    #[inline]
    unsafe fn read(&mut self, row: &Row, elem: Elem) -> Values {
        let mut values = Values {
            layout: Layout::plain([0; 3]),
            row_major: false,
            alpha: Scalar::ONE,
            beta: Scalar::ZERO,
            places: [Matrix { ptr: std::ptr::null_mut(), ld: 1 }; Operand::ALL.len()],
            pivots: None,
            work: 0,
            is_query: false,
            info: None,
        };
        let (layout, format) = (&mut values.layout, elem.output());
        // SAFETY: each argument is read as what the row says that it is.
        unsafe {
            if self.convention == Convention::Cblas {
                let order = self.word() as i32;
                values.row_major = order == ROW_MAJOR;
                self.require(order == ROW_MAJOR || order == COLUMN_MAJOR);
            }
            for &arg in row.arguments {
                self.position += 1;
                match arg {
                    Arg::Side => layout.side = self.flag(Side::ALL, Side::cblas, Side::letter),
                    Arg::Uplo => layout.uplo = self.flag(Uplo::ALL, Uplo::cblas, Uplo::letter),
                    Arg::TransA => layout.transa = self.trans(elem),
                    Arg::TransB => layout.transb = self.trans(elem),
                    Arg::Diag => layout.diag = self.flag(Diag::ALL, Diag::cblas, Diag::letter),
                    Arg::M => layout.m = self.size(),
                    Arg::N => layout.n = self.size(),
                    Arg::K => layout.k = self.size(),
                    Arg::Alpha => values.alpha = self.scalar(format),
                    Arg::Beta => values.beta = self.scalar(format),
                    Arg::RealAlpha => values.alpha = self.scalar(format.real()),
                    Arg::RealBeta => values.beta = self.scalar(format.real()),
                    Arg::Matrix(array) => values.places[array.operand as usize].ptr = self.word() as *mut u8,
                    Arg::Lda => values.places[Operand::A as usize].ld = self.size(),
                    Arg::Ldb => values.places[Operand::B as usize].ld = self.size(),
                    Arg::Ldc => values.places[Operand::C as usize].ld = self.size(),
                    Arg::Pivots(intent) => values.pivots = Some((self.word(), intent)),
                    Arg::Workspace => values.work = self.word(),
                    Arg::WorkspaceLength => {
                        let length = self.integer();
                        values.is_query = length == WORKSPACE_QUERY;
                        self.require(values.is_query || length > 0);
                    }
                    Arg::Info => values.info = Some(self.word()),
                }
            }
        }
        *layout = layout.with_implied_sizes(row);
        values
    }

    /// The checks that involve more than one argument.
    #[inline]
    fn check(&mut self, entry: Entry, values: &Values) {
        for (&arg, position) in entry.row().arguments.iter().zip(1..) {
            if let Arg::Matrix(array) = arg {
                let block =
                    values.layout.block(&array.extent, entry.elem().input(), values.places[array.operand as usize]);
                // Its leading dimension follows it.
                self.position = position + 1;
                self.require(block.place.ld >= if values.row_major { block.cols } else { block.rows }.max(1));
            } else if let (Arg::TransA, Entry::Blas(routine)) = (arg, entry)
                && routine.kind.family() == Family::RankK
            {
                let mirror = if routine.kind.is_hermitian() { Trans::C } else { Trans::T };
                self.position = position;
                self.require([Trans::N, mirror].contains(&values.layout.transa));
            }
        }
    }

    /// # Safety
    /// An integer or a pointer comes next.
    unsafe fn word(&mut self) -> usize {
        let word = match self.frame.words.get(self.words) {
            Some(&word) => word,
            // SAFETY: what does not fit in registers is on the caller's stack.
            None => unsafe { *self.frame.stack.add(self.words - WORD_REGISTERS) },
        };
        self.words += 1;
        self.arguments.push_word(word);
        word
    }

    /// # Safety
    /// An integer comes next.
    unsafe fn integer(&mut self) -> i64 {
        // SAFETY: it is a word, which in Fortran is the integer's address.
        unsafe {
            let word = self.word();
            match self.convention {
                Convention::Cblas => self.width.narrow(word),
                Convention::Fortran => self.width.read(word),
            }
        }
    }

    /// # Safety
    /// An integer comes next.
    unsafe fn size(&mut self) -> usize {
        // SAFETY: as this function requires.
        let size = unsafe { self.integer() };
        self.require(size >= 0);
        size.max(0) as usize
    }

    /// Only the first character of a Fortran flag counts, in either case.
    ///
    /// # Safety
    /// A flag comes next.
    unsafe fn flag<T: Copy>(&mut self, all: &[T], cblas: fn(T) -> i32, letter: fn(T) -> u8) -> T {
        // SAFETY: it is a word.
        let word = unsafe { self.word() };
        let flag = match self.convention {
            Convention::Cblas => all.iter().find(|&&flag| cblas(flag) == word as i32),
            Convention::Fortran => {
                // SAFETY: in Fortran it is the address of a character.
                let given = unsafe { *(word as *const u8) }.to_ascii_uppercase();
                all.iter().find(|&&flag| letter(flag) == given)
            }
        };
        self.require(flag.is_some());
        *flag.unwrap_or(&all[0])
    }

    /// A real routine takes C as T.
    ///
    /// # Safety
    /// A flag comes next.
    unsafe fn trans(&mut self, elem: Elem) -> Trans {
        // SAFETY: as this function requires.
        match unsafe { self.flag(Trans::ALL, Trans::cblas, Trans::letter) } {
            Trans::C if !elem.is_complex() => Trans::T,
            trans => trans,
        }
    }

    /// # Safety
    /// A scalar of this format comes next.
    unsafe fn scalar(&mut self, format: Format) -> Scalar {
        match (self.convention, format) {
            (Convention::Cblas, Format::F32) => f64::from(f32::from_bits(self.float() as u32)).into(),
            (Convention::Cblas, Format::F64) => f64::from_bits(self.float()).into(),
            // SAFETY: an integer is passed as a word.
            (Convention::Cblas, Format::I32) => f64::from(unsafe { self.word() } as i32).into(),
            // SAFETY: any other is passed by address. The testers of error exits pass none.
            _ => unsafe {
                match self.word() {
                    0 => Scalar::ZERO,
                    address => format.read(address as *const u8),
                }
            },
        }
    }

    /// The next floating-point register.
    fn float(&mut self) -> u64 {
        let bits = self.frame.floats[self.floats][0];
        self.floats += 1;
        self.arguments.push_float(bits);
        bits
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::routine::Size;

    /// A frame that passes each of `values` by address.
    fn with_frame<T>(values: &[i64], read: impl FnOnce(&Frame) -> T) -> T {
        let mut words: Vec<_> = values.iter().map(|value| std::ptr::from_ref(value) as usize).collect();
        words.resize(words.len().max(WORD_REGISTERS), 0);
        let (registers, stack) = words.split_first_chunk().unwrap();
        read(&Frame { words: *registers, floats: [[0; 2]; 8], stack: stack.as_ptr(), caller: 0 })
    }

    fn first_invalid(name: &str, values: &[i64]) -> Option<Position> {
        with_frame(values, |frame| {
            // SAFETY: the values are the routine's list, and no array is touched.
            match unsafe { decode(frame, name.parse().unwrap(), Convention::Fortran, Width::Ilp64) }.request {
                Request::Invalid(position) => Some(position),
                Request::Blas(_) | Request::Lapack(_) | Request::WorkspaceQuery { .. } => None,
            }
        })
    }

    #[test]
    fn the_first_bad_argument_is_the_references() {
        let [n, t, c, u] = [b'n', b'T', b'C', b'U'].map(i64::from);
        let cases: [(&str, &[i64], _); 8] = [
            ("sgemm", &[n, t, 4, 5, 6, 0, 0, 4, 0, 5, 0, 0, 4], None),
            ("sgemm", &[t, t, 4, 5, 6, 0, 0, 4, 0, 5, 0, 0, 4], Some(8)),
            ("sgemm", &[n, u, -1, 5, 6, 0, 0, 4, 0, 5, 0, 0, 0], Some(2)),
            ("sgemm", &[n, n, 0, 0, 0, 0, 0, 1, 0, 1, 0, 0, 0], Some(13)),
            ("ssyrk", &[u, c, 4, 2, 0, 0, 2, 0, 0, 4], None),
            ("csyrk", &[u, c, 4, 2, 0, 0, 2, 0, 0, 4], Some(2)),
            ("dgesv", &[4, 1, 0, 4, 0, 0, 3, 0], Some(7)),
            ("dgetrf", &[4, 9, 0, 4, 0, 0], None),
        ];
        for (name, values, expected) in cases {
            assert_eq!(first_invalid(name, values), expected, "{name} {values:?}");
        }
    }

    #[test]
    fn a_long_list_is_read_whole_and_may_ask_for_its_workspace() {
        const LIST: [Arg; 28] = {
            let mut list = [Arg::N; 28];
            (list[25], list[26], list[27]) = (Arg::Workspace, Arg::WorkspaceLength, Arg::Info);
            list
        };
        let row = Row::new("long", &[Elem::D], &LIST, [&[Size::N]; 3]);
        let read = |length| {
            let mut given = [3; 28];
            given[26] = length;
            with_frame(&given, |frame| {
                let mut reader = Reader::new(frame, Convention::Fortran, Width::Ilp64);
                // SAFETY: the frame has a value for each argument.
                let values = unsafe { reader.read(&row, Elem::D) };
                assert_eq!(values.info, Some(&raw const given[27] as usize));
                (values.is_query, reader.first_invalid)
            })
        };
        assert_eq!([-1, 100, -2].map(read), [(true, None), (false, None), (false, Some(27))]);
    }
}
