//! One operation of any kind, from its decision to its tally.

use super::devices::DEVICES;
use super::flags::Flags;
use super::group::Attempt;
use super::router::{Routed, Router};
use super::rules::{Thresholds, rules};
use super::screen::screen;
use super::stay::Stay;
use super::{concurrency, tally};
use crate::cache::Lookups;
use crate::check::{self, Grading};
use crate::engine::{Declined, Stop};
use crate::host::Host;
use crate::op::{Operation, ValidCall, ValidOperation};
use crate::pack::Specials;
use crate::policy::{LapackPath, Reason, Verdict};
use crate::report::Tally;
use crate::sys::guest::Guest;
use std::cell::LazyCell;
use std::time::Instant;

/// What has become of an operation.
pub enum Outcome {
    /// Its results are in place. The tally is of this one call.
    Done(Tally),
    /// It is left to whoever asked.
    Stays(Stay),
}

/// What an operation's interface adds to it.
#[derive(Clone, Copy)]
pub struct Hooks<'a> {
    /// Whether it is valid, as far as only the interface can tell. This is asked only if it may go.
    pub is_valid: &'a dyn Fn() -> bool,
    /// What the CPU must do once a device's results are in place. Its time counts for the device's route.
    pub finish: Option<&'a dyn Fn()>,
}

impl Hooks<'_> {
    /// Nothing.
    pub const NONE: Self = Self { is_valid: &|| true, finish: None };
}

/// Runs an operation on the devices if it should go there, and on the CPU whatever they leave of it.
pub fn offload(
    arrays: ValidOperation,
    thresholds: Thresholds,
    host: &Host,
    guest: &mut Guest,
    hooks: Hooks,
) -> Outcome {
    let operation = &arrays.operation();
    let screened = match screen(operation, thresholds, host, guest) {
        Ok(screened) => screened,
        Err(reason) => return Outcome::Stays(reason.into()),
    };
    concurrency::among_callers(|callers| {
        let began = Instant::now();
        let router = Router::new(operation, screened, callers, LapackPath::Solver).looking_up(|| Lookups::of(&arrays));
        let admitted = LazyCell::new(|| admit(&arrays, hooks.is_valid));
        let is_bound_for_device = operation.call().is_none() && router.is_bound_for_device(operation);
        // Such a call would wait for the start, and in vain.
        if is_bound_for_device && let Err(reason) = *admitted {
            return Outcome::Stays(reason.into());
        }
        let first = router.route(operation, &arrays);
        let outcome = match first.verdict {
            Verdict::Host(reason) => {
                Outcome::Stays(Stay { sample: router.pending_sample(&first, reason), ..reason.into() })
            }
            Verdict::HostPiece { .. } | Verdict::Device { .. } | Verdict::DevicePiece { .. } => match *admitted {
                Ok(grading) => {
                    let (total, reason, specials, has_written, inner_seconds) = Default::default();
                    Offloading {
                        arrays,
                        operation,
                        grading,
                        host,
                        hooks,
                        guest,
                        router: &router,
                        total,
                        reason,
                        specials,
                        has_written,
                        inner_seconds,
                    }
                    .run(first, began)
                }
                Err(reason) => Outcome::Stays(reason.into()),
            },
        };
        match outcome {
            Outcome::Stays(stay) if stay.is_after_fault() || is_bound_for_device && is_by_chance(stay.reason) => {
                Outcome::Stays(Stay { stands_in_for_device: true, ..stay })
            }
            outcome => outcome,
        }
    })
}

/// What only the arrays can tell: why an operation must stay, or else which methods suit it.
fn admit(arrays: &ValidOperation, is_valid: impl FnOnce() -> bool) -> Result<Grading, Reason> {
    match arrays {
        _ if !is_valid() => Err(Reason::Invalid),
        ValidOperation::Batch(batch) if batch.has_overlap() => Err(Reason::Overlap),
        ValidOperation::Blas(_) | ValidOperation::Batch(_) => Ok(Grading::Harmless),
        ValidOperation::Lapack(task) => {
            Some(check::grading(task)).filter(|&it| it != Grading::NotForTheDevice).ok_or(Reason::Graded)
        }
    }
}

