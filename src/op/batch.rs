//! A batch of products: its groups, and where each member's matrices are.

use super::block::{Block, Matrix};
use super::call::Call;
use super::valid::{Valid, ValidCall};
use crate::routine::{Entry, Kind, Operand, Trans};
use std::collections::HashMap;
use std::ops::Range;

/// A member whose own inputs or output are larger fills the link and the device by itself, and goes as a gemm.
const MOST_MEMBER_BYTES: usize = 8 << 20;

const INPUTS: [Operand; 2] = [Operand::A, Operand::B];

/// Members of a batch that differ only in their matrices.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Group {
    /// One of them.
    pub call: Call<()>,
    /// How many they are.
    pub count: usize,
    /// By operand: if they all read one matrix, its number among the batch's such matrices. Each goes up once.
    pub shared: [Option<usize>; Operand::ALL.len()],
}

impl Group {
    /// So many members, each with matrices of its own.
    pub fn of(call: Call<()>, count: usize) -> Self {
        Self { call, count, shared: [None; Operand::ALL.len()] }
    }

    /// Whether its members all read one matrix as this operand.
    pub fn shares(&self, operand: Operand) -> bool {
        self.shared[operand as usize].is_some()
    }

    /// The packed size of what one member alone has of an operand.
    pub fn own_bytes(&self, operand: Operand) -> usize {
        if self.shares(operand) { 0 } else { self.call.block(operand).packed_bytes() }
    }

    /// That of both inputs.
    pub fn own_input_bytes(&self) -> usize {
        self.own_bytes(Operand::A) + self.own_bytes(Operand::B)
    }

    /// The inputs that its members share.
    pub fn shared_inputs(&self) -> impl Iterator<Item = Operand> {
        INPUTS.into_iter().filter(|&operand| self.shares(operand))
    }

    /// Whether its members are for the batched kernel.
    pub fn is_batched(&self) -> bool {
        !self.call.is_degenerate() && self.own_input_bytes().max(self.own_bytes(Operand::C)) <= MOST_MEMBER_BYTES
    }

    /// Of all its members.
    pub fn flops(&self) -> f64 {
        if self.call.is_degenerate() { 0.0 } else { self.count as f64 * self.call.flops() }
    }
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
        let heaviest = self.groups.iter().max_by(|a, b| a.flops().total_cmp(&b.flops()));
        heaviest.map_or(Call::shaped(self.entry.routine(), 0, 0, 0), |group| group.call)
    }

    /// The rows times the columns of all outputs together.
    pub fn area(&self) -> u64 {
        self.sum(Call::area)
    }

    /// The sum of m n k over its members.
    pub fn work(&self) -> u64 {
        self.sum(|call| call.area().saturating_mul(call.k as u64))
    }

    /// Real floating-point operations.
    pub fn flops(&self) -> f64 {
        self.groups.iter().map(Group::flops).sum()
    }

    fn sum(&self, measure: impl Fn(&Call<()>) -> u64) -> u64 {
        let of_group = |group: &Group| measure(&group.call).saturating_mul(group.count as u64);
        self.groups.iter().map(of_group).fold(0, u64::saturating_add)
    }
}

/// How many elements lie between the beginnings of the members of a [`BatchedGemm`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Strides {
    /// 0 if the members share A.
    pub a: usize,
    /// 0 if they share B.
    pub b: usize,
    /// At least `ldc * n`.
    pub c: usize,
}

/// One kernel for products that differ only in where their matrices begin.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BatchedGemm<P> {
    /// A gemm in a standard type, which is not degenerate.
    pub first: Call<P>,
    /// How many there are: at least 1.
    pub count: usize,
    /// Where the others are.
    pub strides: Strides,
}

impl<P: Copy> BatchedGemm<P> {
    /// The same kernel, with each matrix somewhere else.
    pub fn moved<Q>(&self, to: impl Fn(P) -> Q) -> BatchedGemm<Q> {
        BatchedGemm { first: self.first.moved(to), count: self.count, strides: self.strides }
    }
}

/// Where one operand of each member of a group is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names are the documentation")]
pub enum Series {
    Strided {
        first: Matrix,
        stride_bytes: usize,
    },
    /// By an array of addresses, of which the first member's is at `list`.
    Listed {
        list: usize,
        ld: usize,
    },
}

impl Series {
    /// # Safety
    /// A list has an address for this member.
    #[inline]
    unsafe fn get(self, member: usize) -> Matrix {
        match self {
            Self::Strided { first, stride_bytes } => {
                Matrix { ptr: first.ptr.wrapping_add(member * stride_bytes), ..first }
            }
            // SAFETY: the list is an array of addresses, and is longer than `member`.
            Self::Listed { list, ld } => Matrix { ptr: unsafe { *(list as *const *mut u8).add(member) }, ld },
        }
    }

