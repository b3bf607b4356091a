//! What a routine and three sizes stand for. A report, `explain` and `advise` all mean this by them.

use crate::op::{BatchShape, Call, Group, Operation, Problem};
use crate::routine::{Arg, Elem, Entry, Family, Kind, Routine, Side};

/// Pricing a factorisation lists its updates, and no machine holds a matrix with a longer diagonal.
pub const LARGEST_FACTORED_ORDER: usize = 1 << 20;

/// One call.
#[derive(Clone, Copy)]
pub enum CallKind {
    /// A level-3 call.
    Product(Call<()>),
    /// A matrix times a vector, which is offloaded only if the matrix is kept.
    Vector(Call<()>),
    /// So many products that are alike, by this routine.
    Batch(Entry, Call<()>, usize),
    /// A LAPACK routine.
    Lapack(Problem),
}

impl CallKind {
    /// The call that has these sizes, as far as the routine can. A batch has one member as yet.
    pub(super) fn of(entry: Entry, [m, n, k]: [usize; 3], beta: f64) -> Result<Self, String> {
        let product = |routine, m, n, k| Call { beta: beta.into(), ..Call::shaped(routine, m, n, k) };
        match entry {
            Entry::Blas(routine) => Ok(Self::Product(product(routine, m, n, k))),
            Entry::Adapted(elem, adapted) => {
                let routine = Routine::new(elem, adapted.kind());
                Ok(if entry.is_batch() {
                    Self::Batch(entry, product(routine, m, n, k), 1)
                } else if entry.is_level_2() {
                    Self::Vector(product(routine, m, 1, if routine.kind == Kind::Gemm { k } else { m }))
                } else {
                    Self::Product(product(routine, m, n, k))
                })
            }
            Entry::Lapack(..) if m.min(n) > LARGEST_FACTORED_ORDER => {
                Err(format!("factorisations are priced up to order {LARGEST_FACTORED_ORDER}"))
            }
            Entry::Lapack(elem, kind) => {
                let mut problem = Problem::shaped(elem, kind, [m, n, k]);
                // More reflectors than rows must stand on the right.
                if kind.row().has(Arg::Side) && (m + 1..=n).contains(&k) {
                    (problem.layout.side, problem.layout.k) = (Side::Right, k);
                }
                Ok(Self::Lapack(problem))
            }
            Entry::Timed(..) => Err(format!("{entry} always stays on the CPU")),
        }
    }

    /// The same, but that a batch has so many members.
    pub(super) fn with_members(self, members: usize) -> Self {
        if let Self::Batch(entry, member, _) = self { Self::Batch(entry, member, members) } else { self }
    }

    pub(super) fn operation(&self) -> Operation {
        match *self {
            Self::Product(call) | Self::Vector(call) => Operation::Blas(call),
            Self::Batch(entry, member, members) => {
                Operation::Batch(BatchShape { entry, groups: vec![Group::of(member, members)] }.into())
            }
            Self::Lapack(problem) => Operation::Lapack(problem),
        }
    }

    /// Its type.
    pub fn elem(&self) -> Elem {
        self.operation().entry().elem()
    }

    pub(super) fn flops(&self) -> f64 {
        self.operation().flops()
    }
}

/// What a routine's three sizes must be, where it cannot have just any.
fn rule(entry: Entry) -> &'static str {
    let row = entry.row();
    match entry {
        _ if entry.is_level_2() && row.has(Arg::M) => "its matrix is M x K, and N is 1",
        _ if entry.is_level_2() => "its matrix is M x K and square, and N is 1",
        Entry::Blas(routine) if routine.kind.family() != Family::RankK => "K is the order of A, which is M or N",
        Entry::Blas(_) | Entry::Adapted(..) => "its output is square, so M is N",
        Entry::Lapack(..) | Entry::Timed(..) => match (row.has(Arg::M), row.has(Arg::K)) {
            (false, false) => "its matrix is square, and K is 0",
            (false, true) => "its matrix is square, so M is N",
            (true, false) => "it has no right-hand sides, so K is 0",
            (true, true) => "K counts its reflectors, and neither that nor a formed Q's columns can exceed the rows",
        },
    }
}

/// Refuses sizes of which the routine would ignore one. A K of 0 leaves open one that the others imply.
pub fn check_sizes(entry: Entry, sizes @ [m, n, k]: [usize; 3]) -> Result<(), String> {
    let Ok(call) = CallKind::of(entry, sizes, 0.0) else { return Ok(()) };
    let taken = call.operation().sizes();
    if taken == sizes || k == 0 && taken[..2] == [m, n] {
        return Ok(());
    }
    Err(format!("{entry} cannot have the sizes {m} {n} {k}: {}", rule(entry)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_that_would_be_ignored_is_refused() {
        let is_taken = |(name, sizes): (&str, [usize; 3])| check_sizes(name.parse().unwrap(), sizes).is_ok();
        let taken = [
            ("dgemv", [60, 1, 50]),
            ("dsymv", [60, 1, 60]),
            ("dtrsm", [60, 50, 50]),
            ("dtrsm", [60, 50, 0]),
            ("dsyrk", [60, 60, 9]),
            ("dgetrf", [60, 50, 0]),
            ("dormqr", [5, 60, 50]),
            ("dorgqr", [60, 50, 0]),
            ("dgemm_batch", [6, 5, 4]),
        ];
        let refused = [
            ("dgemv", [60, 60, 1]),
            ("dsymv", [60, 1, 50]),
            ("dtrsm", [60, 50, 40]),
            ("dsyrk", [60, 50, 9]),
            ("dgetrf", [60, 50, 50]),
            ("dormqr", [60, 5, 70]),
            ("dorgqr", [50, 60, 0]),
            ("dgesv", [60, 50, 1]),
            ("dsyevd", [60, 60, 60]),
        ];
        assert_eq!((taken.map(is_taken), refused.map(is_taken)), ([true; 9], [false; 9]));
    }
}
