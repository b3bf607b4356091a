//! The path of a valid LAPACK call: whole to a device's solver or to the caller's LAPACK, or split into
//! routed updates.

use super::binding::Binding;
use super::host_steps::{Fit, HostSteps};
use super::outcome::{Then, account};
use crate::config::Mode;
use crate::engine::signs;
use crate::host::Host;
use crate::op::{Operation, Problem, Task, ValidCall, ValidOperation};
use crate::pack::CopyPool;
use crate::policy::{self, Reason, SMALL_WORK};
use crate::recursion::{self, Backing, Info, PanelRoutine};
use crate::report::Tally;
use crate::routine::Entry;
use crate::runtime::tally::{self, Subject, stayed};
use crate::runtime::{self, Hooks, Inner, Outcome, Stay, Thresholds};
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
    thresholds: Thresholds,
    total: Tally,
    /// Why the last update of any size to stay on the CPU did.
    reason: Option<Reason>,
}

impl Backing for Updates<'_> {
    fn should_split(&self, panel: &Problem) -> bool {
        let guest = Guest::enter();
        match self.thresholds {
            Thresholds::InForce | Thresholds::Part => {
                runtime::foresee(panel, self.thresholds, self.host, &guest).is_ok()
            }
            Thresholds::Reached => {
                let is_whole_matrix = panel.shorter() == self.order;
                let reaches = runtime::rules().reaches_own_threshold(self.entry, panel) == Some(true);
                is_whole_matrix || reaches && panel.shorter() > runtime::rules().panel
            }
        }
    }

    fn update(&mut self, call: &ValidCall) {
        let mut guest = Guest::enter();
        let tally =
            match runtime::offload(ValidOperation::Blas(*call), self.thresholds, self.host, &mut guest, Hooks::NONE) {
                Outcome::Done(tally) => tally,
                Outcome::Stays(stay) => {
                    stay.log(call.shape());
                    if !policy::is_small(&call.shape()) || self.reason.is_none() {
                        self.reason = Some(stay.reason);
                    }
                    stay.run(call.flops(), &mut guest, || self.host.run(call))
                }
            };
        self.total.add(&tally);
    }
}

