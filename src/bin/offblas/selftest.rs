//! `offblas selftest`: one parity suite, for every back end, through the library's C interface.

use crate::Outcome;
use crate::client::{Client, Options};
use crate::output::progress_bar;
use crate::table::{Align, Table};
use offblas::facade::{
    self, Backend, Case, Convention, Elem, Entry, Info, Kind, LapackCase, LapackOutcome, Routine, Went,
};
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

fn gemms() -> impl Iterator<Item = Routine> {
    Elem::STANDARD.into_iter().map(|elem| Routine::new(elem, Kind::Gemm))
}

fn test_batches(gemm: Routine) -> Result<Row, String> {
    let outcomes = Case::batches(gemm).iter().map(Case::run_as_batch).collect::<Result<Vec<_>, _>>()?;
    Ok(Row {
        routine: format!("{gemm}_batch_strided"),
        cases: outcomes.len(),
        on_device: outcomes.iter().filter(|outcome| outcome.went == Went::Device).count(),
        failures: outcomes.into_iter().filter_map(|outcome| outcome.failure).collect(),
    })
}

fn test_lapack(routine: Entry) -> Row {
    let cases = LapackCase::small(routine);
    let mut row = Row { routine: routine.to_string(), cases: cases.len(), on_device: 0, failures: Vec::new() };
    for case in cases {
        match case.run() {
            LapackOutcome::Right(_) => row.on_device += 1,
            LapackOutcome::Unsupported => {}
            LapackOutcome::Wrong(failure) => row.failures.push(failure),
        }
    }
    row
}

/// A row for each level-3 routine and each type's batches, in order, and one for each LAPACK routine that the device's solver
/// has.
#[derive(Serialize, Deserialize)]
struct Rows {
    routines: Vec<Row>,
    batches: Vec<Row>,
    lapack_routines: Vec<Row>,
}

/// The client's side. Tiles mean nothing to LAPACK.
fn test_all_routines() -> Result<Rows, String> {
    let lapack_routines: Vec<_> =
        LapackCase::routines().filter(|_| std::env::var_os("OFFBLAS_TILE").is_none()).collect();
    let bar = progress_bar(Routine::all().count() + lapack_routines.len());
    let announce = |routine: Entry| {
        bar.set_message(routine.to_string());
        bar.inc(1);
    };
    let routines =
        Routine::all().inspect(|&routine| announce(routine.into())).map(test_routine).collect::<Result<_, _>>()?;
    let batches = gemms().map(test_batches).collect::<Result<_, _>>()?;
    let lapack_routines = lapack_routines.into_iter().inspect(|&routine| announce(routine)).map(test_lapack);
    Ok(Rows {
        routines,
        batches,
        lapack_routines: lapack_routines.filter(|row| row.on_device > 0 || !row.failures.is_empty()).collect(),
    })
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
    let Rows { routines: mut rows, mut batches, lapack_routines } = client.run(&ALWAYS)?;
    let tiled: Rows = client.run(&[&ALWAYS[..], &[SMALL_TILES]].concat())?;
    for (row, tiled) in rows.iter_mut().zip(tiled.routines) {
        row.add(tiled);
    }
    let devices = client.report()?.devices;
    let device = devices.first().and_then(|entry| facade::reported_device(entry, &settings));
    for (row, routine) in rows.iter_mut().zip(Routine::all()).chain(batches.iter_mut().zip(gemms())) {
        if row.on_device < row.cases && device.as_ref().is_some_and(|device| is_promised(routine, device)) {
            row.failures.push("the device has this type, but did not compute every case".into());
        }
    }

    let heading = match &device {
        Some(device) => format!("{} ({})", device.label(), device.backend),
        None => "No GPU is in use (\"offblas doctor\" says why), so this checks only the CPU route.".into(),
    };
    let wrong_in = |rows: &[Row]| rows.iter().filter(|row| !row.failures.is_empty()).count();
    let section = |rows: &[Row], what| {
        format!("{}{} {what} right, {} wrong", table(rows), rows.len() - wrong_in(rows), wrong_in(rows))
    };
    let lapack = match (&device, lapack_routines.is_empty()) {
        (None, _) => String::new(),
        (Some(_), true) => {
            "\nThe device has no solver (\"offblas doctor\" says why), so no LAPACK routine was checked.".into()
        }
        (Some(_), false) => format!("\n\n{}", section(&lapack_routines, "LAPACK routines")),
    };
    let text = format!("{heading}\n{}\n\n{}{lapack}", section(&rows, "routines"), section(&batches, "kinds of batch"));
    let failure = match &device {
        Some(device) if device.elems.is_empty() => {
            Some(format!("{} offers no type with IEEE arithmetic, so nothing ran on it", device.label()))
        }
        Some(device) if rows.iter().all(|row| row.on_device == 0) => Some(format!("nothing ran on {}", device.label())),
        Some(_) | None => [&rows, &batches, &lapack_routines]
            .iter()
            .any(|rows| wrong_in(rows) > 0)
            .then(|| "some results are wrong".into()),
    };
    let json = serde_json::json!({
        "passed": failure.is_none(), "devices": devices, "routines": rows, "batches": batches, "drivers": lapack_routines,
    });
    let printed = options.output.print(&json, text);
    failure.map_or(printed, |cause| Err(format!("the self-test failed: {cause}").into()))
}
