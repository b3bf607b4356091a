//! Block algebra: one call as a sequence of smaller calls.
//!
//! This is the only place that knows how each routine decomposes. The planner, fault recovery,
//! the split between devices and the built-in BLAS all use it.

use super::{Call, Family, Kind, Operand, Place, Scalar, Side, Trans, Uplo};
use std::ops::Range;

/// A CPU BLAS packs its operands, which it cannot repay on a piece with a shorter edge than this.
const LEAST_PEELED_EDGE: usize = 384;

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

/// A factor of a product: a stored block, and how it is used.
type Factor<P> = (P, Trans);

impl<P: Place> Call<P> {
    /// The calls that, run in order, give `tile` its final value, with the inner sums cut every `inner`.
    ///
    /// Along a symmetric or triangular A, the tile must be one of those same cuts, or all of them.
    /// A tile of a rank-k update must be square on the diagonal or clear of it. Tiles of trmm and
    /// trsm depend on each other: see [`runs_backward`](Self::runs_backward).
    pub fn terms(&self, tile: &Tile, inner: usize) -> Vec<Self> {
        let mut terms = Vec::new();
        if self.family() == Family::Triangular {
            self.triangular_terms(tile, inner, &mut terms);
            return terms;
        }
        for sum in cuts(self.k, inner) {
            let Tile { rows, cols } = tile;
            match self.family() {
                Family::Symmetric => terms.push(self.symmetric_term(tile, &sum)),
                Family::RankK if rows == cols => {
                    let [a, b] = [self.a, self.b].map(|place| self.factor(place, self.transa, rows, &sum).0);
                    terms.push(Self { a, b, ..self.part(tile, &sum) });
                }
                Family::RankK => self.rank_products(tile, &sum, &mut terms),
                _ => {
                    let left = self.factor(self.a, self.transa, rows, &sum);
                    terms.push(self.product(tile, &sum, left, self.factor(self.b, self.transb, &sum, cols)));
                }
            }
        }
        accumulate(terms)
    }

