//! The mode and thresholds in force.

use crate::config::{Mode, settings};
use crate::route::Rules;
use crate::routine::Routine;
use once_cell::race::OnceBox;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Those of the environment, as the C API has changed them since.
pub fn rules() -> &'static Rules {
    static RULES: OnceBox<Rules> = OnceBox::new();
    RULES.get_or_init(|| Box::new(Rules::new(settings())))
}

/// Warns, once for each type, if `routine` goes by a threshold and has none.
pub fn warn_of_missing_threshold(routine: Routine) {
    static WARNED: [AtomicBool; Routine::COUNT] = [const { AtomicBool::new(false) }; Routine::COUNT];
    let gemm = routine.gemm();
    if rules().mode() == Mode::Threshold
        && rules().threshold(routine).is_none()
        && !WARNED[gemm.index()].swap(true, Relaxed)
    {
        let name = gemm.to_string().to_ascii_uppercase();
        log::warn!(
            "the mode is threshold, but neither OFFBLAS_{name}_THRESH nor BLIS_OFFLOAD_{name}_THRESH is set; {routine} stays on the CPU."
        );
    }
}