/// Whether a device may well have taken a call, in another run or on another rank, that stays for this reason.
fn is_by_chance(reason: Reason) -> bool {
    use Reason::*;
    match reason {
        Forked | StartOrExit | Unsupported | Untrusted | Unsolved => true,
        NoDevice => !DEVICES.get().are_absent(),
        Never | Invalid | Query | Skipped | NotRouted | NotKept | Degenerate | NoThreshold | BelowThreshold | Small
        | HostFaster | SmallSaving | NotStarted | NoSolver | ExtremeInput | Underflow | Graded | Overlap | Rounding => {
            false
        }
    }
}

/// Why a call stays that a device has not finished. `None` if that is a fault of the device's.
fn reason_for(stop: &Stop) -> Option<Reason> {
    match stop {
        Stop::Fault(_) | Stop::Lacking(..) | Stop::Rejected => None,
        Stop::Declined(Declined::Extreme) => Some(Reason::ExtremeInput),
        Stop::Declined(Declined::Underflow) => Some(Reason::Underflow),
        Stop::Declined(Declined::Failed) => Some(Reason::Unsolved),
        Stop::Declined(Declined::Untrusted) => Some(Reason::Untrusted),
        Stop::Declined(Declined::NoSolver) => Some(Reason::NoSolver),
        Stop::Declined(Declined::Lacking | Declined::Unverifiable | Declined::StaleCopy)
        | Stop::Untrusted(_)
        | Stop::NoRoom
        | Stop::Revoked => Some(Reason::Unsupported),
    }
}

/// An operation of which a device may get some.
struct Offloading<'a, 'g> {
    arrays: ValidOperation<'a>,
    operation: &'g Operation,
    grading: Grading,
    host: &'g Host,
    hooks: Hooks<'g>,
    guest: &'g mut Guest,
    router: &'g Router<'g>,
    /// What its pieces have come to. Its counts are of pieces, not of calls.
    total: Tally,
    /// Why the last piece to stay on the CPU did.
    reason: Option<Reason>,
    specials: Specials,
    /// Whether its arrays are no longer as they came.
    has_written: bool,
    /// The time of the offloaded calls that its hooks have made, which count for themselves.
    inner_seconds: f64,
}

