//! Making the plan of any operation, and remembering it from its pricing to its run.

use super::limits::Limits;
use super::step::Requirement;
use super::variant::Variant;
use super::whole::Plan;
use super::{batch, lapack, schedule};
use crate::op::Operation;
use crate::sys::lock;
use std::sync::{Arc, Mutex};

/// So many plans are remembered: each of several threads may go round a few shapes.
const MOST_PLANS: usize = 32;
/// A longer plan takes much memory, and little time to make against its run. Only the last is remembered.
const MOST_REMEMBERED_STEPS: usize = 1000;

impl Plan {
    /// Plans an operation that is not empty, or one of the [`parts`](super::parts()) of a level-3 call. `None` if the
    /// limits are too tight for it.
    pub fn new(operation: &Operation, limits: &Limits, variant: Variant) -> Option<Self> {
        let mut plan = Self::empty(operation.clone(), variant);
        if limits.flushes_subnormals && !operation.entry().elem().is_double() {
            plan.require(Requirement::NoUnderflow);
        }
        match operation {
            Operation::Blas(call) => schedule::write(&mut plan, call, limits)?,
            Operation::Lapack(problem) => lapack::write(&mut plan, problem, limits)?,
            Operation::Batch(shape) => batch::write(&mut plan, shape, limits),
        }
        (plan.workspace_bytes <= limits.workspace_bytes()).then_some(plan)
    }
}

/// The plans of one device. The cost model and the engine ask the same planner, so a call is planned once.
pub struct Planner {
    limits: Limits,
    /// The one that was used last comes last.
    recent: Mutex<Vec<Arc<Plan>>>,
}

impl Planner {
    /// For a device that usually has these limits.
    pub fn new(limits: Limits) -> Self {
        Self { limits, recent: Mutex::default() }
    }

    /// Those limits.
    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    /// The plan within them. One within tighter limits is never priced and may be very long, so it is not made here.
    pub fn plan(&self, operation: &Operation, variant: Variant) -> Option<Arc<Plan>> {
        let is_it = |plan: &Arc<Plan>| (plan.variant, &plan.operation) == (variant, operation);
        let mut recent = lock(&self.recent);
        if let Some(index) = recent.iter().rposition(is_it) {
            recent[index..].rotate_left(1);
            return recent.last().cloned();
        }
        drop(recent);
        let plan = Arc::new(Plan::new(operation, &self.limits, variant)?);
        let mut recent = lock(&self.recent);
        recent.retain(|older| older.steps.len() <= MOST_REMEMBERED_STEPS);
        if recent.len() == MOST_PLANS {
            recent.remove(0);
        }
        recent.push(plan.clone());
        Some(plan)
    }
}
