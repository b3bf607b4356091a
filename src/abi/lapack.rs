//! The path of a valid LAPACK call: whole to the caller's LAPACK, or split into routed updates.

use super::binding::Binding;
use super::outcome::{Then, account};
use crate::config::settings;
use crate::host::Host;
use crate::lapack::{self, Backing, Info, PanelRoutine, Task};
use crate::op::{Operation, Problem, ValidCall};
use crate::report::Tally;
use crate::route::{self, Reason};
use crate::routine::Entry;
use crate::runtime::tally::{self, Subject, stayed};
use crate::runtime::{self, Served};
use crate::sys::guest::Guest;
use std::time::Instant;

/// The level-3 calls of one factorisation, on their way through the routing. The recursion runs in
/// the caller's floating-point state, so each method is a guest of its own.
struct Updates<'a> {
    host: &'a Host,
    total: Tally,
    /// Why the last update to stay on the CPU did, if no tally has the reason.
    reason: Option<Reason>,
}

impl Backing for Updates<'_> {
    fn should_split(&self, panel: &Problem) -> bool {
        runtime::foresee(panel, self.host, &Guest::enter()).is_ok()
    }

    fn update(&mut self, call: &ValidCall) {
        let (mut guest, on_host) = (Guest::enter(), || self.host.run(call));
        match runtime::serve(call, self.host, &mut guest, on_host) {
            Served::Done(tally) => self.total.add(&tally),
            Served::Stays(reason) => {
                self.reason = Some(reason);
                guest.outside(on_host);
            }
        }
    }
}

impl Updates<'_> {
    /// The one call that they count as. It was foreseen to stay for the reason in `stays`, if any.
    fn counted(&self, stays: Option<Reason>) -> Tally {
        let commonest = self.total.reasons.iter().max_by_key(|(_, count)| **count);
        if self.total.recovered > 0 {
            Tally { recovered: 1, ..Tally::default() }
        } else if self.total.device > 0 {
            Tally { device: 1, ..Tally::default() }
        } else if let (None, Some((reason, _))) = (stays, commonest) {
            // It was split in the hope of a device, and its updates say why none took them.
            Tally { host: 1, reasons: [(reason.clone(), 1)].into(), ..Tally::default() }
        } else {
            stayed(stays.or(self.reason).unwrap_or(Reason::Small))
        }
    }
}

/// Handles one call. `forward` runs it on the binding's target, if there is one.
pub fn handle(
    binding: &Binding,
    task: &Task,
    forward: Option<impl Fn()>,
    set_info: impl Fn(i64),
    guest: &mut Guest,
) -> Then {
    let (problem, operation) = (&task.problem, Operation::Lapack(&task.problem));
    let record = |tally| account(binding, Subject::of(operation), tally);
    let foreseen = runtime::foresee(problem, &binding.host, guest);
    let stays = foreseen.err().or_else(|| (!task.has_sane_pivots()).then_some(Reason::Invalid));
    let (Some(reason), Some(target), Some(forward)) = (stays, binding.target(), forward) else {
        let (info, tally) = recurse(binding, task, stays, guest);
        set_info(info as i64);
        record(tally);
        return Then::Return;
    };
    log::debug!("{} {}x{}: host, since {reason}", binding.entry, problem.m, problem.n);
    if !settings().reports() || route::is_small(&problem.largest_update()) || tally::is_enclosed() {
        record(stayed(reason));
        return Then::Jump(target);
    }
    let began = Instant::now();
    let device_seconds = tally::enclosing(|| guest.outside(forward));
    let host_seconds = began.elapsed().as_secs_f64() - device_seconds;
    record(Tally { host_seconds, host_flops: problem.flops(), ..stayed(reason) });
    Then::Return
}

/// Computes a task by our own recursion.
fn recurse(binding: &Binding, task: &Task, stays: Option<Reason>, guest: &mut Guest) -> (Info, Tally) {
    let panel_routine = panel_routine(binding, &task.problem);
    let mut updates = Updates { host: &binding.host, total: Tally::default(), reason: None };
    let (began, mut info) = (Instant::now(), 0);
    let panels_device_seconds =
        tally::enclosing(|| info = guest.outside(|| lapack::run(task, panel_routine, &mut updates)));
    let Tally { host, device, recovered, reasons, .. } = updates.counted(stays);
    let host_seconds = began.elapsed().as_secs_f64() - updates.total.device_seconds - panels_device_seconds;
    let host_flops = (task.problem.flops() - updates.total.device_flops).max(0.0);
    (info, Tally { host, device, recovered, reasons, host_seconds, host_flops, ..updates.total })
}

fn panel_routine(binding: &Binding, problem: &Problem) -> Option<PanelRoutine> {
    let name = binding.spelling.name(Entry::Lapack(problem.elem, problem.factoring()?.driver()));
    // SAFETY: this is the factoring's routine in the problem's type, from the library whose width the pivots have.
    binding.natural.as_ref()?.sibling(&name).map(|function| unsafe { PanelRoutine::new(function) })
}
