//! A device that is in a device process.
//!
//! Work is queued without waiting for an answer, and its success is read from the channel. So a small product makes no
//! round trip at all.

use super::message::{NewStaging, NotOpened, Opening, Quota, Request, SolverDescription};
use super::port::{Ended, Port};
use super::process::Ending;
use super::supervisor::{Generation, SolverRoutine, Supervisor, Suspect};
use super::{command, quota};
use crate::config::{Backend, Settings};
use crate::device::{
    Device, Event, Fault, HostAddress, Info, NoEmulation, Progress, RawBuffer, Resumed, Solved, Solver, StreamOpener,
    Transfer, Unusable, Work, rocm,
};
use crate::op::SolverCall;
use crate::plan::{PerQueue, Queue, View};
use crate::routine::{Kind, Routine, Width};
use crate::sys::lock;
use crate::sys::shared_memory::SharedMemory;
use crate::sys::spawn::Command;
use serde::de::DeserializeOwned;
use std::cell::OnceCell;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

const CURE_FOR_NO_PROCESS: &str = "let the job start a process (see \"ulimit -u\" and its sandbox), keep liboffblas.so in its \
                                   place while the job runs, or set OFFBLAS_ISOLATE=0";

/// A device that a device process has found.
pub struct Listed {
    /// What it is.
    pub info: Info,
    index: usize,
    command: Arc<Command>,
    /// The process that has listed it. The first device to be opened takes that over, and any other gets its own.
    lister: Arc<Mutex<Option<Arc<Supervisor>>>>,
}

/// Starts a device process for a back end, and lists its devices.
pub fn list(backend: Backend, settings: &Settings) -> Result<Vec<Listed>, Unusable> {
    let command = command::for_backend(backend, settings).map_err(|cause| Unusable::new(cause, CURE_FOR_NO_PROCESS))?;
    let command = Arc::new(command);
    let supervisor = Supervisor::start(command.clone());
    let first = supervisor.current();
    let infos: Result<Vec<Info>, Unusable> = match first.ask(Request::List) {
        Ok(answer) => answer.map_err(|fault| Unusable::new(fault, CURE_FOR_NO_PROCESS))?,
        Err(Ended) => return Err(explain_end(&first, backend, settings)),
    };
    let lister = Arc::new(Mutex::new(Some(supervisor)));
    let listed = |(index, info): (_, Info)| Listed {
        info: info.under(settings),
        index,
        command: command.clone(),
        lister: lister.clone(),
    };
    Ok(infos?.into_iter().enumerate().map(listed).collect())
}

/// For a process that has ended before it opened a device.
fn explain_end(generation: &Generation, backend: Backend, settings: &Settings) -> Unusable {
    let cure = match generation.process.ending() {
        Some(Ending::Crashed { .. }) if backend == Backend::Rocm => rocm::cure_for_no_kernels(settings),
        Some(Ending::Crashed { .. } | Ending::Hung(_)) => {
            "update the GPU's driver and libraries, or name another back end".into()
        }
        Some(Ending::NotStarted(_) | Ending::Vanished | Ending::Dismissed) | None => CURE_FOR_NO_PROCESS.into(),
    };
    Unusable { is_death: true, ..Unusable::new(generation.process.obituary(None), cure) }
}

/// A device that has been opened in its process.
pub struct Connected {
    /// Its first stream worker.
    pub device: Box<dyn Device>,
    /// What looks after that process.
    pub supervisor: Arc<Supervisor>,
    /// It is to plan for one part in this many of the memory.
    pub sharers: usize,
}

impl Listed {
    /// Opens it.
    pub fn open(self, settings: &Settings) -> Result<Connected, NotOpened> {
        let supervisor = lock(&self.lister).take().unwrap_or_else(|| Supervisor::start(self.command));
        let (generation, quota) = (supervisor.current(), quota::of_this_process(settings));
        let (session, opening) = Session::open(&generation, self.index, quota)
            .map_err(|Ended| NotOpened::Unusable(explain_end(&generation, self.info.backend, settings)))??;
        let quota = match quota {
            Quota::Enforced { job } | Quota::Counted { job } => Quota::Counted { job },
            Quota::Exempt => Quota::Exempt,
        };
        let target = Target {
            supervisor: supervisor.clone(),
            index: self.index,
            quota,
            has_more_streams: opening.has_more_streams,
            emulation: opening.emulation,
        };
        Ok(Connected { device: Box::new(Proxy { target, session }), supervisor, sharers: opening.sharers })
    }
}

/// What it takes to open a device again.
#[derive(Clone)]
struct Target {
    supervisor: Arc<Supervisor>,
    index: usize,
    quota: Quota,
    has_more_streams: bool,
    emulation: Result<(), NoEmulation>,
}

