//! Packing what a program uploads, and looking at it on the way.

use crate::engine::crew::Crew;
use crate::op::{Block, Diagonal, Fill, Matrix};
use crate::pack::{self, ACROSS_EDGE, Scale, Stores};
use crate::routine::{Elem, Operand, Trans};
use crate::sys::lock;
use std::ops::Range;
use std::sync::{Arc, Mutex};

/// What one thread packs at a time.
const CHUNK_BYTES: usize = 64 << 10;

/// One of the caller's matrices, as it goes up.
#[derive(Clone, Copy)]
pub enum Input {
    AsStored(Block),
    Adjoint(Block),
}

impl Input {
    /// Packs some columns of what goes up, and gives their scale.
    ///
    /// # Safety
    /// The block's stored elements are readable, and those columns of `to` are writable.
    pub unsafe fn pack(self, cols: Range<usize>, to: Matrix, stores: Stores, crew: &Arc<Crew>) -> Scale {
        let (Self::AsStored(block) | Self::Adjoint(block)) = self;
        let across = matches!(self, Self::Adjoint(_)) || matches!(block.fill, Fill::Mirrored(..));
        let width = if across { ACROSS_EDGE } else { block.columns_in(CHUNK_BYTES) };
        let largest = Mutex::new(Scale::default());
        crew.run(cols.len().div_ceil(width), |index| {
            let part = cols.start + index * width..cols.end.min(cols.start + (index + 1) * width);
            // SAFETY: as this function requires, and each hand has its own columns.
            let scale = unsafe {
                match self {
                    Self::AsStored(_) => Scale::packing(&block, part, to, stores),
                    Self::Adjoint(_) => {
                        pack::copy_across(block.place, to, 0..block.cols, part.clone(), block.format, Trans::C);
                        Scale::of(&Block { place: to, rows: block.cols, cols: block.rows, ..block }, part)
                    }
                }
            };
            let mut largest = lock(&largest);
            *largest = scale.max(*largest);
        });
        *lock(&largest)
    }

    /// Whether a matrix of this scale is one that LAPACK would not rescale. Vendors do not, and lose
    /// digits or never return. An A of zeros is as extreme as any.
    pub fn is_ordinary(self, scale: Scale, operand: Operand, elem: Elem) -> bool {
        let (Self::AsStored(block) | Self::Adjoint(block)) = self;
        let least_normal = if elem.is_double() { f64::MIN_POSITIVE } else { f32::MIN_POSITIVE.into() };
        let (least, largest) = (least_normal.sqrt() / elem.epsilon(), scale.value(block.format));
        let has_ones = matches!(block.fill, Fill::Triangle(_, Diagonal::Unit));
        largest <= least.recip() && (largest >= least || has_ones || largest == 0.0 && operand != Operand::A)
    }
}
