//! `offblas demo`.

use crate::client::{Client, Options};
use crate::table::{Align, Table};
use crate::{Outcome, library};
use offblas::facade::{self, Call, Convention, Matrices, Mode, Report, Went};
use serde::{Deserialize, Serialize};
use std::fmt::Write;
use std::time::Instant;

/// Each call's routine and order.
const CALLS: [(&str, usize); 7] =
    [("dgemm", 8), ("dgemm", 200), ("dgemm", 1024), ("dgemm", 2048), ("sgemm", 2048), ("dsyrk", 1024), ("dtrsm", 1024)];
/// It keeps the first two calls on the CPU.
const THRESHOLD: &str = "1000x1000";
const BY_THRESHOLD: [(&str, &str); 3] =
    [("OFFBLAS_MODE", "threshold"), ("OFFBLAS_DGEMM_THRESH", THRESHOLD), ("OFFBLAS_SGEMM_THRESH", THRESHOLD)];
/// About so many elements of each result are checked.
const CHECKED_ELEMENTS: usize = 1000;

/// One call, as the client tells it.
#[derive(Serialize, Deserialize)]
struct Row {
    routine: String,
    n: usize,
    went: Went,
    seconds: f64,
    error: Option<String>,
}

fn call(routine: &str, n: usize) -> Result<Row, String> {
    let mut matrices = Matrices::random(&Call::shaped(routine.parse()?, n, n, n));
    let began = Instant::now();
    let went = facade::call_preloaded(&mut matrices, Convention::Cblas)?;
    let seconds = began.elapsed().as_secs_f64();
    Ok(Row { routine: routine.into(), n, went, seconds, error: matrices.spot_check(CHECKED_ELEMENTS).err() })
}

fn table(rows: &[Row], report: &Report) -> Table {
    let mut table = Table::with_headings([
        ("routine", Align::Left),
        ("n", Align::Right),
        ("time", Align::Right),
        ("result", Align::Left),
        ("ran on", Align::Left),
    ]);
    for row in rows {
        let place = match (row.went, report.devices.first()) {
            (Went::Device, Some(device)) => format!("{} ({})", device.name, device.backend),
            (Went::Device, None) | (Went::Host | Went::Recovered, _) => "the CPU".into(),
        };
        let result = row.error.as_deref().unwrap_or("right");
        table.push([row.routine.clone(), row.n.to_string(), facade::seconds(row.seconds), result.into(), place]);
    }
    table
}

pub fn main(options: Options) -> Outcome {
    if options.client {
        let rows: Vec<_> = CALLS.into_iter().map(|(routine, n)| call(routine, n)).collect::<Result<_, _>>()?;
        return options.output.print(&rows, "");
    }
    let settings = options.settings();
    let client = Client::new("demo", settings.backend)?;
    // So short a program would never repay the start of a device, and `auto` would know it.
    let sets_threshold = settings.mode == Mode::Never && facade::device_is_expected(&settings);
    let rows: Vec<Row> = client.run(if sets_threshold { &BY_THRESHOLD } else { &[] })?;
    let report = client.report()?;

    let mut text = format!("An ordinary CBLAS client, with {} preloaded.\n", library::find()?.display());
    if sets_threshold {
        writeln!(text, "Outputs of {THRESHOLD} and larger are offloaded; the first also starts the device.")?;
    }
    write!(text, "\n{}", table(&rows, &report))?;
    if report.devices.is_empty() {
        writeln!(text, "\nNo GPU was used; \"offblas doctor\" says why.")?;
    }
    writeln!(text, "\nNext, try your own program: offblas run -- python job.py")?;
    let printed = options.output.print(&serde_json::json!({ "calls": rows, "report": report }), text);
    if rows.iter().any(|row| row.error.is_some()) { Err("a result was wrong".into()) } else { printed }
}
