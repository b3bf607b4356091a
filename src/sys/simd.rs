//! The vector instructions that a BLAS computes with.

use serde::{Deserialize, Serialize};

/// From the slowest to the fastest. Profiles store these names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Simd {
    /// Plain loops, as in the reference BLAS.
    None,
    /// Vectors of two doubles.
    Sse,
    /// Vectors of four.
    Avx,
    /// Those with fused multiply-adds, or Arm's equal.
    Fma,
    /// Vectors of eight.
    Avx512,
}

impl Simd {
    /// The fastest that this processor has.
    pub fn of_processor() -> Self {
        #[cfg(target_arch = "x86_64")]
        {
            if is_x86_feature_detected!("avx512f") {
                return Self::Avx512;
            }
            if !is_x86_feature_detected!("fma") {
                return if is_x86_feature_detected!("avx") { Self::Avx } else { Self::Sse };
            }
        }
        Self::Fma
    }
}
