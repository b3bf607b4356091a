//! QR and least squares.
//!
//! Least squares work on T, which is A or, if that is wide, its adjoint. The adjoint of T's QR
//! factors is LAPACK's LQ form of A.

use super::array::{Array, Triangle};
use super::builder::Builder;
use crate::op::{Block, Diagonal, Fill, Job, Layout, Primitive};
use crate::plan::step::{Requirement, Source};
use crate::plan::unit::{Arrangement, Output};
use crate::plan::variant::Method;
use crate::routine::{Kind, Operand, Role, Side, Trans, Uplo};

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

    pub fn qr(&mut self) {
        let a = self.upload(self.whole(Operand::A));
        let Qr { tau, .. } = self.factor_qr(a);
        self.give(a, Operand::A, Arrangement::Plain);
        self.give_list(tau, Role::Tau);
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
