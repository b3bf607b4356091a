//! From saved registers to a validated operation, by the routine's row of the table.

use super::groups::{self, Bad, Groups};
use super::level2::{Operands, Strided, VectorProduct};
use super::outcome::Position;
use super::workspace::{Length, Workspaces};
use crate::host::{Arguments, COLUMN_MAJOR, Convention, Width};
use crate::op::{
    Balance, Batch, Call, Conditions, Goal, Job, Layout, Matrix, Pencil, Problem, Series, Subset, Task, Valid,
    ValidBatch, ValidCall,
};
use crate::policy::SMALL_WORK;
use crate::routine::{
    Adapted, Arg, Diag, Elem, Entry, Family, Format, Kind, LapackKind, Operand, Role, Routine, Row, Scalar, Side,
    Space, Trans, Uplo,
};
use crate::sys::dl::Address;

/// How many integer arguments are passed in registers.
const WORD_REGISTERS: usize = if cfg!(target_arch = "x86_64") { 6 } else { 8 };
const ROW_MAJOR: i32 = COLUMN_MAJOR - 1;

/// The letters of LAPACK's own flags. The ends of a range follow later in the list.
const EIGEN_JOBS: [(u8, Job); 2] = [(b'N', Job::Skip), (b'V', Job::All)];
const SVD_JOBS: [(u8, Job); 4] = [(b'N', Job::Skip), (b'S', Job::Thin), (b'O', Job::Overwrite), (b'A', Job::All)];
const RANGES: [(u8, Subset); 3] = [
    (b'A', Subset::All),
    (b'V', Subset::Between { above: 0.0, at_most: 0.0 }),
    (b'I', Subset::Numbered { start: 0, end: 0 }),
];

/// A call's arguments, as the trampoline lays them out.
#[repr(C)]
pub struct Frame {
    words: [usize; WORD_REGISTERS],
    floats: [[u64; 2]; 8],
    stack: *const usize,
    /// The return address.
    pub caller: Address,
}

/// A valid call of LAPACKE.
pub struct LapackeCall {
    pub problem: Problem,
    pub row_major: bool,
    pub places: [Matrix; Operand::ALL.len()],
    pub lists: [Address; Role::COUNT],
    pub workspaces: Workspaces,
    /// What the high-level gesvd has in place of its workspace.
    pub superb: Option<Address>,
}

