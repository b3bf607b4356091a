//! The promise that a call's matrices are there.
//!
//! It is made once, in `unsafe`, where a call comes in from C. Every smaller call or block is then
//! checked to lie within those matrices, so the code in between is safe.

use super::block::{Block, Diagonal, Fill, Origin};
use super::call::Call;
use crate::routine::{Intent, Operand, Scalar, Trans, Uplo};
use std::marker::PhantomData;

/// A call or a block whose stored elements this thread may read for `'a`, and a call's output write.
#[derive(Clone, Copy, Debug)]
pub struct Valid<'a, T> {
    inner: T,
    /// The pointer keeps it to one thread.
    life: PhantomData<(&'a (), *mut ())>,
}

/// A call that may be run.
pub type ValidCall<'a> = Valid<'a, Call>;
/// A block that may be read.
pub type ValidBlock<'a> = Valid<'a, Block>;

impl<T> Valid<'_, T> {
    /// Makes the promise.
    ///
    /// # Safety
    /// For the result's lifetime, the stored elements of each matrix are readable and those of a
    /// call's output writable, and no other thread writes any of them. A leading dimension is at
    /// least its matrix's rows.
    pub const unsafe fn new(inner: T) -> Self {
        Self { inner, life: PhantomData }
    }
}

impl<T> std::ops::Deref for Valid<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.inner
    }
}

impl ValidBlock<'_> {
    /// The value that the element at `row` and `col` stands for, stored or not.
    #[inline]
    pub fn get(&self, row: usize, col: usize) -> Scalar {
        assert!(row < self.rows && col < self.cols, "an element outside its block");
        // SAFETY: the block is valid, and the element is within it.
        unsafe { self.inner.get(row, col) }
    }

    /// The Hermitian matrix that one triangle of this square block stands for. That triangle must be stored.
    pub fn hermitian(self, uplo: Uplo) -> Self {
        let inner = Block { fill: Fill::Mirrored(uplo, Diagonal::Real), ..self.inner };
        assert!(self.rows == self.cols && self.holds(&inner.placed(Origin::of(Operand::A))), "no such triangle");
        Self { inner, ..self }
    }

    /// The same block, with a stored triangle standing for its mirror image too.
    pub fn mirrored(self) -> Self {
        let fill = match self.fill {
            Fill::Triangle(uplo, diagonal) => Fill::Mirrored(uplo, diagonal),
            whole @ (Fill::Full | Fill::Mirrored(..)) => whole,
        };
        Self { inner: Block { fill, ..self.inner }, ..self }
    }
}

/// op(X), for a block X.
#[derive(Clone, Copy)]
#[expect(missing_docs, reason = "the names are the documentation")]
pub struct Factor<'a> {
    pub block: ValidBlock<'a>,
    pub trans: Trans,
}

impl<'a> Factor<'a> {
    /// The block as it is stored.
    pub fn plain(block: ValidBlock<'a>) -> Self {
        Self { block, trans: Trans::N }
    }

    /// One element.
    pub fn get(&self, row: usize, col: usize) -> Scalar {
        match self.trans {
            Trans::N => self.block.get(row, col),
            Trans::T => self.block.get(col, row),
            Trans::C => self.block.get(col, row).conj(),
        }
    }

    /// Its rows and its columns.
    pub fn sizes(&self) -> [usize; 2] {
        let Block { rows, cols, .. } = *self.block;
        if self.trans == Trans::N { [rows, cols] } else { [cols, rows] }
    }

    /// Calls `visit` with the row, column and value of each element, in the order of memory.
    pub fn for_each(&self, mut visit: impl FnMut(usize, usize, Scalar)) {
        for col in 0..self.block.cols {
            for row in 0..self.block.rows {
                let (row, col) = if self.trans == Trans::N { (row, col) } else { (col, row) };
                visit(row, col, self.get(row, col));
            }
        }
    }
}

impl<'a> ValidCall<'a> {
    /// One of its matrices. One that the routine lacks is empty.
    pub fn operand(&self, operand: Operand) -> ValidBlock<'a> {
        // SAFETY: the call's promise covers it.
        unsafe { Valid::new(self.block(operand)) }
    }

    /// All of them.
    pub fn matrices(&self) -> Matrices<'a> {
        let row = self.routine.kind.row();
        // SAFETY: the call's promise covers them, and the table marks only its output as written.
        unsafe { Matrices::new(Operand::ALL.map(|operand| Some((self.block(operand), row.array(operand)?.intent)))) }
    }

    /// The smaller calls that `cut` makes of this one.
    pub fn cut(&self, cut: impl FnOnce(&Call<Origin>) -> Vec<Call<Origin>>) -> Vec<Self> {
        let matrices = self.matrices();
        cut(&self.at_origins()).iter().map(|part| matrices.call(part)).collect()
    }

    /// Its independent parts: see [`Call::split`].
    pub fn split(&self, weights: &[f64]) -> Vec<Vec<Self>> {
        let matrices = self.matrices();
        let located = |part: Vec<_>| part.iter().map(|call| matrices.call(call)).collect();
        self.at_origins().split(weights).into_iter().map(located).collect()
    }
}

