//! Eigenvalues and singular values.
//!
//! A subset of a Hermitian matrix's eigenvalues is picked from all of them. Reducing the matrix takes
//! nine tenths of a GPU's time, whatever is wanted after that.

use super::array::{Array, Triangle};
use super::builder::Builder;
use crate::op::{Block, Diagonal, Factoring, Fill, Job, Jobs, Layout, Origin, Pencil, Primitive, Vectors};
use crate::plan::step::{DownloadId, Requirement, SchurForm, Source};
use crate::plan::unit::{Arrangement, Output, Spectrum};
use crate::plan::variant::Method;
use crate::routine::{Kind, Operand, Role, Side, Trans, Uplo};

/// The SVD of a tall array. Vectors that were not asked for may hold anything.
#[derive(Clone, Copy)]
pub struct Svd {
    pub values: DownloadId,
    pub left: Array,
    /// The adjoint of V.
    pub right: Array,
}

fn vectors(job: Job) -> Vectors {
    match job {
        Job::Skip => Vectors::None,
        Job::Thin | Job::Overwrite => Vectors::Thin,
        Job::All => Vectors::All,
    }
}

impl Builder<'_> {
    /// An array for vectors, or a place-holder if they are not wanted.
    fn vectors_array(&mut self, vectors: Vectors, rows: usize, thin_cols: usize) -> Array {
        match vectors {
            Vectors::None => self.array(1, 1),
            Vectors::Thin => self.array(rows, thin_cols),
            Vectors::All => self.array(rows, rows),
        }
    }

    /// The triangle of A that the caller has filled, as `fill` makes it.
    fn hermitian(&self, fill: fn(Uplo, Diagonal) -> Fill) -> Block<Origin> {
        Block { fill: fill(self.problem.layout.uplo, Diagonal::Real), ..self.whole(Operand::A) }
    }

    /// Replaces `a` with its eigenvectors, if they are wanted.
    fn diagonalize(&mut self, a: Array) -> Spectrum {
        let (Layout { uplo, n, .. }, values) = (self.problem.layout, self.values(a.rows));
        let vectors = if self.problem.has_vectors() { Vectors::Thin } else { Vectors::None };
        let probe = self.normalize(a);
        self.call(Primitive::Syevd { vectors, uplo, n, a, values });
        let spectrum = Spectrum { scaled: self.download(values), probe };
        self.output(Output::Eigenvalues(spectrum));
        spectrum
    }

    /// Gives the selected vectors.
    fn give_eigenvectors(&mut self, vectors: Array, values: Spectrum) {
        self.require_finite(vectors);
        let id = self.download_columns(vectors, self.problem.layout.jobs.subset.candidates(vectors.cols));
        self.output(Output::Matrix(id, self.whole(self.problem.eigenvectors()), Arrangement::Selected(values)));
    }

    pub fn eigen(&mut self) {
        let a = self.upload(self.hermitian(Fill::Triangle));
        let values = self.diagonalize(a);
        if self.problem.has_vectors() {
            self.give_eigenvectors(a, values);
        }
    }

    /// With B = L L^H, the problem is that of L^-1 A L^-H, or for a product of L^H A L.
    pub fn generalized_eigen(&mut self) {
        let (Layout { uplo, n, jobs: Jobs { pencil, .. }, .. }, adjoint) =
            (self.problem.layout, self.problem.adjoint());
        let b = self.upload(Block { place: Origin::of(Operand::B), ..self.hermitian(Fill::Triangle) });
        let a = self.upload(self.hermitian(Fill::Mirrored));
        self.call(Primitive::Potrf { uplo, n, a: b });
        let [l, l_adjoint] = match uplo {
            Uplo::Lower => [Trans::N, adjoint],
            Uplo::Upper => [adjoint, Trans::N],
        }
        .map(|trans| Triangle::of(b, uplo).with(trans));
        let (kind, left, right) = match pencil {
            Pencil::Quotient => (Kind::Trsm, l, l_adjoint),
            Pencil::ProductAb | Pencil::ProductBa => (Kind::Trmm, l_adjoint, l),
        };
        self.triangular(kind, Side::Left, left, a);
        self.triangular(kind, Side::Right, right, a);
        // If B is ill conditioned, rounding has left the two triangles far apart, and only their mean is as good
        // as what LAPACK's sygst computes.
        self.symmetrize(a, uplo);
        let values = self.diagonalize(a);
        if self.problem.has_vectors() {
            match pencil {
                Pencil::Quotient | Pencil::ProductAb => self.solve(l_adjoint, a),
                Pencil::ProductBa => self.triangular(Kind::Trmm, Side::Left, l, a),
            }
            self.give_eigenvectors(a, values);
        }
        self.give_factors(b, Operand::B, Factoring::Cholesky);
    }

    /// The SVD of `a`, which has at least as many rows as columns, and is overwritten.
    pub fn singular(&mut self, a: Array, jobs: [Job; 2], method: Method) -> Svd {
        let (m, n, values) = (a.rows, a.cols, self.values(a.cols));
        let [mut left, mut right] = jobs.map(vectors);
        if right == Vectors::All {
            right = Vectors::Thin;
        }
        if method == Method::Polar && jobs != [Job::Skip; 2] {
            (left, right) = (if left == Vectors::All { left } else { Vectors::Thin }, Vectors::Thin);
        }
        let (u, v) = (self.vectors_array(left, m, n), self.vectors_array(right, n, n));
        self.call(match method {
            Method::Polar => Primitive::Gesvdp { vectors: left, m, n, a, values, u, v },
            Method::Plain | Method::Truncated => Primitive::Gesvd { left, right, m, n, a, values, u, vt: v },
        });
        let svd = Svd { values: self.download(values), left: u, right: v };
        if method != Method::Polar {
            return svd;
        }
        self.require(Requirement::WellConditioned(svd.values));
        if right == Vectors::None {
            return svd;
        }
        // On a GPU this is much quicker than the host's transposing.
        Svd { right: self.adjoint_of(v), ..svd }
    }

    /// If A is wide, its U is the tall adjoint's V, and its V that one's U.
    pub fn svd(&mut self, method: Method) {
        use Arrangement::{Adjoint, Plain};
        let (Jobs { left, right, .. }, tall) = (self.problem.layout.jobs, self.upload_tall());
        let svd = self.singular(tall, if self.is_wide() { [right, left] } else { [left, right] }, method);
        self.output(Output::List(svd.values, Role::Values, 0));
        let [u, vt] = if self.is_wide() {
            [(svd.right, Adjoint), (svd.left, Adjoint)]
        } else {
            [(svd.left, Plain), (svd.right, Plain)]
        };
        let (a, short) = (self.whole(Operand::A), self.problem.shorter());
        let sides =
            [(left, u, Operand::B, Block { cols: short, ..a }), (right, vt, Operand::C, Block { rows: short, ..a })];
        for (job, (array, arrangement), operand, in_a) in sides {
            let part = match job {
                Job::Skip => continue,
                Job::Overwrite => in_a,
                Job::Thin | Job::All => self.whole(operand),
            };
            self.give_part(array, part, arrangement);
        }
    }

    pub fn general_eigen(&mut self) {
        let (n, a) = (self.problem.layout.n, self.upload(self.whole(Operand::A)));
        let is_complex = self.problem.elem.is_complex();
        let vectors = if self.problem.has_vectors() { Vectors::Thin } else { Vectors::None };
        let (values, right) = (self.array(if is_complex { n } else { 2 * n }, 1), self.vectors_array(vectors, n, n));
        self.call(Primitive::Geev { vectors, n, a, values, right });
        let roots = self.give_list(values, Role::Roots);
        if !is_complex {
            self.output(Output::List(roots, Role::ImaginaryParts, n));
        }
        if self.problem.has_vectors() {
            self.give(right, Operand::C, Arrangement::Plain);
        }
        // No solver gives the Schur form, but the Schur vectors are the eigenvectors made orthogonal.
        if self.problem.has_schur_form() {
            self.fill(a, Source::Matrix(self.whole(Operand::A)));
            self.change_basis(a, right);
            let schur = SchurForm { roots, matrix: self.download(a) };
            self.require(Requirement::Triangular(schur));
            self.output(Output::SchurForm(schur));
        }
    }
}
