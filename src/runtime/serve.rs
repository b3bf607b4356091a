//! One level-3 call, from its first verdict to its tally.

use super::flags::Flags;
use super::router::{DeviceTime, Routed, Router};
use super::rules::{Grounds, rules};
use super::screen::screen;
use super::team::Attempt;
use super::{census, tally};
use crate::config::settings;
use crate::engine::Sightings;
use crate::host::Host;
use crate::op::{Operation, ValidCall};
use crate::pack::Specials;
use crate::report::Tally;
use crate::route::{self, Learning, Reason, Route, Verdict};
use crate::sys::guest::Guest;
use std::time::Instant;

/// What has become of a call.
pub enum Served {
    /// Nothing: it stays on the CPU, and nobody needs its time.
    Stays(Reason),
    /// C holds the result. The tally is of this one call.
    Done(Tally),
}

/// Runs a call where it should go. `whole` runs all of it on the CPU, with the caller's own arguments.
pub fn serve(call: &ValidCall, grounds: Grounds, host: &Host, guest: &mut Guest, whole: impl FnOnce()) -> Served {
    let shape = call.shape();
    let screened = match screen(Operation::Blas(&shape), grounds, host, guest) {
        Ok(screened) => screened,
        Err(reason) => return stay(call, reason, None, guest, whole),
    };
    census::among_callers(|callers| {
        let began = Instant::now();
        let router = Router::new(&shape, screened, callers, Learning::Active).sighting(|| Sightings::of(call));
        let first = router.route(Operation::Blas(&shape));
        if let Verdict::Host(reason) = first.verdict {
            return stay(call, reason, Some((&router, &first)), guest, whole);
        }
        let mut work = Work { call, host, guest, router: &router, total: Total::default() };
        work.run(first, whole);
        Served::Done(work.finish(began.elapsed().as_secs_f64()))
    })
}

/// A call that stays whole on the CPU. It is run here only if its time is of use.
fn stay(
    call: &ValidCall,
    reason: Reason,
    routed: Option<(&Router, &Routed)>,
    guest: &mut Guest,
    whole: impl FnOnce(),
) -> Served {
    let shape = call.shape();
    log::debug!("{shape}: host, since {reason}");
    let learner = routed.filter(|(router, _)| reason.leaves_a_choice() && router.learns());
    let is_reported = settings().reports() && !route::is_small(&shape) && !call.is_degenerate();
    if learner.is_none() && !is_reported {
        return Served::Stays(reason);
    }
    let time = census::timed(|| guest.outside(whole));
    if let Some((router, routed)) = learner {
        router.learn_host(routed.machine.host.seconds(&shape), time);
    }
    Served::Done(Tally { host_seconds: time.seconds, host_flops: call.flops(), ..tally::stayed(reason) })
}

/// What the pieces of a call have come to.
#[derive(Default)]
struct Total {
    on_device: bool,
    faulted: bool,
    /// Why the last piece to stay on the CPU did.
    reason: Option<Reason>,
    specials: Specials,
    tally: Tally,
}

/// A call of which a device may get some.
struct Work<'a> {
    call: &'a ValidCall<'a>,
    host: &'a Host,
    guest: &'a mut Guest,
    router: &'a Router<'a>,
    total: Total,
}

