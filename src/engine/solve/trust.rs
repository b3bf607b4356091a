//! What the first uses of one device's solver have shown.

use super::declined::{Declined, Unsolved};
use crate::op::Problem;
use crate::solve::{self, Method};
use crate::sys::lock;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

struct Finding {
    miniature: Problem,
    method: Method,
    verdict: Result<(), Declined>,
}

/// Each program is checked once, on a miniature of the first problem that needs it.
pub struct Trust {
    /// The device's, for messages.
    label: String,
    has_no_solver: AtomicBool,
    findings: Mutex<Vec<Finding>>,
}

impl Trust {
    /// Of a device whose solver has not been asked for.
    pub fn new(label: &str) -> Self {
        Self { label: label.into(), has_no_solver: AtomicBool::new(false), findings: Mutex::default() }
    }

    /// Whether the solver may be able to compute `problem`, for all that is known.
    pub fn allows(&self, problem: &Problem) -> bool {
        let miniature = solve::miniature(problem);
        let mut verdicts = Method::all_for(problem).iter().map(|&method| self.found(&miniature, method));
        !self.has_no_solver.load(Relaxed)
            && verdicts.clone().all(|verdict| verdict != Some(Err(Declined::Untrusted)))
            && verdicts.any(|verdict| verdict != Some(Err(Declined::Lacking)))
    }

    /// How many first uses there have been.
    pub fn first_uses(&self) -> usize {
        lock(&self.findings).len()
    }

    fn found(&self, miniature: &Problem, method: Method) -> Option<Result<(), Declined>> {
        let findings = lock(&self.findings);
        findings
            .iter()
            .find(|finding| (&finding.miniature, finding.method) == (miniature, method))
            .map(|found| found.verdict)
    }

    pub(super) fn note_no_solver(&self, cause: &str) -> Declined {
        if !self.has_no_solver.swap(true, Relaxed) {
            log::info!("{} has no solver: {cause}", self.label);
        }
        Declined::NoSolver
    }

    /// Whether a problem's program can be trusted. If that is not known, `passes` runs it on a miniature.
    pub(super) fn verdict(
        &self,
        problem: &Problem,
        method: Method,
        passes: impl FnOnce(&Problem) -> Result<bool, Unsolved>,
    ) -> Result<(), Unsolved> {
        let miniature = solve::miniature(problem);
        if let Some(verdict) = self.found(&miniature, method) {
            return Ok(verdict?);
        }
        let verdict = match passes(&miniature) {
            Ok(true) => Ok(()),
            Ok(false) => Err(Declined::Untrusted),
            Err(Unsolved::Declined(Declined::Lacking)) => Err(Declined::Lacking),
            Err(passing) => return Err(passing),
        };
        if verdict == Err(Declined::Untrusted) && self.allows(problem) {
            let (label, routine) = (&self.label, problem.entry());
            log::warn!(
                "on {label}, {routine} answers wrongly, or with too little precision; not using the solver for it."
            );
        }
        lock(&self.findings).push(Finding { miniature, method, verdict });
        Ok(verdict?)
    }
}
