//! Writing the results of a LAPACK call in LAPACK's form.

use super::download::Downloads;
use super::schur::Schur;
use super::{linpack, signs};
use crate::op::{Block, Matrix, Origin, Place, Task, ValidBlock};
use crate::pack::{self, ACROSS_EDGE, CopyPool, Merge, pages};
use crate::plan::{self, Arrangement, Output};
use crate::routine::{Intent, Role, Scalar, Trans};
use std::sync::Arc;

/// Writes the `outputs` of a plan that has run on `given` to `task`. The two may be one.
pub fn write(outputs: &[Output], results: &Downloads, given: &Task, task: &Task, pool: &Arc<CopyPool>) {
    let problem = &task.problem;
    let subset = problem.layout.jobs.subset;
    let set_count = |count: usize| task.try_list(Role::Count).inspect(|list| list.set(0, (count as f64).into()));
    for output in outputs {
        match *output {
            Output::Matrix(id, part, arrangement) => {
                let from = results.matrix(id);
                match arrangement {
                    Arrangement::Plain => copy_columns(from, task, &part, pool, |col| col),
                    Arrangement::Adjoint => copy_adjoint(from, task, &part, pool),
                    Arrangement::Pivoted => {
                        let (pivots, mut order) = (given.list(Role::Pivots), Vec::from_iter(0..part.cols));
                        (0..part.cols).rev().for_each(|step| order.swap(step, pivots.row(step)));
                        copy_columns(from, task, &part, pool, |col| order[col]);
                    }
                    Arrangement::Selected(values) => {
                        let selected = subset.among(&results.eigenvalues(values, problem.elem));
                        let first = selected.start - subset.candidates(problem.layout.n).start;
                        copy_columns(from, task, &Block { cols: selected.len(), ..part }, pool, |col| first + col);
                    }
                }
            }
            Output::List(id, role, first) => {
                let entries = results.list(id, role).to_vec();
                task.list(role).fill(entries.into_iter().skip(first).take(problem.list_len(role)));
            }
            Output::Eigenvalues(spectrum) => {
                let values = results.eigenvalues(spectrum, problem.elem);
                let selected = subset.among(&values);
                task.list(Role::Values).fill(selected.clone().map(|place| values[place].into()));
                set_count(selected.len());
                let vectors = if problem.has_vectors() { selected.len() } else { 0 };
                task.try_list(Role::Failures).inspect(|failures| failures.fill(vec![Scalar::ZERO; vectors]));
                // A dense matrix's vectors may have no zero.
                let every_row = [Scalar::ONE, (values.len() as f64).into()].into_iter().cycle();
                task.try_list(Role::Support)
                    .inspect(|support| support.fill(every_row.take(problem.list_len(Role::Support))));
            }
            Output::LinpackForm(tau) => linpack::convert(task, &results.values(tau), pool),
            Output::SchurForm(form) => Schur::of(form, results, problem).write(task),
            Output::Rank(id) => _ = set_count(plan::rank(&results.values(id), &problem.layout.jobs, problem.elem)),
        }
    }
    signs::apply(task, pool);
}

/// Where `part` is in the task, with its pages in place.
fn target(task: &Task, part: &Block<Origin>, pool: &Arc<CopyPool>) -> Block {
    let block = *task.matrices.locate(part, Intent::Out);
    if block.cols > 0 {
        pages::fault_in(&block, pool);
    }
    block
}

/// Writes the stored elements of each column of `part` from the column of `from` that `source` names.
fn copy_columns(
    from: ValidBlock,
    task: &Task,
    part: &Block<Origin>,
    pool: &Arc<CopyPool>,
    source: impl Fn(usize) -> usize + Sync,
) {
    assert!(part.rows <= from.rows && (0..part.cols).all(|col| source(col) < from.cols), "a result is too small");
    let (to, from) = (target(task, part, pool), *from);
    let merge = Merge::replacing(&to);
    pool.by_columns(&to, &(0..to.cols), |cols| {
        for col in cols {
            let shifted: Matrix = from.packed_with(col, from.place.at(0, source(col), from.format).ptr);
            // SAFETY: the column may be written, the source has one in its place, and each thread has its own.
            unsafe { pack::commit_columns(&to, col..col + 1, shifted, merge) };
        }
    });
}

fn copy_adjoint(from: ValidBlock, task: &Task, part: &Block<Origin>, pool: &Arc<CopyPool>) {
    assert!(part.rows <= from.cols && part.cols <= from.rows, "a result is too small");
    let (to, from) = (target(task, part, pool), *from);
    pool.by_ranges(&(0..to.cols), ACROSS_EDGE, |cols| {
        // SAFETY: all of `to` may be written, the source is as large as its adjoint, and each thread has its own
        // columns.
        unsafe { pack::copy_across(from.place, to.place, 0..to.rows, cols, to.format, Trans::C) };
    });
}