impl Work<'_> {
    fn run(&mut self, first: Routed, whole: impl FnOnce()) {
        let (mut first, mut whole) = (Some(first), Some(whole));
        // The next to run is the last.
        let mut left = vec![*self.call];
        while let Some(part) = left.pop() {
            let routed = first.take().unwrap_or_else(|| self.router.route_part(&part));
            let piece = match routed.verdict {
                Verdict::Host(_) | Verdict::Device { .. } => part,
                Verdict::HostPiece { share, .. } | Verdict::DevicePiece { share } => {
                    left.extend(part.cut(|call| call.peel(share)).into_iter().rev());
                    left.pop().expect("a call has a first piece")
                }
            };
            let whole = whole.take().filter(|_| left.is_empty());
            match routed.verdict {
                Verdict::Host(reason) | Verdict::HostPiece { reason, .. } => {
                    self.total.reason = Some(reason);
                    self.on_host_timed(&[piece], &routed);
                }
                Verdict::Device { host_share } => self.on_device(&piece, host_share, &routed, whole),
                Verdict::DevicePiece { .. } => self.on_device(&piece, 0.0, &routed, whole),
            }
        }
    }

    fn on_host(&mut self, calls: &[ValidCall]) {
        self.guest.outside(|| calls.iter().for_each(|call| self.host.run(call)));
        self.total.tally.host_flops += calls.iter().map(|call| call.flops()).sum::<f64>();
    }

    fn on_host_timed(&mut self, calls: &[ValidCall], routed: &Routed) {
        if calls.is_empty() {
            return;
        }
        let time = census::timed(|| self.on_host(calls));
        let predicted = calls.iter().map(|call| routed.machine.host.seconds(&call.shape())).sum();
        self.router.learn_host(predicted, time);
    }

    /// Offloads a piece, and runs on the CPU whatever the devices leave undone. If the piece is the whole call, there is `whole`.
    fn on_device(&mut self, piece: &ValidCall, host_share: f64, routed: &Routed, whole: Option<impl FnOnce()>) {
        let team = routed.team.as_ref().expect("only a running device is given a call");
        let began = Instant::now();
        let predicted = self.router.learns().then(|| routed.machine.predicted(&piece.shape(), Route::Device)).flatten();
        let queue_seconds = routed.machine.device.map_or(0.0, |device| device.queue_seconds);
        let expected_seconds = predicted.map_or(0.0, |seconds| (seconds - queue_seconds) * (1.0 - host_share));
        let attempt = team.run(piece, host_share, expected_seconds, |own| self.on_host_timed(own, routed));
        let Attempt { effort, succeeded, faulted, remainder, ended, core_seconds, .. } = &attempt;
        let was_typical = routed.machine.device.is_ok_and(|device| device.keeping.was_typical(effort.kept_bytes));
        if predicted.is_some() && remainder.is_empty() && was_typical {
            // A caller with a share of its own may have come for the result later than it could have.
            let ended = ended.filter(|_| host_share > 0.0).unwrap_or_else(Instant::now);
            let (wall_seconds, core_seconds) = ((ended - began).as_secs_f64(), *core_seconds);
            self.router.learn_device(DeviceTime { queue_seconds, expected_seconds, wall_seconds, core_seconds });
        }
        let total = &mut self.total;
        total.on_device |= succeeded;
        total.faulted |= faulted;
        total.specials |= attempt.specials;
        total.tally.rejected += attempt.rejected;
        total.tally.upload_bytes += effort.upload_bytes;
        total.tally.download_bytes += effort.download_bytes;
        total.tally.kept_bytes += effort.kept_bytes;
        match whole.filter(|_| !attempt.has_written) {
            Some(whole) => {
                self.guest.outside(whole);
                total.tally.host_flops += piece.flops();
            }
            None => self.on_host(remainder),
        }
    }

    /// Raises the call's floating-point flags, and gives its tally.
    fn finish(self, seconds: f64) -> Tally {
        let Self { call, guest, router, total: Total { on_device, faulted, reason, specials, mut tally }, .. } = self;
        let shape = call.shape();
        if specials.in_result && !specials.in_old_c {
            let flags = Flags::of(call);
            guest.outside(|| flags.raise());
        }
        tally.host_flops = tally.host_flops.min(call.flops());
        tally.device_flops = call.flops() - tally.host_flops;
        if on_device || tally.device_flops > 0.0 && faulted {
            tally.device_seconds = seconds;
            if settings().reports() {
                tally.saved_seconds = router.host_seconds(&shape) - seconds;
            }
        } else {
            tally.host_seconds = seconds;
        }
        if faulted {
            log::debug!("{shape}: finished on the host, since the device failed");
            Tally { recovered: 1, ..tally }
        } else if on_device {
            log::debug!("{shape}: device, in mode {}", rules().mode());
            Tally { device: 1, ..tally }
        } else {
            let reason = reason.unwrap_or(Reason::Unsupported);
            log::debug!("{shape}: host, since {reason}");
            Tally { host_seconds: seconds, host_flops: call.flops(), ..tally::stayed(reason) }
        }
    }
}
