//! An open device with matrices on it, and a host LAPACK to compare with.

use crate::support::run::{Ended, Run};
use offblas::config::{Backend, settings};
use offblas::device::{Device, Direction, Fault, RawBuffer, Solved, Transfer, Work, select};
use offblas::host::COLUMN_MAJOR;
use offblas::op::{BatchedGemm, Primitive, SolverCall};
use offblas::plan::View;
use offblas::routine::{Elem, Format, Scalar, Trans, Uplo};
use offblas::sys::dl::Library;

/// Set in the child.
const CHILD: &str = "TEST_IS_CHILD";
/// Units of rounding that a result may be out by, beside its largest element. The orders are below 50.
const TOLERANCE: f64 = 500.0;

/// Runs the calling test again in a process that `prepare` sets up, where it opens the device for `body`.
pub fn with_rig(prepare: impl FnOnce(Run) -> Run, body: impl FnOnce(&mut Rig)) -> Ended {
    const DONE: &str = "the child is done";
    if std::env::var_os(CHILD).is_some() {
        body(&mut Rig::open());
        println!("{DONE}");
        std::process::exit(0);
    }
    let (program, thread) = (std::env::current_exe().unwrap(), std::thread::current());
    let run = Run::bare(program.to_str().unwrap(), "--nocapture --include-ignored --exact").arg(thread.name().unwrap());
    let ended = prepare(run.in_process().env(CHILD, 1).env("OPENBLAS_NUM_THREADS", 1)).ok();
    assert!(ended.stdout.contains(DONE), "{ended}");
    ended
}

/// The mock's `Fault`.
#[repr(C)]
pub enum Injected {
    OutOfMemory = 1,
    Lost = 2,
    Refused = 5,
}

fn mock(name: &str) -> usize {
    Library::open(std::env::var("MOCK_LIBRARY").unwrap()).unwrap().symbol(name).unwrap()
}

pub fn arm_mock(step: i64, fault: Injected) {
    // SAFETY: control.h declares it so.
    unsafe { std::mem::transmute::<usize, extern "C" fn(i64, Injected)>(mock("mock_arm"))(step, fault) }
}

pub fn reset_mock() {
    // SAFETY: gpu.hpp declares it so.
    unsafe { std::mem::transmute::<usize, extern "C" fn()>(mock("mock_reset"))() }
}

/// An empty product, which shows that the preloaded library reports what reaches it.
pub fn call_preloaded_sgemm() {
    type Sgemm = extern "C" fn(i32, i32, i32, i32, i32, i32, f32, usize, i32, usize, i32, f32, usize, i32);
    let preloaded = Library::open(std::env::var("LD_PRELOAD").unwrap()).unwrap();
    // SAFETY: CBLAS declares it so, and reads no matrix of an empty product.
    let sgemm = unsafe { std::mem::transmute::<usize, Sgemm>(preloaded.symbol("cblas_sgemm").unwrap()) };
    sgemm(COLUMN_MAJOR, Trans::N.cblas(), Trans::N.cblas(), 0, 0, 0, 1.0, 0, 1, 0, 1, 0.0, 0, 1);
}

/// A matrix of any type, held in the widest.
#[derive(Clone, Debug)]
pub struct Dense {
    pub rows: usize,
    pub cols: usize,
    elements: Vec<Scalar>,
}

impl Dense {
    pub fn from_fn(rows: usize, cols: usize, mut element: impl FnMut(usize, usize) -> Scalar) -> Self {
        Self { rows, cols, elements: (0..rows * cols).map(|i| element(i % rows, i / rows)).collect() }
    }

    pub fn identity(order: usize) -> Self {
        Self::from_fn(order, order, |row, col| f64::from(row == col).into())
    }

    pub fn at(&self, row: usize, col: usize) -> Scalar {
        self.elements[row + col * self.rows]
    }

    pub fn op(&self, trans: Trans) -> Self {
        match trans {
            Trans::N => self.clone(),
            Trans::T => Self::from_fn(self.cols, self.rows, |row, col| self.at(col, row)),
            Trans::C => Self::from_fn(self.cols, self.rows, |row, col| self.at(col, row).conj()),
        }
    }

    pub fn times(&self, other: &Self) -> Self {
        Self::from_fn(self.rows, other.cols, |row, col| {
            (0..self.cols).map(|i| self.at(row, i) * other.at(i, col)).sum()
        })
    }

