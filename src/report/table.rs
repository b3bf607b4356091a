//! The report as a table for a terminal.

use super::format::Report;
use super::shape::Shape;
use super::shares::{Hint, Shares};
use super::tally::Tally;
use super::units::{TimeUnit, percent, seconds};
use std::cmp::Reverse;
use std::fmt::{self, Display, Formatter};

/// The table lists this many of the heaviest shapes.
const LISTED_SHAPES: usize = 3;
/// A setting is suggested only if at least this part of the run depends on it.
const LEAST_HINTED_SHARE: f64 = 0.02;
/// The first column holds any name of level 3 or LAPACK, and widens for the extensions.
const ROUTINE_WIDTH: usize = 8;
const LONGEST_ROUTINE: usize = "dgemm_batch_strided".len();
const MIB: f64 = (1 << 20) as f64;

impl Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write_title(f, self)?;
        write_origin(f, self)?;
        let width = self.routines.keys().map(String::len).fold(ROUTINE_WIDTH, usize::max).min(LONGEST_ROUTINE);
        let unit = TimeUnit::for_all(self.routines.values().flat_map(|it| [it.host_seconds, it.device_seconds]));
        HEADINGS.write(f, width)?;
        for (routine, tally) in &self.routines {
            write_routine(f, routine, tally, width, unit)?;
        }
        for shape in self.shapes.iter().take(LISTED_SHAPES) {
            write_shape(f, shape, unit)?;
        }
        if self.blas_share() > 0.0 {
            write_times(f, self)?;
            write_shares(f, self)?;
        }
        if let Some(why) = &self.fixed_routes {
            writeln!(f, "  Routes were fixed, since {}.", why.escape_debug())?;
        }
        write_keeping(f, self)
    }
}

