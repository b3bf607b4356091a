//! The routines that offblas exports: one table, and the words that it is written in.

mod argument;
mod elem;
mod flags;
mod row;
mod table;
mod width;

pub use argument::{Arg, Array, Extent, Intent, Operand, Role, Size, Space, Storage};
pub use elem::{ByElem, Elem, Encoded, Format, Scalar};
pub use flags::{Diag, Side, Trans, Uplo};
pub use row::{Adapted, Bound, Family, Gate, Kind, LapackKind, MOST_WORDS, Row, Timed};
pub(crate) use table::{routines, type_letter};
pub use width::Width;

use std::fmt;
use std::str::FromStr;

/// A level-3 routine such as `dgemm`, whatever spelling it was called by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Routine {
    /// What it computes.
    pub kind: Kind,
    /// On what numbers.
    pub elem: Elem,
}

impl Routine {
    /// One more than the largest [`index`](Self::index).
    pub const COUNT: usize = Kind::ALL.len() * Elem::ALL.len();

    /// The routine of this type and kind.
    pub const fn new(elem: Elem, kind: Kind) -> Self {
        Self { kind, elem }
    }

    /// A position in a table of [`COUNT`](Self::COUNT) entries.
    pub const fn index(self) -> usize {
        self.kind as usize * Elem::ALL.len() + self.elem as usize
    }

    /// The level 3 that every BLAS has, and gemm in the two types of mixed precision. These use every kernel.
    pub fn all() -> impl Iterator<Item = Self> {
        Self::with_gemmtr().filter(|routine| routine.kind != Kind::Gemmtr)
    }

    /// Every routine that exists.
    pub fn with_gemmtr() -> impl Iterator<Item = Self> {
        let pairs = Kind::ALL.iter().flat_map(|&kind| Elem::ALL.map(|elem| Self { kind, elem }));
        pairs.filter(|Self { kind, elem }| *kind == Kind::Gemm || kind.row().elems.contains(elem))
    }

    /// The gemm of the same type.
    pub const fn gemm(self) -> Self {
        Self::new(self.elem, Kind::Gemm)
    }
}

impl fmt::Display for Routine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Entry::Blas(*self).fmt(f)
    }
}

impl FromStr for Routine {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        match name.parse()? {
            Entry::Blas(routine) => Ok(routine),
            Entry::Lapack(..) | Entry::Adapted(..) | Entry::Timed(..) => {
                Err(format!("{name:?} is not a level-3 routine, such as dgemm or zherk"))
            }
        }
    }
}

/// Any routine that offblas exports, of BLAS or LAPACK, whatever its spelling.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "each is a section of the table")]
pub enum Entry {
    Blas(Routine),
    Lapack(Elem, LapackKind),
    Adapted(Elem, Adapted),
    Timed(Elem, Timed),
}

impl Entry {
    /// The number of each section's first row.
    const FIRST_LAPACK: usize = Kind::ALL.len();
    const FIRST_ADAPTED: usize = Self::FIRST_LAPACK + LapackKind::ALL.len();
    const FIRST_TIMED: usize = Self::FIRST_ADAPTED + Adapted::ALL.len();

    /// One more than the largest [`index`](Self::index).
    pub const COUNT: usize = (Self::FIRST_TIMED + Timed::ALL.len()) * Elem::ALL.len();

    /// Every one that may be offloaded.
    pub fn all() -> impl Iterator<Item = Self> {
        Self::exported().filter(|entry| !matches!(entry, Self::Timed(..)) && entry.counted_as() == *entry)
    }

    /// Those, their other names, and the ones that are only timed.
    pub fn exported() -> impl Iterator<Item = Self> {
        let others = (Routine::COUNT..Self::COUNT).map(Self::from_index);
        Routine::with_gemmtr().map(Self::Blas).chain(others.filter(|entry| entry.row().elems.contains(&entry.elem())))
    }

    /// A position in a table of [`COUNT`](Self::COUNT) entries.
    pub const fn index(self) -> usize {
        let row = match self {
            Self::Blas(routine) => routine.kind as usize,
            Self::Lapack(_, kind) => Self::FIRST_LAPACK + kind as usize,
            Self::Adapted(_, adapted) => Self::FIRST_ADAPTED + adapted as usize,
            Self::Timed(_, timed) => Self::FIRST_TIMED + timed as usize,
        };
        row * Elem::ALL.len() + self.elem() as usize
    }

