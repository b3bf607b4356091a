//! One call on its devices, and on the CPU whatever they leave undone.

use super::worker::Worker;
use super::{advisor, learns, rules};
use crate::call::{Call, Family, Side};
use crate::config::{Mode, settings};
use crate::engine::{Effort, Stop};
use crate::host::Host;
use crate::policy::Reason;
use crate::report::Tally;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

/// Another device joins a call only if each then has this many rows or columns.
const LEAST_SHARE: usize = 128;

/// The devices that will share a call, each with its speed on it.
pub struct Team {
    members: Vec<(&'static Worker, f64)>,
    /// The part that the host computes meanwhile.
    pub(super) host_share: f64,
}

/// What became of an offloaded call.
pub enum Outcome {
    /// C holds the result. The tally is of this one call.
    Done(Tally),
    /// C is untouched, and the CPU must run the whole call: for this reason, or after a fault.
    Undone(Result<Reason, Tally>),
}

impl Team {
    /// As many of the devices that can run `call` as it has work for, the least busy first.
    pub(super) fn pick(workers: &'static [Arc<Worker>], call: &Call<()>) -> Result<Self, Reason> {
        let mut able: Vec<&Worker> =
            workers.iter().map(Arc::as_ref).filter(|worker| worker.runs(call.routine)).collect();
        if able.is_empty() {
            return Err(if workers.iter().any(|worker| worker.is_alive()) {
                Reason::Unsupported
            } else {
                Reason::NoDevice
            });
        }
        able.sort_by_cached_key(|worker| worker.backlog_seconds().to_bits());
        let free_len = match (call.family(), call.side) {
            (Family::General, _) => call.m.max(call.n),
            (Family::RankK, _) | (_, Side::Left) => call.n,
            (_, Side::Right) => call.m,
        };
        able.truncate((free_len / LEAST_SHARE).max(1));
        let priced = able.len() > 1 || rules().mode() == Mode::Auto;
        let speed = |worker| {
            priced.then(|| advisor().price(call, Some(worker))).flatten().map_or(1.0, |price| 1.0 / price.total_seconds)
        };
        Ok(Self { members: able.into_iter().map(|worker| (worker, speed(worker))).collect(), host_share: 0.0 })
    }

    pub(super) fn workers(&self) -> impl Iterator<Item = &'static Worker> {
        self.members.iter().map(|(worker, _)| *worker)
    }

    pub(super) fn leader(&self) -> &'static Worker {
        self.members[0].0
    }

    fn speed(&self) -> f64 {
        self.members.iter().map(|(_, speed)| speed).sum()
    }

    /// How many times faster the team is than its leader.
    pub(super) fn speedup(&self) -> f64 {
        self.speed() / self.members[0].1
    }

    /// Runs the call.
    ///
    /// # Safety
    /// The call's matrices are as BLAS requires.
    pub unsafe fn run(&self, call: &Call, host: &Host) -> Outcome {
        let (began, shape) = (Instant::now(), call.shape());
        let shares = self.members.iter().map(|(_, speed)| speed / self.speed() * (1.0 - self.host_share));
        let weights: Vec<_> = shares.chain((self.host_share > 0.0).then_some(self.host_share)).collect();
        let mut parts = if weights.len() == 1 { vec![vec![*call]] } else { call.split(&weights) };
        let own = parts.split_off(self.members.len()).concat();
        let assigned = self.members.iter().zip(&parts).filter(|(_, part)| !part.is_empty());
        // SAFETY: the caller vouches for the matrices, the parts write separate tiles, and each job is waited for below.
        let jobs: Vec<_> = assigned
            .map(|((worker, _), part)| (*worker, part, unsafe { worker.submit(part, 1.0 / self.speed()) }))
            .collect();
        // SAFETY: the host's own part, and later what the devices have given back.
        let on_host = |calls: &[Call]| calls.iter().for_each(|call| unsafe { host.run(call) });
        on_host(&own);
        let own_seconds = began.elapsed().as_secs_f64();
        let results: Vec<_> = jobs.iter().map(|(worker, _, job)| worker.wait(job)).collect();

        let (mut tally, mut effort, mut faulted, mut on_device) = (Tally::default(), Effort::default(), false, false);
        let (mut remainder, mut touched) = (Vec::new(), !own.is_empty());
        for ((worker, part, job), result) in jobs.iter().zip(results) {
            match result {
                Ok(spent) => {
                    if learns() {
                        advisor().record(&shape, part, host, Some(worker), spent.seconds);
                    }
                    effort += spent;
                    on_device = true;
                }
                Err(Stop::Fault(_)) => faulted = true,
                Err(Stop::Rejected) => {
                    warn_of_rejection(worker, call);
                    (faulted, tally.rejected) = (true, tally.rejected + 1);
                }
                Err(Stop::Untrusted(_) | Stop::NoRoom | Stop::Revoked) => {}
            }
            for (piece, ledger) in &job.pieces {
                let rest = ledger.remainder(piece);
                touched |= rest.is_some();
                remainder.extend(rest.unwrap_or_else(|| vec![*piece]));
            }
        }
        if !touched {
            return Outcome::Undone(if faulted {
                Err(Tally { recovered: 1, ..tally })
            } else {
                Ok(Reason::Unsupported)
            });
        }
        on_host(&remainder);
        if learns() {
            advisor().record(&shape, &own, host, None, own_seconds);
        }

        *if faulted {
            &mut tally.recovered
        } else if on_device {
            &mut tally.device
        } else {
            &mut tally.host
        } = 1;
        tally.host_flops = own.iter().chain(&remainder).map(Call::flops).sum::<f64>().abs().min(call.flops());
        tally.device_flops = call.flops() - tally.host_flops;
        tally.device_seconds = began.elapsed().as_secs_f64();
        if settings().reports() {
            tally.saved_seconds = advisor().host_seconds(&shape, host) - tally.device_seconds;
        }
        Outcome::Done(Tally { upload_bytes: effort.upload_bytes, download_bytes: effort.download_bytes, ..tally })
    }
}

fn warn_of_rejection(worker: &Worker, call: &Call) {
    static WARNED: AtomicBool = AtomicBool::new(false);
    if !WARNED.swap(true, Relaxed) {
        log::warn!(
            "{} gave a wrong result for {call}; the CPU recomputes what fails OFFBLAS_VERIFY.",
            worker.info.label()
        );
    }
}
