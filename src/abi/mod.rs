//! The C side: the exported names, and the way from each to the runtime or back to the caller's BLAS.

mod api;
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
mod arch;
mod balance;
mod bind;
mod binding;
mod blas;
mod counters;
mod decode;
mod dispatch;
mod exports;
mod groups;
mod host_steps;
mod inner;
mod lapack;
mod lapacke;
mod level2;
mod outcome;
mod rebind;
mod row_major;
mod symbol;
mod workspace;
mod xerbla;
