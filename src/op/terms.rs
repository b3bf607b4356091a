//! Block algebra: one call as a sequence of smaller calls.
//!
//! This is the only place that knows how each routine decomposes. The planner, fault recovery,
//! the split between devices and the built-in BLAS all use it.

use super::block::Place;
use super::call::Call;
use crate::routine::{Family, Kind, Operand, Scalar, Side, Trans, Uplo};
use std::ops::Range;

/// A CPU BLAS packs its operands, which it cannot repay on a piece with a shorter edge than this.
const LEAST_PEELED_EDGE: usize = 384;
/// A rank-k update's diagonal tile runs as so many strips, which waste a quarter of its arithmetic.
const STRIPS: usize = 4;
/// Narrower strips would starve a GPU.
const LEAST_STRIP: usize = 256;
/// Parts begin at multiples of this, which suits SIMD kernels, if they average at least the next.
const PART_GRAIN: usize = 16;
const LEAST_GRAINED_PART: usize = 64;

/// A rectangle of the output.
#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names are the documentation")]
pub struct Tile {
    pub rows: Range<usize>,
    pub cols: Range<usize>,
}

/// `0..len` in pieces of `edge`, the last one shorter.
pub fn cuts(len: usize, edge: usize) -> impl DoubleEndedIterator<Item = Range<usize>> + Clone {
    (0..len.div_ceil(edge)).map(move |i| i * edge..len.min((i + 1) * edge))
}

/// Where a factor of a product is stored, and how it is used.
#[derive(Clone, Copy)]
struct Transposed<P> {
    place: P,
    trans: Trans,
}

impl<P: Place> Call<P> {
    /// The calls that, run in order, give `tile` its final value, with the inner sums cut every `inner`.
    ///
    /// Along a symmetric or triangular A, the tile must be one of those same cuts, or all of them.
    /// A tile of a rank-k update must be square on the diagonal or clear of it. Tiles of trmm and
    /// trsm depend on each other: see [`runs_backward`](Self::runs_backward).
    pub fn terms(&self, tile: &Tile, inner: usize) -> Vec<Self> {
        let (Tile { rows, cols }, sums) = (tile, cuts(self.k, inner));
        let diagonal_term = |sum| {
            if self.routine.kind == Kind::Gemmtr {
                return Self { routine: self.routine, ..self.general_term(tile, &sum) };
            }
            let [a, b] = [self.a, self.b].map(|place| self.factor(place, self.transa, rows, &sum).place);
            Self { a, b, ..self.part(tile, &sum) }
        };
        match self.family() {
            Family::General => accumulate(sums.map(|sum| self.general_term(tile, &sum))),
            Family::Symmetric => accumulate(sums.map(|sum| self.symmetric_term(tile, &sum))),
            Family::RankK if rows == cols => accumulate(sums.map(diagonal_term)),
            Family::RankK => accumulate(sums.flat_map(|sum| self.rank_products(tile, &sum))),
            Family::Triangular => self.triangular_terms(tile, inner),
        }
    }

    /// The calls that compute this one with its symmetric or triangular matrix cut in two, at a multiple of `grain`.
    pub fn halves(&self, grain: usize) -> Vec<Self> {
        let half = |order: usize| order.div_ceil(2).next_multiple_of(grain);
        let (rows, cols, inner) = match (self.family(), self.side) {
            (Family::RankK, _) => (half(self.n), half(self.n), self.k),
            (Family::General, _) => unreachable!("gemm has no such matrix"),
            (Family::Symmetric | Family::Triangular, Side::Left) => (half(self.k), self.n, half(self.k)),
            (Family::Symmetric | Family::Triangular, Side::Right) => (self.m, half(self.k), half(self.k)),
        };
        let mut tiles: Vec<_> = self.tiles(rows, cols).collect();
        if self.runs_backward() {
            tiles.reverse();
        }
        tiles.iter().flat_map(|tile| self.terms(tile, inner)).collect()
    }

    /// The tiles of this many rows and columns that the routine writes.
    pub fn tiles(&self, rows: usize, cols: usize) -> impl Iterator<Item = Tile> {
        let row_of_tiles =
            move |rows: Range<usize>| cuts(self.n, cols).map(move |cols| Tile { rows: rows.clone(), cols });
        cuts(self.m, rows).flat_map(row_of_tiles).filter(|tile| self.writes(tile))
    }

