//! What can be told of an operation without a clock, and before any device is asked.

use super::activity;
use super::advisor::{Advisor, advisor, fixed_kind_of, kind_of};
use super::devices::DEVICES;
use super::inner::Inner;
use super::rules::Grounds;
use crate::config::Mode;
use crate::host::Host;
use crate::model::{HostKind, HostSpeed};
use crate::op::Operation;
use crate::route::{self, Reason, Rules};
use crate::sys::guest::Guest;
use std::cell::LazyCell;

/// An operation that may go to a device, and all that is looked up once for it.
#[derive(Clone, Copy)]
pub struct Screened<'a> {
    pub host: &'a Host,
    pub advisor: &'static Advisor,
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
    operation: Operation,
    grounds: Grounds,
    host: &'a Host,
    guest: &Guest,
) -> Result<Screened<'a>, Reason> {
    let (rules, inner) = (grounds.rules(), LazyCell::new(Inner::now));
    let screened = LazyCell::new(|| {
        let (advisor, is_fixed) =
            (advisor(), rules.fix_all_routes || operation.is_ambiguous() || *inner == Inner::Fixed);
        let kind = if is_fixed { fixed_kind_of(host, &advisor.allotment) } else { kind_of(host) };
        Screened { host, advisor, rules, mode: rules.mode(), is_fixed, kind, host_speed: advisor.host_speed(kind) }
    });
    let mode = route::screen(operation, rules, || screened.host_speed)?;
    if *inner == Inner::OnHost {
        return Err(Reason::Skipped);
    }
    if !guest.rounds_to_nearest() {
        return Err(Reason::Rounding);
    }
    // A fixed route is decided first, since the CPU must know whether it stands in for a device.
    if !screened.is_fixed || screened.advisor.expected.is_none() {
        activity::obstacle()?;
    }
    if screened.advisor.expected.is_none() {
        if mode != Mode::Auto {
            // This starts nothing, and says once that there is nothing to start.
            DEVICES.get().start(mode, None);
        }
        return Err(Reason::NoDevice);
    }
    Ok(Screened { mode, ..*screened })
}
