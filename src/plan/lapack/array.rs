//! A plan's matrices on the device, and their parts.

use crate::op::Place;
use crate::plan::step::{Location, Slot};
use crate::plan::view::View;
use crate::routine::{Diag, Format, Trans, Uplo};
use std::ops::Range;

/// A matrix on the device.
#[derive(Clone, Copy)]
pub struct Array {
    pub place: Location,
    pub rows: usize,
    pub cols: usize,
    pub format: Format,
}

impl Array {
    pub fn block(self, rows: Range<usize>, cols: Range<usize>) -> Self {
        assert!(rows.end <= self.rows && cols.end <= self.cols, "a block beyond its array");
        Self { place: self.place.at(rows.start, cols.start, self.format), rows: rows.len(), cols: cols.len(), ..self }
    }

    /// Its first rows.
    pub fn top(self, rows: usize) -> Self {
        self.block(0..rows, 0..self.cols)
    }

    /// The rows after those.
    pub fn below(self, rows: usize) -> Self {
        self.block(rows..self.rows, 0..self.cols)
    }

    /// The columns after its first.
    pub fn beyond(self, cols: usize) -> Self {
        self.block(0..self.rows, cols..self.cols)
    }

    /// Its diagonal, as a row: that has one more element between its columns.
    pub fn diagonal(self) -> Self {
        Self { place: Location::Slot(self.view().with_ld(self.view().ld + 1)), ..self.top(1) }
    }

    /// Its slot, for a copy, which begins at a slot's first element.
    pub fn slot(self) -> Slot {
        self.view().whole_buffer().expect("only a whole array is copied")
    }

    fn view(self) -> View<Slot> {
        let Location::Slot(view) = self.place else { unreachable!("a kept matrix is only read by kernels") };
        view
    }
}

/// One triangle of an array, as a factor.
#[derive(Clone, Copy)]
pub struct Triangle {
    pub array: Array,
    pub uplo: Uplo,
    pub trans: Trans,
    pub diag: Diag,
}

impl Triangle {
    /// As it is stored, with its diagonal.
    pub fn of(array: Array, uplo: Uplo) -> Self {
        Self { array, uplo, trans: Trans::N, diag: Diag::NonUnit }
    }

    pub fn with(self, trans: Trans) -> Self {
        Self { trans, ..self }
    }
}