    /// The calls that compute this one with its symmetric or triangular matrix cut in two, at a multiple of `grain`.
    pub fn halves(&self, grain: usize) -> Vec<Self> {
        let half = |order: usize| order.div_ceil(2).next_multiple_of(grain);
        let (rows, cols, inner) = match (self.family(), self.side) {
            (Family::RankK, _) => (half(self.n), half(self.n), self.k),
            (_, Side::Left) => (half(self.k), self.n, half(self.k)),
            (_, Side::Right) => (self.m, half(self.k), half(self.k)),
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
                let (left, right) = self.sided((self.a, Trans::N), (self.b, Trans::N));
                vec![self.product(&whole, &sum, left, right)]
            }
            Family::RankK => {
                // Four strips waste a quarter; narrower ones than this would starve a GPU.
                let strips = cuts(self.n, self.n.div_ceil(4).next_multiple_of(256));
                let strip = |cols: Range<usize>| {
                    let rows = if self.uplo == Uplo::Upper { 0..cols.end } else { cols.start..self.n };
                    let mut products = Vec::new();
                    self.rank_products(&Tile { rows, cols }, &sum, &mut products);
                    accumulate(products)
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
        let (by_rows, len) = (self.splits_rows(), self.free_len());
        let grain = if len >= 64 * weights.len() { 16 } else { 1 };
        let total: f64 = weights.iter().sum();
        let (mut done, mut start) = (0.0, 0);
        let parts = weights.iter().enumerate().map(|(index, weight)| {
            done += weight / total;
            let fraction = match (self.family(), self.uplo) {
                (Family::RankK, Uplo::Upper) => done.sqrt(),
                (Family::RankK, Uplo::Lower) => 1.0 - (1.0 - done).max(0.0).sqrt(),
                _ => done,
            };
            let rounded = (fraction * len as f64 / grain as f64).round() as usize * grain;
            let end = if index + 1 == weights.len() { len } else { rounded.clamp(start, len) };
            let range = std::mem::replace(&mut start, end)..end;
            let tiles = match (self.family(), self.uplo) {
                (Family::RankK, Uplo::Upper) => vec![(range.clone(), range.clone()), (0..range.start, range)],
                (Family::RankK, Uplo::Lower) => vec![(range.clone(), range.clone()), (end..len, range)],
                _ if by_rows => vec![(range, 0..self.n)],
                _ => vec![(0..self.m, range)],
            };
            let tiles = tiles.into_iter().filter(|(rows, cols)| !rows.is_empty() && !cols.is_empty());
            tiles.flat_map(|(rows, cols)| self.terms(&Tile { rows, cols }, self.k)).collect()
        });
        parts.collect()
    }

    /// This routine on `tile`, with A and B still to be placed.
    fn part(&self, tile: &Tile, sum: &Range<usize>) -> Self {
        let c = self.c.at(tile.rows.start, tile.cols.start, self.block(Operand::C).format);
        Self { m: tile.rows.len(), n: tile.cols.len(), k: sum.len(), c, ..*self }
    }

    fn product(&self, tile: &Tile, sum: &Range<usize>, (a, transa): Factor<P>, (b, transb): Factor<P>) -> Self {
        Self { routine: self.routine.gemm(), a, transa, b, transb, ..self.part(tile, sum) }
    }

    /// The block at `rows` and `cols` of op(X).
    fn factor(&self, x: P, trans: Trans, rows: &Range<usize>, cols: &Range<usize>) -> Factor<P> {
        let (row, col) = if trans == Trans::N { (rows.start, cols.start) } else { (cols.start, rows.start) };
        (x.at(row, col, self.routine.elem.input()), trans)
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

    fn symmetric_term(&self, tile: &Tile, sum: &Range<usize>) -> Self {
        let ([rows, cols], [b_rows, b_cols]) = self.sided_ranges(tile, sum);
        let b = self.factor(self.b, Trans::N, b_rows, b_cols);
        let stored = rows == cols || (rows.start < cols.start) == (self.uplo == Uplo::Upper);
        let a = self.factor(self.a, if stored { Trans::N } else { self.mirror() }, rows, cols);
        if rows == cols {
            return Self { a: a.0, b: b.0, ..self.part(tile, sum) };
        }
        let (left, right) = self.sided(a, b);
        self.product(tile, sum, left, right)
    }

    fn rank_products(&self, tile: &Tile, sum: &Range<usize>, terms: &mut Vec<Self>) {
        let (first, second) =
            if self.transa == Trans::N { (Trans::N, self.mirror()) } else { (self.mirror(), Trans::N) };
        let product = |x, y| {
            self.product(tile, sum, self.factor(x, first, &tile.rows, sum), self.factor(y, second, sum, &tile.cols))
        };
        if self.routine.kind.has_b() {
            let alpha = if self.routine.kind.is_hermitian() { self.alpha.conj() } else { self.alpha };
            terms.extend([product(self.a, self.b), Self { alpha, ..product(self.b, self.a) }]);
        } else {
            terms.push(product(self.a, self.a));
        }
    }

    /// Whether a row (left) or column (right) of the result involves those after it, or those before.
    pub fn depends_on_later(&self) -> bool {
        let upper = (self.uplo == Uplo::Upper) == (self.transa == Trans::N);
        upper == (self.side == Side::Left)
    }

    fn triangular_terms(&self, tile: &Tile, inner: usize, terms: &mut Vec<Self>) {
        let own = self.sided(&tile.rows, &tile.cols).0;
        let solving = self.routine.kind == Kind::Trsm;
        let mut others: Vec<_> = cuts(self.k, inner)
            .filter(|sum| if self.depends_on_later() { sum.start >= own.end } else { sum.end <= own.start })
            .collect();
        if self.runs_backward() {
            others.reverse();
        }
        let mut diagonal = Self { a: self.factor(self.a, Trans::N, own, own).0, ..self.part(tile, own) };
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
    }
}

/// Leaves `beta` to the first of the terms of one tile; the rest add to it.
fn accumulate<P>(mut terms: Vec<Call<P>>) -> Vec<Call<P>> {
    terms.iter_mut().skip(1).for_each(|term| term.beta = Scalar::ONE);
    terms
}
