//! The name of any routine, of BLAS or LAPACK.

use crate::call::{Elem, Routine};
use crate::lapack::Driver;

/// Any routine that offblas routes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names are the documentation")]
pub enum Entry {
    Blas(Routine),
    Lapack(Elem, Driver),
}

impl std::str::FromStr for Entry {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        match Driver::named(&name.trim().to_ascii_lowercase()) {
            Some((elem, driver)) => Ok(Self::Lapack(elem, driver)),
            None => name.parse().map(Self::Blas),
        }
    }
}
