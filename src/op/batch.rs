//! A batch of products, without its matrices.

use super::call::Call;
use crate::routine::Entry;

/// Members of a batch that differ only in their matrices.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Group {
    /// One of them.
    pub call: Call<()>,
    /// How many they are.
    pub count: usize,
}

/// What a batch asks for.
#[derive(Clone, Debug, PartialEq)]
pub struct BatchShape {
    /// The routine that was called.
    pub entry: Entry,
    /// Its members.
    pub groups: Vec<Group>,
}

impl BatchShape {
    /// A member of the group that has the most flops. It is empty if the batch is.
    pub fn heaviest(&self) -> Call<()> {
        let flops = |group: &&Group| group.count as f64 * group.call.flops();
        let heaviest = self.groups.iter().filter(|group| group.count > 0).max_by(|a, b| flops(a).total_cmp(&flops(b)));
        heaviest.map_or(Call::shaped(self.entry.routine(), 0, 0, 0), |group| group.call)
    }

    /// The rows times the columns of all outputs together.
    pub fn area(&self) -> u64 {
        self.groups
            .iter()
            .fold(0, |sum, group| sum.saturating_add(group.call.area().saturating_mul(group.count as u64)))
    }
}
