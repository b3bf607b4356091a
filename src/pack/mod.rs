//! Copying blocks between the caller's matrices and dense private ones.

mod across;
mod columns;
mod gauge;
mod layout;
pub mod pages;
mod pool;
mod runs;
mod scale;
mod scratch;
#[cfg(test)]
mod tests;
mod vectors;
mod whole;

pub use across::{ACROSS_EDGE, copy_across};
pub use columns::{Merge, commit_columns, has_special, pack_columns};
pub use gauge::copy_rate;
pub use pool::{CHUNK_BYTES, Caller, CopyPool, MOST_COPY_THREADS, Pace};
pub use runs::{Specials, Stores};
pub use scale::{Scale, greatest, least_nonzero};
pub use scratch::Scratch;
pub use vectors::{Vectors, column, largest_off_diagonal, leading_elements, scale_vectors};
pub use whole::{commit, pack};
