//! Writing a program's results in LAPACK's form.

use super::results::Results;
use super::signs;
use crate::engine::crew::Crew;
use crate::engine::pages;
use crate::op::{Block, Matrix, Origin, Place, Task, ValidBlock};
use crate::pack::{self, ACROSS_EDGE, Merge};
use crate::routine::{Intent, Role, Scalar, Trans};
use crate::solve::{self, Arrangement, Output, Program};
use std::sync::Arc;

/// Writes every output of `program`, which has run on `given`, to `task`. The two may be one.
pub fn write(program: &Program, results: &Results, given: &Task, task: &Task, crew: &Arc<Crew>) {
    let problem = &task.problem;
    let subset = problem.layout.jobs.subset;
    let set_count = |count: usize| task.try_list(Role::Count).inspect(|list| list.set(0, (count as f64).into()));
    for output in &program.outputs {
        match *output {
            Output::Matrix(held, part, arrangement) => {
                let from = results.matrix(held);
                match arrangement {
                    Arrangement::Plain => copy_columns(from, task, &part, crew, |col| col),
                    Arrangement::Adjoint => copy_adjoint(from, task, &part, crew),
                    Arrangement::Pivoted => {
                        let (pivots, mut order) = (given.list(Role::Pivots), Vec::from_iter(0..part.cols));
                        (0..part.cols).rev().for_each(|step| order.swap(step, pivots.row(step)));
                        copy_columns(from, task, &part, crew, |col| order[col]);
                    }
                    Arrangement::Selected(values) => {
                        let selected = subset.among(&results.eigenvalues(values, problem.elem));
                        let first = selected.start - subset.candidates(problem.layout.n).start;
                        copy_columns(from, task, &Block { cols: selected.len(), ..part }, crew, |col| first + col);
                    }
                }
            }
            Output::List(held, role, first) => {
                let entries = results.list(held, role).to_vec();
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
            Output::Rank(held) => _ = set_count(solve::rank(&results.values(held), &problem.layout.jobs, problem.elem)),
        }
    }
    signs::apply(task, crew);
}

/// Where `part` is in the task, with its pages in place.
fn target(task: &Task, part: &Block<Origin>, crew: &Arc<Crew>) -> Block {
    let block = *task.matrices.locate(part, Intent::Out);
    if block.cols > 0 {
        pages::fault_in(&block, crew);
    }
    block
}

/// Writes the stored elements of each column of `part` from the column of `from` that `source` names.
fn copy_columns(
    from: ValidBlock,
    task: &Task,
    part: &Block<Origin>,
    crew: &Arc<Crew>,
    source: impl Fn(usize) -> usize + Sync,
) {
    assert!(part.rows <= from.rows && (0..part.cols).all(|col| source(col) < from.cols), "a result is too small");
    let (to, from) = (target(task, part, crew), *from);
    let merge = Merge::replacing(&to);
    crew.by_columns(&to, &(0..to.cols), |cols| {
        for col in cols {
            let shifted: Matrix = from.packed_with(col, from.place.at(0, source(col), from.format).ptr);
            // SAFETY: the column may be written, the source has one in its place, and each hand has its own.
            unsafe { pack::commit_columns(&to, col..col + 1, shifted, merge) };
        }
    });
}

fn copy_adjoint(from: ValidBlock, task: &Task, part: &Block<Origin>, crew: &Arc<Crew>) {
    assert!(part.rows <= from.cols && part.cols <= from.rows, "a result is too small");
    let (to, from) = (target(task, part, crew), *from);
    crew.run(to.cols.div_ceil(ACROSS_EDGE), |index| {
        let cols = index * ACROSS_EDGE..to.cols.min((index + 1) * ACROSS_EDGE);
        // SAFETY: all of `to` may be written, the source is as large as its adjoint, and each hand has its own columns.
        unsafe { pack::copy_across(from.place, to.place, 0..to.rows, cols, to.format, Trans::C) };
    });
}
