//! The processes of one device, one after another.

use super::message::{MemoryId, Request};
use super::port::{Ended, Port};
use super::process::{Ending, Process};
use crate::device::{Death, Fault};
use crate::op::Primitive;
use crate::routine::{Elem, Routine};
use crate::sys::lock;
use crate::sys::process::PerProcess;
use crate::sys::spawn::Command;
use serde::de::DeserializeOwned;
use std::mem::Discriminant;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

/// After so many processes have died, the device is given up.
const MOST_PROCESSES: usize = 4;

static ALL: PerProcess<Mutex<Vec<Weak<Supervisor>>>> = PerProcess::new(Mutex::default);

/// One routine of a solver, in one type.
pub type SolverRoutine = (Elem, Discriminant<Primitive<()>>);

/// What is blamed if the process crashes.
#[derive(Clone, Copy)]
pub enum Suspect {
    Kernel(Routine),
    /// Without a routine, the solver is being loaded.
    Solver(Option<SolverRoutine>),
}

/// One of a device's processes.
pub struct Generation {
    /// Counted from 1.
    pub number: usize,
    pub process: Arc<Process>,
    /// The first channel, once it has been used.
    control: Mutex<Option<Port>>,
}

impl Generation {
    fn start(number: usize, command: &Arc<Command>) -> Arc<Self> {
        Arc::new(Self { number, process: Process::start(command), control: Mutex::default() })
    }

    /// Asks on the first channel.
    pub fn ask<T: DeserializeOwned>(&self, request: Request) -> Result<Result<T, Fault>, Ended> {
        let mut control = lock(&self.control);
        let port = match control.take() {
            Some(port) => port,
            None => Port::connect(&self.process, MemoryId::FIRST_CHANNEL)?,
        };
        control.insert(port).ask(request)
    }
}

/// What crashes have shown of the solver.
#[derive(Default)]
struct SolverRecord {
    has_worked: bool,
    is_barred: bool,
    barred_routines: Vec<SolverRoutine>,
}

struct State {
    current: Arc<Generation>,
    /// The highest number that a process may have.
    allowed: usize,
    solver: SolverRecord,
}

/// It ends the current one when it is dropped.
pub struct Supervisor {
    command: Arc<Command>,
    state: Mutex<State>,
}

impl Supervisor {
    /// Starts the first.
    pub(super) fn start(command: Arc<Command>) -> Arc<Self> {
        let state = State { current: Generation::start(1, &command), allowed: 1, solver: SolverRecord::default() };
        let supervisor = Arc::new(Self { command, state: Mutex::new(state) });
        lock(ALL.get()).push(Arc::downgrade(&supervisor));
        supervisor
    }

    /// The current one, which is started now if the last has died and another has been allowed.
    pub(super) fn current(&self) -> Arc<Generation> {
        let mut state = lock(&self.state);
        if state.current.number < state.allowed {
            state.current = Generation::start(state.allowed, &self.command);
        }
        state.current.clone()
    }

    /// The fault of a process that has ended. A solver that has crashed it is barred: all of it, if it has never
    /// worked, as when it was not built for the card.
    pub(super) fn death_of(&self, generation: &Generation, suspect: Option<Suspect>) -> Fault {
        let has_crashed = matches!(generation.process.ending(), Some(Ending::Crashed { .. }));
        let (place, kernel) = match suspect.filter(|_| has_crashed) {
            None => (None, None),
            Some(Suspect::Kernel(kernel)) => (Some(kernel.to_string()), Some(kernel)),
            Some(Suspect::Solver(routine)) => {
                let solver = &mut lock(&self.state).solver;
                solver.is_barred |= routine.is_none() || !solver.has_worked;
                solver.barred_routines.extend(routine);
                (Some("the vendor's LAPACK".into()), None)
            }
        };
        Fault::Died(Death { number: generation.number, cause: generation.process.obituary(place.as_deref()), kernel })
    }

    /// Refuses the solver, or one of its routines, if that has crashed a process.
    pub(super) fn admit_solver(&self, routine: Option<SolverRoutine>) -> Result<(), Fault> {
        let solver = &lock(&self.state).solver;
        if solver.is_barred || routine.is_some_and(|routine| solver.barred_routines.contains(&routine)) {
            return Err(Fault::Unsupported("it has crashed the device process".into()));
        }
        Ok(())
    }

    pub(super) fn note_that_the_solver_works(&self) {
        lock(&self.state).solver.has_worked = true;
    }

    /// Whether there is a process now.
    pub fn is_running(&self) -> bool {
        !lock(&self.state).current.process.has_ended()
    }

    /// Lets the next call start another in the place of one that has died. Says no if there have been too many.
    pub fn allow_another(&self, death: &Death) -> bool {
        let mut state = lock(&self.state);
        if state.allowed == death.number && death.number < MOST_PROCESSES {
            state.allowed += 1;
        }
        state.allowed > death.number
    }

    /// Kills the current one, which has given no answer for so long. Says no if it had ended already.
    pub fn end_as_hung(&self, silence: Duration) -> bool {
        let process = lock(&self.state).current.process.clone();
        let was_running = !process.has_ended();
        process.end(Ending::Hung(silence));
        was_running
    }

    /// Kills the current one, and allows no other. That frees all that it holds of the device.
    pub fn dismiss(&self) {
        let mut state = lock(&self.state);
        state.allowed = 0;
        state.current.process.end(Ending::Dismissed);
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        self.dismiss();
    }
}

/// Dismisses every device process of this one.
pub fn end_all() {
    let all = std::mem::take(&mut *lock(ALL.get()));
    all.iter().filter_map(Weak::upgrade).for_each(|supervisor| supervisor.dismiss());
}
