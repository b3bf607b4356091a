//! The threads that own a device.
//!
//! No vendor code runs on a thread of the program, so its stack size, signal mask, floating-point
//! state and current GPU context are safe, and a device that hangs can be left behind.

use super::activity;
use super::cost_model::cost_model;
use super::fixed::FixedDevice;
use super::job::{Completion, Content, Job};
use super::stream_workers::{Placed, StreamWorkers};
use crate::cache::{CacheState, Lookup};
use crate::config::{DEFAULT_IDLE, settings};
use crate::device::remote::Supervisor;
use crate::device::select::Opened;
use crate::device::{Death, Fault, Info, StreamOpener};
use crate::engine::{self, Common, CopyTrial, Engine, Release, Sizing, Stop, TransferStats};
use crate::op::{Operation, Problem};
use crate::pack::CopyPool;
use crate::policy::{DeviceModel, first_use_seconds};
use crate::routine::{Entry, Routine};
use crate::sys::stopwatch::Stopwatch;
use crate::sys::{cores, threads};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// After a call, its thread stays awake for this long, since calls come in runs.
const LINGER: Duration = Duration::from_micros(200);
/// A thread with nothing to free sleeps for this long at a time.
const LONG_SLEEP: Duration = Duration::from_secs(24 * 3600);
/// Even on one core, a second stream worker packs while the first waits for the device.
const LEAST_STREAM_WORKERS: usize = 2;

/// A set without a lock.
struct RoutineSet([AtomicBool; Entry::COUNT]);

impl RoutineSet {
    fn new() -> Self {
        Self([const { AtomicBool::new(false) }; Entry::COUNT])
    }

    fn has(&self, routine: Entry) -> bool {
        self.0[routine.index()].load(Relaxed)
    }

    /// Adds one, and says whether it is new.
    fn add(&self, routine: Entry) -> bool {
        !self.has(routine) && !self.0[routine.index()].swap(true, Relaxed)
    }

    fn clear(&self) {
        self.0.iter().for_each(|member| member.store(false, Relaxed));
    }
}

/// A device, as the rest of the process sees it.
pub struct ManagedDevice {
    /// Its place in its back end's list.
    pub index: usize,
    /// What it is.
    pub info: Info,
    /// Its speeds, and the limits of its plans when it was opened.
    pub model: DeviceModel,
    /// The same for fixed routes.
    pub fixed: FixedDevice,
    /// The jobs that it has finished.
    pub jobs: AtomicU64,
    sharers: usize,
    copy_trial: Option<CopyTrial>,
    common: Arc<Common>,
    stream_opener: Option<StreamOpener>,
    workers: StreamWorkers,
    supervisor: Option<Arc<Supervisor>>,
    /// How many of its processes are known to have died.
    deaths: AtomicUsize,
    retired: AtomicBool,
    /// The kernels that are turned off.
    refused: RoutineSet,
    /// The routines whose first use has been queued, and those whose first use is over.
    warming: RoutineSet,
    warm: RoutineSet,
    /// From the death of its process until another has seen a job through.
    restarting: AtomicBool,
}

impl ManagedDevice {
    /// Pins the device's staging, and starts its first thread.
    pub fn spawn(opened: Opened) -> std::io::Result<Arc<Self>> {
        let (index, info, sharers) = (opened.index, opened.info.clone(), opened.sharers);
        let (stream_opener, supervisor) = (opened.device.stream_opener(), opened.supervisor.clone());
        let mut engine = Engine::new(opened, settings());
        let (copy_trial, limits) = (engine.warm_up(None), *engine.limits());
        log::debug!("{} has {limits:?}; one core has {copy_trial:?}", info.label());
        let device = Arc::new(Self {
            index,
            model: cost_model().model(&info, limits, copy_trial),
            fixed: cost_model().fixed_device(&info),
            info,
            jobs: AtomicU64::new(0),
            sharers,
            copy_trial,
            common: engine.common(),
            // Where nothing overlaps, two calls at once are no faster.
            stream_opener: stream_opener.filter(|_| limits.overlaps),
            workers: StreamWorkers::default(),
            supervisor,
            deaths: AtomicUsize::new(0),
            retired: AtomicBool::new(false),
            refused: RoutineSet::new(),
            warming: RoutineSet::new(),
            warm: RoutineSet::new(),
            restarting: AtomicBool::new(false),
        });
        let (first, ()) = device.workers.begin_opening(1, || Some(())).expect("none has been opened");
        device.workers.come_free(first, None);
        let own = device.clone();
        threads::spawn(threads::DEVICE, move || own.serve(first, engine)).map(|()| device)
    }

