//! The threads that own a device.
//!
//! No vendor code runs on a thread of the program, so its stack size, signal mask, floating-point
//! state and current GPU context are safe, and a device that hangs can be left behind.

use super::activity;
use super::advisor::advisor;
use super::fixed::FixedDevice;
use super::job::{Content, Ending, FirstUse, Job};
use super::lanes::{Lanes, Placed};
use crate::config::{DEFAULT_IDLE, settings};
use crate::device::remote::Supervisor;
use crate::device::select::Opened;
use crate::device::{Death, Fault, Info, LaneOpener};
use crate::engine::{
    self, CopyTrial, Effort, Engine, Ledger, Loan, Release, Shared, Sighting, Standing, Stop, Trust, Unsolved,
};
use crate::model::Card;
use crate::route::{FIRST_KERNEL_SHARE, FIRST_USE_SHARE};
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
/// Even on one core, a second lane packs while the first waits for the device.
const LEAST_LANES: usize = 2;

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
pub struct Worker {
    /// Its place in its back end's list.
    pub index: usize,
    /// What it is.
    pub info: Info,
    /// Its speeds, and the limits of its plans when it was opened.
    pub card: Card,
    /// The same for fixed routes.
    pub fixed: FixedDevice,
    /// The jobs that it has finished.
    pub jobs: AtomicU64,
    /// What its solver's first uses have shown.
    pub trust: Trust,
    sharers: usize,
    copy_trial: Option<CopyTrial>,
    shared: Arc<Shared>,
    lane_opener: Option<LaneOpener>,
    lanes: Lanes,
    supervisor: Option<Arc<Supervisor>>,
    /// How many of its processes are known to have died.
    deaths: AtomicUsize,
    retired: AtomicBool,
    /// The kernels that are turned off.
    refused: RoutineSet,
    /// The routines whose first use has been queued, and those whose first use is over.
    warming: RoutineSet,
    warm: RoutineSet,
}

impl Worker {
    /// Pins the device's staging, and starts its first thread.
    pub fn spawn(opened: Opened) -> std::io::Result<Arc<Self>> {
        let (index, info, sharers) = (opened.index, opened.info.clone(), opened.sharers);
        let (lane_opener, supervisor) = (opened.device.lane_opener(), opened.supervisor.clone());
        let mut engine = Engine::new(opened, settings());
        let (copy_trial, limits) = (engine.warm_up(None), *engine.limits());
        log::debug!("{} has {limits:?}; one core has {copy_trial:?}", info.label());
        let worker = Arc::new(Self {
            index,
            card: advisor().card(&info, limits, copy_trial),
            fixed: advisor().fixed_device(&info),
            trust: Trust::new(info.label()),
            info,
            jobs: AtomicU64::new(0),
            sharers,
            copy_trial,
            shared: engine.shared(),
            // Where nothing overlaps, two calls at once are no faster.
            lane_opener: lane_opener.filter(|_| limits.overlaps),
            lanes: Lanes::default(),
            supervisor,
            deaths: AtomicUsize::new(0),
            retired: AtomicBool::new(false),
            refused: RoutineSet::new(),
            warming: RoutineSet::new(),
            warm: RoutineSet::new(),
        });
        let (first, ()) = worker.lanes.begin_opening(1, || Some(())).expect("none has been opened");
        worker.lanes.come_free(first, None);
        let own = worker.clone();
        threads::spawn(threads::DEVICE, move || own.serve(first, engine)).map(|()| worker)
    }

