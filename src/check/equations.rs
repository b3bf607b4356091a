//! Whether a routine's results obey its defining equations, at the cost of reading them a few times.
//!
//! Each equation is tried on a random vector, and held to the rounding that a stable method makes.

use super::factors::{indefinite_times, linpack_q_times};
use super::probe::{Probe, elements, length, magnitude};
use crate::op::{
    Block, Diagonal, Factoring, Fill, Goal, Job, Layout, Origin, Pencil, Problem, Subset, Task, ValidBlock,
};
use crate::plan::rank;
use crate::routine::{Intent, Operand, Role, Scalar, Side, Trans, Uplo};

/// A right result is within this many roundings for each row or column, and this many besides.
const ROUNDINGS_PER_ORDER: f64 = 4.0;
const OTHER_ROUNDINGS: f64 = 64.0;

/// Whether [`is_solution`] can judge a problem. Without their vectors, nothing so cheap shows that a
/// few eigenvalues are right, or those of a pencil.
pub fn can_be_checked(problem: &Problem) -> bool {
    problem.has_vectors() || !problem.is_partial() && problem.goal() != Goal::GeneralizedEigen
}

/// Whether `after` holds the results of a problem that [`can_be_checked`], whose inputs are in `before`.
/// Only the outputs are read from `after`.
pub fn is_solution(before: &Task, after: &Task) -> bool {
    let problem = before.problem;
    let tolerance = (ROUNDINGS_PER_ORDER * problem.longer() as f64 + OTHER_ROUNDINGS) * problem.elem.epsilon();
    let check = Check { problem, before, after, tolerance };
    match problem.goal() {
        Goal::Factor(factoring) => check.factors(factoring),
        Goal::Substitute(factoring) => check.solution(|x| factored(before, factoring, problem.layout.transa, x)),
        Goal::Solve(factoring) => {
            check.factors(factoring) && check.solution(|x| factored(after, factoring, Trans::N, x))
        }
        Goal::Invert(factoring) => check.inverse(factoring),
        Goal::FactorIndefinite => {
            let x = Probe::random(problem.layout.n);
            indefinite_times(after, &x)
                .is_some_and(|it| check.agree(&it, &x.times(before.matrix(Operand::A).mirrored())))
        }
        Goal::TriangularSolve => check.solution(|x| x.through(before.matrix(Operand::A), problem.layout.transa)),
        Goal::TriangularInvert => {
            let x = Probe::random(problem.layout.n);
            check.agree(&x.times(after.matrix(Operand::A)).times(before.matrix(Operand::A)), &x)
        }
        Goal::Qr => check.qr(),
        Goal::LinpackQr => check.linpack_qr(),
        Goal::FormQ => check.form_q(),
        Goal::ApplyQ => check.apply_q(),
        Goal::LeastSquares => check.triangular_factor() && check.least_squares(0.0),
        Goal::LeastSquaresOfAnyRank => check.least_squares_of_any_rank(),
        Goal::Eigen | Goal::GeneralizedEigen => check.eigen(),
        Goal::Svd => check.svd(),
        Goal::GeneralEigen => check.general_eigen(),
    }
}

/// The first rows and columns of one of a task's matrices, taken as `fill` says.
fn part<'a>(task: &Task<'a>, operand: Operand, [rows, cols]: [usize; 2], fill: Fill) -> ValidBlock<'a> {
    let format = task.problem.elem.output();
    task.matrices.locate(&Block { place: Origin::of(operand), rows, cols, format, fill }, Intent::In)
}

/// The matrix that a stored triangle stands for.
fn hermitian<'a>(task: &Task<'a>, operand: Operand) -> ValidBlock<'a> {
    task.matrix(operand).hermitian(task.problem.layout.uplo)
}

/// The upper trapezoid of A times `x`.
fn upper_times(task: &Task, x: &Probe) -> Probe {
    let (short, format) = (task.problem.shorter(), task.problem.elem.output());
    let mut product = x.times(part(task, Operand::A, [short; 2], Fill::Triangle(Uplo::Upper, Diagonal::Stored)));
    if x.values.len() > short {
        let place = Origin { col: short, ..Origin::of(Operand::A) };
        let rest = Block { place, rows: short, cols: x.values.len() - short, format, fill: Fill::Full };
        let beyond = Probe::of(x.values[short..].to_vec()).times(task.matrices.locate(&rest, Intent::In));
        product = product.plus(&beyond);
    }
    product
}

/// The first columns of A below the diagonal, with ones on it.
fn unit_lower<'a>(task: &Task<'a>, cols: usize) -> ValidBlock<'a> {
    part(task, Operand::A, [task.matrix(Operand::A).rows, cols], Fill::Triangle(Uplo::Lower, Diagonal::Unit))
}

