//! `offblas tune`.

use crate::Outcome;
use crate::measure::Options;
use crate::output::{FileKind, progress_bar, write_file};
use crate::table::{Align, Table};
use offblas::facade::{self, Elem, Gflops, Kind, Profile, Routine, Testbed, settings};
use serde_json::json;
use std::collections::BTreeMap;

/// From which order a square gemm is faster on the device, if it ever is.
struct Crossover {
    gemm: Routine,
    order: Option<usize>,
}

fn measure(testbed: &mut Testbed) -> Profile {
    let bar = progress_bar(Elem::STANDARD.len());
    facade::measure_profile(testbed, |gemm| {
        bar.inc(1);
        bar.set_message(gemm.to_string());
    })
}

/// The variables that route square products as the crossovers do.
fn thresholds(crossovers: &[Crossover]) -> BTreeMap<String, usize> {
    let variable = |Crossover { gemm, order }: &Crossover| {
        order.map(|order| (format!("BLIS_OFFLOAD_{gemm}_THRESH").to_ascii_uppercase(), order * order))
    };
    crossovers.iter().filter_map(variable).collect()
}

fn exports(thresholds: &BTreeMap<String, usize>) -> String {
    let mode = if thresholds.is_empty() { "never" } else { "threshold" };
    let lines: String = thresholds.iter().map(|(name, area)| format!("export {name}={area}\n")).collect();
    format!("export BLIS_OFFLOAD={mode}\n{lines}")
}

fn table(profile: &Profile, crossovers: &[Crossover]) -> Table {
    let mut table = Table::with_headings([
        ("routine", Align::Left),
        ("CPU GFLOPS", Align::Right),
        ("device GFLOPS", Align::Right),
        ("the device wins from", Align::Left),
    ]);
    for Crossover { gemm, order } in crossovers {
        let rate = |rates: Option<&Gflops>| match rates.and_then(|rates| rates.get(gemm.elem.prefix())) {
            Some(gflops) => format!("{gflops:.1}"),
            None => "-".into(),
        };
        table.push([
            gemm.to_string(),
            rate(Some(&profile.host.gflops)),
            rate(profile.device.as_ref().map(|device| &device.gflops)),
            order.map_or("never".into(), |order| format!("n = {order}")),
        ]);
    }
    table
}

fn text(profile: &Profile, crossovers: &[Crossover]) -> String {
    let device = match &profile.device {
        Some(device) => format!(
            "{} ({}), link {:.1} GB/s, start {:.1} s",
            device.name, device.backend, device.link_gbs, device.start_seconds
        ),
        None => "none (\"offblas doctor\" says why)".into(),
    };
    let mut text = format!("CPU:    {}, {} threads\nDevice: {device}\n", profile.host.blas, profile.host.threads);
    text += &format!("\n{}", table(profile, crossovers));
    for rate in profile.device.iter().flat_map(|device| &device.emulated) {
        text += &format!("  Emulated, {}gemm reaches {:.1} GFLOPS at n = {}.\n", rate.prefix, rate.gflops, rate.order);
    }
    text += "\nauto needs no thresholds. For square products, these are equivalent:\n\n";
    text + &exports(&thresholds(crossovers))
}

pub fn main(options: Options) -> Outcome {
    let mut testbed = options.open()?;
    let Some(path) = &settings().profile else {
        return Err("there is nowhere to store a profile: set OFFBLAS_PROFILE, XDG_CACHE_HOME or HOME".into());
    };
    let profile = measure(&mut testbed);
    let stored = write_file(path, profile.added_to(path), FileKind::Data);
    let crossovers = Elem::STANDARD.map(|elem| Crossover {
        gemm: Routine::new(elem, Kind::Gemm),
        order: facade::crossover(&testbed, &profile, elem),
    });

    let mut text = text(&profile, &crossovers);
    if stored.is_ok() {
        text += &format!("\nStored in {}", path.display());
    }
    let orders: BTreeMap<_, _> = crossovers.iter().map(|found| (found.gemm.to_string(), found.order)).collect();
    let json = json!({ "path": path, "profile": profile, "crossovers": orders, "thresholds": thresholds(&crossovers) });
    // What was measured is worth printing even if it could not be stored.
    let printed = options.output.print(&json, text);
    stored?;
    printed
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crossover_is_exported_as_the_area_of_its_square() {
        let crossover = |elem, order| Crossover { gemm: Routine::new(elem, Kind::Gemm), order };
        let crossovers = [crossover(Elem::S, Some(300)), crossover(Elem::D, None)];
        assert_eq!(
            exports(&thresholds(&crossovers)),
            "export BLIS_OFFLOAD=threshold\nexport BLIS_OFFLOAD_SGEMM_THRESH=90000\n"
        );
        assert_eq!(exports(&thresholds(&crossovers[1..])), "export BLIS_OFFLOAD=never\n");
    }
}
