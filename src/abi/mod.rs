//! The C side: the exported names, and the way from each to the runtime or back to the caller's BLAS.

mod api;
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
mod arch;
mod bind;
mod binding;
mod blas;
mod counters;
mod decode;
mod dispatch;
mod exports;
mod groups;
mod inner;
mod lapack;
mod lapacke;
mod level2;
mod outcome;
mod row_major;
mod symbol;
mod workspace;
mod xerbla;
