//! A random vector on its way through a product of matrices, with the size that rounding acts on.

use crate::op::ValidBlock;
use crate::routine::{Scalar, Trans};

/// Beside each value is the size that it would have if its terms did not cancel more than by chance.
/// So an orthogonal factor leaves sizes as they are, and an ill-conditioned one raises them.
#[derive(Clone)]
pub struct Probe {
    pub values: Vec<Scalar>,
    sizes: Vec<f64>,
}

/// The Euclidean length, without overflow. It is NaN if any part is.
pub fn length(parts: impl Iterator<Item = f64> + Clone) -> f64 {
    let scale = parts.clone().fold(f64::MIN_POSITIVE, f64::max);
    scale * parts.map(|part| (part / scale).powi(2)).sum::<f64>().sqrt()
}

/// A block's elements, column by column.
pub fn elements(block: ValidBlock<'_>) -> impl Iterator<Item = (usize, usize, Scalar)> + Clone {
    (0..block.cols).flat_map(move |col| (0..block.rows).map(move |row| (row, col, block.get(row, col))))
}

/// A block's Frobenius norm, to within a factor of 1.5 in a complex type.
pub fn magnitude(block: ValidBlock) -> f64 {
    length(elements(block).map(|(_, _, value)| value.l1_norm()))
}

/// A number in (-1, 1) that looks random, and is the same for the same `key`.
pub fn noise(key: u64) -> f64 {
    // SplitMix64's mixing function.
    let mut bits = key.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    (bits ^ (bits >> 31)) as i64 as f64 / -(i64::MIN as f64)
}

impl Probe {
    /// Real values of either sign, none near zero, so that every column counts.
    pub fn random(len: usize) -> Self {
        let value = |index: usize| {
            let value = noise(index as u64);
            Scalar::from(value + value.signum())
        };
        Self::of((0..len).map(value).collect())
    }

    pub fn of(values: Vec<Scalar>) -> Self {
        Self { sizes: values.iter().map(Scalar::l1_norm).collect(), values }
    }

    /// Cut short, or filled up with zeros.
    pub fn resized(mut self, len: usize) -> Self {
        self.values.resize(len, Scalar::ZERO);
        self.sizes.resize(len, 0.0);
        self
    }

    /// op(`block`) times this.
    pub fn through(&self, block: ValidBlock, trans: Trans) -> Self {
        let len = if trans == Trans::N { block.rows } else { block.cols };
        let [block_scale, own_scale] = [magnitude(block), self.size()].map(|scale| scale.max(f64::MIN_POSITIVE));
        let (mut values, mut squares) = (vec![Scalar::ZERO; len], vec![0.0; len]);
        for (row, col, element) in elements(block) {
            let (to, from, element) = match trans {
                Trans::N => (row, col, element),
                Trans::T => (col, row, element),
                Trans::C => (col, row, element.conj()),
            };
            values[to] += element * self.values[from];
            squares[to] += (element.l1_norm() / block_scale * (self.sizes[from] / own_scale)).powi(2);
        }
        Self { values, sizes: squares.iter().map(|square| square.sqrt() * block_scale * own_scale).collect() }
    }

    /// `block` times this.
    pub fn times(&self, block: ValidBlock) -> Self {
        self.through(block, Trans::N)
    }

    pub fn plus(&self, other: &Self) -> Self {
        let values = self.values.iter().zip(&other.values).map(|(own, other)| own + other).collect();
        Self { values, sizes: self.sizes.iter().zip(&other.sizes).map(|(own, other)| own.hypot(*other)).collect() }
    }

    /// Each value times its own factor.
    pub fn scaled(&self, factors: &[Scalar]) -> Self {
        let values = self.values.iter().zip(factors).map(|(value, factor)| value * factor).collect();
        Self { values, sizes: self.sizes.iter().zip(factors).map(|(size, factor)| size * factor.l1_norm()).collect() }
    }

    /// With these pairs of rows swapped, one after another.
    pub fn swapped(mut self, pairs: impl Iterator<Item = (usize, usize)>) -> Self {
        for (row, other) in pairs {
            self.values.swap(row, other);
            self.sizes.swap(row, other);
        }
        self
    }

    /// Q times this, or its adjoint, where Q is the product of these reflectors.
    pub fn reflected(mut self, reflectors: ValidBlock, tau: &[Scalar], trans: Trans) -> Self {
        let mut reflect = |col: usize, tau: Scalar| {
            let v: Vec<_> = (0..reflectors.rows).map(|row| reflectors.get(row, col)).collect();
            let weight = tau * v.iter().zip(&self.values).map(|(v, x)| v.conj() * x).sum::<Scalar>();
            self.values.iter_mut().zip(&v).for_each(|(x, v)| *x -= weight * v);
        };
        match trans {
            Trans::N => tau.iter().enumerate().rev().for_each(|(col, &tau)| reflect(col, tau)),
            Trans::T | Trans::C => tau.iter().enumerate().for_each(|(col, tau)| reflect(col, tau.conj())),
        }
        let each = self.size() / (self.sizes.len() as f64).sqrt();
        self.sizes.fill(each);
        self
    }

    /// The length of its sizes.
    pub fn size(&self) -> f64 {
        length(self.sizes.iter().copied())
    }

    /// How far it is from `other`.
    pub fn distance(&self, other: &Self) -> f64 {
        assert_eq!(self.values.len(), other.values.len());
        length(self.values.iter().zip(&other.values).map(|(own, other)| (own - other).norm()))
    }
}
