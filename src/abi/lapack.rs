//! The path of an LU or Cholesky call: whole to the caller's LAPACK, or split into routed updates.

use super::binding::Binding;
use super::decode::Reader;
use super::dispatch::{Then, account, invalid};
use super::entry::Entry;
use crate::call::{Call, Elem};
use crate::config::settings;
use crate::lapack::{self, Backing, Driver, Problem};
use crate::policy::{self, Reason};
use crate::report::Tally;
use crate::runtime::tally::{self, stayed};
use crate::runtime::{self, Served};
use crate::sys::dl::Address;
use crate::sys::guest::Guest;
use std::time::Instant;

/// The level-3 calls of one factorisation, on their way through the routing. The recursion runs in
/// the caller's floating-point state, so each method is a guest of its own.
struct Updates<'a> {
    binding: &'a Binding,
    panel_routine: Option<Address>,
    total: Tally,
    /// Why the last update to stay on the CPU did, if no tally has the reason.
    reason: Option<Reason>,
}

impl Backing for Updates<'_> {
    fn panel_routine(&self) -> Option<Address> {
        self.panel_routine
    }

    fn should_split(&self, panel: &Problem) -> bool {
        runtime::foresee(panel, &self.binding.host, &Guest::enter()).is_ok()
    }

    unsafe fn update(&mut self, call: &Call) {
        let (mut guest, host) = (Guest::enter(), &self.binding.host);
        // SAFETY: the caller vouches for the matrices.
        let on_host = || unsafe { host.run(call) };
        // SAFETY: as above.
        match unsafe { runtime::serve(call, host, &mut guest, on_host) } {
            Served::Done(tally) => self.total.add(&tally),
            Served::Stays(reason) => {
                self.reason = Some(reason);
                guest.outside(on_host);
            }
        }
    }
}

/// Handles one call.
///
/// # Safety
/// The reader is at the arguments of this routine.
pub unsafe fn handle(
    binding: &'static Binding,
    elem: Elem,
    driver: Driver,
    reader: &mut Reader,
    guest: &mut Guest,
) -> Then {
    // SAFETY: the caller vouches for the frame, in which `info` follows the rest.
    let (problem, info) = unsafe { (reader.lapack(elem, driver), reader.word()) };
    // SAFETY: `info` is an integer of the caller's width.
    let set_info = |value| unsafe { binding.width.write(info, value) };
    let problem = match problem {
        Ok(problem) => problem,
        Err(position) => {
            set_info(-(position as i64));
            return invalid(binding, position);
        }
    };
    let (sizes, update) = ([problem.m, problem.n, problem.nrhs], problem.largest_update());
    let verdict = runtime::foresee(&problem, &binding.host, guest);
    if let (Err(reason), target @ 1..) = (verdict, binding.target) {
        log::debug!("{} {}x{}: host, since {reason}", binding.entry, problem.m, problem.n);
        if !settings().reports() || policy::is_small(&update) || tally::is_enclosed() {
            account(binding, sizes, true, stayed(reason));
            return Then::Jump(target);
        }
        let began = Instant::now();
        // SAFETY: the arguments are the caller's own.
        let device_seconds = tally::enclosing(|| _ = guest.outside(|| unsafe { reader.arguments.call(target) }));
        let seconds = began.elapsed().as_secs_f64();
        let tally = Tally { host_seconds: seconds - device_seconds, host_flops: problem.flops(), ..stayed(reason) };
        account(binding, sizes, true, tally);
        return Then::Return;
    }

    let panel_name = driver.factoring().map(|factoring| binding.spelling.name(Entry::Lapack(elem, factoring)));
    let panel_routine = binding.natural.as_ref().zip(panel_name).and_then(|(lapack, name)| lapack.sibling(&name));
    let (began, mut updates) =
        (Instant::now(), Updates { binding, panel_routine, total: Tally::default(), reason: None });
    let panels_device_seconds = tally::enclosing(|| {
        // SAFETY: the problem is valid, and the program vouches for its arrays.
        let run = || unsafe { lapack::run(&problem, &mut updates) };
        set_info(if problem.m.min(problem.n) == 0 { 0 } else { guest.outside(run) } as i64);
    });
    let total = updates.total;
    let counted = match (total.recovered, total.device, verdict) {
        (1.., ..) => Tally { recovered: 1, ..Tally::default() },
        (_, 1.., _) => Tally { device: 1, ..Tally::default() },
        (.., Err(reason)) => stayed(reason),
        // It was split in the hope of a device, and its updates say why none took them.
        (.., Ok(())) => match total.reasons.iter().max_by_key(|(_, count)| **count) {
            Some((reason, _)) => Tally { host: 1, reasons: [(reason.clone(), 1)].into(), ..Tally::default() },
            None => stayed(updates.reason.unwrap_or(Reason::Small)),
        },
    };
    let host_seconds = began.elapsed().as_secs_f64() - total.device_seconds - panels_device_seconds;
    let host_flops = (problem.flops() - total.device_flops).max(0.0);
    let Tally { host, device, recovered, reasons, .. } = counted;
    account(binding, sizes, true, Tally { host, device, recovered, reasons, host_seconds, host_flops, ..total });
    Then::Return
}
