//! QR and least squares.
//!
//! Least squares work on T, which is A or, if that is wide, its adjoint. The adjoint of T's QR
//! factors is LAPACK's LQ form of A.

use super::array::{Array, Triangle};
use super::builder::Builder;
use crate::op::{Block, Diagonal, Fill, Job, Layout, Origin, Primitive, cuts};
use crate::plan::limits::{ELEMENT_LIMIT, Limits};
use crate::plan::step::{DownloadId, Requirement, Source};
use crate::plan::unit::{Arrangement, Output};
use crate::plan::variant::Method;
use crate::routine::{Kind, Operand, Role, Side, Trans, Uplo};
use std::ops::Range;

/// The part of the memory that QR's whole matrix may take, or else each of two panels. The rest is for the solver's
/// workspace, which in cuSOLVER is about a third of a large matrix.
const WHOLE_MATRIX_SHARE: f64 = 2.0 / 3.0;
const PANEL_SHARE: f64 = 0.25;
/// The uploads grow with the square of the panels. With more, they would take longer than any CPU.
const MOST_PANELS: usize = 128;

/// Reflectors on the device, with R above them if they have been found there.
#[derive(Clone, Copy)]
struct Qr {
    a: Array,
    tau: Array,
}

impl Qr {
    fn r(self) -> Triangle {
        Triangle::of(self.a, Uplo::Upper)
    }
}

/// Which system is solved.
#[derive(Clone, Copy)]
enum System {
    /// T x = b, for the least residual.
    Overdetermined,
    /// T^H x = b, for the least x.
    Underdetermined,
}

