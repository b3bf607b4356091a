//! The advice as one page, with no script and nothing fetched.

use super::advice::Advice;
use crate::chart::{self, Axis, Colour, Key, Panel, Point, Size, escape};
use crate::table::{Align, Table};
use offblas::facade::{
    Call, CallKind, Elem, Forecast, Group, Kind, Report, Routine, Shape, TimeUnit, Workload, seconds,
};
use std::path::PathBuf;

const STAYS: Key = Key { name: "stays on the CPU", colour: Colour::ORANGE };
const GOES: Key = Key { name: "goes to the GPU", colour: Colour::BLUE };
const CROSSOVER: Key = Key { name: "crossover", colour: Colour::BLACK };
const LISTED_SHAPES: usize = 20;
const LISTED_GAINS: usize = 6;
/// The crossover is looked for on a grid of this many steps each way, and in no larger call than these.
const STEPS: u32 = 48;
const MOST_AREA: f64 = 2e8;
const MOST_FLOPS: f64 = 2e12;
/// The step in which it is found is then halved so many times.
const BISECTIONS: u32 = 4;
/// Every panel shows at least these outputs and inner dimensions, however few the run's calls.
const USUAL_AREAS: [f64; 2] = [2e2, 9e7];
const USUAL_INNER_SIZES: [f64; 2] = [2.0, 9e3];
/// The radius of the heaviest group's dot, and of one that is too light to be seen to scale.
const LARGEST_RADIUS: f64 = 18.0;
const SMALLEST_RADIUS: f64 = 3.5;

