//! The report as a table for a terminal.

use super::{Report, Shape};
use std::fmt;

/// The table lists this many of the heaviest shapes.
const LISTED_SHAPES: usize = 3;

/// A time, in the unit that suits it.
pub fn seconds(seconds: f64) -> String {
    match seconds.abs() {
        0.0 => "-".into(),
        ..1e-3 => format!("{:.1} us", seconds * 1e6),
        ..1.0 => format!("{:.1} ms", seconds * 1e3),
        _ => format!("{seconds:.2} s"),
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let devices: Vec<_> =
            self.devices.iter().map(|device| format!("{} ({})", device.name, device.backend)).collect();
        write!(
            f,
            "offblas: mode {}, {}",
            self.mode,
            if devices.is_empty() { "no device opened".into() } else { devices.join(", ") }
        )?;
        match (self.processes, self.rank) {
            (2.., _) => writeln!(f, ", {} processes", self.processes)?,
            (_, Some(rank)) => writeln!(f, ", rank {rank}")?,
            _ => writeln!(f)?,
        }
        let mut row = |[routine, host, device, recovered, host_time, device_time, reasons]: [&str; 7]| {
            let line = format!(
                "  {routine:<8} {host:>10} {device:>8} {recovered:>9} {host_time:>10} {device_time:>11}  {reasons}"
            );
            writeln!(f, "{}", line.trim_end())
        };
        row(["routine", "host", "device", "recovered", "host time", "device time", "why on the host"])?;
        for (name, tally) in &self.routines {
            let mut reasons: Vec<_> = tally.reasons.iter().collect();
            reasons.sort_by_key(|(_, count)| std::cmp::Reverse(**count));
            let reasons: Vec<_> =
                reasons.iter().map(|(reason, count)| format!("{} ({count})", reason.replace('_', " "))).collect();
            let [host, device, recovered] = [tally.host, tally.device, tally.recovered].map(|count| count.to_string());
            row([
                name,
                &host,
                &device,
                &recovered,
                &seconds(tally.host_seconds),
                &seconds(tally.device_seconds),
                &reasons.join(", "),
            ])?;
        }
        for shape in self.shapes.iter().take(LISTED_SHAPES) {
            let Shape { routine, m, n, k, calls, .. } = shape;
            let route = if shape.on_device { "device" } else { "host" };
            let (name, time) = (format!("{routine} {m}x{n}x{k}"), seconds(shape.seconds));
            writeln!(f, "  heaviest: {name:<26} {calls:>7} on the {route:<6} {time:>10}")?;
        }
        if self.blas_share() > 0.0 {
            write!(f, "  Timed calls took {:.0} % of {}.", 100.0 * self.blas_share(), seconds(self.wall_seconds))?;
            match self.total().saved_seconds {
                0.0 => {}
                saved @ 0.0.. => write!(f, " Offloading saved an estimated {}.", seconds(saved))?,
                saved => write!(f, " Offloading lost an estimated {}.", seconds(-saved))?,
            }
            writeln!(f)?;
        }
        Ok(())
    }
}
