//! The thread that owns a device.
//!
//! No vendor code runs on a thread of the program, so its stack size, signal mask, floating-point
//! state and current GPU context are safe, and a device that hangs can be left behind.

use super::activity::{self, Activity};
use crate::call::{Call, Routine};
use crate::config::settings;
use crate::device::select::Opened;
use crate::device::{Fault, Info};
use crate::engine::{self, Effort, Engine, Ledger, Stop};
use crate::plan::Limits;
use crate::sys::{lock, signals, threads};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Condvar, Mutex, PoisonError};

/// A device, as the rest of the process sees it.
pub struct Worker {
    /// Its place in its back end's list.
    pub index: usize,
    /// What it is.
    pub info: Info,
    /// The limits of its plans when it was opened.
    pub limits: Limits,
    /// The jobs that it has finished.
    pub jobs: AtomicU64,
    queue: Sender<Arc<Job>>,
    backlog_nanos: AtomicU64,
    heartbeat: Arc<AtomicU64>,
    activity: Activity,
    retired: AtomicBool,
    /// By routine, the kernels that are turned off.
    refused: [AtomicBool; Routine::COUNT],
    /// The routines whose first use has been queued, and those whose first use is over.
    warming: [AtomicBool; Routine::COUNT],
    warm: [AtomicBool; Routine::COUNT],
}

/// Calls that run in order on one device. With none, it only makes a routine ready.
pub struct Job {
    routine: Routine,
    /// Each call, and how far it has come.
    pub pieces: Vec<(Call, Ledger)>,
    expected_nanos: u64,
    result: Mutex<Option<Result<Effort, Stop>>>,
    finished: Condvar,
}

impl Worker {
    /// Starts the thread.
    pub fn spawn(opened: Opened) -> std::io::Result<Arc<Self>> {
        let (index, info, (queue, jobs)) = (opened.index, opened.info.clone(), mpsc::channel());
        let mut engine = Engine::new(opened, settings());
        let worker = Arc::new(Self {
            index,
            info,
            limits: *engine.limits(),
            jobs: AtomicU64::new(0),
            queue,
            backlog_nanos: AtomicU64::new(0),
            heartbeat: Arc::default(),
            activity: Activity::default(),
            retired: AtomicBool::new(false),
            refused: [const { AtomicBool::new(false) }; Routine::COUNT],
            warming: [const { AtomicBool::new(false) }; Routine::COUNT],
            warm: [const { AtomicBool::new(false) }; Routine::COUNT],
        });
        let own = worker.clone();
        threads::spawn(threads::DEVICE, move || own.serve(engine, jobs)).map(|()| worker)
    }

    /// Whether the device still works.
    pub fn is_alive(&self) -> bool {
        !self.retired.load(Relaxed)
    }

    /// Whether it can run `routine`.
    pub fn runs(&self, routine: Routine) -> bool {
        self.is_alive()
            && self.info.elems.contains(&routine.elem)
            && !engine::kernels_of(routine).any(|kernel| self.refused[kernel.index()].load(Relaxed))
    }

    /// The expected time of the jobs that it has been given and has not finished.
    pub fn backlog_seconds(&self) -> f64 {
        self.backlog_nanos.load(Relaxed) as f64 * 1e-9
    }

    /// Whether the kernels of `routine` have been loaded and checked. If not, that begins now.
    pub fn warm_up(&self, routine: Routine, expected_seconds: f64) -> bool {
        let is_warm = self.warm[routine.index()].load(Relaxed);
        if !is_warm && !self.warming[routine.index()].swap(true, Relaxed) {
            self.enqueue(routine, Vec::new(), expected_seconds);
        }
        is_warm
    }

    /// Queues calls, of which there is at least one.
    ///
    /// # Safety
    /// Their matrices are as BLAS requires until [`wait`](Self::wait) returns.
    pub unsafe fn submit(&self, calls: &[Call], expected_seconds: f64) -> Arc<Job> {
        let pieces = calls.iter().map(|&call| (call, Ledger::new(self.heartbeat.clone()))).collect();
        self.enqueue(calls[0].routine, pieces, expected_seconds)
    }

    fn enqueue(&self, routine: Routine, pieces: Vec<(Call, Ledger)>, expected_seconds: f64) -> Arc<Job> {
        let expected_nanos = (expected_seconds * 1e9) as u64 + 1;
        let job = Arc::new(Job { routine, pieces, expected_nanos, result: Mutex::new(None), finished: Condvar::new() });
        self.backlog_nanos.fetch_add(expected_nanos, Relaxed);
        if self.queue.send(job.clone()).is_err() {
            *lock(&job.result) = Some(Err(Stop::Revoked));
        }
        job
    }