    /// Opens one more stream worker in the background, if the device and the host have room for it.
    fn widen(&'static self) {
        let Some(open) = &self.stream_opener else { return };
        let most = cores::count().max(LEAST_STREAM_WORKERS);
        let Some((number, share)) = self.workers.begin_opening(most, || self.common.budget.further_share()) else {
            return;
        };
        let give_up = move |cause: &dyn std::fmt::Display| {
            self.workers.fail_opening(number);
            if activity::obstacle().is_ok() {
                log::warn!("cannot overlap more calls on {} ({cause}); they take turns.", self.info.label());
            }
        };
        let start = move || {
            let opened = open().map(|device| Opened {
                index: self.index,
                info: self.info.clone(),
                device,
                supervisor: None,
                sharers: self.sharers,
            });
            let mut engine = Engine::with_share(opened?, settings(), share, self.common.clone());
            engine.warm_up(self.copy_trial);
            Ok::<_, Fault>(engine)
        };
        let run = move || match self.workers.get(number).activity.run(start) {
            Some(Ok(engine)) => {
                self.workers.come_free(number, None);
                self.serve(number, engine);
            }
            // The stream worker that was working has said so.
            Some(Err(Fault::Died(_))) => self.workers.fail_opening(number),
            Some(Err(fault)) => give_up(&fault),
            None => give_up(&"a bug in offblas"),
        };
        if let Err(error) = threads::spawn(threads::DEVICE, run) {
            give_up(&error);
        }
    }

    /// Whether the device still works.
    pub fn is_alive(&self) -> bool {
        !self.retired.load(Relaxed)
    }

    /// Whether it can run `routine`.
    pub fn runs(&self, routine: Routine) -> bool {
        self.is_alive()
            && self.info.elems.contains(&routine.elem)
            && !engine::kernels_of(routine).any(|kernel| self.refused.has(kernel.into()))
    }

    /// Whether its solver may be able to compute `problem`, for all that is known.
    pub fn may_solve(&self, problem: &Problem) -> bool {
        self.common.self_tests.allow(problem)
    }

    /// The model that a job is priced and cut by.
    pub fn model_for(&self, sizing: Sizing) -> &DeviceModel {
        match sizing {
            Sizing::AsFound | Sizing::AsFoundUnlessShort => &self.model,
            Sizing::Fixed => &self.fixed.model,
        }
    }

    /// The price of the jobs that a new one would wait for.
    pub fn queue_seconds(&self) -> f64 {
        self.workers.queue_seconds()
    }

    /// The same for one that reads a kept matrix.
    pub fn keeping_queue_seconds(&self) -> f64 {
        self.workers.first_workers_queue_seconds()
    }

    /// What it could do with an input now.
    pub fn state(&self, lookup: &Lookup) -> CacheState {
        lookup.state(Some(self.common.id))
    }

    /// Whether the kernels of `routine` have been loaded and checked.
    pub fn is_warm(&self, routine: Entry) -> bool {
        self.warm.has(routine)
    }

    /// Whether a job would first wait for a new device process.
    pub fn is_restarting(&self) -> bool {
        self.restarting.load(Relaxed)
    }

    /// Begins to load and check the kernels of `operation`, unless that has begun.
    pub fn warm_up(&self, operation: &Operation) {
        let entry = operation.entry();
        if !self.is_warm(entry) && self.runs(entry.routine()) && self.warming.add(entry) {
            let (content, seconds) =
                (Content::WarmUp(operation.clone()), first_use_seconds(operation, self.model.speed()));
            self.workers.place(Job::new(entry, content, CopyPool::alone(), Sizing::AsFound, seconds));
        }
    }

    /// Says, once, that a result has failed `OFFBLAS_VERIFY`.
    pub fn warn_of_rejection(&self, call: &dyn std::fmt::Display) {
        static WARNED: AtomicBool = AtomicBool::new(false);
        if !WARNED.swap(true, Relaxed) {
            log::warn!(
                "{} gave a wrong result for {call}; the CPU recomputes what fails OFFBLAS_VERIFY.",
                self.info.label()
            );
        }
    }

