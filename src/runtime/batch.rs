//! One batch of products, from its verdict to its tally.

use super::flags::Flags;
use super::job::{Errand, FirstUse};
use super::router::{DeviceTime, Routed, Router};
use super::rules::Grounds;
use super::screen::screen;
use super::serve::{Served, serve};
use super::{census, tally};
use crate::config::settings;
use crate::engine::batch::{Committed, Progress};
use crate::engine::{Crew, Effort, Engine, Stop, Trust};
use crate::host::Host;
use crate::op::{Batch, Operation, ValidBatch, ValidCall};
use crate::report::Tally;
use crate::route::learn::ByRoute;
use crate::route::{Readiness, Reason, Route, Verdict};
use crate::sys::guest::Guest;
use std::sync::Arc;
use std::time::Instant;

/// Runs a batch where it should go. `whole` runs all of it on the CPU, with the caller's own arguments.
pub fn serve_batch(batch: &ValidBatch, host: &Host, guest: &mut Guest, whole: impl FnOnce()) -> Served {
    let operation = Operation::Batch(&batch.shape);
    let routed = screen(operation, Grounds::Rules, host, guest).and_then(|screened| {
        let (routed, router) = census::among_callers(|callers| {
            Router::for_whole(operation, screened, callers).map(|router| (router.route(operation), router))
        })?;
        Ok((routed.machine.whole(operation)?, routed, router))
    });
    let (predicted, routed, router) = match routed {
        Ok(routed) => routed,
        Err(reason) => return Served::Stays(reason),
    };
    match routed.verdict {
        Verdict::Host(reason) if router.learns() && reason.leaves_a_choice() => {
            log::debug!("{}: host, since {reason}", batch.shape.entry);
            let time = census::among_callers(|_| census::timed(|| guest.outside(whole)));
            router.learn_host(predicted.host, time);
            Served::Done(Tally { host_seconds: time.seconds, host_flops: batch.shape.flops(), ..tally::stayed(reason) })
        }
        Verdict::Host(reason) | Verdict::HostPiece { reason, .. } => Served::Stays(reason),
        Verdict::Device { .. } | Verdict::DevicePiece { .. } if batch.has_overlap() => Served::Stays(Reason::Overlap),
        Verdict::Device { .. } | Verdict::DevicePiece { .. } => {
            let mut work = Work { batch, host, guest, routed: &routed, predicted, total: Tally::default() };
            Served::Done(work.run(&router, whole))
        }
    }
}

/// A batch that goes to a device.
struct Work<'a> {
    batch: &'a ValidBatch<'a>,
    host: &'a Host,
    guest: &'a mut Guest,
    routed: &'a Routed,
    predicted: ByRoute<f64>,
    /// Of its loads, and of each member that has gone by itself.
    total: Tally,
}

