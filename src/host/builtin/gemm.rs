//! One thread's gemm, blocked as Goto and van de Geijn describe: a block of A is packed for the
//! second-level cache and a panel of B for the third, and a tile of C is summed in registers.
//!
//! Complex products use the same real kernel (Van Zee's "1m" method). C is read as a real matrix of
//! twice the rows, each column `a` of A is packed as `a` and `i a`, and each row of B as its two parts.
//!
//! Everything is inlined into one function for each instruction set. Closures would not inherit that set.

use super::number::{Number, Strided};
use super::simd::{self, Vector};
use crate::op::{Call, cuts};
use crate::routine::Trans;
use num_complex::Complex;
use num_traits::Zero;

/// The columns of a tile. Its rows are as many vectors as fill the other registers.
const COLS: usize = 6;
/// The steps of the inner sum between two visits to C.
const DEPTH: usize = 384;
/// The size of a packed block of A: about half the second-level cache of a processor without AVX-512.
const BLOCK_BYTES: usize = 240 << 10;
/// The same for one with it.
const AVX512_BLOCK_BYTES: usize = 576 << 10;
/// A cache line.
const LINE_BYTES: usize = 64;
/// How much of the next columns of B each step of each tile prefetches.
const AHEAD_BYTES: usize = 4;
/// The columns of a packed panel of B: 2048, rounded up to whole tiles.
const PANEL_COLS: usize = 2048_usize.next_multiple_of(COLS);
/// The steps of the inner sum that one turn of the innermost loop makes.
const UNROLL: usize = 4;

const fn is_avx512<V>() -> bool {
    8 * size_of::<V>() == 512
}

/// [`product`] for one instruction set.
type Product = unsafe fn(&Call);

/// A type with a product for each instruction set.
pub trait Vectorised: Number {
    /// Those that this processor can run, the fastest first.
    fn products() -> impl Iterator<Item = Product>;
}

/// Implements [`Vectorised`], given the type's register in each instruction set. With 32 registers
/// a tile is four vectors tall, and with 16 it is two.
macro_rules! vectorised {
    ($number:ty, $sse:ident, $avx:ident, $avx512:ident, $neon:ident) => {
        impl Vectorised for $number {
            #[cfg(target_arch = "x86_64")]
            fn products() -> impl Iterator<Item = Product> {
                #[target_feature(enable = "avx512f")]
                unsafe fn avx512(call: &Call) {
                    // SAFETY: a `Product` is given a valid gemm, and this one is offered only with AVX-512.
                    unsafe { product::<$number, simd::$avx512, 4>(call) }
                }
                #[target_feature(enable = "avx2,fma")]
                unsafe fn avx2(call: &Call) {
                    // SAFETY: a `Product` is given a valid gemm, and this one is offered only with AVX2 and FMA.
                    unsafe { product::<$number, simd::$avx, 2>(call) }
                }
                let has_avx512 = is_x86_feature_detected!("avx512f");
                let has_avx2 = is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma");
                let sse2: Product = product::<$number, simd::$sse, 2>;
                [has_avx512.then_some(avx512 as Product), has_avx2.then_some(avx2 as Product), Some(sse2)]
                    .into_iter()
                    .flatten()
            }

            #[cfg(target_arch = "aarch64")]
            fn products() -> impl Iterator<Item = Product> {
                std::iter::once(product::<$number, simd::$neon, 4> as Product)
            }
        }
    };
}

vectorised!(f32, __m128, __m256, __m512, float32x4_t);
vectorised!(f64, __m128d, __m256d, __m512d, float64x2_t);
vectorised!(Complex<f32>, __m128, __m256, __m512, float32x4_t);
vectorised!(Complex<f64>, __m128d, __m256d, __m512d, float64x2_t);

/// # Safety
/// The call is a gemm that is not degenerate, and its matrices are as BLAS requires.
pub unsafe fn run<T: Vectorised>(call: &Call) {
    let fastest = T::products().next().expect("the last needs only the baseline instructions");
    // SAFETY: the call is such a gemm, and `products` gives only what this processor can run.
    unsafe { fastest(call) }
}