    /// Says, once, that a promise of the same bits could not be kept.
    fn warn_of_shortage(&self, cause: &Fault) {
        static WARNED: AtomicBool = AtomicBool::new(false);
        if !WARNED.swap(true, Relaxed) {
            log::warn!(
                "{} has too little memory free ({cause}); the CPU finishes such calls, and their last bits may differ from those of other runs and ranks. A lower OFFBLAS_MEMORY may prevent that.",
                self.info.label()
            );
        }
    }

    /// Queues the job of one of so many callers.
    pub fn submit(&'static self, job: Arc<Job>, callers: usize) {
        let may_overlap = callers > 1 && !job.needs_first_worker();
        if self.workers.place(job) == Placed::InTheQueue && may_overlap {
            self.widen();
        }
    }

    /// Helps with a job, or waits for it, for as long as the device shows signs of life. Then takes the matrices back.
    pub fn wait(&self, job: &Job) {
        let timeout = settings().timeout;
        let (mut beats, mut silence) = (self.workers.heartbeats(job), Stopwatch::start(timeout));
        while !job.pool.attend(silence.slice()) {
            if self.workers.heartbeats(job) == beats {
                if silence.elapsed() < timeout.saturating_add(self.workers.allowance(job)) {
                    continue;
                }
                self.give_up_on(job, timeout);
            }
            (beats, silence) = (self.workers.heartbeats(job), Stopwatch::start(timeout));
        }
    }

    /// Ends a job that hangs. Its stream worker does that itself once the device process has been killed.
    fn give_up_on(&self, job: &Job, timeout: Duration) {
        if self.supervisor.as_ref().is_some_and(|supervisor| supervisor.end_as_hung(timeout)) {
            return;
        }
        let fault = Fault::Lost(Fault::no_answer(timeout));
        self.retire(&fault);
        self.workers.working_for(job).iter().for_each(|worker| worker.activity.abandon());
        job.withdraw();
        job.end(Completion { result: Err(fault.into()), at: Instant::now(), core_seconds: 0.0 });
    }

    fn retire(&self, cause: &Fault) {
        if !self.retired.swap(true, Relaxed) {
            log::warn!("{} failed ({cause}); using the CPU from now on.", self.info.label());
        }
        self.supervisor.iter().for_each(|supervisor| supervisor.dismiss());
    }

    /// Says once that a device process has died, and lets the next call start another. Until that runs, the device is
    /// cold.
    fn note_death(&self, death: &Death) {
        if let Some(kernel) = death.kernel {
            self.refused.add(kernel.into());
        }
        if !self.supervisor.as_ref().is_some_and(|supervisor| supervisor.allow_another(death)) {
            return self.retire(&Fault::Died(death.clone()));
        }
        if self.deaths.fetch_max(death.number, Relaxed) < death.number {
            self.restarting.store(true, Relaxed);
            self.warm.clear();
            self.warming.clear();
            let later = death.kernel.map(|kernel| format!(", and for {kernel} from now on")).unwrap_or_default();
            log::warn!("on {}, {}; using the CPU for this call{later}.", self.info.label(), death.cause);
        }
    }

    fn refuse(&self, kernel: Routine, cause: &Stop) {
        if self.refused.add(kernel.into()) {
            log::warn!("on {}, {cause}; using the CPU for it.", self.info.label());
        }
    }

    /// The life of one stream worker's thread.
    fn serve(&self, number: usize, mut engine: Engine) {
        let worker = self.workers.get(number);
        let _ = worker.heartbeat.set(engine.heartbeat());
        // Pinning again would delay the next call, so the staging is kept unless the user has asked.
        let (idle, idle_release) = match settings().idle {
            Some(idle) => (idle, Release::Everything),
            None => (DEFAULT_IDLE, Release::DeviceMemory),
        };
        let (mut release_at, mut linger) = (Some(Instant::now() + idle), Duration::ZERO);
        loop {
            let heard = worker.jobs_given.count();
            if let Some(job) = self.workers.take(number) {
                let completion = self.run(number, &mut engine, &job);
                // A caller that comes straight back must find this stream worker free.
                self.workers.come_free(number, Some(&job));
                if number > 0 && job.is_lapack() && matches!(completion.result, Err(Stop::NoRoom)) {
                    job.note_too_large();
                    self.workers.place(job);
                    continue;
                }
                // Not sooner, or a call could be priced as waiting for a warm-up that is over.
                if !matches!(completion.result, Err(Stop::Fault(Fault::Died(_)))) {
                    self.warm.add(job.entry);
                    self.restarting.store(false, Relaxed);
                }
                job.end(completion);
                self.give_back(number, &mut engine, |engine| engine.is_crowding().then_some(Release::Everything));
                let pace = job.pool.pace();
                linger = if pace.spins && pace.copy_threads > 1 { LINGER } else { Duration::ZERO };
                release_at = Some(Instant::now() + idle);
            } else if release_at.take_if(|time| *time <= Instant::now()).is_some() {
                self.give_back(number, &mut engine, |_| Some(idle_release));
            } else {
                let sleep = release_at.map_or(LONG_SLEEP, |time| time.saturating_duration_since(Instant::now()));
                worker.jobs_given.wait(heard, std::mem::take(&mut linger), sleep);
            }
        }
    }