    /// Each column times its element of `factors`.
    pub fn scaled(&self, factors: &Self) -> Self {
        Self::from_fn(self.rows, self.cols, |row, col| self.at(row, col) * factors.at(col, 0))
    }

    /// Cut short, or filled up with zeros.
    pub fn with_columns(&self, cols: usize) -> Self {
        Self::from_fn(self.rows, cols, |row, col| if col < self.cols { self.at(row, col) } else { Scalar::ZERO })
    }

    pub fn triangle(&self, uplo: Uplo, elsewhere: f64) -> Self {
        let is_stored = |row, col| if uplo == Uplo::Lower { row >= col } else { row <= col };
        Self::from_fn(
            self.rows,
            self.cols,
            |row, col| if is_stored(row, col) { self.at(row, col) } else { elsewhere.into() },
        )
    }
}

/// A matrix on the device.
pub type Placed = View<RawBuffer>;

/// It frees nothing.
pub struct Rig {
    pub backend: Backend,
    pub device: Box<dyn Device>,
    /// The type of what follows.
    pub elem: Elem,
    seed: u64,
}

impl Rig {
    pub fn new(backend: Backend, device: Box<dyn Device>) -> Self {
        Self { backend, device, elem: Elem::D, seed: 1 }
    }

    fn open() -> Self {
        let opened = select::open(settings(), || true).unwrap_or_else(|why| panic!("{why:?}")).remove(0);
        Self::new(opened.info.backend, opened.device)
    }

    /// Every type holds its elements exactly.
    pub fn random(&mut self, rows: usize, cols: usize) -> Dense {
        let is_complex = self.elem.is_complex();
        let mut next = || {
            self.seed = self.seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            f64::from((self.seed >> 48) as i16) / 32768.0
        };
        Dense::from_fn(rows, cols, |_, _| Scalar::new(next(), if is_complex { next() } else { 0.0 }))
    }

    pub fn positive_definite(&mut self, order: usize) -> Dense {
        let half = self.random(order, order);
        let shift = |row, col| if row == col { 3.0 * order as f64 } else { 0.0 };
        Dense::from_fn(order, order, |row, col| half.at(row, col) + half.at(col, row).conj() + shift(row, col))
    }

    /// An odd number of rows is padded. There is room for as many pivots as elements.
    pub fn room(&mut self, rows: usize, cols: usize) -> Placed {
        let ld = if rows == 1 { 1 } else { rows.next_multiple_of(2) };
        let bytes = ld * cols * self.elem.input().bytes().max(if cols == 1 { size_of::<i64>() } else { 0 });
        View::new(self.device.allocate(bytes).unwrap(), bytes, ld)
    }

    fn copy(&mut self, direction: Direction, device: RawBuffer, contents: &mut [u8]) {
        let bytes = contents.len();
        let staging = self.device.allocate_staging(bytes).unwrap();
        // SAFETY: the staging has that many bytes, and so has the buffer. The copy is waited for.
        unsafe {
            staging.as_ptr().copy_from(contents.as_ptr(), bytes);
            let copy = Work::Staged(Transfer { direction, staging, device, offset: 0, bytes });
            self.device.submit(copy, &[]).and_then(|event| self.device.wait(event)).unwrap();
            staging.as_ptr().copy_to(contents.as_mut_ptr(), bytes);
            self.device.release_staging(staging);
        }
    }

    pub fn upload(&mut self, matrix: &Dense) -> Placed {
        let (placed, format) = (self.room(matrix.rows, matrix.cols), self.elem.input());
        let padded = Dense::from_fn(placed.ld, matrix.cols, |row, col| {
            if row < matrix.rows { matrix.at(row, col) } else { f64::NAN.into() }
        });
        let mut bytes = vec![0; padded.elements.len() * format.bytes()];
        for (element, to) in padded.elements.iter().zip(bytes.chunks_mut(format.bytes())) {
            // SAFETY: both have one element of this format.
            unsafe { to.as_mut_ptr().copy_from(format.encode(*element).as_ptr(), to.len()) };
        }
        self.copy(Direction::Up, placed.whole_buffer().unwrap(), &mut bytes);
        placed
    }