fn cholesky_times(factor: ValidBlock, uplo: Uplo, x: &Probe) -> Probe {
    match uplo {
        Uplo::Upper => x.times(factor).through(factor, Trans::C),
        Uplo::Lower => x.through(factor, Trans::C).times(factor),
    }
}

/// op(A) times `x`, where `task` has the factors of A.
fn factored(task: &Task, factoring: Factoring, trans: Trans, x: &Probe) -> Probe {
    let short = task.problem.shorter();
    let swaps = || (0..short).map(|step| (step, task.list(Role::Pivots).row(step)));
    match (factoring, trans) {
        (Factoring::Cholesky, _) => cholesky_times(task.matrix(Operand::A), task.problem.layout.uplo, x),
        (Factoring::Lu, Trans::N) => upper_times(task, x).times(unit_lower(task, short)).swapped(swaps().rev()),
        (Factoring::Lu, Trans::T | Trans::C) => {
            let upper = part(task, Operand::A, [short; 2], Fill::Triangle(Uplo::Upper, Diagonal::Stored));
            x.clone().swapped(swaps()).through(unit_lower(task, short), trans).through(upper, trans)
        }
    }
}

struct Check<'a> {
    problem: Problem,
    before: &'a Task<'a>,
    after: &'a Task<'a>,
    tolerance: f64,
}

