//! Which of a call's inputs the device should keep, counting what later calls will save.

use super::machine::{DeviceState, Keeping, Machine, Readiness};
use crate::cache::CacheState;
use crate::config::Mode;
use crate::op::{Block, Operation};
use crate::plan::{Kept, Limits};
use crate::routine::Operand;

/// An input that the device has kept, or might.
#[derive(Clone, Copy, Debug)]
pub struct Candidate {
    /// Which.
    pub operand: Operand,
    /// How it has behaved.
    pub state: CacheState,
    /// What would be copied: the input, or the matrix that it is a part of.
    pub matrix: Block<()>,
}

impl DeviceState<'_> {
    /// What it would take to keep all of `chosen`, if that can be done.
    fn keeping(&self, operation: &Operation, chosen: &[Candidate]) -> Option<Keeping> {
        let limits = match self.readiness {
            // How much memory it has is not known yet.
            Readiness::Stopped { .. } | Readiness::Starting => {
                Limits { memory_bytes: usize::MAX, ..*self.model.limits() }
            }
            Readiness::Restarting | Readiness::Cold | Readiness::Running => *self.model.limits(),
        };
        let kept = Kept::of(|operand| chosen.iter().any(|candidate| candidate.operand == operand));
        let (mut first_seconds, mut fewest_calls) = (0.0, None);
        for Candidate { state, matrix, .. } in chosen {
            match *state {
                CacheState::Kept => {}
                CacheState::Returning { later_calls } if limits.can_keep(matrix) => {
                    first_seconds += self.model.keeping_seconds(operation, self.copy_threads, matrix);
                    fewest_calls = Some(later_calls.min(fewest_calls.unwrap_or(later_calls)));
                }
                CacheState::Returning { .. } | CacheState::Passing => return None,
            }
        }
        Some(Keeping { kept, first_seconds, later_calls: fewest_calls.unwrap_or(0) })
    }
}

impl<'a> Machine<'a> {
    /// This machine with `keeper` as its device, keeping those of the `candidates` that make the
    /// operation cheapest; `None` if its own device route is cheaper still. Only `auto` weighs the
    /// first upload: the other modes keep what comes back.
    pub fn keeping(&self, operation: &Operation, keeper: DeviceState<'a>, candidates: &[Candidate]) -> Option<Self> {
        let seconds = |machine: &Self| {
            let (device, price) = (machine.device.ok()?, machine.price(operation).ok()?);
            let share_seconds = if self.rules.mode() == Mode::Auto { device.keeping.share_seconds() } else { 0.0 };
            Some(price.total_seconds / device.speedup + device.queue_seconds + share_seconds)
        };
        let choice = |chosen| {
            let device = DeviceState { keeping: keeper.keeping(operation, chosen)?, ..keeper };
            let machine = Self { device: Ok(device), ..*self };
            Some((machine, seconds(&machine)?))
        };
        // Both together come first, and so win a tie.
        let choices = candidates.chunks_exact(2).chain(candidates.chunks(1)).filter_map(choice);
        let (best, best_seconds) = choices.min_by(|(_, one), (_, other)| one.total_cmp(other))?;
        (best_seconds <= seconds(self)?).then_some(best)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Settings;
    use crate::op::Call;
    use crate::policy::{DeviceModel, DeviceSpeed, HostSpeed, Learning, Rules, Start, decide, gpus};
    use crate::sys::simd::Simd;

    fn returning(later_calls: u32) -> CacheState {
        CacheState::Returning { later_calls }
    }

    /// Asks about a dgemm of 12000 x `n` x 3000 on an H200, whose A and B have these standings.
    fn asked<T>(
        n: usize,
        states: [CacheState; 2],
        mode: &str,
        change: impl for<'a> FnOnce(&mut Machine<'a>, &mut DeviceState<'a>),
        question: impl FnOnce(&Operation, &Machine) -> T,
    ) -> T {
        let call = Call::shaped("dgemm".parse().unwrap(), 12_000, n, 3000);
        let rules = Rules::new(&Settings::parse([("OFFBLAS_MODE", mode)]));
        let model = DeviceModel::new(DeviceSpeed::prior(&gpus::described("H200"), 16), Limits::of_memory(1 << 30));
        let mut plain = Machine::at_rest(&rules, HostSpeed::prior(Simd::Fma, 16), Some(&model), 16);
        let mut keeper = plain.device.unwrap();
        change(&mut plain, &mut keeper);
        let candidate = |operand| Candidate { operand, state: states[operand as usize], matrix: call.block(operand) };
        let keeping = plain.keeping(&Operation::Blas(call), keeper, &[Operand::A, Operand::B].map(candidate));
        question(&Operation::Blas(call), &keeping.unwrap_or(plain))
    }

    fn kept(_: &Operation, machine: &Machine) -> [bool; 2] {
        [Operand::A, Operand::B].map(|operand| machine.device.unwrap().keeping.kept.has(operand))
    }

    #[test]
    fn auto_makes_a_copy_once_enough_later_calls_are_expected() {
        let keeps_a =
            |(later_calls, mode)| asked(32, [returning(later_calls), CacheState::Passing], mode, |_, _| (), kept);
        assert_eq!([(1, "auto"), (9, "auto"), (1, "always")].map(keeps_a), [[false; 2], [true, false], [true, false]]);
    }

    #[test]
    fn a_matrix_that_does_not_fit_is_not_chosen() {
        let chosen = |n| asked(n, [CacheState::Kept, returning(1000)], "auto", |_, _| (), kept);
        assert_eq!([256, 50_000].map(chosen), [[true, true], [true, false]]);
    }

    #[test]
    fn a_call_that_gains_more_from_several_devices_reads_no_copy() {
        fn on_four<'a>(plain: &mut Machine<'a>, keeper: &mut DeviceState<'a>) {
            plain.device = Ok(DeviceState { speedup: 4.0, ..*keeper });
        }
        let keeps_a = |n| asked(n, [CacheState::Kept, CacheState::Passing], "auto", on_four, kept)[0];
        assert_eq!([32, 8000].map(keeps_a), [true, false]);
    }

    #[test]
    fn later_calls_pay_for_the_start_that_a_product_with_a_vector_alone_never_would() {
        fn stopped<'a>(plain: &mut Machine<'a>, keeper: &mut DeviceState<'a>) {
            keeper.readiness = Readiness::Stopped { saved_seconds: 0.0 };
            (plain.device, plain.learning) = (Ok(*keeper), Learning::Active);
        }
        let start = |a| asked(1, [a, CacheState::Passing], "auto", stopped, decide).start;
        assert_eq!(
            [CacheState::Passing, returning(10), returning(50)].map(start),
            [None, None, Some(Start::InBackground)]
        );
    }
}
