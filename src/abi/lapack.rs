//! The path of a valid LAPACK call: whole to a device's solver or to the caller's LAPACK, or split into
//! routed updates.

use super::binding::Binding;
use super::outcome::{Then, account};
use crate::config::{Mode, settings};
use crate::engine::{Caller, Crew, Pace, signs};
use crate::host::Host;
use crate::lapack::{self, Backing, Info, PanelRoutine};
use crate::op::{Operation, Problem, Task, ValidCall};
use crate::report::Tally;
use crate::route::{self, Reason, SMALL_WORK};
use crate::routine::Entry;
use crate::runtime::tally::{self, Subject, stayed};
use crate::runtime::{self, Driven, Grounds, Inner, Lesson, Served, Signs};
use crate::sys::{self, guest::Guest};
use std::time::Instant;

/// The level-3 calls of one factorisation, on their way through the routing. The recursion runs in
/// the caller's floating-point state, so each method is a guest of its own.
struct Updates<'a> {
    host: &'a Host,
    /// The routine that the program has called.
    entry: Entry,
    /// The smaller side of its matrix.
    order: usize,
    grounds: Grounds,
    total: Tally,
    /// Why the last update to stay on the CPU did, if no tally has the reason.
    reason: Option<Reason>,
}

impl Backing for Updates<'_> {
    fn should_split(&self, panel: &Problem) -> bool {
        let guest = Guest::enter();
        match self.grounds {
            Grounds::Rules | Grounds::Part => runtime::foresee(panel, self.grounds, self.host, &guest).is_ok(),
            Grounds::Chosen => {
                let is_whole_matrix = panel.shorter() == self.order;
                let reaches = runtime::rules().reaches_own_threshold(self.entry, panel) == Some(true);
                is_whole_matrix || reaches && panel.shorter() > runtime::rules().panel
            }
        }
    }

    fn update(&mut self, call: &ValidCall) {
        let (mut guest, on_host) = (Guest::enter(), || self.host.run(call));
        match runtime::serve(call, self.grounds, self.host, &mut guest, on_host) {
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

/// What a call's interface, Fortran's or LAPACKE's, does for it.
pub struct Interface<'a> {
    /// Runs it on the CPU, if there is a routine for that.
    pub forward: Option<&'a dyn Fn()>,
    /// Says whether its workspaces are large enough, and leaves their best lengths in them.
    pub has_room: &'a dyn Fn() -> bool,
    /// Ends a call whose results are in the task.
    pub set_info: &'a dyn Fn(i64),
    /// After `forward`, if that has succeeded: makes a change to the task's outputs, and so to the caller's.
    pub amend: &'a dyn Fn(&dyn Fn()),
}

/// Handles one call.
pub fn handle(binding: &Binding, task: &Task, interface: Interface, guest: &mut Guest) -> Then {
    let Interface { forward, has_room, set_info, amend } = interface;
    let problem = &task.problem;
    let record = |tally| account(binding, || Subject::of(Operation::Lapack(problem)), tally);
    let is_valid = || task.has_sane_pivots() && has_room();
    let (driven, signs) = runtime::drive(task, &binding.host, guest, is_valid);
    let (stays, tally, lesson) = match driven {
        Driven::Done(tally) => {
            set_info(0);
            record(tally);
            return Then::Return;
        }
        Driven::NotWhole(_) if problem.can_recurse() => {
            let foreseen = runtime::foresee(problem, Grounds::Rules, &binding.host, guest);
            (foreseen.err().or_else(|| (!is_valid()).then_some(Reason::Invalid)), None, None)
        }
        Driven::NotWhole(reason) => (Some(reason), None, None),
        Driven::Stays(reason, lesson) => (Some(reason), None, lesson),
        Driven::Faulted(tally) => (Some(Reason::NoDevice), Some(tally), None),
    };
    let inner = Inner::of(problem);
    let (Some(reason), Some(forward)) = (stays, forward) else {
        if !problem.can_recurse() {
            stop_without_lapack(binding.entry);
        }
        let (info, recursed) = inner.during(|| recurse(binding, task, stays, guest));
        set_info(info as i64);
        record(tally.map_or(recursed.clone(), |faulted| Tally { host_seconds: recursed.host_seconds, ..faulted }));
        return Then::Return;
    };
    match tally {
        Some(_) => log::debug!("{problem}: finished on the host, since the device failed"),
        None => log::debug!("{problem}: host, since {reason}"),
    }
    let tally = tally.unwrap_or_else(|| stayed(reason));
    // A small call's inner calls get fixed routes unannounced, which cost it nothing.
    let is_unwatched = route::is_small(&problem.largest_update()) && inner != Inner::OnHost;
    if let Some(target) = binding.target().filter(|_| is_unwatched && lesson.is_none() && signs == Signs::Hosts) {
        record(tally);
        return Then::Jump(target);
    }
    let host_seconds = inner.during(|| timed(forward, lesson, guest));
    if signs == Signs::Devices {
        amend(&|| signs::apply(task, &Crew::new(Pace::QUIET, Caller::Absent)));
    }
    record(Tally { host_seconds, host_flops: problem.flops(), ..tally });
    Then::Return
}

/// Handles a call of a routine that is only timed.
pub fn time(binding: &Binding, sizes: [usize; 3], forward: Option<impl Fn()>, guest: &mut Guest) -> Then {
    let (Some(target), Some(forward)) = (binding.target(), forward) else { stop_without_lapack(binding.entry) };
    let [m, n, _] = sizes.map(|size| size as u64);
    let (subject, tally) = (|| Subject::named(binding.entry, sizes), stayed(Reason::NotRouted));
    let is_small = m.saturating_mul(n).saturating_mul(m.min(n)) < SMALL_WORK;
    if is_small || !settings().reports() || tally::is_enclosed() {
        account(binding, subject, tally);
        return Then::Jump(target);
    }
    account(binding, subject, Tally { host_seconds: timed(forward, None, guest), ..tally });
    Then::Return
}

/// Runs the caller's LAPACK. Gives its time, without that of the inner calls that a device has computed.
fn timed(forward: impl Fn(), lesson: Option<Lesson>, guest: &mut Guest) -> f64 {
    let began = Instant::now();
    let device_seconds = tally::enclosing(|| match lesson {
        Some(lesson) => lesson.learn_from(|| guest.outside(forward)),
        None => guest.outside(forward),
    });
    began.elapsed().as_secs_f64() - device_seconds
}

fn stop_without_lapack(routine: Entry) -> ! {
    sys::stderr::fatal(format_args!(
        "the program called {routine}, and neither it nor this machine has a LAPACK with that. Install one (such as libopenblas0), or set OFFBLAS_HOST to its path."
    ))
}

/// Computes a task by our own recursion.
fn recurse(binding: &Binding, task: &Task, stays: Option<Reason>, guest: &mut Guest) -> (Info, Tally) {
    let panel_routine = panel_routine(binding, &task.problem);
    let (rules, entry, order) = (runtime::rules(), binding.entry, task.problem.shorter());
    let reaches_its_own = rules.reaches_own_threshold(entry, &task.problem) == Some(true);
    let grounds = match rules.mode() {
        Mode::Threshold | Mode::Always if stays.is_none() && reaches_its_own => Grounds::Chosen,
        Mode::Auto if stays.is_none() => Grounds::Part,
        Mode::Never | Mode::Threshold | Mode::Always | Mode::Auto => Grounds::Rules,
    };
    let mut updates = Updates { host: &binding.host, entry, order, grounds, total: Tally::default(), reason: None };
    let (began, mut info) = (Instant::now(), 0);
    let panels_device_seconds =
        tally::enclosing(|| info = guest.outside(|| lapack::run(task, panel_routine, &mut updates)));
    let Tally { host, device, recovered, reasons, .. } = updates.counted(stays);
    let host_seconds = began.elapsed().as_secs_f64() - updates.total.device_seconds - panels_device_seconds;
    let host_flops = (task.problem.flops() - updates.total.device_flops).max(0.0);
    (info, Tally { host, device, recovered, reasons, host_seconds, host_flops, ..updates.total })
}

fn panel_routine(binding: &Binding, problem: &Problem) -> Option<PanelRoutine> {
    let natural = binding.natural.as_ref()?;
    let name = natural.spelling().name(Entry::Lapack(problem.elem, problem.factoring()?.driver()));
    // SAFETY: this is the factoring's routine in the problem's type, from the library whose width the pivots have.
    natural.sibling(&name).map(|function| unsafe { PanelRoutine::new(function) })
}
