//! The recursive algorithms.

use super::{Driver, Pivots, Problem};
use crate::call::{Call, Diag, Kind, Matrix, Place, Routine, Scalar, Side, Trans, Uplo, cuts};
use crate::host::Arguments;
use crate::sys::dl::Address;
use crate::sys::{stack, threads};
use std::ops::Range;

/// What the recursion stands on.
pub trait Backing {
    /// The caller's own getrf or potrf. Without one, the recursion goes down to single columns.
    fn panel_routine(&self) -> Option<Address>;

    /// Whether a panel should be halved.
    fn should_split(&self, panel: &Problem) -> bool;

    /// Runs a level-3 call.
    ///
    /// # Safety
    /// Its matrices are as BLAS requires.
    unsafe fn update(&mut self, call: &Call);
}

impl Pivots {
    fn from(self, index: usize) -> Self {
        Self { address: self.address + index * self.width.bytes(), ..self }
    }

    /// The row, counted from 0, that row `index` was swapped with.
    unsafe fn get(self, index: usize) -> usize {
        // SAFETY: the caller names a pivot.
        unsafe { self.width.read(self.from(index).address) as usize - 1 }
    }

    unsafe fn set(self, index: usize, row: usize) {
        // SAFETY: the caller names a pivot.
        unsafe { self.width.write(self.from(index).address, row as i64 + 1) }
    }
}

/// Runs a problem whose matrix is not empty, and gives LAPACK's `info`.
///
/// # Safety
/// Its arrays are as LAPACK requires.
pub unsafe fn run(problem: &Problem, backing: &mut impl Backing) -> usize {
    // SAFETY: the caller vouches for the arrays.
    unsafe {
        let info = match problem.driver.factoring() {
            Some(Driver::Getrf) => problem.lu(backing),
            Some(_) => problem.cholesky(backing),
            None => 0,
        };
        if info == 0 && problem.driver.solves() {
            problem.solve(backing);
        }
        info
    }
}

impl Problem {
    fn at(&self, row: usize, col: usize) -> Matrix {
        self.a.at(row, col, self.elem.output())
    }

    /// The block of A that begins on the diagonal at `start`.
    fn panel(&self, start: usize, m: usize, n: usize) -> Self {
        Self { m, n, nrhs: 0, a: self.at(start, start), ipiv: self.ipiv.from(start), ..*self }
    }

    /// The triangle at A's corner solved against `x`, which is `m` by `n`.
    fn trsm(&self, (side, uplo, transa, diag): (Side, Uplo, Trans, Diag), m: usize, n: usize, x: Matrix) -> Call {
        let shape = Call { side, uplo, transa, diag, ..Call::shaped(Routine::new(self.elem, Kind::Trsm), m, n, 0) };
        shape.with_implied_sizes().placed([self.a, x, x])
    }

    /// The caller's routine on this whole panel, unless it should be halved.
    unsafe fn factor_whole(&self, backing: &impl Backing) -> Option<usize> {
        let width = self.m.min(self.n);
        let routine = backing.panel_routine().filter(|_| {
            width < 2
                || !backing.should_split(&Self {
                    nrhs: 0,
                    driver: self.driver.factoring().unwrap_or(self.driver),
                    ..*self
                })
        })?;
        let (first, mut info) =
            (if self.driver.factoring() == Some(Driver::Getrf) { self.m } else { self.uplo.letter().into() }, 0_usize);

        let address = |integer: &usize| std::ptr::from_ref(integer) as usize;
        let ipiv = (self.driver.factoring() == Some(Driver::Getrf)).then_some(self.ipiv.address);
        let words =
            [address(&first), address(&self.n), self.a.ptr as usize, address(&self.a.ld)].into_iter().chain(ipiv);
        let arguments = Arguments::of(words.chain([&raw mut info as usize]));
        // SAFETY: this is getrf's or potrf's list, and the panel is within the caller's arrays.
        unsafe { arguments.call(routine) };
        Some(info)
    }

    unsafe fn lu(&self, backing: &mut impl Backing) -> usize {
        let (m, n, width) = (self.m, self.n, self.m.min(self.n));
        // SAFETY: every block below is within the m by n matrix, and every pivot within the first `width`.
        unsafe {
            if let Some(info) = self.factor_whole(backing) {
                return info;
            }
            if width == 1 {
                return self.pivot_column();
            }
            let half = width / 2;
            let first = self.panel(0, m, half).lu(backing);
            self.swap_rows(self.at(0, half), n - half, 0..half, false);
            backing.update(&self.trsm(
                (Side::Left, Uplo::Lower, Trans::N, Diag::Unit),
                half,
                n - half,
                self.at(0, half),
            ));
            let product = Call::shaped(Routine::new(self.elem, Kind::Gemm), m - half, n - half, half);
            let product = Call { alpha: -Scalar::ONE, beta: Scalar::ONE, ..product };
            backing.update(&product.placed([self.at(half, 0), self.at(0, half), self.at(half, half)]));
            let second = self.panel(half, m - half, n - half).lu(backing);
            (half..width).for_each(|index| self.ipiv.set(index, self.ipiv.get(index) + half));
            self.swap_rows(self.a, half, half..width, false);
            if first == 0 && second != 0 { half + second } else { first }
        }
    }