    /// The routine at this [`index`](Self::index).
    pub const fn from_index(index: usize) -> Self {
        let (row, elem) = (index / Elem::ALL.len(), Elem::ALL[index % Elem::ALL.len()]);
        match row {
            ..Self::FIRST_LAPACK => Self::Blas(Routine::new(elem, Kind::ALL[row])),
            Self::FIRST_LAPACK..Self::FIRST_ADAPTED => Self::Lapack(elem, LapackKind::ALL[row - Self::FIRST_LAPACK]),
            Self::FIRST_ADAPTED..Self::FIRST_TIMED => Self::Adapted(elem, Adapted::ALL[row - Self::FIRST_ADAPTED]),
            Self::FIRST_TIMED.. => Self::Timed(elem, Timed::ALL[row - Self::FIRST_TIMED]),
        }
    }

    /// Its row of the table.
    pub const fn row(self) -> &'static Row {
        match self {
            Self::Blas(routine) => routine.kind.row(),
            Self::Lapack(_, kind) => kind.row(),
            Self::Adapted(_, adapted) => adapted.row(),
            Self::Timed(_, timed) => timed.row(),
        }
    }

    /// Its type.
    pub const fn elem(self) -> Elem {
        match self {
            Self::Blas(Routine { elem, .. })
            | Self::Lapack(elem, _)
            | Self::Adapted(elem, _)
            | Self::Timed(elem, _) => elem,
        }
    }

    /// Whether it multiplies a matrix by one vector.
    pub fn is_level_2(self) -> bool {
        self.row().has(Arg::X)
    }

    /// Whether it is a batch of products.
    pub const fn is_batch(self) -> bool {
        matches!(self, Self::Adapted(_, Adapted::GemmBatch | Adapted::GemmBatchStrided))
    }

    /// Whether it is of BLAS, and many libraries lack it.
    pub fn is_extension(self) -> bool {
        self.is_batch() || self.substitute().is_some()
    }

    /// Another routine that takes the same arguments and has the same result, for a library that lacks this.
    pub const fn substitute(self) -> Option<Self> {
        match self {
            Self::Blas(Routine { elem, kind: Kind::Gemmtr }) => Some(Self::Adapted(elem, Adapted::Gemmt)),
            Self::Adapted(elem, adapted @ (Adapted::Gemmt | Adapted::Gemm3m)) => {
                Some(Self::Blas(Routine::new(elem, adapted.kind())))
            }
            Self::Blas(_) | Self::Lapack(..) | Self::Adapted(..) | Self::Timed(..) => None,
        }
    }

    /// The routine whose settings and counts it has: itself, unless it is an older name or only wraps another.
    pub const fn counted_as(self) -> Self {
        match self {
            Self::Adapted(elem, Adapted::Gemmt) => Self::Blas(Routine::new(elem, Kind::Gemmtr)),
            Self::Lapack(elem, LapackKind::Qrls) => Self::Lapack(elem, LapackKind::Qrdc2),
            Self::Blas(_) | Self::Lapack(..) | Self::Adapted(..) | Self::Timed(..) => self,
        }
    }

    /// Itself if it is of level 3, or else the gemm of its type.
    pub const fn routine(self) -> Routine {
        match self {
            Self::Blas(routine) => routine,
            Self::Lapack(elem, _) | Self::Adapted(elem, _) | Self::Timed(elem, _) => Routine::new(elem, Kind::Gemm),
        }
    }
}

impl From<Routine> for Entry {
    fn from(routine: Routine) -> Self {
        Self::Blas(routine)
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&[self.elem().prefix(), self.row().name].concat())
    }
}

impl FromStr for Entry {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Self::exported()
            .find(|entry| !matches!(entry, Self::Timed(..)) && entry.to_string().eq_ignore_ascii_case(name.trim()))
            .map(Self::counted_as)
            .ok_or_else(|| format!("{name:?} is not a routine that offblas routes, such as dgemm, zherk or dgetrf"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::HashSet;

    #[test]
    fn each_routine_has_its_own_name_and_index() {
        assert!(Entry::all().all(|entry| entry.to_string().to_uppercase().parse() == Ok(entry)));
        assert!(Entry::exported().all(|entry| Entry::from_index(entry.index()) == entry));
        let indices: HashSet<_> = Entry::all().map(Entry::index).filter(|&index| index < Entry::COUNT).collect();
        assert_eq!((indices.len(), Routine::all().count()), (Entry::all().count(), 32));
    }

    #[test]
    fn a_type_that_a_routine_lacks_is_no_name() {
        assert!(["dherk", "sbsyrk", "i8getrf", "gemm"].iter().all(|name| name.parse::<Entry>().is_err()));
        assert!("dgetrf".parse::<Routine>().is_err());
    }
}
