//! Timing one LAPACK routine of each family, at growing orders.

use crate::output::progress_bar;
use crate::table::{Align, Table};
use offblas::facade::{Elem, LapackCase, Testbed, seconds};
use serde::Serialize;

const ORDERS: [usize; 6] = [256, 512, 1024, 2048, 4096, 8192];
/// A route leaves a family once a call takes this long: the next would take up to eight times that.
const LONG_SECONDS: f64 = 0.5;
/// No case begins after this long.
const BUDGET_SECONDS: f64 = 60.0;

/// One routine at one order. A time is missing where the route cannot run it, or would take too long.
#[derive(Serialize)]
pub struct Row {
    routine: String,
    n: usize,
    cpu_seconds: Option<f64>,
    offblas_seconds: Option<f64>,
}

/// A row for each case that there was time for, the smallest first. With no solver there are none.
pub fn measure(testbed: &Testbed, elems: &[Elem], up_to: usize) -> Result<Vec<Row>, String> {
    let orders: Vec<_> = ORDERS.into_iter().filter(|&order| order <= up_to).collect();
    let (bar, mut rows) = (progress_bar(orders.len()), Vec::<Row>::new());
    for n in bar.wrap_iter(orders.into_iter()) {
        let standard = elems.iter().filter(|elem| Elem::STANDARD.contains(elem));
        for case in standard.flat_map(|&elem| LapackCase::of_each_family(elem, n)) {
            let routine = case.routine().to_string();
            let last = rows.iter().rfind(|row| row.routine == routine);
            let goes_on = |time: fn(&Row) -> Option<f64>| {
                last.is_none_or(|row| time(row).is_some_and(|time| time < LONG_SECONDS))
            };
            if !goes_on(|row| row.offblas_seconds) || bar.elapsed().as_secs_f64() > BUDGET_SECONDS {
                continue;
            }
            bar.set_message(format!("{routine} {n}"));
            let offblas_seconds = testbed.offloaded_lapack_seconds(&case)?;
            if offblas_seconds.is_some() {
                let cpu_seconds =
                    if goes_on(|row| row.cpu_seconds) { testbed.host_lapack_seconds(&case)? } else { None };
                rows.push(Row { routine, n, cpu_seconds, offblas_seconds });
            }
        }
    }
    rows.sort_by(|a, b| (&a.routine, a.n).cmp(&(&b.routine, b.n)));
    Ok(rows)
}

pub fn table(rows: &[Row]) -> Table {
    let right = ["n", "CPU", "offblas", "speed-up"].map(|heading| (heading, Align::Right));
    let mut table = Table::with_headings([("routine", Align::Left)].into_iter().chain(right));
    for Row { routine, n, cpu_seconds, offblas_seconds } in rows {
        let [cpu, offblas] = [cpu_seconds, offblas_seconds].map(|time| time.map_or("-".into(), seconds));
        let speedup = cpu_seconds.zip(*offblas_seconds).map_or("-".into(), |(cpu, ours)| format!("{:.2}x", cpu / ours));
        table.push([routine.clone(), n.to_string(), cpu, offblas, speedup]);
    }
    table
}
