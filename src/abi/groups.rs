//! Reading gemm_batch, which has each of gemm's arguments in an array: one entry for each group, but
//! one for each member where that argument is a matrix.

use crate::host::{Convention, Width};
use crate::op::{Batch, Call, Layout, Series};
use crate::routine::{Entry, Operand, Trans};
use crate::sys::dl::Address;

/// The places of its arguments, counted from 0. Each matrix is followed by its leading dimension.
const TRANSA: usize = 0;
const TRANSB: usize = 1;
const M: usize = 2;
const N: usize = 3;
const K: usize = 4;
const ALPHA: usize = 5;
const MATRICES: [usize; Operand::ALL.len()] = [6, 8, 11];
const BETA: usize = 10;
const GROUP_COUNT: usize = 13;
const GROUP_SIZES: usize = 14;
/// How many there are.
pub const ARGUMENTS: usize = 15;

/// The place, counted from 0, of an argument that has a bad entry.
pub struct Bad(pub usize);

/// The arguments of one call, after CBLAS's layout.
pub struct Groups {
    pub words: [Address; ARGUMENTS],
    pub entry: Entry,
    pub convention: Convention,
    pub width: Width,
    pub row_major: bool,
}

impl Groups {
    /// Checks each group as gemm would, and makes it column-major.
    ///
    /// # Safety
    /// The words are this routine's in this convention and width, and each array has an entry for each group.
    pub unsafe fn read(&self) -> Result<Batch, Bad> {
        let (mut batch, mut first_member) = (Batch::new(self.entry), 0);
        // SAFETY: the words are this routine's.
        for group in 0..unsafe { self.count() }? {
            // SAFETY: there is such a group.
            let (call, members) = unsafe { (self.call(group, first_member)?, self.size(GROUP_SIZES, group)?) };
            batch.push(&if self.row_major { call.folded() } else { call }, members);
            first_member += members;
        }
        Ok(batch)
    }

    /// Whether its sizes are valid, and the sum of m n k over its members is below `work`. This allocates nothing.
    ///
    /// # Safety
    /// As for [`read`](Self::read).
    pub unsafe fn has_less_work_than(&self, work: u64) -> bool {
        let add = |sum: u64, group| {
            // SAFETY: there is such a group.
            let size = |at| unsafe { self.size(at, group) }.ok().map(|size| size as u64);
            let own =
                [M, N, K, GROUP_SIZES].into_iter().try_fold(1, |product: u64, at| product.checked_mul(size(at)?))?;
            sum.checked_add(own).filter(|&sum| sum < work)
        };
        // SAFETY: the words are this routine's.
        unsafe { self.count() }.is_ok_and(|count| (0..count).try_fold(0, add).is_some())
    }

    /// # Safety
    /// As for [`read`](Self::read).
    unsafe fn count(&self) -> Result<usize, Bad> {
        let count = match self.convention {
            // SAFETY: in Fortran it is the address of an integer.
            Convention::Fortran => unsafe { self.width.read(self.words[GROUP_COUNT]) },
            Convention::Cblas | Convention::Lapacke | Convention::LapackeWork => {
                self.width.narrow(self.words[GROUP_COUNT])
            }
        };
        count.try_into().map_err(|_| Bad(GROUP_COUNT))
    }

    /// # Safety
    /// As for [`read`](Self::read), and there is such a group.
    unsafe fn call(&self, group: usize, first_member: usize) -> Result<Call<Series>, Bad> {
        let format = self.entry.elem().output();
        // SAFETY: each array is read as what it holds.
        unsafe {
            let (transa, transb) = (self.trans(TRANSA, group)?, self.trans(TRANSB, group)?);
            let sizes = [self.size(M, group)?, self.size(N, group)?, self.size(K, group)?];
            let [alpha, beta] = [ALPHA, BETA].map(|at| format.read((self.words[at] + group * format.bytes()) as _));
            let layout = Layout { transa, transb, ..Layout::plain(sizes) };
            let shape = Call { alpha, beta, ..Call::laid_out(self.entry.routine(), &layout) };
            let series = |operand: Operand| {
                let (at, block) = (MATRICES[operand as usize], shape.block(operand));
                let (list, ld) = (self.words[at] + first_member * size_of::<Address>(), self.size(at + 1, group)?);
                let least = if self.row_major { block.cols } else { block.rows }.max(1);
                if ld >= least { Ok(Series::Listed { list, ld }) } else { Err(Bad(at + 1)) }
            };
            Ok(shape.placed([series(Operand::A)?, series(Operand::B)?, series(Operand::C)?]))
        }
    }

    /// # Safety
    /// The argument is an array of integers, with an entry for this group.
    unsafe fn size(&self, at: usize, group: usize) -> Result<usize, Bad> {
        // SAFETY: the array has an integer of this width for each group up to this one.
        unsafe { self.width.read(self.words[at] + group * self.width.bytes()) }.try_into().map_err(|_| Bad(at))
    }

    /// # Safety
    /// The argument is an array of flags, with an entry for this group.
    unsafe fn trans(&self, at: usize, group: usize) -> Result<Trans, Bad> {
        // SAFETY: Fortran's flags are characters, and CBLAS's are enums.
        let is_given = |trans: &Trans| unsafe {
            match self.convention {
                Convention::Fortran => {
                    (*(self.words[at] as *const u8).add(group)).to_ascii_uppercase() == trans.letter()
                }
                Convention::Cblas | Convention::Lapacke | Convention::LapackeWork => {
                    *(self.words[at] as *const i32).add(group) == trans.cblas()
                }
            }
        };
        Trans::ALL.iter().copied().find(is_given).map(|trans| trans.in_type(self.entry.elem())).ok_or(Bad(at))
    }
}
