//! The report as a table for a terminal.

use super::{Report, Shape, Tally};
use std::cmp::Reverse;
use std::fmt::{self, Display, Formatter};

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

impl Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write_title(f, self)?;
        HEADINGS.write(f)?;
        for (routine, tally) in &self.routines {
            write_routine(f, routine, tally)?;
        }
        for shape in self.shapes.iter().take(LISTED_SHAPES) {
            write_shape(f, shape)?;
        }
        if self.blas_share() > 0.0 {
            write_times(f, self)?;
        }
        Ok(())
    }
}

/// One line of the table. Its widths are fixed, so that the tables of several processes line up.
struct Row<'a> {
    routine: &'a str,
    host: &'a str,
    device: &'a str,
    recovered: &'a str,
    host_time: &'a str,
    device_time: &'a str,
    reasons: &'a str,
}

const HEADINGS: Row = Row {
    routine: "routine",
    host: "host",
    device: "device",
    recovered: "recovered",
    host_time: "host time",
    device_time: "device time",
    reasons: "why on the host",
};

impl Row<'_> {
    fn write(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self { routine, host, device, recovered, host_time, device_time, reasons } = self;
        let line = format!(
            "  {routine:<8} {host:>10} {device:>8} {recovered:>9} {host_time:>10} {device_time:>11}  {reasons}"
        );
        writeln!(f, "{}", line.trim_end())
    }
}

fn write_title(f: &mut Formatter<'_>, report: &Report) -> fmt::Result {
    write!(f, "offblas: mode {}", report.mode)?;
    if report.devices.is_empty() {
        write!(f, ", no device opened")?;
    }
    for device in &report.devices {
        write!(f, ", {} ({})", device.name, device.backend)?;
    }
    if report.processes > 1 {
        write!(f, ", {} processes", report.processes)?;
    } else if let Some(rank) = report.rank {
        write!(f, ", rank {rank}")?;
    }
    writeln!(f)
}

fn write_routine(f: &mut Formatter<'_>, routine: &str, tally: &Tally) -> fmt::Result {
    let mut reasons: Vec<_> = tally.reasons.iter().collect();
    reasons.sort_by_key(|&(_, &count)| Reverse(count));
    let reasons: Vec<_> =
        reasons.iter().map(|(reason, count)| format!("{} ({count})", reason.replace('_', " "))).collect();
    let row = Row {
        routine,
        host: &tally.host.to_string(),
        device: &tally.device.to_string(),
        recovered: &tally.recovered.to_string(),
        host_time: &seconds(tally.host_seconds),
        device_time: &seconds(tally.device_seconds),
        reasons: &reasons.join(", "),
    };
    row.write(f)
}

fn write_shape(f: &mut Formatter<'_>, shape: &Shape) -> fmt::Result {
    let Shape { routine, m, n, k, calls, .. } = shape;
    let name = format!("{routine} {m}x{n}x{k}");
    let route = if shape.on_device { "device" } else { "host" };
    writeln!(f, "  heaviest: {name:<26} {calls:>7} on the {route:<6} {:>10}", seconds(shape.seconds))
}

fn write_times(f: &mut Formatter<'_>, report: &Report) -> fmt::Result {
    write!(f, "  Timed calls took {:.0} % of {}.", 100.0 * report.blas_share(), seconds(report.wall_seconds))?;
    let saved = report.total().saved_seconds;
    if saved > 0.0 {
        write!(f, " Offloading saved an estimated {}.", seconds(saved))?;
    } else if saved < 0.0 {
        write!(f, " Offloading lost an estimated {}.", seconds(-saved))?;
    }
    writeln!(f)
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn report(saved_seconds: f64) -> Report {
        let shape = |m: u32| json!({ "routine": "dgemm", "m": m, "n": 90, "k": 8, "calls": 5, "on_device": m > 99 });
        let json = json!({
            "format": 1, "mode": "auto", "rank": 3, "processes": 1, "wall_seconds": 10,
            "devices": [{ "backend": "cuda", "name": "H100" }, { "backend": "rocm", "name": "MI300X" }],
            "routines": {
                "dgemm": {
                    "host": 1200, "device": 34, "recovered": 1, "host_seconds": 0.5, "device_seconds": 2,
                    "saved_seconds": saved_seconds, "reasons": { "not_started": 200, "small": 1000 },
                },
                "ztrsm": { "host": 7 },
            },
            "shapes": [shape(4000), shape(30), shape(20), shape(10)],
        });
        serde_json::from_value(json).unwrap()
    }

    #[test]
    fn a_time_has_the_unit_that_suits_it() {
        assert_eq!([0.0, 2.5e-6, 1e-3, -0.25, 1.0].map(seconds), ["-", "2.5 us", "1.0 ms", "-250.0 ms", "1.00 s"]);
    }

    #[test]
    fn the_table_has_each_routine_the_commonest_reason_first_and_three_shapes() {
        let expected = "\
offblas: mode auto, H100 (cuda), MI300X (rocm), rank 3
  routine        host   device recovered  host time device time  why on the host
  dgemm          1200       34         1   500.0 ms      2.00 s  small (1000), not started (200)
  ztrsm             7        0         0          -           -
  heaviest: dgemm 4000x90x8                  5 on the device          -
  heaviest: dgemm 30x90x8                    5 on the host            -
  heaviest: dgemm 20x90x8                    5 on the host            -
  Timed calls took 25 % of 10.00 s. Offloading saved an estimated 4.00 s.
";
        assert_eq!(report(4.0).to_string(), expected);
    }

    #[test]
    fn a_loss_is_called_a_loss() {
        assert!(report(-0.5).to_string().ends_with("10.00 s. Offloading lost an estimated 500.0 ms.\n"));
        assert!(report(0.0).to_string().ends_with("25 % of 10.00 s.\n"));
    }

    #[test]
    fn a_sum_of_untimed_processes_has_their_number_and_no_times() {
        let table = Report { processes: 4, devices: Vec::new(), wall_seconds: 0.0, ..report(0.0) }.to_string();
        assert_eq!(table.lines().next(), Some("offblas: mode auto, no device opened, 4 processes"));
        assert!(!table.contains("Timed"), "{table}");
    }
}