    /// Whether the tiles along a triangular A must be taken from last to first. trsm needs the
    /// tiles it depends on solved already; trmm needs them still unchanged.
    pub fn runs_backward(&self) -> bool {
        self.family() == Family::Triangular && self.depends_on_later() == (self.routine.kind == Kind::Trsm)
    }

    /// Whether `tile` holds any element that the routine writes.
    pub fn writes(&self, tile: &Tile) -> bool {
        self.family() != Family::RankK
            || match self.uplo {
                Uplo::Upper => tile.rows.start < tile.cols.end,
                Uplo::Lower => tile.cols.start < tile.rows.end,
            }
    }

    /// The same result from gemm, trmm and trsm alone, on operands that were packed in full.
    ///
    /// A rank-k update becomes strips that overhang the diagonal a little, so it scribbles on
    /// the other triangle: C must be a private copy.
    pub fn lowered(&self) -> Vec<Self> {
        let (whole, sum) = (Tile { rows: 0..self.m, cols: 0..self.n }, 0..self.k);
        match self.family() {
            Family::General | Family::Triangular => vec![*self],
            Family::Symmetric => {
                let [a, b] = [self.a, self.b].map(|place| Transposed { place, trans: Trans::N });
                let (left, right) = self.sided(a, b);
                vec![self.product(&whole, &sum, left, right)]
            }
            Family::RankK => {
                let strips = cuts(self.n, self.n.div_ceil(STRIPS).next_multiple_of(LEAST_STRIP));
                let strip = |cols: Range<usize>| {
                    let rows = if self.uplo == Uplo::Upper { 0..cols.end } else { cols.start..self.n };
                    accumulate(self.rank_products(&Tile { rows, cols }, &sum))
                };
                strips.flat_map(strip).collect()
            }
        }
    }

    /// Whether [`split`](Self::split) cuts the rows of the output, or else its columns.
    fn splits_rows(&self) -> bool {
        match self.family() {
            Family::General => self.m >= self.n,
            Family::RankK => false,
            Family::Symmetric | Family::Triangular => self.side == Side::Right,
        }
    }

    /// How many rows or columns there are for [`split`](Self::split) to share out.
    pub fn free_len(&self) -> usize {
        if self.splits_rows() { self.m } else { self.n }
    }

    /// Whether [`peel`](Self::peel) can cut it.
    pub fn can_peel(&self) -> bool {
        self.free_len() >= 2 * LEAST_PEELED_EDGE
    }

    /// A piece with about this `share` of the work, and then a few calls that compute the rest.
    pub fn peel(&self, share: f64) -> Vec<Self> {
        if share > 0.5 || !self.can_peel() {
            return vec![*self];
        }
        let first = share.max(LEAST_PEELED_EDGE as f64 / self.free_len() as f64);
        let parts = self.split(&[first, 1.0 - first]).concat();
        let (piece, rest) = parts.split_first().expect("a call that is not empty has a part");
        // A band that is as narrow as it may be is cut along its length next.
        let share = share * self.flops() / piece.flops();
        [&piece.peel(share), rest].concat()
    }

    /// Independent parts whose work is in proportion to `weights`. The calls of one part run in
    /// order. A part may be empty.
    pub fn split(&self, weights: &[f64]) -> Vec<Vec<Self>> {
        let len = self.free_len();
        let grain = if len >= LEAST_GRAINED_PART * weights.len() { PART_GRAIN } else { 1 };
        let total: f64 = weights.iter().sum();
        let (mut done, mut start, mut parts) = (0.0, 0, Vec::new());
        for (weight, count) in weights.iter().zip(1..) {
            done += weight / total;
            let rounded = (self.length_for(done) * len as f64 / grain as f64).round() as usize * grain;
            let end = if count == weights.len() { len } else { rounded.clamp(start, len) };
            let tiles = self.band(start..end).into_iter().filter(|tile| !tile.rows.is_empty() && !tile.cols.is_empty());
            parts.push(tiles.flat_map(|tile| self.terms(&tile, self.k)).collect());
            start = end;
        }
        parts
    }