    fn run(&self, number: usize, engine: &mut Engine, job: &Job) -> Completion {
        let began = engine.core_seconds();
        let result = self.workers.get(number).activity.run(|| {
            let (first_uses, result) = (self.common.self_tests.count(), self.work(engine, job));
            // A first use loads and compiles, which brings new static objects. Each LAPACK call may have one.
            if !self.is_warm(job.entry) || self.common.self_tests.count() > first_uses {
                activity::precede_new_destructors();
                // A fixed route must not change within a run, so its model is not told.
                self.model.restrict_emulation(self.common.self_tests.emulation());
            }
            result
        });
        let result = result.unwrap_or_else(|| match activity::obstacle() {
            Ok(()) => Err(Fault::Lost("a bug in offblas".into()).into()),
            Err(_) => Err(Stop::Revoked),
        });
        match &result {
            Ok(stats) => _ = self.jobs.fetch_add((stats.download_bytes > 0).into(), Relaxed),
            Err(Stop::Fault(Fault::Lost(_))) if activity::obstacle().is_err() => {}
            Err(Stop::Fault(fault @ Fault::Lost(_))) => self.retire(fault),
            Err(Stop::Fault(Fault::Died(death))) => self.note_death(death),
            Err(stop @ (Stop::Untrusted(kernel) | Stop::Lacking(kernel, _))) => self.refuse(*kernel, stop),
            Err(Stop::Fault(fault @ Fault::OutOfMemory(_))) if settings().fixing.is_some() => {
                self.warn_of_shortage(fault)
            }
            // A kernel that has passed its check may still refuse a shape.
            Err(
                stop @ (Stop::Fault(Fault::OutOfMemory(_) | Fault::Unsupported(_))
                | Stop::Rejected
                | Stop::NoRoom
                | Stop::Revoked
                | Stop::Declined(_)),
            ) => {
                log::info!("{} on {}: {stop}", job.entry, self.info.label())
            }
        }
        // A device process that has been started again has a new clock.
        Completion { result, at: Instant::now(), core_seconds: (engine.core_seconds() - began).max(0.0) }
    }

    fn work(&self, engine: &mut Engine, job: &Job) -> Result<TransferStats, Stop> {
        engine.begin_job(job.sizing, job.pool.pace());
        let (mut total, is_wanted) =
            (TransferStats::default(), || if self.is_alive() { Ok(()) } else { Err(Stop::Revoked) });
        if let Content::WarmUp(operation) = &job.content {
            is_wanted().and_then(|()| engine.prepare(operation, self.model.variant(operation, 1).emulate))?;
        }
        for task in job.tasks() {
            total += is_wanted().and_then(|()| engine.run(task, self.model_for(job.sizing).planner(), &job.pool))?;
        }
        Ok(total)
    }

    fn give_back<'s>(
        &self,
        number: usize,
        engine: &mut Engine<'s>,
        what: impl FnOnce(&mut Engine<'s>) -> Option<Release>,
    ) {
        // A process that has died holds nothing, and only a call starts another.
        let is_running = self.is_alive() && self.supervisor.as_ref().is_none_or(|supervisor| supervisor.is_running());
        if !is_running {
            return engine.abandon();
        }
        match self.workers.get(number).activity.run(|| what(engine).map_or(Ok(()), |what| engine.release(what))) {
            // The next call hears of a death.
            None | Some(Ok(()) | Err(Fault::Died(_))) => {}
            Some(Err(fault @ (Fault::OutOfMemory(_) | Fault::Unsupported(_) | Fault::Lost(_)))) => self.retire(&fault),
        }
    }
}
