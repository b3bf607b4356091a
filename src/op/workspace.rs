//! The least workspace that LAPACK's manual allows.

use super::jobs::Job;
use super::problem::Problem;
use crate::routine::{LapackKind, Role, Space};

/// The order below which gelsd's divide and conquer stops, in every LAPACK that we know.
const LEAF_ORDER: usize = 25;

impl Problem {
    /// A length that every LAPACK accepts for a workspace whose length is an argument. Some accept less.
    pub fn least_workspace(&self, space: Space) -> usize {
        use LapackKind::*;
        let (n, k, short, long) = (self.layout.n, self.layout.k, self.shorter(), self.longer());
        let by_space = |main: usize, real: usize, integer: usize| match space {
            Space::Main => main,
            Space::Real => real,
            Space::Integer => integer,
        };
        let by_type = |real: usize, complex: usize| if self.elem.is_complex() { complex } else { real };
        let by_vectors = |with: usize, without: usize| if self.has_vectors() { with } else { without };
        let least = match self.kind {
            Getrf | Getrs | Gesv | Potrf | Potrs | Posv | Potri | Trtrs | Trtri | Qrdc2 | Qrls => 0,
            Sytrf | Hetrf | Sysv | Hesv => 1,
            Getri | Geqrf | Orgqr | Ungqr => n,
            Ormqr | Unmqr => self.layout.m + n - self.layout.order_of_q(),
            Gels => short + short.max(k),
            Gelsd => {
                let levels = (short / (LEAF_ORDER + 1)).checked_ilog2().map_or(0, |log| log as usize + 1);
                let tree = short * (9 + 2 * LEAF_ORDER + 8 * levels + k) + (LEAF_ORDER + 1).pow(2);
                by_type(3 * short + tree.max(long), 2 * short + long.max(short * k))
            }
            Syev | Sygv => (3 * n).saturating_sub(1),
            Heev | Hegv => (2 * n).saturating_sub(1),
            Syevd | Sygvd => by_space(by_vectors(1 + 6 * n + 2 * n * n, 1 + 2 * n), 0, by_vectors(3 + 5 * n, 1)),
            Heevd | Hegvd => by_space(
                by_vectors(2 * n + n * n, n + 1),
                by_vectors(1 + 5 * n + 2 * n * n, n),
                by_vectors(3 + 5 * n, 1),
            ),
            Syevr => by_space(26 * n, 0, 10 * n),
            Heevr => by_space(2 * n, 24 * n, 10 * n),
            Syevx | Sygvx => 8 * n,
            Heevx | Hegvx => 2 * n,
            Gesvd => by_type((3 * short + long).max(5 * short), 2 * short + long),
            Gesdd => {
                let (square, jobs) = (short * short, [self.layout.jobs.left, self.layout.jobs.right]);
                if !self.has_vectors() {
                    by_type(3 * short + long.max(7 * short), 2 * short + long)
                } else if jobs.contains(&Job::Overwrite) {
                    by_type(3 * short + long.max(5 * square + 4 * short), 2 * square + 2 * short + long)
                } else if jobs.contains(&Job::All) {
                    by_type(4 * square + 6 * short + long, square + 2 * short + long)
                } else {
                    by_type(4 * square + 7 * short, square + 3 * short)
                }
            }
            Geev => by_type(by_vectors(4 * n, 3 * n), 2 * n),
            Geevx if self.list_len(Role::VectorConditions) > 0 => n * (n + by_type(6, 2)),
            Geevx => by_type(by_vectors(3 * n, 2 * n), 2 * n),
        };
        least.max(1)
    }
}