    /// The share of the [`free_len`](Self::free_len), from its start, that holds this share of the work.
    fn length_for(&self, work: f64) -> f64 {
        match (self.family(), self.uplo) {
            (Family::RankK, Uplo::Upper) => work.sqrt(),
            (Family::RankK, Uplo::Lower) => 1.0 - (1.0 - work).max(0.0).sqrt(),
            (Family::General | Family::Symmetric | Family::Triangular, _) => work,
        }
    }

    /// The tiles that the routine writes in this range of the [`free_len`](Self::free_len).
    fn band(&self, range: Range<usize>) -> Vec<Tile> {
        let in_columns = |rows| Tile { rows, cols: range.clone() };
        match (self.family(), self.uplo) {
            (Family::RankK, Uplo::Upper) => vec![in_columns(range.clone()), in_columns(0..range.start)],
            (Family::RankK, Uplo::Lower) => vec![in_columns(range.clone()), in_columns(range.end..self.n)],
            (Family::General | Family::Symmetric | Family::Triangular, _) => {
                vec![if self.splits_rows() { Tile { rows: range, cols: 0..self.n } } else { in_columns(0..self.m) }]
            }
        }
    }

    /// This routine on `tile`, with A and B still to be placed.
    fn part(&self, tile: &Tile, sum: &Range<usize>) -> Self {
        let c = self.c.at(tile.rows.start, tile.cols.start, self.block(Operand::C).format);
        Self { m: tile.rows.len(), n: tile.cols.len(), k: sum.len(), c, ..*self }
    }

    fn product(&self, tile: &Tile, sum: &Range<usize>, left: Transposed<P>, right: Transposed<P>) -> Self {
        let (Transposed { place: a, trans: transa }, Transposed { place: b, trans: transb }) = (left, right);
        Self { routine: self.routine.gemm(), a, transa, b, transb, ..self.part(tile, sum) }
    }

    /// The block at `rows` and `cols` of op(X).
    fn factor(&self, x: P, trans: Trans, rows: &Range<usize>, cols: &Range<usize>) -> Transposed<P> {
        let (row, col) = if trans == Trans::N { (rows.start, cols.start) } else { (cols.start, rows.start) };
        Transposed { place: x.at(row, col, self.routine.elem.input()), trans }
    }

    /// Puts what belongs to A and what belongs to the other matrix in the order of the product.
    fn sided<T>(&self, a: T, other: T) -> (T, T) {
        if self.side == Side::Left { (a, other) } else { (other, a) }
    }

