//! The routines that offblas exports: one table, and the words that it is written in.

mod argument;
mod elem;
mod flags;
mod row;
mod table;

pub use argument::{Arg, Array, Extent, Intent, Operand, Size, Storage};
pub use elem::{Elem, Encoded, Format, Scalar};
pub use flags::{Diag, Side, Trans, Uplo};
pub use row::{Bound, Driver, Family, Gate, Kind, MOST_WORDS, Row};
pub(crate) use table::{routines, type_letter};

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

    /// Every routine that exists. gemm also has the two types of mixed precision.
    pub fn all() -> impl Iterator<Item = Self> {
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
            Entry::Lapack(..) => Err(format!("{name:?} is not a level-3 routine, such as dgemm or zherk")),
        }
    }
}

/// Any routine that offblas exports, of BLAS or LAPACK, whatever its spelling.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names are the documentation")]
pub enum Entry {
    Blas(Routine),
    Lapack(Elem, Driver),
}

impl Entry {
    /// One more than the largest [`index`](Self::index).
    pub const COUNT: usize = Routine::COUNT + Driver::ALL.len() * Elem::ALL.len();

    /// Every one.
    pub fn all() -> impl Iterator<Item = Self> {
        let typed = |&driver: &Driver| driver.row().elems.iter().map(move |&elem| Self::Lapack(elem, driver));
        Routine::all().map(Self::Blas).chain(Driver::ALL.iter().flat_map(typed))
    }

    /// A position in a table of [`COUNT`](Self::COUNT) entries.
    pub const fn index(self) -> usize {
        match self {
            Self::Blas(routine) => routine.index(),
            Self::Lapack(elem, driver) => Routine::COUNT + driver as usize * Elem::ALL.len() + elem as usize,
        }
    }

    /// The routine at this [`index`](Self::index).
    pub const fn from_index(index: usize) -> Self {
        let (row, elem) = (index / Elem::ALL.len(), Elem::ALL[index % Elem::ALL.len()]);
        match row.checked_sub(Kind::ALL.len()) {
            None => Self::Blas(Routine::new(elem, Kind::ALL[row])),
            Some(driver) => Self::Lapack(elem, Driver::ALL[driver]),
        }
    }

    /// Its row of the table.
    pub const fn row(self) -> &'static Row {
        match self {
            Self::Blas(routine) => routine.kind.row(),
            Self::Lapack(_, driver) => driver.row(),
        }
    }

    /// Its type.
    pub const fn elem(self) -> Elem {
        match self {
            Self::Blas(Routine { elem, .. }) | Self::Lapack(elem, _) => elem,
        }
    }

    /// The routine whose threshold this goes by.
    pub const fn routine(self) -> Routine {
        match self {
            Self::Blas(routine) => routine,
            Self::Lapack(elem, _) => Routine::new(elem, Kind::Gemm),
        }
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
        Self::all()
            .find(|entry| entry.to_string().eq_ignore_ascii_case(name.trim()))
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
        assert!(Entry::all().all(|entry| Entry::from_index(entry.index()) == entry));
        let indices: HashSet<_> = Entry::all().map(Entry::index).filter(|&index| index < Entry::COUNT).collect();
        assert_eq!((indices.len(), Routine::all().count()), (Entry::all().count(), 32));
    }

    #[test]
    fn a_type_that_a_routine_lacks_is_no_name() {
        assert!(["dherk", "sbsyrk", "i8getrf", "gemm"].iter().all(|name| name.parse::<Entry>().is_err()));
        assert!("dgetrf".parse::<Routine>().is_err());
    }
}
