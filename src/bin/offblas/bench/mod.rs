//! `offblas bench`.

mod lapack;
mod peers;
mod plot;
mod row;
mod sweep;

use crate::output::{FileKind, write_file};
use crate::table::{Align, Table};
use crate::{Outcome, measure};
use offblas::facade::{Call, Elem, Routine};
use peers::Peer;
use row::{Method, Row};
use serde_json::json;
use std::process::ExitCode;

const LEGEND: &str = "GFLOPS, measured. \"offblas\" includes every copy; \"plain\" is copy, compute, copy.";

#[derive(clap::Args)]
pub struct Options {
    /// The types to measure
    #[arg(long, value_delimiter = ',', default_value = "s,d,c,z", value_parser = elem)]
    types: Vec<Elem>,
    /// The largest square to measure; other shapes have as many flops
    #[arg(long, default_value_t = 16384, value_name = "N", value_parser = clap::value_parser!(u32).range(128..))]
    up_to: u32,
    /// Also plot the square cases here
    #[arg(long, value_name = "PATH")]
    svg: Option<std::path::PathBuf>,
    #[arg(long, hide = true, requires = "request")]
    peer: Option<Peer>,
    #[arg(long, hide = true)]
    request: Option<String>,
    #[command(flatten)]
    machine: measure::Options,
}

fn elem(prefix: &str) -> Result<Elem, String> {
    format!("{prefix}gemm").parse::<Routine>().map(|gemm| gemm.elem)
}

/// The rows, with a column for each method that any of them has.
fn table(rows: &[Row]) -> Table {
    let methods = Method::measured_in(rows);
    let mut headings = vec![("routine", Align::Left), ("shape", Align::Left)];
    headings.extend(["m", "n", "k"].map(|size| (size, Align::Right)));
    headings.extend(methods.iter().map(|method| (method.heading(), Align::Right)));
    headings.push(("speed-up", Align::Right));
    let mut table = Table::with_headings(headings);
    for row in rows {
        let Call { routine, m, n, k, .. } = row.call;
        let mut cells = vec![routine.to_string(), row.shape.name().into(), m.to_string(), n.to_string(), k.to_string()];
        cells.extend(methods.iter().map(|&method| row.gflops(method).map_or("-".into(), |rate| format!("{rate:.1}"))));
        cells.push(row.speedup().map_or("-".into(), |speedup| format!("{speedup:.2}x")));
        table.push(cells);
    }
    table
}

pub fn main(options: Options) -> Outcome {
    if let Some(peer) = options.peer
        && let Some(request) = &options.request
    {
        println!("\n{}", peers::serve(peer, request)?);
        return Ok(ExitCode::SUCCESS);
    }
    let mut testbed = options.machine.open()?;
    let mut rows = sweep::measure(&mut testbed, &options.types, options.up_to as usize)?;
    peers::measure(&testbed, &mut rows);
    let lapack_routines = lapack::measure(&testbed, &options.types, options.up_to as usize)?;

    let cpu = testbed.cpu();
    let host = format!("{}, {} threads", cpu.name, cpu.threads);
    let device = match testbed.device() {
        Some(info) => format!("{} ({})", info.label(), info.backend),
        None => "none (\"offblas doctor\" says why)".into(),
    };
    let mut text = format!("CPU:    {host}\nDevice: {device}\n\n{LEGEND}\n\n{}", table(&rows));
    if !lapack_routines.is_empty() {
        text += &format!("\nLAPACK, measured, with every copy.\n\n{}", lapack::table(&lapack_routines));
    }
    let device_json =
        testbed.device().map(|info| json!({ "backend": info.backend, "name": info.label(), "class": info.class }));
    let cases: Vec<_> = rows.iter().map(Row::json).collect();
    let json = json!({ "host": cpu.name, "device": device_json, "cases": cases, "drivers": lapack_routines });
    let printed = options.machine.output.print(&json, text);
    if let Some(path) = &options.svg {
        write_file(path, plot::svg(&format!("{device} against {host}"), &rows), FileKind::Data)?;
    }
    printed
}

#[cfg(test)]
mod tests {
    use super::row::tests::square;
    use super::*;

    #[test]
    fn a_type_is_named_by_its_prefix() {
        assert_eq!(["d", "Z", "i8"].map(elem), [Ok(Elem::D), Ok(Elem::Z), Ok(Elem::I8)]);
        assert!(elem("q").is_err());
    }

    #[test]
    fn only_methods_that_ran_have_a_column() {
        let rows = [square(128, Some(10.0), Some(25.0)), square(1024, None, Some(400.0))];
        let expected = [
            "  routine  shape      m     n     k   CPU  offblas  speed-up",
            "  dgemm    square   128   128   128  10.0     25.0     2.50x",
            "  dgemm    square  1024  1024  1024     -    400.0         -",
        ];
        assert_eq!(table(&rows).to_string().lines().collect::<Vec<_>>(), expected);
    }
}
