//! The floating-point flags of an offloaded call, which NumPy's warnings go by.
//!
//! A device keeps none. So a result that is not finite is compared with its inputs, and the flags
//! are raised that the CPU must have raised on the way from those to this.

use crate::call::{Block, Call, Operand};
use crate::pack;
use std::hint::black_box;

/// Which special values some matrices hold.
#[derive(Clone, Copy, Default)]
struct Holds {
    infinity: bool,
    nan: bool,
}

impl Holds {
    /// Adds those of a block. After a NaN nothing else matters.
    ///
    /// # Safety
    /// Its stored elements are readable.
    unsafe fn with(mut self, block: &Block) -> Self {
        if self.nan {
            return self;
        }
        // SAFETY: these are columns of the block, and elements that it stores.
        unsafe {
            for col in (0..block.cols).filter(|&col| pack::has_special(block, col)) {
                for value in block.stored_rows(col).map(|row| block.get(row, col)) {
                    self.infinity |= value.re.is_infinite() || value.im.is_infinite();
                    self.nan |= value.is_nan();
                }
                if self.nan {
                    break;
                }
            }
        }
        self
    }
}

/// The flags to raise.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Flags {
    overflow: bool,
    invalid: bool,
}

impl Flags {
    /// Those of a finished call, in which C held no special value before.
    ///
    /// # Safety
    /// The call's matrices are readable.
    pub unsafe fn of(call: &Call) -> Self {
        let scalars = [call.alpha, call.beta];
        let mut given = Holds {
            infinity: scalars.iter().any(|scalar| scalar.is_infinite()),
            nan: scalars.iter().any(|scalar| scalar.is_nan()),
        };
        for &operand in call.operands().iter().filter(|&&operand| operand != Operand::C) {
            // SAFETY: as this function requires.
            given = unsafe { given.with(&call.block(operand)) };
        }
        // A quiet NaN spreads without a flag, and hides whatever else happened.
        if given.nan {
            return Self::default();
        }
        // SAFETY: as this function requires.
        let result = unsafe { Holds::default().with(&call.block(Operand::C)) };
        Self { overflow: !given.infinity && (result.infinity || result.nan), invalid: result.nan }
    }

    /// Raises them in this thread, by arithmetic, so that a trap comes as it would have.
    pub fn raise(self) {
        if self.overflow {
            black_box(black_box(f64::MAX) * 2.0);
        }
        if self.invalid {
            black_box(black_box(f64::INFINITY) * 0.0);
        }
    }
}
