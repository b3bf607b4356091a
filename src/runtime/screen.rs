//! What can be told of an operation without a clock, and before any device is asked.

use super::activity;
use super::cost_model::{cost_model, fixed_kind_of, kind_of};
use super::devices::DEVICES;
use super::inner::Inner;
use super::rules::Thresholds;
use crate::config::Mode;
use crate::host::Host;
use crate::op::Operation;
use crate::policy::{self, HostKind, HostSpeed, Reason, Rules};
use crate::sys::guest::Guest;
use std::cell::LazyCell;

/// An operation that may go to a device, and all that is looked up once for it.
#[derive(Clone, Copy)]
pub struct Screened<'a> {
    pub host: &'a Host,
    pub rules: &'static Rules,
    pub mode: Mode,
    /// Whether its route and its bits must depend on its arguments, the settings and the hardware alone.
    pub is_fixed: bool,
    pub kind: HostKind,
    /// For a lone caller.
    pub host_speed: HostSpeed,
}

/// Why an operation stays, if that is so.
pub fn screen<'a>(
    operation: &Operation,
    thresholds: Thresholds,
    host: &'a Host,
    guest: &Guest,
) -> Result<Screened<'a>, Reason> {
    let (rules, inner) = (thresholds.rules(), LazyCell::new(Inner::now));
    let screened = LazyCell::new(|| {
        let (cost_model, is_fixed) = (
            cost_model(),
            rules.fix_all_routes || operation.is_ambiguous() || matches!(*inner, Inner::Fixed | Inner::WithoutSolver),
        );
        let kind = if is_fixed { fixed_kind_of(host, &cost_model.allotment) } else { kind_of(host) };
        Screened { host, rules, mode: rules.mode(), is_fixed, kind, host_speed: cost_model.host_speed(kind) }
    });
    let mode = policy::screen(operation, rules, || screened.host_speed)?;
    match *inner {
        Inner::OnHost => return Err(Reason::Skipped),
        Inner::WithoutSolver if matches!(operation, Operation::Lapack(_)) => return Err(Reason::Graded),
        Inner::Free | Inner::Fixed | Inner::WithoutSolver => {}
    }
    if !guest.rounds_to_nearest() {
        return Err(Reason::Rounding);
    }
    // A fixed route is decided first, since the CPU must know whether it stands in for a device.
    if !screened.is_fixed || cost_model().expected.is_none() {
        activity::obstacle()?;
    }
    if cost_model().expected.is_none() {
        if mode != Mode::Auto {
            // This starts nothing, and says once that there is nothing to start.
            DEVICES.get().start(mode, None);
        }
        return Err(Reason::NoDevice);
    }
    Ok(Screened { mode, ..*screened })
}
