//! Where the columns of a packed copy lie.

use crate::op::{Block, Matrix};

impl<P> Block<P> {
    /// The size of one column of a packed copy.
    pub fn packed_column_bytes(&self) -> usize {
        self.packed_ld() * self.format.bytes()
    }

    /// The packed copy whose column `col` is at `address`. Only some of its columns need exist.
    pub fn packed_with(&self, col: usize, address: *mut u8) -> Matrix {
        Matrix { ptr: address.wrapping_sub(col * self.packed_column_bytes()), ld: self.packed_ld() }
    }

    /// How many of its columns make about `bytes`: at least one.
    pub fn columns_in(&self, bytes: usize) -> usize {
        (bytes / self.packed_column_bytes().max(1)).max(1)
    }
}
