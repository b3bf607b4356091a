//! Calls grouped by routine, size and route.

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// A report lists at most this many shapes.
pub const MOST_SHAPES: usize = 256;
/// Sizes are grouped on a logarithmic scale. A bucket then spans a factor of 1.19.
const BUCKETS_PER_DOUBLING: f64 = 4.0;

/// Calls of one routine and about one size, on one route. The sizes are those of the first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[expect(missing_docs, reason = "each is the JSON field of that name")]
pub struct Shape {
    pub routine: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub job: String,
    pub m: usize,
    pub n: usize,
    pub k: usize,
    pub reads_c: bool,
    pub on_device: bool,
    pub calls: u64,
    pub repeats: u64,
    pub flops: f64,
    pub seconds: f64,
    pub thread_seconds: f64,
    pub saved_seconds: f64,
}

/// What the calls of one [`Shape`] have in common.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct ShapeKey {
    routine: String,
    job: String,
    /// Those of m, n and k.
    buckets: [u32; 3],
    on_device: bool,
}

/// The same for sizes that agree to within about a fifth.
pub fn bucket(size: usize) -> u32 {
    ((size as f64).log2() * BUCKETS_PER_DOUBLING) as u32
}

impl Shape {
    fn key(&self) -> ShapeKey {
        ShapeKey {
            routine: self.routine.clone(),
            job: self.job.clone(),
            buckets: [self.m, self.n, self.k].map(bucket),
            on_device: self.on_device,
        }
    }

    /// Adds more calls of the same key.
    fn add(&mut self, other: &Self) {
        self.calls = self.calls.saturating_add(other.calls);
        self.repeats = self.repeats.saturating_add(other.repeats);
        self.thread_seconds += other.thread_seconds;
        self.flops += other.flops;
        self.seconds += other.seconds;
        self.saved_seconds += other.saved_seconds;
    }
}

/// Adds up the shapes that are alike, and sorts them, the heaviest first.
pub fn all_grouped(shapes: impl IntoIterator<Item = Shape>) -> Vec<Shape> {
    let mut groups = BTreeMap::<ShapeKey, Shape>::new();
    for shape in shapes {
        groups.entry(shape.key()).and_modify(|known| known.add(&shape)).or_insert(shape);
    }
    let mut shapes: Vec<_> = groups.into_values().collect();
    shapes.sort_by(|a, b| b.seconds.total_cmp(&a.seconds).then(b.flops.total_cmp(&a.flops)));
    shapes
}

/// The first [`MOST_SHAPES`] of those.
pub fn grouped(shapes: impl IntoIterator<Item = Shape>) -> Vec<Shape> {
    all_grouped(shapes).into_iter().take(MOST_SHAPES).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cube(order: usize) -> Shape {
        Shape { routine: "dgemm".into(), m: order, n: order, k: order, ..Shape::default() }
    }

    #[test]
    fn a_key_tells_routines_routes_and_sizes_a_fifth_apart() {
        let key = cube(1024).key();
        assert_eq!(key, cube(1217).key());
        let others = [
            cube(1023),
            cube(1218),
            Shape { k: 0, ..cube(1024) },
            Shape { job: "vectors".into(), ..cube(1024) },
            Shape { on_device: true, ..cube(1024) },
            Shape { routine: "sgemm".into(), ..cube(1024) },
        ];
        for other in others {
            assert_ne!(key, other.key());
        }
    }

    #[test]
    fn a_sum_keeps_the_sizes_of_the_first() {
        let mut sum = Shape { calls: 1, flops: 2.0, seconds: 3.0, saved_seconds: 4.0, ..cube(1024) };
        sum.add(&Shape { calls: 10, flops: 20.0, seconds: 30.0, saved_seconds: 40.0, ..cube(1100) });
        assert_eq!(sum, Shape { calls: 11, flops: 22.0, seconds: 33.0, saved_seconds: 44.0, ..cube(1024) });
    }

    #[test]
    fn the_heaviest_took_the_most_time_and_then_the_most_flops() {
        let untimed = (1..=300).map(|order| Shape { flops: order as f64, job: order.to_string(), ..cube(order) });
        let timed = Shape { seconds: 1e-6, ..cube(7) };
        let orders: Vec<_> = grouped(untimed.chain([timed])).iter().map(|shape| shape.m).collect();
        assert_eq!((&orders[..3], orders.len()), (&[7, 300, 299][..], MOST_SHAPES));
    }
}