impl Target {
    /// Opens a stream worker in the current process.
    fn open(&self) -> Result<Session, Fault> {
        let generation = self.supervisor.current();
        match Session::open(&generation, self.index, self.quota) {
            Ok(Ok((session, _))) => Ok(session),
            Ok(Err(NotOpened::Unusable(unusable))) => Err(Fault::Lost(unusable.cause)),
            Ok(Err(NotOpened::Crowded)) => Err(Fault::Lost("there is no room on it".into())),
            Err(Ended) => Err(self.supervisor.death_of(&generation, None)),
        }
    }
}

/// Staging, and where the device process has it.
struct Staging {
    memory: SharedMemory,
    there: HostAddress,
}

/// What ends with the process.
struct Session {
    generation: Arc<Generation>,
    port: Port,
    staging: Vec<Staging>,
    /// The queue of each event since the last drain, and the number of the first of those.
    events: Vec<Queue>,
    first_event: usize,
    /// The kernel that is least likely to be sound of those that may be running, and the last event of any.
    running: Option<(Routine, Event)>,
    solver: Option<SolverDescription>,
    death: OnceCell<Fault>,
}

impl Session {
    fn open(
        generation: &Arc<Generation>,
        index: usize,
        quota: Quota,
    ) -> Result<Result<(Self, Opening), NotOpened>, Ended> {
        let refused = |fault: Fault| NotOpened::Unusable(Unusable::new(fault, CURE_FOR_NO_PROCESS));
        let mut port = match generation.ask(Request::NewChannel)? {
            Ok(id) => Port::connect(&generation.process, id)?,
            Err(fault) => return Ok(Err(refused(fault))),
        };
        let opening = port.ask(Request::Open { index, quota })?.unwrap_or_else(|fault| Err(refused(fault)));
        let (generation, staging, events) = (generation.clone(), Vec::new(), Vec::new());
        let session = Self {
            generation,
            port,
            staging,
            events,
            first_event: 0,
            running: None,
            solver: None,
            death: OnceCell::new(),
        };
        Ok(opening.map(|opening| (session, opening)))
    }

    fn queue_of(&self, event: Event) -> Queue {
        self.events[event.0 - self.first_event]
    }

    fn has_succeeded(&self, event: Event) -> bool {
        self.port.channel.has_succeeded(self.queue_of(event), event)
    }

    /// The device process's address for a byte of staging.
    fn there(&self, here: HostAddress) -> HostAddress {
        let address = here.as_ptr() as usize;
        let staging = self.staging.iter().find(|staging| staging.memory.span().contains(&address));
        staging
            .map(|staging| staging.there.plus(address - staging.memory.span().start))
            .expect("it is within the staging")
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let _ = self.port.post(Request::Close);
    }
}

struct Proxy {
    target: Target,
    session: Session,
}

impl Proxy {
    /// The first step to meet the process's end knows best what was running.
    fn death(&self, suspect: Option<Suspect>) -> Fault {
        let running = self.session.running.filter(|&(_, last)| !self.session.has_succeeded(last));
        let suspect = suspect.or(running.map(|(kernel, _)| Suspect::Kernel(kernel)));
        self.session.death.get_or_init(|| self.target.supervisor.death_of(&self.session.generation, suspect)).clone()
    }

    fn ask<T: DeserializeOwned>(&mut self, request: Request) -> Result<T, Fault> {
        self.session.port.ask(request).map_err(|Ended| self.death(None))?
    }

    fn post(&mut self, request: Request) -> Result<(), Fault> {
        self.session.port.post(request).map_err(|Ended| self.death(None))
    }

    fn ask_solver<T: DeserializeOwned>(
        &mut self,
        routine: Option<SolverRoutine>,
        request: Request,
    ) -> Result<T, Fault> {
        self.target.supervisor.admit_solver(routine)?;
        // A process that has died already did not die of the solver.
        self.check_alive()?;
        self.session.port.ask(request).map_err(|Ended| self.death(Some(Suspect::Solver(routine))))?
    }

    fn check_alive(&self) -> Result<(), Fault> {
        if self.session.port.process.has_ended() { Err(self.death(None)) } else { Ok(()) }
    }

    fn description(&self) -> &SolverDescription {
        self.session.solver.as_ref().expect("it is a solver only once that has been opened")
    }
}

fn routine_of(call: &SolverCall<View<RawBuffer>>) -> Option<SolverRoutine> {
    Some((call.elem, std::mem::discriminant(&call.placed(drop).primitive)))
}

impl Device for Proxy {
    fn resume(&mut self) -> Result<Resumed, Fault> {
        if !self.session.port.process.has_ended() {
            return Ok(Resumed::Intact);
        }
        self.session = self.target.open()?;
        Ok(Resumed::AfterReset)
    }

    fn set_patience(&mut self, spin: Duration) {
        self.session.port.channel.set_patience(spin);
    }

    fn remote_core_seconds(&self) -> f64 {
        self.session.port.channel.core_seconds()
    }

