//! `offblas demo`.

use crate::Outcome;
use crate::matrices::Matrices;
use crate::preload::{self, ClientOptions, Preload, Went};
use offblas::config::{Mode, Settings};
use offblas::device::select;
use offblas::host::Convention;
use offblas::op::Call;
use offblas::report::{self, Report};
use offblas::routine::Routine;
use serde::{Deserialize, Serialize};
use std::fmt::Write;
use std::time::Instant;

const CALLS: [(&str, usize); 7] =
    [("dgemm", 8), ("dgemm", 200), ("dgemm", 1024), ("dgemm", 2048), ("sgemm", 2048), ("dsyrk", 1024), ("dtrsm", 1024)];
const THRESHOLD: &str = "1000x1000";

#[derive(Serialize, Deserialize)]
struct Row {
    routine: String,
    n: usize,
    went: Went,
    seconds: f64,
    error: Option<String>,
}

fn client() -> Result<Vec<Row>, String> {
    let row = |(name, n): (&str, usize)| {
        let matrices = Matrices::random(&Call::shaped(name.parse::<Routine>()?, n, n, n), 0);
        let began = Instant::now();
        // SAFETY: `matrices` owns the operands.
        let went = unsafe { preload::call_preloaded(&matrices.call(), Convention::Cblas) }?;
        let seconds = began.elapsed().as_secs_f64();
        Ok(Row { routine: name.into(), n, went, seconds, error: matrices.check((n * n / 1000) | 1, n as f64).err() })
    };
    CALLS.into_iter().map(row).collect()
}

pub fn main(options: ClientOptions) -> Outcome {
    if options.client {
        return options.output.print(&client()?, "");
    }
    let (preload, mut settings) = (Preload::new()?, Settings::from_environment());
    settings.backend = options.backend.unwrap_or(settings.backend);
    let path = preload.folder.path().join("report.json");
    let mut variables =
        vec![("OFFBLAS_REPORT", path.display().to_string()), ("OFFBLAS_BACKEND", settings.backend.to_string())];
    // So short a program would never repay the start of a device, and `auto` would know it.
    let forced = settings.mode == Mode::Never && select::expected(&settings).is_some();
    if forced {
        variables.extend(
            [("OFFBLAS_MODE", "threshold"), ("OFFBLAS_DGEMM_THRESH", THRESHOLD), ("OFFBLAS_SGEMM_THRESH", THRESHOLD)]
                .map(|(name, value)| (name, value.into())),
        );
    }
    let rows: Vec<Row> = preload.client("demo", &variables)?;
    let report = Report::load(&path)?;

    let mut text = format!("An ordinary CBLAS client, with {} preloaded.\n", crate::library::find()?.display());
    if forced {
        writeln!(text, "Outputs of {THRESHOLD} and larger are offloaded; the first also starts the device.")?;
    }
    writeln!(text, "\n  routine      n        time  result  ran on")?;
    for Row { routine, n, went, seconds, error } in &rows {
        let place = report
            .devices
            .first()
            .filter(|_| *went == Went::Device)
            .map_or("the CPU".into(), |device| format!("{} ({})", device.name, device.backend));
        writeln!(
            text,
            "  {routine:<7} {n:>6} {:>11}  {:<6}  {place}",
            report::seconds(*seconds),
            error.as_deref().unwrap_or("right")
        )?;
    }
    if report.devices.is_empty() {
        writeln!(text, "\nNo GPU was used; \"offblas doctor\" says why.")?;
    }
    writeln!(text, "\nNext, try your own program: offblas run -- python job.py")?;
    let printed = options.output.print(&serde_json::json!({ "calls": rows, "report": report }), text);
    if rows.iter().any(|row| row.error.is_some()) { Err("a result was wrong".into()) } else { printed }
}