impl<'a> Offloading<'a, '_> {
    fn run(mut self, first: Routed, began: Instant) -> Outcome {
        // The next to run is the last.
        let (mut first, mut left) = (Some(first), vec![self.arrays]);
        while let Some(mut piece) = left.pop() {
            let mut routed = first.take().unwrap_or_else(|| self.router.route(&piece.operation(), &piece));
            if let (Verdict::HostPiece { share, .. } | Verdict::DevicePiece { share }, ValidOperation::Blas(call)) =
                (routed.verdict, piece)
            {
                left.extend(call.cut(|call| call.peel(share)).into_iter().rev().map(ValidOperation::Blas));
                piece = left.pop().expect("a call has a first piece");
                routed.prediction = routed.machine.predict(&piece.operation()).ok();
            }
            match routed.verdict {
                Verdict::Host(reason) | Verdict::HostPiece { reason, .. } => {
                    self.reason = Some(reason);
                    self.on_host_timed(&piece.calls().collect::<Vec<_>>(), &routed);
                }
                Verdict::Device { host_share } => self.on_device(piece, host_share, &routed, left.is_empty()),
                Verdict::DevicePiece { .. } => self.on_device(piece, 0.0, &routed, left.is_empty()),
            }
        }
        let seconds = began.elapsed().as_secs_f64() - self.inner_seconds;
        self.finish(seconds)
    }

    fn on_host(&mut self, call: &ValidCall) {
        self.guest.outside(|| self.host.run(call));
        self.total.host_flops += if call.is_degenerate() { 0.0 } else { call.flops() };
        self.has_written = true;
    }

    fn on_host_timed(&mut self, calls: &[ValidCall], routed: &Routed) {
        if let Some(sample) = self.router.pending_sample_of(calls, routed) {
            sample.learn(concurrency::timed(|| calls.iter().for_each(|call| self.on_host(call))));
        } else {
            calls.iter().for_each(|call| self.on_host(call));
        }
    }

    /// Offloads a piece, and finishes what the devices leave of it. If it `is_last`, and nothing at all has been
    /// written, the whole operation is left to the caller instead.
    fn on_device(&mut self, piece: ValidOperation<'a>, host_share: f64, routed: &Routed, is_last: bool) {
        let (group, began) = (routed.group.as_ref().expect("only a running device is given a call"), Instant::now());
        let expected_seconds =
            routed.prediction.map_or(0.0, |prediction| prediction.device_seconds * (1.0 - host_share));
        let (enclosing, grading) = (self.arrays.matrices(), self.grading);
        let attempt =
            group.run(piece, enclosing, grading, host_share, expected_seconds, |own| self.on_host_timed(own, routed));
        self.add(&attempt);
        let has_members_to_route = matches!(piece, ValidOperation::Batch(_)) && self.total.recovered == 0;
        if is_last && !self.has_written && !has_members_to_route {
            return;
        }
        if let Some(finish) = self.hooks.finish {
            self.inner_seconds = tally::enclosing(|| self.guest.outside(finish));
        }
        attempt.for_remainder(|call| if has_members_to_route { self.route_member(call) } else { self.on_host(&call) });
        if attempt.stops.is_empty() {
            // A caller with a share of its own may have come for the result later than it could have.
            let ended = attempt.ended.filter(|_| host_share > 0.0).unwrap_or_else(Instant::now);
            self.router.learn_device(routed, expected_seconds, (ended - began).as_secs_f64(), &attempt);
        }
    }

    fn add(&mut self, attempt: &Attempt) {
        for stop in &attempt.stops {
            self.reason = reason_for(stop).or(self.reason);
            self.total.recovered += u64::from(reason_for(stop).is_none());
            self.total.rejected += u64::from(*stop == Stop::Rejected);
        }
        for log in attempt.logs().filter(|log| log.committed > 0) {
            (self.total.device, self.has_written) = (1, true);
            self.specials |= log.specials;
        }
        self.total.emulated += u64::from(attempt.stats.is_emulated);
        self.total.upload_bytes += attempt.stats.upload_bytes;
        self.total.download_bytes += attempt.stats.download_bytes;
        self.total.kept_bytes += attempt.stats.kept_bytes;
    }

    /// Runs a member of a batch that no load had, as a call of its own. After a fault that is on the CPU.
    fn route_member(&mut self, member: ValidCall) {
        if self.total.recovered > 0 {
            return self.on_host(&member);
        }
        match offload(ValidOperation::Blas(member), Thresholds::Part, self.host, self.guest, Hooks::NONE) {
            Outcome::Done(tally) => self.total.add(&tally),
            Outcome::Stays(stay) => self.total.add(&stay.run(member.flops(), self.guest, || self.host.run(&member))),
        }
        self.has_written = true;
    }

    /// Raises the operation's floating-point flags, and gives its tally.
    fn finish(self, seconds: f64) -> Outcome {
        let Self { arrays, operation, guest, router, total, specials, .. } = self;
        let Tally { rejected, upload_bytes, download_bytes, kept_bytes, .. } = total;
        let common = Tally { rejected, upload_bytes, download_bytes, kept_bytes, ..Tally::default() };
        let stay = Stay {
            fault: (total.recovered > 0).then(|| Tally { recovered: 1, ..common.clone() }),
            ..self.reason.unwrap_or(Reason::Unsupported).into()
        };
        if !self.has_written {
            return Outcome::Stays(stay);
        }
        if specials.in_result && !specials.in_old_c {
            arrays.calls().map(|call| Flags::of(&call)).for_each(|flags| guest.outside(|| flags.raise()));
        }
        let flops = operation.flops();
        if total.device == 0 || stay.is_after_fault() {
            stay.log(operation);
        } else {
            log::debug!("{operation}: device, in mode {}", rules().mode());
        }
        if total.device == 0 {
            return Outcome::Done(Tally { host_seconds: seconds, host_flops: flops, ..stay.tally() });
        }
        let host_flops = total.host_flops.min(flops);
        Outcome::Done(Tally {
            device_seconds: seconds,
            host_flops,
            device_flops: flops - host_flops,
            saved_seconds: if tally::is_wanted() { router.host_seconds(operation) - seconds } else { 0.0 },
            ..stay.fault.unwrap_or(Tally { device: 1, emulated: total.emulated.min(1), ..common })
        })
    }
}
