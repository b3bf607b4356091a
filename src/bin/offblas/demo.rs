//! `offblas demo`.

use crate::advise::ASK_FOR_ADVICE;
use crate::client::{Client, Options};
use crate::table::{Align, Table};
use crate::{Outcome, library};
use offblas::facade::{self, Assumptions, Call, Convention, Matrices, Mode, Question, Report, Route, TimeUnit, Went};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fmt::Write;
use std::time::Instant;

/// Each call's routine and order.
const CALLS: [(&str, usize); 7] =
    [("dgemm", 8), ("dgemm", 200), ("dgemm", 1024), ("dgemm", 2048), ("sgemm", 2048), ("dsyrk", 1024), ("dtrsm", 1024)];
/// It keeps the first two calls on the CPU.
const THRESHOLD: &str = "1000x1000";
const BY_THRESHOLD: [(&str, &str); 3] =
    [("OFFBLAS_MODE", "threshold"), ("OFFBLAS_DGEMM_THRESH", THRESHOLD), ("OFFBLAS_SGEMM_THRESH", THRESHOLD)];
/// Without a GPU, the calls are priced on these.
const CARDS: [&str; 3] = ["RTX 4070", "RTX 5090", "H200"];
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
    let unit = TimeUnit::for_all(rows.iter().map(|row| row.seconds));
    for row in rows {
        let place = match (row.went, report.devices.first()) {
            (Went::Device, Some(device)) => format!("{} ({})", device.name, device.backend),
            (Went::Device, None) | (Went::Host | Went::Recovered, _) => "the CPU".into(),
        };
        let result = row.error.as_deref().unwrap_or("right");
        table.push([row.routine.clone(), row.n.to_string(), unit.show(row.seconds), result.into(), place]);
    }
    table
}

/// For each of the [`CARDS`], a call's time there beside this CPU, unless it would stay.
fn predict(row: &Row, copy_threads: usize) -> Result<BTreeMap<&'static str, Option<f64>>, String> {
    let question = Question { routine: row.routine.parse()?, m: row.n, n: row.n, k: row.n, beta: 0.0 };
    let on_card = |card: &'static str| {
        let assumed =
            Assumptions { gpu: Some(card.into()), copy_threads: Some(copy_threads), ..Assumptions::default() };
        let explanation = facade::explain(&question, &assumed)?;
        let seconds = explanation.device.and_then(|device| device.seconds);
        Ok((card, seconds.filter(|&seconds| explanation.route == Route::Device && seconds < row.seconds)))
    };
    CARDS.into_iter().map(on_card).collect()
}

fn table_with_predictions(rows: &[Row], predictions: &[BTreeMap<&str, Option<f64>>]) -> Table {
    let cards = CARDS.map(|card| (card, Align::Right));
    let measured = [("routine", Align::Left), ("n", Align::Right), ("result", Align::Left), ("this CPU", Align::Right)];
    let mut table = Table::with_headings(measured.into_iter().chain(cards));
    table.push(["", "", "", "measured"].into_iter().chain(CARDS.map(|_| "predicted")).map(String::from));
    let unit = TimeUnit::for_all(rows.iter().map(|row| row.seconds));
    for (row, predicted) in rows.iter().zip(predictions) {
        let result = row.error.as_deref().unwrap_or("right");
        let on_cards = CARDS.map(|card| predicted[card].map_or("no gain".into(), |seconds| unit.show(seconds)));
        table.push(
            [row.routine.clone(), row.n.to_string(), result.into(), unit.show(row.seconds)].into_iter().chain(on_cards),
        );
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
    let mut predictions = Vec::new();
    if report.devices.is_empty() {
        predictions = rows.iter().map(|row| predict(row, report.threads)).collect::<Result<_, _>>()?;
        writeln!(
            text,
            "No GPU was used; \"offblas doctor\" says why.\n\n{}",
            table_with_predictions(&rows, &predictions)
        )?;
        writeln!(
            text,
            "The cards' times are predicted from their published rates, with the copies and without the start."
        )?;
        writeln!(text, "\nNext, ask whether a GPU would help your own program:\n{ASK_FOR_ADVICE}")?;
    } else {
        writeln!(text, "\n{}\nNext, try your own program: offblas run -- python job.py", table(&rows, &report))?;
    }
    let json = serde_json::json!({ "calls": rows, "predicted_seconds": predictions, "report": report });
    let printed = options.output.print(&json, text);
    if rows.iter().any(|row| row.error.is_some()) { Err("a result was wrong".into()) } else { printed }
}