/// The product, with tiles of `TALL` vectors of type `V`.
///
/// # Safety
/// As for [`run`], and the processor has `V`.
#[inline(always)]
unsafe fn product<T: Number, V: Vector<T::Real>, const TALL: usize>(call: &Call) {
    let a = Strided::<T>::new(call.a, call.transa);
    let b = Strided::<T>::new(call.b, call.transb).transposed();
    let c = Strided::new(call.c, Trans::N);
    let alpha = T::narrowed(call.alpha);
    let tile_rows = TALL * V::LANES / T::PARTS;
    // The inner sum is cut into equal parts, so that the last is no sliver.
    let depth = call.k.div_ceil(call.k.div_ceil(DEPTH / T::PARTS));
    let block_bytes = if is_avx512::<V>() { AVX512_BLOCK_BYTES } else { BLOCK_BYTES };
    let block_tiles = (block_bytes / (DEPTH * size_of::<[V; TALL]>())).min(call.m.div_ceil(tile_rows));
    let mut block = Vec::<[V; TALL]>::with_capacity(block_tiles * depth * T::PARTS);
    let mut panel = Vec::<[T::Real; COLS]>::with_capacity(call.n.min(PANEL_COLS).div_ceil(COLS) * depth * T::PARTS);
    crate::sys::deferral::release();
    let (block, panel) = (block.as_mut_ptr(), panel.as_mut_ptr());

    for cols in cuts(call.n, PANEL_COLS) {
        for sum in cuts(call.k, depth) {
            let steps = sum.len() * T::PARTS;
            let beta = if sum.start == 0 { T::narrowed(call.beta) } else { T::one() };
            // SAFETY: every range is within the call's sizes, and each tile has `steps` entries in its buffer.
            unsafe {
                for (index, part) in cuts(cols.len(), COLS).enumerate() {
                    pack_b(
                        b.starting(cols.start + part.start, sum.start),
                        part.len(),
                        sum.len(),
                        panel.add(index * steps),
                    );
                }
                for rows in cuts(call.m, block_tiles * tile_rows) {
                    for (index, part) in cuts(rows.len(), tile_rows).enumerate() {
                        pack_a(
                            a.starting(rows.start + part.start, sum.start),
                            part.len(),
                            sum.len(),
                            block.add(index * steps),
                        );
                    }
                    for (j, across) in cuts(cols.len(), COLS).enumerate() {
                        for (i, down) in cuts(rows.len(), tile_rows).enumerate() {
                            let c = c.starting(rows.start + down.start, cols.start + across.start);
                            let ahead = panel.add((j + 1) * steps).cast::<u8>().wrapping_add(i * steps * AHEAD_BYTES);
                            let sums = tile(c, block.add(i * steps), panel.add(j * steps), steps, ahead);
                            update(c, [down.len(), across.len()], sums, alpha, beta);
                        }
                    }
                }
            }
        }
    }
}

/// Packs `rows` of A, which fill at most one `Column`. The last row is repeated to fill it, since
/// zeros would raise a floating-point exception where they met an infinity.
///
/// # Safety
/// `a` has `rows` rows, at least one, and `depth` columns. `to` has room for `depth * T::PARTS` entries.
#[inline(always)]
unsafe fn pack_a<T: Number, Column>(a: Strided<T>, rows: usize, depth: usize, to: *mut Column) {
    let height = size_of::<Column>() / size_of::<T>();
    let contiguous = rows == height && a.has_plain_columns();
    for step in 0..depth {
        // SAFETY: no row from `rows` on is read, and each step writes its own `T::PARTS` entries of `to`.
        unsafe {
            let column = to.add(step * T::PARTS).cast::<T>();
            if contiguous {
                column.copy_from_nonoverlapping(a.at(0, step), height);
            } else {
                for row in 0..height {
                    column.add(row).write(a.get(row.min(rows - 1), step));
                }
            }
            for row in 0..height * (T::PARTS - 1) {
                column.add(height + row).write(column.add(row).read().times_i());
            }
        }
    }
}

/// Packs `cols` columns of B, which is given transposed, in the same way.
///
/// # Safety
/// `b` has `cols` rows, at least one, and `depth` columns. `to` has room for `depth * T::PARTS` entries.
#[inline(always)]
unsafe fn pack_b<T: Number>(b: Strided<T>, cols: usize, depth: usize, to: *mut [T::Real; COLS]) {
    for step in 0..depth {
        for col in 0..COLS {
            // SAFETY: no row from `cols` on is read, and each step writes its own `T::PARTS` entries of `to`.
            unsafe {
                let parts = b.get(col.min(cols - 1), step).parts();
                for (index, &part) in parts[..T::PARTS].iter().enumerate() {
                    to.add(step * T::PARTS + index).cast::<T::Real>().add(col).write(part);
                }
            }
        }
    }
}