    /// Whether `next` goes on where so many members of this end.
    fn is_continued_by(self, members: usize, next: Self) -> bool {
        matches!(self, Self::Listed { list, ld } if next == Self::Listed { list: list + members * size_of::<usize>(), ld })
    }
}

/// A batch with its matrices.
#[derive(Clone, Debug)]
pub struct Batch {
    /// Its groups. None is empty.
    pub shape: BatchShape,
    /// By group and operand.
    series: Vec<[Series; Operand::ALL.len()]>,
}

/// A batch whose members may be run.
pub type ValidBatch<'a> = Valid<'a, Batch>;

impl Batch {
    /// A batch without members.
    pub fn new(entry: Entry) -> Self {
        Self { shape: BatchShape { entry, groups: Vec::new() }, series: Vec::new() }
    }

    /// Adds a group. Many programs give each member its own, so one that is like the last joins that.
    pub fn push(&mut self, call: &Call<Series>, count: usize) {
        if count == 0 || call.area() == 0 {
            return;
        }
        let (shape, series) = (call.shape(), [call.a, call.b, call.c]);
        match self.shape.groups.last_mut().zip(self.series.last()) {
            Some((last, its))
                if count == 1
                    && last.call == shape
                    && its.iter().zip(series).all(|(its, next)| its.is_continued_by(last.count, next)) =>
            {
                last.count += 1
            }
            Some(_) | None => {
                self.shape.groups.push(Group::of(shape, count));
                self.series.push(series);
            }
        }
    }

    /// Makes the promise, and finds the inputs that members share.
    ///
    /// # Safety
    /// For `'a` each list has its addresses, and each member is as [`Valid::new`] requires.
    pub unsafe fn promised<'a>(mut self) -> ValidBatch<'a> {
        let mut numbers = HashMap::new();
        for (group, operand) in (0..self.series.len()).flat_map(|group| INPUTS.map(|operand| (group, operand as usize)))
        {
            // SAFETY: only members of that group are asked for, and each group has a first.
            let place = |group: usize, member| unsafe { self.series[group][operand].get(member) };
            let (first, count) = (place(group, 0), self.shape.groups[group].count);
            let mut neighbours =
                [group.wrapping_sub(1), group + 1].into_iter().filter(|&other| other < self.series.len());
            let recurs = count > 1 || neighbours.any(|other| place(other, 0) == first);
            if recurs && (1..count).all(|member| place(group, member) == first) {
                let (block, next) = (self.shape.groups[group].call.block(Operand::ALL[operand]), numbers.len());
                let number = *numbers.entry((first.ptr, first.ld, block.rows, block.cols)).or_insert(next);
                self.shape.groups[group].shared[operand] = Some(number);
                self.series[group][operand] = Series::Strided { first, stride_bytes: 0 };
            }
        }
        // SAFETY: the members are where they were, since only a series that names one matrix has been rewritten.
        unsafe { Valid::new(self) }
    }

    /// One member.
    ///
    /// # Safety
    /// The batch's lists are still there.
    #[inline]
    pub unsafe fn member_at(&self, group: usize, member: usize) -> Call {
        let Group { call, count, .. } = &self.shape.groups[group];
        assert!(member < *count, "a member outside its group");
        // SAFETY: each list has an address for every member of its group, and this is one of those.
        call.placed(self.series[group].map(|series| unsafe { series.get(member) }))
    }

    /// One operand of all of a group's members as a single matrix, if they share it or lie side by side.
    pub fn joined(&self, group: usize, operand: Operand) -> Option<Block> {
        let Group { call, count, .. } = self.shape.groups[group];
        let Series::Strided { first, stride_bytes } = self.series[group][operand as usize] else { return None };
        let block = call.block(operand).placed(first);
        let lie_side_by_side = stride_bytes == first.ld * block.cols * block.format.bytes();
        match stride_bytes {
            0 => Some(block),
            _ => lie_side_by_side.then_some(Block { cols: count * block.cols, ..block }),
        }
    }
}

impl<'a> ValidBatch<'a> {
    /// A gemm whose B is not transposed, as a batch of so many strips of B and C. They share A.
    pub fn of_strips(entry: Entry, gemm: &ValidCall<'a>, count: usize) -> Self {
        assert!(gemm.routine.kind == Kind::Gemm && gemm.transb == Trans::N && gemm.n.is_multiple_of(count));
        let (n, element_bytes) = (gemm.n / count, gemm.routine.elem.input().bytes());
        let series = |first: Matrix, cols| Series::Strided { first, stride_bytes: cols * first.ld * element_bytes };
        let mut batch = Batch::new(entry);
        batch.push(&Call { n, ..**gemm }.placed([series(gemm.a, 0), series(gemm.b, n), series(gemm.c, n)]), count);
        // SAFETY: there are no lists, and the strips make up the matrices of a valid call.
        unsafe { batch.promised() }
    }

