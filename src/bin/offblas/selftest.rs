//! `offblas selftest`: one parity suite, for every back end, through the library's C interface.

use crate::Outcome;
use crate::client::{Client, Options};
use crate::output::progress_bar;
use crate::table::{Align, Table};
use offblas::facade::{self, Backend, Case, Convention, Elem, Info, Routine, Went};
use serde::{Deserialize, Serialize};

const ALWAYS: [(&str, &str); 2] = [("OFFBLAS_MODE", "always"), ("OFFBLAS_STRICT", "1")];
/// The suite runs a second time with tiles of this edge, which cut even the small cases into several.
const SMALL_TILES: (&str, &str) = ("OFFBLAS_TILE", "24");

/// The cases of one routine.
#[derive(Serialize, Deserialize)]
struct Row {
    routine: String,
    cases: usize,
    on_device: usize,
    failures: Vec<String>,
}

impl Row {
    fn add(&mut self, other: Self) {
        self.cases += other.cases;
        self.on_device += other.on_device;
        self.failures.extend(other.failures);
    }
}

fn test_routine(routine: Routine) -> Result<Row, String> {
    let mut cases = Case::small(routine);
    if std::env::var_os("OFFBLAS_TILE").is_none() {
        cases.extend(Case::large(routine));
    }
    let mut row = Row { routine: routine.to_string(), cases: cases.len(), on_device: 0, failures: Vec::new() };
    let conventions = [Convention::Fortran, Convention::Cblas].into_iter().cycle();
    for (case, convention) in cases.iter().zip(conventions) {
        let outcome = case.run(convention)?;
        if outcome.went == Went::Device {
            row.on_device += 1;
        }
        row.failures.extend(outcome.failure);
    }
    Ok(row)
}

/// The client's side: a row for each routine, in order.
fn test_all_routines() -> Result<Vec<Row>, String> {
    let bar = progress_bar(Routine::all().count());
    let test = |routine: Routine| {
        bar.set_message(routine.to_string());
        test_routine(routine)
    };
    bar.wrap_iter(Routine::all()).map(test).collect()
}

/// Whether every case must run on the device. bf16 and int8 kernels depend on more than the driver tells us.
fn is_promised(routine: Routine, device: &Info) -> bool {
    Elem::STANDARD.contains(&routine.elem) && device.elems.contains(&routine.elem)
}

fn table(rows: &[Row]) -> Table {
    let mut table = Table::with_headings([
        ("routine", Align::Left),
        ("cases", Align::Right),
        ("on device", Align::Right),
        ("result", Align::Left),
    ]);
    for row in rows {
        let result = row.failures.first().map_or("ok".into(), |first| format!("FAILED: {first}"));
        table.push([row.routine.clone(), row.cases.to_string(), row.on_device.to_string(), result]);
    }
    table
}

pub fn main(options: Options) -> Outcome {
    if options.client {
        return options.output.print(&test_all_routines()?, "");
    }
    let settings = options.settings();
    let backend = if facade::device_is_expected(&settings) { settings.backend } else { Backend::Cpu };
    let client = Client::new("selftest", backend)?;
    let mut rows: Vec<Row> = client.run(&ALWAYS)?;
    let tiled: Vec<Row> = client.run(&[&ALWAYS[..], &[SMALL_TILES]].concat())?;
    for (row, tiled) in rows.iter_mut().zip(tiled) {
        row.add(tiled);
    }
    let devices = client.report()?.devices;
    let device = devices.first().and_then(|entry| facade::reported_device(entry, &settings));
    for (row, routine) in rows.iter_mut().zip(Routine::all()) {
        if row.on_device < row.cases && device.as_ref().is_some_and(|device| is_promised(routine, device)) {
            row.failures.push("the device has this type, but did not compute every case".into());
        }
    }

    let heading = match &device {
        Some(device) => format!("{} ({})", device.label(), device.backend),
        None => "No GPU is in use (\"offblas doctor\" says why), so this checks only the CPU route.".into(),
    };
    let wrong = rows.iter().filter(|row| !row.failures.is_empty()).count();
    let text = format!("{heading}\n{}{} routines right, {wrong} wrong", table(&rows), rows.len() - wrong);
    let json = serde_json::json!({ "passed": wrong == 0, "devices": devices, "routines": rows });
    let printed = options.output.print(&json, text);
    if wrong > 0 { Err("the self-test failed".into()) } else { printed }
}
