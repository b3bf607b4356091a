//! The square cases as an SVG: a panel for each routine, with the crossover marked.

use super::{ROUTES, Row};
use std::fmt::{self, Write};

const PANEL: [f64; 2] = [420.0, 290.0];
/// Left, right, top and bottom.
const MARGINS: [f64; 4] = [60.0, 24.0, 34.0, 44.0];
const HEADER: f64 = 56.0;
/// Okabe and Ito's colours, which readers with any colour vision can tell apart.
const COLOURS: [&str; 6] = ["#000000", "#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7"];

/// The order from which offblas stays ahead of the CPU, interpolated between the measured ones.
fn crossover(squares: &[&Row]) -> Option<f64> {
    let gains: Vec<_> =
        squares.iter().filter_map(|row| Some(((row.n as f64).ln(), (row.gflops[1]? / row.gflops[0]?).ln()))).collect();
    let Some(last_loss) = gains.iter().rposition(|(_, gain)| *gain <= 0.0) else {
        return gains.first().map(|(order, _)| order.exp());
    };
    let ((x0, y0), (x1, y1)) = (gains[last_loss], *gains.get(last_loss + 1)?);
    Some((x0 + (x1 - x0) * y0 / (y0 - y1)).exp())
}

fn panel(svg: &mut String, squares: &[&Row]) -> fmt::Result {
    let [left, right, top, bottom] = [MARGINS[0], PANEL[0] - MARGINS[1], MARGINS[2], PANEL[1] - MARGINS[3]];
    let decades = squares.iter().flat_map(|row| row.gflops).flatten().map(f64::log10);
    let (low, high) =
        (decades.clone().fold(f64::MAX, f64::min).floor(), decades.fold(f64::MIN, f64::max).floor() + 1.0);
    let [first, last] = [squares[0], squares[squares.len() - 1]].map(|row| (row.n as f64).log2());
    let x = |n: f64| left + (right - left) * (n.log2() - first) / (last - first).max(1.0);
    let y = |gflops: f64| bottom - (bottom - top) * (gflops.log10() - low) / (high - low);

    write!(svg, r#"<text x="{left}" y="22" font-weight="bold">{}: GFLOPS against n</text>"#, squares[0].routine)?;
    for gflops in (low as i32..=high as i32).map(|decade| 10_f64.powi(decade)) {
        let y = y(gflops);
        write!(
            svg,
            r##"<path d="M{left} {y:.1}H{right}" stroke="#ddd"/><text x="54" y="{y:.1}" dy="4" text-anchor="end">{gflops}</text>"##
        )?;
    }
    for row in squares {
        write!(svg, r#"<text x="{:.1}" y="{bottom}" dy="18" text-anchor="middle">{}</text>"#, x(row.n as f64), row.n)?;
    }
    for (route, colour) in COLOURS.iter().enumerate() {
        let points: Vec<_> = squares.iter().filter_map(|row| Some([x(row.n as f64), y(row.gflops[route]?)])).collect();
        let line: String = points.iter().map(|[x, y]| format!("{x:.1},{y:.1} ")).collect();
        write!(svg, r#"<polyline points="{line}" fill="none" stroke="{colour}" stroke-width="2"/>"#)?;
        points
            .iter()
            .try_for_each(|[x, y]| write!(svg, r#"<circle cx="{x:.1}" cy="{y:.1}" r="3" fill="{colour}"/>"#))?;
    }
    let order = crossover(squares);
    if let Some(order) = order {
        write!(svg, r##"<path d="M{:.1} {top}V{bottom}" stroke="#666" stroke-dasharray="4 3"/>"##, x(order))?;
    }
    let verdict = order.map_or("no crossover".into(), |order| {
        format!("crossover: n {} {order:.0}", if order < squares[0].n as f64 + 0.5 { "≤" } else { "=" })
    });
    write!(svg, r#"<text x="{right}" y="22" text-anchor="end">{verdict}</text>"#)
}

/// The whole picture.
pub fn svg(title: &str, rows: &[Row]) -> Result<String, fmt::Error> {
    let squares: Vec<_> = rows.iter().filter(|row| row.shape == "square").collect();
    let panels: Vec<_> = squares.chunk_by(|a, b| a.routine == b.routine).collect();
    let (width, height) = (2.0 * PANEL[0], HEADER + PANEL[1] * panels.len().div_ceil(2) as f64);
    let title = title.replace('&', "&amp;").replace('<', "&lt;");
    let mut svg = format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12">"#
    );
    write!(svg, r#"<rect width="100%" height="100%" fill="white"/><text x="12" y="20" font-size="14">{title}</text>"#)?;
    let measured = (0..ROUTES.len()).filter(|&route| squares.iter().any(|row| row.gflops[route].is_some()));
    for (place, route) in measured.enumerate() {
        let (x, colour, name) = (12 + 110 * place, COLOURS[route], ROUTES[route].1);
        write!(
            svg,
            r#"<path d="M{x} 40h20" stroke="{colour}" stroke-width="3"/><text x="{x}" dx="26" y="44">{name}</text>"#
        )?;
    }
    for (index, squares) in panels.into_iter().enumerate() {
        write!(
            svg,
            r#"<g transform="translate({} {})">"#,
            PANEL[0] * (index % 2) as f64,
            HEADER + PANEL[1] * (index / 2) as f64
        )?;
        panel(&mut svg, squares)?;
        svg += "</g>";
    }
    Ok(svg + "</svg>\n")
}