/// What a call asks for.
pub enum Request<'a> {
    /// A level-3 call, made column-major.
    Blas(ValidCall<'a>),
    Batch(ValidBatch<'a>),
    /// A batch that has been left unread, since that would take longer than its products.
    SmallBatch,
    Level2(VectorProduct),
    Lapacke(LapackeCall),
    Lapack(Task<'a>, Workspaces),
    /// Only the best length of each workspace, in its first element.
    WorkspaceQuery(Problem, Workspaces),
    /// Something that we only time, with its m, n and k.
    Timed([usize; 3]),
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
    strides: [usize; Operand::ALL.len()],
    members: usize,
    x: Strided,
    y: Strided,
    lists: [Address; Role::COUNT],
    workspaces: Workspaces,
    superb: Option<Address>,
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

/// Reads a call, and checks it as the reference BLAS and LAPACK do. A small batch is left unread if
/// `passes_small_batches`.
///
/// # Safety
/// The frame holds the arguments of `entry` in this convention and width, and its arrays are as the routine requires.
#[inline]
pub unsafe fn decode(
    frame: &Frame,
    entry: Entry,
    convention: Convention,
    width: Width,
    passes_small_batches: bool,
) -> Decoded<'_> {
    let mut reader = Reader::new(frame, convention, width);
    if let Entry::Adapted(_, Adapted::GemmBatch) = entry {
        // SAFETY: the frame is gemm_batch's, and none of its arguments has been read yet.
        let request = unsafe { reader.groups(entry, passes_small_batches) };
        return Decoded { request, arguments: reader.arguments, info: None };
    }
    // SAFETY: the frame holds the arguments of this row.
    let values = unsafe { reader.read(entry.row(), entry.elem()) };
    reader.check(entry, &values);
    let request = match reader.first_invalid {
        Some(position) => Request::Invalid(position),
        None if passes_small_batches && values.is_small_batch(entry) => Request::SmallBatch,
        // SAFETY: the arguments are valid, so the arrays are those that the table describes.
        None => unsafe { values.request(entry, convention, width) },
    };
    Decoded { request, arguments: reader.arguments, info: values.info }
}

impl Values {
    fn is_small_batch(&self, entry: Entry) -> bool {
        let sizes = [self.layout.m, self.layout.n, self.layout.k, self.members];
        matches!(entry, Entry::Adapted(_, Adapted::GemmBatchStrided))
            && sizes.into_iter().fold(1, |work: u64, size| work.saturating_mul(size as u64)) < SMALL_WORK
    }

    /// The column-major level-3 call on these places.
    #[inline]
    fn call<P: Copy>(&self, routine: Routine, places: [P; Operand::ALL.len()]) -> Call<P> {
        let call = Call { alpha: self.alpha, beta: self.beta, ..Call::laid_out(routine, &self.layout) }.placed(places);
        if self.row_major { call.folded() } else { call }
    }

    /// # Safety
    /// The values are valid for `entry`, and its arrays are as it requires for `'a`.
    #[inline]
    unsafe fn request<'a>(&self, entry: Entry, convention: Convention, width: Width) -> Request<'a> {
        match entry {
            // SAFETY: the program passed arrays that hold matrices of these checked sizes. Folding keeps to the same
            // elements.
            Entry::Blas(routine) => Request::Blas(unsafe { Valid::new(self.call(routine, self.places)) }),
            Entry::Adapted(elem, adapted @ (Adapted::Gemm3m | Adapted::Gemmt)) => {
                // SAFETY: the same.
                Request::Blas(unsafe { Valid::new(self.call(Routine::new(elem, adapted.kind()), self.places)) })
            }
            Entry::Adapted(_, Adapted::GemmBatch) => unreachable!("its arguments are not read by the table"),
            Entry::Adapted(elem, Adapted::GemmBatchStrided) => {
                let series = Operand::ALL.map(|operand| Series::Strided {
                    first: self.places[operand as usize],
                    stride_bytes: self.strides[operand as usize].wrapping_mul(elem.output().bytes()),
                });
                let mut batch = Batch::new(entry);
                batch.push(&self.call(entry.routine(), series), self.members);
                // SAFETY: the program passed arrays that hold every member, at the strides that were checked.
                Request::Batch(unsafe { batch.promised() })
            }
            Entry::Lapack(elem, kind) => {
                let kind = if kind == LapackKind::Qrls { LapackKind::Qrdc2 } else { kind };
                let problem = Problem { kind, elem, layout: self.layout };
                if self.workspaces.is_query() {
                    return Request::WorkspaceQuery(problem, self.workspaces);
                }
                if convention.is_lapacke() {
                    let Self { row_major, places, lists, workspaces, superb, .. } = *self;
                    return Request::Lapacke(LapackeCall { problem, row_major, places, lists, workspaces, superb });
                }
                // SAFETY: the program passed arrays and lists of these checked sizes, with integers of its own width.
                Request::Lapack(unsafe { Task::new(problem, self.places, self.lists, width) }, self.workspaces)
            }
            Entry::Adapted(elem, routine @ (Adapted::Gemv | Adapted::Symv | Adapted::Hemv)) => {
                let Self { alpha, beta, x, y, .. } = *self;
                let operands = Operands { alpha, beta, a: self.places[Operand::A as usize], x, y };
                // SAFETY: the program passed a matrix and vectors of these checked sizes and increments.
                Request::Level2(unsafe { VectorProduct::new(elem, routine, self.layout, self.row_major, operands) })
            }
            Entry::Timed(..) => Request::Timed([self.layout.m, self.layout.n, self.layout.k]),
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

    /// Reads the layout, if the convention has one.
    ///
    /// # Safety
    /// Nothing has been read yet.
    #[inline]
    unsafe fn is_row_major(&mut self) -> bool {
        self.convention != Convention::Fortran && {
            // SAFETY: it comes first.
            let order = unsafe { self.word() } as i32;
            self.require(order == ROW_MAJOR || order == COLUMN_MAJOR);
            order == ROW_MAJOR
        }
    }

    /// # Safety
    /// The frame holds the arguments of gemm_batch, and its arrays are as that requires for `'a`.
    unsafe fn groups<'a>(&mut self, entry: Entry, passes_small: bool) -> Request<'a> {
        let (convention, width) = (self.convention, self.width);
        // SAFETY: gemm_batch's arguments come next, and each is a word. The program's arrays have an entry for each
        // group.
        unsafe {
            let row_major = self.is_row_major();
            let words = [(); groups::ARGUMENTS].map(|()| self.word());
            if let Some(position) = self.first_invalid {
                return Request::Invalid(position);
            }
            let groups = Groups { words, entry, convention, width, row_major };
            if passes_small && groups.has_less_work_than(SMALL_WORK) {
                return Request::SmallBatch;
            }
            match groups.read() {
                Ok(batch) => Request::Batch(batch.promised()),
                Err(Bad(place)) => Request::Invalid(place + 1),
            }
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
            strides: [0; Operand::ALL.len()],
            members: 0,
            x: Strided::default(),
            y: Strided::default(),
            lists: [0; Role::COUNT],
            workspaces: Workspaces { are_by_value: self.convention != Convention::Fortran, ..Workspaces::default() },
            superb: None,
            info: None,
        };
        let (layout, format) = (&mut values.layout, elem.output());
        // SAFETY: each argument is read as what the row says that it is.
        unsafe {
            values.row_major = self.is_row_major();
            for arg in row.arguments_in(elem) {
                self.position += 1;
                match arg {
                    // LAPACKE returns `info`, and its high-level form finds its own workspaces.
                    Arg::Info if self.convention.is_lapacke() => {}
                    Arg::Workspace(space) if self.convention == Convention::Lapacke => {
                        if space == Space::Main && row.name == LapackKind::Gesvd.row().name {
                            values.superb = Some(self.word());
                        }
                    }
                    Arg::WorkspaceLength(_) if self.convention == Convention::Lapacke => {}
                    Arg::Stride(operand) => values.strides[operand as usize] = self.size(),
                    Arg::Members => values.members = self.size(),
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
                    Arg::X => values.x.address = self.word(),
                    Arg::Y => values.y.address = self.word(),
                    Arg::Incx => values.x.increment = self.increment(),
                    Arg::Incy => values.y.increment = self.increment(),
                    Arg::TransOrAdjoint => {
                        let adjoint = if elem.is_complex() { Trans::C } else { Trans::T };
                        layout.transa = self.flag(&[Trans::N, adjoint], Trans::cblas, Trans::letter);
                    }
                    Arg::Jobz => layout.jobs.left = self.choice(&EIGEN_JOBS),
                    Arg::Jobvr => layout.jobs.right = self.choice(&EIGEN_JOBS),
                    Arg::Jobu | Arg::JobBoth => layout.jobs.left = self.choice(&SVD_JOBS),
                    Arg::Jobvt => {
                        layout.jobs.right = self.choice(&SVD_JOBS);
                        self.require([layout.jobs.left, layout.jobs.right] != [Job::Overwrite; 2]);
                    }
                    Arg::Balanc => layout.jobs.balance = self.choice(&Balance::LETTERS),
                    Arg::Sense => layout.jobs.conditions = self.choice(&Conditions::LETTERS),
                    Arg::Tol => layout.jobs.tol = self.scalar(format).re,
                    Arg::IworkIfReal => unreachable!("in each type it is a workspace or nothing"),
                    Arg::Range => layout.jobs.subset = self.choice(&RANGES),
                    Arg::Vl | Arg::Vu | Arg::Il | Arg::Iu => {
                        self.bound(arg, &mut layout.jobs.subset, layout.n, format.real())
                    }
                    Arg::Abstol => layout.jobs.abstol = self.scalar(format.real()).re,
                    Arg::Rcond => layout.jobs.rcond = self.scalar(format.real()).re,
                    Arg::Itype => {
                        let pencil = Pencil::ALL.get((self.integer() as usize).wrapping_sub(1));
                        self.require(pencil.is_some());
                        layout.jobs.pencil = *pencil.unwrap_or(&Pencil::Quotient);
                    }
                    Arg::List(role, _) => values.lists[role as usize] = self.word(),
                    Arg::Workspace(space) => values.workspaces.addresses[space as usize] = self.word(),
                    Arg::WorkspaceLength(space) => {
                        let (word, given) = (self.words, self.integer());
                        values.workspaces.lengths[space as usize] = Some(Length { given, word });
                        self.require(given > 0 || given == Space::QUERY);
                    }
                    Arg::Unread(real, complex) => {
                        (0..if elem.is_complex() { complex } else { real }).for_each(|_| _ = self.word())
                    }
                    Arg::Info => values.info = Some(self.word()),
                }
            }
        }
        *layout = layout.with_implied_sizes(row);
        if row.name == LapackKind::Qrls.row().name {
            values.places[Operand::A as usize].ld = layout.m;
        }
        if row.has(Arg::JobBoth) {
            // gesdd overwrites A with the vectors that have its shape, and gives the others as well.
            (layout.jobs.left, layout.jobs.right) = match layout.jobs.left {
                Job::Overwrite if layout.m >= layout.n => (Job::Overwrite, Job::Thin),
                Job::Overwrite => (Job::Thin, Job::Overwrite),
                job @ (Job::Skip | Job::Thin | Job::All) => (job, job),
            };
        }
        values
    }

    /// The checks that involve more than one argument.
    #[inline]
    fn check(&mut self, entry: Entry, values: &Values) {
        for (arg, position) in entry.row().arguments_in(entry.elem()).zip(1..) {
            if let Arg::Matrix(array) = arg {
                let block =
                    values.layout.block(&array.extent, entry.elem().input(), values.places[array.operand as usize]);
                // Its leading dimension follows it.
                self.position = position + 1;
                self.require(block.place.ld >= if values.row_major { block.cols } else { block.rows }.max(1));
            } else if let (Arg::TransA, Entry::Blas(routine)) = (arg, entry)
                && routine.kind.family() == Family::RankK
                && routine.kind != Kind::Gemmtr
            {
                let mirror = if routine.kind.is_hermitian() { Trans::C } else { Trans::T };
                self.position = position;
                self.require([Trans::N, mirror].contains(&values.layout.transa));
            } else if let Entry::Lapack(elem, kind) = entry {
                let Layout { m, n, k, .. } = values.layout;
                self.position = position;
                match (Problem { kind, elem, layout: values.layout }.goal(), arg) {
                    (Goal::FormQ, Arg::N) => self.require(n <= m),
                    (Goal::FormQ, Arg::K) => self.require(k <= n),
                    (Goal::ApplyQ, Arg::K) => self.require(k <= values.layout.order_of_q()),
                    _ => {}
                }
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
                Convention::Cblas | Convention::Lapacke | Convention::LapackeWork => self.width.narrow(word),
                Convention::Fortran => self.width.read(word),
            }
        }
    }

    /// # Safety
    /// An integer comes next.
    unsafe fn size(&mut self) -> usize {
        // SAFETY: a size is an integer.
        let size = unsafe { self.integer() };
        self.require(size >= 0);
        size.max(0) as usize
    }

    /// # Safety
    /// An integer comes next.
    unsafe fn increment(&mut self) -> i64 {
        // SAFETY: an increment is an integer.
        let increment = unsafe { self.integer() };
        self.require(increment != 0);
        increment
    }

    /// Passes over a real number. LAPACK does not read one that a call has no use for.
    ///
    /// # Safety
    /// One comes next.
    unsafe fn skip_real(&mut self) {
        match self.convention {
            // SAFETY: in Fortran it is a word.
            Convention::Fortran => _ = unsafe { self.word() },
            Convention::Cblas | Convention::Lapacke | Convention::LapackeWork => _ = self.float(),
        }
    }

    /// Reads one of the four ends of a range among `order` eigenvalues, if it is of the kind that `subset` is.
    ///
    /// # Safety
    /// That argument comes next.
    unsafe fn bound(&mut self, arg: Arg, subset: &mut Subset, order: usize, format: Format) {
        // SAFETY: `vl` and `vu` are real, and `il` and `iu` integers.
        unsafe {
            match (arg, subset) {
                (Arg::Vl, Subset::Between { above, .. }) => *above = self.scalar(format).re,
                (Arg::Vu, Subset::Between { above, at_most }) => {
                    *at_most = self.scalar(format).re;
                    self.require(order == 0 || *above < *at_most);
                }
                (Arg::Il, Subset::Numbered { start, .. }) => {
                    let first = self.size();
                    self.require((1..=order.max(1)).contains(&first));
                    *start = first.saturating_sub(1);
                }
                (Arg::Iu, Subset::Numbered { start, end }) => {
                    *end = self.size();
                    self.require((order.min(*start + 1)..=order).contains(end));
                }
                (Arg::Vl | Arg::Vu, _) => self.skip_real(),
                _ => _ = self.word(),
            }
        }
    }

    /// One of LAPACK's own flags.
    ///
    /// # Safety
    /// A flag comes next.
    unsafe fn choice<T: Copy>(&mut self, choices: &[(u8, T)]) -> T {
        // SAFETY: a choice is a flag.
        unsafe { self.flag(choices, |(letter, _)| letter.into(), |(letter, _)| letter) }.1
    }

    /// Only the first character of a Fortran flag counts, in either case.
    ///
    /// # Safety
    /// A flag comes next.
    unsafe fn flag<T: Copy>(&mut self, all: &[T], cblas: fn(T) -> i32, letter: fn(T) -> u8) -> T {
        // SAFETY: it is a word.
        let word = unsafe { self.word() };
        let by_letter = |given: u8| all.iter().find(|&&flag| letter(flag) == given.to_ascii_uppercase());
        let flag = match self.convention {
            Convention::Cblas => all.iter().find(|&&flag| cblas(flag) == word as i32),
            // SAFETY: in Fortran it is the address of a character.
            Convention::Fortran => by_letter(unsafe { *(word as *const u8) }),
            Convention::Lapacke | Convention::LapackeWork => by_letter(word as u8),
        };
        self.require(flag.is_some());
        *flag.unwrap_or(&all[0])
    }

    /// # Safety
    /// A flag comes next.
    unsafe fn trans(&mut self, elem: Elem) -> Trans {
        // SAFETY: a transposition is a flag.
        unsafe { self.flag(Trans::ALL, Trans::cblas, Trans::letter) }.in_type(elem)
    }

    /// # Safety
    /// A scalar of this format comes next.
    unsafe fn scalar(&mut self, format: Format) -> Scalar {
        let is_by_value = self.convention != Convention::Fortran;
        match format {
            Format::F32 if is_by_value => f64::from(f32::from_bits(self.float() as u32)).into(),
            Format::F64 if is_by_value => f64::from_bits(self.float()).into(),
            // SAFETY: an integer is passed as a word.
            Format::I32 if is_by_value => f64::from(unsafe { self.word() } as i32).into(),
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
            match unsafe { decode(frame, name.parse().unwrap(), Convention::Fortran, Width::Ilp64, false) }.request {
                Request::Invalid(position) => Some(position),
                _ => None,
            }
        })
    }

    #[test]
    fn the_first_bad_argument_is_the_references() {
        let [n, t, c, u, v, o, i] = [b'n', b'T', b'C', b'U', b'V', b'O', b'I'].map(i64::from);
        let cases: [(&str, &[i64], _); 16] = [
            ("sgemm", &[n, t, 4, 5, 6, 0, 0, 4, 0, 5, 0, 0, 4], None),
            ("sgemm", &[t, t, 4, 5, 6, 0, 0, 4, 0, 5, 0, 0, 4], Some(8)),
            ("sgemm", &[n, u, -1, 5, 6, 0, 0, 4, 0, 5, 0, 0, 0], Some(2)),
            ("sgemm", &[n, n, 0, 0, 0, 0, 0, 1, 0, 1, 0, 0, 0], Some(13)),
            ("ssyrk", &[u, c, 4, 2, 0, 0, 2, 0, 0, 4], None),
            ("csyrk", &[u, c, 4, 2, 0, 0, 2, 0, 0, 4], Some(2)),
            ("dgesv", &[4, 1, 0, 4, 0, 0, 3, 0], Some(7)),
            ("dgetrf", &[4, 9, 0, 4, 0, 0], None),
            ("dorgqr", &[4, 3, 4, 0, 4, 0, 0, 9, 0], Some(3)),
            ("dgels", &[c, 4, 3, 1, 0, 4, 0, 4, 0, 9, 0], Some(1)),
            ("zgels", &[c, 3, 4, 1, 0, 3, 0, 3, 0, 9, 0], Some(8)),
            ("dgesvd", &[o, o, 4, 3, 0, 4, 0, 0, 1, 0, 1, 0, 99, 0], Some(2)),
            ("zgesdd", &[o, 3, 4, 0, 3, 0, 0, 2, 0, 1, 0, 99, 0, 0, 0], Some(8)),
            ("dsyevx", &[v, i, u, 4, 0, 4, 0, 0, 3, 2, 0, 0, 0, 0, 4, 0, 32, 0, 0, 0], Some(10)),
            ("dsyevx", &[n, i, u, 4, 0, 4, 0, 0, 3, 3, 0, 0, 0, 0, 1, 0, 32, 0, 0, 0], None),
            ("dgemv", &[t, 4, 3, 0, 0, 4, 0, -1, 0, 0, 0], Some(11)),
        ];
        for (name, values, expected) in cases {
            assert_eq!(first_invalid(name, values), expected, "{name} {values:?}");
        }
    }

    #[test]
    fn a_long_list_is_read_whole_and_may_ask_for_its_workspace() {
        const LIST: [Arg; 28] = {
            let mut list = [Arg::N; 28];
            (list[25], list[26], list[27]) =
                (Arg::Workspace(Space::Main), Arg::WorkspaceLength(Space::Main), Arg::Info);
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
                (values.workspaces.is_query(), reader.first_invalid)
            })
        };
        assert_eq!([-1, 100, -2].map(read), [(true, None), (false, None), (false, Some(27))]);
    }
}
