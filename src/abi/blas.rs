//! The path of a valid level-3 call.

use super::binding::Binding;
use super::outcome::{Then, account};
use crate::config::Mode;
use crate::op::{Operation, ValidCall};
use crate::route;
use crate::routine::Operand;
use crate::runtime::tally::{Subject, stayed};
use crate::runtime::{self, Counts, Grounds, Served};
use crate::sys::guest::Guest;

/// Handles one call. `forward` runs it on the binding's target, if there is one.
pub fn handle(binding: &Binding, call: &ValidCall, forward: Option<impl Fn()>, guest: &mut Guest) -> Then {
    let shape = call.shape();
    let record = |tally| {
        let inputs = [Operand::A, Operand::B].map(|operand| call.block(operand));
        let larger = std::cmp::max_by_key(inputs[0], inputs[1], |block| block.rows.saturating_mul(block.cols));
        account(binding, Subject::of(Operation::Blas(&shape)).reading(larger.place.ptr as usize), tally);
    };
    let on_host = || match &forward {
        Some(forward) => forward(),
        None => binding.host.run(call),
    };
    let reason = match runtime::serve(call, Grounds::Rules, &binding.host, guest, on_host) {
        Served::Done(tally) => {
            record(tally);
            return Then::Return;
        }
        Served::Stays(reason) => reason,
    };
    // A small call takes no lock, and is reported as the stub's are; but in `always` its size is not why it stays.
    if route::is_small(&shape) && runtime::rules().mode() != Mode::Always {
        binding.count(Counts { host: 1, ..Counts::default() });
    } else {
        record(stayed(reason));
    }
    match binding.target() {
        Some(target) => Then::Jump(target),
        None => {
            guest.outside(on_host);
            Then::Return
        }
    }
}
