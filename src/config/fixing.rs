//! Whether every call's route and bits depend on its arguments, the settings and the hardware alone.

use super::rank::Rank;
use super::reader::Reader;
use super::values;
use std::fmt;

/// With this, MKL's users ask for the same bits in every run.
const CBWR: &str = "MKL_CBWR";

/// Why routes are fixed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fixing {
    /// `OFFBLAS_LEARN` is 0.
    Asked,
    /// Ranks that compute the same must agree.
    Ranks,
    /// `MKL_CBWR` is set.
    Cbwr,
}

impl Fixing {
    /// The reason, unless there is none or `OFFBLAS_LEARN=1` overrides it.
    pub(super) fn read(env: &mut Reader, rank: &Rank) -> Option<Self> {
        match env.optional("OFFBLAS_LEARN", values::switch) {
            Some(learns) => (!learns).then_some(Self::Asked),
            None if rank.is_one_of_several() => Some(Self::Ranks),
            None => env.text(CBWR).filter(|branch| !branch.eq_ignore_ascii_case("off")).map(|_| Self::Cbwr),
        }
    }
}

impl fmt::Display for Fixing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Asked => write!(f, "OFFBLAS_LEARN is 0"),
            Self::Ranks => write!(f, "the job has several MPI ranks"),
            Self::Cbwr => write!(f, "{CBWR} is set"),
        }
    }
}
