//! offblas sends the large matrix products of unchanged programs to a GPU.
//!
//! The product is `liboffblas.so` and its C interface. The Rust items are public only for the
//! `offblas` command, the tests and the benchmarks, and may change in any release.
//! `docs/contributing/architecture.md` follows a call through the modules; each uses only those listed before it.

#[cfg(not(all(target_os = "linux", target_endian = "little", any(target_arch = "x86_64", target_arch = "aarch64"))))]
compile_error!("offblas runs on Linux, on x86-64 and aarch64");

pub mod sys;

pub mod watch;

pub mod routine;

pub mod config;

pub mod op;

pub mod pack;

pub mod plan;

pub mod check;

pub mod report;

pub mod host;

pub mod device;

pub mod cache;

pub mod engine;

pub mod recursion;

pub mod policy;

pub mod runtime;

mod abi;

#[cfg(feature = "command")]
pub mod facade;