    /// For a sided routine: the rows and columns that `sum` selects of A, and of the other matrix.
    fn sided_ranges<'r>(
        &self,
        tile: &'r Tile,
        sum: &'r Range<usize>,
    ) -> ([&'r Range<usize>; 2], [&'r Range<usize>; 2]) {
        self.sided([&tile.rows, sum], [sum, &tile.cols])
    }

    fn general_term(&self, tile: &Tile, sum: &Range<usize>) -> Self {
        let left = self.factor(self.a, self.transa, &tile.rows, sum);
        self.product(tile, sum, left, self.factor(self.b, self.transb, sum, &tile.cols))
    }

    fn symmetric_term(&self, tile: &Tile, sum: &Range<usize>) -> Self {
        let ([rows, cols], [b_rows, b_cols]) = self.sided_ranges(tile, sum);
        let b = self.factor(self.b, Trans::N, b_rows, b_cols);
        let stored = rows == cols || (rows.start < cols.start) == (self.uplo == Uplo::Upper);
        let a = self.factor(self.a, if stored { Trans::N } else { self.mirror() }, rows, cols);
        if rows == cols {
            return Self { a: a.place, b: b.place, ..self.part(tile, sum) };
        }
        let (left, right) = self.sided(a, b);
        self.product(tile, sum, left, right)
    }

    fn rank_products(&self, tile: &Tile, sum: &Range<usize>) -> Vec<Self> {
        if self.routine.kind == Kind::Gemmtr {
            return vec![self.general_term(tile, sum)];
        }
        let (first, second) =
            if self.transa == Trans::N { (Trans::N, self.mirror()) } else { (self.mirror(), Trans::N) };
        let product = |x, y| {
            self.product(tile, sum, self.factor(x, first, &tile.rows, sum), self.factor(y, second, sum, &tile.cols))
        };
        if self.routine.kind.has_b() {
            let alpha = if self.routine.kind.is_hermitian() { self.alpha.conj() } else { self.alpha };
            vec![product(self.a, self.b), Self { alpha, ..product(self.b, self.a) }]
        } else {
            vec![product(self.a, self.a)]
        }
    }

    /// Whether a row (left) or column (right) of the result involves those after it, or those before.
    pub fn depends_on_later(&self) -> bool {
        let upper = (self.uplo == Uplo::Upper) == (self.transa == Trans::N);
        upper == (self.side == Side::Left)
    }

    fn triangular_terms(&self, tile: &Tile, inner: usize) -> Vec<Self> {
        let own = self.sided(&tile.rows, &tile.cols).0;
        let solving = self.routine.kind == Kind::Trsm;
        let mut others: Vec<_> = cuts(self.k, inner)
            .filter(|sum| if self.depends_on_later() { sum.start >= own.end } else { sum.end <= own.start })
            .collect();
        if self.runs_backward() {
            others.reverse();
        }
        let mut diagonal = Self { a: self.factor(self.a, Trans::N, own, own).place, ..self.part(tile, own) };
        let mut terms = Vec::new();
        for sum in &others {
            let ([rows, cols], [x_rows, x_cols]) = self.sided_ranges(tile, sum);
            let (left, right) =
                self.sided(self.factor(self.a, self.transa, rows, cols), self.factor(self.c, Trans::N, x_rows, x_cols));
            let (alpha, beta) = if solving {
                // The right-hand side is scaled once, by whichever term meets it first.
                (-Scalar::ONE, std::mem::replace(&mut diagonal.alpha, Scalar::ONE))
            } else {
                (self.alpha, Scalar::ONE)
            };
            terms.push(Self { alpha, beta, ..self.product(tile, sum, left, right) });
        }
        terms.insert(if solving { terms.len() } else { 0 }, diagonal);
        terms
    }
}

/// Leaves `beta` to the first of the terms of one tile; the rest add to it.
fn accumulate<P>(terms: impl IntoIterator<Item = Call<P>>) -> Vec<Call<P>> {
    let mut terms = Vec::from_iter(terms);
    terms.iter_mut().skip(1).for_each(|term| term.beta = Scalar::ONE);
    terms
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::op::OwnedCall;
    use crate::routine::Routine;

    /// Every routine on each side and triangle.
    fn calls(m: usize, n: usize, k: usize) -> impl Iterator<Item = Call<()>> {
        let flags = [(Side::Left, Uplo::Lower), (Side::Left, Uplo::Upper), (Side::Right, Uplo::Lower)];
        Routine::with_gemmtr().flat_map(move |routine| {
            flags.map(|(side, uplo)| Call { side, uplo, ..Call::shaped(routine, m, n, k) }.with_implied_sizes())
        })
    }

    fn flops(calls: &[Call<()>]) -> f64 {
        calls.iter().map(Call::flops).sum()
    }

    #[test]
    fn parts_share_the_work_by_their_weights() {
        for call in calls(3000, 2000, 100) {
            let [first, second] = &call.split(&[1.0, 3.0])[..] else { panic!("two weights make two parts") };
            assert_eq!(flops(first) + flops(second), call.flops(), "{call}");
            assert!((0.24..0.26).contains(&(flops(first) / call.flops())), "{call}");
        }
    }

    #[test]
    fn a_peeled_piece_is_small_and_the_rest_is_all_that_is_left() {
        for call in calls(8000, 8000, 8000) {
            let pieces = call.peel(0.1);
            assert!(pieces[0].flops() < 0.11 * call.flops() && flops(&pieces) == call.flops(), "{call}");
        }
    }

    #[test]
    fn every_term_lies_within_the_stored_elements() {
        for call in calls(13, 11, 7) {
            let owned = OwnedCall::new(&call, 0, |_, _, _| Scalar::ZERO);
            let terms = owned.call().cut(|call| call.tiles(4, 4).flat_map(|tile| call.terms(&tile, 4)).collect());
            assert_eq!(terms.iter().map(|term| term.flops()).sum::<f64>(), call.flops(), "{call}");
        }
    }
}