    fn read(&mut self, placed: Placed, rows: usize, cols: usize, format: Format) -> Dense {
        if rows * cols == 0 {
            return Dense { rows, cols, elements: Vec::new() };
        }
        let mut bytes = vec![0; ((cols - 1) * placed.ld + rows) * format.bytes()];
        self.copy(Direction::Down, placed.whole_buffer().unwrap(), &mut bytes);
        // SAFETY: the element is within the bytes.
        Dense::from_fn(rows, cols, |row, col| unsafe {
            format.read(bytes.as_ptr().add((row + col * placed.ld) * format.bytes()))
        })
    }

    pub fn download(&mut self, placed: Placed, rows: usize, cols: usize) -> Dense {
        self.read(placed, rows, cols, self.elem.input())
    }

    pub fn reals(&mut self, placed: Placed, count: usize) -> Dense {
        self.read(placed, count, 1, self.elem.input().real())
    }

    pub fn pivots(&mut self, placed: Placed, count: usize) -> Vec<i32> {
        let width = self.device.solver().unwrap().pivot_width().bytes();
        let mut bytes = vec![0; count * width];
        self.copy(Direction::Down, placed.whole_buffer().unwrap(), &mut bytes);
        bytes.chunks(width).map(|pivot| pivot.iter().rev().fold(0, |sum, &byte| sum * 256 + i32::from(byte))).collect()
    }

    pub fn multiplies(&mut self, batch: &BatchedGemm<View<RawBuffer>>) {
        // SAFETY: the tests' buffers hold every member, and are never freed.
        unsafe { self.device.submit(Work::Batched(*batch), &[]) }.and_then(|event| self.device.wait(event)).unwrap();
    }

    pub fn workspace_bytes(&mut self, primitive: Primitive<Placed>) -> Result<usize, Fault> {
        let call = SolverCall::native(self.elem, primitive);
        self.device.solver()?.workspace_bytes(&call.placed(|view| view.moved(|_| (RawBuffer::NULL, usize::MAX))))
    }

    pub fn run(&mut self, primitive: Primitive<Placed>) -> Result<Solved, Fault> {
        let bytes = self.workspace_bytes(primitive)?;
        let workspace = if bytes == 0 { RawBuffer::NULL } else { self.device.allocate(bytes)? };
        // SAFETY: the tests' buffers have the sizes that they say, and every copy has been waited for.
        unsafe { self.device.solver()?.run(&SolverCall::native(self.elem, primitive), workspace) }
    }

    #[track_caller]
    pub fn solves(&mut self, primitive: Primitive<Placed>) {
        assert_eq!(self.run(primitive), Ok(Solved::Yes), "{:?} {primitive:?}", self.elem);
    }

    #[track_caller]
    pub fn refuses(&mut self, primitive: Primitive<Placed>, phrase: &str) {
        let answer = self.workspace_bytes(primitive);
        assert!(matches!(&answer, Err(Fault::Unsupported(cause)) if cause.contains(phrase)), "{answer:?}");
    }

    #[track_caller]
    pub fn is_near(&self, found: &Dense, expected: &Dense, what: &str) {
        assert_eq!([found.rows, found.cols], [expected.rows, expected.cols], "{what}");
        let largest = expected.elements.iter().map(|element| element.norm()).fold(0.0, f64::max);
        for (found, expected) in found.elements.iter().zip(&expected.elements) {
            let is_near = (found - expected).norm() <= TOLERANCE * self.elem.epsilon() * largest;
            assert!(is_near, "{what} in {:?}: {found} for {expected}", self.elem);
        }
    }

    #[track_caller]
    pub fn holds(&mut self, placed: Placed, expected: &Dense, what: &str) {
        let found = self.download(placed, expected.rows, expected.cols);
        self.is_near(&found, expected, what);
    }
}

/// OpenBLAS's LAPACK in complex double, which gives a real matrix its real results.
pub mod host {
    use super::{Dense, Library, Scalar, Uplo};
    use crate::support::build::system;

    /// Enough workspace for any routine at the tests' sizes.
    const WORK: usize = 8192;

