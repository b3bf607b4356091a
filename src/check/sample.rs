//! Problems of our own, for a routine's first use and for measurements.

use super::equations::can_be_checked;
use super::probe::noise;
use crate::op::{Factoring, Goal, Job, Jobs, Layout, Origin, OwnedTask, Problem};
use crate::routine::{Arg, Intent, Operand, Role, Scalar};
use std::collections::TryReserveError;

/// The sides of a miniature: enough for a solver to work in more than one panel.
const LONG: usize = 64;
const SHORT: usize = 40;
const RIGHT_HAND_SIDES: usize = 3;

/// A small problem that has the same steps as `problem`, and whose result can be checked.
pub fn miniature(problem: &Problem) -> Problem {
    let Layout { m, n, jobs, .. } = problem.layout;
    let [m, n] = [m >= n, n >= m].map(|is_long| if is_long { LONG } else { SHORT });
    let k = match problem.goal() {
        Goal::FormQ | Goal::ApplyQ => SHORT,
        _ if problem.kind.row().has(Arg::K) => RIGHT_HAND_SIDES,
        _ => 0,
    };
    let left = if can_be_checked(problem) { jobs.left } else { Job::All };
    let jobs = Jobs { left, right: jobs.right, pencil: jobs.pencil, ..Jobs::NONE };
    Problem { layout: Layout { m, n, k, jobs, ..problem.layout }, ..*problem }
}

/// Inputs for a problem that fill every bit of their type, and are well conditioned: positive definite
/// if they need to be, and with orthogonal reflectors.
pub fn sample(problem: &Problem) -> Result<OwnedTask, TryReserveError> {
    let owned = OwnedTask::new(problem)?;
    let (task, goal) = (owned.task(), problem.goal());
    let order = problem.layout.n;
    let spread = 0.25 / (problem.longer() as f64).sqrt();
    // LU must have rows to swap, L D L^T blocks of both sizes, and a reflector's first element is not stored.
    let heavy_row = |col: usize| match goal {
        Goal::Factor(Factoring::Lu) | Goal::Solve(Factoring::Lu) => (col + 1) % problem.shorter(),
        Goal::FactorIndefinite if col < order && !col.min(order - 1 - col).is_multiple_of(3) => order - 1 - col,
        _ => col,
    };
    for array in Operand::ALL.into_iter().filter_map(|operand| problem.kind.row().array(operand)) {
        let (operand, block) = (array.operand, *task.matrix(array.operand));
        for col in (0..block.cols).filter(|_| array.intent != Intent::Out) {
            for row in block.stored_rows(col) {
                let key = 2 * ((row + col * block.rows) * Operand::ALL.len() + operand as usize) as u64;
                let value = if row == heavy_row(col) {
                    (1.5 + noise(key) / 2.0).into()
                } else {
                    spread * Scalar::new(noise(key), noise(key + 1))
                };
                owned.set(Origin { operand, row, col }, value);
            }
        }
    }
    let is_given = |role| problem.kind.row().list(role, problem.elem) == Some(Intent::In);
    if is_given(Role::Pivots) {
        let n = problem.layout.n;
        (0..n).for_each(|step| owned.list(Role::Pivots).set_row(step, step + (7 * step + 3) % (n - step)));
    }
    if is_given(Role::Tau) {
        let a = task.matrix(Operand::A);
        let square = |col| 1.0 + (col + 1..a.rows).map(|row| a.get(row, col).norm_sqr()).sum::<f64>();
        owned.list(Role::Tau).fill((0..problem.layout.k).map(|col| (2.0 / square(col)).into()));
    }
    Ok(owned)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::check::is_solution;
    use crate::routine::LapackKind;

    #[test]
    fn inputs_that_were_left_as_they_were_are_no_result() {
        let typed = |&kind: &LapackKind| kind.row().elems.iter().map(move |&elem| (elem, kind));
        let shaped = |(elem, kind)| [[9, 5, 3], [5, 9, 3]].map(|sizes| Problem::shaped(elem, kind, sizes));
        let problems = LapackKind::ALL.iter().flat_map(typed).flat_map(shaped);
        for problem in problems.flat_map(|plain| [plain, plain.with_jobs(Jobs::NONE)]).map(|it| miniature(&it)) {
            let given = sample(&problem).unwrap();
            assert!(given.task().matrix(Operand::A).get(1, 0).is_finite());
            assert!(can_be_checked(&problem) && !is_solution(&given.task(), &given.task()), "{problem}");
        }
    }
}