/// The sums of one tile, by column. Meanwhile its place in `c`, and the bytes from `ahead`, come into the cache.
///
/// # Safety
/// `a` and `b` each point to `steps` packed entries, and the processor has `V`.
#[inline(always)]
unsafe fn tile<T: Number, V: Vector<T::Real>, const TALL: usize>(
    c: Strided<T>,
    a: *const [V; TALL],
    b: *const [T::Real; COLS],
    steps: usize,
    ahead: *const u8,
) -> [[V; TALL]; COLS] {
    let column_bytes = size_of::<[V; TALL]>();
    for col in 0..COLS {
        for offset in (0..column_bytes).step_by(LINE_BYTES).chain([column_bytes - 1]) {
            simd::prefetch(c.at(0, col).wrapping_byte_add(offset));
        }
    }
    // SAFETY: the two slices are exactly the packed entries, and the processor has `V`.
    unsafe {
        let mut sums = [[V::splat(T::Real::zero()); TALL]; COLS];
        let (a_turns, a_rest) = std::slice::from_raw_parts(a, steps).as_chunks::<UNROLL>();
        let (b_turns, b_rest) = std::slice::from_raw_parts(b, steps).as_chunks::<UNROLL>();
        for (turn, (a, b)) in a_turns.iter().zip(b_turns).enumerate() {
            simd::prefetch(ahead.wrapping_add(UNROLL * AHEAD_BYTES * turn));
            for step in 0..UNROLL {
                // Such wide steps outrun the processor's own prefetching from the second level.
                for line in (0..column_bytes).step_by(LINE_BYTES).filter(|_| is_avx512::<V>()) {
                    simd::prefetch(a.as_ptr().wrapping_add(step + UNROLL).wrapping_byte_add(line));
                }
                accumulate(&mut sums, &a[step], &b[step]);
            }
        }
        for (a, b) in a_rest.iter().zip(b_rest) {
            accumulate(&mut sums, a, b);
        }
        sums
    }
}

/// One step of the inner sum: adds the outer product of `a` and `b`.
///
/// # Safety
/// The processor has `V`.
#[inline(always)]
unsafe fn accumulate<R: Copy, V: Vector<R>, const TALL: usize>(
    sums: &mut [[V; TALL]; COLS],
    a: &[V; TALL],
    b: &[R; COLS],
) {
    for col in 0..COLS {
        for row in 0..TALL {
            // SAFETY: the processor has `V`, and these two touch no memory.
            sums[col][row] = unsafe { sums[col][row].add_product(a[row], V::splat(b[col])) };
        }
    }
}

/// C = alpha sums + beta C, on the rows and columns that exist. With beta 0, C is not read.
///
/// # Safety
/// `c` has `rows` rows and `cols` columns, which are at most a tile's, and the processor has `V`.
#[inline(always)]
unsafe fn update<T: Number, V: Vector<T::Real>, const TALL: usize>(
    c: Strided<T>,
    [rows, cols]: [usize; 2],
    sums: [[V; TALL]; COLS],
    alpha: T,
    beta: T,
) {
    let [alpha_re, alpha_im] = alpha.parts();
    let [beta_re, beta_im] = beta.parts();
    let zero = T::Real::zero();
    let height = TALL * V::LANES / T::PARTS;
    // SAFETY: whole vectors go to C only where the tile is full, and otherwise only its `rows` and
    // `cols` are touched. A vector holds whole numbers, so the sums can be read as such.
    unsafe {
        if [rows, cols] == [height, COLS] && alpha_im == zero && beta_im == zero {
            for (col, sums) in sums.iter().enumerate() {
                for (row, &sum) in sums.iter().enumerate() {
                    let (to, mut value) = (c.at(0, col).cast::<T::Real>().add(row * V::LANES), V::splat(zero));
                    if beta_re != zero {
                        value = value.add_product(V::splat(beta_re), V::load(to));
                    }
                    value.add_product(V::splat(alpha_re), sum).store(to);
                }
            }
            return;
        }
        // Only this copy has its address taken, so the sums stay in registers.
        let spilled = std::hint::black_box(sums);
        for (col, sums) in spilled[..cols].iter().enumerate() {
            for row in 0..rows {
                let (to, sum) = (c.at(row, col), sums.as_ptr().cast::<T>().add(row).read());
                *to = scaled(alpha, sum) + if beta.is_zero() { beta } else { scaled(beta, *to) };
            }
        }
    }
}

