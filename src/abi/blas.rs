//! The path of a valid level-3 call, and of a batch of them.

use super::binding::Binding;
use super::outcome::{Ending, Then};
use crate::config::Mode;
use crate::op::{Operation, ValidBatch, ValidCall, ValidOperation};
use crate::policy::{self, Reason, SMALL_WORK};
use crate::routine::{Entry, Operand};
use crate::runtime::tally::Subject;
use crate::runtime::{self, Hooks, Outcome, Thresholds};
use crate::sys::guest::Guest;

/// Handles one call. `forward` runs it on the binding's target, if there is one.
pub fn handle(binding: &Binding, call: &ValidCall, forward: Option<impl Fn()>, guest: &mut Guest) -> Then {
    let shape = call.shape();
    let is_adapted = matches!(binding.entry, Entry::Adapted(..));
    let subject = || {
        let inputs = [Operand::A, Operand::B].map(|operand| call.block(operand));
        let larger = std::cmp::max_by_key(inputs[0], inputs[1], |block| block.rows.saturating_mul(block.cols));
        let subject = match is_adapted {
            true => Subject::named(binding.entry, [shape.m, shape.n, shape.k]),
            false => Subject::of(&Operation::Blas(shape)),
        };
        subject.reading(larger.place.ptr as usize)
    };
    // gemm3m is computed as gemm, but may have a threshold of its own.
    let thresholds = match is_adapted {
        true => runtime::rules().screen_area(binding.entry, shape.area()).map(|_| Thresholds::Reached),
        false => Ok(Thresholds::InForce),
    };
    let outcome = match thresholds {
        Ok(thresholds) => runtime::offload(ValidOperation::Blas(*call), thresholds, &binding.host, guest, Hooks::NONE),
        Err(reason) => Outcome::Stays(reason.into()),
    };
    let on_host = || forward.map_or_else(|| binding.host.run(call), |forward| forward());
    let flops = if shape.is_degenerate() { 0.0 } else { shape.flops() };
    Ending { binding, is_small: policy::is_small(&shape), flops, subject, on_host }.conclude(shape, outcome, guest)
}

/// The same for a batch.
pub fn handle_batch(binding: &Binding, batch: &ValidBatch, forward: Option<impl Fn()>, guest: &mut Guest) -> Then {
    let (arrays, work, groups) =
        (ValidOperation::Batch(batch), batch.shape.work(), batch.shape.groups.len().max(1) as u64);
    let outcome = match runtime::rules().mode() {
        // Each group costs a kernel on the device, and its price takes time to find.
        Mode::Auto if work / groups < SMALL_WORK => Outcome::Stays(Reason::Small.into()),
        Mode::Never | Mode::Always | Mode::Threshold | Mode::Auto => {
            runtime::offload(arrays, Thresholds::InForce, &binding.host, guest, Hooks::NONE)
        }
    };
    let on_host =
        || forward.map_or_else(|| arrays.calls().for_each(|member| binding.host.run(&member)), |forward| forward());
    let (is_small, flops, subject) = (work < SMALL_WORK, batch.shape.flops(), || Subject::of(&arrays.operation()));
    Ending { binding, is_small, flops, subject, on_host }.conclude(binding.entry, outcome, guest)
}