impl Check<'_> {
    /// Whether `error` is no more than the rounding of something of this size. NaN is more.
    fn is_rounding(&self, error: f64, size: f64) -> bool {
        error.is_finite() && error <= self.tolerance * size
    }

    fn agree(&self, left: &Probe, right: &Probe) -> bool {
        self.is_rounding(left.distance(right), left.size() + right.size())
    }

    fn factors(&self, factoring: Factoring) -> bool {
        let Layout { m, n, .. } = self.problem.layout;
        let a = match factoring {
            Factoring::Lu if (0..m.min(n)).any(|step| self.after.list(Role::Pivots).row(step) >= m) => return false,
            Factoring::Lu => self.before.matrix(Operand::A),
            Factoring::Cholesky => hermitian(self.before, Operand::A),
        };
        let x = Probe::random(n);
        self.agree(&factored(self.after, factoring, Trans::N, &x), &x.times(a))
    }

    /// Whether `matrix`, which multiplies, makes the right-hand sides of the solutions.
    fn solution(&self, matrix: impl FnOnce(&Probe) -> Probe) -> bool {
        let x = Probe::random(self.problem.layout.k);
        self.agree(&matrix(&x.times(self.after.matrix(Operand::B))), &x.times(self.before.matrix(Operand::B)))
    }

    fn inverse(&self, factoring: Factoring) -> bool {
        let inverse = match factoring {
            Factoring::Lu => self.after.matrix(Operand::A),
            Factoring::Cholesky => hermitian(self.after, Operand::A),
        };
        let x = Probe::random(self.problem.layout.n);
        self.agree(&factored(self.before, factoring, Trans::N, &x).times(inverse), &x)
    }

    fn qr(&self) -> bool {
        let (Layout { m, n, .. }, tau) = (self.problem.layout, self.after.list(Role::Tau).to_vec());
        let x = Probe::random(n);
        let product =
            upper_times(self.after, &x).resized(m).reflected(unit_lower(self.after, tau.len()), &tau, Trans::N);
        self.agree(&product, &x.times(self.before.matrix(Operand::A)))
    }

    fn linpack_qr(&self) -> bool {
        let (Layout { m, n, .. }, rank) = (self.problem.layout, self.after.list(Role::Count).get(0).re);
        let x = Probe::random(n);
        let product = linpack_q_times(self.after, &upper_times(self.after, &x).resized(m));
        rank == m.min(n) as f64 && self.agree(&product, &x.times(self.before.matrix(Operand::A)))
    }

    /// op(Q) times `x`, for the caller's reflectors.
    fn reflect(&self, x: Probe, trans: Trans) -> Probe {
        let tau = self.before.list(Role::Tau).to_vec();
        x.reflected(unit_lower(self.before, tau.len()), &tau, trans)
    }

    fn form_q(&self) -> bool {
        let x = Probe::random(self.problem.layout.n);
        self.agree(&x.times(self.after.matrix(Operand::A)), &self.reflect(x.resized(self.problem.layout.m), Trans::N))
    }

    fn apply_q(&self) -> bool {
        let Layout { side, transa, n, .. } = self.problem.layout;
        let (x, c) = (Probe::random(n), self.before.matrix(Operand::C));
        let expected = match side {
            Side::Left => self.reflect(x.times(c), transa),
            Side::Right => self.reflect(x.clone(), transa).times(c),
        };
        self.agree(&x.times(self.after.matrix(Operand::C)), &expected)
    }

    /// gels leaves a Cholesky factor of A^H A, or if A is wide of A A^H.
    fn triangular_factor(&self) -> bool {
        let (short, a) = (self.problem.shorter(), self.before.matrix(Operand::A));
        let uplo = if a.rows < a.cols { Uplo::Lower } else { Uplo::Upper };
        let (x, factor) =
            (Probe::random(short), part(self.after, Operand::A, [short; 2], Fill::Triangle(uplo, Diagonal::Stored)));
        self.agree(&cholesky_times(factor, uplo, &x), &cholesky_times(a, uplo, &x))
    }

    /// The normal equations, where singular values up to `dropped` were taken for zero.
    fn least_squares(&self, dropped: f64) -> bool {
        let (Layout { m, n, k, transa, .. }, a) = (self.problem.layout, self.before.matrix(Operand::A));
        let (equations, unknowns, trans, back) =
            if transa == Trans::N { (m, n, Trans::N, Trans::C) } else { (n, m, Trans::C, Trans::N) };
        let x = Probe::random(k);
        let b = x.times(part(self.before, Operand::B, [equations, k], Fill::Full));
        let solution = x.times(part(self.after, Operand::B, [unknowns, k], Fill::Full));
        let error = solution.through(a, trans).through(a, back).distance(&b.through(a, back));
        let size = magnitude(a) * (magnitude(a) * solution.size() / (unknowns as f64).sqrt() + b.size());
        self.is_rounding(error - dropped * length(b.values.iter().map(|value| value.norm())), size)
    }

    fn values(&self) -> Vec<f64> {
        self.after.list(Role::Values).to_vec().iter().map(|value| value.re).collect()
    }

    /// Whether these values have the same sum of squares as the matrix.
    fn has_norm_of(&self, values: &[f64], matrix: ValidBlock) -> bool {
        let norm = length(elements(matrix).map(|(_, _, value)| value.norm()));
        self.is_rounding((length(values.iter().map(|value| value.abs())) - norm).abs(), norm)
    }

    fn singular_values(&self) -> bool {
        let values = self.values();
        values.is_sorted_by(|a, b| a >= b && *b >= 0.0) && self.has_norm_of(&values, self.before.matrix(Operand::A))
    }

    fn least_squares_of_any_rank(&self) -> bool {
        let values = self.values();
        let rank = rank(&values, &self.problem.layout.jobs, self.problem.elem);
        self.singular_values()
            && self.after.list(Role::Count).get(0).re == rank as f64
            && self.least_squares(values.get(rank).copied().unwrap_or(0.0))
    }

    /// Whether op(`vectors`) has orthonormal columns.
    fn are_orthonormal(&self, vectors: ValidBlock, trans: Trans) -> bool {
        let (count, back) = if trans == Trans::N { (vectors.cols, Trans::C) } else { (vectors.rows, Trans::N) };
        let x = Probe::random(count);
        let product = x.through(vectors, trans).through(vectors, back);
        self.is_rounding(product.distance(&x), product.size() + x.size())
    }

    /// Whether two products with `matrix` agree to within its norm. A small eigenvalue is no more exact than that.
    fn agree_in_norm(&self, left: &Probe, right: &Probe, matrix_norm: f64, x: &Probe) -> bool {
        let size = matrix_norm * x.size() / (x.values.len() as f64).sqrt();
        self.is_rounding(left.distance(right), size + left.size() + right.size())
    }

    fn eigen(&self) -> bool {
        let (Layout { n, uplo, jobs, .. }, a) = (self.problem.layout, hermitian(self.before, Operand::A));
        let mut values = self.values();
        let count = self.after.try_list(Role::Count).map_or(values.len() as f64, |count| count.get(0).re);
        let is_count_right = match jobs.subset {
            Subset::All | Subset::Numbered { .. } => count == values.len() as f64,
            Subset::Between { .. } => (0.0..=values.len() as f64).contains(&count),
        };
        values.truncate(count as usize);
        if !is_count_right || !values.is_sorted() {
            return false;
        }
        if !self.problem.has_vectors() {
            let trace: f64 = (0..n).map(|row| a.get(row, row).re).sum();
            let error = (values.iter().sum::<f64>() - trace).abs();
            return self.has_norm_of(&values, a) && self.is_rounding(error, magnitude(a) * (n as f64).sqrt());
        }
        let (z, x) =
            (part(self.after, self.problem.eigenvectors(), [n, values.len()], Fill::Full), Probe::random(values.len()));
        let values: Vec<_> = values.into_iter().map(Scalar::from).collect();
        let (zx, z_lambda_x) = (x.times(z), x.scaled(&values).times(z));
        if self.problem.goal() == Goal::Eigen {
            return self.are_orthonormal(z, Trans::N)
                && self.agree_in_norm(&zx.times(a), &z_lambda_x, magnitude(a), &zx);
        }
        let (b, factor) = (hermitian(self.before, Operand::B), self.after.matrix(Operand::B));
        let (left, right) = match jobs.pencil {
            Pencil::Quotient => (zx.times(a), z_lambda_x.times(b)),
            Pencil::ProductAb => (zx.times(b).times(a), z_lambda_x),
            Pencil::ProductBa => (zx.times(a).times(b), z_lambda_x),
        };
        // Reducing by B's factor loses as many digits as B's condition has, on the CPU too.
        let pivots = (0..n).map(|row| factor.get(row, row).re);
        let condition = (magnitude(factor) / (n as f64).sqrt() / pivots.fold(f64::INFINITY, f64::min)).powi(2);
        let y = Probe::random(n);
        self.agree(&cholesky_times(factor, uplo, &y), &y.times(b))
            && self.is_rounding(left.distance(&right), condition * (left.size() + right.size()))
    }

    fn svd(&self) -> bool {
        let (Layout { m, n, jobs, .. }, short) = (self.problem.layout, self.problem.shorter());
        let side = |job, operand, thin| match job {
            Job::Skip => None,
            Job::Overwrite => Some([part(self.after, Operand::A, thin, Fill::Full); 2]),
            Job::Thin | Job::All => Some([self.after.matrix(operand), part(self.after, operand, thin, Fill::Full)]),
        };
        let (u, vt) = (side(jobs.left, Operand::B, [m, short]), side(jobs.right, Operand::C, [short, n]));
        let (a, s, x) = (self.before.matrix(Operand::A), self.after.list(Role::Values).to_vec(), Probe::random(short));
        // One kind alone are eigenvectors of A times its adjoint, in this order.
        let are_eigenvectors = |vectors, trans, [first, second]: [Trans; 2]| {
            let vx = x.through(vectors, trans);
            let expected = x.scaled(&s).scaled(&s).through(vectors, trans);
            self.agree_in_norm(&vx.through(a, first).through(a, second), &expected, magnitude(a) * s[0].re, &vx)
        };
        self.singular_values()
            && u.is_none_or(|[all, _]| self.are_orthonormal(all, Trans::N))
            && vt.is_none_or(|[all, _]| self.are_orthonormal(all, Trans::C))
            && match (u, vt) {
                (Some([_, u]), Some([_, vt])) => {
                    let y = Probe::random(n);
                    self.agree(&y.times(vt).scaled(&s).times(u), &y.times(a))
                }
                (Some([_, u]), None) => are_eigenvectors(u, Trans::N, [Trans::C, Trans::N]),
                (None, Some([_, vt])) => are_eigenvectors(vt, Trans::C, [Trans::N, Trans::C]),
                (None, None) => true,
            }
    }

    fn general_eigen(&self) -> bool {
        let (n, a) = (self.problem.layout.n, self.before.matrix(Operand::A));
        let mut roots = self.after.list(Role::Roots).to_vec();
        let imaginary = self.after.try_list(Role::ImaginaryParts).map(|parts| parts.to_vec());
        roots.iter_mut().zip(imaginary.iter().flatten()).for_each(|(root, part)| root.im = part.re);
        // The traces of A and of its square, which is scaled so that it cannot overflow.
        let norm = magnitude(a);
        let trace: Scalar = (0..n).map(|row| a.get(row, row)).sum();
        let square: Scalar = elements(a).map(|(row, col, value)| value / norm * a.get(col, row)).sum();
        let errors = [
            roots.iter().sum::<Scalar>() - trace,
            roots.iter().map(|root| root / norm * root).sum::<Scalar>() - square,
        ];
        if !errors.iter().all(|error| self.is_rounding(error.norm(), norm * (n as f64).sqrt())) {
            return false;
        }
        if !self.problem.has_vectors() {
            return true;
        }
        let frobenius = |task: &Task| length(elements(task.matrix(Operand::A)).map(|(_, _, value)| value.norm()));
        if self.problem.has_schur_form()
            && !self.is_rounding((frobenius(self.after) - frobenius(self.before)).abs(), norm)
        {
            return false;
        }
        let (v, x) = (self.after.matrix(Operand::C), Probe::random(n));
        // In a real type, a pair's two columns are the real and the imaginary part of its first vector.
        let lambda_x = |row: usize| match (&imaginary, roots[row]) {
            (Some(_), Scalar { re, im }) if im != 0.0 => {
                let partner = x.values.get(if im > 0.0 { row + 1 } else { row.wrapping_sub(1) });
                re * x.values[row] + im * partner.unwrap_or(&f64::NAN.into())
            }
            (_, root) => root * x.values[row],
        };
        let vx = x.times(v);
        self.agree_in_norm(&vx.times(a), &Probe::of((0..n).map(lambda_x).collect()).times(v), norm, &vx)
    }
}
