//! The path of an LU or Cholesky call: whole to the caller's LAPACK, or split into routed updates.

use super::binding::Binding;
use super::decode::Reader;
use super::dispatch::{Then, account, invalid, stayed, timed, try_device};
use super::entry::Entry;
use crate::call::{Call, Elem};
use crate::config::{Mode, settings};
use crate::lapack::{self, Backing, Driver};
use crate::policy::{self, Reason};
use crate::report::Tally;
use crate::runtime::{self, tally};
use crate::sys::dl::Address;
use crate::sys::guest::Guest;
use std::time::Instant;

/// The level-3 calls of one factorisation, on their way through the routing.
struct Updates<'a> {
    binding: &'a Binding,
    guest: &'a Guest,
    panel_routine: Option<Address>,
    total: Tally,
}

impl Backing for Updates<'_> {
    fn panel_routine(&self) -> Option<Address> {
        self.panel_routine
    }

    fn should_split(&self, width: usize, update: &Call<()>) -> bool {
        width > settings().panel && runtime::foresee(update, &self.binding.host).is_ok()
    }

    unsafe fn update(&mut self, call: &Call) {
        // SAFETY: the caller vouches for the matrices.
        let tally = unsafe { try_device(call, self.binding, self.guest) }.unwrap_or_else(|(tally, is_timed)| {
            let began = is_timed.then(Instant::now);
            // SAFETY: as above.
            unsafe { self.binding.host.run(call) };
            began.inspect(|began| runtime::ran_on_host(call, &self.binding.host, began.elapsed().as_secs_f64()));
            tally
        });
        self.total.add(&tally);
    }
}

/// Handles one call.
///
/// # Safety
/// The reader is at the arguments of this routine.
pub unsafe fn handle(binding: &'static Binding, elem: Elem, driver: Driver, reader: &mut Reader, guest: Guest) -> Then {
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
    let verdict = match runtime::rules().mode() {
        Mode::Never => Err(Reason::Never),
        _ if problem.is_empty() => Err(Reason::Degenerate),
        _ if !guest.rounds_to_nearest() => Err(Reason::Rounding),
        _ if problem.m.min(problem.n) <= settings().panel => Err(Reason::Small),
        _ => runtime::foresee(&update, &binding.host),
    };
    if let (Err(reason), target @ 1..) = (verdict, binding.target) {
        log::debug!("{} {}x{}: host, since {reason}", binding.entry, problem.m, problem.n);
        if !settings().reports() || policy::is_small(&update) || tally::is_enclosed() {
            account(binding, sizes, true, stayed(reason));
            return Then::Jump(target);
        }
        let mut device_seconds = 0.0;
        // SAFETY: the arguments are the caller's own, and valid, so no handler will leave through us.
        let whole = || _ = unsafe { reader.arguments.call(target) };
        let (_guest, seconds) = timed(guest, || device_seconds = tally::enclosing(whole));
        let tally = Tally { host_seconds: seconds - device_seconds, host_flops: problem.flops(), ..stayed(reason) };
        account(binding, sizes, true, tally);
        return Then::Return;
    }

    let panel_name = driver.factoring().map(|factoring| binding.spelling.name(Entry::Lapack(elem, factoring)));
    let panel_routine = binding.natural.as_ref().zip(panel_name).and_then(|(lapack, name)| lapack.sibling(&name));
    let (began, mut updates) =
        (Instant::now(), Updates { binding, guest: &guest, panel_routine, total: Tally::default() });
    let panels_device_seconds = tally::enclosing(|| {
        // SAFETY: the problem is valid, and the program vouches for its arrays.
        set_info(if problem.m.min(problem.n) == 0 { 0 } else { unsafe { lapack::run(&problem, &mut updates) } } as i64);
    });
    let total = updates.total;
    let counted = match (total.recovered, total.device) {
        (1.., _) => Tally { recovered: 1, ..Tally::default() },
        (_, 1..) => Tally { device: 1, ..Tally::default() },
        _ => stayed(verdict.err().unwrap_or(Reason::HostFaster)),
    };
    let host_seconds = began.elapsed().as_secs_f64() - total.device_seconds - panels_device_seconds;
    let host_flops = (problem.flops() - total.device_flops).max(0.0);
    let Tally { host, device, recovered, reasons, .. } = counted;
    account(binding, sizes, true, Tally { host, device, recovered, reasons, host_seconds, host_flops, ..total });
    Then::Return
}