    enum Argument<'a> {
        Letter(u8),
        Size(usize),
        /// With its leading dimension.
        Matrix(&'a mut Dense),
        Vector(&'a mut Dense),
        Reals(&'a mut [f64]),
        Pivots(&'a mut [i32]),
        /// With its length.
        Work,
        RealWork,
    }
    use Argument::*;

    fn call(name: &str, arguments: Vec<Argument>) {
        let (mut work, mut real_work) = (vec![Scalar::ZERO; WORK], vec![0.0; WORK]);
        let scalar = |value: usize| Box::into_raw(Box::new(value)) as usize;
        let mut words = Vec::new();
        for argument in arguments {
            match argument {
                Letter(letter) => words.push(scalar(letter.into())),
                Size(size) => words.push(scalar(size)),
                Matrix(matrix) => words.extend([matrix.elements.as_mut_ptr() as usize, scalar(matrix.rows)]),
                Vector(vector) => words.push(vector.elements.as_mut_ptr() as usize),
                Reals(reals) => words.push(reals.as_mut_ptr() as usize),
                Pivots(pivots) => words.push(pivots.as_mut_ptr() as usize),
                Work => words.extend([work.as_mut_ptr() as usize, scalar(WORK)]),
                RealWork => words.push(real_work.as_mut_ptr() as usize),
            }
        }
        let mut info = 0_i32;
        words.push(&raw mut info as usize);
        // The rest are the lengths of the letters.
        let words: [usize; 17] = std::array::from_fn(|i| words.get(i).copied().unwrap_or(1));
        let routine = Library::open(system("libopenblas.so.0")).unwrap().symbol(name).unwrap();
        // SAFETY: each caller below gives its routine's arguments.
        unsafe { offblas::host::Arguments::of(words).call(routine) };
        assert_eq!(info, 0, "{name}");
    }

    fn column(length: usize) -> Dense {
        Dense::from_fn(length, 1, |_, _| Scalar::ZERO)
    }

    fn from_reals(reals: &[f64]) -> Dense {
        Dense::from_fn(reals.len(), 1, |row, _| reals[row].into())
    }

    pub fn getrf(matrix: &Dense) -> (Dense, Vec<i32>) {
        let (mut a, mut pivots) = (matrix.clone(), vec![0; matrix.rows.min(matrix.cols)]);
        call("zgetrf_", vec![Size(a.rows), Size(a.cols), Matrix(&mut a), Pivots(&mut pivots)]);
        (a, pivots)
    }

    pub fn potrf(uplo: Uplo, matrix: &Dense) -> Dense {
        let mut a = matrix.clone();
        call("zpotrf_", vec![Letter(uplo.letter()), Size(a.rows), Matrix(&mut a)]);
        a
    }

    pub fn geqrf(matrix: &Dense) -> (Dense, Dense) {
        let (mut a, mut tau) = (matrix.clone(), column(matrix.rows.min(matrix.cols)));
        call("zgeqrf_", vec![Size(a.rows), Size(a.cols), Matrix(&mut a), Vector(&mut tau), Work]);
        (a, tau)
    }

    pub fn full_q(factors: &Dense, tau: &Dense) -> Dense {
        let (mut q, m) = (factors.with_columns(factors.rows), factors.rows);
        call("zungqr_", vec![Size(m), Size(m), Size(tau.rows), Matrix(&mut q), Vector(&mut tau.clone()), Work]);
        q
    }

    pub fn heev(matrix: &Dense) -> Dense {
        let (a, mut w) = (&mut matrix.clone(), vec![0.0; matrix.rows]);
        call("zheev_", vec![Letter(b'N'), Letter(b'L'), Size(a.rows), Matrix(a), Reals(&mut w), Work, RealWork]);
        from_reals(&w)
    }

    pub fn singular_values(matrix: &Dense) -> Dense {
        let (a, u, v, mut s) = (&mut matrix.clone(), &mut column(1), &mut column(1), vec![0.0; matrix.cols]);
        let (no, m, n) = (|| Letter(b'N'), Size(a.rows), Size(a.cols));
        call("zgesvd_", vec![no(), no(), m, n, Matrix(a), Reals(&mut s), Matrix(u), Matrix(v), Work, RealWork]);
        from_reals(&s)
    }

    pub fn eigenvalues(matrix: &Dense) -> Dense {
        let (a, left, right, mut w) = (&mut matrix.clone(), &mut column(1), &mut column(1), column(matrix.rows));
        let (no, n) = (|| Letter(b'N'), Size(a.rows));
        call("zgeev_", vec![no(), no(), n, Matrix(a), Vector(&mut w), Matrix(left), Matrix(right), Work, RealWork]);
        w
    }
}
