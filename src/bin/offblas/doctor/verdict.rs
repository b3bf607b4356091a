//! The one sentence that a diagnosis comes to, and the next step.

use crate::advise::ASK_FOR_ADVICE;
use offblas::facade::{Backend, Diagnosis, Settings, Unusable};

pub struct Verdict {
    pub sentence: String,
    pub next_step: String,
}

impl Verdict {
    pub fn of(diagnosis: &Diagnosis, settings: &Settings) -> Self {
        let says = |sentence: &str, next_step: &str| Self { sentence: sentence.into(), next_step: next_step.into() };
        let selected = diagnosis.backends.iter().find(|state| state.backend == diagnosis.selected);
        if !settings.problems.is_empty() {
            says("A setting is wrong.", "mend what is marked \"wrong\" below, and run this again.")
        } else if let Some((backend, Unusable { cause, cure, .. })) = diagnosis.obstacles.first() {
            says(&format!("Every call stays on the CPU, since {backend} cannot be used: {cause}."), &format!("{cure}."))
        } else if let Some(failed) = diagnosis.checks.iter().find(|check| check.failure.is_some()) {
            let sentence = format!("{} fails its check of {}, which stays on the CPU.", failed.device, failed.routine);
            says(&sentence, "run \"offblas selftest\" to see what else does.")
        } else if let Some(device) = selected.and_then(|state| state.devices.first()) {
            says(
                &format!("offblas is ready to use {}.", device.label()),
                "run your program: offblas run -- python job.py",
            )
        } else if settings.backend == Backend::Cpu {
            says(
                "Every call stays on the CPU, since the back end is set to cpu.",
                "unset OFFBLAS_BACKEND to use a GPU.",
            )
        } else if diagnosis.hidden_gpus > 0 {
            let sentence = "Every call stays on the CPU, since a *_VISIBLE_DEVICES variable hides this machine's GPUs.";
            says(sentence, "unset it, or ask the batch system for a GPU.")
        } else {
            let next_step = format!("ask whether one would help your program:\n{ASK_FOR_ADVICE}");
            says("Linux shows no GPU here, so every call stays on the CPU.", &next_step)
        }
    }
}
