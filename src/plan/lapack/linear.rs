//! Solving and inverting.
//!
//! Inverses come from triangular solves with the identity. Only one of X A - I and A X - I is then small, so
//! the side of each solve is chosen to make it the one that is small in LAPACK.
//! cuSOLVER has no getri, and rocSOLVER's inverses have been wrong.

use super::array::{Array, Triangle};
use super::builder::Builder;
use crate::op::{Block, Diagonal, Factoring, Fill, Layout, Origin, Primitive, Stage};
use crate::plan::step::{Requirement, Source};
use crate::plan::unit::{Arrangement, Output};
use crate::routine::{Diag, Kind, Operand, Role, Side, Trans, Uplo};

/// A factored matrix on the device.
#[derive(Clone, Copy)]
pub enum Factors {
    Lu { a: Array, pivots: Array },
    Cholesky(Array),
}

impl Builder<'_> {
    /// A as the factoring reads it. Cholesky ignores the imaginary parts of the diagonal.
    fn unfactored(&self, factoring: Factoring) -> Block<Origin> {
        let a = self.whole(Operand::A);
        match factoring {
            Factoring::Cholesky => Block { fill: Fill::Triangle(self.problem.layout.uplo, Diagonal::Real), ..a },
            Factoring::Lu => a,
        }
    }

    pub fn factor(&mut self, factoring: Factoring) -> Factors {
        let (Layout { m, n, uplo, .. }, a) = (self.problem.layout, self.upload(self.unfactored(factoring)));
        let factors = match factoring {
            Factoring::Lu => {
                let pivots = self.pivots();
                self.call(Primitive::Getrf { m, n, a, pivots });
                self.give_list(pivots, Role::Pivots);
                Factors::Lu { a, pivots }
            }
            Factoring::Cholesky => {
                self.call(Primitive::Potrf { uplo, n, a });
                Factors::Cholesky(a)
            }
        };
        self.give_factors(a, Operand::A, factoring);
        self.leave_factors(a);
        factors
    }

    pub fn factor_indefinite(&mut self) {
        let Layout { n, uplo, .. } = self.problem.layout;
        let (a, pivots) = (self.upload(self.whole(Operand::A)), self.pivots());
        self.call(match self.problem.kind.row().is_hermitian() {
            true => Primitive::Hetrf { uplo, n, a, pivots },
            false => Primitive::Sytrf { uplo, n, a, pivots },
        });
        let (factors, pivots) = (self.give(a, Operand::A, Arrangement::Plain), self.download(pivots));
        self.require(Requirement::NonsingularD { factors, pivots });
        self.output(Output::List(pivots, Role::Pivots, 0));
    }

    /// Uploads A, if it has no zero on a diagonal that is stored.
    fn upload_nonsingular(&mut self) -> Array {
        if self.problem.layout.diag == Diag::NonUnit {
            self.require(Requirement::NonsingularInput);
        }
        self.upload(self.whole(Operand::A))
    }

    pub fn upload_factors(&mut self, factoring: Factoring) -> Factors {
        let a = self.upload_nonsingular();
        match factoring {
            Factoring::Lu => {
                let pivots = self.pivots();
                Factors::Lu { a, pivots: self.fill(pivots, Source::List(Role::Pivots)) }
            }
            Factoring::Cholesky => Factors::Cholesky(a),
        }
    }

    pub fn substitute(&mut self, factors: Factors) {
        let (Layout { n, k: nrhs, transa: trans, .. }, b) = (self.problem.layout, self.upload(self.whole(Operand::B)));
        match factors {
            Factors::Lu { a, pivots } => self.call(Primitive::Getrs { trans, n, nrhs, a, pivots, b }),
            Factors::Cholesky(array) => {
                for stage in self.problem.cholesky_solve() {
                    let Stage::Solve(uplo, trans, diag) = stage else { unreachable!("Cholesky has no {stage:?}") };
                    self.solve(Triangle { array, uplo, trans, diag }, b);
                }
            }
        }
        self.give(b, Operand::B, Arrangement::Plain);
    }

    pub fn invert(&mut self, factoring: Factoring) {
        let (Layout { n, uplo, .. }, adjoint) = (self.problem.layout, self.problem.adjoint());
        let (a, x) = (self.upload_nonsingular(), self.identity(n));
        match factoring {
            // X L U = I, and the inverse is X with its columns swapped.
            Factoring::Lu => {
                self.triangular(Kind::Trsm, Side::Right, Triangle::of(a, Uplo::Upper), x);
                self.triangular(
                    Kind::Trsm,
                    Side::Right,
                    Triangle { diag: Diag::Unit, ..Triangle::of(a, Uplo::Lower) },
                    x,
                );
                self.give(x, Operand::A, Arrangement::Pivoted);
            }
            // With U X = I the inverse is X X^H, and with X L = I it is X^H X.
            Factoring::Cholesky => {
                let (side, [first, second]) = match uplo {
                    Uplo::Upper => (Side::Left, [Trans::N, adjoint]),
                    Uplo::Lower => (Side::Right, [adjoint, Trans::N]),
                };
                self.triangular(Kind::Trsm, side, Triangle::of(a, uplo), x);
                self.multiply(a, (x, first), (x, second));
                self.give_part(a, self.unfactored(factoring), Arrangement::Plain);
            }
        }
    }

    fn upload_triangle(&mut self) -> Triangle {
        let Layout { uplo, transa: trans, diag, .. } = self.problem.layout;
        Triangle { array: self.upload_nonsingular(), uplo, trans, diag }
    }

    pub fn triangular_solve(&mut self) {
        let (triangle, b) = (self.upload_triangle(), self.upload(self.whole(Operand::B)));
        self.solve(triangle, b);
        self.give(b, Operand::B, Arrangement::Plain);
    }

    pub fn triangular_invert(&mut self) {
        let (triangle, x) = (self.upload_triangle(), self.identity(self.problem.layout.n));
        self.triangular(Kind::Trsm, Side::Right, triangle, x);
        self.give(x, Operand::A, Arrangement::Plain);
    }
}