impl Updates<'_> {
    /// The one call that they count as. If there is a `stay`, there was no LAPACK to leave it to.
    fn counted(&self, stay: Option<&Stay>) -> Tally {
        if self.total.recovered > 0 || stay.is_some_and(Stay::is_after_fault) {
            Tally { recovered: 1, ..Tally::default() }
        } else if self.total.device > 0 {
            Tally { device: 1, emulated: self.total.emulated.min(1), ..Tally::default() }
        } else {
            // If it was split in the hope of a device, its updates say why none took them.
            stayed(stay.map(|stay| stay.reason).or(self.reason).unwrap_or(Reason::Small))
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
    /// What dqrls goes on to.
    pub fit: Option<Fit>,
}

/// What is to become of a call that no solver has computed.
#[expect(clippy::large_enum_variant, reason = "one lives on the stack for a call, and a box would allocate")]
enum Fallback {
    /// Our recursion cuts it into updates, of which some may go.
    Split,
    /// All of it stays.
    Whole(Stay),
}

impl Fallback {
    fn after(stay: Stay, task: &Task, host: &Host, guest: &Guest, is_valid: impl Fn() -> bool) -> Self {
        let is_only_the_solver = matches!(stay.reason, Reason::NoSolver | Reason::Unsupported | Reason::Untrusted);
        if !is_only_the_solver || stay.is_after_fault() || !task.problem.can_recurse() {
            return Self::Whole(stay);
        }
        match runtime::foresee(&task.problem, Thresholds::InForce, host, guest) {
            Ok(()) if is_valid() => Self::Split,
            Ok(()) => Self::Whole(Reason::Invalid.into()),
            Err(reason) => Self::Whole(reason.into()),
        }
    }
}

/// Handles one call.
pub fn handle(binding: &Binding, task: &Task, interface: Interface, guest: &mut Guest) -> Then {
    let Interface { forward, has_room, set_info, amend, fit } = interface;
    let problem = &task.problem;
    let record = |tally| account(binding, || Subject::of(&Operation::Lapack(*problem)), tally);
    let is_valid = || task.has_sane_pivots() && has_room();
    let outcome = match HostSteps::of(binding, task, fit) {
        Some(steps) => {
            let is_ready = || is_valid().then(|| steps.prepare()).is_some();
            let hooks = Hooks { is_valid: &is_ready, finish: Some(&|| steps.finish()) };
            runtime::offload(
                ValidOperation::Lapack(steps.device_task()),
                Thresholds::InForce,
                &binding.host,
                guest,
                hooks,
            )
        }
        None => Outcome::Stays(Reason::Unsupported.into()),
    };
    let fallback = match outcome {
        Outcome::Done(tally) => {
            set_info(0);
            record(tally);
            return Then::Return;
        }
        Outcome::Stays(stay) => Fallback::after(stay, task, &binding.host, guest, is_valid),
    };
    let inner = Inner::of(problem, if let Fallback::Whole(stay) = &fallback { Some(stay.reason) } else { None });
    let (stay, forward) = match (fallback, forward) {
        (Fallback::Whole(stay), Some(forward)) => (stay, forward),
        (Fallback::Whole(_), None) if !problem.can_recurse() => stop_without_lapack(binding.entry),
        (fallback, _) => {
            let (info, tally) = inner.during(|| recurse(binding, task, &fallback, guest));
            set_info(info as i64);
            record(tally);
            return Then::Return;
        }
    };
    stay.log(problem);
    let needs_signs = stay.stands_in_for_device && problem.has_vectors();
    // A small call's inner calls get fixed routes unannounced, which cost it nothing.
    let is_unwatched = policy::is_small(&problem.largest_update()) && inner <= Inner::Fixed;
    if let Some(target) = binding.target().filter(|_| is_unwatched && !stay.teaches() && !needs_signs) {
        record(stay.tally());
        return Then::Jump(target);
    }
    let tally = inner.during(|| stay.run(problem.flops(), guest, forward));
    if needs_signs {
        amend(&|| signs::apply(task, &CopyPool::alone()));
    }
    record(tally);
    Then::Return
}

/// Handles a call of a routine that is only timed.
pub fn time(binding: &Binding, sizes: [usize; 3], forward: Option<impl Fn()>, guest: &mut Guest) -> Then {
    let (Some(target), Some(forward)) = (binding.target(), forward) else { stop_without_lapack(binding.entry) };
    let [m, n, _] = sizes.map(|size| size as u64);
    let (subject, stay) = (|| Subject::named(binding.entry, sizes), Stay::from(Reason::NotRouted));
    let is_small = m.saturating_mul(n).saturating_mul(m.min(n)) < SMALL_WORK;
    if is_small || !tally::is_wanted() || tally::is_enclosed() {
        account(binding, subject, stay.tally());
        return Then::Jump(target);
    }
    account(binding, subject, stay.run(0.0, guest, forward));
    Then::Return
}

fn stop_without_lapack(routine: Entry) -> ! {
    sys::stderr::fatal(format_args!(
        "the program called {routine}, and neither it nor this machine has a LAPACK with that. Install one (such as libopenblas0), or set OFFBLAS_HOST to its path."
    ))
}

/// Computes a task by our own recursion.
fn recurse(binding: &Binding, task: &Task, fallback: &Fallback, guest: &mut Guest) -> (Info, Tally) {
    let stay = if let Fallback::Whole(stay) = fallback { Some(stay) } else { None };
    let panel_routine = panel_routine(binding, &task.problem);
    let (rules, entry, order) = (runtime::rules(), binding.entry, task.problem.shorter());
    let reaches_its_own = rules.reaches_own_threshold(entry, &task.problem) == Some(true);
    let thresholds = match rules.mode() {
        Mode::Threshold | Mode::Always if stay.is_none() && reaches_its_own => Thresholds::Reached,
        Mode::Auto if stay.is_none() => Thresholds::Part,
        Mode::Never | Mode::Threshold | Mode::Always | Mode::Auto => Thresholds::InForce,
    };
    let mut updates = Updates { host: &binding.host, entry, order, thresholds, total: Tally::default(), reason: None };
    let (began, mut info) = (Instant::now(), 0);
    let panels_device_seconds =
        tally::enclosing(|| info = guest.outside(|| recursion::run(task, panel_routine, &mut updates)));
    let Tally { host, device, recovered, reasons, .. } = updates.counted(stay);
    let host_seconds = began.elapsed().as_secs_f64() - updates.total.device_seconds - panels_device_seconds;
    let host_flops = (task.problem.flops() - updates.total.device_flops).max(0.0);
    let emulated = updates.total.emulated.min(device);
    (info, Tally { host, device, recovered, emulated, reasons, host_seconds, host_flops, ..updates.total })
}

fn panel_routine(binding: &Binding, problem: &Problem) -> Option<PanelRoutine> {
    let natural = binding.natural.as_ref()?;
    let name = natural.spelling().name(Entry::Lapack(problem.elem, problem.factoring()?.kind()));
    // SAFETY: this is the factoring's routine in the problem's type, from the library whose width the pivots have.
    natural.sibling(&name).map(|function| unsafe { PanelRoutine::new(function) })
}
