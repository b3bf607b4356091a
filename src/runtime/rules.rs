//! The mode and thresholds in force.

use crate::config::{Mode, settings};
use crate::policy::Rules;
use crate::routine::{Entry, Routine};
use once_cell::race::OnceBox;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

/// Those of the environment, as the C API has changed them since.
pub fn rules() -> &'static Rules {
    static RULES: OnceBox<Rules> = OnceBox::new();
    RULES.get_or_init(|| Box::new(Rules::new(settings())))
}

/// What a level-3 call is held against.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Thresholds {
    /// The rules in force.
    InForce,
    /// The same, but for thresholds: it stands for a call that has reached its own.
    Reached,
    /// Nor need it save any least time: it is a part of a call that goes.
    Part,
}

impl Thresholds {
    /// The rules that say so.
    pub fn rules(self) -> &'static Rules {
        static ALWAYS: OnceBox<Rules> = OnceBox::new();
        static ANY_SAVING: OnceBox<Rules> = OnceBox::new();
        let in_mode = |mode| {
            let mut rules = Rules::new(settings());
            rules.least_saving = Some(Duration::ZERO);
            rules.set_mode(mode);
            Box::new(rules)
        };
        match (self, rules().mode()) {
            (Self::Reached | Self::Part, Mode::Threshold) => ALWAYS.get_or_init(|| in_mode(Mode::Always)),
            (Self::Part, Mode::Auto) => ANY_SAVING.get_or_init(|| in_mode(Mode::Auto)),
            (Self::InForce, _) | (Self::Reached, Mode::Auto) | (_, Mode::Never | Mode::Always) => rules(),
        }
    }
}

/// Warns, once for each type, if `routine` goes by a threshold and has none.
pub fn warn_of_missing_threshold(routine: Entry) {
    static WARNED: [AtomicBool; Routine::COUNT] = [const { AtomicBool::new(false) }; Routine::COUNT];
    let gemm = routine.routine().gemm();
    if rules().mode() == Mode::Threshold
        && rules().threshold(routine).is_none()
        && rules().routes(routine)
        && !WARNED[gemm.index()].swap(true, Relaxed)
    {
        let name = gemm.to_string().to_ascii_uppercase();
        log::warn!(
            "the mode is threshold, but neither OFFBLAS_{name}_THRESH nor BLIS_OFFLOAD_{name}_THRESH is set; {routine} stays on the CPU."
        );
    }
}
