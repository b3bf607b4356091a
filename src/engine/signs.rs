//! The sign or phase of eigenvectors and singular vectors, which LAPACK leaves open.
//!
//! **The rule:** of a vector's elements that are within 1 % of the largest in modulus, the first is real and
//! positive. A right singular vector turns with its left one. geev promises that a vector's largest element
//! is real, so there only the real elements are looked at, and only the sign changes.
//!
//! The largest element itself would not do. In a symmetric system two are often equal and opposite, and
//! rounding would choose between them.

use crate::check::length;
use crate::op::{Block, Decomposition, Fill, Job, Origin, Task, Valid, ValidBlock};
use crate::pack::{self, CopyPool, Vectors};
use crate::routine::{Intent, Operand, Role, Scalar};
use crate::sys::lock;
use std::ops::Range;
use std::sync::{Arc, Mutex};

/// An element counts as largest if it has this part of the largest modulus.
const NEARLY_LARGEST: f64 = 0.99;
/// One thread takes so many vectors at a time. As rows, they fill a cache line or more.
const VECTORS_AT_A_TIME: usize = 16;

/// Applies the rule to the vectors of a task that has been computed, with `info` 0.
pub fn apply(task: &Task, pool: &Arc<CopyPool>) {
    let problem = &task.problem;
    if !problem.has_vectors() {
        return;
    }
    match problem.goal().decomposition().expect("only a decomposition has vectors") {
        Decomposition::Singular => apply_to_singular_vectors(task, pool),
        Decomposition::General => apply_to_general_eigenvectors(task, pool),
        Decomposition::Hermitian => {
            let count = task.try_list(Role::Count).map_or(problem.layout.n, |count| count.get(0).re as usize);
            let z = output(task, problem.eigenvectors(), [problem.layout.n, count]);
            normalize(&z, Vectors::Columns, 0..count, pool);
        }
    }
}

/// The first rows and columns of a matrix that the task has written.
fn output(task: &Task, operand: Operand, [rows, cols]: [usize; 2]) -> Block {
    let part = Block { place: Origin::of(operand), rows, cols, format: task.problem.elem.output(), fill: Fill::Full };
    *task.matrices.locate(&part, Intent::InOut)
}

/// The number of modulus 1 that makes `element` real and positive.
fn phase_for(element: Scalar) -> Scalar {
    let modulus = element.norm();
    if modulus.is_normal() { element.conj() / modulus } else { Scalar::ONE }
}

/// Applies the rule to some vectors of an [`output`], and gives what each was multiplied by.
fn normalize(matrix: &Block, vectors: Vectors, which: Range<usize>, pool: &Arc<CopyPool>) -> Vec<Scalar> {
    let phases = Mutex::new(vec![Scalar::ONE; which.len()]);
    pool.run(which.len().div_ceil(VECTORS_AT_A_TIME), |index| {
        let own = index * VECTORS_AT_A_TIME..which.len().min((index + 1) * VECTORS_AT_A_TIME);
        let band = vectors.band(matrix, which.start + own.start..which.start + own.end);
        // SAFETY: the band is within an output of the task, and no other thread has any of it.
        let found = unsafe {
            let leading = pack::leading_elements(&band, vectors, NEARLY_LARGEST);
            let found: Vec<_> = leading.iter().map(|&(_, element)| phase_for(element)).collect();
            pack::scale_vectors(&band, vectors, &found);
            // A complex product may have left a rounding there.
            for (vector, &(place, element)) in leading.iter().enumerate().filter(|(_, (_, element))| element.im != 0.0)
            {
                band.format.write(vectors.element(&band, vector, place), element.norm().into());
            }
            found
        };
        lock(&phases)[own].copy_from_slice(&found);
    });
    std::mem::take(&mut lock(&phases))
}