    /// Some members of a group.
    pub fn members(&self, group: usize, members: Range<usize>) -> impl Iterator<Item = ValidCall<'a>> {
        // SAFETY: the batch's promise covers its lists and each member.
        members.map(move |member| unsafe { Valid::new(self.member_at(group, member)) })
    }

    /// Every member, in order.
    pub fn all_members(&self) -> impl Iterator<Item = ValidCall<'a>> {
        self.shape.groups.iter().enumerate().flat_map(|(index, group)| self.members(index, 0..group.count))
    }

    /// Whether an element that one member writes is read or written by another, so that their order matters.
    pub fn has_overlap(&self) -> bool {
        let bytes = |block: &Block, col: usize, cols: usize| {
            let start = block.place.ptr as usize + col * block.place.ld * block.format.bytes();
            start..start + ((cols - 1) * block.place.ld + block.rows) * block.format.bytes()
        };
        // Tensor codes interleave their members, whose spans then meet though their columns do not.
        self.meet(|block| std::iter::once(bytes(&block, 0, block.cols)))
            && self.meet(|block| (0..block.cols).map(move |col| bytes(&block, col, 1)))
    }

    /// Whether a stretch of an output meets any other, when each matrix is taken as these `stretches`.
    fn meet<I: Iterator<Item = Range<usize>>>(&self, stretches: impl Fn(Block) -> I) -> bool {
        let mut all: Vec<(Range<usize>, Operand)> = Vec::new();
        for (index, group) in self.shape.groups.iter().enumerate() {
            for operand in
                Operand::ALL.into_iter().filter(|&operand| operand == Operand::C || !group.call.is_degenerate())
            {
                let count = if group.shares(operand) { 1 } else { group.count };
                for stretch in self.members(index, 0..count).flat_map(|member| stretches(member.block(operand))) {
                    match all.last_mut() {
                        Some((last, its)) if *its == operand && last.end == stretch.start => last.end = stretch.end,
                        Some(_) | None => all.push((stretch, operand)),
                    }
                }
            }
        }
        all.sort_by_key(|(stretch, _)| stretch.start);
        let (mut written_to, mut used_to) = (0, 0);
        all.into_iter().any(|(stretch, operand)| {
            let meets = stretch.start < if operand == Operand::C { used_to } else { written_to };
            used_to = used_to.max(stretch.end);
            if operand == Operand::C {
                written_to = written_to.max(stretch.end);
            }
            meets
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Three products of order 2 in single precision. Each operand has its first element, its ld and its stride.
    fn strided(operands: [[usize; 3]; 3]) -> ValidBatch<'static> {
        let series = |[first, ld, stride]: [usize; 3]| Series::Strided {
            first: Matrix { ptr: (4 * first) as _, ld },
            stride_bytes: 4 * stride,
        };
        let mut batch = Batch::new("sgemm_batch_strided".parse().unwrap());
        batch.push(&Call::shaped(batch.shape.entry.routine(), 2, 2, 2).placed(operands.map(series)), 3);
        // SAFETY: no matrix is touched.
        unsafe { batch.promised() }
    }

    #[test]
    fn outputs_overlap_exactly_when_an_element_of_one_is_used_again() {
        let overlaps = |c| strided([[100, 2, 0], [200, 2, 1], c]).has_overlap();
        assert_eq!([[300, 2, 4], [300, 6, 2], [104, 2, 4], [88, 2, 4]].map(overlaps), [false; 4]);
        assert_eq!([[300, 2, 0], [300, 2, 3], [300, 5, 2], [103, 2, 4], [189, 2, 4]].map(overlaps), [true; 5]);
    }

    #[test]
    fn groups_of_one_join_and_then_share_what_they_all_read() {
        let lists = [[8; 3], [16, 32, 48], [64, 80, 96_usize]];
        let mut batch = Batch::new("sgemm_batch".parse().unwrap());
        let call = Call::shaped(batch.shape.entry.routine(), 2, 2, 1);
        for member in 0..3 {
            let series = lists.each_ref().map(|list| Series::Listed { list: &raw const list[member] as usize, ld: 2 });
            batch.push(&call.placed(series), 1);
        }
        // SAFETY: the lists outlive it, and no matrix is touched.
        let batch = unsafe { batch.promised() };
        assert_eq!(batch.shape.groups, [Group { call, count: 3, shared: [Some(0), None, None] }]);
        assert_eq!(batch.all_members().map(|member| member.c.ptr as usize).collect::<Vec<_>>(), lists[2]);
    }
}