    /// Opens one more lane in the background, if the device and the host have room for it.
    fn widen(&'static self) {
        let Some(open) = &self.lane_opener else { return };
        let most = cores::count().max(LEAST_LANES);
        let Some((number, lane)) = self.lanes.begin_opening(most, || self.shared.further_lane()) else { return };
        let give_up = move |cause: &dyn std::fmt::Display| {
            self.lanes.fail_opening(number);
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
            let mut engine = Engine::in_lane(opened?, settings(), lane, self.shared.clone());
            engine.warm_up(self.copy_trial);
            Ok::<_, Fault>(engine)
        };
        let run = move || match self.lanes.get(number).activity.run(start) {
            Some(Ok(engine)) => {
                self.lanes.come_free(number, None);
                self.serve(number, engine);
            }
            // The lane that was working has said so.
            Some(Err(Fault::Died(_))) => self.lanes.fail_opening(number),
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

    /// The price of the jobs that a new one would wait for.
    pub fn queue_seconds(&self) -> f64 {
        self.lanes.queue_seconds()
    }

    /// The same for one that reads a kept matrix.
    pub fn keeping_queue_seconds(&self) -> f64 {
        self.lanes.first_lanes_queue_seconds()
    }

    /// What it could do with an input now.
    pub fn standing(&self, sighting: &Sighting) -> Standing {
        sighting.standing(Some(&self.shared))
    }

    /// Whether the kernels of `routine` have been loaded and checked.
    pub fn is_warm(&self, routine: Entry) -> bool {
        self.warm.has(routine)
    }

    /// Begins to load and check them, unless that has begun.
    pub fn warm_up(&self, first_use: FirstUse) {
        let (entry, share) = match first_use {
            FirstUse::Kernels(_) => (first_use.entry(), FIRST_KERNEL_SHARE),
            FirstUse::Solver(_) => (first_use.entry(), FIRST_USE_SHARE),
        };
        if !self.is_warm(entry) && self.runs(entry.routine()) && self.warming.add(entry) {
            self.lanes.place(Job::warm_up(first_use, share * self.card.speed().start_seconds));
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
    ///
    /// # Safety
    /// Its matrices are as BLAS requires until [`wait`](Self::wait) returns.
    pub unsafe fn submit(&'static self, job: Arc<Job>, callers: usize) {
        let may_overlap = callers > 1 && !job.needs_first_lane();
        if self.lanes.place(job) == Placed::InTheQueue && may_overlap {
            self.widen();
        }
    }

    /// Helps with a job, or waits for it, for as long as the device shows signs of life. Then takes the matrices back.
    pub fn wait(&self, job: &Job) {
        let timeout = settings().timeout;
        let (mut beats, mut silence) = (self.lanes.heartbeats(job), Stopwatch::start(timeout));
        while !job.crew.attend(silence.slice()) {
            if self.lanes.heartbeats(job) == beats {
                if silence.elapsed() < timeout.saturating_add(self.lanes.allowance(job)) {
                    continue;
                }
                self.give_up_on(job, timeout);
            }
            (beats, silence) = (self.lanes.heartbeats(job), Stopwatch::start(timeout));
        }
    }

    /// Ends a job that hangs. Its lane does that itself once the device process has been killed.
    fn give_up_on(&self, job: &Job, timeout: Duration) {
        if self.supervisor.as_ref().is_some_and(|supervisor| supervisor.end_as_hung(timeout)) {
            return;
        }
        let fault = Fault::Lost(format!("no answer for {} s, the limit of OFFBLAS_TIMEOUT", timeout.as_secs_f64()));
        self.retire(&fault);
        self.lanes.working_for(job).iter().for_each(|lane| lane.activity.abandon());
        job.withdraw();
        job.end(Ending::stopped(fault.into()));
    }

    fn retire(&self, cause: &Fault) {
        if !self.retired.swap(true, Relaxed) {
            log::warn!("{} failed ({cause}); using the CPU from now on.", self.info.label());
        }
        self.supervisor.iter().for_each(|supervisor| supervisor.dismiss());
    }

    /// Says once that a device process has died, and lets the next call start another. Until that runs, the device is cold.
    fn note_death(&self, death: &Death) {
        if let Some(kernel) = death.kernel {
            self.refused.add(kernel.into());
        }
        if !self.supervisor.as_ref().is_some_and(|supervisor| supervisor.allow_another(death)) {
            return self.retire(&Fault::Died(death.clone()));
        }
        if self.deaths.fetch_max(death.number, Relaxed) < death.number {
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

    /// The life of one lane's thread.
    fn serve(&self, number: usize, mut engine: Engine) {
        let lane = self.lanes.get(number);
        let _ = lane.heartbeat.set(engine.heartbeat());
        // Pinning again would delay the next call, so the staging is kept unless the user has asked.
        let (idle, idle_release) = match settings().idle {
            Some(idle) => (idle, Release::Everything),
            None => (DEFAULT_IDLE, Release::DeviceMemory),
        };
        let (mut release_at, mut linger) = (Some(Instant::now() + idle), Duration::ZERO);
        loop {
            let heard = lane.bell.rings();
            if let Some(job) = self.lanes.take(number) {
                let ending = self.run(number, &mut engine, &job);
                // A caller that comes straight back must find this lane free.
                self.lanes.come_free(number, Some(&job));
                if number > 0 && job.is_driver() && matches!(ending.result, Err(Stop::NoRoom)) {
                    job.note_too_large();
                    self.lanes.place(job);
                    continue;
                }
                // Not sooner, or a call could be priced as waiting for a warm-up that is over.
                if !matches!(ending.result, Err(Stop::Fault(Fault::Died(_)))) {
                    self.warm.add(job.entry);
                }
                job.end(ending);
                self.give_back(number, &mut engine, |engine| engine.is_crowding().then_some(Release::Everything));
                let pace = job.crew.pace();
                linger = if pace.spins && pace.hands > 1 { LINGER } else { Duration::ZERO };
                release_at = Some(Instant::now() + idle);
            } else if release_at.take_if(|time| *time <= Instant::now()).is_some() {
                self.give_back(number, &mut engine, |_| Some(idle_release));
            } else {
                let sleep = release_at.map_or(LONG_SLEEP, |time| time.saturating_duration_since(Instant::now()));
                lane.bell.wait(heard, std::mem::take(&mut linger), sleep);
            }
        }
    }

    fn run(&self, number: usize, engine: &mut Engine, job: &Job) -> Ending {
        let began = engine::thread_seconds();
        let result = self.lanes.get(number).activity.run(|| {
            let (first_uses, result) = (self.trust.first_uses(), self.work(engine, job));
            // A first use loads and compiles, which brings new static objects. Each job of a driver may have one.
            if !self.is_warm(job.entry) || self.trust.first_uses() > first_uses {
                activity::precede_new_destructors();
            }
            result
        });
        let result = result.unwrap_or_else(|| match activity::obstacle() {
            Ok(()) => Err(Fault::Lost("a bug in offblas".into()).into()),
            Err(_) => Err(Stop::Revoked),
        });
        match &result {
            Ok(effort) => _ = self.jobs.fetch_add((effort.download_bytes > 0).into(), Relaxed),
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
                | Stop::Revoked),
            ) => {
                log::info!("{} on {}: {stop}", job.entry, self.info.label())
            }
        }
        Ending { result, at: Instant::now(), core_seconds: engine::thread_seconds() - began }
    }

    fn work(&self, engine: &mut Engine, job: &Job) -> Result<Effort, Stop> {
        engine.begin_job(job.sizing, job.crew.pace());
        match &job.content {
            Content::WarmUp(_) | Content::Errand(_) if !self.is_alive() => return Err(Stop::Revoked),
            Content::WarmUp(FirstUse::Kernels(routine)) => engine.prepare(*routine, &Ledger::default())?,
            Content::WarmUp(FirstUse::Solver(problem)) => match engine.prepare_driver(problem, &self.trust) {
                Ok(()) | Err(Unsolved::Declined(_)) => {}
                Err(Unsolved::Stopped(stop)) => return Err(stop),
            },
            // SAFETY: `submit`'s caller keeps the arrays until the job has ended, or is withdrawn.
            Content::Errand(errand) => return unsafe { errand.run(engine, &job.crew, &self.trust) },
            Content::Pieces(_) => {}
        }
        let mut total = Effort::default();
        for piece in job.pieces() {
            if !self.is_alive() {
                return Err(Stop::Revoked);
            }
            // SAFETY: `submit`'s caller keeps the matrices until the job has ended, or its ledgers are withdrawn.
            total += unsafe {
                engine.run(&piece.call, piece.ways, &piece.sightings, &Loan { ledger: &piece.ledger, crew: &job.crew })
            }?;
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
            return engine.abandon_copies();
        }
        match self.lanes.get(number).activity.run(|| what(engine).map_or(Ok(()), |what| engine.release(what))) {
            // The next call hears of a death.
            None | Some(Ok(()) | Err(Fault::Died(_))) => {}
            Some(Err(fault @ (Fault::OutOfMemory(_) | Fault::Unsupported(_) | Fault::Lost(_)))) => self.retire(&fault),
        }
    }
}