fn apply_to_singular_vectors(task: &Task, pool: &Arc<CopyPool>) {
    let (layout, short) = (task.problem.layout, task.problem.shorter());
    let side = |job, operand, thin, all| match job {
        Job::Skip => None,
        Job::Overwrite => Some(output(task, Operand::A, thin)),
        Job::Thin => Some(output(task, operand, thin)),
        Job::All => Some(output(task, operand, [all; 2])),
    };
    let u = side(layout.jobs.left, Operand::B, [layout.m, short], layout.m);
    let left_phases = u.map(|u| normalize(&u, Vectors::Columns, 0..u.cols, pool));
    let Some(vt) = side(layout.jobs.right, Operand::C, [short, layout.n], layout.n) else { return };
    let paired: Vec<_> = left_phases.iter().flatten().take(short).map(Scalar::conj).collect();
    pool.by_columns(&vt, &(0..vt.cols), |cols| {
        let part = Vectors::Rows.band(&Vectors::Columns.band(&vt, cols), 0..paired.len());
        // SAFETY: the part is within an output of the task, and no other thread has any of it.
        unsafe { pack::scale_vectors(&part, Vectors::Rows, &paired) };
    });
    normalize(&vt, Vectors::Rows, paired.len()..vt.rows, pool);
}

/// The columns of each of geev's vectors. In a real type there are `imaginary_parts`, and a conjugate pair's two
/// columns are the real and the imaginary part of its first vector.
pub(super) fn eigenvector_columns(n: usize, imaginary_parts: &[Scalar]) -> Vec<Range<usize>> {
    let columns_from = |col: usize| {
        let is_pair = col + 1 < n && imaginary_parts.get(col).is_some_and(|&part| part != Scalar::ZERO);
        (col < n).then(|| col..col + 1 + usize::from(is_pair))
    };
    std::iter::successors(columns_from(0), |last| columns_from(last.end)).collect()
}

fn eigenvector_columns_of(task: &Task) -> Vec<Range<usize>> {
    let imaginary_parts = task.try_list(Role::ImaginaryParts).map(|parts| parts.to_vec());
    eigenvector_columns(task.problem.layout.n, &imaginary_parts.unwrap_or_default())
}

/// The vector that these one or two columns stand for.
fn eigenvector(matrix: &ValidBlock, cols: Range<usize>) -> Vec<Scalar> {
    let mut vector = pack::column(matrix, cols.start);
    if cols.len() > 1 {
        vector.iter_mut().zip(pack::column(matrix, cols.start + 1)).for_each(|(element, part)| element.im = part.re);
    }
    vector
}

/// Gives each of geev's right vectors length 1 and a real largest element again, after their rows have been scaled.
pub fn renormalize(task: &Task) {
    for cols in eigenvector_columns_of(task) {
        let mut vector = eigenvector(&task.matrix(Operand::C), cols.clone());
        let scale = length(vector.iter().flat_map(|element| [element.re.abs(), element.im.abs()])).recip();
        vector.iter_mut().for_each(|element| *element *= scale);
        let by_modulus = |&one: &usize, &other: &usize| vector[one].norm_sqr().total_cmp(&vector[other].norm_sqr());
        let largest = (0..vector.len()).max_by(by_modulus).expect("a vector is not empty");
        let phase = phase_for(vector[largest]);
        vector.iter_mut().for_each(|element| *element *= phase);
        vector[largest].im = 0.0;
        if cols.len() > 1 {
            task.output_column(Operand::C, cols.start + 1).fill(vector.iter().map(|element| element.im.into()));
        }
        task.output_column(Operand::C, cols.start).fill(vector);
    }
}

fn apply_to_general_eigenvectors(task: &Task, pool: &Arc<CopyPool>) {
    let (n, vectors) = (task.problem.layout.n, eigenvector_columns_of(task));
    let matrix = output(task, Operand::C, [n, n]);
    pool.run(vectors.len(), |index| {
        let band = Vectors::Columns.band(&matrix, vectors[index].clone());
        // SAFETY: the band is within an output of the task, and no other thread has any of it.
        if has_wrong_sign(&unsafe { Valid::new(band) }) {
            // SAFETY: as above.
            unsafe { pack::scale_vectors(&band, Vectors::Columns, &vec![-Scalar::ONE; band.cols]) };
        }
    });
}

/// Of one vector of geev's, in one column or two.
fn has_wrong_sign(columns: &ValidBlock) -> bool {
    let vector = eigenvector(columns, 0..columns.cols);
    let least = NEARLY_LARGEST.powi(2) * vector.iter().map(Scalar::norm_sqr).fold(0.0, f64::max);
    let leading = vector.iter().find(|element| element.im == 0.0 && element.norm_sqr() >= least);
    leading.is_some_and(|element| element.re < 0.0)
}