const HEAD: &str = r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Would a GPU help?</title>
<style>
body { font: 16px/1.5 system-ui, sans-serif; max-width: 66rem; margin: 2rem auto; padding: 0 1rem; color: #111; background: #fff }
div, pre { overflow-x: auto }
p, li { overflow-wrap: anywhere; max-width: 48rem }
svg { max-width: 38rem }
.headline { font-size: 1.25rem; font-weight: 600 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .15rem .5rem; text-align: right; border-bottom: 1px solid #ddd; white-space: nowrap }
:is(th, td):first-child { text-align: left }
pre { background: #f3f3f3; padding: .8rem }
pre:empty { display: none }
.gpus td:last-child { text-align: left; white-space: normal }
@media (max-width: 50rem) {
  tr { display: grid; grid-template-columns: repeat(4, 1fr); gap: .2rem .5rem; padding: .6rem 0; border-top: 1px solid #ddd }
  table, tbody { display: block }
  tr:first-child, td:empty { display: none }
  td { border: 0; padding: 0; text-align: left; white-space: normal }
  td::before { content: attr(data-heading); display: block; font-size: .75rem; color: #555 }
  td:first-child { grid-column: 1 / -1; font-weight: 600 }
  td:first-child::before { content: none }
  .gpus td:nth-child(4) { grid-column: span 2 }
  .gpus td:last-child { grid-column: 1 / -1 }
}
</style>
<h1>Would a GPU help?</h1>
"#;

const PLOT_CAPTION: &str = "A dot's area is its time on the CPU. A LAPACK call stands at its matrix's size and \
    shorter side. The curve is for a gemm with a square output, at the run's CPU rate and with the GPU running: \
    to its right the GPU is faster. Each dot goes by its own routine, shape and time.";

fn paragraph(text: &str) -> String {
    format!("<p>{}</p>\n", escape(text))
}

/// A table whose first row is its headings. On a narrow screen each cell stands under its own.
fn table(table: &Table, class: &str) -> String {
    let (headings, rows) = table.rows().split_first().expect("it has headings");
    let head: String = headings.iter().map(|heading| format!("<th>{}</th>", escape(heading))).collect();
    let mut html = format!("<div><table class=\"{class}\">\n<tr>{head}</tr>\n");
    for row in rows {
        let cell = |(heading, cell): (&String, &String)| {
            format!("<td data-heading=\"{}\">{}</td>", escape(heading), escape(cell))
        };
        html += &format!("<tr>{}</tr>\n", headings.iter().zip(row).map(cell).collect::<String>());
    }
    html + "</table></div>\n"
}

/// The section that says in words which calls gain, and by how much.
fn gains(workload: &Workload, forecast: &Forecast) -> String {
    let groups = workload.groups.iter().zip(&forecast.offloaded);
    let mut gaining: Vec<_> = groups.filter_map(|(group, seconds)| Some((group, (*seconds)?))).collect();
    gaining.sort_by(|(a, a_seconds), (b, b_seconds)| {
        (b.host_seconds - b_seconds).total_cmp(&(a.host_seconds - a_seconds))
    });
    let mut html = format!("<h2>Which calls gain on the {}</h2>\n", escape(forecast.gpu));
    if gaining.is_empty() {
        return html + &paragraph("None would go there.");
    }
    let unit = TimeUnit::for_all(gaining.iter().map(|(group, _)| group.host_seconds));
    let mut sentences = Vec::new();
    for &(group, on_gpu) in gaining.iter().take(LISTED_GAINS) {
        let Shape { routine, m, n, k, calls, .. } = &group.shape;
        let which = if *calls == 1 { "The one call".into() } else { format!("The {calls} calls") };
        let size = if *k == 0 { format!("{m} x {n}") } else { format!("{m} x {n} x {k}") };
        let (before, after, speedup) = (unit.show(group.host_seconds), unit.show(on_gpu), group.host_seconds / on_gpu);
        sentences.push(format!(
            "{which} of {routine} at {size} would be {speedup:.1} times as fast: {after} in place of {before}."
        ));
    }
    let lighter: f64 = gaining.iter().skip(LISTED_GAINS).map(|(group, on_gpu)| group.host_seconds - on_gpu).sum();
    if lighter > 0.0 {
        sentences.push(format!("Calls of other sizes would save {} more.", unit.show(lighter)));
    }
    let staying = workload.groups.iter().zip(&forecast.offloaded).filter(|(_, seconds)| seconds.is_none());
    let staying: f64 = staying.map(|(group, _)| group.host_seconds).sum();
    if staying > 0.0 {
        sentences.push(format!("The other large calls, which took {}, would stay on the CPU.", unit.show(staying)));
    }
    html += "<ul>\n";
    html.extend(sentences.iter().map(|sentence| format!("<li>{}</li>\n", escape(sentence))));
    html + "</ul>\n"
}

/// The grid's places along an axis, from 0 to 1.
fn grid() -> impl Iterator<Item = f64> {
    (0..=STEPS).map(|step| f64::from(step) / f64::from(STEPS))
}

/// For each inner dimension, the smallest square output that the GPU takes.
fn crossover(panel: &Panel, workload: &Workload, forecast: &Forecast, gemm: Routine) -> Vec<Point> {
    let point = |k: f64| {
        let call_at = |fraction: f64| {
            let order = panel.x.at(fraction).sqrt() as usize;
            Call::shaped(gemm, order, order, k as usize)
        };
        let goes = |fraction: f64| forecast.offloads(workload, &call_at(fraction));
        let mut priced =
            grid().take_while(|&fraction| panel.x.at(fraction) < MOST_AREA && call_at(fraction).flops() < MOST_FLOPS);
        let mut first = priced.find(|&fraction| goes(fraction))?;
        let mut step = 1.0 / f64::from(STEPS);
        for _ in 0..BISECTIONS {
            step /= 2.0;
            if goes(first - step) {
                first -= step;
            }
        }
        Some(Point { x: panel.x.at(first), y: k })
    };
    grid().filter_map(|fraction| point(panel.y.at(fraction))).collect()
}

fn place(group: &Group) -> Point {
    let Shape { m, n, k, .. } = group.shape;
    let inner = match group.work {
        CallKind::Product(_) | CallKind::Vector(_) | CallKind::Batch(..) => k,
        CallKind::Lapack(_) => m.min(n),
    };
    Point { x: (m as f64 * n as f64).max(1.0), y: inner.max(1) as f64 }
}

fn panel(advice: &Advice, elem: Elem) -> Panel {
    let (workload, forecast) = (&advice.workload, advice.lead());
    let gemm = Routine::new(elem, Kind::Gemm);
    let is_shown = |group: &Group| group.work.elem() == elem;
    let places = workload.groups.iter().filter(|group| is_shown(group)).map(place);
    let x = Axis::around("M*N, the output's size", 10.0, places.clone().map(|place| place.x).chain(USUAL_AREAS));
    let y = Axis::around("K, the inner dimension", 10.0, places.map(|place| place.y).chain(USUAL_INNER_SIZES));
    let mut panel = Panel::sized(Size::ON_A_PAGE, &format!("{gemm} and its relatives"), x, y);
    panel.line(&crossover(&panel, workload, forecast, gemm), CROSSOVER.colour);

    let heaviest = workload.groups.iter().map(|group| group.host_seconds).fold(f64::MIN_POSITIVE, f64::max);
    for (group, offloaded) in workload.groups.iter().zip(&forecast.offloaded).filter(|(group, _)| is_shown(group)) {
        let (key, fate) = match *offloaded {
            Some(time) => (GOES, format!("{} predicted on the GPU", seconds(time))),
            None => (STAYS, "and stays there".into()),
        };
        let Shape { routine, m, n, k, .. } = &group.shape;
        let tip = format!("{routine} {m}x{n}x{k}: {} on the CPU, {fate}", seconds(group.host_seconds));
        let radius = (LARGEST_RADIUS * (group.host_seconds / heaviest).sqrt()).max(SMALLEST_RADIUS);
        panel.dot(place(group), radius, key.colour, &tip);
    }
    if let Some(&area) = forecast.thresholds.get(&gemm).filter(|_| advice.gives_thresholds) {
        panel.mark(&format!("threshold {area}"), Some(area as f64));
    }
    panel
}

/// The section with the plot. It is empty if no call could be priced.
fn plot(advice: &Advice) -> String {
    let panels: Vec<_> = advice.workload.elems().into_iter().map(|elem| panel(advice, elem)).collect();
    if panels.is_empty() {
        return String::new();
    }
    let svg = chart::svg(&format!("Predicted routes on the {}", advice.lead().gpu), &[STAYS, GOES, CROSSOVER], &panels);
    format!("<h2>Calls against the crossover</h2>\n<div>{svg}</div>\n{}", paragraph(PLOT_CAPTION))
}

fn heaviest_calls(report: &Report) -> Table {
    let headings = ["routine", "m", "n", "k", "calls", "ran on", "measured time"];
    let mut table = Table::with_headings(headings.map(|heading| (heading, Align::Right)));
    let unit = TimeUnit::for_all(report.shapes.iter().map(|shape| shape.seconds));
    for shape in report.shapes.iter().take(LISTED_SHAPES) {
        let Shape { routine, m, n, k, calls, .. } = shape;
        let [m, n, k] = [m, n, k].map(usize::to_string);
        let route = if shape.on_device { "GPU" } else { "CPU" };
        table.push([routine.clone(), m, n, k, calls.to_string(), route.into(), unit.show(shape.seconds)]);
    }
    table
}

fn provenance(report: &Report, paths: &[PathBuf]) -> String {
    let more = if paths.len() > 1 { format!(" and {} more", paths.len() - 1) } else { String::new() };
    let libraries = report.host_blas.iter().chain(report.devices.iter().map(|device| &device.name));
    let libraries: Vec<_> = libraries.map(String::as_str).collect();
    let origin = report.origin().map_or(String::new(), |origin| format!(" ({origin})"));
    format!("From {}{more}{origin}, measured on: {}", paths[0].display(), libraries.join(", "))
}

pub fn html(advice: &Advice, paths: &[PathBuf]) -> String {
    let recommendation = advice.recommendation();
    let mut html = String::from(HEAD);
    html += &format!("<p class=\"headline\">{}</p>\n", escape(&advice.answer().join(" ")));
    html += &paragraph(&advice.cpu.comparison());
    html += &table(&advice.table(), "gpus");
    html += &paragraph(&advice.summary());
    html += &paragraph(&advice.assumptions());
    html += &paragraph(&recommendation.sentence);
    html += &format!("<pre>{}</pre>\n", recommendation.exports);
    html += &gains(&advice.workload, advice.lead());
    html += &plot(advice);
    html += "<h2>The heaviest calls</h2>\n";
    html += &table(&heaviest_calls(&advice.workload.report), "calls");
    html += &paragraph(&provenance(&advice.workload.report, paths));
    html + "</html>\n"
}