/// Multiplying by a complex 1 would turn the other part of an infinity into NaN.
#[inline(always)]
fn scaled<T: Number>(factor: T, value: T) -> T {
    if factor.is_one() { value } else { factor * value }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::op::Matrix;
    use crate::routine::Scalar;

    /// The widest tiles' shape, on any processor.
    impl<R: Number> Vector<R> for [R; 16] {
        unsafe fn splat(value: R) -> Self {
            [value; 16]
        }

        unsafe fn load(from: *const R) -> Self {
            // SAFETY: the trait requires a whole vector, and an array needs only its elements' alignment.
            unsafe { from.cast::<Self>().read() }
        }

        unsafe fn store(self, to: *mut R) {
            // SAFETY: as above.
            unsafe { to.cast::<Self>().write(self) }
        }

        unsafe fn add_product(self, a: Self, b: Self) -> Self {
            std::array::from_fn(|lane| self[lane] + a[lane] * b[lane])
        }
    }

    /// Small integers, so that every order of summation gives the same bits.
    fn is_exact<T: Vectorised + std::fmt::Debug>(name: &str, wide: Product) {
        let sizes = [[1, 1, 1], [64, 12, 1], [64, 12, 5], [67, 13, 2 * DEPTH + 3], [331, 7, 9], [3, PANEL_COLS + 1, 2]];
        let scalars =
            [[1.0.into(), 0.0.into()], [2.0.into(), 3.0.into()], [Scalar::new(2.0, -1.0), Scalar::new(0.0, 3.0)]];
        let flags = [[Trans::N, Trans::N], [Trans::T, Trans::C], [Trans::C, Trans::T]];
        for (product, [m, n, k]) in T::products().chain([wide]).flat_map(|product| sizes.map(|size| (product, size))) {
            for ([transa, transb], [alpha, beta]) in flags.into_iter().flat_map(|flag| scalars.map(|pair| (flag, pair)))
            {
                let stored = |trans, rows, cols| if trans == Trans::N { [rows, cols] } else { [cols, rows] };
                let mut values = [stored(transa, m, k), stored(transb, k, n), [m, n]].map(|[rows, cols]| {
                    let value = |at: usize| T::narrowed(Scalar::new((at % 7) as f64 - 3.0, (at % 5) as f64 - 2.0));
                    // A single row is not padded, so that both its strides are 1.
                    let ld = rows + usize::from(rows > 1);
                    ((0..ld * cols).map(value).collect::<Vec<_>>(), ld)
                });
                let mut expected = values[2].0.clone();
                let places = values.each_mut().map(|(values, ld)| Matrix { ptr: values.as_mut_ptr().cast(), ld: *ld });
                let call =
                    Call { transa, transb, alpha, beta, ..Call::shaped(name.parse().unwrap(), m, n, k) }.placed(places);
                let (a, b) = (Strided::<T>::new(call.a, transa), Strided::<T>::new(call.b, transb));
                // SAFETY: `values` holds the three matrices.
                unsafe {
                    for (row, col) in (0..n).flat_map(|col| (0..m).map(move |row| (row, col))) {
                        let sum = (0..k).fold(T::zero(), |sum, inner| sum + a.get(row, inner) * b.get(inner, col));
                        let c = &mut expected[row + col * call.c.ld];
                        *c = T::narrowed(alpha) * sum + T::narrowed(beta) * *c;
                    }
                    product(&call);
                }
                assert!(values[2].0 == expected, "{call:?}");
            }
        }
    }

    #[test]
    fn every_instruction_set_is_exact_across_the_edges_of_its_blocks() {
        is_exact::<f32>("sgemm", product::<f32, [f32; 16], 4>);
        is_exact::<f64>("dgemm", product::<f64, [f64; 16], 2>);
        is_exact::<Complex<f32>>("cgemm", product::<Complex<f32>, [f32; 16], 4>);
        is_exact::<Complex<f64>>("zgemm", product::<Complex<f64>, [f64; 16], 2>);
    }

    /// What each instruction set makes of a C of NaN, with beta 0, and an A and a B of one value each.
    fn overwritten(a: f64, b: f64) -> Vec<f64> {
        // Full tiles and partial ones, in every instruction set.
        let [m, n, k] = [33, 7, 2];
        let mut results = Vec::new();
        for product in f64::products() {
            let mut values = [vec![a; m * k], vec![b; k * n], vec![f64::NAN; m * n]];
            let [a, b, c] = values.each_mut().map(|values| values.as_mut_ptr().cast());
            let places = [Matrix { ptr: a, ld: m }, Matrix { ptr: b, ld: k }, Matrix { ptr: c, ld: m }];
            // SAFETY: `values` holds the three matrices.
            unsafe { product(&Call::shaped("dgemm".parse().unwrap(), m, n, k).placed(places)) };
            results.extend(&values[2]);
        }
        results.dedup();
        results
    }

    #[test]
    fn beta_zero_ignores_nan_in_c() {
        assert_eq!(overwritten(3.0, 5.0), [30.0]);
    }

    #[test]
    fn an_infinity_does_not_become_nan() {
        assert_eq!(overwritten(f64::INFINITY, 5.0), [f64::INFINITY]);
        let infinite = Complex::new(f64::INFINITY, 2.0);
        assert_eq!(scaled(Complex::ONE, infinite), infinite);
    }
}