impl Work<'_> {
    fn run(&mut self, router: &Router, whole: impl FnOnce()) -> Tally {
        let (batch, entry) = (self.batch, self.batch.shape.entry);
        let (team, device) = self.routed.team.as_ref().zip(self.routed.machine.device.ok()).expect("the device runs");
        let is_warm = device.readiness == Readiness::Running && team.leader().is_warm(entry);
        // Its readiness goes by its type's gemm, which no job of its own marks as warm.
        team.leader().warm_up(FirstUse::Kernels(entry.routine()));
        let errand = Arc::new(Batching { batch: Batch::clone(batch), progress: Progress::new(batch) });
        let (began, expected_seconds) = (Instant::now(), self.predicted.device - device.queue_seconds);
        // SAFETY: the batch is valid for the whole of this call.
        let ending = census::among_callers(|_| unsafe { team.run_errand(entry, errand.clone(), expected_seconds) });
        let committed = errand.progress.settle();
        match ending.result {
            Ok(effort) => {
                (self.total.upload_bytes, self.total.download_bytes) = (effort.upload_bytes, effort.download_bytes)
            }
            Err(Stop::Fault(_) | Stop::Lacking(..)) => self.total.recovered = 1,
            Err(Stop::Rejected) => {
                team.leader().warn_of_rejection(&entry);
                (self.total.recovered, self.total.rejected) = (1, 1);
            }
            Err(Stop::Untrusted(_) | Stop::NoRoom | Stop::Revoked) => {}
        }
        self.finish(&committed, whole);
        let wall_seconds = began.elapsed().as_secs_f64();
        if is_warm && router.learns() && self.total.recovered == 0 {
            let (queue_seconds, core_seconds) = (device.queue_seconds, ending.core_seconds);
            router.learn_device(DeviceTime { queue_seconds, expected_seconds, wall_seconds, core_seconds });
        }
        self.tally(wall_seconds)
    }

    /// Computes the members that the loads have left, and raises the flags of those that they have not.
    fn finish(&mut self, committed: &Committed, whole: impl FnOnce()) {
        let (batch, has_written) = (self.batch, committed.members.iter().any(|&members| members > 0));
        if self.total.recovered > 0 && !has_written {
            self.total.host_flops = batch.shape.flops();
            return self.guest.outside(whole);
        }
        self.total.device = has_written.into();
        for (index, (group, &done)) in batch.shape.groups.iter().zip(&committed.members).enumerate() {
            if committed.specials.in_result && !committed.specials.in_old_c {
                for flags in batch.members(index, 0..done).map(|member| Flags::of(&member)) {
                    self.guest.outside(|| flags.raise());
                }
            }
            batch.members(index, done..group.count).for_each(|member| self.by_itself(&member));
        }
    }

    /// Runs a member as a call of its own. After a fault that is on the CPU.
    fn by_itself(&mut self, member: &ValidCall) {
        let on_host = || self.host.run(member);
        let routed = (self.total.recovered == 0).then(|| serve(member, Grounds::Part, self.host, self.guest, on_host));
        match routed {
            Some(Served::Done(tally)) => self.total.add(&tally),
            Some(Served::Stays(_)) | None => {
                self.guest.outside(on_host);
                self.total.host_flops += if member.is_degenerate() { 0.0 } else { member.flops() };
            }
        }
    }

    /// The one call that all of it counts as.
    fn tally(&self, seconds: f64) -> Tally {
        let (entry, flops) = (self.batch.shape.entry, self.batch.shape.flops());
        let Tally { device, recovered, rejected, upload_bytes, download_bytes, host_flops, .. } = self.total;
        let common = Tally { rejected, upload_bytes, download_bytes, host_flops, ..Tally::default() };
        let on_host = self.predicted.host * self.routed.machine.experience.ratio(Route::Host);
        let offloaded = Tally {
            device_seconds: seconds,
            device_flops: (flops - host_flops).max(0.0),
            saved_seconds: if settings().reports() { on_host - seconds } else { 0.0 },
            ..common.clone()
        };
        if recovered > 0 {
            log::debug!("{entry}: finished on the host, since the device failed");
            Tally { recovered: 1, ..if device > 0 { offloaded } else { Tally { host_seconds: seconds, ..common } } }
        } else if device > 0 {
            log::debug!("{entry}: device, in mode {}", self.routed.machine.rules.mode());
            Tally { device: 1, ..offloaded }
        } else {
            log::debug!("{entry}: host, since {}", Reason::Unsupported);
            Tally { host_seconds: seconds, host_flops: flops, ..tally::stayed(Reason::Unsupported) }
        }
    }
}

/// A batch on its way to a device's thread.
struct Batching {
    batch: Batch,
    progress: Progress,
}

impl Errand for Batching {
    unsafe fn run(&self, engine: &mut Engine, crew: &Arc<Crew>, _: &Trust) -> Result<Effort, Stop> {
        // SAFETY: the batch is valid until the errand is withdrawn, and one with an overlap is never sent.
        unsafe { engine.run_batch(&self.batch, &self.progress, crew) }
    }

    fn withdraw(&self) {
        self.progress.withdraw();
    }
}