    fn emulation(&self) -> Result<(), NoEmulation> {
        self.target.emulation
    }

    fn free_bytes(&mut self) -> Option<usize> {
        self.ask(Request::FreeBytes).ok()?
    }

    fn allocate(&mut self, bytes: usize) -> Result<RawBuffer, Fault> {
        self.ask(Request::Allocate { bytes })
    }

    unsafe fn release(&mut self, buffer: RawBuffer) {
        let _: Result<(), _> = self.ask(Request::Release(buffer));
    }

    fn allocate_staging(&mut self, bytes: usize) -> Result<HostAddress, Fault> {
        let NewStaging { memory, start } = self.ask(Request::AllocateStaging { bytes })?;
        match self.session.port.process.claim(memory).ok_or_else(|| self.death(None))? {
            Ok(memory) if memory.span().len() >= bytes => {
                let here = HostAddress::new(memory.span().start);
                self.session.staging.push(Staging { memory, there: start });
                Ok(here)
            }
            Ok(_) | Err(_) => {
                self.ask::<()>(Request::ReleaseStaging(start)).and(Err(Fault::OutOfMemory("mapping staging".into())))
            }
        }
    }

    unsafe fn release_staging(&mut self, staging: HostAddress) {
        let there = self.session.there(staging);
        self.session.staging.retain(|staging| staging.there != there);
        let _: Result<(), _> = self.ask(Request::ReleaseStaging(there));
    }

    fn stream_opener(&self) -> Option<StreamOpener> {
        let target = self.target.has_more_streams.then(|| self.target.clone())?;
        Some(Arc::new(move || Ok(Box::new(Self { session: target.open()?, target: target.clone() }))))
    }

    fn solver(&mut self) -> Result<&mut dyn Solver, Fault> {
        if self.session.solver.is_none() {
            self.session.solver = Some(self.ask_solver(None, Request::OpenSolver)?);
        }
        Ok(self)
    }

    unsafe fn submit(&mut self, work: Work, after: &[Event]) -> Result<Event, Fault> {
        self.check_alive()?;
        let (there, kernel) = match work {
            Work::Staged(copy) => (Work::Staged(Transfer { staging: self.session.there(copy.staging), ..copy }), None),
            Work::Direct(_) => return Err(Fault::no_direct_copies()),
            Work::Kernel(call) => (work, Some(call.routine)),
            Work::Emulated(gemm) => (work, Some(gemm.call.routine)),
            Work::Batched(batch) => (work, Some(batch.first.routine)),
        };
        let mut last = PerQueue::<Option<Event>>::default();
        for &event in after {
            let last = &mut last[self.session.queue_of(event)];
            *last = Some(last.filter(|last| last.0 > event.0).unwrap_or(event));
        }
        self.post(Request::Submit { work: there, after: last })?;
        let Session { events, first_event, running, .. } = &mut self.session;
        let event = Event(*first_event + events.len());
        events.push(work.queue());
        if let Some(kernel) = kernel {
            // A trsm or trmm comes with gemms, which have run far more often.
            let rarer = running.map(|(earlier, _)| earlier).filter(|_| kernel.kind == Kind::Gemm);
            *running = Some((rarer.filter(|earlier| earlier.kind != Kind::Gemm).unwrap_or(kernel), event));
        }
        Ok(event)
    }

    fn poll(&mut self, event: Event) -> Progress {
        if self.session.has_succeeded(event) {
            Progress::Over
        } else if self.session.port.channel.is_current() {
            Progress::Pending
        } else {
            Progress::Unknown
        }
    }

    fn wait(&mut self, event: Event) -> Result<(), Fault> {
        if self.session.has_succeeded(event) { Ok(()) } else { self.ask(Request::Wait(event)) }
    }

    fn drain(&mut self) -> Result<(), Fault> {
        let Session { first_event, ref events, .. } = self.session;
        let next_event = first_event + events.len();
        let is_idle = (first_event..next_event).all(|number| self.session.has_succeeded(Event(number)));
        let drained = if is_idle { self.post(Request::Forget) } else { self.ask(Request::Drain) };
        self.session.events.clear();
        (self.session.first_event, self.session.running) = (next_event, None);
        drained
    }
}

impl Solver for Proxy {
    fn file(&self) -> &Path {
        self.description().file.as_ref()
    }

    fn pivot_width(&self) -> Width {
        self.description().pivot_width
    }

    fn workspace_bytes(&mut self, call: &SolverCall<View<RawBuffer>>) -> Result<usize, Fault> {
        self.ask_solver(routine_of(call), Request::Workspace(*call))
    }

    unsafe fn run(&mut self, call: &SolverCall<View<RawBuffer>>, workspace: RawBuffer) -> Result<Solved, Fault> {
        let solved = self.ask_solver(routine_of(call), Request::Solve { call: *call, workspace })?;
        self.target.supervisor.note_that_the_solver_works();
        Ok(solved)
    }
}
