//! Private matrices.

use crate::op::{Block, Matrix};

/// A dense matrix on the heap, aligned for every format.
pub struct Scratch {
    storage: Vec<u128>,
    ld: usize,
}

impl Scratch {
    /// Zeroed room for a packed copy of `block`.
    pub fn for_block<P>(block: &Block<P>) -> Self {
        Self { storage: vec![0; block.packed_bytes().div_ceil(size_of::<u128>())], ld: block.packed_ld() }
    }

    /// Where it is.
    pub fn matrix(&mut self) -> Matrix {
        Matrix { ptr: self.storage.as_mut_ptr().cast(), ld: self.ld }
    }
}