/// The matrices of an operation, by operand, each with what may be done to it.
#[derive(Clone, Copy)]
pub struct Matrices<'a>(Valid<'a, [Option<(Block, Intent)>; Operand::ALL.len()]>);

impl<'a> Matrices<'a> {
    /// None at all.
    pub const NONE: Self = Self(Valid { inner: [None; Operand::ALL.len()], life: PhantomData });

    /// Makes the promise.
    ///
    /// # Safety
    /// As for [`Valid::new`], where every matrix whose intent is not `In` is an output.
    pub unsafe fn new(blocks: [Option<(Block, Intent)>; Operand::ALL.len()]) -> Self {
        Self(Valid { inner: blocks, life: PhantomData })
    }

    /// All of one, to be read.
    pub fn whole(&self, operand: Operand) -> ValidBlock<'a> {
        let (inner, _) = self.0[operand as usize].expect("a matrix that the routine lacks");
        Valid { inner, life: PhantomData }
    }

    /// Those that are written, and are not empty.
    pub fn outputs(&self) -> impl Iterator<Item = Block> + use<> {
        let is_output = |(block, intent): &(Block, Intent)| *intent != Intent::In && block.rows.min(block.cols) > 0;
        self.0.inner.into_iter().flatten().filter(is_output).map(|(block, _)| block)
    }

    /// Where `part` is. It must lie among the stored elements of its matrix, and `intent` must be allowed there.
    pub fn locate(&self, part: &Block<Origin>, intent: Intent) -> ValidBlock<'a> {
        let (whole, allowed) = self.0[part.place.operand as usize].expect("a part of a matrix that the routine lacks");
        assert!(whole.holds(part), "{part:?} is not within {whole:?}");
        assert!(intent == Intent::In || allowed != Intent::In, "{part:?} is an input");
        // SAFETY: it lies within a valid matrix.
        unsafe { Valid::new(part.within(&whole)) }
    }

    /// A level-3 call on parts of them.
    pub fn call(&self, call: &Call<Origin>) -> ValidCall<'a> {
        let locate =
            |operand| Some(self.locate(&call.block(operand), call.routine.kind.row().array(operand)?.intent).place);
        let [a, b, c] = Operand::ALL.map(locate);
        let c = c.expect("every level-3 routine has an output");
        // SAFETY: each of its matrices lies within a valid one, and its output within one that may be written.
        unsafe { Valid::new(call.placed([a.unwrap_or(c), b.unwrap_or(c), c])) }
    }

    /// Writes one element.
    pub fn set(&self, at: Origin, value: Scalar) {
        let element = self.element(at, Intent::Out);
        // SAFETY: it is a stored element of a matrix that may be written.
        unsafe { element.format.write(element.place.ptr, value) };
    }

    /// Reads one stored element.
    pub fn get(&self, at: Origin) -> Scalar {
        self.element(at, Intent::In).get(0, 0)
    }

    fn element(&self, place: Origin, intent: Intent) -> ValidBlock<'a> {
        let (whole, _) = self.0[place.operand as usize].expect("an element of a matrix that the routine lacks");
        self.locate(&Block { place, rows: 1, cols: 1, format: whole.format, fill: Fill::Full }, intent)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::op::OwnedCall;

    fn syrk() -> OwnedCall {
        OwnedCall::new(&Call::shaped("dsyrk".parse().unwrap(), 8, 8, 3), 1, |_, row, col| {
            ((row + 10 * col) as f64).into()
        })
    }

    #[test]
    fn a_part_sees_its_own_elements() {
        let owned = syrk();
        let halves = owned.call().cut(|call| call.halves(1));
        assert_eq!(
            halves.iter().map(|half| half.operand(Operand::A).get(1, 2).re).collect::<Vec<_>>(),
            [21.0, 25.0, 25.0]
        );
    }

    #[test]
    #[should_panic(expected = "is not within")]
    fn a_part_that_is_too_large_is_refused() {
        syrk().call().cut(|call| vec![Call { k: 4, ..*call }]);
    }

    #[test]
    #[should_panic(expected = "is not within")]
    fn the_other_triangle_is_refused() {
        syrk().call().matrices().get(Origin { operand: Operand::C, row: 0, col: 1 });
    }

    #[test]
    #[should_panic(expected = "is an input")]
    fn writing_an_input_is_refused() {
        syrk().call().matrices().set(Origin::of(Operand::A), Scalar::ZERO);
    }
}