/// One line of the table. Its widths are fixed where the names allow, so that the tables of several processes line up.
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
    fn write(&self, f: &mut Formatter<'_>, width: usize) -> fmt::Result {
        let Self { routine, host, device, recovered, host_time, device_time, reasons } = self;
        let line = format!(
            "  {routine:<width$} {host:>10} {device:>8} {recovered:>9} {host_time:>10} {device_time:>11}  {reasons}"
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

/// The first of some names, and how many more there are.
fn one_of(first: Option<&String>, count: usize) -> String {
    let first = first.map_or("?", String::as_str).escape_debug();
    if count > 1 { format!("{first} and {} more", count - 1) } else { first.to_string() }
}

impl Report {
    /// Its program, host, job and start, in words, if it has them.
    pub fn origin(&self) -> Option<String> {
        let program = one_of(self.program.as_ref(), self.programs.len());
        let host = one_of(self.hostname.as_ref(), self.hostnames.len());
        let job = self.job.as_ref().map_or(String::new(), |job| format!(", job {}", job.escape_debug()));
        Some(format!("{program} on {host}{job}, started {}", String::from(self.started?)))
    }
}

fn write_origin(f: &mut Formatter<'_>, report: &Report) -> fmt::Result {
    let Some(origin) = report.origin() else { return Ok(()) };
    write!(f, "  {origin}")?;
    if report.unfinished > 0 {
        write!(f, "; {} of {} counted without a normal exit", report.unfinished, report.processes)?;
    }
    writeln!(f)
}

fn write_routine(f: &mut Formatter<'_>, routine: &str, tally: &Tally, width: usize, unit: TimeUnit) -> fmt::Result {
    let mut reasons: Vec<_> = tally.reasons.iter().collect();
    reasons.sort_by_key(|&(_, &count)| Reverse(count));
    let reasons: Vec<_> =
        reasons.iter().map(|(reason, count)| format!("{} ({count})", reason.replace('_', " "))).collect();
    let row = Row {
        routine,
        host: &tally.host.to_string(),
        device: &tally.device.to_string(),
        recovered: &tally.recovered.to_string(),
        host_time: &unit.show(tally.host_seconds),
        device_time: &unit.show(tally.device_seconds),
        reasons: &reasons.join(", "),
    };
    row.write(f, width)
}

fn write_shape(f: &mut Formatter<'_>, shape: &Shape, unit: TimeUnit) -> fmt::Result {
    let Shape { routine, m, n, k, calls, .. } = shape;
    let name = format!("{routine} {m}x{n}x{k}");
    let route = if shape.on_device { "device" } else { "host" };
    writeln!(f, "  heaviest: {name:<26} {calls:>7} on the {route:<6} {:>10}", unit.show(shape.seconds))
}

fn write_times(f: &mut Formatter<'_>, report: &Report) -> fmt::Result {
    let share = percent(report.blas_seconds(), report.wall_seconds);
    let whose = if report.processes > 1 { ", the processes' times added up" } else { "" };
    write!(f, "  Timed calls took {share} of {}{whose}.", seconds(report.wall_seconds))?;
    let saved = report.total().saved_seconds;
    if saved > 0.0 {
        write!(f, " Offloading saved an estimated {}.", seconds(saved))?;
    } else if saved < 0.0 {
        write!(f, " Offloading lost an estimated {}.", seconds(-saved))?;
    }
    writeln!(f)
}

fn write_shares(f: &mut Formatter<'_>, report: &Report) -> fmt::Result {
    let total = report.total();
    // An older report does not say why its time was spent on the CPU.
    if total.host_seconds > 0.0 && total.reason_seconds.is_empty() {
        return Ok(());
    }
    let Shares { device_seconds, movable_seconds, not_routed, other_seconds, hints } = Shares::of(report);
    let share = |seconds| percent(seconds, report.wall_seconds);
    writeln!(f, "  {:>5} ran on a device.", share(device_seconds))?;
    writeln!(f, "  {:>5} ran on the CPU, in routines that offblas can move.", share(movable_seconds))?;
    for Hint { portion, text } in hints {
        if portion.seconds() >= LEAST_HINTED_SHARE * report.wall_seconds {
            writeln!(f, "        {} ({}) since {text}.", share(portion.seconds()), portion.routines())?;
        }
    }
    if not_routed.seconds() > 0.0 {
        let (share, routines) = (share(not_routed.seconds()), not_routed.routines());
        writeln!(f, "  {share:>5} is in routines that it cannot move: {routines}.")?;
    }
    writeln!(f, "  {:>5} is small calls and the rest of the program.", share(other_seconds))
}

fn write_keeping(f: &mut Formatter<'_>, report: &Report) -> fmt::Result {
    let Tally { kept_bytes, upload_bytes, .. } = report.total();
    if kept_bytes > 0 {
        let [kept, uploaded] = [kept_bytes, upload_bytes].map(|bytes| bytes as f64 / MIB);
        writeln!(f, "  Kept matrices spared {kept:.1} MiB of uploads; {uploaded:.1} MiB went up.")?;
    }
    match &report.keep_refusal {
        Some(refusal) => writeln!(f, "  OFFBLAS_KEEP kept nothing: {refusal}."),
        None => Ok(()),
    }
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
    fn the_table_has_each_routine_the_commonest_reason_first_and_three_shapes() {
        let expected = "\
offblas: mode auto, H100 (cuda), MI300X (rocm), rank 3
  routine        host   device recovered  host time device time  why on the host
  dgemm          1200       34         1    0.500 s     2.000 s  small (1000), not started (200)
  ztrsm             7        0         0          -           -
  heaviest: dgemm 4000x90x8                  5 on the device          -
  heaviest: dgemm 30x90x8                    5 on the host            -
  heaviest: dgemm 20x90x8                    5 on the host            -
  Timed calls took 25 % of 10.00 s. Offloading saved an estimated 4.00 s.
";
        assert_eq!(report(4.0).to_string(), expected);
    }

    #[test]
    fn the_run_is_shared_out_and_each_setting_that_matters_is_named() {
        let stayed =
            |reason: &str, seconds: f64| json!({ "host_seconds": seconds, "reason_seconds": { reason: seconds } });
        let routines = json!({
            "dgemm": { "device_seconds": 1, "kept_bytes": 3 << 20, "upload_bytes": 1 << 20 },
            "dgemv": stayed("not_kept", 2.0), "dsyevr": stayed("skipped", 3.0), "dsyrk": stayed("forked", 0.1),
            "dgees": stayed("not_routed", 0.5), "dsytri": stayed("not_routed", 1.0),
        });
        let table = Report { routines: serde_json::from_value(routines).unwrap(), ..report(0.0) }.to_string();
        let expected = "  Timed calls took 76 % of 10.00 s.
   10 % ran on a device.
   51 % ran on the CPU, in routines that offblas can move.
        30 % (dsyevr) since OFFBLAS_SKIP names it; take it out of that list.
        20 % (dgemv) since its matrix would be uploaded for each call; if that seldom changes, set OFFBLAS_KEEP=1.
   15 % is in routines that it cannot move: dsytri, dgees.
   24 % is small calls and the rest of the program.
  Kept matrices spared 3.0 MiB of uploads; 1.0 MiB went up.
";
        assert!(table.ends_with(expected), "{table}");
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
