//! The numbering of everything that we export.

use crate::call::{Elem, Kind, Routine};
use crate::host::Spelling;
use crate::lapack::Driver;

/// A routine of BLAS or LAPACK, whatever its spelling.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entry {
    Blas(Routine),
    Lapack(Elem, Driver),
}

impl Entry {
    pub const COUNT: usize = Routine::COUNT + Driver::ALL.len() * Elem::ALL.len();

    pub const fn index(self) -> usize {
        match self {
            Self::Blas(routine) => routine.index(),
            Self::Lapack(elem, driver) => Routine::COUNT + driver as usize * Elem::ALL.len() + elem as usize,
        }
    }

    pub const fn from_index(index: usize) -> Self {
        let (row, elem) = (index / Elem::ALL.len(), Elem::ALL[index % Elem::ALL.len()]);
        if row < Kind::ALL.len() {
            Self::Blas(Routine::new(elem, Kind::ALL[row]))
        } else {
            Self::Lapack(elem, Driver::ALL[row - Kind::ALL.len()])
        }
    }

    /// The routine whose threshold this goes by.
    pub const fn routine(self) -> Routine {
        match self {
            Self::Blas(routine) => routine,
            Self::Lapack(elem, _) => Routine::new(elem, Kind::Gemm),
        }
    }

    /// The number of its symbol in the spelling at `position`.
    pub const fn symbol(self, position: usize) -> usize {
        self.index() * Spelling::COUNT + position
    }
}

impl std::fmt::Display for Entry {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Blas(routine) => routine.fmt(f),
            Self::Lapack(elem, driver) => write!(f, "{}{}", elem.prefix(), driver.name()),
        }
    }
}