    /// Waits for a job for as long as the device shows signs of life, then takes the matrices back.
    pub fn wait(&self, job: &Job) -> Result<Effort, Stop> {
        let timeout = settings().timeout;
        let result = loop {
            let beats = self.heartbeat.load(Relaxed);
            let waited = job.finished.wait_timeout_while(lock(&job.result), timeout, |result| result.is_none());
            if let Some(result) = waited.unwrap_or_else(PoisonError::into_inner).0.take() {
                break result;
            }
            if self.heartbeat.load(Relaxed) == beats {
                let fault =
                    Fault::Lost(format!("no answer for {} s, the limit of OFFBLAS_TIMEOUT", timeout.as_secs_f64()));
                self.retire(&fault);
                self.activity.abandon();
                break Err(fault.into());
            }
        };
        job.pieces.iter().for_each(|(_, ledger)| ledger.revoke());
        result
    }

    fn retire(&self, cause: &Fault) {
        if !self.retired.swap(true, Relaxed) {
            log::warn!("{} failed ({cause}); using the CPU from now on.", self.info.label());
        }
    }

    fn refuse(&self, kernel: Routine, cause: &Stop) {
        if !self.refused[kernel.index()].swap(true, Relaxed) {
            log::warn!("on {}, {cause}; using the CPU for it.", self.info.label());
        }
    }

    fn serve(&self, mut engine: Engine, jobs: Receiver<Arc<Job>>) {
        let mut holding = false;
        loop {
            let job = match if holding { jobs.recv_timeout(settings().idle) } else { jobs.recv().map_err(Into::into) } {
                Ok(job) => job,
                Err(RecvTimeoutError::Disconnected) => return,
                Err(RecvTimeoutError::Timeout) => {
                    self.give_back(&mut engine, |_| true);
                    holding = false;
                    continue;
                }
            };
            let routine = job.routine;
            let result = self.activity.run(|| {
                if self.warm[routine.index()].load(Relaxed) {
                    return self.work(&mut engine, &job);
                }
                // A first use loads and compiles, and so brings new static objects and signal handlers.
                let result = signals::keeping_signal_handlers(|| self.work(&mut engine, &job));
                activity::precede_new_destructors();
                result
            });
            let result = result.unwrap_or_else(|| match activity::obstacle() {
                Ok(()) => Err(Fault::Lost("a bug in offblas".into()).into()),
                Err(_) => Err(Stop::Revoked),
            });
            match &result {
                Ok(_) => _ = self.jobs.fetch_add((!job.pieces.is_empty()).into(), Relaxed),
                Err(Stop::Fault(fault @ Fault::Lost(_))) => self.retire(fault),
                Err(stop @ Stop::Fault(Fault::Unsupported(_))) => {
                    self.refuse(engine::kernels_of(routine).last().unwrap_or(routine), stop)
                }
                Err(stop @ Stop::Untrusted(kernel)) => self.refuse(*kernel, stop),
                Err(stop) => log::info!("{routine} on {}: {stop}", self.info.label()),
            }
            self.warm[routine.index()].store(true, Relaxed);
            self.backlog_nanos.fetch_sub(job.expected_nanos, Relaxed);
            *lock(&job.result) = Some(result);
            job.finished.notify_all();
            self.give_back(&mut engine, Engine::is_crowding);
            holding = true;
        }
    }

    fn work(&self, engine: &mut Engine, job: &Job) -> Result<Effort, Stop> {
        if job.pieces.is_empty() && self.is_alive() {
            engine.prepare(job.routine, &Ledger::new(self.heartbeat.clone()))?;
        }
        let mut total = Effort::default();
        for (call, ledger) in &job.pieces {
            if !self.is_alive() {
                return Err(Stop::Revoked);
            }
            // SAFETY: `submit`'s caller vouches for the matrices until `wait` revokes the ledger.
            total += unsafe { engine.run(call, ledger) }?;
        }
        Ok(total)
    }

    fn give_back<'s>(&self, engine: &mut Engine<'s>, wanted: impl FnOnce(&mut Engine<'s>) -> bool) {
        if let Some(Err(fault)) =
            self.activity.run(|| if self.is_alive() && wanted(engine) { engine.release() } else { Ok(()) })
        {
            self.retire(&fault);
        }
    }
}
