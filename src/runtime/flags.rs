//! The floating-point flags of an offloaded call, which NumPy's warnings go by.
//!
//! A device keeps none. So a result that is not finite is compared with its inputs, and the flags
//! are raised that the CPU must have raised on the way from those to this.

use crate::op::{ValidBlock, ValidCall};
use crate::pack;
use crate::routine::Operand;
use std::hint::black_box;

/// Which special values some matrices hold.
#[derive(Clone, Copy, Default)]
struct Holds {
    infinity: bool,
    nan: bool,
}

impl Holds {
    /// Adds those of a block. After a NaN nothing else matters.
    fn with(mut self, block: &ValidBlock) -> Self {
        if self.nan {
            return self;
        }
        for col in (0..block.cols).filter(|&col| pack::has_special(block, col)) {
            for value in block.stored_rows(col).map(|row| block.get(row, col)) {
                self.infinity |= value.re.is_infinite() || value.im.is_infinite();
                self.nan |= value.is_nan();
            }
            if self.nan {
                break;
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
    pub fn of(call: &ValidCall) -> Self {
        let scalars = [call.alpha, call.beta];
        let mut given = Holds {
            infinity: scalars.iter().any(|scalar| scalar.is_infinite()),
            nan: scalars.iter().any(|scalar| scalar.is_nan()),
        };
        for &operand in call.operands().iter().filter(|&&operand| operand != Operand::C) {
            given = given.with(&call.operand(operand));
        }
        // A quiet NaN spreads without a flag, and hides whatever else happened.
        if given.nan {
            return Self::default();
        }
        let result = Holds::default().with(&call.operand(Operand::C));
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::builtin;
    use crate::op::{Call, OwnedCall};

    #[test]
    fn the_flags_are_those_that_the_cpu_would_have_raised() {
        let flags = |a: f64, b: f64| {
            let element = |operand, _, _| if operand == Operand::A { a } else { b }.into();
            let owned = OwnedCall::new(&Call::shaped("dgemm".parse().unwrap(), 2, 2, 2), 1, element);
            builtin::run(&owned.call());
            Flags::of(&owned.call())
        };
        assert_eq!(flags(1e200, 1e200), Flags { overflow: true, invalid: false });
        assert_eq!(flags(f64::INFINITY, 0.0), Flags { overflow: false, invalid: true });
        assert_eq!([flags(f64::INFINITY, 1.0), flags(f64::NAN, 0.0), flags(1.0, 2.0)], [Flags::default(); 3]);
    }
}
