//! The short programs of vendor calls that compute LAPACK's drivers, and the tests of their results.
//!
//! A program uploads the inputs once, runs a few of the solver's routines and BLAS kernels, and
//! downloads the results. Nothing is written to the caller's arrays before all of them have arrived,
//! so whatever goes wrong, the CPU can be given the call as it came. Nothing here touches a device.

mod array;
mod builder;
mod decompose;
mod equations;
mod grading;
mod linear;
mod orthogonal;
mod probe;
mod program;
mod sample;
mod select;
#[cfg(test)]
mod tests;

pub use equations::{can_be_checked, is_plausible};
pub use grading::{Grading, grading};
pub use probe::noise;
pub use program::{Arrangement, Held, Method, Output, Program, Requirement, Source, Spectrum, Step, normalizer, rank};
pub use sample::{miniature, sample};