impl Builder<'_> {
    fn factor_qr(&mut self, a: Array) -> Qr {
        let tau = self.array(a.rows.min(a.cols), 1);
        self.call(Primitive::Geqrf { m: a.rows, n: a.cols, a, tau });
        Qr { a, tau }
    }

    /// The columns of A that are on the device at once. `None` if so few fit that it is not worth trying.
    fn panel_cols(&self) -> Option<usize> {
        let (a, Limits { memory_bytes, largest_buffer_bytes, .. }) = (self.whole(Operand::A), *self.limits);
        let cols_in = |bytes: usize| {
            (bytes.min(largest_buffer_bytes) / a.packed_column_bytes()).min((ELEMENT_LIMIT - 1) / a.packed_ld())
        };
        if a.cols <= cols_in((WHOLE_MATRIX_SHARE * memory_bytes as f64) as usize) {
            return Some(a.cols);
        }
        let most_cols = Some(cols_in((PANEL_SHARE * memory_bytes as f64) as usize)).filter(|&cols| cols > 0)?;
        Some(a.cols.div_ceil(most_cols)).filter(|&panels| panels <= MOST_PANELS).map(|panels| a.cols.div_ceil(panels))
    }

    /// Factors A and gives it, a panel of columns at a time if it does not fit. Each panel meets the reflectors of all
    /// before it, which go up again from where they wait on the host. The result is the array of `tau`.
    fn qr_by_panels(&mut self, mut after_panel: impl FnMut(&mut Self, DownloadId, usize)) -> Option<Array> {
        let (whole, width, short) = (self.whole(Operand::A), self.panel_cols()?, self.problem.shorter());
        let (current, tau) = (self.array(whole.rows, width), self.array(short, 1));
        let earlier = if width < whole.cols { self.array(whole.rows, width) } else { current };
        let tau_of = |cols: &Range<usize>| tau.top(cols.end.min(short)).below(cols.start);
        let mut factored: Vec<(DownloadId, Range<usize>)> = Vec::new();
        for cols in cuts(whole.cols, width) {
            let part = Block { place: Origin { col: cols.start, ..whole.place }, cols: cols.len(), ..whole };
            let panel = self.fill(current.block(0..whole.rows, 0..cols.len()), Source::Matrix(part));
            for (id, earlier_cols) in &factored {
                let (tau, first) = (tau_of(earlier_cols), earlier_cols.start);
                let a = self.fill(earlier, Source::Downloaded(*id)).below(first);
                self.apply(Side::Left, Qr { a, tau }, self.problem.adjoint(), panel.below(first));
            }
            if cols.start < short {
                let a = panel.below(cols.start);
                self.call(Primitive::Geqrf { m: a.rows, n: a.cols, a, tau: tau_of(&cols) });
            }
            let id = self.give_part(panel, part, Arrangement::Plain);
            after_panel(self, id, cols.start);
            factored.extend((cols.start < short).then_some((id, cols)));
        }
        Some(tau)
    }

    pub fn qr(&mut self) -> Option<()> {
        let tau = self.qr_by_panels(|_, _, _| ())?;
        self.give_list(tau, Role::Tau);
        Some(())
    }

    /// R's QR is Householder's, as long as it moves no column.
    pub fn linpack_qr(&mut self) -> Option<()> {
        let tau = self.qr_by_panels(|builder, panel, first_col| {
            builder.require(Requirement::IndependentColumns { panel, first_col })
        })?;
        let tau = self.download(tau);
        self.require(Requirement::ClearSigns(tau));
        self.output(Output::LinpackForm(tau));
        Some(())
    }

    /// Overwrites a square `a` with Q^H A Q, where Q is that of the QR of `basis`, which is lost.
    pub fn change_basis(&mut self, a: Array, basis: Array) {
        let qr = self.factor_qr(basis);
        self.apply(Side::Left, qr, self.problem.adjoint(), a);
        self.apply(Side::Right, qr, Trans::N, a);
    }

    /// Uploads the caller's reflectors into the first of so many columns. The rest of A may hold anything.
    fn upload_reflectors(&mut self, cols: usize) -> Qr {
        let (k, whole) = (self.problem.layout.k, self.whole(Operand::A));
        let (a, tau) = (self.array(whole.rows, cols), self.array(k, 1));
        self.fill(a, Source::Matrix(Block { cols: k, fill: Fill::Triangle(Uplo::Lower, Diagonal::Unit), ..whole }));
        self.clear(a.beyond(k));
        Qr { a, tau: self.fill(tau, Source::List(Role::Tau)) }
    }

    pub fn form_q(&mut self) {
        let Layout { m, n, k, .. } = self.problem.layout;
        let Qr { a, tau } = self.upload_reflectors(n);
        self.call(Primitive::Orgqr { m, n, k, a, tau });
        self.give(a, Operand::A, Arrangement::Plain);
    }

    fn apply(&mut self, side: Side, Qr { a, tau }: Qr, trans: Trans, c: Array) {
        self.call(Primitive::Ormqr { side, trans, m: c.rows, n: c.cols, k: tau.rows, a, tau, c });
    }

    pub fn apply_q(&mut self) {
        let Layout { side, transa, k, .. } = self.problem.layout;
        let (qr, c) = (self.upload_reflectors(k), self.upload(self.whole(Operand::C)));
        self.apply(side, qr, transa, c);
        self.give(c, Operand::C, Arrangement::Plain);
    }

    /// Solves a system with T = Q R. `divide` overwrites its array with the solution for R or its adjoint.
    fn through_q(&mut self, qr: Qr, system: System, divide: impl FnOnce(&mut Self, Trans, Array)) {
        let (whole, adjoint) = (self.whole(Operand::B), self.problem.adjoint());
        let (b, short) = (self.array(whole.rows, whole.cols), qr.a.cols);
        match system {
            // The rows below the solution are left with the residual, as LAPACK leaves them.
            System::Overdetermined => {
                self.fill(b, Source::Matrix(whole));
                self.apply(Side::Left, qr, adjoint, b);
                divide(self, Trans::N, b.top(short));
            }
            System::Underdetermined => {
                self.fill(b, Source::Matrix(Block { rows: short, ..whole }));
                self.clear(b.below(short));
                divide(self, adjoint, b.top(short));
                self.apply(Side::Left, qr, Trans::N, b);
            }
        }
        self.give(b, Operand::B, Arrangement::Plain);
    }

    fn system(&self) -> System {
        let is_transposed = self.problem.layout.transa != Trans::N;
        if self.is_wide() == is_transposed { System::Overdetermined } else { System::Underdetermined }
    }

    pub fn least_squares(&mut self) {
        let tall = self.upload_tall();
        let qr = self.factor_qr(tall);
        let factors =
            self.give(tall, Operand::A, if self.is_wide() { Arrangement::Adjoint } else { Arrangement::Plain });
        self.require(Requirement::NonsingularR(factors));
        self.through_q(qr, self.system(), |builder, trans, x| builder.solve(qr.r().with(trans), x));
    }

    /// R has T's singular values. If none of them counts as zero, its vectors are not needed.
    pub fn least_squares_of_any_rank(&mut self, method: Method) {
        let (tall, short, adjoint) = (self.upload_tall(), self.problem.shorter(), self.problem.adjoint());
        let (qr, r) = (self.factor_qr(tall), self.identity(short));
        self.triangular(Kind::Trmm, Side::Left, qr.r(), r);
        let job = if method == Method::Truncated { Job::Thin } else { Job::Skip };
        let svd = self.singular(r, [job; 2], method);
        self.output(Output::List(svd.values, Role::Values, 0));
        self.output(Output::Rank(svd.values));
        if job == Job::Skip {
            self.require(Requirement::FullRank(svd.values));
            return self.through_q(qr, self.system(), |builder, trans, x| builder.solve(qr.r().with(trans), x));
        }
        let reciprocals = self.array(short, 1);
        self.fill(reciprocals, Source::Reciprocals(svd.values));
        let inverse = self.diagonal(reciprocals);
        self.through_q(qr, self.system(), |builder, trans, x| {
            // R = U S V^H, so its pseudoinverse is V S^+ U^H, and its adjoint's U S^+ V^H.
            let [first, last] = match trans {
                Trans::N => [(svd.left, adjoint), (svd.right, adjoint)],
                Trans::T | Trans::C => [(svd.right, Trans::N), (svd.left, Trans::N)],
            };
            let [rotated, scaled] = [(); 2].map(|()| builder.array(x.rows, x.cols));
            builder.multiply(rotated, first, (x, Trans::N));
            builder.multiply(scaled, (inverse, Trans::N), (rotated, Trans::N));
            builder.multiply(x, last, (scaled, Trans::N));
        });
    }
}
