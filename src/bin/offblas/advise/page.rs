//! The advice as one page, with no script and nothing fetched.

use super::forecast::{Forecast, Group, Workload};
use super::{ASSUMPTIONS, Advice};
use crate::chart::{self, Axis, COLOURS, Panel, escape};
use offblas::op::Call;
use offblas::report::{Shape, seconds};
use offblas::routine::{Elem, Kind, Routine};
use std::path::PathBuf;

const LEGEND: [(&str, &str); 3] =
    [("stays on the CPU", COLOURS[2]), ("goes to the GPU", COLOURS[1]), ("crossover", COLOURS[0])];
const LISTED_SHAPES: usize = 20;
/// The crossover is looked for on a grid of this many steps each way, and in no call with more flops than this.
const STEPS: u32 = 48;
const MOST_FLOPS: f64 = 2e13;

const HEAD: &str = r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Would a GPU help?</title>
<style>
body { font: 16px/1.5 system-ui, sans-serif; max-width: 55rem; margin: 2rem auto; padding: 0 1rem; color: #111; background: #fff }
div, pre { overflow-x: auto }
p { overflow-wrap: anywhere }
svg { min-width: 44rem }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .15rem .8rem; text-align: right; border-bottom: 1px solid #ddd; white-space: nowrap }
:is(th, td):first-child { text-align: left }
pre { background: #f3f3f3; padding: .8rem }
pre:empty { display: none }
</style>
<h1>Would a GPU help?</h1>
"#;

/// A table whose first row is its header.
fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> String {
    let row = |(index, cells): (usize, [String; N])| {
        let tag = if index == 0 { "th" } else { "td" };
        format!("<tr>{}</tr>\n", cells.map(|cell| format!("<{tag}>{}</{tag}>", escape(&cell))).concat())
    };
    format!("<div><table>\n{}</table></div>\n", rows.into_iter().enumerate().map(row).collect::<String>())
}

/// For each inner dimension, the smallest square output that the GPU takes.
fn crossover(panel: &Panel, workload: &Workload, forecast: &Forecast, gemm: Routine) -> Vec<[f64; 2]> {
    let host = workload.host_speed(gemm.elem);
    let steps = (0..=STEPS).map(|step| f64::from(step) / f64::from(STEPS));
    let point = |k: f64| {
        let call = |area: f64| Call::shaped(gemm, area.sqrt() as usize, area.sqrt() as usize, k as usize);
        let goes = |fraction: f64| forecast.offloads(&call(panel.x.at(fraction)), host);
        let mut within = steps.clone().take_while(|&fraction| call(panel.x.at(fraction)).flops() < MOST_FLOPS);
        let (mut above, mut step) = (within.find(|&fraction| goes(fraction))?, 1.0 / f64::from(STEPS));
        for _ in 0..4 {
            step /= 2.0;
            above -= if goes(above - step) { step } else { 0.0 };
        }
        Some([panel.x.at(above), k])
    };
    steps.clone().filter_map(|fraction| point(panel.y.at(fraction))).collect()
}

fn panel(workload: &Workload, forecast: &Forecast, elem: Elem) -> Panel {
    let gemm = Routine::new(elem, Kind::Gemm);
    let groups = workload.groups.iter().zip(&forecast.offloaded).filter(|(group, _)| group.call.routine.elem == elem);
    let place = |group: &Group| [group.call.area() as f64, group.call.k as f64];
    let axis = |label, index: usize, usual: [f64; 2]| {
        Axis::around(label, 10.0, groups.clone().map(|(group, _)| place(group)[index]).chain(usual))
    };
    let (x, y) = (axis("M*N, the output's size", 0, [2e2, 9e7]), axis("K, the inner dimension", 1, [2.0, 9e3]));
    let mut panel = Panel::new(&format!("{gemm} and its kin"), x, y);
    panel.line(&crossover(&panel, workload, forecast, gemm), LEGEND[2].1);
    let heaviest = workload.groups.iter().map(|group| group.host_seconds).fold(f64::MIN_POSITIVE, f64::max);
    for (group, on_gpu) in groups {
        let fate = on_gpu.map_or("and stays there".into(), |time| format!("{} predicted on the GPU", seconds(time)));
        let tip = format!("{} in {}: {} on the CPU, {fate}", group.call, group.caller, seconds(group.host_seconds));
        let radius = (14.0 * (group.host_seconds / heaviest).sqrt()).max(2.5);
        panel.dot(place(group), radius, LEGEND[usize::from(on_gpu.is_some())].1, &tip);
    }
    let threshold = forecast.thresholds.get(&gemm);
    panel.mark(
        &threshold.map_or("no threshold".into(), |area| format!("threshold {area}")),
        threshold.map(|&area| area as f64),
    );
    panel
}

pub fn html(advice: &Advice, paths: &[PathBuf]) -> String {
    let (Advice { report, workload, .. }, best) = (advice, &advice.forecasts[0]);
    let paragraph = |text: &str| format!("<p>{}</p>\n", escape(text));
    let (sentence, lines) = advice.recommendation();
    let mut html = format!("{HEAD}{}", paragraph(&advice.summary()));
    if best.speedup > 1.0 {
        html += &format!(
            "<p>With {} it is predicted to run <strong>{:.2} times</strong> as fast.</p>\n",
            best.gpu, best.speedup
        );
    }
    let panels: Vec<_> = workload.elems().map(|elem| panel(workload, best, elem)).collect();
    if !panels.is_empty() {
        html += "<h2>Calls against the crossover</h2>\n";
        html += &format!("<div>{}</div>\n", chart::svg(&format!("Predicted routes on {}", best.gpu), &LEGEND, &panels));
        html += &paragraph(
            "A dot's area is its time on the CPU. Factorisations are shown as their updates. The curve is for a gemm with \
             a square output, at the run's average CPU rate and with the GPU running; each dot goes by its own shape and time.",
        );
    }
    html += &format!("{}<pre>{lines}</pre>\n", paragraph(&sentence));
    html += &format!("<h2>Each GPU</h2>\n{}{}", paragraph(ASSUMPTIONS), table(advice.table()));

    let shape = |shape: &Shape| {
        let [m, n, k] = [shape.m, shape.n, shape.k].map(|size| size.to_string());
        let route = if shape.on_device { "device" } else { "host" };
        [shape.routine.clone(), m, n, k, shape.calls.to_string(), route.into(), seconds(shape.seconds)]
    };
    let header = ["routine", "m", "n", "k", "calls", "ran on", "measured time"].map(String::from);
    html += "<h2>The heaviest calls</h2>\n";
    html += &table(std::iter::once(header).chain(report.shapes.iter().take(LISTED_SHAPES).map(shape)));
    let more = if paths.len() > 1 { format!(" and {} more", paths.len() - 1) } else { String::new() };
    let libraries = report.host_blas.iter().chain(report.devices.iter().map(|device| &device.name));
    let libraries = libraries.map(String::as_str).collect::<Vec<_>>().join(", ");
    html + &paragraph(&format!("From {}{more}, measured on: {libraries}", paths[0].display())) + "</html>\n"
}
