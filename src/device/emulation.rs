//! Why a device may be unable to build doubles from products of integers.

use serde::{Deserialize, Serialize};

/// The first cuBLAS for which NVIDIA lists no fault of emulation, that of CUDA 13.4. Before 13.3 large complex products
/// overflowed, 13.3 could corrupt results on Blackwell, and until this one zgemv could be wrong.
const LEAST_RELEASE: Release = Release { major: 13, minor: 7 };
/// The first driver that runs it.
const LEAST_DRIVER: usize = 580;

/// A release of cuBLAS.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Release {
    pub(super) major: i32,
    pub(super) minor: i32,
}

impl std::fmt::Display for Release {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

/// Why a device has only native doubles.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the messages are the documentation")]
pub enum NoEmulation {
    #[error("only NVIDIA's cuBLAS has them")]
    Backend,
    #[error("cuBLAS has none for this generation of cards")]
    Card,
    #[error("NVIDIA has reported corrupted results on cards with tensor memory, and no fix")]
    TensorMemory,
    #[error("the driver is too old for cuBLAS {LEAST_RELEASE}")]
    Driver,
    #[error("cuBLAS {0} lacks them, or has known faults in them")]
    Release(Release),
    #[error("a variable of cuBLAS's could lower their precision")]
    Variable,
}

impl NoEmulation {
    /// Whether a card of this major compute capability may emulate.
    pub fn check_capability(major: usize) -> Result<(), Self> {
        match major {
            8 | 9 | 12 => Ok(()),
            10 | 11 => Err(Self::TensorMemory),
            _ => Err(Self::Card),
        }
    }

    /// The same for the major version of NVIDIA's kernel driver.
    pub(super) fn check_driver(major: usize) -> Result<(), Self> {
        if major >= LEAST_DRIVER { Ok(()) } else { Err(Self::Driver) }
    }

    /// The same for cuBLAS.
    pub(super) fn check_release(release: Release) -> Result<(), Self> {
        if release >= LEAST_RELEASE { Ok(()) } else { Err(Self::Release(release)) }
    }

    /// What the user can do about it, if anything.
    pub fn cure(self) -> Option<String> {
        let install = format!("install cuBLAS {LEAST_RELEASE} or later (pip install 'nvidia-cublas>={LEAST_RELEASE}')");
        match self {
            Self::Backend | Self::Card | Self::TensorMemory => None,
            Self::Driver => Some(format!("update NVIDIA's driver to {LEAST_DRIVER} or later, and {install}")),
            Self::Release(_) => Some(install),
            Self::Variable => Some("unset CUBLAS_EMULAT* and CUBLAS_FIXEDPOINT_*, or OFFBLAS_ISOLATE".into()),
        }
    }
}
