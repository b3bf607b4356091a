//! The square cases as an SVG: a panel for each routine, with the crossover marked.

use super::{ROUTES, Row};
use crate::chart::{self, Axis, COLOURS, Panel};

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

fn panel(squares: &[&Row]) -> Panel {
    let x = Axis::around("n", 2.0, squares.iter().map(|row| row.n as f64));
    let y = Axis::around("GFLOPS", 10.0, squares.iter().flat_map(|row| row.gflops).flatten());
    let mut panel = Panel::new(&squares[0].routine, x, y);
    for (route, colour) in COLOURS.iter().enumerate() {
        let points: Vec<_> = squares.iter().filter_map(|row| Some([row.n as f64, row.gflops[route]?])).collect();
        panel.line(&points, colour);
        points.iter().for_each(|&point| panel.dot(point, 3.0, colour, &format!("{:.1} GFLOPS", point[1])));
    }
    let order = crossover(squares);
    let verdict = order.map_or("no crossover".into(), |order| {
        format!("crossover: n {} {order:.0}", if order < squares[0].n as f64 + 0.5 { "≤" } else { "=" })
    });
    panel.mark(&verdict, order);
    panel
}

/// The whole picture.
pub fn svg(title: &str, rows: &[Row]) -> String {
    let squares: Vec<_> = rows.iter().filter(|row| row.shape == "square").collect();
    let measured = (0..ROUTES.len()).filter(|&route| squares.iter().any(|row| row.gflops[route].is_some()));
    let legend: Vec<_> = measured.map(|route| (ROUTES[route].1, COLOURS[route])).collect();
    chart::svg(title, &legend, &squares.chunk_by(|a, b| a.routine == b.routine).map(panel).collect::<Vec<_>>())
}