    /// LU of a single column or row.
    unsafe fn pivot_column(&self) -> usize {
        let format = self.elem.output();
        // SAFETY: elements of the first column, and the first pivot.
        unsafe {
            let get = |row| format.read(self.at(row, 0).ptr);
            let largest =
                (1..self.m).fold(0, |best, row| if get(row).l1_norm() > get(best).l1_norm() { row } else { best });
            self.ipiv.set(0, largest);
            let pivot = get(largest);
            if pivot == Scalar::ZERO {
                return 1;
            }
            self.swap_rows(self.a, 1, 0..1, false);
            let size = pivot.re.abs().max(pivot.im.abs());
            let divided =
                |value: Scalar| if pivot.im == 0.0 { value / pivot.re } else { (value / size) / (pivot / size) };
            (1..self.m).for_each(|row| format.write(self.at(row, 0).ptr, divided(get(row))));
            0
        }
    }

    /// Applies `pivots`, or undoes them, in `cols` columns of `x`.
    unsafe fn swap_rows(&self, x: Matrix, cols: usize, pivots: Range<usize>, undo: bool) {
        unsafe fn swap<const BYTES: usize>(column: *mut u8, swaps: &[(usize, usize)]) {
            let column = column.cast::<[u8; BYTES]>();
            // SAFETY: both rows are in the column.
            swaps.iter().for_each(|&(row, other)| unsafe { column.add(row).swap(column.add(other)) });
        }
        // SAFETY: the caller names pivots that are set.
        let mut swaps: Vec<_> =
            pivots.map(|row| (row, unsafe { self.ipiv.get(row) })).filter(|(row, other)| row != other).collect();
        if undo {
            swaps.reverse();
        }
        let (format, chunks) = (self.elem.output(), cuts(cols, 64).collect::<Vec<_>>());
        let swap = [swap::<4>, swap::<8>, swap::<16>][format.bytes() / 8];
        let threaded = cols * swaps.len() > 1 << 16 && !stack::in_loader_or_exit();
        // SAFETY: each thread has its own columns of `x`.
        let chunk =
            |index: usize| chunks[index].clone().for_each(|col| unsafe { swap(x.at(0, col, format).ptr, &swaps) });
        threads::for_each(chunks.len(), if threaded { usize::MAX } else { 1 }, chunk);
    }

    unsafe fn cholesky(&self, backing: &mut impl Backing) -> usize {
        let (half, rest) = (self.n / 2, self.n - self.n / 2);
        // SAFETY: every block below is within the named triangle.
        unsafe {
            if let Some(info) = self.factor_whole(backing) {
                return info;
            }
            if self.n == 1 {
                let format = self.elem.output();
                let Some(root) = Some(format.read(self.a.ptr).re.sqrt()).filter(|root| *root > 0.0) else { return 1 };
                format.write(self.a.ptr, root.into());
                return 0;
            }
            if let info @ 1.. = self.panel(0, half, half).cholesky(backing) {
                return info;
            }
            let (side, m, n, border, transa) = match self.uplo {
                Uplo::Upper => (Side::Left, half, rest, self.at(0, half), self.adjoint()),
                Uplo::Lower => (Side::Right, rest, half, self.at(half, 0), Trans::N),
            };
            backing.update(&self.trsm((side, self.uplo, self.adjoint(), Diag::NonUnit), m, n, border));
            let update = Call::shaped(
                Routine::new(self.elem, if self.elem.is_complex() { Kind::Herk } else { Kind::Syrk }),
                rest,
                rest,
                half,
            );
            let update = Call { uplo: self.uplo, transa, alpha: -Scalar::ONE, beta: Scalar::ONE, ..update };
            backing.update(&update.placed([border, border, self.at(half, half)]));
            match self.panel(half, rest, rest).cholesky(backing) {
                0 => 0,
                info => half + info,
            }
        }
    }

    fn adjoint(&self) -> Trans {
        if self.elem.is_complex() { Trans::C } else { Trans::T }
    }

    /// Overwrites B with the solution, given the factors.
    unsafe fn solve(&self, backing: &mut impl Backing) {
        let pivoted = matches!(self.driver, Driver::Getrs | Driver::Gesv);
        let (lower, upper) = ((Uplo::Lower, self.trans, Diag::Unit), (Uplo::Upper, self.trans, Diag::NonUnit));
        let (plain, adjoint) = ((self.uplo, Trans::N, Diag::NonUnit), (self.uplo, self.adjoint(), Diag::NonUnit));
        let triangles = match (pivoted, self.trans, self.uplo) {
            (true, Trans::N, _) => [lower, upper],
            (true, ..) => [upper, lower],
            (false, _, Uplo::Lower) => [plain, adjoint],
            (false, _, Uplo::Upper) => [adjoint, plain],
        };
        // SAFETY: A is n by n, B is n by nrhs, and LU has n pivots.
        unsafe {
            if pivoted && self.trans == Trans::N {
                self.swap_rows(self.b, self.nrhs, 0..self.n, false);
            }
            for (uplo, trans, diag) in triangles {
                backing.update(&self.trsm((Side::Left, uplo, trans, diag), self.n, self.nrhs, self.b));
            }
            if pivoted && self.trans != Trans::N {
                self.swap_rows(self.b, self.nrhs, 0..self.n, true);
            }
        }
    }
}
